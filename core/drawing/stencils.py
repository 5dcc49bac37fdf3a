"""How cards, links and frames look, on the canvas and in files alike.

A stencil is the strokes of one of them, measured from its own `x` and `y`. Its texts and its own
colour are blanks, so that the thousands of cards in a big graph share a few stencils.
"""

import math
from collections.abc import Callable, Hashable, Iterator

from .strokes import Align, Curves, Rectangle, Stroke, Text, Triangle, own
from .style import CHANGE_SIGNS, HEADER, PADDING, ROW, ROW_FONT, TITLE_FONT

Stencil = tuple[Stroke, ...]

FRAME_SIGN = 14  # the width of the sign before a frame's title
_RADIUS = 5
_EDGE = 1.1
_TITLE_BASELINE = 15.5
_BOLD = 600


class Stencils:
    """Those of one picture."""

    def __init__(self) -> None:
        self.all: list[Stencil] = []
        self._numbers: dict[Hashable, int] = {}

    def number(self, make: Callable[..., Iterator[Stroke]], *arguments: Hashable) -> int:
        if (key := (make, arguments)) not in self._numbers:
            self._numbers[key] = len(self.all)
            self.all.append(tuple(make(*arguments)))
        return self._numbers[key]


def operator(
    width: int, height: int, row_changes: tuple[str, ...], change: str, is_block: bool
) -> Iterator[Stroke]:
    """A card with a coloured header. A block looks like a pile of them."""
    room = width - 2 * PADDING
    if is_block:
        yield Rectangle(3, 3, width, height, _RADIUS, "card", "border", 1)
    yield Rectangle(0, 0, width, height, _RADIUS, "card")
    yield from _tint(width, height, _RADIUS, change)
    yield Rectangle(0, 0, width, HEADER, _RADIUS, own("colour"), square_bottom=True)
    yield from _outline(width, height, _RADIUS, change)
    yield _title(PADDING + 2, "onColour", "start", room)
    if is_block:
        yield _hint("⊞", width - 6, "onColour", "end")
    for row, ink in enumerate(row_changes):
        y = HEADER + ROW * row + 12.5
        yield _small(own("rows", row, 0), PADDING, y, ink or "muted", "start", room)
        yield _small(own("rows", row, 1), width - PADDING, y, ink or "text", "end", room)


def terminal(width: int, height: int, rows: int, change: str, kind: str) -> Iterator[Stroke]:
    """A rounded card: an input, an output, a capture, a stub or a gap."""
    radius, room = min(10, height / 2), width - 2 * PADDING
    yield Rectangle(0, 0, width, height, radius, "terminal")
    yield from _tint(width, height, radius, change)
    yield from _outline(width, height, radius, change, is_dashed=kind in ("gap", "capture"))
    if kind in ("stub", "gap"):
        yield _small(own("title"), width / 2, height / 2 + 4, "muted", "middle", room)
    else:
        yield _title(width / 2, "text", "middle", room)
    for row in range(rows):
        y = HEADER + ROW * row + 9.5
        yield _small(own("rows", row, 0), width / 2, y, "muted", "middle", room)


def stem(x: float, top: int, foot: int, has_readers: bool, label_width: int) -> Iterator[Stroke]:
    """The first stretch of a card's outgoing links, with the tensor's shape on it."""
    if has_readers:
        yield Curves([(x, top, x, top, x, foot + 1, x, foot + 1)], "edge", _EDGE)
    if label_width:
        yield Rectangle(x - label_width / 2, top + 6, label_width, 14, 7, "background", fine=True)
        yield _small(own("label"), x, top + 16.5, "edgeLabel", "middle")


def link(degrees: int, is_captured: bool, change: str) -> Iterator[Stroke]:
    """Measured from the tip of its arrow, which points `degrees` clockwise from the right."""
    dashes = (2, 3) if change == "removed" else (5, 3) if is_captured else ()
    yield Curves(own("curves"), change or "edge", 1.8 if change == "added" else _EDGE, dashes)
    barbs = [math.radians(degrees) + side for side in (-0.45, 0.45)]
    corners = [round(-7 * along(barb), 1) for barb in barbs for along in (math.cos, math.sin)]
    yield Triangle((0, 0, *corners), change or "edge")


def badge(width: int) -> Iterator[Stroke]:
    yield Rectangle(-width / 2, -9, width, 13, 6, "badge", fine=True)
    yield _small(own("title"), 0, 1, "onColour", "middle")


def frame(width: int, height: int, title_x: int, room: int) -> Iterator[Stroke]:
    """Around an open block."""
    yield Rectangle(0, 0, width, height, 8, "frame", "border", 1)
    yield _hint("⊟", title_x, "muted", "start")
    x, room = title_x + FRAME_SIGN, max(room - FRAME_SIGN, 1)
    yield Text(own("title"), x, 15, ROW_FONT, "muted", "start", _BOLD, room, fine=True)


def _tint(width: int, height: int, radius: float, change: str) -> Iterator[Stroke]:
    if change:
        yield Rectangle(0, 0, width, height, radius, f"{change}Tint")


def _outline(
    width: int, height: int, radius: float, change: str, is_dashed: bool = False
) -> Iterator[Stroke]:
    """With the sign of a change on its corner."""
    colour, thickness = (change, 2.2) if change else ("border", 1)
    dashes = (4, 3) if is_dashed else ()
    yield Rectangle(0, 0, width, height, radius, None, colour, thickness, dashes)
    if change:
        yield Rectangle(-9, -9, 17, 17, 8.5, change)
        yield Text(CHANGE_SIGNS[change], -0.5, 4, 15, "background", "middle", 700)


def _title(x: float, colour: str, align: Align, room: float) -> Text:
    return Text(own("title"), x, _TITLE_BASELINE, TITLE_FONT, colour, align, _BOLD, room, fine=True)


def _hint(sign: str, x: float, colour: str, align: Align) -> Text:
    return Text(sign, x, _TITLE_BASELINE, TITLE_FONT, colour, align, _BOLD, fine=True, hint=True)


def _small(text: str, x: float, y: float, colour: str, align: Align, room: float = 0) -> Text:
    return Text(text, x, y, ROW_FONT, colour, align, room=room, fine=True)
