"""A tensor in a few numbers and two small pictures."""

import math
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BINS = 48
_CHUNK = 1 << 20  # elements at a time, so that a huge weight is never widened whole
_HEAT_SIDE = 96
_SAMPLE = 1 << 16  # elements


@dataclass(frozen=True)
class Summary:
    """Every figure but the counts is over the finite elements."""

    nans: int
    infinities: int
    zeros: int
    finite: int
    low: float
    high: float
    mean: float
    deviation: float
    histogram: list[int]


def is_numeric(array: object) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind not in "OSUc"


def summarise(array: NDArray[Any]) -> Summary:
    flat = array.reshape(-1)
    chunks = [flat[start : start + _CHUNK] for start in range(0, flat.size, _CHUNK)]
    nans = zeros = finite = 0
    low, high = math.inf, -math.inf
    for chunk in chunks:
        numbers = _finite(chunk)
        nans += int(np.count_nonzero(chunk != chunk))
        zeros += numbers.size - int(np.count_nonzero(numbers))
        finite += numbers.size
        low, high = numbers.min(initial=low), numbers.max(initial=high)
    if not finite:
        return Summary(nans, flat.size - nans, 0, 0, math.nan, math.nan, math.nan, math.nan, [])
    # In units of the largest magnitude, so that neither the range nor the squares overflow.
    unit = max(abs(low), abs(high)) or 1.0
    width = high / unit - low / unit
    counts, total, squares = np.zeros(_BINS, np.int64), 0.0, 0.0
    for chunk in chunks:
        above_low = _finite(chunk) / unit - low / unit
        bins = np.minimum(above_low / (width or 1) * _BINS, _BINS - 1).astype(np.intp)
        counts += np.bincount(bins, minlength=_BINS)
        total, squares = total + above_low.sum(), squares + np.dot(above_low, above_low)
    mean = total / finite
    deviation = unit * math.sqrt(max(squares / finite - mean**2, 0))
    # Token ids and indices are shown whole.
    ends = (flat.min(), flat.max()) if flat.dtype.kind in "iu" else (low, high)
    least, most = np.array(ends).tolist()
    figures = least, most, float(unit * (low / unit + mean)), float(deviation)
    return Summary(nans, flat.size - nans - finite, zeros, finite, *figures, counts.tolist())


def sample_of(array: NDArray[Any]) -> NDArray[Any]:
    """All of a small array. Of a large one, evenly spread elements and both extremes, or a NaN."""
    if array.size <= 2 * _SAMPLE:
        return array
    # A step that shares a factor with a row's length would meet only some of the columns.
    step = next(n for n in count(array.size // _SAMPLE) if math.gcd(n, array.size) == 1)
    return np.concatenate([array.flat[::step], [array.min(), array.max()]])


def _finite(chunk: NDArray[Any]) -> NDArray[np.float64]:
    numbers = chunk.astype(np.float64)
    return numbers[np.isfinite(numbers)]


def slice_count(array: NDArray[Any]) -> int:
    """How many matrices the last two axes make."""
    return math.prod(array.shape[:-2])


def heat_map(array: NDArray[Any], number: int) -> tuple[str, list[list[float | None]]]:
    """One of those matrices, thinned to fit and scaled to -1..1, and its index as text."""
    leading = tuple(map(int, np.unravel_index(number % slice_count(array), array.shape[:-2])))
    matrix = np.atleast_2d(array[leading])
    steps = [math.ceil(size / _HEAT_SIDE) for size in matrix.shape]
    cells = matrix[:: steps[0], :: steps[1]].astype(np.float64)
    finite = cells[np.isfinite(cells)]
    if finite.size and finite.min() < finite.max():
        # Values of one sign start from the one nearest 0, or their differences would not show.
        cells = cells - np.clip(0, finite.min(), finite.max())
    scaled = np.round(cells / (np.abs(cells[np.isfinite(cells)]).max(initial=0) or 1), 2)
    axes = [":" if step == 1 else f"::{step}" for step in steps[2 - min(array.ndim, 2) :]]
    rows = [[cell if math.isfinite(cell) else None for cell in row] for row in scaled.tolist()]
    return f"[{', '.join([*map(str, leading), *axes])}]", rows
