"""A view with its geometry: plain data, for the canvas and for export."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from ..support.cache import Cache
from ..support.text import plural
from . import stencils
from .blocks import Paths
from .dot import Box, Curve, Size
from .grouping import block_title
from .layout import Layout, Sketch, lay_out
from .overlay import all_edges, all_spots, find_bypasses
from .scene import Card, Link, Scene
from .stencils import Stencil, Stencils
from .style import (
    CHANGE_SIGNS,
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
from .titles import point_on, title_place
from .view import View

_NARROWEST = 96
_STEP = 32
_MARGIN = 16
_PORT: Size = (2 * PADDING, 2)
_ROW_CHANGES = {f"{sign} ": change for change, sign in CHANGE_SIGNS.items()}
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
    sketch = sketch_of(view.scenes, view.frames)
    parts = sketch.sizes.items(), sketch.edges, sketch.bypasses, sketch.frames.items()
    layout = (cache or Cache()).get(
        ("layout", *map(tuple, parts)),
        lambda: lay_out([sketch], keep_going)[0],
        lambda _: _LAYOUT_BYTES * (len(sketch.sizes) + len(sketch.edges)),
    )
    return picture_of(view.titles, view.scenes, layout, Stencils())


def sketch_of(scenes: Sequence[Scene], frames: Paths) -> Sketch:
    sizes = {
        spot: _spot_size([scene.cards[spot] for scene in scenes if spot in scene.cards])
        for spot in all_spots(scenes)
    }
    return Sketch(sizes, all_edges(scenes), frames, find_bypasses(scenes))


def picture_of(
    titles: Sequence[str], scenes: Sequence[Scene], layout: Layout, used: Stencils
) -> Picture:
    boxes = [*layout.boxes.values(), *layout.frames.values()] or [Box(0, 0, 0, 0)]
    points = [point for curve in layout.curves.values() for point in curve]
    xs = [x for x, _ in points] + [
        box.x + side * box.width / 2 for box in boxes for side in (-1, 1)
    ]
    panes = [_pane(title, scene, layout, used) for title, scene in zip(titles, scenes, strict=True)]
    curves = list(_drawn_curves(panes)) if layout.frames else []
    return {
        "panes": panes,
        "frames": [
            _frame(block, box, curves, used) for block, box in sorted(layout.frames.items())
        ],
        "stencils": used.all,
        "extent": [
            round(min(xs) - _MARGIN),
            round(min(box.top for box in boxes) - _MARGIN),
            round(max(xs) + _MARGIN),
            round(max(box.top + box.height for box in boxes) + _MARGIN),
        ],
    }


def _card_size(card: Card) -> Size:
    if card.kind == "port":
        return _PORT
    widths = [text_width(card.title, TITLE_FONT) + (18 if card.kind == "block" else 4)]
    widths += [text_width(f"{role}   {text}", ROW_FONT) for role, text in card.rows]
    rows = ROW * len(card.rows) + 4 if card.rows else 0
    return max(_NARROWEST, max(widths) + 2 * PADDING), HEADER + rows


def _spot_size(cards: Sequence[Card]) -> Size:
    """Room for either side's card, and for the label under it."""
    if cards[0].kind == "port" and not cards[0].label:
        return _PORT
    widths, heights = zip(*map(_card_size, cards), strict=True)
    label = max(text_width(card.label, ROW_FONT) for card in cards)
    # In steps, so that neither a new bound nor a layer's longer names need a new layout.
    return _STEP * math.ceil(max(*widths, label) / _STEP), max(heights) + (
        LABEL_STRIP if label else 0
    )


def _rectangle(box: Box) -> dict[str, int]:
    left = box.x - box.width / 2
    return {"x": round(left), "y": round(box.top), "w": round(box.width), "h": round(box.height)}


def _drawn_curves(panes: Sequence[Pane]) -> Iterator[Curve]:
    for link in (link for pane in panes for link in pane["links"]):
        for numbers in link["curves"]:
            points = zip(numbers[::2], numbers[1::2], strict=True)
            yield [(link["x"] + x, link["y"] + y) for x, y in points]


