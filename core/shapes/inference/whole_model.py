"""Inferring a whole model, and the result."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import onnx_ir as ir

from ...model import constant_tensor
from ...model.history import History
from ...symbolic.expr import Expr, Form, symbol
from ..bounds.memory import Schedule
from .caches import Decoder, find_decoder
from .constraints import tidy_constraints
from .declarations import stale_declarations
from .findings import NO_CAVEATS, Caveats, Constraint, Findings, Problem, Symbol
from .hints import Hint, parse_hints
from .hull import hull
from .info import UNKNOWN, TensorInfo, info_of_tensor
from .interface import Interface, Refinements
from .scope import Run, Scope
from .trails import Trails

_MOST_ROUNDS = 8


def infer_shapes(
    model: ir.Model,
    hints: str = "",
    *,
    assume: bool = True,
    may_be_empty: Iterable[str] = (),
    may_differ: Iterable[str] = (),
) -> Shapes:
    """The symbolic shape of every value. The model is not changed, and a bad node raises nothing.

    With `assume=False`, for passes, no fact rests on a hint or on any declaration but the
    inputs', and none is inferred backwards.

    Some formulas hold only while an input symbol is not 0, since Reshape reads a computed 0 as
    "copy this axis" and Slice reads a computed -1 as "the last". `Shapes.assumed_nonempty` names
    those symbols for each value. It never names one in `may_be_empty`, nor one along which an
    input is concatenated or a cache grows: there the size gets a bound instead of a formula.

    Input axes that share a name are one symbol, unless it is a placeholder or in `may_differ`.
    """
    parsed = parse_hints(hints) if assume else {}
    renamed = History.of(model).axis
    known = Refinements(
        may_differ=frozenset(n for name in may_differ for n in (name, renamed(name)))
    )
    shapes = infer_from(model, parsed, known, assume, set(may_be_empty))
    if assume:
        shapes.problems += stale_declarations(model, shapes)
    return shapes


def infer_from(
    model: ir.Model, hints: Mapping[str, Hint], known: Refinements, assume: bool, empty: set[str]
) -> Shapes:
    """Infer in rounds, each starting from what the last has shown about the inputs."""
    is_neutral = not (hints or empty or known.sizes or known.may_differ)
    for _ in range(_MOST_ROUNDS):
        scope, interface = _infer_once(model, hints, known, assume, empty)
        has_news = (known if assume else Refinements()).learn(scope.findings)
        is_neutral = is_neutral and not (has_news or scope.run.was_asked)
        used = set().union(*{caveats.nonempty for caveats in scope.caveats.values()})
        decoder = find_decoder(model.graph, scope.info, scope.findings.constraints)
        empty |= scope.findings.concatenated.union(decoder.pasts if decoder else ())
        if not (assume and has_news) and used.isdisjoint(empty):
            break
    return Shapes(model, scope, interface, frozenset(empty), known, decoder, is_neutral)


def visit_again(model: ir.Model, shapes: Shapes) -> Scope:
    """The walk behind a pass's facts, in which each call of a function has facts of its own."""
    known = Refinements(may_differ=shapes.may_differ)
    return _infer_once(model, {}, known, False, set(shapes.may_be_empty))[0]


def _infer_once(
    model: ir.Model, hints: Mapping[str, Hint], known: Refinements, assume: bool, empty: set[str]
) -> tuple[Scope, Interface]:
    findings = Findings()
    interface = Interface(model.graph, hints, known, findings)
    inputs = {name: symbol(name) for name, s in findings.symbols.items() if s.is_input}
    tied = frozenset(axis for axes in interface.tied.values() for axis in axes)
    run = Run(model.functions, assume, inputs, frozenset(inputs.keys() - empty), hints, tied)
    run.owners.update(dict.fromkeys(findings.symbols))
    scope = Scope(run, findings, dict(model.opset_imports))
    scope.caveats.update(interface.caveats)
    scope.infer_graph(model.graph, interface.inputs)
    return scope, interface


