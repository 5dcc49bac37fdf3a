"""Writing a model in the text forms that loading reads."""

import re

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import Message

from .formats import JSON_SUFFIXES, TEXT_SUFFIXES, TEXTPROTO_SUFFIXES

TEXT_FORMS = TEXT_SUFFIXES + JSON_SUFFIXES + TEXTPROTO_SUFFIXES


_LABELS = ("doc_string", "metadata_props", "denotation")


def drop_labels(message: Message) -> bool:
    """Remove what only describes a part, since ONNX text has no syntax for it. True if any went."""
    dropped = False
    if isinstance(message, onnx.AttributeProto):
        for part in (message.t, message.g):  # ONNX's parser misreads a quoted name in these
            if (plain := re.sub(r"^(?=\d)|\W", "_", part.name, flags=re.ASCII)) != part.name:
                part.name, dropped = plain, True
    for field, value in message.ListFields():
        if field.name in _LABELS and not isinstance(message, onnx.ModelProto):
            message.ClearField(field.name)
            dropped |= bool(value)
        elif field.message_type is not None:
            for part in value if field.is_repeated else [value]:
                dropped |= drop_labels(part)
    return dropped


def to_text(proto: onnx.ModelProto, suffix: str) -> bytes:
    if suffix in JSON_SUFFIXES:
        text = json_format.MessageToJson(proto, preserving_proto_field_name=True)
    elif suffix in TEXTPROTO_SUFFIXES:
        text = text_format.MessageToString(proto)
    else:
        text = onnx.printer.to_text(proto)
    return (text.rstrip("\n") + "\n").encode()


def first_difference(whole: Message, copy: Message) -> str | None:
    """The path of a field that the copy lacks or changed, such as `graph.node[3].doc_string`."""
    if whole.SerializeToString() == copy.SerializeToString():  # `==` may tell NaN from NaN
        return None
    for field in whole.DESCRIPTOR.fields:
        old, new = getattr(whole, field.name), getattr(copy, field.name)
        if field.message_type is None or (field.is_repeated and len(old) != len(new)):
            if repr(old) != repr(new):
                return str(field.name)
            continue
        for index, pair in enumerate(
            zip(old, new, strict=True) if field.is_repeated else [(old, new)]
        ):
            if inner := first_difference(*pair):
                return (
                    f"{field.name}[{index}].{inner}"
                    if field.is_repeated
                    else f"{field.name}.{inner}"
                )
    return None
