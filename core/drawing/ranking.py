"""Orders and levels of cards."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence

Edge = tuple[str, str]


def topological_order(slots: Sequence[str], edges: Sequence[Edge]) -> list[str]:
    """As near to the given order as the edges allow. Collapsed blocks can form cycles, which
    networkx's sort refuses; here a cycle is entered at its earliest slot.
    """
    position = {slot: index for index, slot in enumerate(slots)}
    targets = defaultdict(list)
    waiting = dict.fromkeys(slots, 0)
    for source, target in edges:
        targets[source].append(target)
        waiting[target] += 1
    ready = [position[slot] for slot in slots if not waiting[slot]]
    unplaced = (slot for slot in slots if slot in waiting)
    order = []
    while waiting:
        slot = slots[heapq.heappop(ready)] if ready else next(unplaced)
        del waiting[slot]
        order.append(slot)
        for target in targets[slot]:
            if target in waiting:
                waiting[target] -= 1
                if not waiting[target]:
                    heapq.heappush(ready, position[target])
    return order


def estimate_ranks(slots: Sequence[str], edges: Sequence[Edge]) -> dict[str, int]:
    """A cheap guess at Graphviz's ranks, to find in advance the edges that would slow it down.

    The slots come in topological order. An edge that closes a cycle does not go down.
    """
    order = topological_order(slots, edges)
    position = {slot: index for index, slot in enumerate(order)}
    sources, targets = defaultdict(list), defaultdict(list)
    for source, target in edges:
        if position[source] < position[target]:
            sources[target].append(source)
            targets[source].append(target)
    ranks: dict[str, int] = {}
    for slot in order:
        ranks[slot] = max((ranks[source] + 1 for source in sources[slot]), default=0)
    # Like Graphviz, let a card sink towards its readers when that lengthens no more than it saves.
    for slot in reversed(order):
        if targets[slot] and len(targets[slot]) >= len(sources[slot]):
            ranks[slot] = min(ranks[target] for target in targets[slot]) - 1
    return ranks


def stretches(
    chosen: Collection[str], slots: Sequence[str], edges: Sequence[Edge]
) -> dict[str, int]:
    """Number the chosen slots so that those of one number can be folded into one card.

    A path that leaves the chosen slots comes back to a higher number, so no cycle can arise.
    """
    sources = defaultdict(list)
    for source, target in edges:
        sources[target].append(source)
    level: dict[str, int] = {}
    for slot in topological_order(slots, edges):
        levels = (level.get(s, 0) + (s in chosen and slot not in chosen) for s in sources[slot])
        level[slot] = max(levels, default=0)
    return {slot: level[slot] for slot in slots if slot in chosen}
