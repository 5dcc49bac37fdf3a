"""Operators from 8 bits to 8 bits: each dequantizes, computes in float32 and quantizes again."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ...ops import Trait, costs, declare
from ...ops.parameters import only_at
from ...runtime import kernel
from ...runtime.kernels import activations, pooling, quantization
from ...runtime.kernels.common import check_same_type, reserve_broadcast
from ...runtime.kernels.layout import concat
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import Op, ShapeError
from ...shapes.rules import elementwise, reductions, windows
from ...shapes.rules.broadcasting import broadcast
from ...symbolic.expr import total
from . import DOMAIN
from .common import apply_rule, refuse


def _declare(op_types: str, *traits: Trait, **facts: Any) -> None:
    declare(op_types, "quantization", *traits, domain=DOMAIN, **facts)


_declare("QuantizeLinear", Trait.JUMPS, parameters=only_at(0))
_declare("DequantizeLinear", parameters=only_at(0))
_declare("QLinearAdd QLinearMul", Trait.ELEMENTWISE, parameters=only_at(0, 3))
_declare("QLinearSigmoid QLinearLeakyRelu", Trait.ELEMENTWISE, parameters=only_at(0))
_declare("QLinearWhere", Trait.ELEMENTWISE, parameters=only_at(1, 4))
_declare("QLinearSoftmax", parameters=only_at(0))
_declare("QLinearConcat", flops=costs.free)
# With `channels_last` their windows are not on the last axes, so they are not WINDOWED.
_declare("QLinearAveragePool", Trait.PER_IMAGE, flops=costs.pooling, parameters=only_at(0))
_declare("QLinearGlobalAveragePool", Trait.PER_IMAGE, parameters=only_at(0))
_declare(
    "QLinearConv",
    *(Trait.PRODUCT, Trait.PER_IMAGE),
    weight=3,
    flops=costs.convolution,
    parameters=only_at(0, 3, 8),
)

shape_rule("QuantizeLinear", domain=DOMAIN)(elementwise.quantize_linear)
shape_rule("DequantizeLinear", domain=DOMAIN)(elementwise.dequantize_linear)
shape_rule("QLinearSigmoid QLinearLeakyRelu QLinearSoftmax", domain=DOMAIN)(elementwise.same_shape)


@shape_rule("QLinearAdd QLinearMul", domain=DOMAIN)
def _arithmetic_shape(op: Op) -> TensorInfo:
    return op.tensor(broadcast(op, op.sizes(0), op.sizes(3)))


@shape_rule("QLinearWhere", domain=DOMAIN)
def _chosen_shape(op: Op) -> TensorInfo:
    return TensorInfo(op[1].dtype, broadcast(op, op.sizes(0), op.sizes(1), op.sizes(4)))


@shape_rule("QLinearConcat", domain=DOMAIN)
def _joined_shape(op: Op) -> TensorInfo:
    rank = len(op.sizes(2))
    axis = op.axis(op.required("axis"), rank)
    parts = [op.sizes(index, rank) for index in range(2, len(op.inputs), 3)]
    by_axis = enumerate(zip(*parts, strict=True))
    sizes = [total(each) if a == axis else reduce(op.equal, each) for a, each in by_axis]
    return TensorInfo(op[1].dtype, tuple(sizes))


def _shape_in_either_layout(rule: Callable[[Op], TensorInfo], op: Op) -> TensorInfo:
    if not op.attr("channels_last"):
        return rule(op)
    if len(op.sizes(0)) < 3:
        raise ShapeError("it needs a batch, channels and a spatial axis")
    batch, *spatial, channels = op.sizes(0)
    result = apply_rule(rule, op, op.tensor([batch, channels, *spatial]), *op.inputs[1:])
    batch, channels, *spatial = result.sizes or ()
    return TensorInfo(result.dtype, (batch, *spatial, channels))


@shape_rule("QLinearAveragePool", domain=DOMAIN)
def _pooled_shape(op: Op) -> TensorInfo:
    return _shape_in_either_layout(lambda plain: windows.pool(plain)[0], op)


@shape_rule("QLinearGlobalAveragePool", domain=DOMAIN)
def _globally_pooled_shape(op: Op) -> TensorInfo:
    return _shape_in_either_layout(reductions.global_pool, op)


@shape_rule("QLinearConv", domain=DOMAIN)
def _convolved_shape(op: Op) -> TensorInfo:
    return _shape_in_either_layout(windows.qlinear_conv, op)


@kernel("QuantizeLinear", domain=DOMAIN, copies=2)
def quantize_linear(x: Array, scale: Array, zero: Array | None = None, *, axis: int = 1) -> Array:
    return quantization.quantize_linear(x, scale, zero, axis=axis)


@kernel("DequantizeLinear", domain=DOMAIN, copies=0)
def dequantize_linear(x: Array, scale: Array, zero: Array | None = None, *, axis: int = 1) -> Array:
    return quantization.dequantize_linear(x, scale, zero, axis=axis)


def _check_single(scale: Array, zero: Array | None) -> None:
    if scale.size != 1 or (zero is not None and zero.size != 1):
        raise ValueError("each of its scales and zero points must be one number")


def _real(x: Array, scale: Array, zero: Array | None) -> Array:
    _check_single(scale, zero)
    return dequantize_linear(x, scale, zero)


def _quantized(real: Array, scale: Array, zero: Array | None, like: Array) -> Array:
    _check_single(scale, zero)
    check_same_type(like, zero)
    return quantize_linear(
        np.asarray(real), scale, np.zeros((), like.dtype) if zero is None else zero
    )


def _arithmetic(operation: np.ufunc) -> Callable[..., Array]:
    def run(
        a: Array,
        a_scale: Array,
        a_zero: Array | None,
        b: Array,
        b_scale: Array,
        b_zero: Array | None,
        scale: Array,
        zero: Array | None = None,
    ) -> Array:
        check_same_type(a, b)
        reserve_broadcast(np.float32, a, b, copies=3)
        real = operation(_real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
        return _quantized(real, scale, zero, like=a)

    return run


kernel("QLinearAdd", domain=DOMAIN, copies=0)(_arithmetic(np.add))
kernel("QLinearMul", domain=DOMAIN, copies=0)(_arithmetic(np.multiply))


def _unary(
    op_type: str, *attribute_names: str
) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Register a function of floats as the kernel of its quantized form."""

    def register(function: Callable[..., Array]) -> Callable[..., Array]:
        # The float32 arrays are four times the input's size.
        @kernel(op_type, domain=DOMAIN, copies=16)
        def run(
            x: Array,
            x_scale: Array,
            x_zero: Array | None,
            scale: Array,
            zero: Array | None = None,
            **attributes: Any,
        ) -> Array:
            refuse(**{name: name not in attribute_names for name in attributes})
            return _quantized(
                function(_real(x, x_scale, x_zero), **attributes), scale, zero, like=x
            )

        return function

    return register


