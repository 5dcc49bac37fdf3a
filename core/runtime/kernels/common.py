"""Small things that kernels of several families need."""

import math
from collections.abc import Sequence
from functools import cache
from operator import add
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from ..state import current_run
from ..values import Array

Ints = Sequence[int] | Array  # an attribute in early opsets, and an input in later ones


def ints(values: Ints) -> list[int]:
    if not isinstance(values, np.ndarray):
        return list(values)
    numbers: list[int] = (values if values.ndim == 1 else values.ravel()).tolist()
    return numbers


def scalar(value: Any, default: Any = None) -> Any:
    """An attribute, or a tensor of one element, as a Python number. An empty one is absent."""
    if isinstance(value, np.ndarray):
        return value.item() if value.size else default
    return default if value is None else value


@cache
def numpy_dtype(onnx_type: int) -> np.dtype[Any]:
    dtype: np.dtype[Any] = ir.DataType(onnx_type).numpy()
    return dtype


def check_same_type(first: Array, *others: Array | None) -> None:
    """NumPy would promote, and so hide a model that no other runtime accepts."""
    dtype = first.dtype
    for other in others:
        if other is not None and other.dtype is not dtype and other.dtype != dtype:
            raise ValueError("its inputs must have one type")


def check_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, not one of {', '.join(map(str, choices))}")


def reserve_broadcast(dtype: DTypeLike, *arrays: Array, copies: int = 1) -> None:
    """Check the memory limit for the result of broadcasting the arrays together."""
    run = current_run()
    size = item_bytes = np.dtype(dtype).itemsize * copies
    for array in arrays:  # the product of the sizes is a cheap upper bound, and often small enough
        size *= array.size
    if size > run.room:
        run.reserve(np.broadcast(*arrays).size * item_bytes)


def along(axis: int, rank: int, values: Array) -> Array:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return values.reshape((values.size,) + (1,) * (rank - 1 - normalize_axis_index(axis, rank)))


def on_axis(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis, which is not negative."""
    return (slice(None),) * axis + (index, ...)


def region(starts: Sequence[int], sizes: Sequence[int]) -> tuple[Any, ...]:
    """The subscript of a box in the last axes."""
    return (..., *map(slice, starts, map(add, starts, sizes)))


def as_matrix(x: Array, axis: int) -> Array:
    """The axes before `axis` as rows, and the rest as columns."""
    if not -x.ndim <= axis <= x.ndim:
        raise ValueError(f"axis {axis} is out of range")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def packed_copy(view: Array) -> Array:
    """A contiguous array of the same numbers. It may be the view itself."""
    if view.flags.c_contiguous:
        return view
    if view.strides[-1] != view.itemsize:
        return view.copy()
    # NumPy copies short rows about twice as fast when each is one opaque item.
    return view.view(f"V{view.shape[-1] * view.itemsize}").copy().view(view.dtype)


def zero_of(dtype: np.dtype[Any]) -> Any:
    return "" if dtype.kind == "O" else 0


def extremes(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The lowest and the highest value of a type."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
