"""All the drawings of a page. assets/web/page/drawing.js reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..drawing.canvas_data import LOOKS
from ..drawing.layout import Layout, Sketch, lay_out
from ..drawing.levels import Levels, level_picture, split_into_levels
from ..drawing.picture import picture_of, sketch_of
from ..drawing.stencils import Stencils
from ..drawing.view import Side, ViewOptions
from ..facts.graph_facts import block_blocks
from .inspection import Inspection
from .pieces import Pieces


@dataclass(frozen=True)
class _Drawing:
    sides: Sequence[Side]
    facts: Sequence[int]  # a piece for each side
    scopes: dict[str, Levels]


class Atlas:
    """It collects drawings, and lays them all out at the end."""

    def __init__(self) -> None:
        self.pieces = Pieces()
        self._drawings: list[_Drawing] = []
        self._stencils = Stencils()

    def add(self, sides: Sequence[Side], inspection: Inspection, options: ViewOptions) -> int:
        """A model or a diff, with each of its subgraphs and functions. Returns its number."""
        twins = {own for side in sides for own in side.scope_twins.values()}
        keys = dict.fromkeys(sides[0].index.scopes)
        keys |= {key: None for side in sides for key in side.index.scopes if key not in twins}
        scopes = {key: split_into_levels(sides, replace(options, scope=key)) for key in keys}
        self._drawings.append(_Drawing(sides, [inspection.of(side) for side in sides], scopes))
        return len(self._drawings) - 1

    def packed(self, **contents: Any) -> str:
        scopes = [levels for drawing in self._drawings for levels in drawing.scopes.values()]
        layouts = iter(lay_out([sketch for levels in scopes for sketch in _sketches(levels)]))
        drawings = [self._drawing(drawing, layouts) for drawing in self._drawings]
        looks = {**LOOKS, "stencils": self._stencils.all}
        return self.pieces.packed({**contents, "drawings": drawings, "looks": looks})

    def _drawing(self, drawing: _Drawing, layouts: Iterator[Layout]) -> int:
        # Whatever a model names goes in pairs, since a script's objects have keys of their own.
        return self.pieces.add(
            {
                "title": " → ".join(side.title for side in drawing.sides),
                "sides": [
                    {"facts": facts, "changes": list(side.changes.items())}
                    for side, facts in zip(drawing.sides, drawing.facts, strict=True)
                ],
                "twins": [(own, key) for key, own in drawing.sides[-1].scope_twins.items()],
                "scopes": [
                    (key, self._scope(drawing.sides, key, levels, layouts))
                    for key, levels in drawing.scopes.items()
                ],
            }
        )

    def _scope(
        self, sides: Sequence[Side], key: str, levels: Levels, layouts: Iterator[Layout]
    ) -> int:
        """Takes the layouts in the order of `_sketches`."""
        add, used = self.pieces.add, self._stencils
        pictures = [
            (block, add(level_picture(block, level, next(layouts), used)))
            for block, level in levels.by_block.items()
        ]
        flat = None
        if levels.flat is not None:
            flat = add({**picture_of([""], [levels.flat], next(layouts), used), "stencils": []})
        index = next(side.index for side in sides if key in side.index.scopes)
        scope = {
            "trail": [(outer.key, outer.title) for outer in index.trail(key)],
            "opened": sorted(levels.opened),
            "flat": flat,
            "levels": pictures,
            "about": self._about_blocks(sides, levels),
        }
        return add(scope)

    def _about_blocks(self, sides: Sequence[Side], levels: Levels) -> list[tuple[str, int]]:
        """Each as the last side that has it."""
        cards = (card for level in levels.by_block.values() for card in level.cards.values())
        about = {}
        for card in (card for card in cards if card.kind == "block"):
            for side in sides:
                if nodes := [node for node in card.nodes if node in side.index.nodes]:
                    about[card.name] = side, nodes
        return [
            (block, self.pieces.add(block_blocks(side, block, nodes)))
            for block, (side, nodes) in about.items()
        ]


def _sketches(levels: Levels) -> list[Sketch]:
    flat = [] if levels.flat is None else [sketch_of([levels.flat], {})]
    return [*(level.sketch() for level in levels.by_block.values()), *flat]
