"""The operators that take or give maps."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from ...ops import declare
from ...ops.costs import free
from ...ops.operators import Attributes
from ...runtime import kernel
from ...runtime.state import allocate, prepared, reserve
from ...runtime.values import Array, map_values
from ...shapes import TensorInfo, const, shape_rule
from ...shapes.inference.info import UNKNOWN, Contents, map_info
from ...shapes.inference.op import Op, ShapeError
from . import common
from .common import ML

_ENTRY_BYTES = 64  # of a Python dict's slot and its float
_CASTS = {
    "TO_FLOAT": ir.DataType.FLOAT,
    "TO_INT64": ir.DataType.INT64,
    "TO_STRING": ir.DataType.STRING,
}


def _vocabulary(attributes: Attributes) -> Array:
    return common.typed_list(attributes, "string_vocabulary", "int64_vocabulary")


declare("CastMap", "data", domain=ML, flops=free)
declare(
    "ZipMap",
    "data",
    domain=ML,
    flops=free,
    summary=lambda attributes: {"classes": len(common.class_labels(attributes))},
)
declare(
    "DictVectorizer",
    "data",
    domain=ML,
    flops=free,
    summary=lambda attributes: {"keys": len(_vocabulary(attributes))},
    vocabulary=lambda attributes: _vocabulary(attributes).tolist(),
)


@shape_rule("ZipMap", domain=ML)
def _zipped_shape(op: Op) -> TensorInfo:
    labels = common.class_labels(common.attributes_of(op))
    each = map_info(const(len(set(labels.tolist()))), common.type_of(labels), ir.DataType.FLOAT)
    return TensorInfo(contents=Contents(common.count_rows(op, len(labels)), each))


def _entries(op: Op) -> Contents:
    if op[0].dtype is not None:
        raise ShapeError("it takes a map")
    return op[0].contents or Contents(op.fresh("entries"), UNKNOWN)


@shape_rule("DictVectorizer", domain=ML)
def _vector_shape(op: Op) -> TensorInfo:
    entries, count = _entries(op), len(_vocabulary(common.attributes_of(op)))
    # The specification allows no other keys. Runtimes ignore them, so this is not proven.
    symbols = op.scope.findings.symbols
    if record := symbols.get(entries.length.as_symbol() or ""):
        symbols[record.name] = replace(record, assumed_limit=max(count, record.assumed_limit or 0))
    return TensorInfo(entries.item.dtype, (const(1), const(count)))


@shape_rule("CastMap", domain=ML)
def _cast_shape(op: Op) -> TensorInfo:
    entries, is_sparse = _entries(op), op.attr("map_form") == "SPARSE"
    count = const(op.attr("max_map", 1)) if is_sparse else entries.length
    return TensorInfo(_CASTS.get(op.attr("cast_to", "TO_FLOAT")), (const(1), count))


@kernel("ZipMap", domain=ML, copies=0)
def zip_map(
    x: Array, *, classlabels_strings: Sequence[str] = (), classlabels_int64s: Sequence[int] = ()
) -> list[dict[Any, float]]:
    labels = classlabels_strings or classlabels_int64s
    rows = common.as_rows(x, len(labels))
    reserve((*rows.shape, _ENTRY_BYTES), np.uint8)
    return [dict(zip(labels, row, strict=True)) for row in rows.tolist()]


def _check_keys(entries: Any, kind: type) -> None:
    if not isinstance(entries, dict) or not all(isinstance(key, kind) for key in entries):
        raise ValueError(
            f"it takes a map whose keys are {'strings' if kind is str else 'integers'}"
        )


def _columns_by_key(vocabulary: Sequence[Any]) -> dict[Any, list[int]]:
    columns: dict[Any, list[int]] = {}
    for column, key in enumerate(vocabulary):
        columns.setdefault(key, []).append(column)
    return columns


@kernel("DictVectorizer", domain=ML, copies=0)
def dict_vectorizer(
    entries: dict[Any, Any],
    *,
    string_vocabulary: Sequence[str] = (),
    int64_vocabulary: Sequence[int] = (),
) -> Array:
    _check_keys(entries, str if string_vocabulary else int)
    vocabulary, dtype = string_vocabulary or int64_vocabulary, map_values(entries).dtype
    columns = prepared(_columns_by_key, vocabulary)
    vector = allocate((1, len(vocabulary)), dtype, "" if dtype.hasobject else 0)
    for key, value in entries.items():
        vector[0, columns.get(key, [])] = value
    return vector


def _whole_number(value: str | float) -> int:
    """As C reads it: the digits that a string starts with."""
    start = re.match(r"\s*[+-]?\d+", value) if isinstance(value, str) else None
    return int(start[0] if start else value)


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:f}"


# How each value is converted, and what onnxruntime puts where the map has none.
_CONVERSIONS: dict[str, tuple[Callable[[Any], Any], Any]] = {
    "TO_FLOAT": (float, 0),
    "TO_INT64": (_whole_number, 0),
    "TO_STRING": (_text, "0.f"),
}


@kernel("CastMap", domain=ML, copies=0)
def cast_map(
    entries: dict[int, Any], *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1
) -> Array:
    _check_keys(entries, int)
    convert, gap = common.chosen("cast_to", cast_to, _CONVERSIONS)
    is_sparse = common.chosen("map_form", map_form, {"DENSE": False, "SPARSE": True})
    if is_sparse and min(entries, default=0) < 0:
        raise ValueError("a negative key is no position")
    vector = allocate((1, max_map if is_sparse else len(entries)), _CASTS[cast_to].numpy(), gap)
    for rank, key in enumerate(sorted(entries)):
        if (position := key if is_sparse else rank) < vector.size:
            vector[0, position] = convert(entries[key])
    return vector
