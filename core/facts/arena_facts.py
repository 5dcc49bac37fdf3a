"""An arena for its chart, assets/web/arena/, and what the inspector says of a tensor's place."""

import heapq
from collections.abc import Collection
from typing import Any

from ..shapes.bounds.arena import Arena
from ..support.text import format_bytes, short_name
from . import panel
from .panel import Block, node_link, tensor_link

_MOST_BOXES = 4000  # the browser lays out each one
_LONGEST_NAME = 16


def arena_blocks(arena: Arena, kind: str, name: str) -> list[Block]:
    box = next((box for box in arena.boxes if box.tensor == name), None)
    if kind != "tensor" or box is None:
        return []
    sharing = {
        other.tensor: None
        for other in arena.boxes
        if other.tensor != name
        and max(box.offset, other.offset) < min(box.offset + box.size, other.offset + other.size)
    }
    first, last = (node_link(arena.steps[step]) for step in (box.first, box.last))
    rows: list[tuple[panel.Inline, panel.Inline]] = [
        ("Offset", f"{box.offset:,}"),
        ("Live", ["from ", first, " to ", last]),
        ("Shared with", panel.joined([tensor_link(key) for key in sharing], most=4)),
    ]
    return [*panel.facts(rows, "In the arena"), panel.heading("The tensor")]


def arena_data(
    arena: Arena, peak_bytes: int, subject: str, lit: Collection[str] = ()
) -> dict[str, Any]:
    """`subject` stands for the arena. Those that are `lit` are drawn however small they are."""
    top, most = arena.bytes or 1, max(arena.without_reuse, 1)
    boxes = [box for box in arena.boxes if box.size]
    note = "Across: the nodes, as they run. Up: the offset. The dashed line is the peak."
    if is_cut := len(boxes) > _MOST_BOXES:
        note += f" The {_MOST_BOXES:,} largest of {len(boxes):,} boxes are drawn."
        boxes = heapq.nlargest(
            _MOST_BOXES, boxes, key=lambda b: (b.tensor in lit, b.size * (b.last - b.first + 1))
        )
    totals = {
        "Without reuse": arena.without_reuse,
        "Arena": arena.bytes,
        "Live at the peak": peak_bytes,
    }
    return {
        "subject": f"{subject} {sorted(lit) if is_cut else ''}",
        "count": len(arena.steps),
        "steps": [] if is_cut else [short_name(name, _LONGEST_NAME) for name in arena.steps],
        # As shares of the whole, since JavaScript's numbers cannot hold every size.
        "boxes": [
            (key, f"{format_bytes(size)} at {offset:,}", first, last, offset / top, size / top)
            for key, first, last, offset, size in boxes
        ],
        "peak": peak_bytes / top,
        "axis": [format_bytes(arena.bytes * share) for share in (1, 0.5, 0)],
        "totals": [(title, format_bytes(size), size / most) for title, size in totals.items()],
        "note": note,
    }
