"""A graph as a small picture for each block, for a page that has no Graphviz.

A level is the inside of one block, with the blocks in it closed. The browser opens a block by
putting its level in place of its card (assets/web/page/nesting.js), so any blocks can be open
together though each card was laid out only once. A link that leaves a level ends at a port.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from ..support.text import plural
from . import stencils
from .blocks import Paths, all_blocks, is_stack, overview
from .grouping import block_title, group_card
from .layout import Layout, Sketch
from .merging import merge, merged_card
from .overlay import all_edges
from .picture import Figure, arrow_degrees, picture_of, sketch_of, stub_name
from .scene import Card, Link, Scene, spot_of, with_labels
from .stacks import ends_by_layer
from .stencils import Stencils
from .strokes import own
from .style import PADDING, ROW_FONT, text_width
from .view import Side, ViewOptions, unfolded

TOP = ""  # the level that is in no block
_ENTRY, _EXIT = "entry", "exit"


@dataclass
class Level:
    cards: dict[str, Card] = field(default_factory=dict)
    # By the link's ends here, its tensor, and the spot that makes that tensor.
    links: dict[tuple[str, str, str, str], Link] = field(default_factory=dict)

    @property
    def scene(self) -> Scene:
        return Scene(self.cards, list(self.links.values()))

    def sketch(self) -> Sketch:
        ports = [(spot, card.name) for spot, card in self.cards.items() if card.kind == "port"]
        entries, exits = ([spot for spot, way in ports if way == each] for each in (_ENTRY, _EXIT))
        return replace(sketch_of([self.scene], {}), entries=entries, exits=exits)


@dataclass(frozen=True)
class Levels:
    by_block: dict[str, Level]
    opened: set[str]  # at first
    flat: Scene | None  # of a graph that opens with no block closed, and so without frames


def split_into_levels(sides: Sequence[Side], options: ViewOptions) -> Levels:
    """A diff is always one graph."""
    bare, paths = unfolded(sides, replace(options, merged=True))
    scenes = [scene.filled_in() for scene in bare]
    whole = merge(*scenes) if len(scenes) > 1 else scenes[0]
    opened, blocks = overview(paths), all_blocks(paths.values())
    if not blocks:
        return Levels({}, opened, whole)
    paths = paths | _ends_in_layers(whole, paths)
    levels = _cards_by_level(whole, scenes, paths)
    for link in whole.links:
        for block, piece in _pieces(link, paths):
            _add_link(levels[block], piece, link.source, stub_name(link, whole.cards[link.source]))
    for level in levels.values():
        lasting = [link for link in level.links.values() if link.change != "removed"]
        labelled = with_labels(Scene(level.cards, lasting)).cards
        level.cards |= {spot: card for spot, card in labelled.items() if card.kind == "block"}
    return Levels(levels, opened, whole if opened == blocks else None)


def _ends_in_layers(whole: Scene, paths: Paths) -> Paths:
    """An input or an output that each layer has, such as its cache, is drawn in that layer."""
    edges = all_edges([whole])
    ends = {end for end in ends_by_layer(paths, edges, ()) if not whole.cards[end].change}
    layers: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for end, node in (pair for edge in edges for pair in (edge, edge[::-1]) if pair[0] in ends):
        path = paths.get(node, ())
        depth = next((n + 2 for n, block in enumerate(path) if is_stack(block)), 0)
        layers[end].add(path[:depth])
    return {end: found.pop() for end, found in layers.items() if len(found) == 1}


def _cards_by_level(whole: Scene, scenes: Sequence[Scene], paths: Paths) -> dict[str, Level]:
    # For each level, the spots that each of its cards stands for.
    members: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for spot in whole.cards:
        for block, shown_as in _places(spot, paths):
            members[block][shown_as].append(spot)
    position = {spot: number for number, spot in enumerate(whole.cards)}
    levels = {}
    for block, groups in members.items():
        # By the median, as `fold` does.
        order = sorted(groups, key=lambda spot: position[groups[spot][len(groups[spot]) // 2]])
        cards = {s: whole.cards.get(s) or _block_card(s, groups[s], scenes) for s in order}
        levels[block] = Level(cards)
    return levels


def _places(spot: str, paths: Paths) -> list[tuple[str, str]]:
    """Each level around a spot, from the top, and the card that stands for the spot there."""
    path = paths.get(spot, ())
    return list(zip((TOP, *path), (*(spot_of("block", b) for b in path), spot), strict=True))


def _block_card(spot: str, members: Sequence[str], scenes: Sequence[Scene]) -> Card:
    nodes = [member for member in members if member.startswith("node:")]
    inside = [[scene.cards[node] for node in nodes if node in scene.cards] for scene in scenes]
    card = reduce(merged_card, [group_card(spot, cards) if cards else None for cards in inside])
    assert card is not None
    counts = {end: sum(m.startswith(f"{end}:") for m in members) for end in ("input", "output")}
    ends = ", ".join(plural(count, end) for end, count in counts.items() if count)
    return card._replace(rows=(*card.rows, (ends, ""))) if ends else card


def _pieces(link: Link, paths: Paths) -> Iterator[tuple[str, Link]]:
    """The link's way out of its source's blocks and into its target's, a level at a time."""
    sources, targets = (dict(_places(end, paths)) for end in link.edge)
    for block in sources | targets:
        source = sources.get(block) or repr((_ENTRY, block, link.source, link.tensor))
        target = targets.get(block) or repr((_EXIT, block, link.source, link.tensor))
        if source != target:
            yield block, link._replace(source=source, target=target)


def _add_link(level: Level, link: Link, maker: str, title: str) -> None:
    level.cards.setdefault(link.source, Card("port", _ENTRY, title))
    level.cards.setdefault(link.target, Card("port", _EXIT, title))
    key = (*link.edge, link.tensor, maker)
    if level.links.setdefault(key, link).change != link.change:
        level.links[key] = link._replace(change="")


def level_picture(block: str, level: Level, layout: Layout, used: Stencils) -> dict[str, Any]:
    """A pane of a picture, with what it takes to join it to the levels around and inside it."""
    (pane,) = picture_of([""], [level.scene], layout, used)["panes"]
    for figure, ((*_, maker), link) in zip(pane["links"], level.links.items(), strict=True):
        figure["maker"] = maker
        if link.edge in layout.cut:
            figure["stubs"] = [str(("out", link.source)), str(layout.arrival(link.edge))]
        if link.change:
            degrees = arrow_degrees(*figure["curves"][-1][-4:])
            figure["change"] = link.change
            figure["unchanged"] = [used.number(stencils.link, degrees, link.captured, "")]
    return {"cards": pane["cards"], "links": pane["links"], "frame": _frame(block, used)}


def _frame(block: str, used: Stencils) -> Figure:
    """At its narrowest. The browser gives it its place and size."""
    title = block_title(block)
    room = stencils.FRAME_SIGN + round(text_width(title, ROW_FONT))
    stencil = used.number(stencils.frame, own("w"), own("h"), PADDING, room)
    return {"name": block, "title": title, "w": room + 2 * PADDING, "stencils": [stencil]}
