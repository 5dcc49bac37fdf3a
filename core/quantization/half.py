"""Which nodes stay in float32 when a model is lowered to half precision, and why.

A region starts where numbers arise that float16 would ruin. It grows for as long as only constants
act on them, or a node further on needs their digits. It ends with the node that mixes them into
other data or compresses them, such as the Div of a normalization or the Cos of an angle.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ..model import constant_array, constant_tensor, subgraphs_of
from ..ops import Trait, find_operator, is_kind, operator_of
from ..ops.operators import DECLARED
from ..ops.schemas import has_stash_type
from ..shapes import Shapes
from . import fragile
from .parameters import HALF_OVERFLOW, HALF_UNDERFLOW, Array, largest_finite, to_half

_SMALLEST_NORMAL = 2.0**-14  # below it, float16 loses digits
_LARGEST_EXACT = 2048  # up to it, float16 holds every integer
_FLOAT_ATTRIBUTES = (ir.AttributeType.FLOAT, ir.AttributeType.FLOATS, ir.AttributeType.TENSOR)
_COPIES = (Trait.MOVES, Trait.ASSEMBLES, Trait.CONVERTS, "ConstantOfShape")


def half_kernels() -> list[str]:
    """The operators around which `fake-fp16` rounds."""
    declared = sorted(DECLARED.operators())
    return [key[1] for key in declared if Trait.HALF_KERNEL in find_operator(*key).traits]


def float32_regions(nodes: Sequence[ir.Node], shapes: Shapes) -> dict[ir.Node, str]:
    """The nodes that `convert-fp16` and `fake-fp16` both leave alone, each with the reason."""
    return _Regions(nodes, shapes).kept


class _Start(NamedTuple):
    reason: str
    numbers: str | None  # names what the result holds, if float16 would ruin that too


class _Regions:
    def __init__(self, nodes: Sequence[ir.Node], shapes: Shapes) -> None:
        self.kept: dict[ir.Node, str] = {}
        self._shapes = shapes
        self._fixed = _fixed_values(nodes)
        self._integers = self._integers_as_floats(nodes)
        self._angles = _upstream(nodes, _angle_operands, self._passes_angle)
        self._digits_count = self._angles | _upstream(nodes, self._touchy_operands, _passes_digits)
        self._ruined: dict[ir.Value, str] = {}  # by rounding, each with a name for its numbers
        self._ruined_inside: dict[ir.Node, str | None] = {}  # that name, for a body's outputs
        # A mask is clipped instead, and the scale of an integer kernel makes its sums ordinary.
        exempt = fragile.masks(nodes) | fragile.rescaling(nodes)
        nodes = [n for n in nodes if n not in exempt and not is_kind(n, "Constant", Trait.MEASURES)]
        for node in nodes:
            self._visit(node)
        for node in reversed(nodes):
            for value in filter(self._is_wide, self._fixed.intersection(node.outputs)):
                if reader := next(filter(self.kept.__contains__, value.consumers()), None):
                    self.kept.setdefault(node, f"it prepares constants for {reader.name}")

    def _visit(self, node: ir.Node) -> None:
        operands = list(filter(self._is_wide, fragile.operands(node)))
        results = list(filter(self._is_wide, node.outputs))
        numbers = next(filter(None, map(self._ruined_numbers, operands)), None)
        if numbers is not None:
            self.kept[node] = f"it computes on {numbers}, which float16 would ruin"
            is_unmixed = all(self._is_fixed(v) or self._ruined_numbers(v) for v in operands)
            if not (_passes_size(node) and (is_unmixed or self._digits_count & {*results})):
                numbers = None
        if start := self._unfit_constant(node) or self._integers_or_angle(node, operands):
            self.kept.setdefault(node, start.reason)
            numbers = numbers or start.numbers
        if numbers is not None:
            self._ruined.update(dict.fromkeys(results, numbers))

    def _ruined_numbers(self, value: ir.Value) -> str | None:
        if (maker := value.producer()) is None or value in self._ruined:
            return self._ruined.get(value)
        if maker not in self._ruined_inside:  # its bodies were visited before any of its readers
            inner = (v for _, body in subgraphs_of(maker) for v in body.outputs)
            self._ruined_inside[maker] = next(filter(None, map(self._ruined_numbers, inner)), None)
        return self._ruined_inside[maker]

    def _unfit_constant(self, node: ir.Node) -> _Start | None:
        for name, numbers, digits_count in self._constants(node):
            largest, spreads = largest_finite(numbers), _passes_size(node)
            if largest >= HALF_OVERFLOW:
                spreads &= is_kind(node, *_COPIES, Trait.ROUNDS)  # not from a limit, as in Clip
            elif not (0 < largest < _SMALLEST_NORMAL or (digits_count and _loses_any(numbers))):
                continue
            held = f"the result of {node.name}" if spreads else None
            return _Start(f"float16 cannot hold {name}", held)
        return None

    def _constants(self, node: ir.Node) -> Iterator[tuple[str, Array, bool]]:
        """Its float inputs and attributes, each with a name and whether all its digits count."""
        for index, value in enumerate(node.inputs):
            if value is None or not self._is_wide(value):
                continue
            numbers = constant_array(value)
            is_bias = index > 1 and operator_of(node).family == "layer"  # a tiny one does nothing
            if numbers is not None and not (is_bias and largest_finite(numbers) < 1):
                yield f"'{value.name}'", numbers, value in self._digits_count and _is_vector(value)
        for name, attribute in node.attributes.items():
            if attribute.is_ref() or attribute.type not in _FLOAT_ATTRIBUTES:
                continue
            held = attribute.value
            numbers = np.array(held.numpy() if attribute.type is ir.AttributeType.TENSOR else held)
            # An epsilon only has to stay above 0. With a `stash_type` it is added in float32.
            is_safe = name == "epsilon" and (numbers > HALF_UNDERFLOW or has_stash_type(node))
            if numbers.dtype.kind == "f" and not is_safe:
                yield f"its {name}", numbers, False

    def _integers_or_angle(self, node: ir.Node, operands: list[ir.Value]) -> _Start | None:
        if not (node.outputs and self._is_wide(result := node.outputs[0])):
            return None
        is_count = is_kind(node, Trait.TOTALS) and self._integers.intersection(operands)
        if is_count or is_kind(node, "Range") or self._converts_large_integers(node):
            reason = f"it makes integers, which float16 holds only up to {_LARGEST_EXACT}"
            return _Start(reason, f"the integers of {node.name}")
        is_exact = result in self._integers or result in self._fixed
        if result in self._angles and (is_exact or any(v.is_graph_input() for v in operands)):
            return _Start(
                "it computes an angle, whose low digits count", f"the angles of {node.name}"
            )
        return None

    def _is_wide(self, value: ir.Value) -> bool:
        return self._shapes[value].dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE)

    def _is_integer(self, value: ir.Value | None) -> bool:
        dtype = self._shapes[value].dtype
        return dtype is not None and (dtype.is_integer() or dtype is ir.DataType.BOOL)

    def _is_fixed(self, value: ir.Value) -> bool:
        return value in self._fixed or _is_vector(value)

    def _integers_as_floats(self, nodes: Iterable[ir.Node]) -> set[ir.Value]:
        found: set[ir.Value] = set()
        for node in nodes:
            if is_kind(node, *_COPIES, Trait.KEEPS_WHOLE):
                varying = [v for v in fragile.operands(node) if not self._is_fixed(v)]
                if varying and all(v in found or self._is_integer(v) for v in varying):
                    found.update(node.outputs)
        return found

    def _converts_large_integers(self, node: ir.Node) -> bool:
        if not (is_kind(node, Trait.CONVERTS) and self._is_integer(source := node.inputs[0])):
            return False
        if (known := constant_array(source)) is not None:
            return largest_finite(known.astype(np.float64)) > _LARGEST_EXACT
        info = self._shapes[source]
        limits = info.elements or ((info.span.low, info.span.high) if info.span else (None,))
        ends = [None if limit is None else limit.as_int() for limit in limits]
        is_narrow = info.dtype is not None and info.dtype.itemsize <= 1
        return not is_narrow and any(end is None or abs(end) > _LARGEST_EXACT for end in ends)

    def _passes_angle(self, node: ir.Node) -> bool:
        """Through a product with frequencies too, but not through a layer's weights."""
        scales = is_kind(node, Trait.SUMS) and any(map(self._is_fixed, fragile.operands(node)[:2]))
        return scales or is_kind(node, Trait.TOTALS) or _passes_digits(node)

    def _touchy_operands(self, node: ir.Node) -> Sequence[ir.Value | None]:
        """Those in which a small change can change the result wholly."""
        if (pole := operator_of(node).pole) is not None:
            return node.inputs[pole : pole + 1]
        truncates = is_kind(node, Trait.CONVERTS) and self._is_integer(node.outputs[0])
        return node.inputs if truncates or is_kind(node, Trait.JUMPS, Trait.WEIGHS_SCORES) else ()


