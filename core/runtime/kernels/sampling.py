"""Reading an image between its pixels: GridSample and RoiAlign."""

import itertools
import math

import numpy as np

from ..registry import kernel
from ..state import allocate, check_time, reserve
from ..values import Array
from .common import check_choice
from .resize import cubic_weight

Taps = list[tuple[Array, Array]]  # along one axis: each neighbour's index and weight


def _reflect(position: Array, low: float, high: float) -> Array:
    if high == low:
        return np.full_like(position, low)
    span = high - low
    return low + span - np.abs(np.abs(position - low) % (2 * span) - span)


def _grid_taps(grid: Array, size: int, mode: str, padding: str, align_corners: int) -> Taps:
    margin = 0 if align_corners else 0.5
    low, high = -margin, size - 1 + margin
    position = (grid + 1) / 2 * (high - low) + low

    def inside(place: Array) -> Array:
        if padding == "reflection":
            place = _reflect(place, low, high)
        return place if padding == "zeros" else np.clip(place, 0, size - 1)

    if mode != "cubic":
        position = inside(position)
    below = np.floor(position)
    if mode == "nearest":
        taps = [(np.rint(position), np.ones_like(position))]
    elif mode == "linear":
        taps = [(below, 1 - (position - below)), (below + 1, position - below)]
    else:
        places = [below + step for step in range(-1, 3)]
        taps = [(inside(p), cubic_weight(np.abs(p - position), -0.75)) for p in places]
    return [
        (place.astype(np.intp).clip(0, size - 1), np.where((place >= 0) & (place < size), w, 0))
        for place, w in taps
    ]


@kernel("GridSample", copies=0, widen=True)
def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Array:
    mode = mode.removeprefix("bi")  # opset 16 says bilinear and bicubic
    check_choice("mode", mode, "nearest", "linear", "cubic")
    check_choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    if grid.ndim != x.ndim or grid.shape[-1] != x.ndim - 2 or len(grid) != len(x):
        raise ValueError("the grid must have a coordinate for each spatial axis")
    shape = (*grid.shape[:-1], x.shape[1])
    dtype = np.result_type(x, np.float32)
    reserve([3 * math.prod(shape) + 12 * grid.size], dtype)
    # The grid lists the innermost axis first.
    axes = [
        _grid_taps(grid[..., -1 - axis], size, mode, padding_mode, align_corners)
        for axis, size in enumerate(x.shape[2:])
    ]
    pixels = np.moveaxis(x, 1, -1)
    items = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 2))
    result = np.zeros(shape, dtype)
    for corner in itertools.product(*axes):
        check_time()
        indices, weights = zip(*corner, strict=True)
        result += pixels[(items, *indices)] * np.prod(weights, axis=0)[..., None]
    return np.moveaxis(result, -1, 1).astype(x.dtype, order="C")


def _bin_taps(start: float, length: float, bins: int, ratio: int, size: int) -> Taps:
    """The two neighbours of the evenly spaced samples in each bin, as [bins, samples]."""
    samples = ratio if ratio > 0 else max(math.ceil(length / bins), 0)
    reserve([bins, samples], np.int64, copies=8)
    step = length / bins
    offsets = (np.arange(samples, dtype=np.float32) + 0.5) * step / samples
    position = start + np.arange(bins, dtype=np.float32)[:, None] * step + offsets
    valid = (position >= -1) & (position <= size)
    position = position.clip(0, size - 1)
    part = position - np.floor(position)
    below = position.astype(np.intp)
    return [(below, valid * (1 - part)), (np.minimum(below + 1, size - 1), valid * part)]


@kernel("RoiAlign", copies=0, widen=True)
def roi_align(
    x: Array,
    rois: Array,
    items: Array,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Array:
    check_choice("mode", mode, "avg", "max")
    coordinates = coordinate_transformation_mode or ("half_pixel" if opset >= 16 else "")
    shifted = coordinates == "half_pixel"
    result = allocate([len(rois), x.shape[1], output_height, output_width], x.dtype, 0)
    boxes = rois * spatial_scale - (0.5 if shifted else 0)
    for target, (left, top, right, bottom), item in zip(result, boxes, items, strict=True):
        check_time()
        height, width = (n if shifted else max(n, 1) for n in (bottom - top, right - left))
        rows = _bin_taps(top, height, output_height, sampling_ratio, x.shape[2])
        columns = _bin_taps(left, width, output_width, sampling_ratio, x.shape[3])
        if not rows[0][0].size or not columns[0][0].size:
            continue
        reserve([x.shape[1], rows[0][0].size, columns[0][0].size], x.dtype, copies=10)
        corners = [
            x[item][:, row[..., None, None], column] * (row_weight[..., None, None] * column_weight)
            for (row, row_weight), (column, column_weight) in itertools.product(rows, columns)
        ]
        if mode == "avg":
            target[...] = np.sum(corners, axis=0).mean(axis=(2, 4))
        else:
            target[...] = np.max(corners, axis=(0, 3, 5))
    return result
