"""Walking a graph and applying each node's rule."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Hashable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace

import onnx_ir as ir

from ...model import captured_values, constant_tensor
from ...model.axes import NamedAxis
from ...support.text import listing
from ...symbolic.expr import Expr, Form, symbol
from . import fallback
from .findings import NO_CAVEATS, Caveats, Findings, Least, Problem, Symbol
from .hints import Hint, apply_hint
from .info import UNKNOWN, TensorInfo, info_of_tensor, is_manageable
from .op import NotKnownError, Op, ShapeError
from .registry import RULES

_VISIT_COST = 50  # of setting up a visit to a graph, in nodes
_MOST_CAVEATS = 256
_PLAIN_ATTRIBUTES = frozenset(ir.AttributeType[name] for name in ("INT", "INTS", "FLOAT", "STRING"))
NODE_FAULTS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@dataclass
class Run:
    """What all the scopes of one inference share."""

    functions: Mapping[ir.OperatorIdentifier, ir.Function]
    assume: bool
    inputs: dict[str, Expr]  # the input symbols, in the order of their first use
    assumable: frozenset[str]
    hints: Mapping[str, Hint]
    tied_axes: frozenset[NamedAxis] = frozenset()  # the input axes that share a name
    owners: dict[str, object] = field(default_factory=dict)  # of each fresh symbol's name
    was_asked: bool = False  # whether `assume` has played a part
    generation: int = 0  # counts the nodes added later, whose ids may have been used before
    trial_credit: int = 100_000  # nodes left to visit in search of loops' fixed points

    def obscurity(self, expr: Expr) -> tuple[bool, int]:
        """Orders equal formulas: the shortest over input symbols is the best."""
        return not expr.symbols <= self.inputs.keys(), expr.weight

    def shortened(self, caveats: Caveats) -> Caveats:
        """A value that rests on very many axes is said to rest on all, which is one shared set."""
        if len(caveats.sources) > _MOST_CAVEATS:
            caveats = caveats._replace(sources=self.tied_axes)
        if len(caveats.nonempty) > _MOST_CAVEATS:
            caveats = caveats._replace(nonempty=self.assumable)
        return caveats


@dataclass
class Scope:
    """One visit to a graph. A function's body is visited once for each call."""

    run: Run
    findings: Findings
    opsets: Mapping[str, int]
    facts: dict[ir.Value, TensorInfo] = field(default_factory=dict)  # shared with subgraphs
    caveats: dict[ir.Value, Caveats] = field(default_factory=dict)
    attributes: Mapping[str, ir.Attr] = field(default_factory=dict)  # of the call
    omitted: frozenset[ir.Value] = frozenset()  # the function's inputs that the call leaves out
    calls: tuple[str, ...] = ()  # the ids of the calls that led here, outermost first
    branch: str | None = None  # the innermost subgraph that may not run
    # What holds once the nodes so far have run, and so must not outlive a subgraph:
    least: MutableMapping[Expr | str, Least] = field(default_factory=dict)  # by formula or symbol
    symbols_made: MutableMapping[object, Expr] = field(default_factory=dict)
    repeatable: dict[Hashable, Op] = field(default_factory=dict)  # by `_likeness`
    ops: list[Op] = field(default_factory=list)
    graph: ir.Graph | None = None
    never_runs: bool = False

    def nested(self, branch: str | None, findings: Findings | None = None) -> Scope:
        return replace(
            self,
            findings=findings or self.findings,
            branch=branch or self.branch,
            least=ChainMap({}, self.least),
            symbols_made=ChainMap({}, self.symbols_made),
            repeatable={},
            ops=[],
            never_runs=False,
        )

    def info(self, value: ir.Value) -> TensorInfo:
        if (info := self.facts.get(value)) is None:
            if (tensor := constant_tensor(value)) is None:
                return UNKNOWN
            info = self.facts[value] = info_of_tensor(tensor)
        return info

    def resolve(self, attribute: ir.Attr | None) -> ir.Attr | None:
        if attribute is None or attribute.ref_attr_name is None:
            return attribute
        return self.attributes.get(attribute.ref_attr_name)

    def blame(self, node: ir.Node) -> str:
        """The node to show: inside a function, the call."""
        return self.calls[0] if self.calls else node.name or node.op_type

    def new_symbol(self, node: ir.Node, role: str, form: Form, limit: Expr | None) -> Expr:
        if limit is not None and limit == 0:
            return limit
        # Two nodes that do the same to the same tensors give the same sizes.
        twin = (node.op_type, node.inputs, role, limit) if _is_plain(node) else None
        if twin in self.symbols_made:
            return self.symbols_made[twin]
        words = "_".join([*self.calls, node.name or node.op_type, role])
        stem = re.sub(r"[\W_]+", "_", words).strip("_")
        name = stem = f"n{stem}" if not stem or stem[0].isdigit() else stem
        owner, copies = (self.calls, node.name, role, self.run.generation), 1
        while name in self.run.inputs or self.run.owners.setdefault(name, owner) != owner:
            copies += 1
            name = f"{stem}_{copies}"
        self.findings.symbols.pop(name, None)  # it must come after the symbols in its limit
        self.findings.symbols[name] = Symbol(name, form, node=self.blame(node), limit=limit)
        is_short = limit is not None and is_manageable(limit)
        expr = symbol(name, form, limit if is_short else None)
        if twin is not None:
            self.symbols_made[twin] = expr
        return expr

    def infer_graph(
        self, graph: ir.Graph, inputs: Sequence[TensorInfo], caveats: Caveats = NO_CAVEATS
    ) -> list[TensorInfo]:
        self.graph = graph
        # Nested loops multiply their trials. Credit keeps those in proportion to the real work.
        self.run.trial_credit += (len(graph) + _VISIT_COST) * (-1 if self.findings.is_trial else 8)
        for position, value in enumerate(graph.inputs):
            self.facts[value] = inputs[position] if position < len(inputs) else UNKNOWN
            if caveats is not NO_CAVEATS:
                self.caveats[value] = caveats
        self.ops = [self.infer_node(node) for node in graph]
        return [self.info(value) for value in graph.outputs]

    def infer_node(self, node: ir.Node) -> Op:
        facts, all_caveats = self.facts, self.caveats
        inputs: list[TensorInfo | None] = []
        caveats = NO_CAVEATS
        for value in node.inputs:
            if value is None or value in self.omitted:
                inputs.append(None)
                continue
            inputs.append(facts.get(value) or self.info(value))
            if value in all_caveats:
                caveats = self.run.shortened(caveats.merge(all_caveats[value]))
        # A loop's next turn starts from what the last made of the captured values.
        for value in captured_values(node) if all_caveats and node.attributes.data else ():
            if value in all_caveats and (sources := all_caveats[value].sources):
                caveats = self.run.shortened(caveats.merge(Caveats(sources=sources)))
        op = Op(node, self, inputs, caveats)
        likeness = None if self.run.hints else _likeness(node, op)
        if (alike := self.repeatable.get(likeness)) is not None:
            results, op.like = alike.outputs, alike
            op.caveats = caveats.merge(alike.own_caveats)
        else:
            results = self.apply_rule(op)[: len(node.outputs)]
            results = [_with_short_formulas(op, *result) for result in enumerate(results)]
        for position, value in enumerate(node.outputs):
            info = results[position] if position < len(results) else UNKNOWN
            if self.run.hints and value.name in self.run.hints and value.graph is self.graph:
                info = apply_hint(op, value, info)
            if info.sizes is None and info.contents is None:
                info = fallback.as_declared(op, position, info)
            facts[value] = info
            op.outputs.append(info)
            caveats = op.caveats
            is_lost = info.sizes is None and info.contents is None
            if is_lost != (caveats.lost_at is not None):
                caveats = caveats._replace(lost_at=self.blame(node) if is_lost else None)
            if caveats is not NO_CAVEATS:
                all_caveats[value] = caveats
            elif all_caveats:
                all_caveats.pop(value, None)
        if likeness and alike is None and not op.is_unique:
            self.repeatable[likeness] = op
        return op

    def apply_rule(self, op: Op) -> list[TensorInfo]:
        node = op._node  # `op.node` would count as the rule's reading it
        try:
            rule = RULES.of(node)
            function = (
                self.run.functions.get(node.op_identifier()) if node.domain or not rule else None
            )
            # A function that has a rule as well is visited for the sake of its body's facts.
            results = None if function is None else self._call(op, function)
            if rule is not None:
                result = rule(op)
                return result if isinstance(result, list) else [result]
            return fallback.infer_without_rule(op) if results is None else results
        except (NotKnownError, OverflowError):
            pass
        except ShapeError as error:
            self._report(op, str(error))
        except NODE_FAULTS as error:
            # Rules take a node's inputs and attributes to be as its operator defines them.
            self._report(op, fallback.blame_node(op, error))
        return fallback.types_only(op)

    def _report(self, op: Op, reason: str) -> None:
        shapes = tuple(str(info) for info in op.inputs if info is not None)
        message = f"{op.type} cannot take {listing(shapes) or 'no inputs'}: {reason}."
        self.findings.problems[Problem("error", self.blame(op.node), message, shapes)] = None

    def _call(self, op: Op, function: ir.Function) -> list[TensorInfo]:
        attributes = {name: a for name, a in function.attributes.items() if a.value is not None}
        for name, attribute in op.node.attributes.items():
            if (given := self.resolve(attribute)) is not None:
                attributes[name] = given
        body = replace(
            self.nested(None),
            opsets={**self.opsets, **function.opset_imports},
            facts={},
            caveats={},
            attributes=attributes,
            calls=(*self.calls, op.node.name or op.type),
            omitted=frozenset(v for i, v in enumerate(function.inputs) if not op.has(i)),
            symbols_made={},
        )
        results = body.infer_graph(function.graph, [i or UNKNOWN for i in op.inputs], op.caveats)
        op.bodies = (body,)
        op.caveats = op.caveats.merge(body.output_caveats())
        return results

    def output_caveats(self) -> Caveats:
        merged = NO_CAVEATS
        for value in self.graph.outputs if self.graph is not None else ():
            merged = self.run.shortened(merged.merge(self.caveats.get(value, NO_CAVEATS)))
        return merged


def _likeness(node: ir.Node, op: Op) -> Hashable:
    """All that a rule sees without `op.node` and `op.scope`. A model's layers repeat it."""
    settings = []
    for name, attribute in node.attributes.data.items():
        if attribute.type not in _PLAIN_ATTRIBUTES or attribute.is_ref():
            return None
        value = attribute.value
        settings.append((name, tuple(value) if isinstance(value, list) else value))
    return node.op_identifier(), len(node.outputs), tuple(op.inputs), *settings


def _is_plain(node: ir.Node) -> bool:
    """Whether the node's sizes follow from its input tensors alone."""
    return not node.attributes and RULES.of(node) is not None


def _with_short_formulas(op: Op, position: int, info: TensorInfo) -> TensorInfo:
    """Keep formulas short, so that the cost of a node does not grow with the graph."""
    if not info.sizes or all(map(is_manageable, info.sizes)):
        return info
    sizes = [
        size if is_manageable(size) else op.at_most(f"long{position}_{axis}", size)
        for axis, size in enumerate(info.sizes)
    ]
    return TensorInfo(info.dtype, tuple(sizes))
