"""Computing on the symbolic elements of small tensors.

An element is followed only while its type is sure to hold it, for sizes up to the limits below.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import onnx_ir as ir

from ...symbolic.expr import CACHE_SIZE, Atom, Expr, Form
from ..inference.info import (
    INTEGER_TYPES,
    MOST_ELEMENTS,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    Elements,
    TensorInfo,
    element_grid,
    is_manageable,
)
from ..inference.op import Op
from .elementwise import broadcast_inputs

_T = ir.DataType
_LARGEST_SIZE = 2**27
_LARGEST_FLOAT_SIZE = 2**22
_LARGEST_COUNT = 2**32  # of a product of different sizes, which counts a tensor's elements
_WHOLE_UP_TO = {_T.FLOAT: 2**24, _T.DOUBLE: 2**53}


def fits(number: Expr, dtype: ir.DataType, denominator: int = 1) -> bool:
    """Whether the type holds the number without wrapping round or rounding."""
    if dtype in WIDE_FLOATS:
        common = math.gcd(*(coefficient for _, coefficient in number.terms))
        # A factor that is a power of two goes into the exponent.
        free = (
            min(common & -common, 2**16) if number.symbols and denominator.bit_count() == 1 else 1
        )
        most = _magnitude(number, _LARGEST_FLOAT_SIZE)
        return most <= _WHOLE_UP_TO[dtype] * free and denominator < 2**16
    if dtype not in INTEGER_TYPES or not is_manageable(number):
        return False
    if dtype is _T.BOOL:
        return True
    if (value := number.as_int()) is not None:
        return bool(dtype.min <= value <= dtype.max)
    return dtype in WIDE_INTEGERS and _magnitude(number, _LARGEST_SIZE) <= int(dtype.max)


@lru_cache(CACHE_SIZE)
def _magnitude(number: Expr, size: int) -> int:
    """What the number's absolute value cannot pass, while no symbol passes `size`."""
    total = 0
    for monomial, coefficient in number.terms:
        factors = {atom: _atom_magnitude(atom, size) for atom in monomial}
        distinct = min(math.prod(factors.values()), max([_LARGEST_COUNT, *factors.values()]))
        repeats = math.prod(most ** (monomial.count(atom) - 1) for atom, most in factors.items())
        total += abs(coefficient) * distinct * repeats
    return total


def _atom_magnitude(atom: Atom, size: int) -> int:
    parts = [_magnitude(operand, size) for operand in atom.operands]
    if atom.name:
        return parts[0] if parts else size
    if atom.form is Form.DIV:
        return parts[0] // abs(atom.operands[1].as_int() or 1) + 1
    is_capped = atom.form is Form.MIN and all(part.is_nonnegative() for part in atom.operands)
    return min(parts) if is_capped else max(parts)


def with_numbers(result: TensorInfo, numbers: Elements, denominator: int = 1) -> TensorInfo:
    if (dtype := result.dtype) is None:
        return result
    kept = tuple(n if n is not None and fits(n, dtype, denominator) else None for n in numbers)
    return result._replace(numbers=kept, denominator=denominator)


def element_columns(op: Op, result: TensorInfo) -> list[Elements] | None:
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


def combine(
    op: Op, function: Callable[..., Expr | None], dtype: ir.DataType | None = None
) -> TensorInfo:
    """Apply a function of whole numbers to each set of elements that is fully known."""
    result = op.tensor(broadcast_inputs(op), dtype or op[0].dtype or op[1].dtype)
    columns = element_columns(op, result)
    if columns is None or any(info and info.denominator != 1 for info in op.inputs):
        return result
    return with_numbers(result, tuple(None if None in c else function(*c) for c in columns))


def map_elements(op: Op, function: Callable[[Expr], Expr | None]) -> TensorInfo:
    info = op[0]
    if info.numbers is None or info.denominator != 1:
        return info.without_values()
    return with_numbers(info.without_values(), tuple(n and function(n) for n in info.numbers))
