"""What a run will cost. It is told from shapes, so that every machine chooses the same inputs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir

from ..model import all_nodes
from ..ops import Trait
from ..ops.costs import Shape
from ..ops.operators import operator_of
from ..runtime import Hook, NodeRun
from ..shapes import Expr, Shapes
from ..support.limits import current_limits

# Cost is counted in FLOPs. Writing a byte takes the runtime about as long as this many.
_BYTE_COST = 25
# For each second of the time limit. One core does some forty times as much, which leaves room for
# a slow or busy machine.
_BUDGET_RATE = 2.5e9
# From a shape that is unknown, or a node that is faulty, which its run will report.
_NO_ESTIMATE = (LookupError, ZeroDivisionError, TypeError, ValueError)


class OverBudgetError(Exception):
    """The run would cost too much."""

    def __init__(self, cost: int) -> None:
        super().__init__()
        self.cost = cost  # as far as it is known yet


@dataclass(eq=False)
class _Part:
    """All the work whose size is settled by one set of symbols."""

    symbols: frozenset[str]
    item_bytes: Counter[tuple[Expr, ...]] = field(default_factory=Counter)  # by tensors' sizes
    layers: list[ir.Node] = field(default_factory=list)  # whose FLOPs outweigh their bytes


class Forecast:
    """A body counts once, and a tensor of unknown shape not at all."""

    def __init__(self, model: ir.Model, shapes: Shapes) -> None:
        self._shapes, self._budget = shapes, current_limits().run_seconds * _BUDGET_RATE
        self._parts: dict[frozenset[str], _Part] = {}
        self._parts_with: dict[str, list[_Part]] = defaultdict(list)  # by symbol
        # Where a size that depends on the data first shows: by node id, (symbol, output, axis).
        self._sources: dict[str | None, list[tuple[str, int, int]]] = defaultdict(list)
        seen = set(shapes.input_symbols)
        for node in all_nodes(model):
            operator = operator_of(node)
            if operator.family == "layer":
                tensors = (*node.inputs, *node.outputs)
                self._part([s for v in tensors for s in shapes[v].sizes or ()]).layers.append(node)
            for index, value in enumerate(node.outputs):
                info = shapes[value]
                if not info.sizes:
                    continue
                part = self._part(info.sizes)
                if Trait.RESHAPES not in operator.traits and node.inputs:  # views cost nothing
                    part.item_bytes[info.sizes] += _item_bytes(info.dtype)
                for axis, size in enumerate(() if part.symbols <= seen else info.sizes):
                    if (symbol := size.as_symbol()) is not None and symbol not in seen:
                        seen.add(symbol)
                        self._sources[node.name].append((symbol, index, axis))

    def _part(self, sizes: Sequence[Expr]) -> _Part:
        symbols = frozenset[str]().union(*[size.symbols for size in sizes])
        if symbols not in self._parts:
            self._parts[symbols] = part = _Part(symbols)
            for symbol in symbols:
                self._parts_with[symbol].append(part)
        return self._parts[symbols]

    def watcher(self, sizes: Mapping[str, int]) -> Hook:
        """The hook for one run on inputs of these sizes.

        OverBudgetError is raised here if those alone cost too much. Else the hook raises it when a
        size that depends on the data shows that, before the nodes that work on it have run.
        """
        known, total = dict(sizes), 0

        def count(parts: Iterable[_Part]) -> None:
            nonlocal total
            total += sum(self._cost(part, known) for part in parts if known.keys() >= part.symbols)
            if total > self._budget:
                raise OverBudgetError(total)

        def watch(event: NodeRun) -> None:
            for symbol, index, axis in self._sources.get(event.node.name, ()):
                shape = getattr(event.outputs[index], "shape", ())
                if symbol not in known and axis < len(shape):
                    known[symbol] = shape[axis]
                    count(self._parts_with[symbol])

        count(self._parts.values())
        return watch

    def _cost(self, part: _Part, known: Mapping[str, int]) -> int:
        cost = 0
        for sizes, item_bytes in part.item_bytes.items():
            with suppress(*_NO_ESTIMATE):
                cost += _BYTE_COST * item_bytes * math.prod(_shape(sizes, known))
        for node in part.layers:
            if (flops := operator_of(node).flops) is not None:
                with suppress(*_NO_ESTIMATE):
                    cost += flops(_NodeAtSizes(node, self._shapes, known)) or 0
        return cost


def _item_bytes(dtype: ir.DataType | None) -> int:
    is_numeric = dtype not in (None, ir.DataType.UNDEFINED, ir.DataType.STRING)
    return math.ceil(dtype.itemsize) if dtype and is_numeric else 4


def _shape(sizes: Sequence[Expr] | None, known: Mapping[str, int]) -> Shape:
    if sizes is None:
        raise LookupError
    return tuple([max(size.evaluate(known), 0) for size in sizes])


@dataclass
class _NodeAtSizes:
    """A `SizedNode`, for given sizes of the symbols."""

    node: ir.Node
    shapes: Shapes
    known: Mapping[str, int]

    def _shape_of(self, value: ir.Value | None) -> Shape:
        return _shape(self.shapes[value].sizes, self.known)

    def _bytes(self, value: ir.Value | None) -> int:
        if value is None:
            return 0
        return math.prod(self._shape_of(value)) * _item_bytes(self.shapes[value].dtype)

    def has(self, index: int) -> bool:
        return index < len(self.node.inputs) and self.node.inputs[index] is not None

    def input(self, index: int) -> Shape:
        return self._shape_of(self.node.inputs[index])

    def attr(self, name: str, default: Any = None) -> Any:
        attribute = self.node.attributes.get(name)
        return default if attribute is None or attribute.is_ref() else attribute.value

    @property
    def output(self) -> Shape:
        return self._shape_of(self.node.outputs[0])

    @property
    def weight(self) -> Shape:
        return self.input(operator_of(self.node).weight or 1)

    @property
    def input_bytes(self) -> list[int]:
        return list(map(self._bytes, self.node.inputs))

    @property
    def output_bytes(self) -> int:
        return sum(map(self._bytes, self.node.outputs))

    @property
    def is_integer(self) -> bool:
        return False  # integer products take the runtime as long as others
