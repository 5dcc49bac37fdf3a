"""Gathering and scattering by index."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..registry import kernel
from ..state import reserve
from ..values import Array
from .common import on_axis


@kernel("Gather", copies=0)
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    axis = normalize_axis_index(axis, x.ndim)
    reserve([*x.shape[:axis], indices.size, *x.shape[axis + 1 :]], x.dtype)
    if x.flags.c_contiguous and indices.ndim:
        return x.take(indices, axis)
    return x[on_axis(axis, indices)]  # `take` would first copy all of x
