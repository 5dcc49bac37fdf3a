"""The values of a tensor over any number of batches, in a bounded amount of memory."""

import math

import numpy as np

from .parameters import Array

_BINS = 1 << 16
_CHUNK = 1 << 20


class Distribution:
    """A histogram whose bins are the top 16 bits of a float32: each is under 0.8% of its values.

    So no range has to be known in advance, an outlier costs the other values no resolution, and the
    order of the batches does not matter. Only the bins in use are stored.
    """

    def __init__(self) -> None:
        self.low, self.high = math.inf, -math.inf  # of the finite values
        self.finite = self.not_finite = 0
        self._bins = np.zeros(0, np.uint16)
        self._counts = np.zeros(0, np.int64)

    def add(self, values: Array) -> None:
        flat = values.astype(np.float32, copy=False).reshape(-1)
        counts = np.zeros(_BINS, np.int64)
        counts[self._bins] = self._counts
        for start in range(0, flat.size, _CHUNK):
            chunk = flat[start : start + _CHUNK]
            if not np.isfinite([chunk.min(), chunk.max()]).all():
                is_finite = np.isfinite(chunk)
                self.not_finite += int(np.count_nonzero(~is_finite))
                chunk = chunk[is_finite]
            self.low = float(chunk.min(initial=self.low))
            self.high = float(chunk.max(initial=self.high))
            self.finite += chunk.size
            counts += np.bincount(chunk.view(np.uint32) >> 16, minlength=_BINS)
        self._bins = np.flatnonzero(counts).astype(np.uint16)
        self._counts = counts[self._bins]

    def central_range(self, percent: float) -> tuple[float, float]:
        """The range that leaves out at most (100 - percent) / 2 percent at each end."""
        starts, ends, counts = self._sorted_bins()
        spare = self.finite * (100 - percent) / 200
        first = np.searchsorted(np.cumsum(counts), spare, side="right")
        last = np.searchsorted(np.cumsum(counts[::-1]), spare, side="right")
        return float(starts[first]), float(ends[-1 - last])

    def histogram(self, low: float, high: float, bars: int) -> list[int]:
        """Counts in equal bars over a range that holds all the values."""
        starts, ends, counts = self._sorted_bins()
        total = np.cumsum(counts)
        borders = np.column_stack([starts, ends]).ravel()
        below = np.column_stack([total - counts, total]).ravel()
        inner = np.interp(np.linspace(low, high, bars + 1)[1:-1], borders, below)
        return [int(count) for count in np.diff(np.rint([0, *inner, self.finite]))]

    def _sorted_bins(self) -> tuple[Array, Array, Array]:
        """The lowest and highest value of each bin in use, and its count."""
        bits = self._bins.astype(np.uint32) << 16
        near, far = (edge.view(np.float32).astype(np.float64) for edge in (bits, bits | 0xFFFF))
        starts = np.maximum(np.minimum(near, far), self.low)
        ends = np.minimum(np.maximum(near, far), self.high)
        order = np.lexsort((ends, starts))
        return starts[order], ends[order], self._counts[order]
