"""The two sides of a diff as one graph, so that a single layout lines them up."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise

from .ranking import Edge
from .scene import Scene

_SEARCH_LIMIT = 200


def all_slots(scenes: Sequence[Scene]) -> list[str]:
    """Every slot in execution order: one that the first scene lacks follows its predecessor."""
    following = defaultdict(list)
    for scene in scenes[1:]:
        previous = ""
        for slot in scene.cards:
            if slot in scenes[0].cards:
                previous = slot
            else:
                following[previous].append(slot)
    merged = [later for slot in scenes[0].cards for later in (slot, *following[slot])]
    return following[""] + merged


def all_edges(scenes: Sequence[Scene]) -> list[Edge]:
    return list(dict.fromkeys((link.source, link.target) for s in scenes for link in s.links))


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
        for slot in targets[path[-1]]:
            if slot == edge[1]:
                return [*path, slot]
            if slot not in own.cards and slot not in seen:
                seen.add(slot)
                paths.append([*path, slot])
    return None
