"""The graph canvas."""

from collections.abc import Sequence
from typing import NamedTuple

from passlens.core.workspace.drawings import Drawing

from .web_component import Handler, WebComponent

_component = WebComponent("canvas")


class Window(NamedTuple):
    """What the page takes the browser's window to be. A "window" event corrects it."""

    theme: str
    wide: bool  # enough for two panes


UNKNOWN_WINDOW = Window("", wide=False)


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
    provisional: bool,
    on_event: Handler,
) -> None:
    """Show a picture, one to a page.

    The camera is remembered for each `subject`. Whenever `focus` changes, it moves to the
    selection, or else to the nodes of `spotlight`. A `provisional` picture gives way unasked.
    """
    identity = f"{drawing.id} {subject}"
    data = {"id": identity, "json": drawing.json, "subject": subject, "trail": trail}
    _component("canvas", data | {"provisional": provisional}, on_event)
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
