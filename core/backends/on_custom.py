"""An imagined accelerator, for asking what a list of operators would cover."""

import onnx_ir as ir

from ..model import operator_name
from ..ops.schemas import find_schema
from ..shapes import Shapes
from .base import Backend


class Custom(Backend):
    name = "custom"
    executes = False

    def refusal(self, node: ir.Node, opset: int, shapes: Shapes) -> str | None:
        if find_schema(node.domain, node.op_type, opset) is None:
            return f"{operator_name(node)} is no standard operator, and ops does not list it"
        return None


BACKEND = Custom
