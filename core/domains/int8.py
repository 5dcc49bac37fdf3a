"""The observers and Int8 operators of the domain `passlens`."""

import numpy as np
import onnx_ir as ir

from ..ops import OWN_DOMAIN, declare
from ..runtime import kernel
from ..runtime.kernels.quantization import matmul_integer, quantize_linear
from ..runtime.values import Array
from ..shapes import TensorInfo, shape_rule
from ..shapes.inference.op import Op, ShapeError

declare("Observer WeightObserver", "other", domain=OWN_DOMAIN)
declare("Int8Quantize Int8FC", "quantization", domain=OWN_DOMAIN)


@shape_rule("Observer WeightObserver", domain=OWN_DOMAIN)
def _observer_shape(op: Op) -> TensorInfo:
    return op[0]


@shape_rule("Int8Quantize", domain=OWN_DOMAIN)
def _quantized_shape(op: Op) -> TensorInfo:
    return TensorInfo(ir.DataType.UINT8, op[0].sizes)


@shape_rule("Int8FC", domain=OWN_DOMAIN)
def _layer_shape(op: Op) -> TensorInfo:
    x = op.sizes(0, 2 if op[0].sizes is None else None)
    if not x:
        raise ShapeError("a scalar is not a matrix")
    columns, inner = op.sizes(1, 2)
    op.equal(x[-1], inner, "inner sizes")
    return op.tensor((*x[:-1], columns), ir.DataType.UINT8)


@kernel("Observer WeightObserver", domain=OWN_DOMAIN, copies=0)
def observer(x: Array, *, axis: int | None = None) -> Array:
    return x


@kernel("Int8Quantize", domain=OWN_DOMAIN, copies=2)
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


@kernel("Int8FC", domain=OWN_DOMAIN, copies=0)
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
