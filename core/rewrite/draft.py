"""The working copy of a model that passes edit in place."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable

import onnx_ir as ir

from ..model.cloning import clone_model
from ..model.graphs import (
    all_graphs,
    bodies_in,
    defined_values,
    nested_nodes,
    subgraphs_of,
    top_graphs,
)
from ..ops import is_kind
from ..shapes import Shapes, infer_shapes
from .pinning import pinned


class Draft:
    """A model with the shape facts that go with it, and indexes that make rules cheap."""

    def __init__(
        self, model: ir.Model, facts: Shapes | None, may_differ: Iterable[str] = ()
    ) -> None:
        self.model = model
        self.facts = infer_facts(model, may_differ=may_differ) if facts is None else facts
        self._nodes: list[ir.Node] | None = None
        self._by_type: dict[tuple[str, str], list[int]] | None = None
        self._tops: dict[ir.Graph, ir.Graph] = {}
        self._output_places: dict[ir.Value, int] = {}
        self._holders: set[ir.Node] | None = None  # the nodes that have subgraphs

    def infer_again(self, may_be_empty: Iterable[str] = ()) -> None:
        self.facts = infer_facts(self.model, may_be_empty, self.facts.may_differ)

    def has_facts_of(self, other: Shapes) -> bool:
        """Whether a pass would read the same of each tensor there."""
        own, values = self.facts, (v for graph in self.graphs() for v in defined_values(graph))
        return own.may_be_empty == other.may_be_empty and all(
            own[value] == other[value]
            and own.caveats(value).nonempty == other.caveats(value).nonempty
            for value in values
        )

    def nodes(self) -> list[ir.Node]:
        """Of every graph, each followed by those of its subgraphs."""
        if self._nodes is None:
            self._nodes = []
            for top in top_graphs(self.model):
                self._nodes += top if self.is_flat() else nested_nodes(top)
        return self._nodes

    def graphs(self) -> list[ir.Graph]:
        return [self.model.graph] if self.is_flat() else list(all_graphs(self.model))

    def is_flat(self) -> bool:
        """Most models are one graph, and then no walk need look into each node's attributes."""
        if self.model.functions:
            return False
        if self._holders is None:
            self._holders = set(filter(subgraphs_of, self.model.graph))
        return not self._holders

    def nodes_of(self, kinds: Collection[str]) -> list[ir.Node]:
        """The nodes that are one of these kinds, as `is_kind` judges, in order."""
        nodes = self.nodes()
        if self._by_type is None:
            self._by_type = defaultdict(list)
            for position, node in enumerate(nodes):
                self._by_type[node.domain, node.op_type].append(position)
        alike = (found for found in self._by_type.values() if is_kind(nodes[found[0]], *kinds))
        return [nodes[position] for position in sorted(itertools.chain(*alike))]

    def mark_edited(self, written: Iterable[ir.Node], removed: Iterable[ir.Node]) -> None:
        self._nodes = self._by_type = None
        if self._holders is not None:
            self._holders.update(filter(subgraphs_of, written))
            self._holders.difference_update(removed)

    def replace_output(self, old: ir.Value, new: ir.Value) -> None:
        """In one place. Places are remembered, or a pass over all outputs would be quadratic."""
        assert old.graph is not None
        outputs, place = old.graph.outputs, self._output_places.get(old, 0)
        if place >= len(outputs) or outputs[place] is not old:
            self._output_places.update(zip(outputs, itertools.count()))
            place = self._output_places[old]
        outputs[place], self._output_places[new] = new, place

    def top_of(self, graph: ir.Graph) -> ir.Graph:
        """The main graph or function body that a graph is, or lies in."""
        if graph is self.model.graph:
            return graph
        if graph not in self._tops:
            for top in top_graphs(self.model):
                self._tops.update(dict.fromkeys([top, *bodies_in(top)], top))
        return self._tops[graph]


def infer_facts(
    model: ir.Model, may_be_empty: Iterable[str] = (), may_differ: Iterable[str] = ()
) -> Shapes:
    """What holds for every valid input. Passes see nothing else, and never the user's bounds."""
    with pinned(model):  # training changes those weights, so their elements are no facts
        return infer_shapes(model, assume=False, may_be_empty=may_be_empty, may_differ=may_differ)


def clone(model: ir.Model, facts: Shapes | None) -> tuple[ir.Model, Shapes | None]:
    """A copy that shares the weights, with the facts carried over to its values."""
    cloned, twins = clone_model(model)
    return cloned, None if facts is None else facts.copy_for(twins, cloned)
