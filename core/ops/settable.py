"""The attributes of a node that a typed value can set."""

from typing import Any

import numpy as np
import onnx_ir as ir

from .attributes import Reference
from .schemas import find_schema

# Integers that stand for an element type.
TYPE_ATTRIBUTES = ("to", "dtype")
_TYPED = {"INT", "INTS", "FLOAT", "FLOATS", "STRING", "STRINGS"}


def settable_attributes(
    node: ir.Node, model: ir.Model, opset: int | None
) -> dict[str, ir.AttributeType]:
    """Those that the node has, and then the others of its function or its schema."""
    kinds = {name: attribute.type for name, attribute in node.attributes.items()}
    if (function := model.functions.get(node.op_identifier())) is not None:
        declared = {name: attribute.type for name, attribute in function.attributes.items()}
    else:
        schema = find_schema(node.domain, node.op_type, opset)
        formals: dict[str, Any] = schema.attributes if schema else {}
        declared = {name: ir.AttributeType(int(each.type)) for name, each in formals.items()}
    kinds |= {name: kind for name, kind in sorted(declared.items()) if name not in kinds}
    return {name: kind for name, kind in kinds.items() if kind.name in _TYPED}


def attribute_text(value: Any) -> str:
    """As it would be typed, with all the digits that a file holds."""
    if isinstance(value, tuple | list):
        return ",".join(map(attribute_text, value))
    if isinstance(value, Reference):
        return f"the caller's {value.name}"
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return str(np.float32(value))
    return "" if value is None else str(value)
