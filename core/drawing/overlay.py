"""The two sides of a diff as one graph, so that a single layout lines them up."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise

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
    merged = [later for spot in scenes[0].cards for later in (spot, *following[spot])]
    return following[""] + merged


def all_edges(scenes: Sequence[Scene]) -> list[Edge]:
    return list(dict.fromkeys(link.edge for s in scenes for link in s.links))


def find_bypasses(scenes: Sequence[Scene]) -> dict[Edge, list[Edge]]:
    """Edges of one side that can run through the places of cards which only the other side has.

    When Conv -> BatchNormalization -> Relu becomes Conv -> Relu, the new edge goes straight through
    the gap. Laid out for itself, it would swerve around a card that is not there.
    """
    bypasses = {}
    for own, other in zip(scenes, reversed(scenes), strict=True):
        targets = defaultdict(list)
        for link in other.links:
            targets[link.source].append(link.target)
        for edge in all_edges([own]):
            if edge[1] not in targets[edge[0]] and (path := _through_gaps(edge, targets, own)):
                bypasses[edge] = list(pairwise(path))
    return bypasses


def _through_gaps(edge: Edge, targets: dict[str, list[str]], own: Scene) -> list[str] | None:
    paths = deque([[edge[0]]])
    seen: set[str] = set()
    while paths and len(seen) < _SEARCH_LIMIT:
        path = paths.popleft()
        for spot in targets[path[-1]]:
            if spot == edge[1]:
                return [*path, spot]
            if spot not in own.cards and spot not in seen:
                seen.add(spot)
                paths.append([*path, spot])
    return None
