"""Activation functions."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..registry import kernel
from ..state import reserve
from ..values import Array
from .common import as_matrix, check_choice, check_same_type, reserve_broadcast
from .reductions import reduce_max, reduce_sum

_FLOAT32_MAX = float(np.finfo(np.float32).max)


@kernel("Relu", widen=True, reuses=True)
def relu(x: Array, *, spare: Array | None = None) -> Array:
    # `clip` is vectorised for a scalar bound, and `maximum` is not.
    return x.clip(0, np.inf, spare) if x.dtype.kind == "f" else np.maximum(x, 0)


@kernel("LeakyRelu", copies=2, widen=True)
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    if 0 < alpha <= 1:
        scaled = np.asarray(x * alpha)
        return np.maximum(x, scaled, out=scaled)  # much faster than `where`
    return np.where(x < 0, x * alpha, x)


@kernel("PRelu", copies=0, widen=True)
def prelu(x: Array, slope: Array) -> Array:
    check_same_type(x, slope)
    reserve_broadcast(x.dtype, x, slope, copies=2)
    return np.where(x < 0, x * slope, x)


@kernel("ThresholdedRelu", widen=True)
def thresholded_relu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x > alpha, x, 0)


@kernel("Clip", widen=True)
def clip_by_attributes(x: Array, *, min: float = -_FLOAT32_MAX, max: float = _FLOAT32_MAX) -> Array:
    return x.clip(min, max)


@kernel("Clip", since=11, widen=True, reuses=True)
def clip(
    x: Array, low: Array | None = None, high: Array | None = None, *, spare: Array | None = None
) -> Array:
    check_same_type(x, low, high)
    if low is None and high is None:
        return x
    bounds: list[Any] = [None if bound is None else bound.reshape(()) for bound in (low, high)]
    return x.clip(bounds[0], bounds[1], spare)


@kernel("Sigmoid", copies=2, widen=True)
def sigmoid(x: Array) -> Array:
    result = np.asarray(np.exp(-x))
    result += 1
    np.divide(1, result, result)
    return result


@kernel("HardSigmoid", copies=2, widen=True)
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    line = np.asarray(x * alpha)
    line += beta
    return line.clip(0, 1, line)


@kernel("HardSwish", copies=2, widen=True)
def hard_swish(x: Array) -> Array:
    return x * hard_sigmoid(x, alpha=1 / 6)


@kernel("Swish", copies=3, widen=True)
def swish(x: Array, *, alpha: float = 1.0) -> Array:
    return x * sigmoid(x * alpha)


@kernel("Elu", copies=3, widen=True)
def elu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


@kernel("Selu", copies=3, widen=True)
def selu(x: Array, *, alpha: float = 1.67326319217, gamma: float = 1.05070102214) -> Array:
    return gamma * elu(x, alpha=alpha)


@kernel("Celu", copies=3, widen=True)
def celu(x: Array, *, alpha: float = 1.0) -> Array:
    return relu(x) + np.minimum(alpha * np.expm1(x / alpha), 0)


@kernel("Softplus", copies=3, widen=True)
def softplus(x: Array) -> Array:
    return relu(x) + np.log1p(np.exp(-np.abs(x)))


@kernel("Softsign", copies=2, widen=True)
def softsign(x: Array) -> Array:
    return np.asarray(x / (1 + np.abs(x)))


@kernel("Mish", copies=3, widen=True)
def mish(x: Array) -> Array:
    return x * np.tanh(softplus(x))


@kernel("Shrink", copies=3, widen=True)
def shrink(x: Array, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    return np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)).astype(x.dtype)


# NumPy has no erf, but a fast tanh. These coefficients, highest power first, are a minimax fit of
# erf(x) = tanh(x * P(x * x)) on [0, 4]. Further out P only grows, and erf is 1 in float32.
# They are arrays, which a ufunc takes faster than scalars.
_ERF_POLYNOMIAL = [
    np.array(coefficient, np.float32)
    for coefficient in (
        1.41852123e-07,
        -5.66847384e-06,
        8.76373164e-05,
        -0.000619784629,
        -0.000191830838,
        0.102769056,
        1.12837927,
    )
]
_CACHED_ELEMENTS = 1 << 16  # a block that stays in the CPU's cache through all the passes


def _aligned_rows(count: int, length: int) -> Array:
    """Rows of float32 that start on a cache line. Passes over others take a third longer."""
    length += -length % 16
    buffer = np.empty(count * length + 16, np.float32)
    start = -buffer.__array_interface__["data"][0] % 64 // 4
    return buffer[start : start + count * length].reshape(count, length)


@kernel("Erf", widen=True, reuses=True)
def erf(x: Array, *, spare: Array | None = None) -> Array:
    if x.dtype != np.float32:
        reserve(x.shape, np.float64, copies=2)
        exact = np.fromiter(map(math.erf, x.flat), np.float64, x.size)
        return exact.reshape(x.shape).astype(x.dtype, copy=False)
    flat = x.ravel()
    result = np.empty_like(flat) if spare is None else flat
    scratch = _aligned_rows(2, min(flat.size, _CACHED_ELEMENTS))
    first, *middle, last = _ERF_POLYNOMIAL
    for start in range(0, flat.size, _CACHED_ELEMENTS):
        block = flat[start : start + _CACHED_ELEMENTS]
        square, total = scratch[:, : block.size]
        np.multiply(np.square(block, square), first, total)
        for coefficient in middle:
            total += coefficient
            total *= square
        total += last
        total *= block
        np.tanh(total, result[start : start + block.size])
    return result.reshape(x.shape)


@kernel("Gelu", copies=2, widen=True)
def gelu(x: Array, *, approximate: str = "none") -> Array:
    check_choice("approximate", approximate, "none", "tanh")
    if approximate == "tanh":
        gate = np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))
    else:
        scaled = np.asarray(x * math.sqrt(0.5), order="C")
        gate = erf(scaled, spare=scaled)
    gate += 1
    gate *= 0.5
    gate *= x
    return gate


@kernel("Softmax", since=13, widen=True, reuses=True)
def softmax(x: Array, *, axis: int = -1, spare: Array | None = None) -> Array:
    axes = (normalize_axis_index(axis, x.ndim),)
    result: Array = np.subtract(x, reduce_max(x, axes), spare)
    np.exp(result, out=result)
    result /= reduce_sum(result, axes)
    return result


@kernel("LogSoftmax", since=13, copies=3, widen=True)
def log_softmax(x: Array, *, axis: int = -1) -> Array:
    result: Array = x - x.max(axis, keepdims=True, initial=-np.inf)
    # The peak's own 1 is left to log1p, since adding it would swallow a tiny sum of the others.
    is_peak = result == 0
    others = (np.exp(result) - is_peak).sum(axis, keepdims=True)
    others += is_peak.sum(axis, x.dtype, keepdims=True) - 1
    result -= np.log1p(others)
    return result


@kernel("Hardmax", since=13, widen=True)
def hardmax(x: Array, *, axis: int = -1) -> Array:
    result = np.zeros_like(x)
    if x.size:
        np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
    return result


# Before opset 13 these three work on all the axes from `axis` on, taken as one.


@kernel("Softmax", widen=True, reuses=True)
def flat_softmax(x: Array, *, axis: int = 1, spare: Array | None = None) -> Array:
    rows = as_matrix(x, axis)
    return softmax(rows, spare=None if spare is None else rows).reshape(x.shape)


@kernel("LogSoftmax", copies=3, widen=True)
def flat_log_softmax(x: Array, *, axis: int = 1) -> Array:
    return log_softmax(as_matrix(x, axis)).reshape(x.shape)


@kernel("Hardmax", widen=True)
def flat_hardmax(x: Array, *, axis: int = 1) -> Array:
    return hardmax(as_matrix(x, axis)).reshape(x.shape)
