"""Tensors written as Python or JSON values: a number, nested lists, or a shape with its data."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model import dtype_name
from ..runtime.feeds import can_hold
from ..runtime.values import Array
from ..support.errors import InputError
from ..support.text import format_shape, plural


def literal_rank(value: Any) -> int | None:
    """How deep the lists go, judged by their first items. None if those are not plain values."""
    rank = 0
    while isinstance(value, list | tuple):
        if not value:
            return rank + 1
        value, rank = value[0], rank + 1
    return rank if isinstance(value, int | float | str | bytes) else None


def from_literal(name: str, literal: Any, dtype: ir.DataType | None) -> Array:
    """An array of the input's type. A value that the type cannot hold is an error."""
    shape, items = (
        _shaped(name, literal) if isinstance(literal, Mapping) else _nested(name, literal)
    )
    if not dtype:
        raise InputError(f"The input '{name}' declares no type, so it must be given as an array.")
    for item in items:
        if not can_hold(dtype, item):
            raise _cannot_hold(name, dtype, item)
    try:
        with np.errstate(over="ignore"):
            array = np.array(items, dtype.numpy()).reshape(shape)
    except (OverflowError, ValueError) as error:
        raise InputError(f"The input '{name}' cannot be made: {error}.") from error
    if dtype.is_floating_point():
        for index in np.flatnonzero(~np.isfinite(array)):
            if math.isfinite(items[index]):
                raise _cannot_hold(name, dtype, items[index])
    return array


def _nested(name: str, literal: Any) -> tuple[list[int], list[Any]]:
    shape, items = [], [literal]
    while any(isinstance(item, list | tuple) for item in items):
        lengths = {len(item) if isinstance(item, list | tuple) else None for item in items}
        if len(lengths) > 1:
            raise InputError(f"The rows of the input '{name}' are not all the same length.")
        shape.append(len(items[0]))
        items = [inner for item in items for inner in item]
    return shape, [item.item() if isinstance(item, np.generic) else item for item in items]


def _shaped(name: str, literal: Mapping[Any, Any]) -> tuple[list[int], list[Any]]:
    """Nested lists cannot show the sizes after an empty axis, so a shape can be spelled out."""
    shape = literal.get("shape")
    is_shape = isinstance(shape, list) and all(type(size) is int and size >= 0 for size in shape)
    if shape is None or not is_shape or literal.keys() != {"shape", "data"}:
        raise InputError(
            f"The input '{name}' must be a number, nested lists, or an object with just "
            '"shape" (a list of sizes) and "data".'
        )
    items = _nested(name, literal["data"])[1]
    if len(items) != math.prod(shape):
        raise InputError(
            f"The input '{name}' has shape {format_shape(shape)}, "
            f"but {plural(len(items), 'value')} as its data."
        )
    return shape, items


def _cannot_hold(name: str, dtype: ir.DataType, item: Any) -> InputError:
    shown = "an empty value" if item is None else f"{item!r:.40}"
    return InputError(f"The input '{name}' is {dtype_name(dtype)}, which cannot hold {shown}.")
