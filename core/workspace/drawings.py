"""A view laid out and serialised for the canvas, once for all who ask for it."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ..drawing.canvas_data import canvas_json
from ..drawing.picture import draw
from ..drawing.view import Paint, Side, View, ViewOptions, build_view
from ..support.cache import Cache

_BYTES_PER_CHARACTER = 8  # of the JSON, for it and the view together


class Colouring(NamedTuple):
    key: Hashable  # stands for `paint` in caches
    paint: Paint


class Drawing(NamedTuple):
    view: View
    json: str  # its picture and its search index
    id: str


def drawing_of(
    sides: Sequence[Side],
    options: ViewOptions,
    cache: Cache,
    colouring: Colouring | None = None,
    keep_going: Callable[[], None] = lambda: None,
) -> Drawing:
    """`keep_going` is called while Graphviz works, and cancels by raising."""

    def make() -> Drawing:
        view = build_view(sides, options, colouring.paint if colouring else None)
        text = canvas_json(view, draw(view, cache, keep_going))
        return Drawing(view, text, hashlib.blake2s(text.encode()).hexdigest())

    key = "drawing", tuple(side.key for side in sides), options, colouring and colouring.key
    return cache.get(key, make, lambda made: _BYTES_PER_CHARACTER * len(made.json))
