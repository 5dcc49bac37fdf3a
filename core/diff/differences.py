"""How two matched nodes differ, in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import onnx_ir as ir

from ..model import MissingTensor, dtype_name
from ..model.tensors import borrowed
from ..ops.attributes import LONG_LIST, Reference, summary_of
from ..ops.schemas import input_name
from ..query.printing import setting_text
from ..shapes import Shapes, infer_shapes
from ..support.text import format_number, format_shape
from .matching import Matching
from .outline import Edge, Item, Operand, Port, fingerprint, raw_bytes

Kind = Literal["operator", "attribute", "wiring", "weights", "shape"]

_CHUNK = 1 << 20  # elements compared at a time, so that no weight is copied whole
_MOST_SHOWN = 6  # elements of a constant
_TRACE_SIZE = 64  # how far an operand is followed through removed or added nodes


@dataclass(frozen=True)
class Detail:
    kind: Kind
    text: str
    largest_difference: float | None = None  # between two weights of one shape

    def __str__(self) -> str:
        return self.text


class Differences:
    def __init__(self, matching: Matching) -> None:
        self._matching, self._twin = matching, matching.twin
        self._tensor_changes: dict[tuple[int, int], tuple[str, float | None] | None] = {}
        self.uncompared: set[str] = set()  # weights whose file is missing

    def between(self, old: Item, new: Item) -> tuple[Detail, ...]:
        details = [*self._operators(old, new), *self._attributes(old, new)]
        if old.parent is not None and self._twin.get(old.parent) is not new.parent:
            assert new.parent is not None  # twins have the same scope
            details.append(Detail("wiring", f"moved from {old.parent.name} to {new.parent.name}"))
        for port in sorted(old.operands.keys() | new.operands.keys()):
            if detail := self.at_port(old, new, port):
                details.append(detail)
        # A node that is itself unchanged can only pass on a new shape, and is not listed for it.
        if details and old.node is not None:
            details += self._shapes(old, new)
        return tuple(details)

    def _operators(self, old: Item, new: Item) -> Iterator[Detail]:
        if old.operator != new.operator:
            yield Detail("operator", f"operator: {old.operator} → {new.operator}")
        before, after = ([i for i, v in enumerate(item.values) if v.name] for item in (old, new))
        if before != after:
            yield Detail("wiring", f"outputs: {before} → {after}")

    def _attributes(self, old: Item, new: Item) -> Iterator[Detail]:
        if old.node is None or new.node is None or old.defaults is None or new.defaults is None:
            return
        names = old.settings.keys() | new.settings.keys()
        if old.operator == new.operator and old.defaults.opsets != new.defaults.opsets:
            # Softmax's default axis, for one, depends on the opset.
            names |= old.defaults.of(old.node).keys() & new.defaults.of(new.node).keys()
        figures = summary_of(new.node) if old.settings != new.settings else {}
        for name, was in (summary_of(old.node) if figures else {}).items():
            if figures.get(name, was) != was:
                yield Detail("attribute", f"{name}: {was:,} → {figures[name]:,}")
        for name in sorted(names):
            before = old.defaults.effective(old.node, name)
            after = new.defaults.effective(new.node, name)
            if before is not after and fingerprint(before) != fingerprint(after):
                yield Detail("attribute", f"{name}: {_attribute_change(before, after)}")

    def at_port(self, old: Item, new: Item, port: Port) -> Detail | None:
        before, after = old.operands.get(port), new.operands.get(port)
        if isinstance(before, Edge) and isinstance(after, Edge):
            if self._is_same_source(before, after):
                return None
        elif not isinstance(before, Edge | None) and not isinstance(after, Edge | None):
            change = self._tensor_change(before, after)
            return change and Detail("weights", f"{_port_name(new, port)}: {change[0]}", change[1])
        kind: Kind = "wiring" if isinstance(before, Edge) or isinstance(after, Edge) else "weights"
        texts = [_operand_text(before), _operand_text(after)]
        if isinstance(before, Edge) and isinstance(after, Edge) and texts[0] == texts[1]:
            texts = [f"{texts[0]} from {edge.item.operator}" for edge in (before, after)]
        return Detail(kind, f"{_port_name(new, port)}: {' → '.join(texts)}")

    def _is_same_source(self, before: Edge, after: Edge) -> bool:
        """A node that was removed or added on the way is its own entry, and no change of wiring."""
        if before.item in self._twin and after.item in self._twin:
            return self._twin[before.item] is after.item and before.output == after.output
        if before.item not in self._twin and after.item not in self._twin:
            return True
        signatures = self._matching.signatures
        if signatures[before.item].upstream == signatures[after.item].upstream:
            return before.output == after.output  # one of two equal nodes was merged into the other
        twins = {Edge(self._twin[item], output) for item, output in self._matched_sources(before)}
        return not twins.isdisjoint(self._matched_sources(after))

    def _matched_sources(self, start: Edge) -> list[Edge]:
        edges = [start]
        for edge in edges:
            if edge.item not in self._twin and len(edges) < _TRACE_SIZE:
                edges += [source for _, source in edge.item.edges[:_TRACE_SIZE]]
        return [edge for edge in edges if edge.item in self._twin]

    def _tensor_change(
        self, before: ir.TensorProtocol, after: ir.TensorProtocol
    ) -> tuple[str, float | None] | None:
        if before.dtype != after.dtype or before.shape.numpy() != after.shape.numpy():
            return f"{_operand_text(before)} → {_operand_text(after)}", None
        if isinstance(before, MissingTensor) or isinstance(after, MissingTensor):
            self.uncompared.add(str(after.name))
            return None
        key = id(before), id(after)
        if key not in self._tensor_changes:
            self._tensor_changes[key] = None if before is after else _value_change(before, after)
        return self._tensor_changes[key]

    @cached_property
    def _facts(self) -> tuple[Shapes, Shapes]:
        return infer_shapes(self._matching.a.model), infer_shapes(self._matching.b.model)

    def _shapes(self, old: Item, new: Item) -> Iterator[Detail]:
        """Those that change here, and do not merely follow from the inputs'."""
        for port, edge in old.edges:
            other = new.operands.get(port)
            if isinstance(other, Edge) and self._reshaped(_value(edge), _value(other)):
                return
        for index, (before, after) in enumerate(zip(old.values, new.values, strict=False)):
            if self._reshaped(before, after):
                output = f" of output {index}" if len(new.values) > 1 else ""
                change = f"{self._facts[0][before]} → {self._facts[1][after]}"
                yield Detail("shape", f"shape{output}: {change}")

    def _reshaped(self, before: ir.Value, after: ir.Value) -> bool:
        """Whether the type, the rank or a fixed size is known to differ. Symbols are only names."""
        old, new = self._facts[0][before], self._facts[1][after]
        if old.dtype and new.dtype and old.dtype != new.dtype:
            return True
        if old.sizes is None or new.sizes is None:
            return False
        sizes = [(x.as_int(), y.as_int()) for x, y in zip(old.sizes, new.sizes, strict=False)]
        return old.rank != new.rank or any(
            None not in pair and pair[0] != pair[1] for pair in sizes
        )


