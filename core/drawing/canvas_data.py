"""All that the canvas in assets/web/canvas needs to show a view, as one JSON text."""

import json
from typing import Any

from .picture import Picture
from .strokes import Blank, Stroke
from .style import HEADER, ROW, THEMES
from .view import View

# The same for every picture. The rows are those on a card.
LOOKS = {"themes": THEMES, "rows": {"top": HEADER, "height": ROW}}


def canvas_json(view: View, picture: Picture) -> str:
    indexes = [side.index for side in view.sides]
    nodes = {name: node.op_type for index in indexes for name, node in index.nodes.items()}
    tensors = dict.fromkeys(key for index in indexes for key in index.tensors)
    blocks = dict.fromkeys(block for path in view.blocks.values() for block in path)
    searchable = [("block", block, "") for block in blocks]
    searchable += [("node", name, op) for name, op in nodes.items() if op != "Constant"]
    searchable += [("tensor", key, "") for key in tensors]
    return to_json({"picture": picture, "searchable": searchable, **LOOKS})


def to_json(data: object) -> str:
    """Of anything that may hold stencils."""
    return json.dumps(data, separators=(",", ":"), default=_plain, check_circular=False)


def _plain(part: Stroke | Blank) -> dict[str, Any]:
    """Without what is zero or empty."""
    if isinstance(part, Blank):
        return vars(part)
    return {"shape": type(part).__name__} | {name: v for name, v in vars(part).items() if v}
