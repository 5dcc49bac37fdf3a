"""Writing a model in the text forms that loading reads."""

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import Message

from .formats import JSON_SUFFIXES, TEXT_SUFFIXES, TEXTPROTO_SUFFIXES

TEXT_FORMS = TEXT_SUFFIXES + JSON_SUFFIXES + TEXTPROTO_SUFFIXES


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
