"""Products of 8-bit matrices that also scale their sums."""

import numpy as np
import onnx_ir as ir

from ...ops import Trait, costs, declare
from ...ops.parameters import only_at
from ...runtime import kernel
from ...runtime.kernels.quantization import dynamic_quantize_linear, matmul_integer, requantized
from ...runtime.registry import widened
from ...runtime.state import derived, reserve
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import Op
from ...shapes.rules import linear
from . import DOMAIN
from .common import apply_rule, check_shape

for op_type, traits, weight, bias in (
    ("DynamicQuantizeMatMul", (Trait.SUMS, Trait.JUMPS), 1, 4),
    ("MatMulIntegerToFloat", (Trait.PRODUCT,), 1, 6),
    ("QGemm", (Trait.PRODUCT,), 3, 6),
):
    declare(
        op_type,
        "quantization",
        *traits,
        domain=DOMAIN,
        weight=weight,
        flops=costs.matrix_product,
        parameters=only_at(0, weight, bias),
    )


@shape_rule("DynamicQuantizeMatMul MatMulIntegerToFloat", domain=DOMAIN)
def _scaled_shape(op: Op) -> TensorInfo:
    return TensorInfo(op[2].dtype, linear.matmul(op).sizes)


@shape_rule("QGemm", domain=DOMAIN)
def _gemm_shape(op: Op) -> TensorInfo:
    sizes = apply_rule(linear.gemm, op, op[0], op[3], op[6]).sizes
    return TensorInfo(op[8].dtype if op.has(8) else ir.DataType.FLOAT, sizes)


def _for_columns(name: str, parameter: Array, b: Array) -> Array:
    """A scale or zero point: one for all, or one for each column of each matrix."""
    if parameter.size == 1:
        return parameter.reshape(())
    leading = (*b.shape[:-2], 1) if parameter.ndim > 1 else ()
    check_shape(name, parameter, *leading, b.shape[-1])
    return parameter


def _sums(a: Array, b: Array, a_zero: Array | None, b_zero: Array | None) -> Array:
    if a_zero is not None and a_zero.size != 1:
        raise NotImplementedError("Passlens does not implement its 'a_zero_point' for each row")
    a_zero = None if a_zero is None else a_zero.reshape(())
    b_zero = None if b_zero is None else derived(_zeros_for_columns, b_zero, b)
    return matmul_integer(a, b, a_zero, b_zero)


def _zeros_for_columns(b_zero: Array, b: Array) -> Array:
    return _for_columns("b_zero_point", b_zero, b)


@kernel("MatMulIntegerToFloat", domain=DOMAIN, copies=0)
def matmul_integer_to_float(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero: Array | None = None,
    b_zero: Array | None = None,
    bias: Array | None = None,
) -> Array:
    check_shape("bias", bias, b.shape[-1])
    sums = _sums(a, b, a_zero, b_zero)
    reserve(sums.shape, np.float32, copies=2)
    result = sums.astype(np.float32)
    # They are the operands of a Mul that was fused in, so they broadcast, and may be swapped.
    for_rows, for_columns = (x.reshape(()) if x.size == 1 else x for x in (a_scale, b_scale))
    result *= widened(for_rows) * widened(for_columns)
    if bias is not None:
        result += widened(bias)
    return result.astype(a_scale.dtype, copy=False)


@kernel("DynamicQuantizeMatMul", domain=DOMAIN, copies=2)
def dynamic_quantize_matmul(
    a: Array, b: Array, b_scale: Array, b_zero: Array | None = None, bias: Array | None = None
) -> Array:
    steps, a_scale, a_zero = dynamic_quantize_linear(a)
    return matmul_integer_to_float(steps, b, a_scale, b_scale, a_zero, b_zero, bias)


@kernel("QGemm", domain=DOMAIN, copies=0)
def quantized_gemm(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    c: Array | None = None,
    y_scale: Array | None = None,
    y_zero: Array | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("it multiplies matrices, which have rank 2")
    if (y_scale is None) != (y_zero is None):
        raise ValueError("it needs both y_scale and y_zero_point, or neither")
    b = b.T if transB else b
    sums = _sums(a.T if transA else a, b, a_zero, b_zero)
    if c is not None:
        sums += c
    scale = alpha * a_scale.reshape(()) * _for_columns("b_scale", b_scale, b)
    if y_scale is None or y_zero is None:
        return np.asarray(sums.astype(np.float32) * scale)
    return requantized(sums, np.asarray(scale / y_scale.reshape(())), y_zero)
