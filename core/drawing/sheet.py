"""A picture with its stencils filled in and its panes side by side, for SVG and PNG."""

import operator
from collections.abc import Mapping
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
    for number, pane in enumerate(panes):
        if title := elide(pane["title"], 80):
            figures.append((number * pitch, 0, [Text(title, 8, 21, 15, theme["text"], weight=600)]))
        for figure in (*picture["frames"], *pane["links"], *pane["cards"], *pane["badges"]):
            strokes = (stroke for n in figure["stencils"] for stroke in picture["stencils"][n])
            filled = [_filled(stroke, figure, theme) for stroke in strokes if not stroke.hint]
            figures.append((number * pitch + figure["x"] - left, figure["y"] - top, filled))
    if footnote:
        bottom += _TITLE_STRIP
        figures.append((0, bottom - top, [Text(footnote, 8, -10, ROW_FONT, theme["muted"])]))
    return Sheet(pitch * len(panes) - _PANE_GAP, bottom - top, theme["background"], figures)


def _filled(stroke: Stroke, figure: Figure, theme: Mapping[str, str]) -> Stroke:
    values: dict[str, Any] = dict(vars(stroke))
    for name, value in values.items():
        if isinstance(value, Blank):
            values[name] = reduce(operator.getitem, value.path, figure)  # type: ignore[arg-type]
        elif value and name in _COLOURS:
            values[name] = theme[value]
    return type(stroke)(**values)
