"""Walking a model's graphs, subgraphs and function bodies."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import onnx_ir as ir

_GRAPH, _GRAPHS = ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS
# In the main graph's `meta`: the ids that loading gave to nodes without a name.
MADE_UP_NAMES = "made_up_names"


def subgraphs_of(node: ir.Node) -> list[tuple[str, ir.Graph]]:
    """The bodies of an If, Loop or Scan, each with its attribute's name."""
    bodies = []
    # `data` is the plain dict: this runs for every node of every pass.
    for name, attribute in node.attributes.data.items():
        kind = attribute.type
        if kind is _GRAPH and not attribute.is_ref():
            bodies.append((name, attribute.value))
        elif kind is _GRAPHS and not attribute.is_ref():
            bodies += [(f"{name}[{i}]", body) for i, body in enumerate(attribute.value)]
    return bodies


def nested_nodes(graph: Iterable[ir.Node]) -> Iterator[ir.Node]:
    """The nodes of a graph in order, each followed by those of its subgraphs."""
    for node in graph:
        yield node
        if node.attributes.data:
            for _, body in subgraphs_of(node):
                yield from nested_nodes(body)


def top_graphs(model: ir.Model) -> list[ir.Graph]:
    """The main graph and each function's body."""
    return [model.graph, *(function.graph for function in model.functions.values())]


def all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    for graph in top_graphs(model):
        yield from nested_nodes(graph)


def all_graphs(model: ir.Model) -> Iterator[ir.Graph]:
    tops = top_graphs(model)
    yield from tops
    for graph in tops:
        yield from bodies_in(graph)


def bodies_in(graph: ir.Graph) -> Iterator[ir.Graph]:
    for node in graph:
        if node.attributes.data and (bodies := subgraphs_of(node)):
            yield from (body for _, body in bodies)
            for _, body in bodies:
                yield from bodies_in(body)


def defined_values(graph: ir.Graph) -> list[ir.Value]:
    """A graph's inputs, initializers and node outputs, without omitted optional outputs."""
    weights = (value for value in graph.initializers.values() if not value.is_graph_input())
    results = (value for node in graph for value in node.outputs if value.name)
    return [*graph.inputs, *weights, *results]


def captured_values(node: ir.Node) -> list[ir.Value]:
    """The outer values that a node's subgraphs read, at any depth."""
    captured: dict[ir.Value, None] = {}
    for _, body in subgraphs_of(node):
        for inner in body:
            for value in (*inner.inputs, *captured_values(inner)):
                if value is not None and value.graph is not body:
                    captured[value] = None
    return list(captured)


def read_values(node: ir.Node) -> list[ir.Value]:
    """A node's inputs, and the outer values that its subgraphs capture."""
    return [*filter(None, node.inputs), *(captured_values(node) if node.attributes else ())]


def put_in_order(stretch: Sequence[ir.Node]) -> None:
    """The nodes must be all those of one stretch of a graph."""
    stretch[0].append(stretch[1:])


def called_functions(model: ir.Model, graphs: Iterable[Iterable[ir.Node]]) -> list[ir.Function]:
    """The functions that these graphs call, directly or through others."""
    called: dict[ir.OperatorIdentifier, ir.Function] = {}
    pending = list(graphs)
    while pending and len(called) < len(model.functions):
        for node in nested_nodes(pending.pop()):
            key = node.op_identifier()
            if key in model.functions and key not in called:
                function = called[key] = model.functions[key]
                defaults = (attribute.value for attribute in function.attributes.values())
                pending += [function.graph, *(d for d in defaults if isinstance(d, ir.Graph))]
    return list(called.values())


def required_inputs(model: ir.Model) -> list[ir.Value]:
    """The inputs that a run must be given: those without an initializer as their default."""
    return [value for value in model.graph.inputs if not value.is_initializer()]


def operator_name(node: ir.Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def count_operators(model: ir.Model) -> Counter[str]:
    """Nodes by operator, through subgraphs and function bodies, without Constant."""
    counts = Counter(map(operator_name, all_nodes(model)))
    del counts["Constant"]
    return counts


def tensor_keys(model: ir.Model) -> dict[ir.Value, str]:
    """A name for each tensor that is unique in the model, since scopes may reuse names.

    A tensor in a subgraph is `NODE_ID/ATTRIBUTE/NAME`, and in a function `DOMAIN.FUNCTION/NAME`.
    """
    scopes = [("", model.graph)]
    scopes += [(function_key(f) + "/", f.graph) for f in model.functions.values()]
    for node in all_nodes(model):
        scopes += [(f"{node.name}/{name}/", body) for name, body in subgraphs_of(node)]
    return {
        value: f"{prefix}{value.name}"
        for prefix, graph in scopes
        for value in defined_values(graph)
    }


def function_key(function: ir.Function) -> str:
    overload = f":{function.overload}" if function.overload else ""
    return f"{function.domain}.{function.name}{overload}"
