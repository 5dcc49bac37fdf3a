"""A view with its geometry: plain data, for the canvas and for export."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypedDict

from ..cache import Cache
from ..text import plural
from .dot import Box, Curve, Size
from .grouping import block_title
from .layout import Layout, lay_out
from .overlay import all_edges, all_spots, find_bypasses
from .scene import Card, Link, Scene
from .style import FAMILY_COLOURS, METRICS, elide, text_width
from .view import View

_NARROWEST = 96
_MARGIN = 16
_LAYOUT_BYTES = 1024  # for a card or an edge, roughly


class Pane(TypedDict):
    title: str
    cards: list[dict[str, Any]]
    links: list[dict[str, Any]]


class Picture(TypedDict):
    panes: list[Pane]
    frames: list[dict[str, Any]]
    extent: list[int]  # left, top, right, bottom


def draw(
    view: View, cache: Cache | None = None, keep_going: Callable[[], None] = lambda: None
) -> Picture:
    sizes = {
        spot: _spot_size([scene.cards[spot] for scene in view.scenes if spot in scene.cards])
        for spot in all_spots(view.scenes)
    }
    bypasses = find_bypasses(view.scenes)
    edges = all_edges(view.scenes)
    layout = (cache or Cache()).get(
        ("layout", tuple(sizes.items()), tuple(edges), tuple(bypasses), tuple(view.frames.items())),
        lambda: lay_out(sizes, edges, view.frames, bypasses, keep_going),
        lambda _: _LAYOUT_BYTES * (len(sizes) + len(edges)),
    )
    boxes = [*layout.boxes.values(), *layout.frames.values()] or [Box(0, 0, 0, 0)]
    points = [point for curve in layout.curves.values() for point in curve]
    xs = [x for x, _ in points] + [
        box.x + side * box.width / 2 for box in boxes for side in (-1, 1)
    ]
    return {
        "panes": [
            _pane(side.title, scene, layout)
            for side, scene in zip(view.sides, view.scenes, strict=True)
        ],
        "frames": [
            {"name": block, "title": block_title(block), **_rectangle(box)}
            for block, box in sorted(layout.frames.items())
        ],
        "extent": [
            round(min(xs) - _MARGIN),
            round(min(box.top for box in boxes) - _MARGIN),
            round(max(xs) + _MARGIN),
            round(max(box.top + box.height for box in boxes) + _MARGIN),
        ],
    }


def _card_size(card: Card) -> Size:
    widths = [text_width(card.title, METRICS["titleFont"]) + (18 if card.kind == "block" else 4)]
    widths += [text_width(f"{role}   {text}", METRICS["rowFont"]) for role, text in card.rows]
    rows = METRICS["row"] * len(card.rows) + 4 if card.rows else 0
    return max(_NARROWEST, max(widths) + 2 * METRICS["padding"]), METRICS["header"] + rows


def _spot_size(cards: Sequence[Card]) -> Size:
    """Room for either side's card, and for the label under it."""
    widths, heights = zip(*map(_card_size, cards), strict=True)
    label = max(text_width(card.label, METRICS["rowFont"]) for card in cards)
    # In steps, so that a new bound seldom needs a new layout.
    width = max(*widths, 32 * math.ceil(label / 32))
    return math.ceil(width), max(heights) + (METRICS["label"] if label else 0)


def _rectangle(box: Box) -> dict[str, int]:
    left = box.x - box.width / 2
    return {"x": round(left), "y": round(box.top), "w": round(box.width), "h": round(box.height)}


def _pane(title: str, scene: Scene, layout: Layout) -> Pane:
    cards = {spot: _placed_card(spot, card, layout) for spot, card in scene.cards.items()}
    number = {spot: position for position, spot in enumerate(cards)}
    stubs, links = [], []
    far_targets = defaultdict(list)
    for link in scene.links:
        edge = link.source, link.target
        if edge in layout.cut:
            key = ("in", *edge)
            source = scene.cards[link.source]
            name = source.rows[0][0] if source.kind == "node" else source.title
            stubs.append(_stub(key, f"↑ {elide(name, 14)}", [link.source], layout))
            curves = [layout.curves[link.source, ("out", link.source)]]
            curves.append(layout.curves[key, link.target])
            far_targets[link.source].append(link.target)
        else:
            curves = [layout.curves[edge]]
        curves[-1] = _ending_at(curves[-1], cards[link.target])
        links.append(_placed_link(link, curves, number))
    for spot, targets in far_targets.items():
        stubs.append(_stub(("out", spot), f"↓ {plural(len(targets), 'reader')}", targets, layout))
    return {"title": title, "cards": [*cards.values(), *stubs], "links": links}


def _placed_card(spot: str, card: Card, layout: Layout) -> dict[str, Any]:
    box = layout.boxes[spot]
    width, height = _card_size(card)
    optional = {
        "rows": card.rows,
        "label": card.label,
        "tensor": card.tensor,
        "change": card.change,
        "enters": card.enters,
        "colour": card.colour or FAMILY_COLOURS.get(card.family),
        "nodes": card.nodes if card.kind != "node" else (),
    }
    return {
        "spot": spot,
        "kind": card.kind,
        "name": card.name,
        "title": card.title,
        **_rectangle(box._replace(width=width, height=height)),
        "foot": round(box.top + box.height),  # where its edges start
        **{key: value for key, value in optional.items() if value},
    }


def _stub(key: Hashable, title: str, jumps: list[str], layout: Layout) -> dict[str, Any]:
    place = _rectangle(layout.boxes[key])
    foot = place["y"] + place["h"]
    return {"spot": str(key), "kind": "stub", "title": title, "jumps": jumps, "foot": foot, **place}


def _ending_at(curve: Curve, card: Mapping[str, Any]) -> Curve:
    """Graphviz ends an edge at the spot, which can be wider and taller than the card in it."""
    (x, y), inset = curve[-1], METRICS["padding"]
    end_x = min(max(x, card["x"] + inset), card["x"] + card["w"] - inset)
    control_x, control_y = curve[-2]
    control = control_x + end_x - x, min(control_y + card["y"] - y, card["y"] - 7)
    return [*curve[:-2], control, (end_x, card["y"])]


def _midpoint(curve: Curve) -> list[int]:
    """Of the last Bézier segment."""
    a, b, c, d = curve[-4:]
    return [round((a[axis] + 3 * b[axis] + 3 * c[axis] + d[axis]) / 8) for axis in (0, 1)]


def _placed_link(link: Link, curves: list[Curve], number: Mapping[str, int]) -> dict[str, Any]:
    placed = {
        "from": number[link.source],
        "to": number[link.target],
        "tensor": link.tensor,
        "label": link.label,
        "curves": [[round(part) for point in curve for part in point] for curve in curves],
    }
    optional: dict[str, Any] = {"captured": link.captured, "badge": link.badge}
    if link.badge:
        optional["badgeAt"] = _midpoint(curves[-1])
    return placed | {key: value for key, value in optional.items() if value}
