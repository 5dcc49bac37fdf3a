"""From a file's bytes to a ModelProto, or to the reason why the file is not one."""

import io
import itertools
import re
from pathlib import PurePath
from typing import BinaryIO

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from ..support.errors import ModelError
from ..support.limits import current_limits
from ..support.text import format_bytes
from .size import too_many_nodes
from .text_form import parse_text_form
from .wire import DEEPEST, CutShortError, parse_deep, read_skeleton

TEXT_SUFFIXES = (".onnxtxt", ".onnxtext", ".txt")
JSON_SUFFIXES = (".json", ".onnxjson")
TEXTPROTO_SUFFIXES = (".txtpb", ".textproto", ".prototxt", ".pbtxt")

# Each match runs to the next key that names an operator, over any strings and comments.
_QUOTED = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|#[^\n]*+"""
_KEY = r'(?:"opType"|"op_type"|op_type)\s*+:'
_OPERATOR_KEY = re.compile(rf"""(?:[^"'#o]++|(?!{_KEY})(?:{_QUOTED}|.))*+({_KEY})?""", re.DOTALL)

# Files that people mistake for an ONNX model, by their first bytes.
_LOOKALIKES = {
    rb"(\xef\xbb\xbf)?version https://git-lfs": (
        "a Git LFS pointer, not the model itself. Run `git lfs pull` to fetch the model"
    ),
    rb"PK\x03\x04": "a zip archive (a PyTorch checkpoint, perhaps), not an ONNX model",
    rb"\x1f\x8b": "a gzip archive, not an ONNX model. Unpack it first",
    rb"\x80[\x02-\x05]": "a Python pickle, not an ONNX model",
    rb"GGUF": "a GGUF file, not an ONNX model",
    rb"\x89HDF": "an HDF5 (Keras) file, not an ONNX model",
    rb"....TFL3": "a TensorFlow Lite file, not an ONNX model",
    rb"....ORTM": "in onnxruntime's own .ort format, not an ONNX model",
    rb'....\x00{4}\{"': "a safetensors file: weights without a graph, not an ONNX model",
    rb"(?i:\s*<(!doctype|html))": "a web page, not an ONNX model. Download the raw file",
}


def read_proto(stream: BinaryIO, filename: str) -> tuple[onnx.ModelProto, dict[str, slice]]:
    """The model, and the places in the file of the large weights that were left out of it."""
    head = stream.read(64)
    if not head:
        raise ModelError("The file is empty.")
    for signature, description in _LOOKALIKES.items():
        if re.match(signature, head, re.DOTALL):
            raise ModelError(f"The file is {description}.")
    suffix = PurePath(filename).suffix.lower()
    if suffix in TEXT_SUFFIXES + JSON_SUFFIXES + TEXTPROTO_SUFFIXES:
        return _parse_text(head + stream.read(), suffix), {}
    return _parse_binary(stream, head)


def _parse_binary(stream: BinaryIO, head: bytes) -> tuple[onnx.ModelProto, dict[str, slice]]:
    # Exporters write the IR version first: field 1, a small number.
    starts_like_onnx = re.match(rb"\x08([\x01-\x1f]|$)", head) is not None
    size = stream.seek(0, io.SEEK_END)
    try:
        model, places = read_skeleton(stream)
    except DecodeError as error:
        if not starts_like_onnx:
            raise ModelError(
                "The file is not an ONNX model. (A model in text form must end in .onnxtxt, "
                ".json or .txtpb.)"
            ) from error
        if isinstance(error, CutShortError) and error.needed > size:
            raise ModelError(
                f"The file is cut short: it has {format_bytes(size)}, and "
                f"{format_bytes(error.needed - size)} or more are missing. Fetch it again."
            ) from error
        model, places = _parse_deep(stream), {}
    if starts_like_onnx and not (model.HasField("graph") and model.opset_import):
        lacking = "opset list" if model.HasField("graph") else "graph"
        raise ModelError(f"The file is cut short or not an ONNX model: it has no {lacking}.")
    return model, places


def _parse_deep(stream: BinaryIO) -> onnx.ModelProto:
    model = onnx.ModelProto()
    stream.seek(0)
    try:
        parse_deep(model, stream.read())
    except DecodeError as error:
        raise ModelError("The file is damaged: it starts as ONNX, and cannot be read.") from error
    return model


def _check_node_count(text: str) -> None:
    """protobuf parses JSON and its own text in Python, which takes many seconds at the limit."""
    most = current_limits().max_nodes
    if text.count("op_type") + text.count("opType") > most:
        keys = filter(None, (found[1] for found in _OPERATOR_KEY.finditer(text)))
        if next(itertools.islice(keys, most, None), None):
            raise too_many_nodes()


def _parse_text(data: bytes, suffix: str) -> onnx.ModelProto:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
        if suffix not in TEXT_SUFFIXES:
            _check_node_count(text)
        if suffix in JSON_SUFFIXES:
            return json_format.Parse(text, onnx.ModelProto(), max_recursion_depth=DEEPEST)
        if suffix in TEXTPROTO_SUFFIXES:
            return text_format.Parse(text, onnx.ModelProto())
        return parse_text_form(text)
    except UnicodeDecodeError as error:
        raise ModelError(f"A {suffix} file must be UTF-8 text, and this one is not.") from error
    except RecursionError as error:
        raise ModelError("The text nests graphs or types too deeply.") from error
    except (json_format.ParseError, text_format.ParseError, ValueError) as error:
        # protobuf starts with a clause for each enclosing message, and the cause comes last.
        cause = re.sub(r"^(Failed to parse \w+ field: )+", r"\1", str(error))
        summary = " ".join(cause.split("Available Fields")[0].split())[:300]
        raise ModelError(f"The text is not an ONNX model: {summary}") from error
