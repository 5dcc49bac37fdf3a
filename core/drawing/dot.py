"""Asking Graphviz where boxes and edges go. It sees only numbers, never a model's text."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from . import layout_store
from .workers import run_graphviz

Point = tuple[float, float]
Size = tuple[float, float]
# A start, and then three points for each cubic Bézier segment.
Curve = list[Point]

_POINTS_PER_INCH = 72
_SETTINGS = """graph [nodesep=0.3 ranksep=0.3]
node [shape=box fixedsize=true label=""]
edge [arrowhead=none tailport=s]"""
_FRAME = 'graph [label=" " fontsize=10 margin=12]'  # the blank label keeps room for a block's title


class Box(NamedTuple):
    x: float  # the centre
    top: float
    width: float
    height: float


@dataclass
class Problem:
    sizes: dict[Hashable, Size] = field(default_factory=dict)
    edges: list[tuple[Hashable, Hashable]] = field(default_factory=list)
    frames: dict[Hashable, tuple[str, ...]] = field(default_factory=dict)  # outermost first
    at_top: list[Hashable] = field(default_factory=list)
    at_bottom: list[Hashable] = field(default_factory=list)


@dataclass
class Solution:
    """With y growing downwards from 0."""

    boxes: dict[Hashable, Box]
    curves: dict[tuple[Hashable, Hashable], Curve]
    frames: dict[str, Box]


def solve(problems: Sequence[Problem], keep_going: Callable[[], None]) -> list[Solution]:
    """`keep_going` is called while waiting, and cancels the layout by raising."""
    # The layers of a network are alike, and as numbers often the same.
    keys = [_numbered(problem) for problem in problems]
    distinct = dict(zip(keys, problems, strict=True))
    sources = {key: _to_dot(problem) for key, problem in distinct.items()}
    answers = {source: layout_store.find(source) for source in sources.values()}
    if missing := [source for source, answer in answers.items() if answer is None]:
        made = dict(zip(missing, run_graphviz(missing, keep_going), strict=True))
        layout_store.keep(made)
        answers |= made
    return [_read(each, answers[sources[key]]) for each, key in zip(problems, keys, strict=True)]


def _numbered(problem: Problem) -> Hashable:
    """All that Graphviz gets to see of it."""
    number = {key: position for position, key in enumerate(problem.sizes)}
    return (
        tuple((size, isinstance(key, tuple)) for key, size in problem.sizes.items()),
        tuple((number[source], number[target]) for source, target in problem.edges),
        tuple((number[key], path) for key, path in problem.frames.items()),
        *(tuple(number[key] for key in keys) for keys in (problem.at_top, problem.at_bottom)),
    )


def _frame_names(problem: Problem) -> dict[str, str]:
    blocks = dict.fromkeys(block for path in problem.frames.values() for block in path)
    return {block: f"cluster{number}" for number, block in enumerate(blocks)}


def _to_dot(problem: Problem) -> str:
    """It holds only numbers and names of our own, so nothing needs quoting."""
    names = {key: f"n{number}" for number, key in enumerate(problem.sizes)}
    clusters = _frame_names(problem)
    parts: dict[tuple[str, ...], list[str]] = {(): []}  # the lines within each frame
    for key, size in problem.sizes.items():
        path = problem.frames.get(key, ())
        for depth in range(1, len(path) + 1):
            parts.setdefault(path[:depth], [_FRAME])
        width, height = (points / _POINTS_PER_INCH for points in size)
        parts[path].append(f"{names[key]} [height={height:.3f} width={width:.3f}]")
    for path in sorted(parts, key=len, reverse=True)[:-1]:
        parts[path[:-1]] += [f"subgraph {clusters[path[-1]]} {{", *parts[path], "}"]
    # The old ranking treats each cluster apart, and can make an edge into one point upwards.
    lines = ["digraph {", _SETTINGS, "graph [newrank=true]" if clusters else "", *parts[()]]
    for rank, keys in (("source", problem.at_top), ("sink", problem.at_bottom)):
        if keys:
            lines += ["{", f"graph [rank={rank}]", *(names[key] for key in keys), "}"]
    for number, (source, target) in enumerate(problem.edges):
        # Stubs have tuples for keys. With equal weights they would pull a chain of cards sideways.
        weight = 1 if isinstance(source, tuple) or isinstance(target, tuple) else 3
        lines.append(f"{names[source]} -> {names[target]} [id={number} weight={weight}]")
    return "\n".join([*lines, "}"])


def _read(problem: Problem, answer: dict[str, dict[str, str]]) -> Solution:
    boxes = {}
    for number, (key, (width, height)) in enumerate(problem.sizes.items()):
        x, y = _point(answer["nodes"][f"n{number}"])
        boxes[key] = Box(x, y - height / 2, width, height)
    curves = {}
    for number, (source, target) in enumerate(problem.edges):
        points = [_point(text) for text in (answer["edges"].get(str(number)) or "").split()]
        start, end = boxes[source], boxes[target]
        # Graphviz now and then fails to route an edge.
        curves[source, target] = points or bend((start.x, start.top + start.height), end[:2])
    frames = {}
    for block, cluster in _frame_names(problem).items():
        left, bottom, right, top = map(float, answer["clusters"][cluster].split(","))
        frames[block] = Box((left + right) / 2, -top, right - left, top - bottom)
    return Solution(boxes, curves, frames)


def _point(text: str) -> Point:
    x, y = text.split(",")
    return float(x), -float(y)


def bend(start: Point, end: Point) -> Curve:
    """An S-curve that leaves and arrives vertically."""
    middle = (start[1] + end[1]) / 2
    return [start, (start[0], middle), (end[0], middle), end]
