"""Which nodes give the same result whenever they get the same inputs."""

import onnx
import onnx_ir as ir

from ..model import constant_array
from ..model.graphs import nested_nodes
from ..rewrite.matching import operand

_RANDOM = frozenset(
    {
        "Bernoulli",
        "Multinomial",
        "RandomNormal",
        "RandomNormalLike",
        "RandomUniform",
        "RandomUniformLike",
    }
)


def is_random(node: ir.Node) -> bool:
    if node.domain:
        return False
    if node.op_type == "Dropout" and (training := operand(node, 2)) is not None:
        mode = constant_array(training)
        return mode is None or bool(mode.any())
    return node.op_type in _RANDOM


def why_unrepeatable(node: ir.Node, model: ir.Model) -> str | None:
    """The reason that two runs of a node may differ, if there is one."""
    if (function := model.functions.get(node.op_identifier())) is not None:
        inner = (n for n in nested_nodes(function.graph) if why_unrepeatable(n, model))
        return next(
            (f"its function holds {n.op_type}, whose results may vary" for n in inner), None
        )
    if is_random(node):
        return "it draws new random numbers each time"
    if not onnx.defs.has(node.op_type, node.domain):
        return "it is no standard operator, so its results may vary"
    return None
