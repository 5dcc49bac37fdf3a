"""Elementwise operators that exporters also use to compute sizes, so their elements are followed.

Sizes are taken to fit in 32 bits where a graph casts them to int32, and in 24 where to float32.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np
import onnx_ir as ir

from ..algebra import ceil_div, maximum, minimum, truncating_div
from ..expr import ONE, ZERO, Expr, const
from ..info import (
    INTEGER_TYPES,
    MOST_ELEMENTS,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    Elements,
    Span,
    TensorInfo,
    as_ints,
    element_grid,
    is_manageable,
    span_of,
)
from ..op import Op
from ..registry import rule
from .elementwise import broadcast_inputs

_T = ir.DataType
_MOST_FLOAT_SCALE = 64  # a larger multiple of a size may need more than float32's 24 bits


def _fits(number: Expr, dtype: ir.DataType, denominator: int = 1) -> bool:
    """Whether the type holds the number without wrapping round or rounding."""
    if dtype in WIDE_FLOATS:
        is_small = all(len(m) == 1 and abs(c) <= _MOST_FLOAT_SCALE for m, c in number.terms if m)
        return is_small and abs(number.offset) < 2**23 and denominator < 2**16
    if dtype not in INTEGER_TYPES or not is_manageable(number):
        return False
    if dtype is _T.BOOL:
        return True
    if (value := number.as_int()) is not None:
        return bool(dtype.min <= value <= dtype.max)
    return dtype in WIDE_INTEGERS and all(abs(c) <= dtype.max // 2 for _, c in number.terms)


def _with_numbers(result: TensorInfo, numbers: Elements, denominator: int = 1) -> TensorInfo:
    if (dtype := result.dtype) is None:
        return result
    kept = tuple(n if n is not None and _fits(n, dtype, denominator) else None for n in numbers)
    return result._replace(numbers=kept, denominator=denominator)


def _columns(op: Op, result: TensorInfo) -> list[Elements] | None:
    """For each element of the result, the inputs' elements that make it."""
    if all(info is None or info.numbers is None for info in op.inputs):
        return None
    shape = result.static_shape
    if shape is None or math.prod(shape) > MOST_ELEMENTS or op.opset < 7:
        return None
    count = math.prod(shape)
    rows: list[Elements] = []
    for info in map(op.__getitem__, range(len(op.inputs))):
        if info.numbers is None or len(info.numbers) == 1:
            rows.append((info.numbers or (None,)) * count)
        elif info.sizes == result.sizes:
            rows.append(info.numbers)
        else:
            rows.append(tuple(np.broadcast_to(np.asarray(element_grid(info)), shape).flat))
    return list(zip(*rows, strict=True))


def _combine(
    op: Op, function: Callable[..., Expr | None], dtype: ir.DataType | None = None
) -> TensorInfo:
    """Apply a function of whole numbers to each set of elements that is fully known."""
    result = op.tensor(broadcast_inputs(op), dtype or op[0].dtype or op[1].dtype)
    columns = _columns(op, result)
    if columns is None or any(info and info.denominator != 1 for info in op.inputs):
        return result
    return _with_numbers(result, tuple(None if None in c else function(*c) for c in columns))


def _map(op: Op, function: Callable[[Expr], Expr | None]) -> TensorInfo:
    info = op[0]
    if info.numbers is None or info.denominator != 1:
        return info.without_values()
    return _with_numbers(info.without_values(), tuple(n and function(n) for n in info.numbers))


