"""The graph canvas."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from passlens.core.drawing.canvas_data import canvas_json
from passlens.core.drawing.picture import Picture
from passlens.core.drawing.view import View

from .web_component import Handler, WebComponent

_component = WebComponent("canvas")


class Window(NamedTuple):
    """What the page takes the browser's window to be. A "window" event corrects it."""

    theme: str
    wide: bool  # enough for two panes


@dataclass(frozen=True)
class Drawing:
    """A picture and its search index, serialised once."""

    json: str
    id: str

    @classmethod
    def of(cls, view: View, picture: Picture) -> "Drawing":
        text = canvas_json(view, picture)
        return cls(text, hashlib.blake2s(text.encode()).hexdigest())


def canvas(
    drawing: Drawing,
    *,
    subject: str,
    trail: Sequence[tuple[str, str]],
    selection: tuple[str, Sequence[str]],
    highlight: Sequence[str],
    spotlight: Sequence[str],
    focus: str,
    window: Window,
    projector: bool,
    on_event: Handler,
) -> None:
    """Show a picture, one to a page.

    The camera is remembered for each `subject`. Whenever `focus` changes, it moves to the
    selection, or else to the nodes of `spotlight`.
    """
    identity = f"{drawing.id} {subject}"
    data = {"id": identity, "json": drawing.json, "subject": subject, "trail": trail}
    _component("canvas", data, on_event)
    pointer = {
        "picture": identity,
        "selection": {"kind": selection[0], "names": selection[1]},
        "window": window._asdict(),
        "highlight": highlight,
        "spotlight": spotlight,
        "focus": focus,
        "projector": projector,
    }
    _component("canvas_pointer", {"pointer": pointer})
