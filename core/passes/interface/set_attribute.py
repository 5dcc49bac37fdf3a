"""Changing one attribute of one node."""

import re
from dataclasses import dataclass
from typing import Any

import onnx
import onnx_ir as ir

from ...model import subgraphs_of
from ...model.graphs import nested_nodes
from ...ops.attributes import Defaults
from ...ops.schemas import find_schema
from ...ops.settable import TYPE_ATTRIBUTES, attribute_text, settable_attributes
from ...rewrite import Rewriter, option, register
from ...rewrite.matching import operand
from ...shapes.inference.hints import DTYPES_BY_NAME
from ...support.errors import PipelineError, suggestion
from ...support.text import listing
from .declarations import keeping_valid, type_of
from .literals import read_numbers, read_texts
from .node_edit import NodeEdit

_Kind = ir.AttributeType
_WANTED = {
    _Kind.INT: "a whole number",
    _Kind.FLOAT: "a number",
    _Kind.INTS: "whole numbers with commas between",
    _Kind.FLOATS: "numbers with commas between",
    _Kind.STRING: "one word",
    _Kind.STRINGS: "words with commas between",
}


@register
@dataclass(frozen=True)
class SetAttribute(NodeEdit):
    """Gives one attribute of one node another value.

    As in `set-attribute{node=pool1 name=strides value=1,1}`. The value must suit the operator's
    schema and the nodes that follow. The check reports the error that the change causes.
    """

    name = "set-attribute"

    name_: str = option("", "The attribute.")
    value: str = option("", "Without it, the attribute goes back to its default.")

    def change(self, node: ir.Node, rewriter: Rewriter) -> None:
        model, opsets = rewriter.model, rewriter.opsets(node)
        kinds = settable_attributes(node, model, opsets.get(node.domain))
        if (kind := kinds.get(self.name_)) is None:
            has = f" It has {listing(list(kinds), 12) or 'none'}."
            raise PipelineError(
                f"set-attribute: {node.op_type} has no attribute '{self.name_}' that a number or "
                f"a word can set.{suggestion(self.name_, kinds) or has}"
            )
        new = ir.Attr(self.name_, kind, self._read(kind)) if self.value.strip() else None
        if new is not None:
            _require_listed_word(node, new, model, opsets)
        was = attribute_text(Defaults(model, opsets).effective(node, self.name_)) or "unset"
        now = "its default" if new is None else attribute_text(new.value)
        if now == was or (new is None and self.name_ not in node.attributes):
            rewriter.remark(node, f"The {self.name_} of {node.name} is {now} already.")
            return
        sentence = f"Set the {self.name_} of {node.name} to {now}. It was {was}."
        refusal = f"set-attribute cannot set {self.name_} to {now}"
        advice = _nearest_axis(new, rewriter.shapes[operand(node, 0)].rank)
        was_sound = not _onnx_objection(node, rewriter)
        with (
            rewriter.rewrite(node, sentence) as edit,
            keeping_valid(rewriter, edit, refusal, advice),
        ):
            edit.set_attribute(node, self.name_, new)
        if was_sound and (objection := _onnx_objection(node, rewriter)):
            raise PipelineError(f"{refusal}: {objection}.{advice}")

    def _read(self, kind: _Kind) -> Any:
        text = self.value.strip()
        allowed: list[type]
        if kind in (_Kind.STRING, _Kind.STRINGS):
            read, allowed = read_texts(text), [str]
            if kind is _Kind.STRINGS and isinstance(read, str):
                read = [word.strip() for word in text.split(",")]
        else:
            read = read_numbers(text)
            allowed = [int, bool] if kind in (_Kind.INT, _Kind.INTS) else [int, float]
        if read is None and self.name_ in TYPE_ATTRIBUTES:
            return _data_type(text)
        items = read if isinstance(read, list) else [read]
        is_single = kind in (_Kind.INT, _Kind.FLOAT, _Kind.STRING)
        fits = all(type(i) in allowed and (type(i) is not int or abs(i) < 2**63) for i in items)
        if not fits or (is_single and len(items) != 1):
            raise PipelineError(f"set-attribute: {self.name_} takes {_WANTED[kind]}, not '{text}'.")
        convert = {_Kind.INT: int, _Kind.INTS: int, _Kind.FLOAT: float, _Kind.FLOATS: float}
        items = [convert.get(kind, str)(item) for item in items]
        return items[0] if is_single else tuple(items)


def _onnx_objection(node: ir.Node, rewriter: Rewriter) -> str:
    """ONNX's own inference, which its checker runs, refuses values that change no shape."""
    opsets = rewriter.opsets(node)
    schema = find_schema(node.domain, node.op_type, opsets.get(node.domain))
    declared = {str(v.name): type_of(v, rewriter.shapes) for v in node.inputs if v is not None}
    is_open = any(attribute.is_ref() for attribute in node.attributes.values())
    if schema is None or is_open or subgraphs_of(node) or not all(k for k, _ in declared.values()):
        return ""
    types = {
        name: ir.serde.serialize_value(ir.Value(name=name, type=kind, shape=shape)).type
        for name, (kind, shape) in declared.items()
    }
    imports = [onnx.helper.make_opsetid(*opset) for opset in opsets.items()]
    proto = ir.serde.serialize_node(node)
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, proto, types, opset_imports=imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        return str(error).splitlines()[0].rpartition("Error] ")[2].rstrip(".")
    for value in (value for value in node.outputs if value.name in found):
        shape = ir.serde.deserialize_type_proto_for_shape(found[str(value.name)])
        if shape is not None and rewriter.shapes[value].rank not in (None, len(shape)):
            return "runtimes disagree on the rank that it gives"
    return ""


def _nearest_axis(new: ir.Attr | None, rank: int | None) -> str:
    if new is None or not rank or (new.name, new.type) != ("axis", _Kind.INT):
        return ""
    nearest = min(max(new.value, -rank), rank - 1)
    return "" if nearest == new.value else f" The nearest axis is {nearest}."


def _data_type(name: str) -> int:
    if name.lower() not in DTYPES_BY_NAME:
        raise PipelineError(
            f"set-attribute: there is no type '{name}'.{suggestion(name, DTYPES_BY_NAME)}"
        )
    return int(DTYPES_BY_NAME[name.lower()])


def _require_listed_word(
    node: ir.Node, new: ir.Attr, model: ir.Model, opsets: dict[str, int]
) -> None:
    """A schema lists an attribute's choices only in prose, where its default stands among them."""
    if (function := model.functions.get(node.op_identifier())) is not None:
        for inner in nested_nodes(function):
            for name in (n for n, a in inner.attributes.items() if a.ref_attr_name == new.name):
                handed_on = ir.Attr(name, new.type, new.value)
                _require_listed_word(inner, handed_on, model, function.opset_imports)
    schema = find_schema(node.domain, node.op_type, opsets.get(node.domain))
    if schema is None or new.type is not _Kind.STRING or new.name not in schema.attributes:
        return
    declared = schema.attributes[new.name]
    words = dict.fromkeys(re.findall(r"\w+", declared.description))
    default = declared.default_value.s.decode()
    if default in words and new.value not in words:
        hint = suggestion(new.value, words) or f" Its default is '{default}'."
        raise PipelineError(
            f"set-attribute: the {new.name} of {node.op_type} cannot be '{new.value}'.{hint}"
        )
