"""The two sides of a diff as one graph, so that a single layout lines them up."""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise, permutations

from .ranking import Edge
from .scene import Scene

_SEARCH_LIMIT = 200  # spots, for one edge
_STEPS_PER_EDGE = 12  # on average. Once they are spent, the other edges are laid out for themselves


def all_spots(scenes: Sequence[Scene]) -> list[str]:
    """Every spot in execution order: one that the first scene lacks follows its predecessor."""
    following = defaultdict(list)
    for scene in scenes[1:]:
        previous = ""
        for spot in scene.cards:
            if spot in scenes[0].cards:
                previous = spot
            else:
                following[previous].append(spot)
    merged = [later for spot in scenes[0].cards for later in (spot, *following.get(spot, ()))]
    return following[""] + merged


def all_edges(scenes: Sequence[Scene]) -> list[Edge]:
    return list(dict.fromkeys([link[:2] for scene in scenes for link in scene.links]))


def find_bypasses(scenes: Sequence[Scene]) -> dict[Edge, list[Edge]]:
    """Edges of one side that can run through the places of cards which only the other side has.

    When Conv -> BatchNormalization -> Relu becomes Conv -> Relu, the new edge goes straight through
    the gap. Laid out for itself, it would swerve around a card that is not there.
    """
    bypasses = {}
    for own, other in permutations(scenes, 2):
        gaps, makers = defaultdict(list), defaultdict(set)
        for source, target in all_edges([other]):
            makers[target].add(source)
            if target not in own.cards:
                gaps[source].append(target)
        credit = _STEPS_PER_EDGE * len(own.links) + _SEARCH_LIMIT
        for source, target in all_edges([own]):
            if source not in makers[target] and credit > 0:
                path, steps = _through_gaps(source, makers[target], gaps)
                credit -= steps
                if path:
                    bypasses[source, target] = list(pairwise([*path, target]))
    return bypasses


def _through_gaps(
    start: str, ends: Collection[str], gaps: Mapping[str, Sequence[str]]
) -> tuple[list[str] | None, int]:
    """The shortest path to one of `ends`, and how many spots were tried.

    `gaps` has the steps that it may take from each spot.
    """
    paths = deque([[start]])
    seen: set[str] = set()
    while ends and paths and len(seen) < _SEARCH_LIMIT:
        path = paths.popleft()
        if path[-1] in ends:
            return path, len(seen)
        for spot in gaps.get(path[-1], ())[:_SEARCH_LIMIT]:
            if spot not in seen:
                seen.add(spot)
                paths.append([*path, spot])
    return None, len(seen)
