"""Conversion between types."""

from ..registry import kernel
from ..state import reserve
from ..values import Array
from .common import numpy_dtype


@kernel("Cast", copies=0)
def cast(x: Array, *, to: int) -> Array:
    reserve(x.shape, numpy_dtype(to))
    return x.astype(numpy_dtype(to), copy=False)
