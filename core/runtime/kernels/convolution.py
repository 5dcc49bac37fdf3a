"""Convolution of any rank, as matrix products."""

import itertools
import math

import numpy as np

from ..registry import kernel
from ..state import allocate, check_time, derived, reserve
from ..values import Array
from . import depthwise
from .common import along, check_same_type, packed_copy
from .windows import Sizes, Windows, place_transposed_windows, place_windows, within_rows

# The windows are copied into a matrix (im2col) a band at a time, so that it stays in the cache.
_BAND_BYTES = 2 << 20
_MANY_WINDOWS = 512  # with fewer, the weights outweigh the input, and are better left as they lie


@kernel("Conv", copies=0, widen=True)
def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes | None = None,
    group: int = 1,
    kernel_shape: Sizes | None = None,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
) -> Array:
    check_same_type(x, w, bias)
    windows = place_windows(x.shape[2:], w.shape[2:], strides, dilations, pads, auto_pad)
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise ValueError(f"kernel_shape {list(kernel_shape)} is not the weight's")
    if x.shape[1] != w.shape[1] * group or len(w) % group:
        raise ValueError(f"the weight does not fit {x.shape[1]} channels with group {group}")
    batch, places = len(x), math.prod(windows.counts)
    filters = w.reshape(group, len(w) // group, math.prod(w.shape[1:]))
    result = allocate((batch, group, len(w) // group, places), w.dtype)
    if windows.are_points and x.flags.c_contiguous:
        np.matmul(filters, x.reshape(batch, group, w.shape[1], places), result)
    elif _suits_kernel_rows(w, windows, group):
        _multiply_kernel_rows(x, derived(_stacked_rows, w, group=group), windows, result)
    elif not (depthwise.suits(x, w) and depthwise.convolve(x, w, windows, result)):
        _multiply_windows(windows.view(windows.padded(x, 0)), filters, windows, result)
    result = result.reshape(batch, len(w), *windows.counts)
    if bias is not None:
        result += along(1, x.ndim, bias)
    return result


def _multiply_windows(view: Array, filters: Array, windows: Windows, result: Array) -> None:
    """`filters` is [group, filter, weight], and `result` is [batch, group, filter, window]."""
    rows, row_size = windows.counts[0], math.prod(windows.counts[1:])
    group, _, depth = filters.shape
    leading = (slice(None),) * (1 + len(windows.kernel))  # the channel and the kernel's axes
    row_bytes = max(group * depth * row_size * view.itemsize, 1)
    band_rows = max(_BAND_BYTES // row_bytes, 1)
    band_items = max(band_rows // max(rows, 1), 1)
    for first in range(0, len(view), band_items):
        items = slice(first, first + band_items)
        for row in range(0, rows, band_rows):
            check_time()
            band = view[(items, *leading, slice(row, row + band_rows))]
            target = result[items, :, :, row * row_size : (row + band_rows) * row_size]
            reserve([band.size + result.size], result.dtype)
            columns = packed_copy(band).reshape(len(band), group, depth, target.shape[3])
            np.matmul(filters, columns, target)


def _suits_kernel_rows(w: Array, windows: Windows, group: int) -> bool:
    """On a large input, and where the rows' results take no more memory than whole windows."""
    if windows.strides[0] > 1 or windows.kernel[0] == 1 or w.shape[1] == 1 or not w.size:
        return False
    is_narrow = len(w) // group <= w.shape[1] * math.prod(windows.kernel[1:])
    return is_narrow and math.prod(windows.counts) >= _MANY_WINDOWS


def _stacked_rows(w: Array, *, group: int) -> Array:
    """[group, row of the kernel and filter, the other weights]."""
    filters = w.reshape(group, len(w) // group, *w.shape[1:3], -1)
    reserve([w.size], w.dtype)
    return filters.transpose(0, 3, 1, 2, 4).reshape(group, w.shape[2] * len(w) // group, -1)


def _multiply_kernel_rows(x: Array, filters: Array, windows: Windows, result: Array) -> None:
    """Take each row of a kernel as a filter of its own, and add their results up, shifted.

    The input is then copied only once for each column of the kernel.
    """
    group, count, depth = filters.shape
    row_size = math.prod(windows.counts[1:])
    band_rows = max(_BAND_BYTES // (group * max(count, depth) * row_size * x.itemsize), 1)
    result = result.reshape(*result.shape[:3], windows.counts[0], row_size)
    result[...] = 0
    for item, top in itertools.product(range(len(x)), range(0, x.shape[2], band_rows)):
        check_time()
        band = x[item : item + 1, :, top : top + band_rows]
        rows = band.shape[2]
        reserve([result.size + group * (count + depth) * rows * row_size], x.dtype)
        across = within_rows(windows, rows)
        columns = packed_copy(across.view(across.padded(band, 0))).reshape(group, depth, -1)
        products = (filters @ columns).reshape(group, windows.kernel[0], -1, rows, row_size)
        for tap in range(windows.kernel[0]):
            first = top + windows.before[0] - tap * windows.dilations[0]  # where the band lands
            start, end = max(first, 0), min(first + rows, windows.counts[0])
            if start < end:
                result[item, :, :, start:end] += products[:, tap, :, start - first : end - first]


@kernel("ConvTranspose", copies=0, widen=True)
def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes | None = None,
    group: int = 1,
    kernel_shape: Sizes | None = None,
    output_padding: Sizes | None = None,
    output_shape: Sizes | None = None,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
) -> Array:
    """Each input element adds its product with the kernel to a window of the output."""
    check_same_type(x, w, bias)
    if x.ndim != w.ndim or x.shape[1] != len(w) or len(w) % group:
        raise ValueError(f"the weight does not fit {x.shape[1]} channels with group {group}")
    windows = place_transposed_windows(
        x.shape[2:], w.shape[2:], strides, dilations, pads, auto_pad, output_padding, output_shape
    )
    batch, channels, per_group = len(x), w.shape[1] * group, len(w) // group
    places, depth = math.prod(x.shape[2:]), math.prod(w.shape[1:])
    # The canvas holds every window whole, and the output is a part of it.
    canvas = allocate([batch, channels, *windows.padded_sizes], x.dtype, 0)
    if x.size:
        reserve([canvas.size + batch * group * depth * places], x.dtype)
        filters = w.reshape(group, per_group, depth).swapaxes(1, 2)
        products = filters @ x.reshape(batch, group, per_group, places)
        products = products.reshape(batch, channels, *windows.kernel, *windows.counts)
        targets = windows.view(canvas)
        for tap in windows.taps():
            targets[tap] += products[tap]
    result = canvas[windows.inside]
    return np.ascontiguousarray(result) if bias is None else result + along(1, x.ndim, bias)