def _frame(block: str, box: Box, curves: Sequence[Curve], used: Stencils) -> Figure:
    title = block_title(block)
    wanted = stencils.FRAME_SIGN + text_width(title, ROW_FONT)
    offset, room = title_place(box, wanted, curves)
    if room < wanted:
        title = elide(title, max(2, int(len(title) * (room - stencils.FRAME_SIGN) / wanted) + 1))
    place = _rectangle(box)
    stencil = used.number(stencils.frame, place["w"], place["h"], round(offset), round(room))
    return {"name": block, "title": title, **place, "stencils": [stencil]}


def _pane(title: str, scene: Scene, layout: Layout, used: Stencils) -> Pane:
    cards = {spot: _placed_card(spot, card, layout) for spot, card in scene.cards.items()}
    number = {spot: position for position, spot in enumerate(cards)}
    stubs: dict[Hashable, Figure] = {}
    links, badges = [], []
    far_sources: dict[Hashable, dict[str, str]] = defaultdict(dict)
    far_targets: dict[str, dict[str, None]] = defaultdict(dict)
    for link in scene.links:
        edge = link.edge
        if edge in layout.cut:
            key = layout.arrival(edge)
            far_sources[key][link.source] = stub_name(link, scene.cards[link.source])
            curves = [layout.curves[link.source, ("out", link.source)]]
            curves.append(layout.curves[key, link.target])
            far_targets[link.source][link.target] = None
        else:
            curves = [layout.curves[edge]]
        curves[-1] = _ending_at(curves[-1], cards[link.target])
        links.append(_placed_link(link, curves, number, used))
        if link.badge:
            badges.append(_badge(link.badge, curves[-1], used))
    for key, names in far_sources.items():
        name = plural(len(names), "source") if len(names) > 1 else next(iter(names.values()))
        stubs[key] = _stub(key, f"↑ {name}", list(names), layout)
    for spot, targets in far_targets.items():
        readers = f"↓ {plural(len(targets), 'reader')}"
        stubs[spot] = _stub(("out", spot), readers, list(targets), layout)
    placed, sources = [*cards.values(), *stubs.values()], {link.source for link in scene.links}
    for card in placed:
        card["stencils"] = _card_stencils(card, card["spot"] in sources, used)
    return {"title": title, "cards": placed, "links": links, "badges": badges}


def stub_name(link: Link, source: Card) -> str:
    if source.kind in ("input", "capture", "port"):
        return elide(source.title, 20)
    if link.origin:
        return f"from {elide(link.origin, 16)}"
    return elide(source.rows[0][0] if source.kind == "node" else source.title, 20)


def _card_stencils(card: Figure, has_readers: bool, used: Stencils) -> list[int]:
    width, height, kind = card["w"], card["h"], card["kind"]
    label = _pill_width(card["label"]) if "label" in card else 0
    stem = used.number(
        stencils.stem, width / 2, height, card["foot"] - card["y"], has_readers, label
    )
    rows, change = card.get("rows", ()), card.get("change", "")
    if "colour" not in card:
        return [stem, used.number(stencils.terminal, width, height, len(rows), change, kind)]
    marks = tuple(_ROW_CHANGES.get(role[:2], "") if change else "" for role, _ in rows)
    return [stem, used.number(stencils.operator, width, height, marks, change, kind == "block")]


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
        "doors": card.doors,
        "sides": card.sides,
        "colour": card.colour or FAMILY_COLOURS.get(card.family),
        "nodes": card.nodes if card.nodes != (card.name,) else (),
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
    x, y = map(round, point_on(curve[-4:], 0.5))
    stencil = used.number(stencils.badge, _pill_width(text))
    return {"title": text, "x": x, "y": y, "stencils": [stencil]}


def arrow_degrees(from_x: float, from_y: float, x: float, y: float) -> int:
    return round(math.degrees(math.atan2(y - from_y, x - from_x)))


def _placed_link(
    link: Link, curves: list[Curve], number: Mapping[str, int], used: Stencils
) -> Figure:
    """Its place is the tip of its arrow, and its curves are measured from there."""
    x, y = map(round, curves[-1][-1])
    degrees = arrow_degrees(*curves[-1][-2], x, y)
    return {
        "from": number[link.source],
        "to": number[link.target],
        "tensor": link.tensor,
        "label": link.label,
        "aside": link.aside,
        "x": x,
        "y": y,
        "curves": [[n for a, b in curve for n in (round(a) - x, round(b) - y)] for curve in curves],
        "stencils": [used.number(stencils.link, degrees, link.captured, link.change)],
    }
