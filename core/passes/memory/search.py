"""An order with a low peak, for a dataflow of any size. The lowest is NP-hard to find."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .dataflow import Dataflow, Order
from .exhaustive import MOST_NODES, Effort, search

_SMALL = 64  # up to so many nodes every byte counts
_NEGLIGIBLE = 0.001  # of the peak, in a larger graph
_TRIES, _TRIES_PER_NODE = 1_500_000, 100
_TRIES_FOR_A_SECTION = 1_000_000  # enough for any 16 nodes
_PROMISING = 1.5  # times the lowest start. A higher one would use up the effort in small steps
_WINDOWS = (8, 16, 32, 64, 128)


class Found(NamedTuple):
    order: list[int]
    least: int  # no order has a lower peak


def find_order(flow: Dataflow) -> Found:
    """It is the nodes' own order, unless another has a lower peak."""
    whole = Order(flow, range(len(flow)))
    effort = Effort(_TRIES + _TRIES_PER_NODE * len(flow))
    slack = 0 if len(flow) <= _SMALL else int(whole.peak * _NEGLIGIBLE)
    sections = [(max(whole.live[steps.start : steps.stop]), steps) for steps in flow.sections()]
    old_peak, peak, least = whole.peak, 0, 0
    for height, steps in sorted(sections, key=lambda section: -section[0]):
        if height <= peak:
            break
        part = whole.stretch(steps)
        best, proven = _order_section(part, peak, slack, effort)
        whole.rearrange(steps, part, best.nodes)
        peak, least = max(peak, best.peak), max(least, proven)
    return Found(whole.nodes if peak < old_peak - slack else list(range(len(flow))), least)


def _order_section(flow: Dataflow, enough: int, slack: int, effort: Effort) -> tuple[Order, int]:
    """The best order found, and a peak that none gets below."""
    best = Order(flow, range(len(flow)))
    least = _least_at_peak(best)
    if best.peak <= least + slack:
        return best, least
    starts = [Order(flow, start) for start in _starting_orders(flow)]
    promising = _PROMISING * min(start.peak for start in starts)
    for order in starts:
        if order.peak > promising or best.peak <= max(enough, least + slack):
            continue
        _lower_peaks(order, max(enough, least), effort)
        least = max(least, _least_at_peak(order))
        best = order if order.peak < best.peak - slack else best
    if best.peak > max(enough, least + slack) and len(flow) <= MOST_NODES:
        steps = range(len(flow))
        part = best.stretch(steps)
        better, is_complete = search(part, max(enough, least), effort, _TRIES_FOR_A_SECTION)
        best.rearrange(steps, part, better or steps)
        least = best.peak if is_complete and best.peak > enough else least
    return best, least


def _least_at_peak(order: Order) -> int:
    return order.flow.least_at(order.nodes[order.live.index(order.peak)])


def _lower_peaks(order: Order, enough: int, effort: Effort) -> None:
    """Search ever wider windows around the highest step, until one step will not come down."""
    highest = [(-live, step) for step, live in enumerate(order.live)]
    heapq.heapify(highest)
    while -highest[0][0] > enough and effort.left > 0:
        height, step = heapq.heappop(highest)
        if -height != order.live[step]:
            continue  # it has been lowered since
        for width in _WINDOWS:
            steps = range(max(step - width // 2, 0), min(step + width // 2, len(order.nodes)))
            part = order.stretch(steps)
            effort.left -= width + len(part.tensors)
            if better := search(part, enough, effort, 4 * width * width).order:
                order.rearrange(steps, part, better)
                break
            if len(steps) == len(order.nodes):
                return
        else:
            return
        for each in steps:
            heapq.heappush(highest, (-order.live[each], each))


def _starting_orders(flow: Dataflow) -> Iterator[Sequence[int]]:
    """A window moves no node far, so the search starts from orders that do."""
    own = range(len(flow))
    yield own
    yield (lazy := _on_demand(flow))
    yield _shrinking_first(flow, own)
    yield _shrinking_first(flow, lazy)


def _on_demand(flow: Dataflow) -> list[int]:
    """Each node runs only when another needs it, and a node's deepest input is made first."""
    depth: list[int] = []
    for earlier in flow.before:
        depth.append(1 + max((depth[node] for node in earlier), default=0))
    order: dict[int, None] = {}
    waiting = [(node, False) for node in reversed(range(len(flow))) if not flow.after[node]]
    while waiting:
        node, has_inputs = waiting.pop()
        if has_inputs:
            order[node] = None
        elif node not in order:
            waiting.append((node, True))
            earlier = sorted(flow.before[node], key=lambda other: (depth[other], -other))
            waiting += ((other, False) for other in earlier)
    return list(order)


def _shrinking_first(flow: Dataflow, order: Sequence[int]) -> list[int]:
    """As `order`, but a node runs at once if it makes less than its share of what it reads."""
    growth = [0] * len(flow)
    for size, maker, readers, kept in flow.tensors:
        if maker is not None:
            growth[maker] += size
        for reader in () if kept else readers:
            growth[reader] -= size // len(readers)
    rank = {node: (growth[node] > 0, step, node) for step, node in enumerate(order)}
    missing = [len(earlier) for earlier in flow.before]
    ready, result = sorted(rank[node] for node in order if not missing[node]), []
    while ready:
        result.append(node := heapq.heappop(ready)[-1])
        for later in flow.after[node]:
            missing[later] -= 1
            if not missing[later]:
                heapq.heappush(ready, rank[later])
    return result
