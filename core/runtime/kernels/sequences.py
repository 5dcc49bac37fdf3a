"""Sequences, which are lists, and optionals, which are a value or None."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..interpreter import Body
from ..registry import kernel
from ..state import check_time, current_run, reserve
from ..values import Array
from .common import check_same_type, ints
from .layout import concat, cut


@kernel("SequenceEmpty", copies=0)
def sequence_empty(*, dtype: int = 1) -> list[Array]:
    return []


@kernel("SequenceConstruct", copies=0)
def sequence_construct(*items: Array) -> list[Array]:
    check_same_type(*items)
    return list(items)


@kernel("SequenceLength", copies=0)
def sequence_length(sequence: list[Array]) -> Array:
    return np.array(len(sequence), np.int64)


def _position(given: Array, length: int, highest: int) -> int:
    position: int = given.item()
    if not -length <= position <= highest:
        raise ValueError(f"position {position} is outside a sequence of {length}")
    return position + length if position < 0 else position


@kernel("SequenceAt", copies=0)
def sequence_at(sequence: list[Array], position: Array) -> Array:
    return sequence[_position(position, len(sequence), len(sequence) - 1)]


@kernel("SequenceInsert", copies=0)
def sequence_insert(sequence: list[Array], x: Array, position: Array | None = None) -> list[Array]:
    check_same_type(x, *sequence[:1])
    at = len(sequence) if position is None else _position(position, len(sequence), len(sequence))
    return [*sequence[:at], x, *sequence[at:]]


@kernel("SequenceErase", copies=0)
def sequence_erase(sequence: list[Array], position: Array | None = None) -> list[Array]:
    at = _position(np.array(-1) if position is None else position, len(sequence), len(sequence) - 1)
    return [*sequence[:at], *sequence[at + 1 :]]


@kernel("SplitToSequence", copies=0)
def split_to_sequence(
    x: Array, split: Array | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Array]:
    if split is not None and split.ndim:
        return cut(x, ints(split), axis)
    size = 1 if split is None else split.item()
    if size < 1:
        raise ValueError(f"it cannot make pieces of size {size}")
    whole, rest = divmod(x.shape[axis], size)
    reserve([whole], np.uint8, copies=np.ndarray.__sizeof__(x[:0]))  # each view is an object
    pieces = cut(x, [size] * whole + [rest] * bool(rest), axis)
    return [piece.squeeze(axis) for piece in pieces] if split is None and not keepdims else pieces


@kernel("ConcatFromSequence", copies=0)
def concat_from_sequence(sequence: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    if not sequence:
        raise ValueError("the sequence is empty")
    if new_axis:
        axis = normalize_axis_index(axis, sequence[0].ndim + 1)
        sequence = [np.expand_dims(item, axis) for item in sequence]
    return concat(*sequence, axis=axis)


@kernel("SequenceMap", copies=0)
def sequence_map(sequence: list[Array], *others: Any, body: Body) -> tuple[list[Array], ...]:
    columns = [x if isinstance(x, list) else [x] * len(sequence) for x in others]
    if any(len(column) != len(sequence) for column in columns):
        raise ValueError("its sequences differ in length")
    results: list[Any] = [[] for _ in body.outputs]
    with current_run().holding(results):
        for arguments in zip(sequence, *columns, strict=True):
            check_time()
            for result, value in zip(results, body(*arguments), strict=True):
                result.append(value)
    return tuple(results)


@kernel("Optional", copies=0)
def optional(value: Any = None, *, type: object = None) -> Any:
    return value


@kernel("OptionalHasElement", copies=0)
def optional_has_element(value: Any = None) -> Array:
    return np.array(value is not None)


@kernel("OptionalGetElement", copies=0)
def optional_get_element(value: Any) -> Any:
    if value is None:
        raise ValueError("the optional is empty")
    return value
