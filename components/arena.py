"""Each tensor as a box, of its lifetime by its place in the arena."""

import heapq
from collections.abc import Callable, Collection

from passlens.core.shapes.bounds.arena import Arena
from passlens.core.support.text import format_bytes, short_name

from .web_component import WebComponent

_MOST_BOXES = 4000  # the browser lays out each one
_LONGEST_NAME = 16

_component = WebComponent("arena")


def arena_chart(
    arena: Arena,
    peak_bytes: int,
    subject: str,
    lit: Collection[str],
    step: int | None,
    height: int,
    on_pick: Callable[[str], None],
) -> None:
    """`subject` stands for the arena. The tensors that are `lit` and the `step` are marked."""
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
    data = {
        "subject": f"{subject} {sorted(lit) if is_cut else ''}",
        "height": height,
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
        "lit": list(lit),
        "step": step,
    }
    _component("arena", data, lambda event: on_pick(event["tensor"]))
