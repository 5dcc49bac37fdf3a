"""What to draw: one model or two side by side, and which parts of them are open or hidden."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import onnx_ir as ir

from ..model.scopes import MAIN, ModelIndex
from ..shapes import BoundShapes
from .blocks import Paths, all_blocks, find_blocks, module_path, outermost_closed, overview
from .grouping import far_from, fold
from .labels import shape_label
from .overlay import all_edges, all_slots
from .scene import Scene, build_scene, slot_of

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
    twins: Mapping[str, str] = field(default_factory=dict)  # own slot -> the other side's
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
    slots, edges = all_slots(scenes), all_edges(scenes)
    paths = _block_paths(sides, scenes, slots)
    cards = [(slot, card) for scene in scenes for slot, card in scene.cards.items()]
    blocks = {card.name: paths[slot] for slot, card in cards if slot in paths}

    groups: dict[str, str] = {}
    if focus := [slot for slot, card in cards if options.around in card.nodes]:
        groups = far_from(focus, slots, edges, _NEAR_THE_FOCUS)
    elif options.changes_only and (changed := [slot for slot, card in cards if card.change]):
        groups = far_from(changed, slots, edges, _NEAR_A_CHANGE)
    shown = {slot: path for slot, path in paths.items() if slot not in groups}
    opened = _open_blocks(shown, options, blocks)
    frames: Paths = {}
    for slot, path in shown.items():
        if (block := outermost_closed(path, opened)) is not None:
            groups[slot] = slot_of("block", block)
            path = path[: path.index(block)]
        frames[groups.get(slot, slot)] = path
    scenes = [_painted(fold(scene, groups), paint) for scene in scenes]
    # Frames around every module of a flat graph would only be clutter.
    everything_is_open = not any(slot.startswith("block:") for slot in frames)
    return View(sides, scenes, {} if everything_is_open else frames, blocks)


def _block_paths(sides: Sequence[Side], scenes: Sequence[Scene], slots: Sequence[str]) -> Paths:
    nodes = {
        slot: side.index.nodes[card.name]
        for side, scene in reversed(list(zip(sides, scenes, strict=True)))
        for slot, card in scene.cards.items()
        if card.kind == "node"
    }
    modules = {slot: module_path(nodes[slot]) for slot in slots if slot in nodes}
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
    for slot, card in cards.items():
        if card.kind in ("node", "block") and (coat := paint(card.nodes)) is not None:
            colour, note = coat
            rows = (*card.rows, ("", note)) if note else card.rows
            cards[slot] = replace(card, colour=colour, rows=rows)
    return Scene(cards, scene.links)
