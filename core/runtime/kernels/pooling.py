"""Pooling of any rank."""

import math

import numpy as np

from ..registry import kernel
from ..state import allocate, check_time, reserve
from ..values import Array
from .common import along, extremes, ints, on_axis
from .reductions import reduce_max, reduce_mean, reduce_sum
from .windows import Sizes, Windows, per_axis, place_windows


def _pool(combine: np.ufunc, x: Array, windows: Windows, fill: float) -> Array:
    """Combine each window one axis at a time: k + k passes for a k by k window, not k * k."""
    x = windows.padded(x, fill)
    for axis, count in enumerate(windows.counts):
        stride, dilation = windows.strides[axis], windows.dilations[axis]
        starts = range(0, windows.kernel[axis] * dilation, dilation)
        parts = (x[on_axis(axis + 2, slice(at, at + count * stride, stride))] for at in starts)
        first, second = next(parts), next(parts, None)
        reserve([x.size + first.size], x.dtype)
        result = first.copy() if second is None else combine(first, second, order="C")
        for part in parts:
            check_time()
            combine(result, part, out=result)
        x = result
    return x


@kernel("MaxPool", copies=0, widen=True)
def max_pool(
    x: Array,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes | None = None,
    pads: Sizes | None = None,
    storage_order: int = 0,
    strides: Sizes | None = None,
    outputs: int,
) -> Array | tuple[Array, Array]:
    sizes = x.shape[2:]
    windows = place_windows(sizes, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    result = _pool(np.maximum, x, windows, extremes(x.dtype)[0])
    return result if outputs == 1 else (result, _positions(x, result, windows, storage_order))


def _positions(x: Array, maxima: Array, windows: Windows, column_major: int) -> Array:
    """The flat index in `x` of each window's first maximum."""
    reserve(x.shape, np.int64)
    numbers = np.arange(x.size, dtype=np.int64)
    if column_major:
        numbers = numbers.reshape(*x.shape[:2], *x.shape[:1:-1])
        numbers = numbers.transpose(0, 1, *range(x.ndim - 1, 1, -1))
    places = windows.view(windows.padded(numbers.reshape(x.shape), -1))
    values = windows.view(windows.padded(x, 0))
    result = allocate(maxima.shape, np.int64, -1)
    for tap in windows.taps():
        value, place = values[tap], places[tap]
        np.copyto(result, place, where=(result < 0) & ((value == maxima) | np.isnan(value)))
    return result


@kernel("AveragePool", copies=0, widen=True)
def average_pool(
    x: Array,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes | None = None,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
) -> Array:
    sizes = x.shape[2:]
    windows = place_windows(sizes, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    result = _pool(np.add, x, windows, 0)
    divisor = np.ones((), x.dtype)
    for axis, size in enumerate(sizes):
        # What `ceil_mode` adds beyond the pads never counts.
        before, dilation = windows.before[axis], windows.dilations[axis]
        low, high = (-before, size + windows.after[axis]) if count_include_pad else (0, size)
        starts = np.arange(windows.counts[axis]) * windows.strides[axis] - before
        first = np.maximum(-((starts - low) // dilation), 0)
        end = np.minimum(-((starts - high) // dilation), windows.kernel[axis])
        divisor = divisor * along(axis + 2, x.ndim, np.maximum(end - first, 1).astype(x.dtype))
    result /= divisor
    return result


@kernel("LpPool", widen=True)
def lp_pool(
    x: Array,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes | None = None,
    p: int = 2,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
) -> Array:
    sizes = x.shape[2:]
    windows = place_windows(sizes, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return _pool(np.add, np.abs(x) ** p, windows, 0) ** (1 / p)


@kernel("GlobalAveragePool", copies=0, widen=True)
def global_average_pool(x: Array) -> Array:
    reserve(x.shape[:2], x.dtype)
    return reduce_mean(x, tuple(range(2, x.ndim)))


@kernel("GlobalMaxPool", copies=0, widen=True)
def global_max_pool(x: Array) -> Array:
    reserve(x.shape[:2], x.dtype)
    return reduce_max(x, tuple(range(2, x.ndim)))


@kernel("GlobalLpPool", copies=2, widen=True)
def global_lp_pool(x: Array, *, p: int = 2) -> Array:
    reserve(x.shape[:2], x.dtype)
    return reduce_sum(np.abs(x) ** p, tuple(range(2, x.ndim))) ** (1 / p)


@kernel("MaxUnpool", copies=0)
def max_unpool(
    x: Array,
    indices: Array,
    output_shape: Array | None = None,
    *,
    kernel_shape: Sizes,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
) -> Array:
    rank = x.ndim - 2
    strides, pads = per_axis("strides", strides, rank, 1), per_axis("pads", pads, 2 * rank, 0)
    shape = list(x.shape[:2])
    for axis, size in enumerate(x.shape[2:]):
        shape.append((size - 1) * strides[axis] + kernel_shape[axis] - sum(pads[axis::rank]))
    if output_shape is not None:
        shape = ints(output_shape)
    result = allocate([math.prod(shape)], x.dtype, 0)
    result[indices.ravel()] = x.ravel()
    return result.reshape(shape)
