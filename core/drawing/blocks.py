"""Blocks: the modules of the source network, recovered from names and exporter metadata."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile

import onnx_ir as ir

from .ranking import stretches

# For each spot, the blocks around it from the outermost in, each named by its whole path.
Paths = dict[str, tuple[str, ...]]

STACK_SIGN = "×"

_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"  # dynamo's, for a node that it adds
_SMALLEST_BLOCK = 3
_SMALLEST_STRETCH = 8
_FLAT_UP_TO = 260  # cards; a graph this small opens with nothing collapsed
_OVERVIEW_CARDS = 32
_PART_CARDS = 150


def module_path(node: ir.Node) -> tuple[str, ...] | None:
    """`/encoder/layer.3/Add` lies in ("encoder", "layer.3"). None when the node does not say."""
    if scopes := node.metadata_props.get("pkg.torch.onnx.name_scopes"):
        # The dynamo exporter lists each enclosing module's dotted name, and then the operator.
        return _listed_modules(scopes.rpartition(",")[0])
    *scope, _ = str(node.name).split("/")
    return tuple(filter(None, scope)) if scope else None


@lru_cache(maxsize=1024)  # a module has many nodes
def _listed_modules(listing: str) -> tuple[str, ...] | None:
    modules = [name for name in re.findall(r"'([^']*)'", listing) if name]
    if modules == [_NO_MODULE]:
        return None
    outer = ["", *modules]
    return tuple(name.removeprefix(f"{outer[i]}.") for i, name in enumerate(modules))


def find_blocks(
    modules: Mapping[str, tuple[str, ...] | None], edges: Sequence[tuple[str, str]]
) -> Paths:
    """The blocks worth drawing, given each spot's module in execution order."""
    placed = _place_unnamed(modules, edges)
    sizes = Counter(path[:depth] for path in placed.values() for depth in range(len(path) + 1))

    def blocks_around(path: tuple[str, ...]) -> tuple[str, ...]:
        prefixes = [path[:depth] for depth in range(1, len(path) + 1)]
        # A module that holds all of its parent's nodes adds a level and nothing else.
        return tuple(
            "/".join(prefix)
            for prefix in prefixes
            if _SMALLEST_BLOCK <= sizes[prefix] < sizes[prefix[:-1]]
        )

    by_module = {path: blocks_around(path) for path in set(placed.values())}
    paths = {spot: by_module[path] for spot, path in placed.items()}
    return _split_crowded(_gather_loose(paths, edges))


def _place_unnamed(
    modules: Mapping[str, tuple[str, ...] | None], edges: Iterable[tuple[str, str]]
) -> dict[str, tuple[str, ...]]:
    """A node that names no module joins the one that its readers share."""
    if not any(modules.values()):
        return dict.fromkeys(modules, ())
    readers = defaultdict(list)
    for source, target in edges:
        if target in modules:
            readers[source].append(target)
    placed: dict[str, tuple[str, ...]] = {}
    for spot in reversed(list(modules)):
        path = modules[spot]
        if path is None:
            around = [placed.get(reader) or modules.get(reader) or () for reader in readers[spot]]
            shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*around, strict=False))
            path = tuple(parts[0] for parts in shared)
        placed[spot] = path
    return dict(reversed(placed.items()))


def _gather_loose(
    paths: Paths, edges: Sequence[tuple[str, str]], outer: tuple[str, ...] = ()
) -> Paths:
    """Many nodes between the top blocks, such as the making of a mask, would swamp an overview.

    A block that holds most of the graph counts as the top too.
    """
    loose = {spot for spot, path in paths.items() if path == outer}
    if len(loose) > len(paths) / 2:
        return paths
    inner_edges = [edge for edge in edges if edge[0] in paths and edge[1] in paths]
    stretch_of = stretches(loose, list(paths), inner_edges) if loose else {}
    sizes = Counter(stretch_of.values())
    large = sorted(stretch for stretch, size in sizes.items() if size >= _SMALLEST_STRETCH)
    parent = f"{outer[-1]}/" if outer else ""
    names = {stretch: f"{parent}between blocks {n}" for n, stretch in enumerate(large, 1)}
    paths = paths | {spot: (*outer, names[s]) for spot, s in stretch_of.items() if s in names}
    depth = len(outer) + 1
    blocks = Counter(path[:depth] for path in paths.values() if len(path) >= depth)
    main = [block for block, size in blocks.items() if size > len(paths) / 2]
    return _gather_loose(paths, edges, main[0]) if main else paths


def _split_crowded(paths: Paths) -> Paths:
    """Where names give no structure, number the loose nodes into parts in execution order."""
    loose = defaultdict(list)
    for spot, path in paths.items():
        loose[path].append(spot)
    for path, spots in loose.items():
        if len(spots) > 4 * _PART_CARDS:
            parent = f"{path[-1]}/" if path else ""
            for number, start in enumerate(range(0, len(spots), _PART_CARDS), 1):
                part = (*path, f"{parent}part {number}")
                paths.update(dict.fromkeys(spots[start : start + _PART_CARDS], part))
    return paths


def is_stack(block: str) -> bool:
    """Whether it stands for a run of like layers. `stacks.py` finds those."""
    return re.search(rf" {STACK_SIGN}\d+$", block) is not None


def overview(paths: Paths) -> set[str]:
    """The blocks that are open at first.

    Level by level, while the picture stays small, those open that hold mostly other blocks.
    Stacks show, and stay closed.
    """
    if len(paths) <= _FLAT_UP_TO:
        return all_blocks(paths.values())
    loose = Counter(path[-1] for path in paths.values() if path)
    inner = defaultdict(set)
    for path in set(paths.values()):
        for outer, block in pairwise(("", *path)):
            inner[outer].add(block)
    around_stacks = {
        block
        for path in set(paths.values())
        if any(map(is_stack, path))
        for block in takewhile(lambda outer: not is_stack(outer), path)
    }
    opened: set[str] = set()
    level, cards = inner[""], len(inner[""]) + len(paths) - loose.total()
    while level:
        # A picture of one or two closed blocks says nothing.
        if cards >= 3:
            tidy = {b for b in level if loose[b] <= len(inner[b]) and not is_stack(b)}
            level = tidy | (level & around_stacks)
        more = sum(loose[block] + len(inner[block]) - 1 for block in level)
        if cards + more > (_OVERVIEW_CARDS if cards > 8 else _FLAT_UP_TO):
            break
        opened |= level
        cards += more
        level = {block for outer in level for block in inner[outer]}
    return opened


def all_blocks(paths: Iterable[Sequence[str]]) -> set[str]:
    return {block for path in paths for block in path}


def outermost_closed(path: Sequence[str], opened: Collection[str]) -> str | None:
    return next((block for block in path if block not in opened), None)
