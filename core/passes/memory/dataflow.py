"""A graph as the search for an order sees it: numbered nodes, and the bytes between them.

It counts live bytes as `shapes/bounds/memory.py` does, but for any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple


class Tensor(NamedTuple):
    size: int
    maker: int | None  # None if it is there from the start
    readers: list[int]
    kept: bool  # to the end

    @property
    def is_unused(self) -> bool:
        """It is then live while its maker runs, or while the first node does."""
        return not (self.readers or self.kept)


@dataclass(frozen=True)
class Dataflow:
    """The nodes' own numbers are a valid order."""

    before: list[list[int]]  # for each node, those that must have run
    scratch: list[int]  # for each node, the bytes that its bodies need while it runs
    tensors: list[Tensor]
    idle: int = 0  # bytes that are live throughout, and that no node here touches

    def __len__(self) -> int:
        return len(self.before)

    @cached_property
    def after(self) -> list[list[int]]:
        after: list[list[int]] = [[] for _ in self.before]
        for node, earlier in enumerate(self.before):
            for other in earlier:
                after[other].append(node)
        return after

    @cached_property
    def touched(self) -> list[list[int]]:
        """For each node, the positions in `tensors` of those that it reads or makes."""
        touched: list[list[int]] = [[] for _ in self.before]
        for number, (_, maker, readers, _) in enumerate(self.tensors):
            for node in readers if maker is None else (maker, *readers):
                touched[node].append(number)
        return touched

    def live(self, order: Sequence[int]) -> list[int]:
        """The bytes that are live at each step."""
        step_of = {node: step for step, node in enumerate(order)}
        changes = [self.idle] + [0] * len(order)
        for size, maker, readers, kept in self.tensors:
            first = 0 if maker is None else step_of[maker]
            changes[first] += size
            if not kept:
                changes[max(map(step_of.__getitem__, readers), default=first) + 1] -= size
        totals = zip(order, accumulate(changes), strict=False)
        return [total + self.scratch[node] for node, total in totals]

    def least_at(self, node: int) -> int:
        """The bytes that are live while this node runs, in any order."""
        earlier, later = _reached(node, self.before), _reached(node, self.after)
        return sum(
            size
            for size, maker, readers, kept in self.tensors
            if maker is None or maker in earlier
            if kept or maker == node or not later.isdisjoint(readers)
        ) + (self.idle + self.scratch[node])

    def sections(self) -> list[range]:
        """The stretches that no order mixes. Each ends at a node that runs at a fixed step."""
        count = len(self)
        next_user = [min(later, default=count) for later in self.after]
        last_needed = [max(earlier, default=-1) for earlier in self.before]
        reach = [0, *accumulate(next_user, max)]
        roots = [*accumulate(reversed(last_needed), min, initial=count)][::-1]
        cuts = [node for node in range(count) if reach[node] <= node <= roots[node + 1]]
        borders = sorted({0, *(node + 1 for node in cuts), count})
        return [range(start, end) for start, end in pairwise(borders)]


def _reached(start: int, links: list[list[int]]) -> set[int]:
    reached, waiting = {start}, [start]
    while waiting:
        new = set(links[waiting.pop()]) - reached
        reached |= new
        waiting += new
    return reached


class Order:
    """One order of a dataflow, of which a stretch can be changed at a cost that is only its own."""

    def __init__(self, flow: Dataflow, nodes: Sequence[int]) -> None:
        self.flow, self.nodes, self.live = flow, list(nodes), flow.live(nodes)
        self._last_use = {t: step for step, node in enumerate(nodes) for t in flow.touched[node]}
        self._unused_inputs = [t for t in flow.tensors if t.maker is None and t.is_unused]

    @property
    def peak(self) -> int:
        return max(self.live)

    def stretch(self, steps: range) -> Dataflow:
        """Those steps alone, numbered from 0. What is live around them is the same in any order."""
        flow = self.flow
        number = {self.nodes[step]: step - steps.start for step in steps}
        tensors: dict[int, Tensor] = {}
        for node, own in number.items():
            for t in flow.touched[node]:
                size, maker, _, kept = flow.tensors[t]
                if t not in tensors:
                    stays = kept or self._last_use[t] >= steps.stop
                    tensors[t] = Tensor(size, own if maker == node else None, [], stays)
                if maker != node:
                    tensors[t].readers.append(own)
        part = Dataflow(
            [[number[other] for other in flow.before[node] if other in number] for node in number],
            [flow.scratch[node] for node in number],
            [*tensors.values(), *(self._unused_inputs if steps.start == 0 else ())],
        )
        return replace(part, idle=self.live[steps.start] - part.live(range(len(part)))[0])

    def rearrange(self, steps: range, part: Dataflow, order: Sequence[int]) -> None:
        """`part` is the stretch of these steps, and `order` is of its nodes."""
        self.nodes[steps.start : steps.stop] = [self.nodes[steps[node]] for node in order]
        self.live[steps.start : steps.stop] = part.live(order)
        for step in steps:
            for t in self.flow.touched[self.nodes[step]]:
                if self._last_use[t] < steps.stop:
                    self._last_use[t] = step
