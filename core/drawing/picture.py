"""A view with its geometry: plain data, for the canvas and for export."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypedDict

from ..support.cache import Cache
from ..support.text import plural
from . import stencils
from .dot import Box, Curve, Size
from .grouping import block_title
from .layout import Layout, lay_out
from .overlay import all_edges, all_spots, find_bypasses
from .scene import Card, Link, Scene
from .stencils import Stencil, Stencils
from .style import (
    FAMILY_COLOURS,
    HEADER,
    LABEL_STRIP,
    PADDING,
    ROW,
    ROW_FONT,
    TITLE_FONT,
    elide,
    text_width,
)
from .view import View

_NARROWEST = 96
_MARGIN = 16
_LAYOUT_BYTES = 1024  # for a card or an edge, roughly

# A card, link, badge or frame. It is drawn by putting its `stencils` at its `x` and `y`.
Figure = dict[str, Any]


class Pane(TypedDict):
    title: str
    cards: list[Figure]
    links: list[Figure]
    badges: list[Figure]


class Picture(TypedDict):
    panes: list[Pane]
    frames: list[Figure]
    stencils: list[Stencil]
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
    used = Stencils()
    return {
        "panes": [
            _pane(side.title, scene, layout, used)
            for side, scene in zip(view.sides, view.scenes, strict=True)
        ],
        "frames": [_frame(block, box, used) for block, box in sorted(layout.frames.items())],
        "stencils": used.all,
        "extent": [
            round(min(xs) - _MARGIN),
            round(min(box.top for box in boxes) - _MARGIN),
            round(max(xs) + _MARGIN),
            round(max(box.top + box.height for box in boxes) + _MARGIN),
        ],
    }


def _card_size(card: Card) -> Size:
    widths = [text_width(card.title, TITLE_FONT) + (18 if card.kind == "block" else 4)]
    widths += [text_width(f"{role}   {text}", ROW_FONT) for role, text in card.rows]
    rows = ROW * len(card.rows) + 4 if card.rows else 0
    return max(_NARROWEST, max(widths) + 2 * PADDING), HEADER + rows


def _spot_size(cards: Sequence[Card]) -> Size:
    """Room for either side's card, and for the label under it."""
    widths, heights = zip(*map(_card_size, cards), strict=True)
    label = max(text_width(card.label, ROW_FONT) for card in cards)
    # In steps, so that a new bound seldom needs a new layout.
    width = max(*widths, 32 * math.ceil(label / 32))
    return math.ceil(width), max(heights) + (LABEL_STRIP if label else 0)


def _rectangle(box: Box) -> dict[str, int]:
    left = box.x - box.width / 2
    return {"x": round(left), "y": round(box.top), "w": round(box.width), "h": round(box.height)}


def _frame(block: str, box: Box, used: Stencils) -> Figure:
    place = _rectangle(box)
    stencil = used.number(stencils.frame, place["w"], place["h"])
    return {"name": block, "title": block_title(block), **place, "stencils": [stencil]}


def _pane(title: str, scene: Scene, layout: Layout, used: Stencils) -> Pane:
    cards = {spot: _placed_card(spot, card, layout) for spot, card in scene.cards.items()}
    number = {spot: position for position, spot in enumerate(cards)}
    stubs, links, badges = [], [], []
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
        links.append(_placed_link(link, curves, number, used))
        if link.badge:
            badges.append(_badge(link.badge, curves[-1], used))
    for spot, targets in far_targets.items():
        stubs.append(_stub(("out", spot), f"↓ {plural(len(targets), 'reader')}", targets, layout))
    placed, sources = [*cards.values(), *stubs], {link.source for link in scene.links}
    for card in placed:
        card["stencils"] = _card_stencils(card, card["spot"] in sources, used)
    return {"title": title, "cards": placed, "links": links, "badges": badges}


def _card_stencils(card: Figure, has_readers: bool, used: Stencils) -> list[int]:
    width, height, kind = card["w"], card["h"], card["kind"]
    label = _pill_width(card["label"]) if "label" in card else 0
    stem = used.number(
        stencils.stem, width / 2, height, card["foot"] - card["y"], has_readers, label
    )
    body = width, height, len(card.get("rows", ())), card.get("change", "")
    if "colour" in card:
        return [stem, used.number(stencils.operator, *body, kind == "block")]
    return [stem, used.number(stencils.terminal, *body, kind)]


def _pill_width(text: str) -> int:
    return math.ceil(text_width(text, ROW_FONT)) + 8


def _placed_card(spot: str, card: Card, layout: Layout) -> Figure:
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


def _stub(key: Hashable, title: str, jumps: list[str], layout: Layout) -> Figure:
    place = _rectangle(layout.boxes[key])
    foot = place["y"] + place["h"]
    return {"spot": str(key), "kind": "stub", "title": title, "jumps": jumps, "foot": foot, **place}


def _ending_at(curve: Curve, card: Figure) -> Curve:
    """Graphviz ends an edge at the spot, which can be wider and taller than the card in it."""
    (x, y), inset = curve[-1], PADDING
    end_x = min(max(x, card["x"] + inset), card["x"] + card["w"] - inset)
    control_x, control_y = curve[-2]
    control = control_x + end_x - x, min(control_y + card["y"] - y, card["y"] - 7)
    return [*curve[:-2], control, (end_x, card["y"])]


def _badge(text: str, curve: Curve, used: Stencils) -> Figure:
    """Halfway along the last Bézier segment."""
    a, b, c, d = curve[-4:]
    x, y = (round((a[axis] + 3 * b[axis] + 3 * c[axis] + d[axis]) / 8) for axis in (0, 1))
    stencil = used.number(stencils.badge, _pill_width(text))
    return {"title": text, "x": x, "y": y, "stencils": [stencil]}


def _placed_link(
    link: Link, curves: list[Curve], number: Mapping[str, int], used: Stencils
) -> Figure:
    """Its place is the tip of its arrow, and its curves are measured from there."""
    x, y = map(round, curves[-1][-1])
    from_x, from_y = curves[-1][-2]
    degrees = round(math.degrees(math.atan2(y - from_y, x - from_x)))
    return {
        "from": number[link.source],
        "to": number[link.target],
        "tensor": link.tensor,
        "label": link.label,
        "x": x,
        "y": y,
        "curves": [[n for a, b in curve for n in (round(a) - x, round(b) - y)] for curve in curves],
        "stencils": [used.number(stencils.link, degrees, link.captured)],
    }
