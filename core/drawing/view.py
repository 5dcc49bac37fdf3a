"""What to draw: one model or two side by side, and which parts of them are open or hidden."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import onnx_ir as ir

from ..model.scopes import MAIN, ModelIndex
from ..shapes import BoundShapes
from ..shapes.bounds.labels import shape_label
from .blocks import Paths, all_blocks, find_blocks, module_path, outermost_closed, overview
from .grouping import far_from, fold
from .overlay import all_edges, all_spots
from .scene import Scene, build_scene, spot_of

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

    def label(self, value: ir.Value) -> str:
        return shape_label(self.bound[value])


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


@dataclass(frozen=True)
class View:
    sides: Sequence[Side]
    scenes: Sequence[Scene]
    frames: Paths  # the open blocks around each card
    blocks: Paths  # all blocks around each node, by its id


def build_view(sides: Sequence[Side], options: ViewOptions, paint: Paint | None = None) -> View:
    scenes = [
        build_scene(
            side.index,
            side.scope_twins.get(options.scope, options.scope),
            side.label,
            side.changes,
            side.twins,
            options.hide_shape_arithmetic,
            options.quant_badges,
        )
        for side in sides
    ]
    spots, edges = all_spots(scenes), all_edges(scenes)
    paths = _block_paths(sides, scenes, spots)
    cards = [(spot, card) for scene in scenes for spot, card in scene.cards.items()]
    blocks = {card.name: paths[spot] for spot, card in cards if spot in paths}

    groups: dict[str, str] = {}
    if focus := [spot for spot, card in cards if options.around in card.nodes]:
        groups = far_from(focus, spots, edges, _NEAR_THE_FOCUS)
    elif options.changes_only and (changed := [spot for spot, card in cards if card.change]):
        groups = far_from(changed, spots, edges, _NEAR_A_CHANGE)
    shown = {spot: path for spot, path in paths.items() if spot not in groups}
    opened = _open_blocks(shown, options, blocks)
    frames: Paths = {}
    for spot, path in shown.items():
        if (block := outermost_closed(path, opened)) is not None:
            groups[spot] = spot_of("block", block)
            path = path[: path.index(block)]
        frames[groups.get(spot, spot)] = path
    scenes = [_painted(fold(scene, groups), paint) for scene in scenes]
    # Frames around every module of a flat graph would only be clutter.
    everything_is_open = not any(spot.startswith("block:") for spot in frames)
    return View(sides, scenes, {} if everything_is_open else frames, blocks)


def _block_paths(sides: Sequence[Side], scenes: Sequence[Scene], spots: Sequence[str]) -> Paths:
    nodes = {
        spot: side.index.nodes[card.name]
        for side, scene in reversed(list(zip(sides, scenes, strict=True)))
        for spot, card in scene.cards.items()
        if card.kind == "node"
    }
    modules = {spot: module_path(nodes[spot]) for spot in spots if spot in nodes}
    return find_blocks(modules, all_edges(scenes))


def _open_blocks(paths: Paths, options: ViewOptions, blocks: Paths) -> set[str]:
    if options.blocks == "overview":
        opened = overview(paths)
    else:
        opened = all_blocks(paths.values()) if options.blocks == "open" else set()
    opened |= all_blocks(blocks.get(node, ()) for node in options.reveal)
    return (opened | options.opened) - options.closed


def _painted(scene: Scene, paint: Paint | None) -> Scene:
    if paint is None:
        return scene
    cards = dict(scene.cards)
    for spot, card in cards.items():
        if card.kind in ("node", "block") and (coat := paint(card.nodes)) is not None:
            colour, note = coat
            rows = (*card.rows, ("", note)) if note else card.rows
            cards[spot] = replace(card, colour=colour, rows=rows)
    return Scene(cards, scene.links)