def _value(edge: Edge) -> ir.Value:
    return edge.item.values[edge.output]


def _attribute_change(before: Any, after: Any) -> str:
    texts = value_text(before), value_text(after)
    if texts[0] != texts[1] or not isinstance(before, tuple):
        return " → ".join(texts)
    pairs = zip(map(fingerprint, before), map(fingerprint, after), strict=True)
    unequal = [position for position, (old, new) in enumerate(pairs) if old != new]
    first = " → ".join(value_text(items[unequal[0]]) for items in (before, after))
    return f"{len(unequal):,} of {len(before):,} values differ, first [{unequal[0]}]: {first}"


def _value_change(
    before: ir.TensorProtocol, after: ir.TensorProtocol
) -> tuple[str, float | None] | None:
    """For tensors of one type and shape. They are compared as bytes, so NaN equals NaN."""
    old_bytes, new_bytes = (np.asarray(raw_bytes(tensor)) for tensor in (before, after))
    is_as_long = old_bytes.size == new_bytes.size  # texts need not be
    if is_as_long and all(np.array_equal(*chunks) for chunks in _chunks(old_bytes, new_bytes)):
        return None
    if before.dtype is ir.DataType.STRING:
        return "other text", None
    largest = max(
        _largest_difference(*chunks) for chunks in _chunks(*map(borrowed, (before, after)))
    )
    if _tensor_text(before) != _tensor_text(after):
        return f"{_tensor_text(before)} → {_tensor_text(after)}", largest
    return f"values differ by up to {format_number(largest)}", largest


def _chunks(*arrays: np.ndarray[Any, Any]) -> Iterator[tuple[Any, ...]]:
    flat = [array.reshape(-1) for array in arrays]
    pieces = (np.split(array, range(_CHUNK, array.size, _CHUNK)) for array in flat)
    return zip(*pieces, strict=True)


def _largest_difference(old: np.ndarray[Any, Any], new: np.ndarray[Any, Any]) -> float:
    if old.dtype.kind in "iu" and old.itemsize == 8:  # too wide for a float to tell apart
        return float((np.maximum(old, new) - np.minimum(old, new)).view(np.uint64).max())
    wide = np.complex128 if old.dtype.kind == "c" else np.float64
    old, new = old.astype(wide), new.astype(wide)
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.abs(old - new)
    undefined = np.isnan(gaps)
    if undefined.any():
        agree = (old == new) | (np.isnan(old) & np.isnan(new))
        gaps[undefined] = np.where(agree[undefined], 0, np.inf)
    return float(gaps.max())


def _port_name(item: Item, port: Port) -> str:
    group, index = port
    if group:
        return f"{group} {index}"
    if item.node is None or item.defaults is None:
        return "source"
    node = item.node
    name = input_name(node.domain, node.op_type, item.defaults.opsets.get(node.domain), index)
    return f"input {name}"


def _operand_text(operand: Operand | None) -> str:
    if operand is None:
        return "none"
    if isinstance(operand, Edge):
        return f"%{_value(operand).name}"
    return value_text(operand)


def value_text(value: Any) -> str:
    """An attribute's value or a constant, in short."""
    if value is None:
        return "none"
    if isinstance(value, Reference):
        return f"@{value.name}"
    if isinstance(value, tuple):
        is_long = len(value) > LONG_LIST
        return f"‹{len(value):,} values›" if is_long else f"[{', '.join(map(value_text, value))}]"
    if not hasattr(value, "tobytes"):
        return setting_text(value[:64] if isinstance(value, str | bytes) else value)
    return f"{dtype_name(value.dtype)} {_tensor_text(value)}"


def _tensor_text(tensor: ir.TensorProtocol) -> str:
    """The elements of a number or a short list, and the shape of anything else."""
    dims = tensor.shape.numpy()
    has_numbers = tensor.dtype is not ir.DataType.STRING and not isinstance(tensor, MissingTensor)
    if not has_numbers or len(dims) > 1 or tensor.size > _MOST_SHOWN:
        return f"‹{format_shape(dims)}›"
    numbers = ", ".join(map(format_number, tensor.numpy().reshape(-1)))
    return f"[{numbers}]" if dims else numbers