class Shapes:
    """The facts of every value of one model. `shapes[value]` never fails."""

    def __init__(
        self,
        model: ir.Model,
        scope: Scope,
        interface: Interface,
        empty: frozenset[str],
        known: Refinements,
        decoder: Decoder | None,
        is_neutral: bool,
    ) -> None:
        self._is_neutral = is_neutral  # the facts would be the same with the other `assume`
        self.decoder = decoder
        self.symbols: dict[str, Symbol] = scope.findings.symbols
        self.problems: list[Problem] = list(scope.findings.problems)
        self.hints = scope.run.hints
        self.may_be_empty = empty  # input symbols that no fact takes to be at least 1
        self.may_differ = known.may_differ
        self.tied = interface.tied  # each name that makes several input axes one symbol
        self.aliases = interface.aliases  # the axes' sizes, for each name that does not
        self.solved = known.sizes  # input symbols that the nodes pin, each with what replaced it
        self.solved_ranks = known.ranks
        self.when_empty: dict[str, Shapes | None] = {}  # by input symbol; see `empty_inputs`
        self.without_rule = scope.findings.without_rule  # the ids of such nodes
        self.bags = scope.findings.bags
        self.inputs = {value.name or "": scope.facts[value] for value in model.graph.inputs}
        # The bounds layer reads costs from the visit. Passes need not keep it alive.
        self.visit = scope if scope.run.assume else None
        self.schedule: Schedule | None = None  # made by the first `bound_shapes`
        self._walk = scope if is_neutral else None  # for `for_display`, until a rewrite
        self._demands = list(scope.findings.constraints)
        self._run, self._opsets = scope.run, scope.opsets
        self._facts, self._caveats = scope.facts, scope.caveats
        self._added: set[ir.Value] = set()
        self._in_functions: set[ir.Value] = set()
        if model.functions:
            self._merge_calls(scope)

    def __getitem__(self, value: ir.Value | None) -> TensorInfo:
        if value is None:
            return UNKNOWN
        if (info := self._facts.get(value)) is None:
            if (tensor := constant_tensor(value)) is None:
                return UNKNOWN
            info = self._facts[value] = info_of_tensor(tensor)
        return info

    @property
    def input_symbols(self) -> list[str]:
        return list(self._run.inputs)

    @cached_property
    def constraints(self) -> list[Constraint]:
        """What the nodes demand of the input symbols."""
        return tidy_constraints(c for c in self._demands if c.symbols <= self._run.inputs.keys())

    def caveats(self, value: ir.Value) -> Caveats:
        return self._caveats.get(value, NO_CAVEATS)

    def assumed_nonempty(self, *values: ir.Value) -> frozenset[str]:
        """The input symbols that the facts of these values take to be at least 1."""
        return frozenset().union(*(self.caveats(value).nonempty for value in values))

    @cached_property
    def all_assumed_nonempty(self) -> list[str]:
        """The input symbols that any value's facts take to be at least 1, in order."""
        assumed = set().union(*{caveats.nonempty for caveats in self._caveats.values()})
        return [name for name in self._run.inputs if name in assumed]

    def trail(self, value: ir.Value, axis: int) -> list[ir.Value]:
        """The values that a size came through, from this one back to the first that has it."""
        return Trails(self.__getitem__).trail(value, axis)

    def origin(self, value: ir.Value, axis: int) -> str | None:
        """The id of the node that made this size, or None if an input or a weight has it."""
        node = self.trail(value, axis)[-1].producer()
        return None if node is None else node.name

    def add_node(self, node: ir.Node, opsets: Mapping[str, int] | None = None) -> None:
        """Infer a node that a rewrite has made or altered, from the facts of its inputs."""
        self._is_neutral, self._walk = False, None
        if _has_open_attributes(node):
            for value in node.outputs:
                self._facts.pop(value, None)
            return
        self._run.generation += 1
        opsets = opsets or self._opsets
        scope = Scope(self._run, Findings(self.symbols), opsets, self._facts, self._caveats)
        scope.infer_node(node)
        self._added.update(node.outputs)
        if any(value in self._in_functions for value in node.inputs):
            self._in_functions.update(node.outputs)
        if node.op_identifier() in self._run.functions:
            # What held for every call so far need not hold for this one.
            for value in self._in_functions:
                self._facts.pop(value, None)
            self._in_functions.clear()

    def alias(self, new: ir.Value, old: ir.Value) -> None:
        """Give a replacement the facts of the value that it replaces.

        A constant, or a value that inference already saw, keeps its own: they are no worse, and
        those of `old` may hold only inside the branch that it is in.
        """
        self._is_neutral, self._walk = False, None
        is_new = new in self._added or new not in self._facts
        info = self[old]
        if not is_new or info.sizes is None or constant_tensor(new) is not None:
            return
        if new.graph is not old.graph and None not in (new.graph, old.graph):
            return
        self._facts[new], self._caveats[new] = info, self.caveats(old)
        if old in self._in_functions:
            self._in_functions.add(new)

    def copy_for(
        self, mapping: Mapping[ir.Value, ir.Value], model: ir.Model | None = None
    ) -> Shapes:
        """The same facts on a clone. With the clone itself, `add_node` sees its new functions."""
        other = copy.copy(self)
        other.symbols = dict(self.symbols)
        facts = self._facts.copy()  # to which another thread's look-up may add a constant
        other._facts = {mapping[v]: info for v, info in facts.items() if v in mapping}
        other._caveats = {mapping[v]: c for v, c in self._caveats.items() if v in mapping}
        other._in_functions = {mapping[v] for v in self._in_functions if v in mapping}
        other._added = {mapping[v] for v in self._added if v in mapping}
        other._walk = None
        other._run = replace(self._run, owners=dict(self._run.owners))
        if model is not None:
            other._run.functions, other._opsets = model.functions, model.opset_imports
        return other

    def for_passes(self) -> Shapes | None:
        """What `assume=False` gives, if that needs no inference. Rewrite only a `copy_for` it."""
        if not self._is_neutral:
            return None
        other = copy.copy(self)
        other._run = replace(self._run, assume=False)
        other.visit = other.schedule = None
        other.problems = [problem for problem in self.problems if problem.kind != "stale"]
        return other

    def for_display(self, model: ir.Model) -> Shapes | None:
        """What `assume=True` gives, if that needs no inference. `model` must stay as it is."""
        if self._walk is None:
            return None
        other = copy.copy(self)
        other._run, other.visit = replace(self._run, assume=True), self._walk
        other.problems = [*self._walk.findings.problems, *stale_declarations(model, other)]
        return other

    def _merge_calls(self, scope: Scope) -> None:
        """Give each value in a function the facts that hold in every call."""
        seen: dict[ir.Value, dict[TensorInfo, None]] = {}
        for call in _calls(scope):
            for value, info in call.facts.items():
                seen.setdefault(value, {})[info] = None
                if value in call.caveats:
                    self._caveats[value] = self.caveats(value).merge(call.caveats[value])
        for value, infos in seen.items():
            owner = value.producer() or ir.Node("", "input", [], name=f"input{len(self._facts)}")

            def new_size(role: str, limit: Expr | None, owner: ir.Node = owner) -> Expr:
                scope.symbols_made.clear()
                return scope.new_symbol(owner, role, Form.HIDDEN, limit)

            self._facts[value] = hull(list(infos), new_size, f"any{value.index() or 0}")
        self._in_functions = set(seen)


def _calls(scope: Scope) -> Iterator[Scope]:
    for op in scope.ops:
        for body in op.bodies:
            if body.facts is not scope.facts:
                yield body
            yield from _calls(body)


def _has_open_attributes(node: ir.Node) -> bool:
    """Whether the node, or one inside it, takes an attribute from its function's caller."""
    inner = ir.traversal.RecursiveGraphIterator
    return any(
        attribute.is_ref()
        or (
            attribute.type is ir.AttributeType.GRAPH
            and any(a.is_ref() for n in inner(attribute.value) for a in n.attributes.values())
        )
        for attribute in node.attributes.data.values()
    )
