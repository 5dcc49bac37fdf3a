"""The observers and Int8 operators of the domain `passlens`."""

import numpy as np

from ..registry import kernel
from ..values import Array
from .quantization import matmul_integer, quantize_linear


@kernel("Observer", domain="passlens", copies=0)
@kernel("WeightObserver", domain="passlens", copies=0)
def observer(x: Array, *, axis: int | None = None) -> Array:
    return x


@kernel("Int8Quantize", domain="passlens", copies=2)
def int8_quantize(
    x: Array,
    params: Array | None = None,
    *,
    y_scale: float | None = None,
    y_zero_point: float | None = None,
) -> Array:
    if params is not None:
        if params.shape != (2,) or params.dtype != np.float32:
            raise ValueError("its last input must be a float32 [scale, zero point]")
        y_scale, y_zero_point = params
    if y_scale is None or y_zero_point is None:
        raise ValueError("it needs a [scale, zero point] input, or y_scale and y_zero_point")
    zero_point = np.array(np.clip(np.rint(y_zero_point), 0, 255), np.uint8)
    return quantize_linear(x, np.array(y_scale, np.float32), zero_point)


@kernel("Int8FC", domain="passlens", copies=0)
def int8_fc(
    x: Array,
    w: Array,
    bias: Array,
    params: Array | None = None,
    *,
    x_scale: float,
    x_zero_point: int,
    w_scale: float,
    y_scale: float | None = None,
    y_zero_point: int | None = None,
) -> Array:
    if x.dtype != np.uint8 or w.dtype != np.int8 or bias.dtype != np.int32 or w.ndim != 2:
        raise ValueError("it takes uint8 x, an int8 matrix w and an int32 bias")
    total = matmul_integer(x, w.T, np.array(x_zero_point, np.uint8)) + bias
    real = total.astype(np.float32) * np.float32(x_scale) * np.float32(w_scale)
    return int8_quantize(real, params, y_scale=y_scale, y_zero_point=y_zero_point)
