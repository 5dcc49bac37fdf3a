"""The structure that every model must have, when loaded and after each pass."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

import onnx_ir as ir

from ..support.errors import ModelError
from ..support.text import listing
from .graphs import all_nodes, subgraphs_of, top_graphs


class UnsortedError(ModelError):
    """A node reads a tensor that a later node makes."""


def check_structure(model: ir.Model) -> None:
    """Every tensor is made once, before it is read, and where its readers can see it."""
    for graph in top_graphs(model):
        _check_graph(graph, {}, graph.opset_imports)


def is_plainly_sound(graph: ir.Graph, nodes: Sequence[ir.Node]) -> bool:
    """A quick `check_structure` for a graph without subgraphs. False is no proof of a fault."""
    made: set[ir.Value | None] = {*graph.inputs, *graph.initializers.values()}
    if len(set(graph.inputs)) < len(graph.inputs):
        return False
    made.add(None)  # an omitted input
    for node in nodes:
        if not made.issuperset(node.inputs):
            return False
        made.update(node.outputs)
    made.remove(None)
    names = [value.name for value in cast(set[ir.Value], made)]
    distinct = set(names)
    return (
        len(distinct) == len(names)
        and distinct.isdisjoint([None, ""])
        and made.issuperset(graph.outputs)
        and graph.opset_imports.keys() >= {node.domain for node in nodes}
    )


def _check_graph(
    graph: ir.Graph, outer: dict[str | None, ir.Value], opsets: dict[str, int]
) -> None:
    names = Counter(value.name for value in graph.inputs)
    if repeated := [name for name, count in names.items() if name and count > 1]:
        raise ModelError(f"The graph '{graph.name}' has two inputs named '{repeated[0]}'.")
    visible = outer | {value.name: value for value in (*graph.inputs, *graph.initializers.values())}
    for node in graph:
        if node.domain not in opsets:
            raise ModelError(
                f"Node '{node.name}' is in the domain '{node.domain or 'ai.onnx'}', "
                "for which the model imports no opset."
            )
        for value in node.inputs:
            if value is not None and visible.get(value.name) is not value:
                reads = f"Node '{node.name}' reads '{value.name}'"
                if (producer := value.producer()) is not None and producer.graph is not None:
                    raise UnsortedError(f"{reads} before '{producer.name}' has made it.")
                raise ModelError(f"{reads}, which no node, input or initializer provides.")
        for _, body in subgraphs_of(node):
            _check_graph(body, visible, opsets)
        for value in node.outputs:
            if value.name in visible and visible[value.name].graph is graph:
                raise ModelError(f"Two tensors are named '{value.name}'.")
            if value.name:
                visible[value.name] = value
    for value in graph.outputs:
        if visible.get(value.name) is not value:
            raise ModelError(
                f"The graph '{graph.name}' declares the output '{value.name}', "
                "which none of its nodes makes."
            )


def sort_nodes(model: ir.Model) -> None:
    try:
        for graph in top_graphs(model):
            graph.sort()
    except ValueError as error:
        raise ModelError(f"The graph has a cycle, through {listing(_cycle(model))}.") from error


def _cycle(model: ir.Model) -> list[str]:
    import networkx as nx  # slow to import, and needed only to word this error

    edges: nx.DiGraph[str] = nx.DiGraph()
    for node in all_nodes(model):
        bodies = [inner for _, body in subgraphs_of(node) for inner in body]
        edges.add_edges_from(
            (f"'{before.name}'", f"'{node.name}'") for before in (*node.predecessors(), *bodies)
        )
    return [edge[0] for edge in nx.find_cycle(edges)]
