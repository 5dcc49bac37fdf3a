"""The two sides of a diff as one scene, with what was removed and what was added in place."""

from collections import Counter
from itertools import chain

from .grouping import block_rows
from .overlay import all_spots, find_bypasses
from .ranking import Edge
from .scene import Card, Link, Row, Scene
from .style import CHANGE_SIGNS

_BORDERS = ("input", "output", "capture")


def merge(before: Scene, after: Scene) -> Scene:
    cards = {
        spot: merged_card(before.cards.get(spot), after.cards.get(spot))
        for spot in all_spots([before, after])
    }
    return Scene(cards, _merged_links(before, after))


def merged_card(old: Card | None, new: Card | None) -> Card:
    if old is None or new is None:
        only, side, change = (old, 0, "removed") if old else (new, 1, "added")
        assert only is not None
        return only._replace(sides=(side,), change=change if only.kind in _BORDERS else only.change)
    card = new._replace(
        sides=(0, 1),
        label=_from_to(old.label, new.label),
        nodes=tuple(dict.fromkeys(new.nodes + old.nodes)),
        # A view names its scope as the first side does.
        enters=old.enters or new.enters,
        doors={**new.doors, **old.doors},
    )
    if new.kind == "block" and new.nodes:
        tally = Counter(old.tally) | Counter(new.tally)
        rows = block_rows(len(old.nodes), len(new.nodes), new.parameters, tally)
        return card._replace(rows=rows, change="altered" if tally else "")
    if new.kind in ("gap", "block"):
        return card
    if new.kind == "node":
        rows = (new.rows[0], *_merged_rows(old.rows[1:], new.rows[1:]))  # the first is its name
        return card._replace(title=_from_to(old.title, new.title), rows=rows)
    if old.title != new.title:
        card = card._replace(title=_from_to(old.title, new.title), change="altered")
    types = (" ".join(name for name, _ in each.rows) for each in (old, new))
    return card._replace(rows=((text, ""),) if (text := _from_to(*types)) else ())


def _merged_rows(old: tuple[Row, ...], new: tuple[Row, ...]) -> list[Row]:
    """As the lines of a text diff, with an input's old and new constant next to each other."""

    def signed(row: Row, change: str) -> Row:
        return f"{CHANGE_SIGNS[change]} {row[0]}", row[1]

    rows = []
    for role in dict.fromkeys(role for role, _ in old + new):
        rows += [signed(row, "removed") for row in old if row[0] == role and row not in new]
        rows += [row if row in old else signed(row, "added") for row in new if row[0] == role]
    return rows


def _merged_links(before: Scene, after: Scene) -> list[Link]:
    skipped, spliced = _splices(before, after)
    old_edges, new_edges = ({link.edge for link in scene.links} for scene in (before, after))
    links = [link for link in after.links if link.edge in old_edges]
    for scene, others, change in ((before, new_edges, "removed"), (after, old_edges, "added")):
        links += [
            link if link.edge in spliced else link._replace(change=change)
            for link in scene.links
            if link.edge not in others and link.edge not in skipped
        ]
    return links


def _splices(before: Scene, after: Scene) -> tuple[set[Edge], set[Edge]]:
    """Where a plain chain was cut out of an edge or put into it: that edge, and the chain's.

    Conv -> BatchNormalization -> Relu reads best as one line through a removed card.
    """
    edges = {link.edge for link in chain(before.links, after.links)}
    ends = Counter(chain.from_iterable(edges))
    chains = {
        edge: path
        for edge, path in find_bypasses([before, after]).items()
        if all(ends[spot] == 2 for spot, _ in path[1:])
    }
    return set(chains), set(chain.from_iterable(chains.values()))


def _from_to(old: str, new: str) -> str:
    return " → ".join(dict.fromkeys(filter(None, [old, new])))
