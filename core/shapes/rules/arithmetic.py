"""Arithmetic. Exporters also use it to compute sizes, so its elements are followed."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import reduce

import onnx_ir as ir

from ...symbolic.algebra import ceil_div, maximum, minimum, shortest, truncating_div
from ...symbolic.expr import ONE, ZERO, Expr, const
from ..inference.info import (
    INTEGER_TYPES,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    Span,
    TensorInfo,
    as_ints,
    span_of,
)
from ..inference.op import Op
from ..inference.registry import shape_rule
from .elements import combine, element_columns, fits, map_elements, with_numbers
from .elementwise import broadcast_inputs


def _as_fractions(op: Op, result: TensorInfo) -> TensorInfo:
    """Arithmetic on floats, followed only while it is free of rounding."""
    columns, first, second = element_columns(op, result), op[0].denominator, op[1].denominator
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
    return with_numbers(result, tuple(n // common for n in numbers), denominator // common)


def _scaled_span(op: Op) -> Span | None:
    """Limits for sizes times or over a constant such as 0.7, whose product is rounded."""
    if op.type not in ("Mul", "Div") or op[0].dtype not in WIDE_FLOATS:
        return None
    for sizes, factors in [(op[0], op[1]), (op[1], op[0])][: 2 if op.type == "Mul" else 1]:
        largest, numbers = _largest_size(sizes), as_ints(factors.numbers or [None])
        if largest is None or not numbers or min(numbers) <= 0:
            continue
        values = [Fraction(number, factors.denominator) for number in numbers]
        scale = max(values) if op.type == "Mul" else 1 / min(values)
        # Rounded up by more than float32 can be off, to keep the formula's numbers small.
        thousandths = math.ceil(scale * 1000 * (1 + Fraction(1, 2**20)))
        return Span(ZERO, ceil_div(largest * thousandths, 1000))
    return None


def _largest_size(info: TensorInfo) -> Expr | None:
    """A whole number that no element passes, for floats that are known not to be negative."""
    numbers = [n for n in info.numbers or () if n is not None and n.is_nonnegative()]
    if numbers and len(numbers) == len(info.numbers or ()):
        return ceil_div(maximum(*numbers), info.denominator)
    return info.span.high if info.span and info.span.low == 0 else None


@shape_rule("Sqrt")
def square_root(op: Op) -> TensorInfo:
    """Vision models take the side of a grid from its number of patches."""
    result = op[0].without_values()
    if result.dtype not in WIDE_FLOATS or (largest := _largest_size(op[0])) is None:
        return result
    if (number := largest.as_int()) is not None:
        largest = const(math.isqrt(number) + 1)
    return result._replace(span=Span(ZERO, largest))


def _quotient(a: Expr, b: Expr) -> Expr | None:
    return None if b == 0 else truncating_div(a, b)


_ARITHMETIC: dict[str, Callable[[Expr, Expr], Expr | None]] = {
    "Add": lambda a, b: shortest(a + b),
    "Sub": lambda a, b: shortest(a - b),
    "Mul": operator.mul,
    "Div": _quotient,
}


@shape_rule("Add Sub Mul Div")
def arithmetic(op: Op) -> TensorInfo:
    if op[0].sizes is None and op[1].sizes == ():
        return op[0].without_values()
    if op[0].dtype not in INTEGER_TYPES:
        result = _as_fractions(op, op.tensor(broadcast_inputs(op), op[0].dtype or op[1].dtype))
        return result if result.has_all_numbers else result._replace(span=_scaled_span(op))
    result = combine(op, _ARITHMETIC[op.type])
    if result.dtype in WIDE_INTEGERS and (op[0].span or op[1].span):
        return result._replace(span=_span_after(op, result.dtype))
    return result


def _span_after(op: Op, dtype: ir.DataType) -> Span | None:
    """Exporters shift and scale a Range to make positions, so its limits are followed."""
    first, second = span_of(op[0]), span_of(op[1])
    if not (first.low and first.high and second.low and second.high):
        return None
    # Both largest elements meet only if the operands vary along different axes.
    pairs = zip(reversed(op.sizes(0)), reversed(op.sizes(1)), strict=False)
    meet = first.reached and second.reached and all(1 in pair for pair in pairs)
    if op.type == "Add":
        low, high = first.low + second.low, first.high + second.high
    elif op.type == "Sub":
        low, high = first.low - second.high, first.high - second.low
        meet = meet and second.low == second.high
    elif op.type == "Mul" and op.knows(first.low) and op.knows(second.low):
        low, high = first.low * second.low, first.high * second.high
    elif op.type == "Div" and op.knows(first.low) and op.knows(second.low - 1):
        low, high, meet = ZERO, first.high // second.low, False
    else:
        return None
    return Span(low, high, meet) if fits(low, dtype) and fits(high, dtype) else None


@shape_rule("Mod")
def mod(op: Op) -> TensorInfo:
    def remainder(a: Expr, b: Expr) -> Expr | None:
        if op.attr("fmod", 0):
            return (quotient := _quotient(a, b)) and a - quotient * b
        return None if b == 0 else a % b

    result, divisor = combine(op, remainder), span_of(op[1])
    if result.dtype not in WIDE_INTEGERS or result.has_all_numbers:
        return result
    if not (divisor.low and divisor.high and op.knows(divisor.low)):
        return result
    largest = maximum(divisor.high - 1, 0)
    return result._replace(span=Span(-largest if op.attr("fmod", 0) else ZERO, largest))


@shape_rule("Pow")
def power(op: Op) -> TensorInfo:
    def raised(base: Expr, exponent: Expr) -> Expr | None:
        times = exponent.as_int()
        if times is None or not 0 <= times <= 4 or op[0].dtype not in WIDE_INTEGERS:
            return None
        return reduce(operator.mul, [base] * times, ONE)

    return combine(op, raised)._replace(dtype=op[0].dtype)


@shape_rule("Min Max")
def extreme(op: Op) -> TensorInfo:
    result = combine(op, minimum if op.type == "Min" else maximum)
    if result.dtype not in WIDE_INTEGERS or result.has_all_numbers:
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


@shape_rule("Clip")
def clip(op: Op) -> TensorInfo:
    if op[0].dtype not in WIDE_INTEGERS or op.opset < 11:
        return op[0].without_values()

    def clipped(number: Expr | None) -> Expr | None:
        for index, pick in ((1, maximum), (2, minimum)):
            if op.has(index) and number is not None:
                number = (edge := op.scalar(index)) and pick(number, edge)
        return number

    result, span = map_elements(op, clipped), span_of(op[0])
    if result.has_all_numbers:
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


@shape_rule("Neg Abs Relu Not")
def unary(op: Op) -> TensorInfo:
    return map_elements(op, _UNARY[op.type])
