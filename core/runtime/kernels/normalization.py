"""The normalisations."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..registry import kernel, widened
from ..state import derived
from ..values import Array
from .common import along, as_matrix, check_choice, numpy_dtype
from .reductions import Axes, reduce_l1, reduce_l2, reduce_mean


def _moments(x: Array, axes: Axes) -> tuple[Array, Array]:
    mean = reduce_mean(x, axes)
    return mean, reduce_mean(np.square(x - mean), axes)


def _gain_and_shift(
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
) -> tuple[Array, Array]:
    gain, shift, centre, spread = (widened(v).reshape(shape) for v in (scale, bias, mean, variance))
    gain = gain / np.sqrt(spread + epsilon)
    return np.asarray(gain, dtype), np.asarray(shift - centre * gain, dtype)


@kernel("BatchNormalization", reuses=True)
def batch_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    opset: int,
    outputs: int,
    spare: Array | None = None,
) -> Array | tuple[Array, ...]:
    data = widened(x)
    # Without `spatial` (opset 7) the statistics are for each element, and not for each channel.
    shape = (scale.size, *[1] * (x.ndim - 2)) if spatial else x.shape[1:]
    if spatial and scale.size not in (1, x.shape[min(x.ndim - 1, 1)]):
        raise ValueError("it needs one scale for each channel")
    statistics = []
    if training_mode or (opset < 14 and outputs > 1):
        stored = mean, variance
        mean, variance = _moments(data, (0, *range(2, x.ndim)) if spatial else (0,))
        pairs = zip(stored, (mean, variance), strict=True)
        moved = [
            widened(old).reshape(shape) * momentum + new * (1 - momentum) for old, new in pairs
        ]
        like = stored[0]
        statistics = [v.reshape(like.shape).astype(like.dtype) for v in (*moved, mean, variance)]
    gain, shift = derived(
        _gain_and_shift, scale, bias, mean, variance, epsilon=epsilon, shape=shape, dtype=data.dtype
    )
    result: Array = np.multiply(data, gain, data if spare is data else None)
    result += shift
    result = result.astype(x.dtype, copy=False)
    return (result, *statistics) if statistics else result


def _standardize_rows(rows: Array, epsilon: float) -> tuple[Array, Array, Array]:
    """Each row at mean 0 and variance 1, with its mean and inverse deviation as columns."""
    mean = reduce_mean(rows, (1,))
    result = rows - mean
    inverse = 1 / np.sqrt(np.vecdot(result, result)[:, None] / rows.shape[1] + epsilon)
    result *= inverse
    return result, mean, inverse


@kernel("LayerNormalization")
def layer_normalization(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Array, Array, Array]:
    axis = normalize_axis_index(axis, x.ndim)
    rows, mean, inverse = _standardize_rows(as_matrix(widened(x), axis), epsilon)
    result = rows.reshape(x.shape)
    result *= widened(scale)
    if bias is not None:
        result += widened(bias)
    shape, stash = x.shape[:axis] + (1,) * (x.ndim - axis), numpy_dtype(stash_type)
    mean, inverse = (np.asarray(value.reshape(shape), stash) for value in (mean, inverse))
    return result.astype(x.dtype, copy=False), mean, inverse


def normalize_by_rms(x: Array, scale: Array, axis: int, epsilon: float) -> tuple[Array, Array]:
    """The result, and the root mean squares with the rank of x."""
    axis = normalize_axis_index(axis, x.ndim)
    rows = as_matrix(widened(x), axis)
    root = np.sqrt(np.vecdot(rows, rows)[:, None] / rows.shape[1] + epsilon)
    result: Array = (rows / root).reshape(x.shape)
    result *= widened(scale)
    shape = x.shape[:axis] + (1,) * (x.ndim - axis)
    return result.astype(scale.dtype, copy=False), root.reshape(shape)


@kernel("RMSNormalization")
def rms_normalization(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    return normalize_by_rms(x, scale, axis, epsilon)[0]


@kernel("GroupNormalization", widen=True)
def group_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Array:
    channels = x.shape[1]
    if channels % num_groups:
        raise ValueError(f"{channels} channels do not make {num_groups} groups")
    rows = x.reshape(len(x) * num_groups, math.prod(x.shape[1:]) // num_groups)
    result = _standardize_rows(rows, epsilon)[0].reshape(x.shape)
    if scale.size == num_groups:  # as in opset 18; later there is one for each channel
        scale, bias = (np.repeat(value, channels // num_groups) for value in (scale, bias))
    result *= along(1, x.ndim, scale)
    result += along(1, x.ndim, bias)
    return result


@kernel("InstanceNormalization", widen=True)
def instance_normalization(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    return group_normalization(x, scale, bias, num_groups=x.shape[1] or 1, epsilon=epsilon)


@kernel("LpNormalization", copies=2, widen=True)
def lp_normalization(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    check_choice("p", p, 1, 2)
    norm = (reduce_l1 if p == 1 else reduce_l2)(x, (normalize_axis_index(axis, x.ndim),))
    return x / np.where(norm == 0, 1, norm)


@kernel("LRN", copies=3, widen=True)
def local_response_normalization(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    squares = x * x
    total = squares.copy()
    for distance in range(1, min(size // 2 + 1, x.shape[1])):
        total[:, :-distance] += squares[:, distance:]
        if distance <= (size - 1) // 2:
            total[:, distance:] += squares[:, :-distance]
    total *= alpha / size
    total += bias
    total **= -beta
    total *= x
    return total
