"""Each node's FLOPs and traffic, at the largest sizes. `ops/` has the formulas."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...ops import is_fused, operator_of
from ...ops.costs import Cost, Shape, per_element
from ..inference.fallback import blame_node
from ..inference.info import INTEGER_TYPES, Sizes, TensorInfo
from ..inference.op import NotKnownError, Op, ShapeError
from ..inference.scope import NODE_FAULTS, Scope
from .maxima import Maxima


class Work(NamedTuple):
    """Of one node, in one run of the model."""

    node: str
    operator: str
    flops: int
    bytes: int  # read and written, weights included


class _AtBounds:
    """A node as `ops.costs.SizedNode` describes it."""

    def __init__(self, op: Op, maxima: Maxima) -> None:
        self._op, self._maxima = op, maxima
        self.has, self.attr = op.has, op.attr

    def input(self, index: int) -> Shape:
        return self._largest(self._op[index].sizes)

    @property
    def output(self) -> Shape:
        return self._largest(self._op.outputs[0].sizes)

    @property
    def weight(self) -> Shape:
        return self.input(operator_of(self._op.node).weight or 1)

    @property
    def input_bytes(self) -> list[int]:
        values, sizes = self._op.node.inputs, {}
        for position, value in enumerate(values):
            if self.has(position) and value not in sizes:
                sizes[value] = self._bytes(self._op[position])
        return [sizes.pop(value, 0) for value in values]

    @property
    def output_bytes(self) -> int:
        outputs = zip(self._op.node.outputs, self._op.outputs, strict=True)
        return sum(self._bytes(info) for value, info in outputs if value.name)

    def _bytes(self, info: TensorInfo) -> int:
        if (size := self._maxima.bytes(info)) is None:
            raise NotKnownError
        return size

    @property
    def is_integer(self) -> bool:
        return INTEGER_TYPES.issuperset([self._op[0].dtype, self._op.outputs[0].dtype])

    def _largest(self, sizes: Sizes | None) -> Shape:
        if sizes is None or None in (maxima := [self._maxima.of(size) for size in sizes]):
            raise NotKnownError
        return tuple(size or 0 for size in maxima)


def count_flops(scope: Scope, maxima: Maxima, by_node: dict[str, int | None]) -> int | None:
    """The FLOPs of one run of a graph. Those of each node, at any depth, go into `by_node`.

    A node in a loop is counted for one iteration, and one in a function for all its calls.
    """
    counts: dict[Op, int | None] = {}
    for op in scope.ops:
        count = counts[op] = counts[op.like] if op.like else _flops_of(op, maxima, by_node)
        name = op.node.name or ""
        by_node[name] = _total([by_node[name], count]) if name in by_node else count
    return _total(list(counts.values()))


def _flops_of(op: Op, maxima: Maxima, by_node: dict[str, int | None]) -> int | None:
    cost = operator_of(op.node).flops
    if op.bodies and cost in (None, per_element):  # a body tells more than the default does
        runs = [count_flops(body, maxima, by_node) for body in op.bodies if not body.never_runs]
        times = 1 if op.repeats is None else maxima.of(op.repeats)
        return None if times is None or None in runs else times * max(n or 0 for n in runs)
    return None if cost is None else _evaluate(cost, op, maxima)


def work_in(scope: Scope, maxima: Maxima) -> Iterator[tuple[str, Work | None]]:
    """Each kernel of one run, by id, with None where its costs are not known.

    A node with bodies stands for the kernels of the dearest, as often as that may run.
    """
    for op in scope.ops:
        name = op.node.name or ""
        if not op.bodies or is_fused(op.node):
            flops = _flops_of(op, maxima, {})
            moved = _evaluate(operator_of(op.node).traffic, op, maxima)
            yield (
                name,
                None if flops is None or moved is None else Work(name, op.type, flops, moved),
            )
        elif (times := 1 if op.repeats is None else maxima.of(op.repeats)) is None:
            yield name, None
        else:
            runs = [list(work_in(body, maxima)) for body in op.bodies if not body.never_runs]
            for inner, work in max(runs, key=_dearness, default=[]):
                yield inner, work and Work(*work[:2], times * work.flops, times * work.bytes)


def _dearness(run: list[tuple[str, Work | None]]) -> tuple[bool, int, int]:
    known = [work for _, work in run if work]
    return len(known) < len(run), sum(w.flops for w in known), sum(w.bytes for w in known)


def _evaluate(cost: Cost, op: Op, maxima: Maxima) -> int | None:
    try:
        return cost(_AtBounds(op, maxima))
    except (NotKnownError, ShapeError):
        return None  # unbounded, or a node whose error inference has reported
    except NODE_FAULTS as error:
        blame_node(op, error)
        return None


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(count or 0 for count in counts)
