"""Taking one node down to an older opset.

A node goes back one version of its schema at a time, and crosses only a change that is harmless
or has an adapter. If it cannot, it is expanded, and the new nodes go down in turn.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray

from ....model.respelling import Respelling
from ....ops.schemas import default_attributes, find_schema, form_faults
from ....rewrite.matching import operand
from ....rewrite.schemas import type_faults
from ..opset_adapters import NEWEST
from .bodies import expand_body
from .sketch import Operands, Sketch
from .versions import HARMLESS


class RefusalError(Exception):
    """A node, or one in its expansion, cannot go down. No opset below `needs` will do."""

    def __init__(self, op_type: str, reason: str, needs: int) -> None:
        super().__init__(reason)
        self.op_type, self.needs = op_type, needs

    def reason_for(self, node: ir.Node) -> str:
        is_own = node.op_type == self.op_type
        return str(self) if is_own else f"its expansion needs {self.op_type}, and {self}"


@dataclass
class Down(Respelling):
    """A node in the form of `opset`. What is added for it is spelled in the newest opset."""

    sketch: Sketch

    def input(self, index: int) -> ir.Value | None:
        return operand(self.node, index)

    def drop_inputs(self, first: int) -> None:
        self.node.resize_inputs(min(first, len(self.node.inputs)))

    def dtype(self, index: int = 0) -> ir.DataType:
        if (dtype := self.sketch.dtype(self.input(index))) is None:
            self.refuse(f"the type of its input {index} is unknown")
        return dtype

    def rank(self, index: int = 0) -> int:
        if (rank := self.sketch[self.input(index)].rank) is None:
            self.refuse(f"the rank of its input {index} is unknown")
        return rank

    def size(self, axis: int, index: int = 0) -> int | None:
        """Of an input's axis, if it is the same in every run."""
        sizes = self.sketch[self.input(index)].sizes
        size = sizes[axis].as_int() if sizes and -len(sizes) <= axis < len(sizes) else None
        if size is not None:
            self.sketch.rely_on(self.input(index))
        return size

    def known(self, index: int) -> NDArray[Any] | None:
        return self.sketch.known(self.input(index))

    def fixed(self, index: int, role: str) -> NDArray[Any]:
        """The elements of an input that becomes an attribute."""
        if (array := self.known(index)) is None:
            self.refuse(f"its input '{role}' is not a constant")
        return array

    def op(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        [result] = _add(self.sketch, op_type, inputs, attributes, ["result"], NEWEST)
        assert result is not None
        return result

    def again(self, *inputs: ir.Value | None) -> list[ir.Value | None]:
        """The same operator and attributes, on other inputs."""
        node, names = self.node, [str(value.name) for value in self.node.outputs]
        return list(_add(self.sketch, node.op_type, inputs, node.attributes, names, self.opset))

    def constant(self, values: ArrayLike, dtype: Any = np.int64) -> ir.Value:
        return self.sketch.constant(np.array(values, dtype))

    def like_input(self, values: ArrayLike) -> ir.Value:
        return self.constant(values, self.dtype().numpy())

    def cast(self, value: ir.Value | None, to: ir.DataType) -> ir.Value:
        return self.op("Cast", value, to=int(to))

    def length(self, axis: int, index: int = 0) -> ir.Value:
        """The size of an input's axis, as a tensor of one element."""
        if (size := self.size(axis, index)) is not None:
            return self.constant([size])
        return self.op("Shape", self.input(index), start=axis, end=axis + 1 or None)

    def refuse(self, reason: str) -> NoReturn:
        raise RefusalError(self.node.op_type, reason, self.opset)


# It edits the node in place and returns None, or returns what replaces the node's outputs.
Adapter = Callable[[Down], ir.Value | Operands | None]
ADAPTERS: dict[tuple[str, int], Adapter] = {}  # by operator, and the opset that changed it
# For a node that cannot go down as itself. One that returns None leaves it to ONNX's function body.
EXPANSIONS: dict[str, Adapter] = {}


def adapter(opset: int, names: str) -> Callable[[Adapter], Adapter]:
    def add(function: Adapter) -> Adapter:
        ADAPTERS.update({(name, opset): function for name in names.split()})
        return function

    return add


def expansion(names: str) -> Callable[[Adapter], Adapter]:
    def add(function: Adapter) -> Adapter:
        EXPANSIONS.update(dict.fromkeys(names.split(), function))
        return function

    return add


def lower(node: ir.Node, opset: int, sketch: Sketch) -> Operands:
    """The node's results in the sketch's opset, or else RefusalError."""
    try:
        return _step_down(Down(sketch.copy(node), opset, (), sketch))
    except RefusalError as refusal:
        try:
            results = _expand(Down(sketch.copy(node), opset, (), sketch))
        except RefusalError as inner:
            inner.needs = min(refusal.needs, inner.needs)
            raise
        if results is None:
            raise
        return results


def _add(
    sketch: Sketch,
    op_type: str,
    inputs: Operands,
    attributes: Mapping[str, Any],
    outputs: Sequence[str],
    opset: int,
) -> Operands:
    node = sketch.add(op_type, inputs, attributes, outputs, opset)
    return sketch.shortcut(node, opset) or lower(node, opset, sketch)


def _step_down(down: Down) -> Operands:
    node, to = down.node, down.sketch.to
    schema = find_schema("", node.op_type, down.opset)
    assert schema is not None
    while schema.since_version > to:
        down.opset = changed = schema.since_version
        if adapt := ADAPTERS.get((node.op_type, changed)):
            if (results := _run(adapt, down)) is not None:
                return results
        elif not onnx.defs.has(node.op_type, changed - 1):
            down.refuse(f"there is no {node.op_type} before opset {changed}")
        elif (node.op_type, changed) not in HARMLESS:
            down.refuse(f"there is no adapter for its change in opset {changed}")
        older = find_schema("", node.op_type, changed - 1)
        assert older is not None
        _fit(down, schema, older)
        schema = older
    return node.outputs


def _fit(down: Down, newer: onnx.defs.OpSchema, older: onnx.defs.OpSchema) -> None:
    """Drop the new attributes that are at their defaults, and hold the node to the older schema."""
    node, before = down.node, f"before opset {down.opset}"
    for name, default in default_attributes(newer).items():
        if name in node.attributes and name not in older.attributes:
            if down.get(name) != default.value:
                down.refuse(f"{before} it cannot have {name}={down.get(name)}")
            down.take(name)
    for fault in form_faults(node, node.attributes, older):
        down.refuse(f"{before} it {fault}")
    for fault, _ in type_faults(node, older, down.sketch.kind):
        down.refuse(f"{before} it {fault}")


def _expand(down: Down) -> Operands | None:
    node, sketch = down.node, down.sketch
    if (expand := EXPANSIONS.get(node.op_type)) and (results := _run(expand, down)) is not None:
        return results
    return expand_body(node, down.opset, sketch, lambda *spelling: _add(sketch, *spelling))


def _run(function: Adapter, down: Down) -> Operands | None:
    if any(attribute.is_ref() for attribute in down.node.attributes.values()):
        down.refuse("its attributes depend on the caller of its function")
    results = function(down)
    return [results] if isinstance(results, ir.Value) else results
