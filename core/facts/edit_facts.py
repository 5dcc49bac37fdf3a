"""The edits that the inspector offers on a tensor, a node and a whole model.

Each control sends an "edit" event, whose fields are those of `workspace.editing.Request`.
"""

import onnx_ir as ir

from ..drawing.view import Side
from ..model import dtype_name
from ..model.axes import is_placeholder
from ..model.legacy import FIRST_MODERN
from ..ops.attributes import LONG_LIST, Defaults, Reference
from ..ops.schemas import find_schema
from ..ops.settable import TYPE_ATTRIBUTES, attribute_text, settable_attributes
from ..rewrite.edit import is_used
from . import panel
from .panel import Block, Choice, Link, link

_TITLE = "Edit"


def _button(text: str, edit: str, subject: str = "") -> Link:
    return link(text, "edit", edit=edit, subject=subject)


def tensor_edits(side: Side, key: str) -> list[Block]:
    value, graph = side.index.tensors[key], side.index.model.graph
    is_input, is_output = value in graph.inputs, value in graph.outputs
    blocks = [panel.form(_button("Rename", "rename", key), "New name", text=str(value.name))]
    if is_input or is_output:
        blocks += _axis_edits(value, key, is_input and not value.is_initializer())
    if is_input and isinstance(value.type, ir.TensorType) and len(graph.inputs) > 1:
        hint = "its default" if value.is_initializer() else "a constant"
        blocks.append(panel.form(_button("Fix the value", "fix-input", key), "Value", hint=hint))
    if is_output and len(graph.outputs) > 1:
        blocks.append(panel.buttons(_button("Remove this output", "remove-outputs", key)))
    elif not (is_input or is_output) and value.graph is graph:
        blocks.append(panel.buttons(_button("Add as an output", "add-outputs", key)))
    return [panel.section(_TITLE, blocks)]


def _axis_edits(value: ir.Value, key: str, is_fed: bool) -> list[Block]:
    fixed: list[Choice] = []
    dynamic: list[Choice] = []
    for axis, dim in enumerate(value.shape or ()):
        if isinstance(dim, int) and dim >= 0:
            fixed.append(_axis_choice(axis, str(dim), "" if axis else "batch"))
        else:
            name = "" if isinstance(dim, int) or is_placeholder(dim.value) else str(dim.value)
            dynamic.append(_axis_choice(axis, name or "?", name))
    blocks = []
    if dynamic:
        button = _button("Rename the axis", "rename", key)
        blocks.append(panel.form(button, "New name of the axis", dynamic, hint="a name"))
    if fixed and is_fed:
        button = _button("Make dynamic", "make-dynamic", key)
        blocks.append(panel.form(button, "Name of the dynamic axis", fixed, hint="a name"))
    if is_fed and len(value.shape or ()) > 1:
        size = (
            str(dim) if value.shape and isinstance(dim := value.shape[0], int) and dim > 0 else ""
        )
        button = _button("Set the batch", "set-batch", key)
        blocks.append(panel.form(button, "Batch size", text=size, hint="a size"))
    return blocks


def _axis_choice(axis: int, size: str, text: str) -> Choice:
    return {"label": f"axis {axis}: {size}", "part": str(axis), "text": text}


def node_edits(side: Side, name: str) -> list[Block]:
    index = side.index
    node, blocks = index.nodes[name], []
    opset = index.opset_of(node)
    if choices := _attribute_choices(node, index.model, opset):
        button = _button("Set", "set-attribute", name)
        blocks.append(panel.form(button, "Value of the attribute", choices, hint="the default"))
    buttons = []
    results = [value for value in node.outputs if value.name]
    if any(node.inputs) and results and not any(map(is_used, results[1:])):
        buttons.append(_button("Bypass", "bypass", name))
    if node.graph is index.model.graph and len(results) == 1 and not results[0].is_graph_output():
        buttons.append(_button("Add as an output", "add-outputs", index.key_of[results[0]]))
    blocks += [panel.buttons(*buttons)] if buttons else []
    # The opset that would do without this form of the operator.
    schema = None if node.domain else find_schema("", node.op_type, opset)
    blocks += _opset_edit(schema.since_version) if schema else []
    return [panel.section(_TITLE, blocks)] if blocks else []


def _attribute_choices(node: ir.Node, model: ir.Model, opset: int | None) -> list[Choice]:
    defaults = Defaults(model, {node.domain: opset or 0})
    choices: list[Choice] = []
    for name in settable_attributes(node, model, opset):
        value = defaults.effective(node, name)
        if isinstance(value, tuple) and len(value) > LONG_LIST:
            continue
        if name in TYPE_ATTRIBUTES and value in list(ir.DataType):
            value = dtype_name(ir.DataType(value))
        text = "" if isinstance(value, Reference) else attribute_text(value)
        choices.append({"label": name, "part": name, "text": text})
    return choices


def model_edits(side: Side) -> list[Block]:
    blocks = _opset_edit(side.index.model.opset_imports.get("", 0))
    more = "Click an input, an output, an edge or a node to edit it."
    return [panel.section(_TITLE, [*blocks, panel.text(more, tone="muted")])]


def _opset_edit(below: int) -> list[Block]:
    if below <= FIRST_MODERN:
        return []
    button = _button("Lower the opset", "downgrade-opset")
    return [panel.form(button, "Opset", text=str(below - 1))]
