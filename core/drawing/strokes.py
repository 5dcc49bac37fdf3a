"""A picture as a list of boxes, curves and texts, drawn as components/web/canvas/paint.js does."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .picture import Pane, Picture
from .style import CHANGE_SIGNS, METRICS, THEMES, elide, text_width

Theme = Mapping[str, str]
Card = Mapping[str, Any]

_TITLE_STRIP = 30
_PANE_GAP = 24


@dataclass(frozen=True)
class Rectangle:
    x: float
    y: float
    width: float
    height: float
    radius: float
    fill: str | None
    outline: str | None = None
    line: float = 1
    dashed: bool = False


@dataclass(frozen=True)
class Path:
    """A start point and then three points for each cubic Bézier segment, as x, y, x, y..."""

    numbers: Sequence[float]
    colour: str
    dashed: bool = False


@dataclass(frozen=True)
class Triangle:
    numbers: Sequence[float]
    colour: str


@dataclass(frozen=True)
class Text:
    text: str
    x: float
    y: float  # the middle of the line
    size: float
    colour: str
    align: Literal["start", "middle", "end"] = "start"
    bold: bool = False


Stroke = Rectangle | Path | Triangle | Text


@dataclass(frozen=True)
class Sheet:
    width: int
    height: int
    background: str
    # Each pane's strokes, and how far they are moved to the right and down.
    layers: list[tuple[int, int, list[Stroke]]]


def to_sheet(picture: Picture, theme_name: str) -> Sheet:
    theme = THEMES[theme_name]
    left, top, right, bottom = picture["extent"]
    if any(pane["title"] for pane in picture["panes"]):
        top -= _TITLE_STRIP
    step = right - left + _PANE_GAP
    layers = []
    for number, pane in enumerate(picture["panes"]):
        title = Text(elide(pane["title"], 60), left + 8, top + 16, 15, theme["text"], bold=True)
        frames = [stroke for frame in picture["frames"] for stroke in _frame(frame, theme)]
        layers.append((number * step - left, -top, [title, *frames, *_pane(pane, theme)]))
    return Sheet(step * len(layers) - _PANE_GAP, bottom - top, theme["background"], layers)


def _frame(frame: Card, theme: Theme) -> Iterator[Stroke]:
    x, y = frame["x"], frame["y"]
    yield Rectangle(x, y, frame["w"], frame["h"], 8, theme["frame"], theme["border"])
    yield Text(frame["title"], x + 8, y + 12, METRICS["titleFont"], theme["muted"], bold=True)


def _pane(pane: Pane, theme: Theme) -> Iterator[Stroke]:
    for link in pane["links"]:
        for curve in link["curves"]:
            yield Path(curve, theme["edge"], dashed="captured" in link)
        yield _arrow(link["curves"][-1], theme["edge"])
    sources = {link["from"] for link in pane["links"]}
    for number, card in enumerate(pane["cards"]):
        yield from _stem(card, number in sources, theme)
        yield from _card(card, theme)
        yield from _card_text(card, theme)
    for link in pane["links"]:
        if badge := link.get("badge"):
            (x, y), width = link["badgeAt"], text_width(badge, METRICS["rowFont"]) + 8
            yield Rectangle(x - width / 2, y - 9, width, 13, 6, theme["badge"])
            yield Text(badge, x, y - 2.5, METRICS["rowFont"], "#ffffff", "middle")


def _arrow(curve: Sequence[float], colour: str) -> Triangle:
    from_x, from_y, x, y = curve[-4:]
    angle = math.atan2(y - from_y, x - from_x)
    corners = [(x - 7 * math.cos(angle + s), y - 7 * math.sin(angle + s)) for s in (-0.45, 0.45)]
    return Triangle([x, y, *corners[0], *corners[1]], colour)


def _stem(card: Card, has_readers: bool, theme: Theme) -> Iterator[Stroke]:
    x, top, foot = card["x"] + card["w"] / 2, card["y"] + card["h"], card["foot"] + 1
    if has_readers:
        yield Path([x, top, x, top, x, foot, x, foot], theme["edge"])
    if label := card.get("label"):
        width = text_width(label, METRICS["rowFont"])
        yield Rectangle(x - width / 2, top + 6, width, 14, 7, theme["background"])
        yield Text(label, x, top + 13.5, METRICS["rowFont"], theme["muted"], "middle")


def _card(card: Card, theme: Theme) -> Iterator[Stroke]:
    x, y, width, height = (card[key] for key in "xywh")
    colour, change = card.get("colour"), card.get("change")
    radius = METRICS["radius"] if colour else 10
    if card["kind"] == "block":
        yield Rectangle(x + 3, y + 3, width, height, radius, theme["card"], theme["border"])
    yield Rectangle(x, y, width, height, radius, theme["card" if colour else "terminal"])
    if change:
        yield Rectangle(x, y, width, height, radius, f"{theme[change]}24")
    if colour:
        yield Rectangle(x, y, width, METRICS["header"], radius, colour)
        yield Rectangle(x, y + radius, width, METRICS["header"] - radius, 0, colour)
    outline, line = (theme[change], 2.2) if change else (theme["border"], 1)
    dashed = card["kind"] in ("gap", "capture")
    yield Rectangle(x, y, width, height, radius, None, outline, line, dashed)
    if change:
        yield Rectangle(x - 9, y - 9, 17, 17, 8.5, theme[change])
        yield Text(CHANGE_SIGNS[change], x - 0.5, y - 0.5, 15, theme["background"], "middle", True)


def _card_text(card: Card, theme: Theme) -> Iterator[Stroke]:
    x, y, width = card["x"], card["y"], card["w"]
    header, padding, size = METRICS["header"], METRICS["padding"], METRICS["rowFont"]
    middle = y + min(card["h"], header) / 2
    if "colour" in card:
        yield Text(
            card["title"], x + padding + 2, middle, METRICS["titleFont"], "#ffffff", bold=True
        )
    elif card["kind"] in ("stub", "gap"):
        yield Text(card["title"], x + width / 2, middle, size, theme["muted"], "middle")
    else:
        centre = x + width / 2
        yield Text(
            card["title"], centre, middle, METRICS["titleFont"], theme["text"], "middle", True
        )
    for index, (role, text) in enumerate(card.get("rows", ())):
        middle = y + header + METRICS["row"] * (index + 0.5)
        if "colour" in card:
            yield Text(role, x + padding, middle + 2, size, theme["muted"])
            yield Text(text, x + width - padding, middle + 2, size, theme["text"], "end")
        else:
            yield Text(role, x + width / 2, middle - 1, size, theme["muted"], "middle")
