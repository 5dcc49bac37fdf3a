"""The links between nodes and values, where onnx-ir's public methods copy whole lists.

With one call for each node, those would make a pass quadratic. So this uses private attributes.
"""

from collections.abc import Collection, Iterator, Mapping

import onnx_ir as ir


def uses_of(value: ir.Value) -> Collection[tuple[ir.Node, int]]:
    """As `Value.uses`, but it changes with the graph. So do not edit while you walk it."""
    return value._uses


def readers_of(value: ir.Value) -> Iterator[ir.Node]:
    """The same for `Value.consumers`."""
    seen = set()
    for node, _ in value._uses:
        if node not in seen:
            seen.add(node)
            yield node


def remove_node(node: ir.Node) -> None:
    """As `Graph.remove` with `safe`, which lists the graph's outputs at every call."""
    assert node.graph is not None
    for value in node.outputs:
        if value._uses or value.is_graph_output():
            raise ValueError(f"'{value.name}' is still in use, so its node cannot be removed")
    replace_inputs(node, dict.fromkeys(range(len(node.inputs))))
    node.graph._nodes.remove(node)
    node.graph = None


def replace_inputs(node: ir.Node, changes: Mapping[int, ir.Value | None]) -> None:
    """As `Node.replace_input_with` for each position, which copies all inputs every time."""
    if node.device_configurations:  # which name the inputs
        for position, new in changes.items():
            node.replace_input_with(position, new)
        return
    inputs = list(node.inputs)
    for position, new in changes.items():
        if (old := inputs[position]) is not None:
            old._remove_usage(node, position)
        if new is not None:
            new._add_usage(node, position)
        inputs[position] = new
    node._inputs = tuple(inputs)
