"""The graph canvas."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from passlens.core.drawing.picture import Picture
from passlens.core.drawing.style import CHANGE_SIGNS, METRICS, THEMES
from passlens.core.drawing.view import View

from .web_component import Handler, WebComponent

_component = WebComponent(
    "canvas", "camera", "graph", "paint", "minimap", "search", "controls", "chrome", "viewer"
)
_STYLE = {"themes": THEMES, "metrics": METRICS, "signs": CHANGE_SIGNS}


@dataclass(frozen=True)
class Drawing:
    """A picture and its search index, serialised once."""

    json: str
    id: str

    @classmethod
    def of(cls, view: View, picture: Picture) -> "Drawing":
        indexes = [side.index for side in view.sides]
        nodes = {name: node.op_type for index in indexes for name, node in index.nodes.items()}
        tensors = dict.fromkeys(key for index in indexes for key in index.tensors)
        entries = [("node", name, op) for name, op in nodes.items() if op != "Constant"]
        entries += [("tensor", key, "") for key in tensors]
        text = json.dumps({"picture": picture, "entries": entries}, separators=(",", ":"))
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
    height: str,
    on_event: Handler,
) -> None:
    """Show a picture, one to a page.

    The camera is remembered for each `subject`. Whenever `focus` changes, it moves to the
    selection, or else to the nodes of `spotlight`.
    """
    identity = f"{drawing.id} {subject}"
    data = {"id": identity, "json": drawing.json, "subject": subject, "trail": trail}
    _component("canvas", {**data, "style": _STYLE, "height": height}, on_event)
    pointer = {
        "picture": identity,
        "selection": {"kind": selection[0], "names": selection[1]},
        "highlight": highlight,
        "spotlight": spotlight,
        "focus": focus,
    }
    _component("canvas_pointer", {"pointer": pointer})
