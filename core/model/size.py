"""Refusing a model that is too large or too deep, before time and memory go into building it."""

from collections.abc import Iterator, Sequence

import onnx

from ..support.errors import LimitError, ModelError
from ..support.limits import current_limits

_GRAPH, _GRAPHS = onnx.AttributeProto.GRAPH, onnx.AttributeProto.GRAPHS
_Nodes = Sequence[onnx.NodeProto]
_Key = tuple[str, str, str]


def too_many_nodes() -> LimitError:
    """For a reader that has counted past the limit, and stops there."""
    most = current_limits().max_nodes
    return LimitError(f"The model has more nodes than the limit of {most:,} (PASSLENS_MAX_NODES).")


def check_size(model: onnx.ModelProto) -> None:
    """The limits hold for the model with its functions inlined, and for the file as it is."""
    limits = current_limits()
    if len(model.graph.node) + sum(len(f.node) for f in model.functions) > limits.max_nodes:
        raise too_many_nodes()
    functions = {(_domain(f.domain), f.name, f.overload): f.node for f in model.functions}
    measured: dict[_Key, tuple[int, int]] = {}
    walked = 0
    too_deep = LimitError(
        f"Subgraphs and functions nest more than {limits.max_nesting} deep (PASSLENS_MAX_NESTING)."
    )

    def measure(nodes: _Nodes, level: int, callers: tuple[_Key, ...]) -> tuple[int, int]:
        """The inlined count of nodes, and how many levels lie below them."""
        nonlocal walked
        if level > limits.max_nesting:
            raise too_deep
        if (walked := walked + len(nodes)) > limits.max_nodes:
            raise too_many_nodes()
        sizes = [measure(body, level + 1, callers) for body in _bodies(nodes)]
        for node in nodes if functions else ():
            if (key := (_domain(node.domain), node.op_type, node.overload)) in functions:
                sizes.append(measure_function(key, level + 1, callers))
        count = len(nodes) + sum(inner for inner, _ in sizes)
        return count, max((depth + 1 for _, depth in sizes), default=0)

    def measure_function(key: _Key, level: int, callers: tuple[_Key, ...]) -> tuple[int, int]:
        if key in callers:
            overload = f":{key[2]}" if key[2] else ""
            raise ModelError(f"The function '{key[0]}.{key[1]}{overload}' calls itself.")
        if key not in measured:
            measured[key] = measure(functions[key], level, (*callers, key))
        return measured[key]

    main = measure(model.graph.node, 0, ())
    for count, depth in (main, *(measure_function(key, 0, ()) for key in functions)):
        if depth > limits.max_nesting:
            raise too_deep
        if count > limits.max_nodes:
            raise LimitError(
                f"The model has {count:,} nodes with its functions inlined; "
                f"the limit is {limits.max_nodes:,} (PASSLENS_MAX_NODES)."
            )


def _bodies(nodes: _Nodes) -> Iterator[_Nodes]:
    for node in nodes:
        for attribute in node.attribute[:]:  # protobuf slices much faster than it iterates
            if (kind := attribute.type) == _GRAPH and not attribute.ref_attr_name:
                yield attribute.g.node
            elif kind == _GRAPHS and not attribute.ref_attr_name:
                yield from (body.node for body in attribute.graphs)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name
