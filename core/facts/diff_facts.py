"""The inspector's account of the diff of two models."""

from typing import NamedTuple

from ..diff.model_diff import ModelDiff
from ..diff.primes import PRIME
from ..diff.regions import Group, Region
from . import panel
from .panel import Block, link

_MOST_TEXT = 200_000  # characters
_MOST_GROUPS = 100
_PRIMES = f"A {PRIME} marks a name of the second model that the first has for something else."


class Place(NamedTuple):
    """One of the changes through which a reader steps."""

    group: Group
    region: Region

    @property
    def nodes(self) -> list[str]:
        return [*self.region.before, *self.region.after]

    def sentence(self, diff: ModelDiff) -> str:
        changes = diff.changes_by_node
        details = [str(changes[node]) for node in self.region.after if node in changes]
        return "; ".join([self.group.title, *details[:3]])


def places_of(diff: ModelDiff) -> list[Place]:
    return [Place(group, region) for group in diff.groups for region in group.regions]


def no_places(diff: ModelDiff) -> str:
    return f"{diff.headline}." if diff.is_empty else "No node differs."


def summary_blocks(diff: ModelDiff) -> list[Block]:
    blocks = [panel.title(diff.headline, diff.counts)]
    blocks += [panel.text(sentence) for sentence in (*diff.opsets, *diff.interface)]
    blocks += [panel.text(sentence, tone="warn") for sentence in diff.unchecked]
    rows, number = [], 1
    for group in diff.groups:
        rows.append((f"{group.count} ×", link(group.title, "go", change=number)))
        number += len(group.regions)
    return blocks + panel.facts(rows[:_MOST_GROUPS])


def text_blocks(text: str, has_primes: bool) -> list[Block]:
    blocks = [panel.text(_PRIMES, tone="muted")] if has_primes else []
    if text:
        blocks += [panel.heading("As text"), panel.code(text[:_MOST_TEXT], diff=True)]
    if len(text) > _MOST_TEXT:
        blocks.append(panel.text("The rest is left out. `passlens diff` prints all.", tone="muted"))
    return blocks


def change_blocks(diff: ModelDiff, node: str) -> list[Block]:
    change = diff.changes_by_node.get(node)
    return [panel.text(str(detail), tone="warn") for detail in change.details] if change else []
