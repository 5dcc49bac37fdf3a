"""Reading and writing a binary model with its large weights kept away from protobuf.

protobuf copies every byte that it parses or serialises, which is most of the time and memory spent
on a real model. So the `raw_data` of the main graph's initializers moves straight between the file
and NumPy, and protobuf sees only the rest: the skeleton.
"""

import io
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import onnx
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray

from ..support.limits import current_limits
from .size import too_many_nodes
from .stored import StoredArray, chunks_of

Weight = NDArray[Any] | StoredArray
Weights = Mapping[str, Weight]
_Part = bytes | Weight

# Anything smaller stays in the skeleton, where shape inference and the checker can read it.
LARGE_BYTES = 4096
# Levels of messages, in any form of file.
DEEPEST = 116

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_NODE_TAG = onnx.GraphProto.NODE_FIELD_NUMBER * 8 + _LENGTH_PREFIXED
_WINDOW = 16384


class CutShortError(DecodeError):
    """A field claims more bytes than there are."""

    def __init__(self, needed: int) -> None:
        super().__init__()
        self.needed = needed


class _Field(NamedTuple):
    number: int
    start: int  # of the tag
    body: int
    end: int

    def is_large(self, number: int) -> bool:
        return self.number == number and self.end - self.body >= LARGE_BYTES


def read_skeleton(stream: BinaryIO) -> tuple[onnx.ModelProto, dict[str, slice]]:
    """The model without its large weights, and by name where in the file those are."""
    model = onnx.ModelProto()
    places: dict[str, slice] = {}
    # Merging a message's fields a few at a time equals parsing it whole.
    size, rest = stream.seek(0, io.SEEK_END), 0
    for field in _fields(stream, 0, size):
        if not field.is_large(_GRAPH):
            continue
        model.MergeFromString(_read(stream, rest, field.start))
        rest = field.end
        merged_to = field.body
        for inner in _fields(stream, _after_nodes(stream, field.body, field.end), field.end):
            if inner.is_large(_INITIALIZER):
                model.graph.MergeFromString(_read(stream, merged_to, inner.start))
                _read_initializer(stream, inner, model.graph.initializer.add(), places)
                merged_to = inner.end
        model.graph.MergeFromString(_read(stream, merged_to, field.end))
    model.MergeFromString(_read(stream, rest, size))
    return model, places


def _after_nodes(stream: BinaryIO, start: int, end: int) -> int:
    """A graph begins with its nodes. This skips them ten times as fast as `_fields` would."""
    room = current_limits().max_nodes
    while True:
        window, at = _read(stream, start, min(start + _WINDOW, end)), 0
        last = len(window) - 10  # at which a tag and a length still fit
        while at < last and window[at] == _NODE_TAG:
            size, body = window[at + 1], at + 2
            if size >= 0x80:
                header = io.BytesIO(window[at + 1 : at + 11])
                size, body = _read_varint(header), at + 1 + header.tell()
            if start + body + size > end:
                raise CutShortError(start + body + size)
            at, room = body + size, room - 1
        if room < 0:
            raise too_many_nodes()
        if not at:
            return start
        start += at


def parse_deep(message: Message, data: bytes, spare_levels: int = DEEPEST - 100) -> None:
    """`ParseFromString`, for messages a little deeper than the 100 levels that protobuf reads.

    A subgraph takes three levels, so the types in the 32nd lie past that.
    """
    try:
        message.ParseFromString(data)
    except DecodeError:
        if not spare_levels:
            raise
        message.Clear()
        for field in _fields(io.BytesIO(data), 0, len(data)):
            declared = message.DESCRIPTOR.fields_by_number.get(field.number)
            if declared is None or declared.message_type is None:
                message.MergeFromString(data[field.start : field.end])
                continue
            inner = getattr(message, declared.name)
            inner = inner.add() if declared.is_repeated else inner
            parse_deep(inner, data[field.body : field.end], spare_levels - 1)


def merge_field(message: Message, number: int, data: bytes) -> None:
    message.MergeFromString(_varint(number * 8 + _LENGTH_PREFIXED) + _varint(len(data)) + data)


def _read_initializer(
    stream: BinaryIO, initializer: _Field, tensor: onnx.TensorProto, places: dict[str, slice]
) -> None:
    raw = None
    for field in _fields(stream, initializer.body, initializer.end):
        if field.is_large(_RAW_DATA):
            raw = field
        else:
            tensor.MergeFromString(_read(stream, field.start, field.end))
    if raw is not None:
        places[tensor.name] = slice(raw.body, raw.end)


def _read(stream: BinaryIO, start: int, end: int) -> bytes:
    stream.seek(start)
    return stream.read(end - start)


def _fields(stream: BinaryIO, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        stream.seek(start)
        number, kind = divmod(_read_varint(stream), 8)
        if number == 0:
            raise DecodeError
        if kind == _VARINT:
            _read_varint(stream)
            size = 0
        elif kind == _LENGTH_PREFIXED:
            size = _read_varint(stream)
        elif kind in _FIXED_SIZES:
            size = _FIXED_SIZES[kind]
        else:
            raise DecodeError
        body = stream.tell()
        if body + size > end:
            raise CutShortError(body + size)
        yield _Field(number, start, body, body + size)
        start = body + size


def _read_varint(stream: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)
        if not byte:
            raise CutShortError(stream.tell() + 1)
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise DecodeError


def model_chunks(skeleton: onnx.ModelProto, weights: Weights) -> Iterator[bytes | memoryview]:
    """The pieces that, end to end, are the model's file. Takes the skeleton apart."""
    initializers: list[_Part] = []
    for tensor in skeleton.graph.initializer:
        parts: list[_Part] = [tensor.SerializeToString()]
        if tensor.name in weights:
            parts += _as_field(_RAW_DATA, [weights[tensor.name]])
        initializers += _as_field(_INITIALIZER, parts)
    skeleton.graph.ClearField("initializer")
    graph = _as_field(_GRAPH, [skeleton.graph.SerializeToString(), *initializers])
    skeleton.ClearField("graph")
    yield skeleton.SerializeToString()
    for part in graph:
        yield from [part] if isinstance(part, bytes) else raw_chunks(part)


def raw_chunks(weight: Weight) -> Iterator[memoryview]:
    chunks = weight.chunks() if isinstance(weight, StoredArray) else chunks_of(weight)
    return (chunk.data for chunk in chunks)


def _as_field(number: int, parts: list[_Part]) -> list[_Part]:
    size = sum(len(part) if isinstance(part, bytes) else part.nbytes for part in parts)
    return [_varint(number * 8 + _LENGTH_PREFIXED) + _varint(size), *parts]


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
