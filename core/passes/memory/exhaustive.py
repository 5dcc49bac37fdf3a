"""The best order of a small dataflow.

What is live between two steps depends on which nodes have run, and not on their order. So the
search visits sets of nodes, each once, which are far fewer than the orders.
"""

from dataclasses import dataclass
from typing import NamedTuple

from .dataflow import Dataflow

MOST_NODES = 512  # a set is the bits of an integer, and each node is a level of recursion


@dataclass
class Effort:
    """How many more times a node may be tried. Counting these, not seconds, gives one answer."""

    left: int


class Searched(NamedTuple):
    order: list[int] | None  # None if it found none better than the nodes' own
    is_complete: bool  # no order is better, or else the peak is down to what was enough


class _OutOfEffortError(Exception):
    pass


def search(flow: Dataflow, enough: int, effort: Effort, most_tries: int) -> Searched:
    """Look for ever lower peaks, until one is at most `enough`."""
    allowed = min(effort.left, most_tries)
    walk, best, is_complete = _Walk(flow, allowed), None, True
    try:
        while (peak := max(flow.live(best or range(len(flow))))) > enough:
            if (order := walk.order_below(peak)) is None:
                break
            best = order
    except _OutOfEffortError:
        is_complete = False
    effort.left -= allowed - walk.tries_left
    return Searched(best, is_complete)


class _Walk:
    """Depth first, and in the nodes' own order where that fits, so that few of them move."""

    def __init__(self, flow: Dataflow, tries: int) -> None:
        self.tries_left = tries
        self._after = flow.after
        self._before = [_bits(earlier) for earlier in flow.before]
        self._needs = list(flow.scratch)  # while the node runs, beyond what was live
        self._leaves = [0] * len(flow)  # of that, what outlives it
        self._may_free: list[list[tuple[int, int]]] = [[] for _ in flow.before]  # size, readers
        self._given, self._unused = flow.idle, 0
        for tensor in flow.tensors:
            size, maker, readers, kept = tensor
            lasting = 0 if tensor.is_unused else size
            if maker is None:
                self._given += lasting
                self._unused += size - lasting
            else:
                self._needs[maker] += size
                self._leaves[maker] += lasting
            for reader in () if kept else readers:
                self._may_free[reader].append((size, _bits(readers)))
        self._limit = 0
        self._dead_ends: set[int] = set()  # which they stay, since the limit only falls

    def order_below(self, limit: int) -> list[int] | None:
        self._limit = limit
        ready = [node for node, earlier in enumerate(self._before) if not earlier]
        backwards = self._finish(0, self._given, ready)
        return backwards and backwards[::-1]

    def _finish(self, done: int, live: int, ready: list[int]) -> list[int] | None:
        """The remaining nodes, the last first."""
        if not ready:
            return []
        self.tries_left -= len(ready)
        if self.tries_left < 0:
            raise _OutOfEffortError
        for node, now, growth in self._moves(done, live, ready):
            if now not in self._dead_ends:
                waiting = [other for other in ready if other != node]
                waiting += (other for other in self._after[node] if not self._before[other] & ~now)
                if (rest := self._finish(now, live + growth, sorted(waiting))) is not None:
                    return [*rest, node]
        self._dead_ends.add(done)
        return None

    def _moves(self, done: int, live: int, ready: list[int]) -> list[tuple[int, int, int]]:
        """Each node that fits, with the set that has then run and the change in live bytes."""
        room, moves = self._limit - live - (0 if done else self._unused), []
        for node in ready:
            if self._needs[node] < room:
                now, growth = done | 1 << node, self._leaves[node]
                for size, readers in self._may_free[node]:
                    if not readers & ~now:
                        growth -= size
                if (
                    growth <= 0
                ):  # running it now raises no later step, so nothing else need be tried
                    return [(node, now, growth)]
                moves.append((node, now, growth))
        return moves


def _bits(nodes: list[int]) -> int:
    return sum(1 << node for node in nodes)
