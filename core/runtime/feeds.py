"""Checking a run's inputs against what the model declares."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model import MapType, dtype_name
from ..model.axes import DECLARED_ZERO_ADVICE
from ..support.errors import InputError, suggestion
from ..support.text import format_shape, listing
from .values import Array, TypedMap, as_value, describe


def checked_inputs(graph: ir.Graph, inputs: Mapping[str, Any]) -> list[Any]:
    """A value for each of the graph's inputs, in order. Axes that share a name may differ."""
    names = [str(value.name) for value in graph.inputs]
    known = set(names)
    for name in inputs:
        if name not in known:
            raise InputError(f"The model has no input '{name}'.{suggestion(str(name), names)}")
    missing = [f"'{v.name}'" for v in graph.inputs if v.name not in inputs and _is_required(v)]
    if missing:
        raise InputError(f"No value was given for the input {listing(missing)}.")
    values = []
    for name, declared in zip(names, graph.inputs, strict=True):
        if name in inputs:
            values.append(_checked(name, inputs[name], declared.type, declared.shape))
        else:
            default = declared.const_value
            values.append(None if default is None else as_value(default.numpy()))
    return values


def _is_required(value: ir.Value) -> bool:
    return value.const_value is None and not isinstance(value.type, ir.OptionalType)


def _checked(name: str, value: Any, kind: Any, shape: ir.Shape | None) -> Any:
    if kind is None:
        return as_value(value)
    if isinstance(kind, ir.OptionalType):
        return None if value is None else _checked(name, value, kind.elem_type, shape)
    if isinstance(kind, ir.SequenceType):
        if not isinstance(value, list | tuple):
            raise InputError(f"The input '{name}' must be a list, not {describe(value)}.")
        return [_checked(f"{name}[{i}]", v, kind.elem_type, shape) for i, v in enumerate(value)]
    if isinstance(kind, MapType):
        return _checked_map(name, value, kind)
    if isinstance(kind, ir.OpaqueType):
        raise InputError(
            f"The input '{name}' has an opaque type, which only its own runtime can make."
        )
    if not isinstance(value, np.ndarray | np.generic):
        raise InputError(f"The input '{name}' must be a NumPy array, not {describe(value)}.")
    array = as_value(value)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if kind.dtype is not ir.DataType.UNDEFINED and array.dtype != kind.dtype.numpy():
        raise InputError(
            f"The input '{name}' must be {dtype_name(kind.dtype)}, but is {describe(array)}."
        )
    if shape is not None:
        check_shape(name, array, shape)
    return array


def _checked_map(name: str, value: Any, kind: MapType) -> TypedMap:
    if kind.value is None:
        raise InputError(f"The input '{name}' is a map of containers, which no operator takes.")
    if not isinstance(value, Mapping):
        raise InputError(f"The input '{name}' must be a {kind}, not {describe(value)}.")
    columns = []
    for items, dtype in ((value.keys(), kind.key), (value.values(), kind.value)):
        plain = [item.item() if isinstance(item, np.generic) else item for item in items]
        if strays := [item for item in plain if not can_hold(dtype, item)]:
            raise InputError(f"The input '{name}' is a {kind}, so cannot hold {strays[0]!r:.40}.")
        with np.errstate(over="ignore"):
            columns.append(as_value(np.array(plain, dtype.numpy())).tolist())
    entries = TypedMap(zip(*columns, strict=True))
    entries.dtype = kind.value.numpy()
    return entries


def can_hold(dtype: ir.DataType, item: Any) -> bool:
    """Whether a Python value is one of this type."""
    if dtype is ir.DataType.STRING:
        return isinstance(item, str | bytes)
    if not isinstance(item, int | float):
        return False
    if dtype is ir.DataType.BOOL:
        return item in (0, 1)
    if dtype.is_integer():
        return bool(dtype.min <= item <= dtype.max) and item == int(item)
    return isinstance(item, float) or abs(item) <= sys.float_info.max


def check_shape(name: str, array: Array, shape: ir.Shape) -> None:
    dims = [dim if isinstance(dim, int) else dim.value for dim in shape]
    wanted = format_shape("?" if dim in (None, "") else dim for dim in dims)
    problem = f"The input '{name}' has shape {format_shape(array.shape)}"
    if array.ndim != len(dims):
        raise InputError(f"{problem}, but must have rank {len(dims)} ({wanted}).")
    for axis, (dim, size) in enumerate(zip(dims, array.shape, strict=True)):
        if isinstance(dim, int) and dim >= 0 and dim != size:
            advice = f" {DECLARED_ZERO_ADVICE}" if dim == 0 else ""
            raise InputError(f"{problem}, but axis {axis} must have size {dim} ({wanted}).{advice}")
