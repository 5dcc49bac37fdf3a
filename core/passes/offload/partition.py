"""Cutting the main graph between a backend and the NumPy runtime."""

import itertools
from dataclasses import dataclass

import onnx_ir as ir

from ...backends.base import Backend, BackendName, find_backend
from ...backends.cutting import (
    Border,
    border_of,
    is_constant,
    own_constants,
    phases,
    with_inner_nodes,
)
from ...backends.support import NO_BOUND, Support
from ...domains.groups import BACKEND_ATTRIBUTE, NAME_STEM
from ...ops import OWN_DOMAIN
from ...rewrite.blocklist import HELP, Blocklist
from ...rewrite.functions import import_domain
from ...rewrite.options import option
from ...rewrite.registry import Pass, Phase, register
from ...rewrite.rewriter import Rewriter
from ...shapes import Bounds, bound_shapes, infer_shapes, store_bounds, stored_bounds
from ...support.text import listing, plural


@register
@dataclass(frozen=True)
class Partition(Pass):
    """Cuts the graph into groups for a backend, and leaves the rest to NumPy.

    A node is offloaded if the backend supports it, its shapes are bounded, and it is not
    blocklisted. The nodes are visited in topological order, in phases: all the unsupported ones
    that are ready, then all the supported ones, and so on. Each supported phase is one group. No
    edge leads back to an earlier phase, so no cycle can arise.

    Each group becomes one function call that names its backend. Passlens runs it there, and any
    other runtime runs its body. A dynamic axis needs a bound, since groups are compiled at theirs.
    """

    name = "partition"
    phase = Phase.CUT
    needs_bounds = True

    backend: BackendName = option("custom", "Who takes the groups.")  # noqa: RUF009
    blocklist: tuple[str, ...] = option((), f"What stays on NumPy. {HELP}")
    min_ops: int | None = option(None, "A smaller group stays. Without it 1, or for tvm 10.")
    ops: tuple[str, ...] = option((), "The only operator types to offload. Without it, all.")

    def run(self, rewriter: Rewriter) -> None:
        model, backend = rewriter.model, find_backend(self.backend)
        blocklist = Blocklist(self.blocklist, model)
        bounds = rewriter.data.bounds.over(stored_bounds(model))
        bound = bound_shapes(model, infer_shapes(model, bounds.hints), bounds)
        support = Support(backend, self.ops, blocklist, bound)
        # A Constant is a weight: it goes where it is read, and never makes or splits a group.
        constants = [node for node in model.graph if is_constant(node)]
        reasons = {node: support.refusal(node) for node in model.graph if not is_constant(node)}
        cut = phases(reasons, lambda node: reasons[node] is None)
        groups = {}
        for nodes, own in list(zip(cut, own_constants(cut), strict=True))[1::2]:
            if reason := self._group_refusal(nodes, backend):
                reasons.update(dict.fromkeys(nodes, reason))
            else:
                groups[nodes[0]] = [node for node in own if node not in blocklist], nodes
        grouper = _Grouper(rewriter, backend, bounds, [*constants, *itertools.chain(*cut)])

        # A forgotten bound would otherwise look like a backend that supports nothing.
        unbounded = next((n for n, reason in reasons.items() if NO_BOUND in (reason or "")), None)

        def keep_on_numpy(node: ir.Node, rewriter: Rewriter) -> None:
            sentence = f"Kept {node.name} on NumPy: {reasons[node]}."
            rewriter.remark(node, sentence, warn=node is unbounded)

        def offload_group(first: ir.Node, rewriter: Rewriter) -> None:
            grouper.offload(*groups[first])

        rewriter.apply_at(keep_on_numpy, [node for node in reasons if reasons[node]])
        rewriter.apply_at(offload_group, groups)

    def _group_refusal(self, nodes: list[ir.Node], backend: Backend) -> str | None:
        least = backend.min_ops if self.min_ops is None else self.min_ops
        if len(nodes) < least:
            return f"its group would have {plural(len(nodes), 'operator')}, and min-ops is {least}"
        if nodes[0].name in self.skip:
            return "its group is switched off"
        if not border_of(nodes).outputs:
            return "nothing reads the results of its group"
        return None


