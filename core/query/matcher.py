"""Fitting a query to the nodes around one root, by backtracking without recursion."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir

from ..ops.attributes import Defaults
from ..support.errors import LimitError
from .literals import is_constant, is_setting
from .pattern import NodePattern, Query, Wire
from .syntax import Literal

# How many nodes a search may try, so that no query hangs.
_BASE_TRIES = 1_000_000
_TRIES_PER_NODE = 50


class Fit(NamedTuple):
    nodes: list[ir.Node]  # the root first
    bindings: dict[str, ir.Value]


class _Move(NamedTuple):
    """A call, and how its node is found: through a tensor that is known by then, or anywhere."""

    call: NodePattern
    makes: Wire | None = None
    reads: Wire | None = None


class Matcher:
    """It keeps nothing about the graph between roots, so a pass may edit the graph meanwhile."""

    def __init__(self, query: Query, node_count: int) -> None:
        self._query = query
        self._steps = _plan(query)
        self._tries_left = _BASE_TRIES + _TRIES_PER_NODE * node_count
        self._values: dict[Wire, ir.Value] = {}
        # The step that binds a wire. Later ones compare, so going back has nothing to undo.
        self._binder: dict[Wire, NodePattern] = {}
        for step in self._steps:
            for wire in (*step.call.read_wires, *step.call.made_wires):
                self._binder.setdefault(wire, step.call)

    def fits_at(self, root: ir.Node, defaults: Defaults) -> Iterator[Fit]:
        chosen: list[ir.Node] = []
        taken: set[ir.Node] = set()  # stays empty unless the query is distinct
        untried: list[Iterator[ir.Node]] = [iter([root])]
        while untried:
            if len(chosen) == len(untried):
                taken.discard(chosen.pop())
            if (node := next(untried[-1], None)) is None:
                untried.pop()
                continue
            self._spend(1)
            if self._query.distinct and (node in taken or node.graph is not root.graph):
                continue
            if not self._accepts(self._steps[len(chosen)].call, node, defaults):
                continue
            chosen.append(node)
            if self._query.distinct:
                taken.add(node)
            if len(chosen) == len(self._steps):
                yield self._fit(chosen)
            else:
                untried.append(iter(self._candidates(self._steps[len(chosen)], root)))

    def fit_in_order(self, nodes: Sequence[ir.Node], defaults: Defaults) -> Fit | None:
        """Give the first call the first node, and so on, as in the print of a whole graph."""
        node_of = dict(zip(self._query.calls, nodes, strict=True))
        if all(self._accepts(step.call, node_of[step.call], defaults) for step in self._steps):
            return self._fit([node_of[step.call] for step in self._steps])
        return None

    def _fit(self, nodes: list[ir.Node]) -> Fit:
        variables = self._query.variables
        self._spend(len(nodes) + len(variables))
        return Fit(list(nodes), {name: self._values[wire] for name, wire in variables.items()})

    def _candidates(self, step: _Move, root: ir.Node) -> Iterable[ir.Node]:
        if step.makes is not None:
            producer = self._values[step.makes].producer()
            return () if producer is None else (producer,)
        if step.reads is not None:
            return self._values[step.reads].consumers()
        return root.graph or ()

    def _accepts(self, call: NodePattern, node: ir.Node, defaults: Defaults) -> bool:
        """Whether the node fits the call. On the way it binds the wires that are this call's."""
        if not has_operator(call, node) or len(call.outputs) > len(node.outputs):
            return False
        inputs, count = node.inputs, len(call.inputs)
        # Inputs left out at the end count the same whether they are listed as empty or not.
        if not call.takes_more and any(value is not None for value in inputs[count:]):
            return False
        self._spend(count // 4)
        bound: set[Wire] = set()
        for index, wanted in enumerate(call.inputs):
            value = inputs[index] if index < len(inputs) else None
            if isinstance(wanted, Literal):
                fits = is_constant(value, wanted.value)
            else:
                fits = value is None if wanted is None else self._bind(call, wanted, value, bound)
            if not fits:
                return False
        for wire, output in zip(call.outputs, node.outputs, strict=False):
            if wire is not None and not self._bind(call, wire, output, bound):
                return False
        return all(
            is_setting(defaults.effective(node, name), setting.value)
            for name, setting in call.attributes.items()
        )

    def _bind(
        self, call: NodePattern, wire: Wire, value: ir.Value | None, bound: set[Wire]
    ) -> bool:
        if value is None or not value.name:
            return False
        if self._binder[wire] is call and wire not in bound:
            bound.add(wire)
            self._values[wire] = value
        return self._values[wire] is value

    def _spend(self, tries: int) -> None:
        self._tries_left -= tries
        if self._tries_left < 0:
            raise LimitError(
                "The query can be fitted to this model in too many ways. Join its statements "
                "through shared variables, test more attributes, or leave some statements out."
            )


def has_operator(call: NodePattern, node: ir.Node) -> bool:
    for operator in call.operators:
        if operator.op_type == node.op_type and operator.domain == node.domain:
            return True
    return not call.operators


def _plan(query: Query) -> list[_Move]:
    """The calls from the root on, with the fewest choices first: a tensor has just one producer."""
    steps: dict[NodePattern, _Move] = {}
    known: set[Wire] = set()
    producers = deque([_Move(query.root)] if query.root else [])
    consumers: deque[_Move] = deque()
    unjoined = deque(_Move(call) for call in reversed(query.calls))
    while len(steps) < len(query.calls):
        step = (producers or consumers or unjoined).popleft()
        if steps.setdefault(step.call, step) is not step:
            continue
        for wire in (*step.call.read_wires, *step.call.made_wires):
            if wire not in known:
                known.add(wire)
                producers += (_Move(call, makes=wire) for call in query.makers.get(wire, ()))
                consumers += (_Move(call, reads=wire) for call in query.readers.get(wire, ()))
    return list(steps.values())
