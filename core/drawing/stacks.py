"""Stacks: a run of layers that are built alike, drawn as one block "×30"."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import dropwhile, pairwise

from .blocks import STACK_SIGN, Paths, is_stack

Edges = Sequence[tuple[str, str]]

_FEWEST_LAYERS = 3
_SMALLEST_WEIGHT = 16  # elements. The first layer often holds small constants that all read


def with_stacks(paths: Paths, parameters: Mapping[str, int], edges: Edges) -> Paths:
    """The paths with a block around each run of layers.

    Layers are blocks side by side with weights of the same sizes, each of which feeds the next.
    Their operators may differ a little, since the first one makes what all of them share.
    """
    weights: dict[str, Counter[int]] = defaultdict(Counter)
    siblings: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for spot, path in paths.items():
        if parameters[spot] >= _SMALLEST_WEIGHT:
            for depth, block in enumerate(path):
                weights[block][parameters[spot]] += 1
                siblings[path[:depth]][block] = None
    feeds = _feeds(paths, edges)
    stack_of: dict[str, str] = {}
    taken: set[str] = set()
    for blocks in siblings.values():
        for run in _runs(list(blocks), weights, feeds):
            name = f"{_stem(run)} {STACK_SIGN}{len(run)}"
            if name in taken:
                name = f"{run[0]} {STACK_SIGN}{len(run)}"
            taken.add(name)
            stack_of |= dict.fromkeys(run, name)
    stacked = {
        path: tuple(name for block in path for name in (stack_of.get(block), block) if name)
        for path in set(paths.values())
    }
    return {spot: stacked[path] for spot, path in paths.items()}


def _feeds(paths: Paths, edges: Edges) -> set[tuple[str, str]]:
    """The pairs of sibling blocks that an edge joins."""
    pairs = set()
    for source, target in {(paths.get(a, ()), paths.get(b, ())) for a, b in edges}:
        parting = (pair for pair in zip(source, target, strict=False) if pair[0] != pair[1])
        if pair := next(parting, None):
            pairs.add(pair)
    return pairs


def _runs(
    blocks: list[str], weights: Mapping[str, Counter[int]], feeds: Collection[tuple[str, str]]
) -> Iterator[list[str]]:
    runs: list[list[str]] = []
    for block in blocks:
        last = runs[-1][-1] if runs else ""
        if (last, block) in feeds and weights[last] == weights[block]:
            runs[-1].append(block)
        else:
            runs.append([block])
    return (run for run in runs if len(run) >= _FEWEST_LAYERS)


def _stem(run: Sequence[str]) -> str:
    """`encoder/layer` for `encoder/layer.0`, `encoder/layer.1` and so on."""
    stems = {re.sub(r"[._\-/ ]*\d+$", "", block) for block in run}
    stem = stems.pop()
    return stem if stem and not stems else run[0]


def ends_by_layer(paths: Paths, edges: Edges, opened: Collection[str]) -> dict[str, str]:
    """Groups for the inputs and the outputs that a closed stack has for each layer, as a cache."""
    layers: dict[tuple[str, str], set[str]] = defaultdict(set)
    for edge in edges:
        for end, node in (edge, edge[::-1]):
            if end.startswith(("input:", "output:")):
                path = paths.get(node, ())
                closed = list(dropwhile(opened.__contains__, path))
                if layer := next((b for outer, b in pairwise(closed) if is_stack(outer)), None):
                    layers[end, closed[0]].add(layer)
    groups = {
        end: f"{end.partition(':')[0]}s:{block}"
        for (end, block), own in layers.items()
        if len(own) == 1
    }
    sizes = Counter(groups.values())
    return {end: group for end, group in groups.items() if sizes[group] >= _FEWEST_LAYERS}
