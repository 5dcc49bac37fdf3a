"""Following a size back through the tensors that have it."""

from collections.abc import Callable

import onnx_ir as ir

from ...model.graphs import read_values
from ...symbolic.expr import Expr
from .info import TensorInfo


class Trails:
    """It remembers what it finds, so asking about every tensor of a model takes linear time."""

    def __init__(self, facts: Callable[[ir.Value], TensorInfo]) -> None:
        self._facts = facts
        self._holders: dict[ir.Node, dict[Expr | None, ir.Value]] = {}  # among what it reads
        self._firsts: dict[tuple[ir.Value, Expr], ir.Value] = {}

    def trail(self, value: ir.Value, axis: int) -> list[ir.Value]:
        size, path = (self._facts(value).sizes or ())[axis], [value]
        while (holder := self._earlier_holder(path[-1], size)) is not None:
            path.append(holder)
        return path

    def first_holder(self, value: ir.Value, axis: int) -> ir.Value:
        """The end of the trail."""
        size, path = (self._facts(value).sizes or ())[axis], [value]
        while (path[-1], size) not in self._firsts:
            if (holder := self._earlier_holder(path[-1], size)) is None:
                break
            path.append(holder)
        first = self._firsts.get((path[-1], size), path[-1])
        self._firsts.update({(each, size): first for each in path})
        return first

    def _earlier_holder(self, value: ir.Value, size: Expr) -> ir.Value | None:
        """The first operand with an axis of this size, or else the first with it as an element."""
        if (node := value.producer()) is None:
            return None
        if node not in self._holders:
            read = [(source, self._facts(source)) for source in reversed(read_values(node))]
            holders = {each: source for source, info in read for each in info.elements or ()}
            holders |= {each: source for source, info in read for each in info.sizes or ()}
            self._holders[node] = holders
        return self._holders[node].get(size)
