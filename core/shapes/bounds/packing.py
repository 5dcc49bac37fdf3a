"""Offsets for buffers, so that two that are in use together never overlap.

Finding the smallest such arena is NP-hard. This tries several orders of placing the buffers and
keeps the best. It knows nothing of ONNX.
"""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

_CACHE_LINE = 64
_ALIGNED_FROM = 1024  # padding a smaller buffer to a cache line would waste too much of it
_WIDEST_ELEMENT = 16
_CLOSE_ENOUGH = 1.005  # times the least that any placement needs
# A round costs one step for each pair of buffers that meet, and there can be n² of those.
_MOST_PAIRS = 1_500_000
_CROWDED = 64  # pairs for each buffer
_MOST_STEPS = 6_000_000
_MOST_ROUNDS = 200

Span = tuple[int, int]  # the first and the last step


class Buffer(NamedTuple):
    size: int
    spans: Sequence[Span]  # when it is in use, in order and apart

    @property
    def alignment(self) -> int:
        """A size is a multiple of its element's, which is a power of two."""
        if self.size >= _ALIGNED_FROM:
            return _CACHE_LINE
        return min(self.size & -self.size, _WIDEST_ELEMENT) or 1


def pack(buffers: Sequence[Buffer]) -> list[int]:
    """The offset of each buffer. The same buffers always get the same offsets."""
    least = max(bytes_in_use(buffers), default=0)
    best: list[int] = []
    smallest = math.inf
    for offsets in _placements(buffers):
        if (size := extent(buffers, offsets)) < smallest:
            best, smallest = offsets, size
        if smallest <= least * _CLOSE_ENOUGH:
            break
    return best


def extent(buffers: Sequence[Buffer], offsets: Sequence[int]) -> int:
    return max((at + buffer.size for buffer, at in zip(buffers, offsets, strict=True)), default=0)


def bytes_in_use(buffers: Sequence[Buffer]) -> list[int]:
    """At each step."""
    changes = [0] * (max((buffer.spans[-1][1] for buffer in buffers), default=0) + 2)
    for size, spans in buffers:
        for first, last in spans:
            changes[first] += size
            changes[last + 1] -= size
    return list(accumulate(changes[:-1]))


def _placements(buffers: Sequence[Buffer]) -> Iterator[list[int]]:
    spans = sorted((*span, i) for i, each in enumerate(buffers) if each.size for span in each.spans)
    ends = sorted(last for _, last, _ in spans)
    # Each span meets those that start before it, less those that have ended by then.
    pairs = sum(before - bisect_left(ends, span[0]) for before, span in enumerate(spans))
    if is_crowded := pairs > min(_CROWDED * len(buffers), _MOST_PAIRS):
        yield _as_they_come(buffers)  # it may be good enough
    if pairs <= _MOST_PAIRS:
        yield from _greedy_placements(buffers, _neighbours(len(buffers), spans))
    if not is_crowded:
        yield _as_they_come(buffers)


def _neighbours(count: int, spans: Sequence[tuple[int, int, int]]) -> list[list[int]]:
    """For each buffer, those that are in use together with it. A span ends with its buffer."""
    neighbours: list[list[int]] = [[] for _ in range(count)]
    in_use: list[tuple[int, int]] = []
    for first, last, new in spans:
        in_use = [entry for entry in in_use if entry[0] >= first]
        for _, old in in_use:
            neighbours[old].append(new)
            neighbours[new].append(old)
        in_use.append((last, new))
    return neighbours


def _greedy_placements(
    buffers: Sequence[Buffer], neighbours: list[list[int]]
) -> Iterator[list[int]]:
    """By size, area, lifetime and start. Then each again, with what stuck out placed sooner."""
    sizes = [buffer.size for buffer in buffers]
    lives = [sum(last - first + 1 for first, last in buffer.spans) for buffer in buffers]
    everything, least = range(len(buffers)), max(bytes_in_use(buffers))
    orders = [
        sorted(everything, key=lambda i: -sizes[i]),
        sorted(everything, key=lambda i: -sizes[i] * lives[i]),
        sorted(everything, key=lambda i: (-lives[i], -sizes[i])),
        sorted(everything, key=lambda i: buffers[i].spans[0][0]),
    ]
    steps = sum(map(len, neighbours)) + 10 * len(buffers) + 1
    for number in range(min(max(_MOST_STEPS // steps, len(orders)), _MOST_ROUNDS)):
        order = orders[number % len(orders)]
        offsets = _lowest_first(buffers, neighbours, order)
        yield offsets
        order.sort(key=lambda i: offsets[i] + sizes[i] <= least * _CLOSE_ENOUGH)


def _lowest_first(
    buffers: Sequence[Buffer], neighbours: list[list[int]], order: list[int]
) -> list[int]:
    """Each buffer in turn goes as low as its neighbours let it."""
    placed: dict[int, tuple[int, int]] = {}
    for new in order:
        size, alignment, offset = buffers[new].size, buffers[new].alignment, 0
        for start, end in sorted(filter(None, map(placed.get, neighbours[new]))):
            if offset + size <= start:
                break
            if end > offset:
                offset = end + -end % alignment
        placed[new] = offset, offset + size
    return [placed[i][0] for i in range(len(buffers))]


def _as_they_come(buffers: Sequence[Buffer]) -> list[int]:
    """As an allocator would while the model runs. It looks at no pairs, so any graph gets this."""
    starting, ending = defaultdict(list), defaultdict(list)
    for i, (size, spans) in enumerate(buffers):
        if size:
            starting[spans[0][0]].append(i)
            ending[spans[-1][1]].append(i)
    heap, offsets = _Heap(), [0] * len(buffers)
    for step in sorted(starting.keys() | ending.keys()):
        for i in sorted(starting[step], key=lambda i: -buffers[i].spans[-1][1]):
            offsets[i] = heap.take(buffers[i].size, buffers[i].alignment)
        for i in ending[step]:
            heap.give_back(offsets[i], offsets[i] + buffers[i].size)
    return offsets


class _Heap:
    """Hands out the smallest gap that fits, or else room at the top."""

    def __init__(self) -> None:
        self._top = 0
        self._gaps: list[tuple[int, int]] = []  # the length and the start of each, in order
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, size: int, alignment: int) -> int:
        for wanted in (size, size + alignment - 1):  # the second fits wherever it starts
            for length, start in self._gaps[(at := bisect_left(self._gaps, (wanted, 0))) : at + 1]:
                if (offset := start + -start % alignment) + size <= start + length:
                    self._close(start)
                    self._open(start, offset)
                    self._open(offset + size, start + length)
                    return offset
        offset = self._top + -self._top % alignment
        self._open(self._top, offset)
        self._top = offset + size
        return offset

    def give_back(self, start: int, end: int) -> None:
        if start in self._start_of:
            start = self._start_of[start]
            self._close(start)
        if end in self._end_of:
            end = self._close(end)
        if end == self._top:
            self._top = start
        else:
            self._open(start, end)

    def _open(self, start: int, end: int) -> None:
        if start < end:
            insort(self._gaps, (end - start, start))
            self._end_of[start], self._start_of[end] = end, start

    def _close(self, start: int) -> int:
        end = self._end_of.pop(start)
        del self._start_of[end], self._gaps[bisect_left(self._gaps, (end - start, start))]
        return end
