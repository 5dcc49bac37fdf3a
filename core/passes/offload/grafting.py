"""Putting one region of another tool's version of a model into ours."""

import onnx_ir as ir

from ...model import constant_tensor, subgraphs_of
from ...model.graphs import defined_values, nested_nodes
from ...model.links import replace_inputs
from ...rewrite import Edit, Rewriter
from ...rewrite.names import rename
from .regions import Comparison, Region, paired_inputs


class Grafter:
    """It only reads their model. It leaves our nodes out of order, for the caller to sort."""

    def __init__(self, rewriter: Rewriter, comparison: Comparison, theirs: ir.Model) -> None:
        self._names, self._comparison, self._opsets = (
            rewriter.names,
            comparison,
            theirs.opset_imports,
        )
        self._ours = comparison.shared  # grows as their tensors get a counterpart

    def graft(self, edit: Edit, region: Region) -> None:
        replaced = {value: self._ours.pop(value) for value in region.results}
        changes = [
            (our, index, new)
            for their, our in region.rewired.items()
            for index, (old, new) in enumerate(paired_inputs(our, their))
            if not self._comparison.reads_same(old, new)
        ]
        for node in region.added:
            self._copy(edit, node, region)
        for node, index, new in changes:
            edit.set_input(node, index, self._counterpart(edit, new))
        for value, old in replaced.items():
            new = self._counterpart(edit, value)
            assert new is not None
            edit.replace(old, new)
        edit.drop_if_unused(*(value for node in region.removed for value in node.outputs))

    def _counterpart(self, edit: Edit, value: ir.Value | None) -> ir.Value | None:
        if value is None:
            return None
        # An earlier region may have removed a constant, as its last reader.
        if value not in self._ours or self._ours[value].graph is None:
            tensor = constant_tensor(value)
            assert tensor is not None and value.graph is not None
            edit.graph = self._comparison.graphs[value.graph]  # where all its readers can see it
            self._ours[value] = edit.constant(tensor.numpy(), str(value.name))
        return self._ours[value]

    def _copy(self, edit: Edit, node: ir.Node, region: Region) -> None:
        assert node.graph is not None
        graph = self._comparison.graphs[node.graph]
        place = next((old for old in reversed(region.removed) if old.graph is graph), graph[0])
        inputs = [self._counterpart(edit, value) for value in node.inputs]
        bodies = {name: self._body(edit, body) for name, body in subgraphs_of(node)}
        edit.import_opsets({node.domain: self._opsets[node.domain]})
        copy = edit.node(
            node.op_type,
            inputs,
            {**node.attributes, **bodies},
            domain=node.domain,
            outputs=len(node.outputs),
            before=place,
        )
        for their, our in zip(node.outputs, copy.outputs, strict=True):
            self._ours[their] = our
            if not their.name:
                our.name = ""  # an optional output that is left out

    def _body(self, edit: Edit, body: ir.Graph) -> ir.Graph:
        copy = body.clone(allow_outer_scope_values=True)
        inner = [value for graph in (copy, *copy.subgraphs()) for value in defined_values(graph)]
        for value in inner:
            rename(value, self._names.tensor(str(value.name)))
        own = {None, *inner}
        for node in nested_nodes(copy):
            node.name = self._names.node(str(node.name))
            edit.import_opsets({node.domain: self._opsets[node.domain]})
            outer = [(index, read) for index, read in enumerate(node.inputs) if read not in own]
            replace_inputs(node, {index: self._counterpart(edit, read) for index, read in outer})
        return copy
