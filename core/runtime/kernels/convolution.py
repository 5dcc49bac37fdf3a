"""Convolution of any rank, as matrix products."""

import math
from dataclasses import replace

import numpy as np

from ..registry import kernel
from ..state import allocate, check_time, reserve
from ..values import Array
from .common import along, check_same_type, region
from .windows import Sizes, Windows, place_transposed_windows, place_windows

# The windows are copied into a matrix (im2col) a band at a time, so that it stays in the cache.
_BAND_BYTES = 4 << 20
# With up to this many filters in a group, as in depthwise convolution, copying outweighs products.
_FEW_FILTERS = 32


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
    if len(w) // group <= _FEW_FILTERS and _rows_can_join(windows):
        result = _multiply_joined_rows(x, w, windows, group)
    else:
        result = _multiply_windows(windows.padded(x, 0), w, windows, group)
    if bias is not None:
        result += along(1, x.ndim, bias)
    return result


def _rows_can_join(windows: Windows) -> bool:
    width, wanted = math.prod(windows.extent()[1:]), math.prod(windows.counts[1:])
    return max(windows.strides) == 1 and wanted < width <= 2 * wanted


def _multiply_joined_rows(x: Array, w: Array, windows: Windows, group: int) -> Array:
    """Let windows run over the end of each row into the next, and drop their results.

    Each kernel offset then reads one long run of memory, which copies about twice as fast as many
    short rows.
    """
    rows, *others = windows.counts
    padded = replace(windows, counts=[rows + 1, *others]).padded(x, 0)  # a spare row to run into
    joined = replace(windows, counts=[rows, *padded.shape[3:]])
    result = _multiply_windows(padded, w, joined, group)
    reserve(result.shape, result.dtype, copies=2)
    return np.ascontiguousarray(result[region([0] * len(others), others)])


def _multiply_windows(padded: Array, w: Array, windows: Windows, group: int) -> Array:
    batch, rows, row_size = len(padded), windows.counts[0], math.prod(windows.counts[1:])
    filters = w.reshape(group, len(w) // group, math.prod(w.shape[1:]))
    result = allocate([batch, *filters.shape[:2], rows * row_size], w.dtype)
    depth = filters.shape[2]
    view = windows.view(padded)
    leading = (slice(None),) * (padded.ndim - 1)  # the channel and the kernel's axes
    row_bytes = max(group * depth * row_size * w.itemsize, 1)
    band_rows = max(rows if view.flags.c_contiguous else _BAND_BYTES // row_bytes, 1)
    band_items = max(band_rows // max(rows, 1), 1)
    for first in range(0, batch, band_items):
        items = slice(first, first + band_items)
        for row in range(0, rows, band_rows):
            check_time()
            band = view[(items, *leading, slice(row, row + band_rows))]
            target = result[items, :, :, row * row_size : (row + band_rows) * row_size]
            if not band.flags.c_contiguous:
                reserve([band.nbytes + result.nbytes], np.uint8)
            columns = np.ascontiguousarray(band).reshape(len(band), group, depth, target.shape[3])
            np.matmul(filters, columns, out=target)
    return result.reshape(batch, len(w), *windows.counts)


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
    windows, sizes = place_transposed_windows(
        x.shape[2:], w.shape[2:], strides, dilations, pads, auto_pad, output_padding, output_shape
    )
    batch, channels, per_group = len(x), w.shape[1] * group, len(w) // group
    places, depth = math.prod(x.shape[2:]), math.prod(w.shape[1:])
    # The canvas holds every window whole, and the output is a part of it.
    axes = zip(windows.extent(), windows.before, sizes, strict=True)
    canvas_sizes = [max(extent, before + size) for extent, before, size in axes]
    canvas = allocate([batch, channels, *canvas_sizes], x.dtype, 0)
    if x.size:
        reserve([canvas.size + batch * group * depth * places], x.dtype)
        filters = w.reshape(group, per_group, depth).swapaxes(1, 2)
        products = filters @ x.reshape(batch, group, per_group, places)
        products = products.reshape(batch, channels, *windows.kernel, *windows.counts)
        targets = windows.view(canvas)
        for tap in windows.taps():
            targets[tap] += products[tap]
    result = canvas[region(windows.before, sizes)]
    return np.ascontiguousarray(result) if bias is None else result + along(1, x.ndim, bias)
