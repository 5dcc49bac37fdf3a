"""Arithmetic, comparison and logic, element by element."""

import functools
from collections.abc import Callable

import numpy as np

from ..registry import kernel
from ..state import current_run
from ..values import Array
from .common import check_choice, check_same_type, reserve_broadcast

_UNARY: dict[str, np.ufunc] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseNot": np.invert,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Log": np.log,
    "Log1p": np.log1p,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}

_ARITHMETIC: dict[str, np.ufunc] = {
    "Add": np.add,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Mul": np.multiply,
    "Sub": np.subtract,
}

_PREDICATES: dict[str, np.ufunc] = {
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
}


def _unary(ufunc: np.ufunc) -> Callable[..., Array]:
    def run(x: Array, *, spare: Array | None = None) -> Array:
        result: Array = ufunc(x, spare if x.dtype.kind == "f" else None)
        return result

    return run


def _binary(ufunc: np.ufunc, result_type: type | None = None) -> Callable[..., Array]:
    def run(a: Array, b: Array, *, spare: Array | None = None) -> Array:
        if a.dtype is not b.dtype:
            check_same_type(a, b)
        if spare is not None:
            try:
                ufunc(a, b, spare)
            except ValueError:  # the result is larger, which NumPy sees before it writes
                pass
            else:
                return spare
        if a.size * b.nbytes > current_run().room:  # seldom: it is a bound on the result
            reserve_broadcast(result_type or a.dtype, a, b)
        result: Array = ufunc(a, b)
        return result

    return run


for _name, _ufunc in _UNARY.items():
    kernel(_name, widen=True, reuses=True)(_unary(_ufunc))
for _name, _ufunc in _ARITHMETIC.items():
    kernel(_name, copies=0, reuses=True)(_binary(_ufunc))
for _name, _ufunc in _PREDICATES.items():
    kernel(_name, copies=0)(_binary(_ufunc, bool))


_divide = _binary(np.divide)


@kernel("Div", copies=0, reuses=True)
def div(a: Array, b: Array, *, spare: Array | None = None) -> Array:
    if a.dtype.kind not in "iu":
        return _divide(a, b, spare=spare)
    # ONNX rounds towards zero, and NumPy down.
    return np.asarray((a - mod(a, b, fmod=1)) // b)


@kernel("Mod", copies=0)
def mod(a: Array, b: Array, *, fmod: int = 0) -> Array:
    if b.dtype.kind in "iu" and a.size and not b.all():
        raise ValueError("it divides an integer by zero")
    return _binary(np.fmod if fmod else np.remainder)(a, b)


@kernel("Pow", copies=0, widen=True)
def power(x: Array, y: Array) -> Array:
    reserve_broadcast(x.dtype, x, y)
    if y.size == 1 and y.ndim <= x.ndim and (exponent := y.item()) in (2, 3):
        # `pow` is many times slower than multiplying, above all for a negative base.
        result: Array = np.square(x)
        if exponent == 3:
            result *= x
        return result
    if x.dtype.kind == "f":
        if y.dtype.kind == "f" and y.itemsize <= x.itemsize:
            return np.power(x, y)
    elif y.dtype.kind in "iu" and (y >= 0).all():
        return np.asarray(np.power(x, y.astype(x.dtype)))
    reserve_broadcast(np.float64, x, y, copies=2)
    return np.power(x, y, dtype=np.float64).astype(x.dtype)


@kernel("BitShift", copies=0)
def bit_shift(x: Array, y: Array, *, direction: str) -> Array:
    check_choice("direction", direction, "LEFT", "RIGHT")
    return _binary(np.left_shift if direction == "LEFT" else np.right_shift)(x, y)


@kernel("Sum", copies=0, widen=True)
def sum_of(*terms: Array) -> Array:
    return functools.reduce(_binary(np.add), terms)


@kernel("Mean", copies=0, widen=True)
def mean_of(*terms: Array) -> Array:
    return sum_of(*terms) / len(terms)


@kernel("Max", copies=0)
def max_of(*terms: Array) -> Array:
    return functools.reduce(_binary(np.maximum), terms)


@kernel("Min", copies=0)
def min_of(*terms: Array) -> Array:
    return functools.reduce(_binary(np.minimum), terms)


@kernel("Where", copies=0)
def where(condition: Array, x: Array, y: Array) -> Array:
    check_same_type(x, y)
    reserve_broadcast(x.dtype, condition, x, y)
    return np.where(condition, x, y)


@kernel("Not")
def logical_not(x: Array) -> Array:
    return np.logical_not(x)


@kernel("IsNaN", widen=True)
def is_nan(x: Array) -> Array:
    return np.isnan(x)


@kernel("IsInf")
def is_inf(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return np.isinf(x) & np.where(np.signbit(x), bool(detect_negative), bool(detect_positive))
