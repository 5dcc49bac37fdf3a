"""Finding every match of a query in a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import onnx_ir as ir

from ..model import all_graphs, all_nodes, tensor_keys
from ..model.graphs import nested_nodes, top_graphs
from ..ops.attributes import Defaults
from .matcher import Fit, Matcher, has_operator
from .pattern import NodePattern, Query


@dataclass(frozen=True)
class Match:
    nodes: tuple[str, ...]  # ids, in graph order
    bindings: dict[str, str]  # from a variable's name, without the %, to a key of `tensor_keys`

    def to_json(self) -> dict[str, Any]:
        return {"nodes": list(self.nodes), "bindings": dict(self.bindings)}


def find_matches(model: ir.Model, query: Query) -> list[Match]:
    """Through subgraphs and function bodies, in the order of the nodes at which the root fits.

    Raises LimitError where the statements can be combined in too many ways to try.
    """
    if query.root is None:
        # The print of a graph without nodes, which matches only such a graph.
        return [Match((), {})] if any(len(graph) == 0 for graph in all_graphs(model)) else []
    position = {node: index for index, node in enumerate(all_nodes(model))}
    matcher = Matcher(query, len(position))
    fits: dict[object, Fit] = {}
    for top in top_graphs(model):
        for fit in _fits_in(top, query, query.root, matcher, Defaults(model, top.opset_imports)):
            bound = () if query.distinct else tuple(fit.bindings.values())
            fits.setdefault((frozenset(fit.nodes), bound), fit)
    keys = tensor_keys(model) if fits and query.variables else {}
    return [
        Match(
            tuple(str(node.name) for node in sorted(set(fit.nodes), key=position.__getitem__)),
            {name: keys[value] for name, value in fit.bindings.items()},
        )
        for fit in sorted(fits.values(), key=lambda fit: position[fit.nodes[0]])
    ]


def _fits_in(
    top: ir.Graph, query: Query, root: NodePattern, matcher: Matcher, defaults: Defaults
) -> Iterator[Fit]:
    depths = _node_depths(top)
    for graph in (top, *top.subgraphs()):
        # Without the test of depth, a long chain would be followed from each of its nodes.
        roots = (n for n in graph if depths[n] >= query.depths[root] and has_operator(root, n))
        fits = (fit for node in roots for fit in matcher.fits_at(node, defaults))
        if not query.distinct or len(query.calls) < len(graph):
            yield from fits
        elif len(query.calls) == len(graph):
            # Only one set of nodes can match, and trying the obvious order first saves a search
            # through every arrangement of branches that look alike.
            in_order = matcher.fit_in_order(list(graph), defaults)
            yield from [in_order] if in_order else islice(fits, 1)


def _node_depths(top: ir.Graph) -> dict[ir.Node | None, int]:
    """For each node, the length of the longest chain of nodes that ends in it."""
    depths: dict[ir.Node | None, int] = {None: 0}
    for node in nested_nodes(top):
        sources = (depths[value.producer()] for value in node.inputs if value is not None)
        depths[node] = 1 + max(sources, default=0)
    return depths
