"""What the graph does with an input, which tells what values are valid for it.

An input is followed forwards through the operators that only move or shift its elements. The
operators at which those arrive then say what they need: an index, a mask, a positive number.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ..model import all_nodes, constant_array, subgraphs_of
from ..ops import OWN_DOMAIN, OperatorTable, Trait, is_kind, operator_of
from ..ops.schemas import input_named
from ..shapes import Expr, Shapes, const
from ..symbolic.algebra import minimum


class Role(Enum):
    """Where an input has several roles, the first of them here decides its values."""

    EXACTLY = auto()  # `size` itself
    PARTS = auto()  # lengths that add up to `size`
    OFFSETS = auto()  # rising from 0, up to `size`
    INDEX = auto()  # below `size`
    LENGTH = auto()  # from 1 to `size`
    AXES = auto()
    TARGET_SHAPE = auto()
    MASK = auto()
    BETWEEN = auto()  # from `low` to `high`
    EQUALS = auto()  # tested for being `low`
    THRESHOLD = auto()  # tested for being above or below `low`


@dataclass(frozen=True)
class Use:
    role: Role
    size: Expr | None = None
    low: float = 0
    high: float = 0


class Route(NamedTuple):
    """What has happened to the input's elements on the way."""

    shift: float = 0  # a constant was added
    picked: bool = False  # some were selected
    summed: bool = False  # they were added up, or added to something unknown
    inverted: bool = False  # they were subtracted from 1


_OWN_STEPS = 64  # of each input's walk
_SHARED_WALKS = 8  # beyond those, all together may cross the whole model so many times

# A score this low drops out of a softmax.
_MASKING_SCORE = -1000

_POSITIVE = Use(Role.BETWEEN, low=0.25, high=2)
_COUNT = Use(Role.BETWEEN, low=2, high=4)
_ONE = Use(Role.BETWEEN, low=1, high=1)
_PROBABILITY = Use(Role.BETWEEN, low=0.1, high=0.9)
# What an operator needs at an input, whatever its other inputs are.
_FIXED_USES: dict[Use, str] = {
    _POSITIVE: "Sqrt.0 Mod.1 Pow.1 BatchNormalization.4 QuantizeLinear.1 DequantizeLinear.1",
    _COUNT: "ConstantOfShape.0 Tile.1 Pad.1 Loop.0 Range.1 OneHot.1 Resize.3 NonMaxSuppression.2",
    _ONE: "Expand.1 Range.0 Range.2 Slice.4 Resize.2 Upsample.1",
    _PROBABILITY: "Bernoulli.0 Dropout.1 NonMaxSuppression.3",
    Use(Role.BETWEEN, low=-0.9, high=0.9): "Acos.0 Asin.0 Atanh.0",
    Use(Role.BETWEEN, low=1, high=4): "Acosh.0",
    Use(Role.TARGET_SHAPE): "Reshape.1",
    Use(Role.AXES): "CumSum.1",
}
_FIXED = {place: use for use, places in _FIXED_USES.items() for place in places.split()}

_Rule = Callable[[ir.Node, int, Route, Shapes], Use | None]
_RULES = OperatorTable[dict[int, _Rule]]("rule for inputs")


def trace_uses(model: ir.Model, shapes: Shapes) -> dict[ir.Value, list[Use]]:
    """The uses of each input, in subgraphs and functions too."""
    borders, found = _borders(model), {}
    # Thousands of inputs may all flow into one long chain. Real walks are far within this.
    spare = _SHARED_WALKS * sum(len(node.inputs) for node in all_nodes(model))
    for value in model.graph.inputs:
        found[value], steps = _trace(value, borders, shapes, _OWN_STEPS + spare)
        spare = max(spare - max(steps - _OWN_STEPS, 0), 0)
    return found


def _trace(
    start: ir.Value, borders: dict[ir.Value, list[ir.Value]], shapes: Shapes, most_steps: int
) -> tuple[list[Use], int]:
    """With the number of steps taken: one for each reader of a value."""
    uses: dict[Use | None, None] = {}
    pending, seen, steps = [(start, Route())], set(), 0
    while pending and steps < most_steps:
        value, route = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        pending += [(twin, route) for twin in borders.get(value, ())]
        for node, index in value.uses():
            steps += 1
            # A node with the wrong operands or attribute types says nothing. The run will name it.
            with suppress(IndexError, TypeError):
                uses[_use_at(node, index, route, shapes)] = None
                # Floats reach most of a network by sums, where they no longer stand for themselves.
                if not (route.summed and start.dtype and start.dtype.is_floating_point()):
                    pending += _onward(node, index, route)
    return [use for use in uses if use is not None], steps


