"""Operators that reduce axes."""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from ...symbolic.algebra import maximum, minimum
from ...symbolic.expr import ONE, ZERO, Expr, product, total
from ..inference.info import WIDE_INTEGERS, Sizes, Span, TensorInfo, span_of
from ..inference.op import Op
from ..inference.registry import shape_rule
from .elements import fits, with_numbers

_FOLDS: dict[str, Callable[[list[Expr]], Expr]] = {
    "ReduceSum": total,
    "ReduceProd": product,
    "ReduceMin": lambda numbers: minimum(*numbers),
    "ReduceMax": lambda numbers: maximum(*numbers),
}


def _reduced(op: Op, sizes: Sizes, axes: Sequence[int]) -> list[Expr]:
    if op.attr("keepdims", 1):
        return [ONE if axis in axes else size for axis, size in enumerate(sizes)]
    return [size for axis, size in enumerate(sizes) if axis not in axes]


@shape_rule(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare"
)
def reduce_axes(op: Op) -> TensorInfo:
    if op.has(1) and None in op.elements(1):
        return _reduce_unknown_axes(op)
    given = op.ints(1, "axes")
    if not given and op.attr("noop_with_empty_axes", 0):
        return op[0].without_values()
    if not given and not op.attr("keepdims", 1) and op[0].sizes is None:
        return op.tensor([])
    sizes = op.sizes(0)
    axes = op.axes(given, len(sizes)) if given else range(len(sizes))
    result = op.tensor(_reduced(op, sizes, axes))
    if result.dtype not in WIDE_INTEGERS or op.type not in _FOLDS:
        return result
    numbers = [number for number in op[0].elements or () if number is not None]
    if numbers and len(numbers) == product(sizes) and product(result.sizes or ()) == 1:
        return with_numbers(result, (_FOLDS[op.type](numbers),))
    return result._replace(span=_reduced_span(op, product(sizes[axis] for axis in axes)))


def _reduced_span(op: Op, count: Expr) -> Span | None:
    low, high, _ = span_of(op[0])
    if low is None or high is None:
        return None
    if op.type == "ReduceSum" and low.is_nonnegative() and abs(high.offset) < 2**16:
        # A sum of ones counts elements. A larger one may wrap round.
        is_safe = high == 1 or fits(high * count, op[0].dtype or ir.DataType.INT64)
        return Span(ZERO, high * count) if is_safe else None
    # The extreme of nothing is the type's own extreme, which is outside the span.
    is_filled = op.knows(count - 1)
    if op.type == "ReduceMax":
        return Span(low if is_filled else None, high)
    return Span(low, high if is_filled else None) if op.type == "ReduceMin" else None


def _reduce_unknown_axes(op: Op) -> TensorInfo:
    sizes = op.sizes(0)
    if op.attr("keepdims", 1):
        return op.tensor(op.fresh(axis, maximum(size, 1)) for axis, size in enumerate(sizes))
    rank = len(sizes) - len(op.elements(1))
    return op.tensor(op.fresh(axis, maximum(*sizes[axis:])) for axis in range(rank))


@shape_rule("ArgMax ArgMin")
def arg_extreme(op: Op) -> TensorInfo:
    sizes = op.sizes(0)
    axis = op.axis(op.attr("axis", 0), len(sizes))
    result = op.tensor(_reduced(op, sizes, [axis]), ir.DataType.INT64)
    return result._replace(span=Span(ZERO, maximum(sizes[axis] - 1, 0)))


@shape_rule("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def global_pool(op: Op) -> TensorInfo:
    sizes = op.sizes(0)
    return op.tensor([*sizes[:2], *[1] * (len(sizes) - 2)])


@shape_rule("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(op: Op) -> list[TensorInfo]:
    return [
        op.tensor(op.sizes(1) if op.attr("reduction") == "none" else ()),
        op[0].without_values(),
    ]


@shape_rule("Det")
def determinant(op: Op) -> TensorInfo:
    *batch, rows, columns = op.sizes(0)
    op.equal(rows, columns)
    return op.tensor(batch)
