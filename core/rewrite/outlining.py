"""Moving nodes of the main graph into functions of the domain `passlens`."""

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from ..model.graphs import nested_nodes
from ..model.links import replace_inputs
from ..ops import OWN_DOMAIN
from .edit import Edit
from .functions import import_domain
from .rewriter import Rewriter


class Outliner:
    """`order` is a valid one of all the nodes, in which those of each function stand together."""

    def __init__(self, rewriter: Rewriter, order: list[ir.Node]) -> None:
        self._rewriter, self._model, self._order = rewriter, rewriter.model, order
        self._output_positions: dict[ir.Value, list[int]] = {}
        for position, value in enumerate(self._model.graph.outputs):
            self._output_positions.setdefault(value, []).append(position)

    def outline(
        self,
        edit: Edit,
        name: str,
        nodes: list[ir.Node],
        inputs: Sequence[ir.Value],
        outputs: Sequence[ir.Value],
        labels: Mapping[str, str],
    ) -> ir.Node:
        """Put a call in the nodes' place. `labels` are its attributes, which the body ignores."""
        model, inside = self._model, set(nested_nodes(nodes))
        if self._order:  # this is the first call
            model.graph.extend(self._order)
            self._order = []
            import_domain(self._rewriter, edit)
        results = [self._successor(value, inside) for value in outputs]
        call_id = self._rewriter.names.node(name)
        call = ir.node(name, inputs, labels, domain=OWN_DOMAIN, outputs=results, name=call_id)
        edit.insert(call)
        model.graph.remove(nodes)
        declared = [ir.Attr(label, ir.AttributeType.STRING, None) for label in labels]
        body = self._body(name, nodes, inputs, outputs)
        function = ir.Function(OWN_DOMAIN, name, graph=body, attributes=declared)
        model.functions[function.identifier()] = function
        for node in nodes:
            edit.alter(node)
        return call

    def _successor(self, value: ir.Value, inside: set[ir.Node]) -> ir.Value:
        """The value that stands for this one outside its function."""
        outer = ir.Value(name=value.name, type=value.type, shape=value.shape)
        outer.doc_string = value.doc_string
        outer.metadata_props.update(value.metadata_props)
        outer.meta.update(value.meta)  # where onnx-ir keeps its quantization annotation
        self._rewriter.shapes.alias(outer, value)
        for reader, index in value.uses():
            if reader not in inside:
                replace_inputs(reader, {index: outer})
        for position in self._output_positions.get(value, ()):
            self._model.graph.outputs[position] = outer
        return outer

    def _body(
        self,
        name: str,
        nodes: list[ir.Node],
        inputs: Sequence[ir.Value],
        outputs: Sequence[ir.Value],
    ) -> ir.Graph:
        inside = list(nested_nodes(nodes))
        formals = {value: ir.Value(name=value.name) for value in inputs}
        for node in inside:
            replace_inputs(node, {i: formals[v] for i, v in enumerate(node.inputs) if v in formals})
        for value in (value for node in nodes for value in node.outputs):
            value.type = value.shape = None  # before IR version 10 a function has no place for them
        domains = {"", *(node.domain for node in inside)}
        opsets = {key: at for key, at in self._model.opset_imports.items() if key in domains}
        return ir.Graph([*formals.values()], outputs, nodes=nodes, opset_imports=opsets, name=name)