def _angle_operands(node: ir.Node) -> Sequence[ir.Value | None]:
    return node.inputs if is_kind(node, Trait.PERIODIC) else ()


def _passes_digits(node: ir.Node) -> bool:
    return is_kind(node, Trait.ELEMENTWISE, *_COPIES) and not is_kind(node, Trait.COMPRESSES)


def _passes_size(node: ir.Node) -> bool:
    return _passes_digits(node) or is_kind(node, Trait.REDUCES, Trait.SUMS, Trait.TOTALS)


def _upstream(
    nodes: Sequence[ir.Node],
    roots: Callable[[ir.Node], Sequence[ir.Value | None]],
    passes: Callable[[ir.Node], bool],
) -> set[ir.Value]:
    """The `roots` of each node, and the values that reach them through nodes that pass them."""
    found: set[ir.Value] = set()
    for node in reversed(nodes):
        found.update(filter(None, roots(node)))
        if not found.isdisjoint(node.outputs) and passes(node):
            found.update(fragile.operands(node))
    return found


def _fixed_values(nodes: Iterable[ir.Node]) -> set[ir.Value]:
    """Those computed from sizes and constant vectors alone. A matrix counts as data."""
    found: set[ir.Value] = set()
    for node in nodes:
        inputs = list(filter(None, node.inputs))
        is_fixed = inputs and all(value in found or _is_vector(value) for value in inputs)
        if (is_fixed and not subgraphs_of(node)) or is_kind(node, Trait.MEASURES):
            found.update(node.outputs)
    return found


def _is_vector(value: ir.Value) -> bool:
    """A constant that varies along one axis at most."""
    tensor = constant_tensor(value)
    return tensor is not None and sum(size != 1 for size in tensor.shape) <= 1


def _loses_any(numbers: Array) -> bool:
    """Whether float16 makes one of them 0 or, if they are integers, another integer."""
    half = to_half(numbers, clamp=False)
    are_integers = np.all(numbers == np.rint(numbers))
    return bool(np.any((half != numbers) & (are_integers | (half == 0))))
