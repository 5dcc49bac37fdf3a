"""A query as a small graph: its calls, joined by numbered wires that each stand for one tensor."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .syntax import (
    Call,
    Definition,
    Expression,
    Literal,
    Omitted,
    Operator,
    Place,
    QueryError,
    Star,
    Statement,
    Variable,
)

Wire = int


@dataclass(frozen=True, eq=False, slots=True)
class NodePattern:
    """One call of a query, which one node must fit."""

    place: Place
    operators: tuple[Operator, ...]  # with none, any operator fits
    attributes: dict[str, Literal]
    inputs: tuple[Wire | Literal | None, ...]  # None is an omitted input
    takes_more: bool  # the inputs end in `*`
    outputs: tuple[Wire | None, ...]  # None is an output of no interest

    @property
    def read_wires(self) -> list[Wire]:
        return [wire for wire in self.inputs if isinstance(wire, int)]

    @property
    def made_wires(self) -> list[Wire]:
        return [wire for wire in self.outputs if wire is not None]


class Query:
    """A parsed query. It never changes, and can be matched against any model."""

    def __init__(self, definition: Definition) -> None:
        self.name = definition.name
        self.distinct = definition.distinct
        self.variables: dict[str, Wire] = {}
        self.calls: list[NodePattern] = []  # as written, each after those nested in it
        self.makers: defaultdict[Wire, list[NodePattern]] = defaultdict(list)
        self.readers: defaultdict[Wire, list[NodePattern]] = defaultdict(list)
        self._new_wires = itertools.count()
        self._join_aliases(definition.statements)
        self.root = self._add_statements(definition.statements)
        self.depths = self._measure_depths()

    def _join_aliases(self, statements: tuple[Statement, ...]) -> None:
        """Give both sides of each `%a = %b` one wire."""
        aliases = [pair for statement in statements for pair in _aliases(statement)]
        if not aliases:
            return
        import networkx as nx  # slow to import, and most queries have no alias

        for names in nx.connected_components(nx.Graph(aliases)):
            self.variables.update(dict.fromkeys(sorted(names), next(self._new_wires)))

    def _add_statements(self, statements: tuple[Statement, ...]) -> NodePattern | None:
        """Add every call, and return the root."""
        root = None
        for statement in statements:
            if not isinstance(statement.expression, Variable):
                outputs = (
                    self._wire(output) if isinstance(output, Variable) else None
                    for output in statement.outputs
                )
                root = self._add_call(statement.expression, tuple(outputs))
        # A variable on its own stands for the call that makes it, or else for any node.
        for statement in statements:
            if isinstance(variable := statement.expression, Variable):
                wire, is_last = self._wire(variable), statement is statements[-1]
                if not self.makers[wire] and (is_last or not self.readers[wire]):
                    self._add_call(Star(variable.place), (wire,))
                root = self.makers[wire][0] if is_last else root
        return root

    def _wire(self, variable: Variable) -> Wire:
        if variable.name not in self.variables:
            self.variables[variable.name] = next(self._new_wires)
        return self.variables[variable.name]

    def _add_call(self, written: Call | Star, outputs: tuple[Wire | None, ...]) -> NodePattern:
        if isinstance(written, Star):
            written = Call(written.place, (), {}, (written,))
        arguments = written.arguments
        takes_more = bool(arguments) and isinstance(arguments[-1], Star)
        inputs = tuple(map(self._add_input, arguments[:-1] if takes_more else arguments))
        call = NodePattern(
            written.place, written.operators, written.attributes, inputs, takes_more, outputs
        )
        self.calls.append(call)
        for wire in call.made_wires:
            self.makers[wire].append(call)
        for wire in call.read_wires:
            self.readers[wire].append(call)
        return call

    def _add_input(self, argument: Expression) -> Wire | Literal | None:
        match argument:
            case Variable():
                return self._wire(argument)
            case Omitted():
                return None
            case Literal():
                return Literal(argument.place, literal_array(argument))
            case Star():
                problem = "expected ')' after '*', which stands for all the remaining inputs."
                raise QueryError(argument.place, problem)
            case Call():
                wire = next(self._new_wires)
                self._add_call(argument, (wire,))
                return wire

    def _measure_depths(self) -> dict[NodePattern, int]:
        """For each call, the length of the longest chain of calls that ends in it."""
        depths: dict[NodePattern, int] = {}
        wire_depths: dict[Wire, int] = {}
        waiting = {c: sum(bool(self.makers.get(s)) for s in c.read_wires) for c in self.calls}
        ready = [call for call, count in waiting.items() if count == 0]
        for call in ready:
            depths[call] = 1 + max((wire_depths.get(s, 0) for s in call.read_wires), default=0)
            for wire in call.made_wires:
                if wire not in wire_depths:
                    wire_depths[wire] = depths[call]
                    for reader in self.readers.get(wire, ()):
                        waiting[reader] -= 1
                        if waiting[reader] == 0:
                            ready.append(reader)
        for call in self.calls:
            if call not in depths:
                problem = "this call depends on a variable that is computed from itself."
                raise QueryError(call.place, problem)
        return depths


def parse_query(text: str) -> Query:
    """Raises QueryError for malformed text, and LimitError for text that is too long."""
    from .parser import read_query  # lark is slow to import

    return Query(read_query(text))


def literal_array(literal: Literal) -> np.ndarray[Any, np.dtype[np.object_]]:
    """A constant's numbers in its shape. They stay Python's, so that none is rounded yet."""
    try:
        np.shape(literal.value)
    except ValueError:
        raise QueryError(literal.place, "expected rows of one length in this list.") from None
    return np.array(literal.value, dtype=object)


def _aliases(statement: Statement) -> Iterator[tuple[str, str]]:
    if not isinstance(statement.expression, Variable):
        return
    if len(statement.outputs) > 1:
        problem = "expected an operator, since a variable cannot give several outputs."
        raise QueryError(statement.expression.place, problem)
    for output in statement.outputs:
        if isinstance(output, Variable):
            yield output.name, statement.expression.name