def _borders(model: ir.Model) -> dict[ir.Value, list[ir.Value]]:
    """For a value that enters or leaves a body, what it is on the other side."""
    pairs: list[tuple[ir.Value | None, ir.Value]] = []
    for node in all_nodes(model):
        bodies = [body for _, body in subgraphs_of(node)]
        if (function := model.functions.get(node.op_identifier())) is not None:
            bodies.append(function.graph)
        for body in bodies:
            pairs += zip(node.inputs, body.inputs, strict=False)
            # Counted from the end, since a Loop's body has its condition as an extra output.
            pairs += zip(reversed(body.outputs), reversed(node.outputs), strict=False)
    borders: dict[ir.Value, list[ir.Value]] = {}
    for outer, inner in pairs:
        if outer is not None:
            borders.setdefault(outer, []).append(inner)
    return borders


def _onward(node: ir.Node, index: int, route: Route) -> Iterator[tuple[ir.Value, Route]]:
    op = node.op_type
    if is_kind(node, "Add", "Sub"):
        other = constant_array(node.inputs[1 - index])
        if op == "Sub" and index == 1:
            if _number(node.inputs[0]) != 1:
                return
            route = route._replace(inverted=True)
        elif other is None or not other.size:
            route = route._replace(summed=True)
        else:
            added = float(other.max()) if op == "Add" else -float(other.min())
            route = route._replace(shift=route.shift + added)
    elif op == "CumSum" and index == 0:
        route = route._replace(summed=True)
    elif is_kind(node, Trait.PICKS) and index == 0:
        route = route._replace(picked=True)
    elif not _carries(node, index):
        return
    for output in node.outputs:
        yield output, route


def _carries(node: ir.Node, index: int) -> bool:
    """Whether the elements of this input arrive in the result, still standing for the same."""
    if node.op_type == "Concat":
        return True
    if node.op_type == "Where":
        return index > 0
    return index == 0 and is_kind(node, Trait.MOVES, Trait.CONVERTS, "Pad", "Not")


def _use_at(node: ir.Node, index: int, route: Route, shapes: Shapes) -> Use | None:
    if (use := _fixed_use(node, index)) is not None:
        return None if route.summed or route.inverted else use
    if is_kind(node, Trait.COMPARES):
        return _comparison(node, index, route, shapes)
    rule = (_RULES.of(node) or {}).get(index)
    return rule(node, index, route, shapes) if rule else None


def _fixed_use(node: ir.Node, index: int) -> Use | None:
    if index == operator_of(node).pole:
        return _POSITIVE
    if index == input_named(node, "axes"):
        return Use(Role.AXES)
    return None if node.domain else _FIXED.get(f"{node.op_type}.{index}")


def input_rule(places: str, domain: str = "") -> Callable[[_Rule], _Rule]:
    """Register a rule for operators' inputs, each written as `Operator.index`."""

    def register(rule: _Rule) -> _Rule:
        for op_type, index in (place.split(".") for place in places.split()):
            _RULES.setdefault(domain, op_type, {})[int(index)] = rule
        return rule

    return register


def _number(value: ir.Value | None) -> float | None:
    """A constant of one element."""
    array = constant_array(value)
    if array is None or array.size != 1 or array.dtype.kind in "OSUc":
        return None
    number = float(array.item())
    return number if np.isfinite(number) else None


def size_of(node: ir.Node, axis: int, shapes: Shapes, operand: int = 0) -> Expr | None:
    sizes = shapes[node.inputs[operand]].sizes
    return sizes[axis] if sizes and -len(sizes) <= axis < len(sizes) else None


def index_below(size: Expr | None, route: Route) -> Use:
    if route.summed:
        return Use(Role.MASK)  # the smallest values that still vary
    shift = int(route.shift)
    return Use(Role.INDEX, None if size is None else size - shift, low=max(-shift, 0))


@input_rule("Gather.1 GatherElements.1 Scatter.1 ScatterElements.1")
def _index_on_axis(node: ir.Node, _: int, route: Route, shapes: Shapes) -> Use:
    return index_below(size_of(node, node.attributes.get_int("axis", 0), shapes), route)


@input_rule("GatherND.1 ScatterND.1")
def _index_on_leading_axes(node: ir.Node, _: int, route: Route, shapes: Shapes) -> Use:
    first, depth = node.attributes.get_int("batch_dims", 0), size_of(node, -1, shapes, operand=1)
    count = (depth and depth.as_int()) or 1
    sizes = (shapes[node.inputs[0]].sizes or ())[first : first + count]
    return index_below(minimum(*sizes) if sizes else None, route)


@input_rule("RotaryEmbedding.3")
def _position(node: ir.Node, _: int, route: Route, shapes: Shapes) -> Use:
    return index_below(size_of(node, 0, shapes, operand=1), route)


@input_rule("OneHot.0")
@input_rule("CastedOneHot.0", OWN_DOMAIN)
def _class_number(node: ir.Node, _: int, route: Route, __: Shapes) -> Use:
    depth = _number(node.inputs[1])
    return index_below(None if depth is None else const(int(depth)), route)


@input_rule("BatchOneHot.0 CastedBatchOneHot.0", OWN_DOMAIN)
def _category(node: ir.Node, _: int, route: Route, __: Shapes) -> Use | None:
    values = constant_array(node.inputs[2]) if len(node.inputs) == 3 else None
    if values is None or not values.size or route.summed:
        return None
    return Use(Role.BETWEEN, low=float(values.min()), high=float(values.max()) + 0.9)


