"""Depthwise convolution of images.

With one filter for each channel, copying out every window would cost far more than the products.
So each row is copied only once for each column of the kernel, and a banded matrix then gives
several rows of the result at a time.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..state import check_time, derived, reserve
from ..values import Array
from .common import packed_copy
from .windows import Windows, span, within_rows

_BAND_ROWS = 8  # more would multiply mostly zeros


def suits(x: Array, w: Array) -> bool:
    return x.ndim == 4 and w.shape[:2] == (x.shape[1], 1) and x.size > 0 and w.shape[2] > 1


def convolve(x: Array, w: Array, windows: Windows, result: Array) -> bool:
    """Fill `result`, and tell whether it is right.

    It may not be if it holds a NaN: the matrix's zeros carry an infinity beyond its windows.
    """
    batch, channels = x.shape[:2]
    result = result.reshape(batch, channels, *windows.counts)
    for band in _bands(windows):
        check_time()
        part, across = x[:, :, band.read], band.across
        shifted = across.view(across.padded(part, 0))[:, :, 0]
        depth = shifted.shape[2] * shifted.shape[3]
        reserve([shifted.size + result.size + channels * _BAND_ROWS * depth], x.dtype)
        columns = packed_copy(shifted).reshape(batch, channels, depth, windows.counts[1])
        matrix = derived(_banded_matrix, w, taps=band.taps, rows=part.shape[2])
        np.matmul(matrix, columns, result[:, :, band.written])
    return not np.isnan(result.max(initial=0))


class _Band(NamedTuple):
    written: slice  # rows of the result
    read: slice  # rows of the input
    across: Windows  # of one row each, on those that are read
    # For each row written, the row read by each row of the kernel. Padding is outside of them.
    taps: tuple[range, ...]


@lru_cache(maxsize=256)
def _bands(windows: Windows) -> list[_Band]:
    height, stride, dilation = windows.sizes[0], windows.strides[0], windows.dilations[0]
    reach, bands = span(windows.kernel[0], dilation), []
    for first in range(0, windows.counts[0], _BAND_ROWS):
        written = range(first, min(first + _BAND_ROWS, windows.counts[0]))
        starts = [row * stride - windows.before[0] for row in written]
        top, bottom = (min(max(row, 0), height) for row in (starts[0], starts[-1] + reach))
        across = within_rows(windows, bottom - top)
        taps = tuple(range(start - top, start - top + reach, dilation) for start in starts)
        bands.append(_Band(slice(first, written.stop), slice(top, bottom), across, taps))
    return bands


def _banded_matrix(w: Array, *, taps: tuple[range, ...], rows: int) -> Array:
    """[channel, row written, kernel column and row read]."""
    matrix = np.zeros((len(w), len(taps), w.shape[3], rows), w.dtype)
    for written, reads in enumerate(taps):
        for offset, read in enumerate(reads):
            if 0 <= read < rows:
                matrix[:, written, :, read] = w[:, 0, offset]
    return matrix.reshape(len(w), len(taps), w.shape[3] * rows)
