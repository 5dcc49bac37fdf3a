"""The four shapes that every picture is made of. The canvas, SVG and PNG each paint these.

A colour is a key of the theme, so that the browser can switch themes by itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Align = Literal["start", "middle", "end"]


@dataclass(frozen=True)
class Blank:
    """In place of a value: each card or link fills it in with what it has at this path."""

    path: tuple[str | int, ...]


def own(*path: str | int) -> Any:
    return Blank(path)


@dataclass(frozen=True, kw_only=True)
class _Stroke:
    fine: bool = False  # left out when the canvas is zoomed out too far for reading
    hint: bool = False  # invites a click, so files leave it out


@dataclass(frozen=True)
class Rectangle(_Stroke):
    x: float
    y: float
    width: float
    height: float
    radius: float
    fill: str | None = None
    outline: str | None = None
    thickness: float = 0
    dashes: tuple[int, ...] = ()
    square_bottom: bool = False


@dataclass(frozen=True)
class Curves(_Stroke):
    """Each is a start and then three points for each cubic Bézier segment, as x, y, x, y..."""

    curves: Sequence[Sequence[float]]
    colour: str
    thickness: float
    dashes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Triangle(_Stroke):
    corners: Sequence[float]
    colour: str


@dataclass(frozen=True)
class Text(_Stroke):
    text: str
    x: float
    y: float  # the baseline
    size: float
    colour: str
    align: Align = "start"
    weight: int = 400
    room: float = 0  # the canvas, which can measure its font, squeezes a text to this width


Stroke = Rectangle | Curves | Triangle | Text
