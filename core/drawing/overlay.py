"""The two sides of a diff as one graph, so that a single layout lines them up."""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise, permutations

from .ranking import Edge
from .scene import Scene

_SEARCH_LIMIT = 200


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
        for edge in all_edges([own]):
            ends = makers[edge[1]]
            if edge[0] not in ends and (path := _through_gaps(edge[0], ends, gaps)):
                bypasses[edge] = list(pairwise([*path, edge[1]]))
    return bypasses


def _through_gaps(
    start: str, ends: Collection[str], gaps: Mapping[str, Sequence[str]]
) -> list[str] | None:
    """The shortest path to one of `ends`. `gaps` has the steps that it may take from each spot."""
    paths = deque([[start]])
    seen: set[str] = set()
    while ends and paths and len(seen) < _SEARCH_LIMIT:
        path = paths.popleft()
        if path[-1] in ends:
            return path
        for spot in gaps.get(path[-1], ())[:_SEARCH_LIMIT]:
            if spot not in seen:
                seen.add(spot)
                paths.append([*path, spot])
    return None