def _as_fractions(op: Op, result: TensorInfo) -> TensorInfo:
    """Arithmetic on floats, followed only while it is free of rounding."""
    columns, first, second = _columns(op, result), op[0].denominator, op[1].denominator
    # A quotient such as n/3 is rounded. Only Floor, Ceil and Cast may read it.
    if columns is None or first.bit_count() > 1 or second.bit_count() > 1:
        return result
    pairs = [(a, b) for a, b in columns if a is not None and b is not None]
    if len(pairs) < len(columns):
        return result
    if op.type == "Div":
        divisors = as_ints(b for _, b in pairs)
        if not divisors or min(divisors) <= 0 or len(set(divisors)) > 1:
            return result
        numbers, denominator = [a * second for a, _ in pairs], first * divisors[0]
    elif op.type == "Mul":
        numbers, denominator = [a * b for a, b in pairs], first * second
    else:
        sign = 1 if op.type == "Add" else -1
        numbers, denominator = [a * second + b * first * sign for a, b in pairs], first * second
    common = math.gcd(denominator, *(c for number in numbers for _, c in number.terms))
    return _with_numbers(result, tuple(n // common for n in numbers), denominator // common)


def _quotient(a: Expr, b: Expr) -> Expr | None:
    return None if b == 0 else truncating_div(a, b)


_ARITHMETIC: dict[str, Callable[[Expr, Expr], Expr | None]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _quotient,
}


@rule("Add Sub Mul Div")
def arithmetic(op: Op) -> TensorInfo:
    if op[0].sizes is None and op[1].sizes == ():
        return op[0].without_values()
    if op[0].dtype not in INTEGER_TYPES:
        return _as_fractions(op, op.tensor(broadcast_inputs(op), op[0].dtype or op[1].dtype))
    result = _combine(op, _ARITHMETIC[op.type])
    if op.type in ("Add", "Sub") and result.dtype in WIDE_INTEGERS:
        for moved, by in ((0, 1), (1, 0)) if op.type == "Add" else ((0, 1),):
            if (span := op[moved].span) and (shift := op.scalar(by)) is not None:
                shift = shift if op.type == "Add" else -shift
                low, high = (end and end + shift for end in span[:2])
                if all(end is not None and _fits(end, result.dtype) for end in (low, high)):
                    return result._replace(span=Span(low, high, span.reached))
    return result


@rule("Sum")
def sum_of(op: Op) -> TensorInfo:
    return op.tensor(broadcast_inputs(op))


@rule("Mod")
def mod(op: Op) -> TensorInfo:
    def remainder(a: Expr, b: Expr) -> Expr | None:
        if op.attr("fmod", 0):
            return (quotient := _quotient(a, b)) and a - quotient * b
        return None if b == 0 else a % b

    return _combine(op, remainder)


@rule("Pow")
def power(op: Op) -> TensorInfo:
    def raised(base: Expr, exponent: Expr) -> Expr | None:
        times = exponent.as_int()
        if times is None or not 0 <= times <= 4 or op[0].dtype not in WIDE_INTEGERS:
            return None
        return reduce(operator.mul, [base] * times, ONE)

    return _combine(op, raised)._replace(dtype=op[0].dtype)


@rule("Min Max")
def extreme(op: Op) -> TensorInfo:
    result = _combine(op, minimum if op.type == "Min" else maximum)
    if result.dtype not in WIDE_INTEGERS or None not in (result.numbers or (None,)):
        return result
    spans = [span_of(op[index]) for index in range(len(op.inputs))]
    return result._replace(span=_extreme_span(spans, smallest=op.type == "Min"))


def _extreme_span(spans: list[Span], smallest: bool) -> Span:
    lows = [span.low for span in spans if span.low is not None]
    highs = [span.high for span in spans if span.high is not None]
    if smallest:
        return Span(
            minimum(*lows) if len(lows) == len(spans) else None, minimum(*highs) if highs else None
        )
    return Span(
        maximum(*lows) if lows else None, maximum(*highs) if len(highs) == len(spans) else None
    )


@rule("Clip")
def clip(op: Op) -> TensorInfo:
    if op[0].dtype not in WIDE_INTEGERS or op.opset < 11:
        return op[0].without_values()

    def clipped(number: Expr | None) -> Expr | None:
        for index, pick in ((1, maximum), (2, minimum)):
            if op.has(index) and number is not None:
                number = (edge := op.scalar(index)) and pick(number, edge)
        return number

    result, span = _map(op, clipped), span_of(op[0])
    if None not in (result.numbers or (None,)):
        return result
    for index in filter(op.has, (1, 2)):
        span = _extreme_span([span, span_of(op[index])], smallest=index == 2)
    return result._replace(span=span)


_UNARY: dict[str, Callable[[Expr], Expr]] = {
    "Neg": operator.neg,
    "Abs": lambda number: maximum(number, -number),
    "Relu": lambda number: maximum(number, 0),
    "Not": lambda truth: 1 - truth,
}


@rule("Neg Abs Relu Not")
def unary(op: Op) -> TensorInfo:
    return _map(op, _UNARY[op.type])


@rule("Floor Ceil")
def rounding(op: Op) -> TensorInfo:
    info, divide = op[0], operator.floordiv if op.type == "Floor" else ceil_div
    if info.numbers is None:
        return info.without_values()
    numbers = tuple(n and divide(n, info.denominator) for n in info.numbers)
    return _with_numbers(info.without_values(), numbers)


def _is_at_least(op: Op, a: Expr, b: Expr) -> Expr:
    """1 if `a >= b` and otherwise 0, as a formula."""
    if op.knows(a - b):
        return ONE
    return ZERO if op.knows(b - a - 1) else minimum(maximum(a - b + 1, 0), 1)


@rule("Equal Less LessOrEqual Greater GreaterOrEqual")
def compare(op: Op) -> TensorInfo:
    def truth(a: Expr, b: Expr) -> Expr:
        if op.type == "Equal":
            return minimum(_is_at_least(op, a, b), _is_at_least(op, b, a))
        larger, smaller = (a, b) if op.type.startswith("Greater") else (b, a)
        return _is_at_least(op, larger, smaller if op.type.endswith("Equal") else smaller + 1)

    return _combine(op, truth, _T.BOOL)


_LOGIC: dict[str, Callable[[Expr, Expr], Expr]] = {
    "And": minimum,
    "Or": maximum,
    "Xor": lambda a, b: maximum(a - b, b - a),
}


@rule("And Or Xor")
def logic(op: Op) -> TensorInfo:
    return _combine(op, _LOGIC[op.type], _T.BOOL)


@rule("Where")
def where(op: Op) -> TensorInfo:
    def chosen(condition: Expr | None, yes: Expr | None, no: Expr | None) -> Expr | None:
        if condition == 1 or yes == no:
            return yes
        if condition == 0:
            return no
        return condition and yes and no and no + condition * (yes - no)

    result = TensorInfo(op[1].dtype or op[2].dtype, broadcast_inputs(op))
    if result.dtype not in INTEGER_TYPES or (columns := _columns(op, result)) is None:
        return result
    return _with_numbers(result, tuple(chosen(*column) for column in columns))


@rule("Cast CastLike")
def cast(op: Op) -> TensorInfo:
    info = op[0]
    to = op[1].dtype if op.type == "CastLike" else op.required("to")
    dtype = None if to is None else _T.__members__[to.upper()] if isinstance(to, str) else _T(to)
    if dtype is not None and dtype == info.dtype:
        return info
    result = info.without_values()._replace(dtype=dtype)
    if dtype in WIDE_INTEGERS and (info.span or info.dtype is _T.BOOL):
        span = span_of(info)
        if all(end is not None and _fits(end, dtype) for end in span[:2]):
            result = result._replace(span=span)
    if info.numbers is None or not (dtype in INTEGER_TYPES or dtype in WIDE_FLOATS):
        return result
    if dtype in WIDE_FLOATS:
        is_rounded = info.denominator.bit_count() > 1
        return result if is_rounded else _with_numbers(result, info.numbers, info.denominator)

    def converted(number: Expr) -> Expr | None:
        if dtype is _T.BOOL:
            return minimum(maximum(number, -number), 1)
        return number if info.denominator == 1 else truncating_div(number, const(info.denominator))

    return _with_numbers(result, tuple(number and converted(number) for number in info.numbers))
