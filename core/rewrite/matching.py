"""What most rules ask of a graph. The `require_` functions decline with a reason for the reader."""

from collections.abc import Container
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from ..model import MissingTensor, constant_tensor
from ..model.links import readers_of
from ..ops import is_kind
from .log import Decline


def operand(node: ir.Node, index: int) -> ir.Value | None:
    """An input, or None where it is left out."""
    return node.inputs[index] if index < len(node.inputs) else None


def producer(value: ir.Value | None, *kinds: str) -> ir.Node | None:
    """The node whose first output is `value`, if it is of one of these operators or traits."""
    node = None if value is None else value.producer()
    return node if is_kind(node, *kinds) and node.outputs[0] is value else None


def consumer(value: ir.Value, *kinds: str) -> ir.Node | None:
    """The node that alone needs `value`, if it is of one of these operators or traits."""
    node = next(readers_of(value), None)
    return node if is_kind(node, *kinds) and is_only_read_by(value, node) else None


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    found = node.attributes.get(name)
    if found is None:
        return default
    if found.is_ref():
        raise Decline(f"the function's caller sets the {name} of {node.name}")
    return found.value


def require_constant(value: ir.Value | None, role: str) -> NDArray[Any]:
    """The values of a constant. `role` names it in the remark: "its scale"."""
    return require_tensor(value, role).numpy()


def require_tensor(value: ir.Value | None, role: str) -> ir.TensorProtocol:
    """The same, without reading the values."""
    tensor = constant_tensor(value)
    if tensor is None and value is not None and value.is_initializer():
        raise Decline(f"{role} is also a graph input, so a caller can override it")
    if tensor is None:
        raise Decline(f"{role} is not a constant")
    if isinstance(tensor, MissingTensor):
        raise Decline(f"{role} is in a weights file that is missing")
    return tensor


def is_only_read_by(value: ir.Value, *readers: ir.Node) -> bool:
    """Whether these nodes, in the value's own graph, are all that needs it."""
    return _other_need(value, readers) is None


def require_inner(*pattern: ir.Node) -> None:
    """A fusion that ends in the last node can absorb the others only if nothing else needs them."""
    for node in pattern[:-1]:
        for value in node.outputs:
            if need := _other_need(value, pattern):
                raise Decline(need)


def _other_need(value: ir.Value, readers: Container[ir.Node]) -> str | None:
    maker = value.producer() or value
    if value.is_graph_output():
        return f"the output of {maker.name} is also a graph output"
    for node in readers_of(value):
        if node not in readers:
            return f"the output of {maker.name} also feeds {node.name}"
    if any(node.graph is not value.graph for node in readers_of(value)):
        return f"{maker.name} is outside its subgraph"
    return None
