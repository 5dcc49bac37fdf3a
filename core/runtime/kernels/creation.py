"""Operators that make a tensor from a description of it."""

import math
from collections.abc import Sequence

import numpy as np

from ..registry import kernel
from ..state import allocate, reserve
from ..values import Array, as_value
from .common import check_same_type, ints, numpy_dtype


@kernel("Constant", copies=0)
def constant(
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
    value_string: str | None = None,
    value_strings: Sequence[str] | None = None,
) -> Array:
    if value is not None:
        return value
    for given, dtype in (
        (value_float, np.float32),
        (value_floats, np.float32),
        (value_int, np.int64),
        (value_ints, np.int64),
        (value_string, object),
        (value_strings, object),
    ):
        if given is not None:
            result: Array = as_value(np.array(given, dtype))
            return result
    raise ValueError("it has no value")


@kernel("ConstantOfShape", copies=0)
def constant_of_shape(shape: Array, *, value: Array | None = None) -> Array:
    fill = np.zeros((), np.float32) if value is None else value.reshape(())
    return allocate(ints(shape), fill.dtype, fill)


@kernel("Range", copies=0, widen=True)
def range_of(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    check_same_type(start, limit, delta)
    first, last, step = start.item(), limit.item(), delta.item()
    if step == 0:
        raise ValueError("its delta is 0")
    count = -((first - last) // step) if isinstance(step, int) else math.ceil((last - first) / step)
    reserve([max(count, 0)], start.dtype)
    result = np.arange(max(count, 0), dtype=start.dtype)
    result *= step
    result += first
    return result


@kernel("EyeLike", copies=0)
def eye_like(x: Array, *, dtype: int | None = None, k: int = 0) -> Array:
    rows, columns = x.shape
    result_type = x.dtype if dtype is None else numpy_dtype(dtype)
    reserve(x.shape, result_type)
    return np.eye(rows, columns, k, result_type)


@kernel("OneHot", copies=0)
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    classes = int(depth.item())
    if classes < 1 or values.size != 2:
        raise ValueError("it needs a depth above 0, and two values")
    off, on = values.reshape(2, 1)
    result = allocate([indices.size, classes], values.dtype, off)
    chosen = indices.ravel().astype(np.int64)
    rows = np.flatnonzero((-classes <= chosen) & (chosen < classes))
    result[rows, chosen[rows]] = on
    return np.moveaxis(result.reshape(*indices.shape, classes), -1, axis)
