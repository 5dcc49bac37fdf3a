"""How a cut is stored in a model.

Exported models hold groups, so this is a stored format:

- A group is a call, in the main graph, of a function `passlens.Group_N` that holds its nodes.
- The call's inputs are the boundary inputs, and then the weights.
- Its one attribute, `backend`, is a name. The body does not read it, so any runtime can run it.
- What a predicted backend could not check is in the call's metadata `passlens.assumes`, by line.
- The bounds are the model's own, in the metadata `passlens.bounds`.

Whether padding is safe is not stored. It is proven anew from the body before each use.
"""

import re

import onnx_ir as ir

from ..ops.operators import BACKEND_ATTRIBUTE, OWN_DOMAIN

ASSUMPTIONS_NOTE = "passlens.assumes"
NAME_STEM = "Group_"
_NAME = re.compile(rf"{NAME_STEM}[0-9]+")


def backend_of(node: ir.Node, model: ir.Model) -> str | None:
    """The backend that a group's call names. None for any other node."""
    if node.domain != OWN_DOMAIN or not _NAME.fullmatch(node.op_type):
        return None
    attribute = node.attributes.get(BACKEND_ATTRIBUTE)
    if attribute is None or node.op_identifier() not in model.functions:
        return None
    return attribute.value if isinstance(attribute.value, str) else None


def assumptions_of(call: ir.Node) -> list[str]:
    return call.metadata_props.get(ASSUMPTIONS_NOTE, "").splitlines()


def group_calls(model: ir.Model) -> dict[ir.Node, str]:
    """Each group, with its backend's name."""
    nodes = model.graph if model.functions else ()
    return {node: name for node in nodes if (name := backend_of(node, model)) is not None}
