"""A picture with its stencils filled in and its panes side by side, for SVG and PNG."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from .picture import Figure, Picture
from .strokes import Blank, Stroke, Text
from .style import ROW_FONT, THEMES, elide

_TITLE_STRIP = 30
_PANE_GAP = 24
_COLOURS = ("fill", "outline", "colour")


@dataclass(frozen=True)
class Sheet:
    width: int
    height: int
    background: str
    # Each figure's strokes, and how far they are moved to the right and down.
    figures: list[tuple[int, int, list[Stroke]]]


def to_sheet(picture: Picture, theme_name: str, footnote: str = "") -> Sheet:
    theme, panes = THEMES[theme_name], picture["panes"]
    left, top, right, bottom = picture["extent"]
    if any(pane["title"] for pane in panes):
        top -= _TITLE_STRIP
    pitch = right - left + _PANE_GAP
    figures: list[tuple[int, int, list[Stroke]]] = []
    stencils = [[_filler(s, theme) for s in each if not s.hint] for each in picture["stencils"]]
    for number, pane in enumerate(panes):
        if title := elide(pane["title"], 80):
            figures.append((number * pitch, 0, [Text(title, 8, 21, 15, theme["text"], weight=600)]))
        for figure in (*picture["frames"], *pane["links"], *pane["cards"], *pane["badges"]):
            filled = [fill(figure) for n in figure["stencils"] for fill in stencils[n]]
            figures.append((number * pitch + figure["x"] - left, figure["y"] - top, filled))
    if footnote:
        bottom += _TITLE_STRIP
        figures.append((0, bottom - top, [Text(footnote, 8, -10, ROW_FONT, theme["muted"])]))
    return Sheet(pitch * len(panes) - _PANE_GAP, bottom - top, theme["background"], figures)


def _filler(stroke: Stroke, theme: Mapping[str, str]) -> Callable[[Figure], Stroke]:
    """Gives the stroke as a figure has it. Figures that fill in the same share one object."""
    values: dict[str, Any] = dict(vars(stroke))
    blanks = {name: value.path for name, value in values.items() if isinstance(value, Blank)}
    values |= {n: theme[values[n]] for n in _COLOURS if values.get(n) and n not in blanks}
    made: dict[str, Stroke] = {}

    def fill(figure: Any) -> Stroke:
        own = {name: reduce(operator.getitem, path, figure) for name, path in blanks.items()}
        if (key := repr(own)) not in made:
            made[key] = type(stroke)(**values | own)
        return made[key]

    return fill
