"""Changes that belong together, such as a Conv's new weights and the loss of its normalisation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from .differences import Detail, Differences
from .matching import Matching
from .outline import Edge, Item

_LONGEST_CHAIN = 6


@dataclass(frozen=True)
class Region:
    """Neighbouring changes that read as one rewrite."""

    before: tuple[str, ...]  # ids in a, removed or changed
    after: tuple[str, ...]  # ids in b, added or changed


@dataclass(frozen=True)
class Group:
    """Regions that are the same rewrite."""

    title: str  # "Conv+BatchNormalization → Conv"
    regions: tuple[Region, ...]

    @property
    def count(self) -> int:
        return len(self.regions)

    def __str__(self) -> str:
        return f"{self.count:,} × {self.title}"


def group_changes(
    matching: Matching, differences: Differences, changed: Mapping[Item, tuple[Detail, ...]]
) -> tuple[Group, ...]:
    """The most frequent first. `changed` is keyed by the items of a."""
    twin = matching.twin
    olds = [i for i in matching.a.items if i.node is not None and (i in changed or i not in twin)]
    news = [
        i for i in matching.b.items if i.node is not None and (i not in twin or twin[i] in changed)
    ]
    if not olds and not news:
        return ()
    joined = _components([*olds, *news], _links(matching, differences, changed))
    members: dict[Item, tuple[list[Item], list[Item]]] = {}
    for side, items in enumerate((olds, news)):
        for item in items:
            members.setdefault(joined[item], ([], []))[side].append(item)
    # The order of a region's nodes may be chance, so only their number tells groups apart.
    alike: dict[str, tuple[str, list[Region]]] = {}
    for before, after in members.values():
        key = _title(sorted(before, key=_operator), sorted(after, key=_operator), changed)
        region = Region(tuple(i.name for i in before), tuple(i.name for i in after))
        alike.setdefault(key, (_title(before, after, changed), []))[1].append(region)
    groups = (Group(title, tuple(regions)) for title, regions in alike.values())
    return tuple(sorted(groups, key=lambda group: -group.count))


def _components(items: list[Item], links: Iterable[tuple[Item, Item]]) -> dict[Item, Item]:
    """For each item, the first that links join it to. Importing networkx outlasts most diffs."""
    neighbours = defaultdict(list)
    for left, right in links:
        neighbours[left].append(right)
        neighbours[right].append(left)
    first_of: dict[Item, Item] = {}
    for first in items:
        pending = [first]
        while pending:
            if (item := pending.pop()) not in first_of:
                first_of[item] = first
                pending += neighbours[item]
    return first_of


def counterparts(matching: Matching) -> Iterator[tuple[Edge, Edge]]:
    """Tensors of a and b that play the same part, where a node was removed or added to make one."""
    twin = matching.twin
    if matching.names_agree:
        named = {
            (i.scope, v.name): Edge(i, n)
            for i in _unmatched(matching.a.items, twin)
            for n, v in enumerate(i.values)
            if v.name
        }
        for item in _unmatched(matching.b.items, twin):
            for output, value in enumerate(item.values):
                if (before := named.get((item.scope, value.name or ""))) is not None:
                    yield before, Edge(item, output)
    for old in (item for item in matching.a.items if item in twin):
        for port, before in old.edges:
            after = twin[old].operands.get(port)
            if isinstance(after, Edge) and not (before.item in twin and after.item in twin):
                yield before, after


def _unmatched(items: list[Item], twin: Mapping[Item, Item]) -> list[Item]:
    return [item for item in items if item.node is not None and item not in twin]


def _links(
    matching: Matching, differences: Differences, changed: Mapping[Item, tuple[Detail, ...]]
) -> Iterator[tuple[Item, Item]]:
    twin = matching.twin
    gone_or_new = set(_unmatched(matching.a.items, twin) + _unmatched(matching.b.items, twin))
    altered = {item for old in changed if old.node is not None for item in (old, twin[old])}
    ends: set[Edge] = set()  # where one region stops, though the next may begin at once
    for before, after in counterparts(matching):
        if before.item in gone_or_new and after.item in gone_or_new:
            ends.update((before, after))
            yield before.item, after.item
    for item in (*matching.a.items, *matching.b.items):
        if item in gone_or_new:
            for _, edge in item.edges:
                if edge not in ends and (edge.item in gone_or_new or edge.item in altered):
                    yield item, edge.item
    for old in altered.intersection(changed):
        yield old, twin[old]
        for item in (old, twin[old]):
            for port, edge in item.edges:
                if edge.item in gone_or_new and differences.at_port(old, twin[old], port):
                    yield item, edge.item


def _operator(item: Item) -> str:
    return item.operator


def _title(
    before: list[Item], after: list[Item], changed: Mapping[Item, tuple[Detail, ...]]
) -> str:
    if not after:
        return f"{_chain(before)} removed"
    if not before:
        return f"{_chain(after)} added"
    if len(before) == len(after) == 1 and before[0].operator == after[0].operator:
        kinds = dict.fromkeys(detail.kind for detail in changed.get(before[0], ()))
        return f"{before[0].operator}: {', '.join(kinds) or 'replaced'}"
    return f"{_chain(before)} → {_chain(after)}"


def _chain(items: list[Item]) -> str:
    if len(items) <= _LONGEST_CHAIN:
        return "+".join(map(_operator, items))
    counts = Counter(map(_operator, items)).most_common()
    parts = [f"{count} {name}" for name, count in counts[:3]] + ["…"] * (len(counts) > 3)
    return f"{len(items):,} nodes ({', '.join(parts)})"
