"""Which tensors a node can read."""

from itertools import count

import onnx_ir as ir

from ...model import subgraphs_of
from ...model.graphs import top_graphs
from ...rewrite import Rewriter


class Scopes:
    """A node can read what was made before it, in its own graph or in one around it."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._around: dict[ir.Graph | None, tuple[ir.Graph, ...]] = {}
        # A node with subgraphs starts before the nodes in them, and ends after them.
        self._start: dict[ir.Node, float] = {}
        self._end: dict[ir.Node, float] = {}
        if len(graphs := rewriter.graphs()) == 1:
            self._around[graphs[0]] = (graphs[0],)
            self._start = self._end = dict(zip(rewriter.nodes(), count()))
            return
        for graph in top_graphs(rewriter.model):
            self._visit(graph, ())

    def _visit(self, graph: ir.Graph, outer: tuple[ir.Graph, ...]) -> None:
        self._around[graph] = around = (*outer, graph)
        for node in graph:
            self._start[node] = len(self._start)
            for _, body in subgraphs_of(node):
                self._visit(body, around)
            self._end[node] = len(self._start) - 1

    def place_before(self, new: ir.Value, anchor: ir.Node) -> None:
        """Take note of a value that a rewrite has made just before a node."""
        maker = new.producer()
        assert maker is not None
        self._start[maker] = self._end[maker] = self._start[anchor] - 0.5

    def can_read(self, node: ir.Node, value: ir.Value) -> bool:
        """False too for a value that a rewrite has since removed."""
        if value.graph not in self._around[node.graph]:
            return False
        maker = value.producer()
        return maker is None or self._end[maker] < self._start[node]
