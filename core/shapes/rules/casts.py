"""Changing the type of a number, and rounding it."""

import math
import operator

import onnx_ir as ir

from ...symbolic.algebra import ceil_div, maximum, minimum, truncating_div
from ...symbolic.expr import Expr, const
from ..inference.info import (
    INTEGER_TYPES,
    MOST_FLOATS,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    TensorInfo,
    span_of,
)
from ..inference.op import Op
from ..inference.registry import shape_rule
from .elements import fits, with_numbers

_T = ir.DataType


@shape_rule("Floor Ceil")
def rounding(op: Op) -> TensorInfo:
    info, divide = op[0], operator.floordiv if op.type == "Floor" else ceil_div
    result = info.without_values()._replace(span=info.span)  # its ends are whole numbers
    if info.span and info.span.low == 0 and not info.has_all_numbers:
        return _as_bounded_sizes(op, result, info.span.high)
    if info.numbers is None:
        return result
    numbers = tuple(n and divide(n, info.denominator) for n in info.numbers)
    return with_numbers(result, numbers)


def _type_named(to: int | str) -> ir.DataType | None:
    """Before opset 6, the type was spelled out."""
    return (_T.__members__[to.upper()] if isinstance(to, str) else _T(to)) or None


def _as_bounded_sizes(op: Op, result: TensorInfo, limit: Expr | None) -> TensorInfo:
    """A symbol for each of a few rounded sizes, so that their bound survives a Concat."""
    shape = result.static_shape
    if shape is None or math.prod(shape) > MOST_FLOATS:
        return result
    sizes = (op.at_most(f"element{index}", limit) for index in range(math.prod(shape)))
    return result._replace(numbers=tuple(sizes))


@shape_rule("Cast CastLike")
def cast(op: Op) -> TensorInfo:
    info = op[0]
    dtype = op[1].dtype if op.type == "CastLike" else _type_named(op.required("to"))
    if dtype is not None and dtype == info.dtype:
        return info
    result = info.without_values()._replace(dtype=dtype)
    if dtype in WIDE_INTEGERS and (info.span or info.dtype is _T.BOOL):
        span = span_of(info)
        if all(end is not None and fits(end, dtype) for end in span[:2]):
            result = result._replace(span=span)
            if info.dtype in WIDE_FLOATS and span.low == 0 and not info.has_all_numbers:
                return _as_bounded_sizes(op, result, span.high)
    if info.numbers is None or not (dtype in INTEGER_TYPES or dtype in WIDE_FLOATS):
        return result
    if dtype in WIDE_FLOATS:
        is_rounded = info.denominator.bit_count() > 1
        return result if is_rounded else with_numbers(result, info.numbers, info.denominator)

    def converted(number: Expr) -> Expr | None:
        if dtype is _T.BOOL:
            return minimum(maximum(number, -number), 1)
        return number if info.denominator == 1 else truncating_div(number, const(info.denominator))

    return with_numbers(result, tuple(number and converted(number) for number in info.numbers))
