"""Computing on the symbolic elements of small tensors.

Sizes are taken to fit in 32 bits where a graph casts them to int32, and in 24 where to float32.
"""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from ..expr import Expr
from ..info import (
    INTEGER_TYPES,
    MOST_ELEMENTS,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    Elements,
    TensorInfo,
    element_grid,
    is_manageable,
)
from ..op import Op
from .elementwise import broadcast_inputs

_T = ir.DataType
_MOST_FLOAT_SCALE = 64  # a larger multiple of a size may need more than float32's 24 bits


def fits(number: Expr, dtype: ir.DataType, denominator: int = 1) -> bool:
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
