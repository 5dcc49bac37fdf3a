"""Comparing what a query writes with what a model holds. There is no tolerance: 1e-9 is not 0."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ..model import constant_array, constant_tensor


def is_setting(actual: Any, written: Any) -> bool:
    """Whether an attribute's value is the one written."""
    if isinstance(actual, ir.TensorProtocol):
        return _has_shape(actual, np.shape(written)) and _holds(actual.numpy(), written)
    if isinstance(written, list):
        is_alike = isinstance(actual, tuple) and len(actual) == len(written)
        return is_alike and all(map(is_setting, actual, written))
    if isinstance(actual, float):
        return _holds(np.array(actual, np.float32), written)  # the only float that ONNX stores
    return bool(actual == written)


def is_constant(value: ir.Value | None, written: NDArray[Any]) -> bool:
    tensor = constant_tensor(value)
    if tensor is None or not _has_shape(tensor, written.shape):
        return False
    array = constant_array(value)
    return array is not None and _holds(array, written)


def as_type(written: Any, dtype: ir.DataType) -> NDArray[Any] | None:
    """The numbers in a type, or None if that changes one by more than a float's rounding."""
    exact = np.array(written, dtype=object)
    if dtype is ir.DataType.STRING or any(isinstance(item, str) for item in exact.flat):
        return None
    is_float = dtype.is_floating_point()
    try:
        with np.errstate(all="ignore"):
            typed = (exact.astype(np.float64) if is_float else exact).astype(dtype.numpy())
    except (OverflowError, ValueError, TypeError):
        return None
    pairs = zip(exact.flat, typed.ravel().tolist(), strict=True)
    if is_float:
        return typed if all(_kind(given) == _kind(kept) for given, kept in pairs) else None
    return typed if all(given == kept for given, kept in pairs) else None


def _kind(number: float) -> tuple[bool, bool, bool]:
    return number == 0, math.isinf(number), math.isnan(number)


def _has_shape(tensor: ir.TensorProtocol, shape: tuple[int, ...]) -> bool:
    """A lone number stands for one element at any rank: exporters differ on that."""
    return tensor.shape.numpy() == shape if shape else tensor.size == 1


def _holds(array: NDArray[Any], written: Any) -> bool:
    if array.dtype.kind in "OSU":
        return False
    typed = as_type(written, ir.DataType.from_numpy(array.dtype))
    if typed is None:
        return False
    actual, wanted = array.ravel(), typed.ravel()
    return bool(np.all((actual == wanted) | ((actual != actual) & (wanted != wanted))))
