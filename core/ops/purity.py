"""Which nodes give the same result whenever they get the same inputs."""

import onnx_ir as ir

from ..model import constant_array
from ..model.graphs import nested_nodes
from .operators import is_kind, operator_of
from .traits import Trait


def is_random(node: ir.Node) -> bool:
    """Dropout is random only while its third input, `training_mode`, may be true."""
    if not is_kind(node, Trait.RANDOM):
        return False
    if node.domain or node.op_type != "Dropout":
        return True
    if len(node.inputs) < 3 or node.inputs[2] is None:
        return False
    mode = constant_array(node.inputs[2])
    return mode is None or bool(mode.any())


def why_unrepeatable(node: ir.Node, model: ir.Model) -> str | None:
    """The reason that two runs of a node may differ, if there is one."""
    if (function := model.functions.get(node.op_identifier())) is not None:
        inner = (n for n in nested_nodes(function.graph) if why_unrepeatable(n, model))
        return next(
            (f"its function holds {n.op_type}, whose results may vary" for n in inner), None
        )
    if is_random(node):
        return "it draws new random numbers each time"
    if not operator_of(node).is_known:
        return "it is no standard operator, so its results may vary"
    return None