@input_rule(
    "SparseLengthsSum.1 SparseLengthsSumSparse.1 SparseLengthsSumSparseLookup.0 "
    "SparseLengthsWeightedSum.2 SparseLengthsWeightedSumSparse.2 "
    "SparseLengthsWeightedSumSparseLookup.0",
    OWN_DOMAIN,
)
def _row_in_bag(node: ir.Node, index: int, route: Route, shapes: Shapes) -> Use:
    """It indexes the mapping, unless there is none or that is [0], and then the table."""
    has_mapping = len(node.inputs) > index + 2 and _number(node.inputs[index + 2]) != 0
    return index_below(size_of(node, 0, shapes, index + 2 if has_mapping else 0), route)


@input_rule(
    "SparseLengthsSum.2 SparseLengthsSumSparse.2 SparseLengthsSumSparseLookup.1 "
    "SparseLengthsWeightedSum.3 SparseLengthsWeightedSumSparse.3 "
    "SparseLengthsWeightedSumSparseLookup.1",
    OWN_DOMAIN,
)
def _bag_lengths(node: ir.Node, index: int, route: Route, shapes: Shapes) -> Use | None:
    return None if route.summed else Use(Role.PARTS, size_of(node, 0, shapes, index - 1))


@input_rule("NegativeLogLikelihoodLoss.1 SoftmaxCrossEntropyLoss.1")
def _label(node: ir.Node, _: int, route: Route, shapes: Shapes) -> Use:
    return index_below(size_of(node, 1, shapes), route)


@input_rule("Slice.1 Slice.2")
def _slice_limit(node: ir.Node, index: int, route: Route, shapes: Shapes) -> Use:
    axis = _number(node.inputs[3]) if len(node.inputs) > 3 else None
    size = size_of(node, int(axis or 0), shapes)
    if route.summed:
        return Use(Role.PARTS, size) if route.picked else _ONE
    if route.picked:
        return Use(Role.OFFSETS, size)
    return _ONE if index == 1 else Use(Role.LENGTH, size)


@input_rule("Split.1 SplitToSequence.1")
def _split_lengths(node: ir.Node, _: int, __: Route, shapes: Shapes) -> Use:
    return Use(Role.PARTS, size_of(node, node.attributes.get_int("axis", 0), shapes))


@input_rule("Attention.6")
def _valid_keys(node: ir.Node, _: int, __: Route, shapes: Shapes) -> Use:
    return Use(Role.LENGTH, size_of(node, -2, shapes, operand=1))


@input_rule("LSTM.4 GRU.4 RNN.4 ReverseSequence.1")
def _steps(node: ir.Node, _: int, __: Route, shapes: Shapes) -> Use:
    axis = node.attributes.get_int("time_axis", node.attributes.get_int("layout", 0))
    return Use(Role.LENGTH, size_of(node, axis, shapes))


@input_rule("TopK.1")
def _top_count(node: ir.Node, _: int, __: Route, shapes: Shapes) -> Use:
    return Use(Role.LENGTH, size_of(node, node.attributes.get_int("axis", -1), shapes))


@input_rule("Pow.0")
def _power_base(node: ir.Node, _: int, route: Route, __: Shapes) -> Use | None:
    exponent = _number(node.inputs[1])
    is_whole = exponent is not None and exponent.is_integer()
    return None if is_whole or route.summed else _POSITIVE


@input_rule("Cast.0")
def _truth_value(node: ir.Node, *_: object) -> Use | None:
    return Use(Role.MASK) if node.attributes.get_int("to") == ir.DataType.BOOL else None


@input_rule("Mul.0 Mul.1")
def _additive_mask(node: ir.Node, index: int, route: Route, _: Shapes) -> Use | None:
    factor = _number(node.inputs[1 - index]) or 0
    if route.shift == -1:  # (mask - 1) * 10000
        factor = -factor
    is_flipped = route.inverted or route.shift == -1
    return Use(Role.MASK) if is_flipped and factor <= _MASKING_SCORE else None


def _comparison(node: ir.Node, index: int, route: Route, shapes: Shapes) -> Use | None:
    other = node.inputs[1 - index]
    if (positions := _range_behind(other)) is not None:
        size = (shapes[positions].sizes or (None,))[0]
        return index_below(size, route) if node.op_type == "Equal" else Use(Role.LENGTH, size)
    number = _number(other)
    if number is None and (elements := shapes[other].elements) and elements[0] is not None:
        number = elements[0].as_int()
    if number is None or route.summed or route.inverted:
        return None
    return Use(Role.EQUALS if node.op_type == "Equal" else Role.THRESHOLD, low=number - route.shift)


def _range_behind(value: ir.Value | None) -> ir.Value | None:
    """The output of the Range that a value is a reshaped copy of."""
    while value is not None and (node := value.producer()) is not None:
        if node.op_type == "Range":
            return value
        is_copy = is_kind(node, Trait.MOVES, Trait.CONVERTS) and not is_kind(node, Trait.PICKS)
        value = node.inputs[0] if is_copy else None
    return None
