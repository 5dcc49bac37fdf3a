"""The structure that every model must have, when loaded and after each pass."""

from collections import Counter

import onnx_ir as ir

from ..support.errors import LimitError, ModelError
from ..support.limits import current_limits
from ..support.text import listing
from .graphs import all_nodes, function_key, subgraphs_of, top_graphs


class UnsortedError(ModelError):
    """A node reads a tensor that a later node makes."""


def check_structure(model: ir.Model) -> None:
    """Every tensor is made once, before it is read, and where its readers can see it."""
    for graph in top_graphs(model):
        _check_graph(graph, {}, graph.opset_imports)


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


def check_size(model: ir.Model) -> None:
    """Refuse a model that is too large or too deep once its functions are inlined."""
    limits = current_limits()
    measured: dict[ir.Graph, tuple[int, int]] = {}
    too_deep = LimitError(
        f"Subgraphs and functions nest more than {limits.max_nesting} deep (PASSLENS_MAX_NESTING)."
    )

    def measure(graph: ir.Graph, enclosing: tuple[ir.Graph, ...]) -> tuple[int, int]:
        """The graph's inlined node count, and how many levels lie below it."""
        if len(enclosing) > limits.max_nesting:
            raise too_deep
        if graph not in measured:
            path = (*enclosing, graph)
            inner = [body for node in graph for body in _entered_by(node, model, path)]
            sizes = [measure(body, path) for body in inner]
            nodes = len(graph) + sum(count for count, _ in sizes)
            measured[graph] = nodes, max((depth + 1 for _, depth in sizes), default=0)
        return measured[graph]

    for graph in top_graphs(model):
        nodes, depth = measure(graph, ())
        if depth > limits.max_nesting:
            raise too_deep
        if nodes > limits.max_nodes:
            raise LimitError(
                f"The model has {nodes:,} nodes with its functions inlined; "
                f"the limit is {limits.max_nodes:,} (PASSLENS_MAX_NODES)."
            )


def _entered_by(node: ir.Node, model: ir.Model, path: tuple[ir.Graph, ...]) -> list[ir.Graph]:
    bodies = [body for _, body in subgraphs_of(node)]
    if (function := model.functions.get(node.op_identifier())) is not None:
        if any(function.graph is graph for graph in path):
            raise ModelError(f"The function '{function_key(function)}' calls itself.")
        bodies.append(function.graph)
    return bodies