class _Grouper:
    """Turns groups into calls. `order` lists all nodes, with each group's operators together."""

    def __init__(
        self, rewriter: Rewriter, backend: Backend, bounds: Bounds, order: list[ir.Node]
    ) -> None:
        self._rewriter, self._backend, self._bounds, self._order = rewriter, backend, bounds, order
        self._model = rewriter.model
        taken = {f.name for f in self._model.functions.values() if f.domain == OWN_DOMAIN}
        self._names = (name for n in itertools.count(1) if (name := f"{NAME_STEM}{n}") not in taken)
        self._output_positions: dict[ir.Value, list[int]] = {}
        for position, value in enumerate(self._model.graph.outputs):
            self._output_positions.setdefault(value, []).append(position)

    def offload(self, constants: list[ir.Node], operators: list[ir.Node]) -> None:
        model, nodes, name = self._model, [*constants, *operators], next(self._names)
        border, inside = border_of(nodes), set(with_inner_nodes(*nodes))
        sentence = (
            f"Handed {plural(len(operators), 'operator')} to {self._backend.name} as {name}, "
            f"with {plural(len(border.weights), 'weight')}. It takes {_names(border.inputs)} "
            f"and gives {_names(border.outputs)}."
        )
        with self._rewriter.rewrite(operators[0], sentence) as edit:
            if self._order:  # this is the first group
                model.graph.extend(self._order)
                self._order = []
                import_domain(self._rewriter, edit)
                store_bounds(model, self._bounds)
            call = ir.node(
                name,
                [*border.inputs, *border.weights],
                {BACKEND_ATTRIBUTE: self._backend.name},
                domain=OWN_DOMAIN,
                outputs=[self._successor(value, inside) for value in border.outputs],
                name=self._rewriter.names.node(name),
            )
            edit.insert(call)
            model.graph.remove(nodes)
            function = _function(name, nodes, border, model)
            model.functions[function.identifier()] = function
            for node in nodes:
                edit.alter(node)

    def _successor(self, value: ir.Value, inside: set[ir.Node]) -> ir.Value:
        """The value that stands for this one outside its group."""
        outer = ir.Value(name=value.name, type=value.type, shape=value.shape)
        outer.doc_string = value.doc_string
        outer.metadata_props.update(value.metadata_props)
        self._rewriter.shapes.alias(outer, value)
        for reader, index in value.uses():
            if reader not in inside:
                reader.replace_input_with(index, outer)
        for position in self._output_positions.get(value, ()):
            self._model.graph.outputs[position] = outer
        return outer


def _function(name: str, nodes: list[ir.Node], border: Border, model: ir.Model) -> ir.Function:
    inside = with_inner_nodes(*nodes)
    formals = {value: ir.Value(name=value.name) for value in (*border.inputs, *border.weights)}
    for node in inside:
        for index, value in enumerate(node.inputs):
            if value in formals:
                node.replace_input_with(index, formals[value])
    for value in (value for node in nodes for value in node.outputs):
        value.type = value.shape = None  # before IR version 10 a function has no place for them
    domains = {"", *(node.domain for node in inside)}
    opsets = {key: version for key, version in model.opset_imports.items() if key in domains}
    inputs = list(formals.values())
    body = ir.Graph(inputs, border.outputs, nodes=nodes, opset_imports=opsets, name=name)
    attribute = ir.Attr(BACKEND_ATTRIBUTE, ir.AttributeType.STRING, None)
    return ir.Function(OWN_DOMAIN, name, graph=body, attributes=[attribute])


def _names(values: list[ir.Value]) -> str:
    return listing([str(value.name) for value in values], 3) or "no input"
