"""Edits for which onnx-ir's public methods take time in proportion to the graph or the node.

This is all that writes to onnx-ir's private attributes.
"""

from collections.abc import Collection

import onnx_ir as ir


def remove_node(node: ir.Node) -> None:
    """As `Graph.remove` with `safe`, which lists the graph's outputs at every call."""
    assert node.graph is not None
    for value in node.outputs:
        if value.uses() or value.is_graph_output():
            raise ValueError(f"'{value.name}' is still in use, so its node cannot be removed")
    replace_inputs(node, range(len(node.inputs)), None)
    node.graph._nodes.remove(node)
    node.graph = None


def replace_inputs(node: ir.Node, positions: Collection[int], new: ir.Value | None) -> None:
    """As `Node.replace_input_with` for each position, which copies all inputs every time."""
    if node.device_configurations:  # which name the inputs
        for position in positions:
            node.replace_input_with(position, new)
        return
    inputs = list(node.inputs)
    for position in positions:
        if (old := inputs[position]) is not None:
            old._remove_usage(node, position)
        if new is not None:
            new._add_usage(node, position)
        inputs[position] = new
    node._inputs = tuple(inputs)
