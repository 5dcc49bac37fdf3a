"""The working copy of a model that passes edit in place."""

from collections.abc import Iterable

import onnx_ir as ir

from ..model.graphs import all_graphs, defined_values, nested_nodes, top_graphs
from ..shapes import Shapes, infer_shapes


class Draft:
    """A model with the shape facts that go with it, and indexes that make rules cheap."""

    def __init__(
        self, model: ir.Model, facts: Shapes | None, may_differ: Iterable[str] = ()
    ) -> None:
        self.model = model
        self.facts = infer_facts(model, may_differ=may_differ) if facts is None else facts
        self._nodes: list[ir.Node] | None = None
        self._by_type: dict[str, list[int]] | None = None
        self._tops: dict[ir.Graph, ir.Graph] = {}

    def infer_again(self, may_be_empty: Iterable[str] = ()) -> None:
        self.facts = infer_facts(self.model, may_be_empty, self.facts.may_differ)

    def nodes(self) -> list[ir.Node]:
        if self._nodes is None:
            self._nodes = [node for top in top_graphs(self.model) for node in nested_nodes(top)]
        return self._nodes

    def nodes_of(self, op_types: Iterable[str]) -> list[ir.Node]:
        """The standard nodes of these types, in order."""
        if self._by_type is None:
            self._by_type = {}
            for position, node in enumerate(self.nodes()):
                if not node.domain:
                    self._by_type.setdefault(node.op_type, []).append(position)
        nodes, by_type = self.nodes(), self._by_type
        return [nodes[i] for i in sorted(i for op in set(op_types) for i in by_type.get(op, ()))]

    def mark_edited(self) -> None:
        self._nodes = self._by_type = None

    def top_of(self, graph: ir.Graph) -> ir.Graph:
        """The main graph or function body that a graph is, or lies in."""
        if graph not in self._tops:
            for top in top_graphs(self.model):
                self._tops.update(dict.fromkeys([top, *top.subgraphs()], top))
        return self._tops[graph]


def infer_facts(
    model: ir.Model, may_be_empty: Iterable[str] = (), may_differ: Iterable[str] = ()
) -> Shapes:
    """What holds for every valid input. Passes see nothing else, and never the user's bounds."""
    return infer_shapes(model, assume=False, may_be_empty=may_be_empty, may_differ=may_differ)


def clone(model: ir.Model, facts: Shapes | None) -> tuple[ir.Model, Shapes | None]:
    """A copy that shares the weights, with the facts carried over to its values."""
    cloned = model.clone()
    if facts is None:
        return cloned, None
    twins: dict[ir.Value, ir.Value] = {}
    for graph, twin in zip(all_graphs(model), all_graphs(cloned), strict=True):
        twins.update(zip(defined_values(graph), defined_values(twin), strict=True))
    return cloned, facts.copy_for(twins, cloned)
