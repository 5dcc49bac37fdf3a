"""What to draw: one model or the diff of two, and which parts of them are open or hidden."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import pairwise
from typing import Literal

import onnx_ir as ir

from ..model.scopes import MAIN, ModelIndex
from ..shapes import BoundShapes
from ..shapes.bounds.labels import dim_formula, shape_label
from .bare_scene import BareScene, Label
from .blocks import (
    Paths,
    all_blocks,
    find_blocks,
    is_stack,
    module_path,
    outermost_closed,
    overview,
)
from .grouping import far_from, fold
from .merging import merge
from .overlay import all_edges, all_spots
from .scene import Scene, spot_of
from .stacks import ends_by_layer, with_stacks

# Given the nodes that a card stands for: its colour and a note, or None to leave it as it is.
Paint = Callable[[Sequence[str]], tuple[str, str] | None]

_NEAR_A_CHANGE = 1  # edges
_NEAR_THE_FOCUS = 3


@dataclass(frozen=True)
class Side:
    key: Hashable  # stands for all the rest in caches
    title: str
    index: ModelIndex
    bound: BoundShapes
    changes: Mapping[str, str] = field(default_factory=dict)  # by node id
    twins: Mapping[str, str] = field(default_factory=dict)  # own spot -> the other side's
    scope_twins: Mapping[str, str] = field(default_factory=dict)  # the other side's -> own
    stage: str = ""  # the key of the stage that it shows


@dataclass(frozen=True)
class ViewOptions:
    scope: str = MAIN
    blocks: Literal["overview", "open", "closed"] = "overview"
    opened: frozenset[str] = frozenset()
    closed: frozenset[str] = frozenset()
    reveal: frozenset[str] = frozenset()  # nodes whose blocks are open unless `closed` has them
    hide_shape_arithmetic: bool = False
    quant_badges: bool = False
    changes_only: bool = False
    around: str = ""  # a node: hide what is far from it
    sizes: Literal["formulas", "bounds"] = "formulas"  # on the edges
    merged: bool = False  # a diff as one graph


@dataclass(frozen=True)
class View:
    sides: Sequence[Side]
    scenes: Sequence[Scene]  # one for each side, or one for both
    frames: Paths  # the open blocks around each card
    blocks: Paths  # all blocks around each node, by its id
    as_blocks: Callable[[], "View"]  # the same as an overview

    @property
    def titles(self) -> list[str]:
        """One for each scene."""
        titles = [side.title for side in self.sides]
        return titles if len(titles) == len(self.scenes) else [" → ".join(titles)]


def build_view(sides: Sequence[Side], options: ViewOptions, paint: Paint | None = None) -> View:
    return folded_view(sides, *unfolded(sides, options), options, paint)


def folded_view(
    sides: Sequence[Side],
    bare: Sequence[BareScene],
    paths: Paths,
    options: ViewOptions,
    paint: Paint | None = None,
) -> View:
    """From what `unfolded` gave, which is the slow part and serves any choice of blocks."""
    is_merged = options.merged and len(sides) > 1
    edges = all_edges(bare)
    cards = [(spot, card) for scene in bare for spot, card in scene.cards.items()]
    blocks = {card.name: paths[spot] for spot, card in cards if spot in paths}

    groups: dict[str, str] = {}
    if focus := [spot for spot, card in cards if options.around in card.nodes]:
        groups = far_from(focus, all_spots(bare), edges, _NEAR_THE_FOCUS)
    elif options.changes_only and (changed := [spot for spot, card in cards if card.change]):
        groups = far_from(changed, all_spots(bare), edges, _NEAR_A_CHANGE)
    shown = {spot: path for spot, path in paths.items() if spot not in groups}
    opened = _open_blocks(shown, options, blocks)
    frames: Paths = {}
    closed_at = {path: outermost_closed(path, opened) for path in set(shown.values())}
    for spot, path in shown.items():
        if (block := closed_at[path]) is None:
            frames[spot] = path
        else:
            groups[spot] = group = spot_of("block", block)
            frames[group] = path[: path.index(block)]
    for end, group in ends_by_layer(shown, edges, opened).items():
        if not any(scene.cards[end].change for scene in bare if end in scene.cards):
            groups[end] = group
    scenes = [_painted(scene.filled_in(fold(scene, groups)), paint) for scene in bare]
    if is_merged:
        scenes = [merge(*scenes)]
    # Frames around every module of a flat graph would only be clutter.
    everything_is_open = not any(spot.startswith("block:") for spot in frames)
    plain = replace(options, blocks="overview", opened=frozenset(), reveal=frozenset())
    as_blocks = partial(build_view, sides, plain, paint)
    return View(sides, scenes, {} if everything_is_open else frames, blocks, as_blocks)


def unfolded(sides: Sequence[Side], options: ViewOptions) -> tuple[list[BareScene], Paths]:
    """A scene for each side with every node on it, and the blocks around each of their spots."""
    is_merged = options.merged and len(sides) > 1
    scenes = [
        BareScene(
            side.index,
            side.scope_twins.get(options.scope, options.scope),
            _labeller(side.bound, options.sizes),
            side.bound.node_parameters,
            side.changes,
            _without_heirs(side.twins, sides[0]) if is_merged else side.twins,
            options.hide_shape_arithmetic,
            options.quant_badges,
        )
        for side in sides
    ]
    return scenes, _block_paths(scenes)


def _labeller(bound: BoundShapes, sizes: str) -> Label:
    known: dict[Hashable, tuple[str, str]] = {}  # thousands of tensors share a few shapes

    @cache
    def label(value: ir.Value) -> tuple[str, str]:
        tensor = bound[value]
        if (texts := known.get(key := (tensor.dims, tensor.container))) is None:
            formulas, bounds = shape_label(tensor, dim_formula), shape_label(tensor)
            first, other = (formulas, bounds) if sizes == "formulas" else (bounds, formulas)
            texts = known[key] = first, other if other != first else ""
        return texts

    return label


def _without_heirs(twins: Mapping[str, str], first: Side) -> dict[str, str]:
    """Side by side, a new node takes the spot of the one that it replaces. Merged, both show."""
    gone = {spot_of("node", name) for name, change in first.changes.items() if change == "removed"}
    return {own: other for own, other in twins.items() if other not in gone}


def _block_paths(scenes: Sequence[BareScene]) -> Paths:
    nodes = {spot: node for scene in scenes[::-1] for spot, node in scene.nodes.items()}
    modules = {spot: module_path(nodes[spot]) for spot in all_spots(scenes) if spot in nodes}
    cards = {spot: card for scene in scenes[::-1] for spot, card in scene.cards.items()}
    # A node that only joined its readers' block says nothing of how that layer is built.
    parameters = {spot: cards[spot].parameters if path else 0 for spot, path in modules.items()}
    edges = all_edges(scenes)
    return with_stacks(find_blocks(modules, edges), parameters, edges)


def _open_blocks(paths: Paths, options: ViewOptions, blocks: Paths) -> set[str]:
    if options.blocks == "overview":
        opened = overview(paths)
    else:
        opened = all_blocks(paths.values()) if options.blocks == "open" else set()
    opened |= all_blocks(blocks.get(node, ()) for node in options.reveal)
    # A link that opens one layer need not name the stack around it.
    pairs = (pair for path in set(paths.values()) for pair in pairwise(path))
    opened |= {outer for outer, block in pairs if block in options.opened and is_stack(outer)}
    return (opened | options.opened) - options.closed


def _painted(scene: Scene, paint: Paint | None) -> Scene:
    if paint is None:
        return scene
    cards = dict(scene.cards)
    for spot, card in cards.items():
        if card.nodes and card.kind != "gap" and (coat := paint(card.nodes)) is not None:
            colour, note = coat
            rows = (*card.rows, ("", note)) if note else card.rows
            cards[spot] = card._replace(colour=colour, rows=rows)
    return Scene(cards, scene.links)
