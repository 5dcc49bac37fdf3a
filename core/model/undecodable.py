r"""Text in a model that is not UTF-8, which onnx-ir can neither read nor write.

A name or a doc string is spelled with escapes (`caf\xe9`) while the model is open, and gets its
bytes back when it is saved. An attribute's string is data, so it stays bytes throughout.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import onnx
import onnx_ir as ir
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, EncodeError, Message

from .graphs import all_nodes
from .reading import read_model
from .survey import Survey
from .wire import merge_field

# In the main graph's `meta`: the bytes that each escaped text stands for.
ESCAPED_TEXT = "escaped_text"
_STRINGS = ir.AttributeType.STRINGS
_TEXT, _MESSAGE = FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_MESSAGE


class _Bytes(bytes):
    """onnx-ir writes each item of a list of strings by calling its `encode`."""

    def encode(self, *_: str) -> bytes:
        return bytes(self)


def escape_text(proto: onnx.ModelProto) -> dict[str, bytes]:
    """Make every text readable, and return the bytes behind those that were not."""
    if _is_all_utf8(proto):
        return {}
    fields = list(_text_fields(proto))
    taken = {text for _, _, texts in fields for text in texts}
    spelling: dict[bytes, str] = {}
    # protobuf hands over text that is not UTF-8 as bytes.
    for raw in sorted(text for text in taken if isinstance(text, bytes)):
        escaped = raw.decode(errors="backslashreplace")
        while escaped in taken:
            escaped += "_"
        taken.add(escaped)
        spelling[raw] = escaped
    if spelling:
        _respell(proto, {raw: escaped.encode() for raw, escaped in spelling.items()})
    return {escaped: raw for raw, escaped in spelling.items()}


def _is_all_utf8(proto: onnx.ModelProto) -> bool:
    """False also for a model that is too deep or too large to tell in this quick way."""
    try:
        _strict_model().FromString(proto.SerializeToString())
    except (DecodeError, EncodeError, UnicodeDecodeError):
        return False
    return True


@functools.cache
def _strict_model() -> type[Message]:
    """ModelProto as proto3, whose parser refuses text that is not UTF-8."""
    definition = descriptor_pb2.FileDescriptorProto()
    onnx.ModelProto.DESCRIPTOR.file.CopyToProto(definition)
    definition.syntax = "proto3"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(definition)
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName(onnx.ModelProto.DESCRIPTOR.full_name)
    )


def restore_text(proto: onnx.ModelProto, originals: Mapping[str, bytes]) -> None:
    if originals:
        _respell(proto, originals)


def _respell(proto: onnx.ModelProto, spelling: Mapping[Any, bytes]) -> None:
    for message, field, texts in _text_fields(proto):
        if any(text in spelling for text in texts):
            # Assigning would refuse bytes that are not UTF-8, and parsing does not.
            message.ClearField(field.name)
            for text in texts:
                merge_field(message, field.number, spelling.get(text) or text.encode())


def _text_fields(proto: Message) -> Iterator[tuple[Message, FieldDescriptor, list[Any]]]:
    pending = [proto]
    while pending:
        message = pending.pop()
        for field, value in message.ListFields():
            if (kind := field.type) == _TEXT:
                yield message, field, list(value) if field.is_repeated else [value]
            elif kind == _MESSAGE:
                pending.extend(value if field.is_repeated else [value])


def deserialize(proto: onnx.ModelProto, survey: Survey) -> ir.Model:
    """As onnx-ir does. If it would fail on a list of strings, every list passes through as hex."""
    defaults = (each for function in proto.functions for each in function.attribute_proto)
    attributes = [*(each for _, each in survey.attributes), *defaults]
    lists = [each.strings for each in attributes if each.strings]
    if all(_is_text(item) for strings in lists for item in strings):
        return read_model(proto)
    for strings in lists:
        strings[:] = [item.hex().encode() for item in strings]
    model = read_model(proto)
    holders: list[ir.Node | ir.Function] = [*all_nodes(model), *model.functions.values()]
    for holder in holders:
        for name, given in holder.attributes.items():
            if given.type is _STRINGS and given.value:
                raws = map(bytes.fromhex, given.value)
                items = [raw.decode() if _is_text(raw) else _Bytes(raw) for raw in raws]
                holder.attributes[name] = ir.Attr(
                    name, _STRINGS, items, doc_string=given.doc_string
                )
    return model


def _is_text(raw: bytes) -> bool:
    return raw.decode(errors="replace").encode() == raw
