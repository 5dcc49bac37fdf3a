"""Orders and levels of cards."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence

Edge = tuple[str, str]


def topological_order(spots: Sequence[str], edges: Sequence[Edge]) -> list[str]:
    """As near to the given order as the edges allow. Collapsed blocks can form cycles, which
    networkx's sort refuses; here a cycle is entered at its earliest spot.
    """
    position = {spot: index for index, spot in enumerate(spots)}
    targets = defaultdict(list)
    waiting = dict.fromkeys(spots, 0)
    for source, target in edges:
        targets[source].append(target)
        waiting[target] += 1
    ready = [position[spot] for spot in spots if not waiting[spot]]
    unplaced = (spot for spot in spots if spot in waiting)
    order = []
    while waiting:
        spot = spots[heapq.heappop(ready)] if ready else next(unplaced)
        del waiting[spot]
        order.append(spot)
        for target in targets[spot]:
            if target in waiting:
                waiting[target] -= 1
                if not waiting[target]:
                    heapq.heappush(ready, position[target])
    return order


def estimate_ranks(spots: Sequence[str], edges: Sequence[Edge]) -> dict[str, int]:
    """A cheap guess at Graphviz's ranks, to find in advance the edges that would slow it down.

    The spots come in topological order. An edge that closes a cycle does not go down.
    """
    order = topological_order(spots, edges)
    position = {spot: index for index, spot in enumerate(order)}
    sources, targets = defaultdict(list), defaultdict(list)
    for source, target in edges:
        if position[source] < position[target]:
            sources[target].append(source)
            targets[source].append(target)
    ranks: dict[str, int] = {}
    for spot in order:
        ranks[spot] = max((ranks[source] + 1 for source in sources[spot]), default=0)
    # Like Graphviz, let a card sink towards its readers when that lengthens no more than it saves.
    for spot in reversed(order):
        if targets[spot] and len(targets[spot]) >= len(sources[spot]):
            ranks[spot] = min(ranks[target] for target in targets[spot]) - 1
    return ranks


def stretches(
    chosen: Collection[str], spots: Sequence[str], edges: Sequence[Edge]
) -> dict[str, int]:
    """Number the chosen spots so that those of one number can be folded into one card.

    A path that leaves the chosen spots comes back to a higher number, so no cycle can arise.
    """
    sources = defaultdict(list)
    for source, target in edges:
        sources[target].append(source)
    level: dict[str, int] = {}
    for spot in topological_order(spots, edges):
        levels = (level.get(s, 0) + (s in chosen and spot not in chosen) for s in sources[spot])
        level[spot] = max(levels, default=0)
    return {spot: level[spot] for spot in spots if spot in chosen}
