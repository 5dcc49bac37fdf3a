"""Which node of one model is which node of another, judged by structure.

Nodes whose signatures are unique in both models are paired first. From each pair the matching then
spreads to its neighbours, always by the surest means that still has something to offer. Each means
looks at each pair once, so the time grows linearly.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial

from .outline import Edge, Item, Outline
from .signatures import Signature, sign

Pair = tuple[Item, Item]
Key = Callable[[Signature], Hashable]

# From the most telling to the least.
_EXACT_KEYS: tuple[Key, ...] = (
    lambda s: (s.upstream, s.downstream),
    lambda s: s.upstream,
    lambda s: s.downstream,
)
_LOOSE_KEYS: tuple[Key, ...] = (
    lambda s: (s.exact, s.rough_downstream),
    lambda s: s.exact,
    lambda s: (s.weight_shape, s.rough_downstream),
    lambda s: s.weight_shape,
    lambda s: s.settings,
    lambda s: (s.operator, s.rough_downstream),
    lambda s: s.operator,
)
# Names break ties only between models in which this share of the sure pairs agree on them.
_NAMES_AGREE = 0.8
# How many unmatched nodes to look through for the other side of a rewritten region.
_GAP_SIZE = 12


class Matching:
    """`borders` pairs the inputs and outputs of the main graphs and functions."""

    def __init__(self, a: Outline, b: Outline, borders: list[Pair]) -> None:
        self.a, self.b = a, b
        self.twin: dict[Item, Item] = {}  # in both directions
        marks = {item: index for index, pair in enumerate(borders) for item in pair}
        prints: dict[int, Hashable] = {}
        self.signatures = sign(a, marks, prints) | sign(b, marks, prints)
        self._means: list[Callable[[Item, Item], Iterator[Pair]]] = [
            partial(self._sources, key=lambda s: s.exact),
            partial(self._readers, keys=(*_EXACT_KEYS, *_LOOSE_KEYS[:2])),
            partial(self._sources, key=lambda s: s.operator),
            partial(self._readers, keys=_LOOSE_KEYS),
            self._swapped_sources,
            partial(self._readers, keys=(*_EXACT_KEYS, *_LOOSE_KEYS), break_ties=True),
            self._swapped_dead_ends,
            partial(self._across_gap, neighbours=_readers_of, key=_landmark),
            partial(self._across_gap, neighbours=_sources_of, key=_landmark),
            partial(self._across_gap, neighbours=_readers_of, key=lambda s: s.operator),
        ]
        self._pairs: list[Pair] = []
        self._visited = [0] * len(self._means)  # how many of the pairs each means has begun on
        self._offers: list[Iterator[Pair]] = [iter(()) for _ in self._means]
        for pair in borders:
            self._pair(*pair)
        self.names_agree = self._anchor()
        self._spread()
        self._pair_islands()

    def _anchor(self) -> bool:
        """Pair what is beyond doubt. Returns whether names are worth heeding."""
        for key in (*_EXACT_KEYS, lambda s: s.exact if s.has_weights else None):
            for pair in self._alike(self.a.items, self.b.items, key):
                self._pair(*pair)
        agree = [old.name == new.name for old, new in self._pairs if old.node is not None]
        names_agree = sum(agree) >= _NAMES_AGREE * len(agree)
        if names_agree:
            named = {item.name: item for item in self._free(self.b.items)}
            for old in self._free(self.a.items):
                if (new := named.get(old.name)) and self._same(old, new, lambda s: s.operator):
                    self._pair(old, new)
        return names_agree

    def _spread(self) -> None:
        level = 0
        while level < len(self._means):
            if (pair := next(self._offers[level], None)) is not None:
                level = 0 if self._pair(*pair) else level
            elif self._visited[level] < len(self._pairs):
                self._offers[level] = self._means[level](*self._pairs[self._visited[level]])
                self._visited[level] += 1
            else:
                level += 1

    def _pair_islands(self) -> None:
        """What no path from a pair has reached. Readers go first: they settle their sources."""
        for key in (*_EXACT_KEYS[:2], lambda s: (s.rough_upstream, s.rough_downstream)):
            for pair in self._alike(self.a.items[::-1], self.b.items[::-1], key, break_ties=True):
                if self._pair(*pair):
                    self._spread()

    def _pair(self, old: Item, new: Item) -> bool:
        if old in self.twin or new in self.twin:
            return False
        self.twin[old], self.twin[new] = new, old
        self._pairs.append((old, new))
        for port, edge in old.edges:
            other = new.operands.get(port)
            if port[0].endswith(" input") and isinstance(other, Edge):
                self._pair(edge.item, other.item)  # a subgraph's inputs go with its node
        return True

    def _free(self, items: Iterable[Item]) -> list[Item]:
        return [i for i in dict.fromkeys(items) if i.node is not None and i not in self.twin]

    def _same(self, old: Item, new: Item, key: Key) -> bool:
        return key(self.signatures[old]) == key(self.signatures[new])

    def _alike(
        self, olds: Iterable[Item], news: Iterable[Item], key: Key, break_ties: bool = False
    ) -> Iterator[Pair]:
        """The free items that share a key with just one other, or with `break_ties` with any."""
        groups: defaultdict[Hashable, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
        for side, items in enumerate((olds, news)):
            for item in self._free(items):
                groups[key(self.signatures[item])][side].append(item)
        groups.pop(None, None)
        for left, right in groups.values():
            if len(left) == len(right) == 1:
                yield left[0], right[0]
            elif break_ties:
                yield from self._in_turn(left, right)

    def _in_turn(self, olds: list[Item], news: list[Item]) -> Iterator[Pair]:
        """Each pair may settle some of the later ones, so those are checked only when reached."""
        named = {new.name: new for new in news}
        yield from ((old, named[old.name]) for old in olds if old.name in named)
        remaining = (new for new in news if new not in self.twin)
        for old in olds:
            if old not in self.twin and (new := next(remaining, None)) is not None:
                yield old, new

    def _free_sources(self, old: Item, new: Item) -> Iterator[Pair]:
        for port, edge in old.edges:
            other = new.operands.get(port)
            if isinstance(other, Edge) and len(self._free([edge.item, other.item])) == 2:
                yield edge.item, other.item

    def _sources(self, old: Item, new: Item, key: Key) -> Iterator[Pair]:
        return (pair for pair in self._free_sources(old, new) if self._same(*pair, key))

    def _readers(
        self, old: Item, new: Item, keys: tuple[Key, ...], break_ties: bool = False
    ) -> Iterator[Pair]:
        for olds, news in self._readers_by_port(old, new):
            for key in keys:
                yield from self._alike(olds, news, key, break_ties)

    def _readers_by_port(self, old: Item, new: Item) -> list[tuple[list[Item], list[Item]]]:
        groups: dict[Hashable, tuple[list[Item], list[Item]]] = {}
        for side, item in enumerate((old, new)):
            for output, port, reader in item.readers:
                if reader not in self.twin:
                    groups.setdefault((output, port), ([], []))[side].append(reader)
        return [group for group in groups.values() if all(group)]

    def _swapped_sources(self, old: Item, new: Item) -> Iterator[Pair]:
        """Another operator between the same neighbours counts as one changed node."""
        return (pair for pair in self._free_sources(old, new) if self._read_the_same(*pair))

    def _swapped_dead_ends(self, old: Item, new: Item) -> Iterator[Pair]:
        for group in self._readers_by_port(old, new):
            olds, news = ([i for i in self._free(side) if not i.readers] for side in group)
            if len(olds) == len(news) == 1 and self._read_the_same(olds[0], news[0]):
                yield olds[0], news[0]

    def _read_the_same(self, old: Item, new: Item) -> bool:
        if old.scope != new.scope or len(old.edges) != len(new.edges):
            return False
        return all(
            self.twin.get(left.item) is right.item
            or self._same(left.item, right.item, lambda s: s.rough_upstream)
            for (_, left), (_, right) in zip(old.edges, new.edges, strict=True)
        )

    def _across_gap(
        self, old: Item, new: Item, neighbours: Callable[[Item], list[Item]], key: Key
    ) -> Iterator[Pair]:
        """Look past what was removed or added, such as the BatchNormalization before a Relu."""
        # Each pair closes a part of the gap, so look again rather than take the second best.
        while olds := self._nearby(old, neighbours):
            news = self._nearby(new, neighbours)
            distances = {
                (left, right): olds[left] + news[right]
                for left in olds
                for right in news
                if self._same(left, right, key) and len(left.edges) == len(right.edges)
            }
            if not distances:
                return
            yield min(distances, key=distances.__getitem__)

    def _nearby(self, start: Item, neighbours: Callable[[Item], list[Item]]) -> dict[Item, int]:
        """Free items that are reached through free items, with their distance."""
        distances: dict[Item, int] = {}
        pending = deque([start])
        while pending and len(distances) < _GAP_SIZE:
            item = pending.popleft()
            for other in self._free(neighbours(item))[:_GAP_SIZE]:
                if other not in distances:
                    distances[other] = distances.get(item, 0) + 1
                    pending.append(other)
        return distances


def _landmark(signature: Signature) -> int:
    """A weight keeps its shape when a pass folds something into it. A lone factor tells nothing."""
    return signature.weight_shape if signature.has_weights else signature.exact


def _readers_of(item: Item) -> list[Item]:
    return [reader for _, _, reader in item.readers[: 4 * _GAP_SIZE]]


def _sources_of(item: Item) -> list[Item]:
    return [edge.item for _, edge in item.edges[: 4 * _GAP_SIZE]]
