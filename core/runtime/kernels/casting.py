"""Conversion between types."""

from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir

from ..registry import kernel
from ..state import converted, reserve
from ..values import Array
from .common import check_choice, numpy_dtype

_FLOAT8 = frozenset(
    np.dtype(getattr(ml_dtypes, f"float8_{name}"))
    for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")
)
_POWER_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)
_STRING_BYTES = 80  # about what one short Python string takes


@kernel("Cast", copies=0)
def cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    return convert(x, numpy_dtype(to), saturate, round_mode)


@kernel("CastLike", copies=0)
def cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return convert(x, like.dtype, saturate, round_mode)


@kernel("BitCast", copies=0)
def bit_cast(x: Array, *, to: int) -> Array:
    if ir.DataType.from_numpy(x.dtype).bitwidth != ir.DataType(to).bitwidth:
        raise ValueError("the two types differ in width")
    return x.view(numpy_dtype(to))


def is_integer(dtype: np.dtype[Any]) -> bool:
    """True for the 2-bit and 4-bit types too."""
    return dtype.kind in "iu" or "int" in dtype.type.__name__


def convert(x: Array, dtype: np.dtype[Any], saturate: int = 1, round_mode: str = "up") -> Array:
    if x.dtype == dtype:
        return x
    if dtype.kind == "O":
        return _to_strings(x)
    reserve(x.shape, dtype)
    if x.dtype.kind == "O":
        x = _from_strings(x, dtype)
    elif x.dtype.type.__module__ == "ml_dtypes":
        # The types of ml_dtypes do not all convert to one another; float32 holds each exactly.
        x = converted(x, np.int8 if is_integer(x.dtype) else np.float32)
    if dtype == _POWER_OF_TWO:
        return _to_power_of_two(x, saturate, round_mode)
    if dtype in _FLOAT8 and saturate:
        largest = float(ir.DataType.from_numpy(dtype).max)
        reserve(x.shape, np.float64)
        x = np.clip(x, -largest, largest)
    return np.asarray(x).astype(dtype, copy=False)


def _to_strings(x: Array) -> Array:
    reserve(x.shape, np.uint8, copies=_STRING_BYTES)
    if x.dtype.kind == "b" or is_integer(x.dtype):
        texts = [str(int(number)) for number in x.flat]
    else:
        special = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}
        texts = [special.get(text, text) for text in (f"{float(n):.8g}" for n in x.flat)]
    return np.array(texts, dtype=object).reshape(x.shape)


def _from_strings(x: Array, dtype: np.dtype[Any]) -> Array:
    if not is_integer(dtype):
        return np.array([float(text) for text in x.flat], np.float64).reshape(x.shape)
    # By way of a float only where needed, since that loses the digits of a long integer.
    numbers = [int(t) if t.strip().lstrip("+-").isdecimal() else int(float(t)) for t in x.flat]
    return np.array([number % 2**64 for number in numbers], np.uint64).reshape(x.shape)


def _to_power_of_two(x: Array, saturate: int, round_mode: str) -> Array:
    """float8e8m0 stores only an exponent, plus 127. The code 255 is NaN."""
    check_choice("round_mode", round_mode, "up", "down", "nearest")
    reserve(x.shape, np.float64, copies=4)
    size = np.abs(x.astype(np.float64))
    smallest, largest = 2.0**-127, 2.0**127
    fraction, exponent = np.frexp(np.clip(size, smallest, largest))  # 0.5 <= fraction < 1
    rounds_up = {"up": fraction > 0.5, "down": False, "nearest": fraction >= 0.75}[round_mode]
    valid = ~np.isnan(size) if saturate else (smallest <= size) & (size <= largest)
    codes = np.where(valid, exponent + 126 + rounds_up, 255).astype(np.uint8)
    return np.asarray(codes.view(_POWER_OF_TWO))
