"""FLOPs of each node, at the largest sizes. `ops/costs.py` has the formulas."""

from __future__ import annotations

from ...ops import operator_of
from ...ops.costs import Shape, per_element
from ..inference.fallback import blame_node
from ..inference.info import INTEGER_TYPES, Sizes
from ..inference.op import NotKnownError, Op, ShapeError
from ..inference.scope import NODE_FAULTS, Scope
from .maxima import Maxima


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
    counts = []
    for op in scope.ops:
        counts.append(_flops_of(op, maxima, by_node))
        name = op.node.name or ""
        by_node[name] = _total([by_node.get(name, 0), counts[-1]])
    return _total(counts)


def _flops_of(op: Op, maxima: Maxima, by_node: dict[str, int | None]) -> int | None:
    cost = operator_of(op.node).flops
    if op.bodies and cost in (None, per_element):  # a body tells more than the default does
        runs = [count_flops(body, maxima, by_node) for body in op.bodies if not body.never_runs]
        times = 1 if op.repeats is None else maxima.of(op.repeats)
        return None if times is None or None in runs else times * max(n or 0 for n in runs)
    if cost is None:
        return None
    try:
        return cost(_AtBounds(op, maxima))
    except (NotKnownError, ShapeError):
        return None  # unbounded, or a node whose error inference has reported
    except NODE_FAULTS as error:
        blame_node(op, error)
        return None


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(count or 0 for count in counts)
