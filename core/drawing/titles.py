"""Where an open block's title goes, so that no edge runs through it."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from .dot import Box, Curve, Point
from .style import HEADER

_CLEARANCE = 5
_STEPS = 12  # for each Bézier segment


def title_place(frame: Box, width: float, curves: Iterable[Curve]) -> tuple[float, float]:
    """The offset from the frame's left side and the room there: the first gap between the edges
    that is `width` wide, or else the widest.
    """
    left = frame.x - frame.width / 2
    crossed = sorted(span for curve in curves for span in _spans(curve, frame.top))
    gaps, start = [], _CLEARANCE + 0.0
    for low, high in (*crossed, (left + frame.width, left + frame.width)):
        end = min(low - left, frame.width) - _CLEARANCE
        gaps.append((start, min(end - start, width)))
        start = max(start, high - left + _CLEARANCE)
    return max(gaps, key=lambda gap: gap[1])


def _spans(curve: Curve, top: float) -> Iterator[tuple[float, float]]:
    """From left to right, where the curve is level with the title."""
    for start in range(0, len(curve) - 3, 3):
        segment = curve[start : start + 4]
        if _is_level(segment, top):
            points = [point_on(segment, step / _STEPS) for step in range(_STEPS + 1)]
            for a, b in pairwise(points):
                if _is_level([a, b], top):
                    yield min(a[0], b[0]), max(a[0], b[0])


def _is_level(points: Curve, top: float) -> bool:
    heights = [y for _, y in points]
    return min(heights) < top + HEADER - 2 and max(heights) > top + 2


def point_on(segment: Curve, share: float) -> Point:
    """On one cubic Bézier segment."""
    rest = 1 - share
    weights = rest**3, 3 * rest * rest * share, 3 * rest * share * share, share**3
    x, y = (sum(w * p[axis] for w, p in zip(weights, segment, strict=True)) for axis in (0, 1))
    return x, y
