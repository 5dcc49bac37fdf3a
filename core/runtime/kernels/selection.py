"""Operators that sort or select, so that an output's size can depend on the data."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..registry import kernel
from ..state import check_time, reserve
from ..values import Array
from .common import on_axis, scalar


@kernel("NonZero", copies=0)
def non_zero(x: Array) -> Array:
    reserve([max(x.ndim, 1), int(np.count_nonzero(x))], np.int64, copies=2)
    if not x.ndim:
        return np.zeros((0, int(bool(x))), np.int64)
    return np.array(np.nonzero(x), np.int64)


@kernel("Compress")
def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return np.compress(condition[: x.size if axis is None else x.shape[axis]], x, axis)


@kernel("TopK", widen=True)
def top_k(
    x: Array, k: Array | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    """Of equal values, the one with the lower index comes first."""
    count, axis = scalar(k), normalize_axis_index(axis, x.ndim)
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"k is {count}, but the axis has {x.shape[axis]} elements")
    reserve(x.shape, np.int64, copies=2)
    keys = x
    if largest:
        keys = ~x if x.dtype.kind in "iu" else -x  # `~` reverses the order without overflow
    order = np.argsort(keys, axis, kind="stable")[on_axis(axis, slice(count))].astype(np.int64)
    return np.take_along_axis(x, order, axis), order


@kernel("Unique", copies=3, widen=True)
def unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> tuple[Array, ...]:
    reserve(x.shape, np.int64, copies=3)
    # NumPy cannot compare slices of strings, but can their ranks.
    keys = np.unique(x, return_inverse=True)[1].reshape(x.shape) if x.dtype == object else x
    _, first, inverse, counts = np.unique(keys, True, True, True, axis)
    inverse = inverse.ravel()
    if not sorted:
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    return x.take(first, axis), *(part.astype(np.int64) for part in (first, inverse, counts))


@kernel("NonMaxSuppression", copies=4)
def non_max_suppression(
    boxes: Array,
    scores: Array,
    most_per_class: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    if boxes.shape != (len(scores), scores.shape[2], 4):
        raise ValueError("it needs boxes [batch, n, 4] and scores [batch, classes, n]")
    most = scalar(most_per_class, 0)
    overlap, lowest = scalar(iou_threshold, 0.0), scalar(score_threshold, None)
    reserve([*scores.shape[:2], min(max(most, 0), scores.shape[2]), 3], np.int64, copies=2)
    one, other = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        one, other = one - other / 2, one + other / 2
    low, high = np.minimum(one, other), np.maximum(one, other)
    selected = [np.empty((0, 3), np.int64)]
    for item, label in np.ndindex(scores.shape[:2]):
        score = scores[item, label]
        passing = np.arange(len(score)) if lowest is None else np.flatnonzero(score > lowest)
        ranked = passing[np.argsort(-score[passing], kind="stable")]
        if kept := _suppress(low[item], high[item], ranked, most, overlap):
            selected.append(np.array([(item, label, box) for box in kept], np.int64))
    return np.concatenate(selected)


def _suppress(low: Array, high: Array, ranked: Array, most: int, overlap: float) -> list[int]:
    """Keep the best box, drop those that overlap it too much, and repeat."""
    area = (high - low).prod(axis=1)
    kept: list[int] = []
    while ranked.size and len(kept) < most:
        check_time()
        best, rest = ranked[0], ranked[1:]
        kept.append(best)
        sides = np.minimum(high[best], high[rest]) - np.maximum(low[best], low[rest])
        shared = np.maximum(sides, 0).prod(axis=1)
        ranked = rest[~(shared / (area[best] + area[rest] - shared) > overlap)]
    return kept
