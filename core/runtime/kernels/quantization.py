"""Quantized operators. Integer products go through BLAS, in floats that hold them exactly."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.lib.array_utils import normalize_axis_index

from ..registry import kernel, widened
from ..state import converted, derived, is_weight, reserve
from ..values import Array
from .casting import convert, is_integer
from .common import along, check_same_type, numpy_dtype
from .convolution import conv
from .linear import matmul

_EXACT_IN_FLOAT32 = 2**24  # every integer up to here


def _spread(parameter: Array, x: Array, axis: int, block_size: int) -> Array:
    """A scale or zero point, shaped to broadcast: for the tensor, an axis, or blocks of an axis."""
    if parameter.size == 1:
        return parameter.reshape(())
    axis = normalize_axis_index(0 if x.ndim == 1 else axis, x.ndim)
    if block_size:
        reserve(x.shape, parameter.dtype)
        return parameter.take(np.arange(x.shape[axis]) // block_size, axis)
    if parameter.shape != (x.shape[axis],):
        raise ValueError(f"it needs one scale and zero point, or {x.shape[axis]} for axis {axis}")
    return along(axis, x.ndim, parameter)


def _saturated(steps: Array, zero_point: Array | None, dtype: np.dtype[Any]) -> Array:
    """Round, shift and clip to an integer type. This overwrites `steps`, a scratch array."""
    steps = np.asarray(steps)
    np.rint(steps, out=steps)
    if zero_point is not None:
        steps += zero_point.astype(steps.dtype)
    info = ir.DataType.from_numpy(dtype)
    steps.clip(info.min, info.max, out=steps)
    if np.isnan(steps.max(initial=0)):
        np.fmax(steps, info.min, out=steps)  # NaN becomes the lowest value, as in onnxruntime
    return convert(steps, dtype)


@kernel("QuantizeLinear", copies=2)
def quantize_linear(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Array:
    dtype = numpy_dtype(output_dtype or 2) if zero_point is None else zero_point.dtype
    division = numpy_dtype(precision) if precision else scale.dtype
    if division.itemsize == 1 or is_integer(division):
        division = np.dtype(np.float32 if division.itemsize == 1 else np.float64)
    steps = convert(x, division) / _spread(convert(scale, division), x, axis, block_size)
    steps = widened(np.asarray(steps))
    if zero_point is not None:
        zero_point = _spread(convert(zero_point, steps.dtype), x, axis, block_size)
    if is_integer(dtype):
        return _saturated(steps, zero_point, dtype)
    if zero_point is not None and zero_point.any():
        steps = np.asarray(steps + zero_point)
    return convert(steps, dtype, saturate)


@kernel("DequantizeLinear", copies=0)
def dequantize_linear(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    check_same_type(x, zero_point)
    reserve(x.shape, np.float32)
    result = x.astype(np.float32)
    if zero_point is not None and (shift := zero_point.astype(np.float32)).any():
        result -= _spread(shift, x, axis, block_size)
    result *= _spread(scale.astype(np.float32), x, axis, block_size)
    return convert(result, numpy_dtype(output_dtype) if output_dtype else scale.dtype)


@kernel("DynamicQuantizeLinear", copies=2)
def dynamic_quantize_linear(x: Array) -> tuple[Array, Array, Array]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.array((high - low) / 255 if high != low else 1, x.dtype)
    lowest, highest = np.rint(low / scale), np.rint(high / scale)
    steps = np.asarray(x / scale)
    if not highest - lowest <= 255:  # by rounding, or with a NaN. Else nothing needs clipping.
        byte = np.dtype(np.uint8)
        zero_point = _saturated(-low / scale, None, byte)
        return _saturated(steps, zero_point, byte), scale, zero_point
    np.rint(steps, steps)
    steps -= lowest
    return steps.astype(np.uint8), scale, np.array(-lowest, np.uint8)


def _centred(x: Array, zero_point: Array | None) -> tuple[Array, int]:
    """`x - zero_point` in float32, and a bound on its magnitude that holds for any x."""
    check_same_type(x, zero_point)
    zeros = [0] if zero_point is None else zero_point.ravel().tolist()
    if zero_point is None or not any(zeros):
        floats = converted(x, np.float32)
    else:
        reserve(x.shape, np.float32)
        floats = x.astype(np.float32)
        floats -= zero_point.astype(np.float32)
    if not is_integer(x.dtype):
        return floats, 0
    info = np.iinfo(x.dtype)
    return floats, max(max(zeros, default=0) - info.min, info.max - min(zeros, default=0))


def _heaviest(weights: Array, *, axes: tuple[int, ...]) -> int:
    """The largest sum of magnitudes along these axes. It is exact up to 2**24, which will do."""
    return int(np.abs(weights).sum(axes).max(initial=0))


def _fits_float32(bound: int, weights: Array, weight_bound: int, axes: tuple[int, ...]) -> bool:
    """Whether sums of products along these axes are exact, with factors up to `bound`."""
    if bound * weight_bound * math.prod([weights.shape[a] for a in axes]) <= _EXACT_IN_FLOAT32:
        return True
    # Few trained weights are near their type's limits. That is worth finding out only once.
    return is_weight(weights) and bound * derived(_heaviest, weights, axes=axes) < _EXACT_IN_FLOAT32


def _per_row(parameter: Array) -> Array:
    return parameter[:, None] if parameter.ndim == 1 and parameter.size > 1 else parameter


@kernel("MatMulInteger", copies=0)
def matmul_integer(
    a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    left, left_bound = _centred(a, None if a_zero is None else _per_row(a_zero))
    right, right_bound = derived(_centred, b, b_zero)
    if not left_bound or not right_bound:  # 8-bit floats, from QLinearMatMul
        return matmul(left, right)
    inner = left.shape[-1]
    if inner != right.shape[-min(right.ndim, 2)]:
        raise ValueError("the inner sizes differ")
    if _fits_float32(left_bound, right, right_bound, (-min(right.ndim, 2),)):
        return converted(np.asarray(matmul(left, right)), np.int32)
    # Cut the inner axis into pieces so short that no sum can lose a bit.
    step = _EXACT_IN_FLOAT32 // (left_bound * right_bound)
    total = None
    for start in range(0, inner, step):
        piece = slice(start, start + step)
        rows = right[piece] if right.ndim == 1 else right[..., piece, :]
        product = converted(np.asarray(matmul(left[..., piece], rows)), np.int32)
        total = product if total is None else total + product
    assert total is not None
    return total


@kernel("QLinearMatMul", copies=0)
def qlinear_matmul(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    y_scale: Array,
    y_zero: Array,
) -> Array:
    scale = _per_row(widened(a_scale)) * widened(b_scale) / _per_row(widened(y_scale))
    return requantized(matmul_integer(a, b, a_zero, b_zero), scale, _per_row(y_zero))


def requantized(total: Array, scale: Array, zero_point: Array) -> Array:
    reserve(total.shape, np.float32, copies=3)
    steps = total.astype(np.float32)
    steps *= scale.reshape(()) if scale.size == 1 else scale
    if zero_point.size == 1:
        zero_point = zero_point.reshape(())
    if is_integer(zero_point.dtype):
        return _saturated(steps, zero_point, zero_point.dtype)
    return convert(steps + zero_point.astype(np.float32), zero_point.dtype)


def _centred_filters(w: Array, zero_point: Array | None) -> tuple[Array, int]:
    return _centred(w, None if zero_point is None else along(0, w.ndim, zero_point))


@kernel("ConvInteger", copies=0)
def conv_integer(
    x: Array,
    w: Array,
    x_zero: Array | None = None,
    w_zero: Array | None = None,
    **geometry: Any,
) -> Array:
    data, data_bound = _centred(x, x_zero)
    filters, filter_bound = derived(_centred_filters, w, w_zero)
    if not _fits_float32(data_bound, filters, filter_bound, tuple(range(1, w.ndim))):
        data, filters = converted(data, np.float64), converted(filters, np.float64)
    return converted(conv(data, filters, **geometry), np.int32)


@kernel("QLinearConv", copies=0)
def qlinear_conv(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    w: Array,
    w_scale: Array,
    w_zero: Array,
    y_scale: Array,
    y_zero: Array,
    bias: Array | None = None,
    **geometry: Any,
) -> Array:
    total = conv_integer(x, w, x_zero, w_zero, **geometry)
    if bias is not None:
        total = total + along(1, x.ndim, bias)
    return requantized(total, along(1, x.ndim, np.asarray(x_scale * w_scale / y_scale)), y_zero)