_unary("QLinearSigmoid")(activations.sigmoid)
_unary("QLinearLeakyRelu", "alpha")(activations.leaky_relu)


@_unary("QLinearSoftmax", "axis", "opset")
def _softmax(x: Array, *, opset: int, axis: int = -1) -> Array:
    return (activations.softmax if opset >= 13 else activations.flat_softmax)(x, axis=axis)


def _in_either_layout(run: Callable[[Array], Array], x: Array, channels_last: int) -> Array:
    return np.moveaxis(run(np.moveaxis(x, -1, 1)), 1, -1) if channels_last else run(x)


@_unary("QLinearGlobalAveragePool", "channels_last")
def _global_average_pool(x: Array, *, channels_last: int = 0) -> Array:
    return _in_either_layout(pooling.global_average_pool, x, channels_last)


@_unary(
    "QLinearAveragePool",
    *("auto_pad", "ceil_mode", "channels_last", "count_include_pad"),
    *("kernel_shape", "pads", "strides"),
)
def _average_pool(x: Array, *, channels_last: int = 0, **window: Any) -> Array:
    # Unlike AveragePool, it would also count the places that lie beyond the pads.
    refuse(count_include_pad=window.get("count_include_pad") and window.get("ceil_mode"))
    return _in_either_layout(lambda data: pooling.average_pool(data, **window), x, channels_last)


@kernel("QLinearConv", domain=DOMAIN, copies=0)
def qlinear_conv(x: Array, *others: Any, channels_last: int = 0, **geometry: Any) -> Array:
    def convolve(data: Array) -> Array:
        return quantization.qlinear_conv(data, *others, **geometry)

    return _in_either_layout(convolve, x, channels_last)


@kernel("QLinearWhere", domain=DOMAIN, copies=0)
def qlinear_where(
    condition: Array,
    x: Array,
    x_scale: Array,
    x_zero: Array,
    y: Array,
    y_scale: Array,
    y_zero: Array,
    scale: Array,
    zero: Array,
) -> Array:
    check_same_type(x, y)
    reserve_broadcast(np.float32, condition, x, y, copies=3)
    real = np.where(condition, _real(x, x_scale, x_zero), _real(y, y_scale, y_zero))
    return _quantized(real, scale, zero, like=x)


@kernel("QLinearConcat", domain=DOMAIN, copies=0)
def qlinear_concat(scale: Array, zero: Array, *inputs: Array, axis: int) -> Array:
    if not inputs or len(inputs) % 3:
        raise ValueError("each of its tensors needs a scale and a zero point")
    triples = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
    parts = [_quantized(_real(*triple), scale, zero, like=triple[0]) for triple in triples]
    return concat(*parts, axis=axis)
