"""Adapters and expansions for QuantizeLinear and DequantizeLinear."""

import numpy as np
import onnx_ir as ir

from .lowering import Down, adapter, expansion

_T = ir.DataType
_PACKED = (_T.INT4, _T.UINT4, _T.INT2, _T.UINT2)


@adapter(23, "DequantizeLinear")
def _result_like_scale(down: Down) -> None:
    if down.get("output_dtype") and down.get("output_dtype") == down.dtype(1):
        down.take("output_dtype")


@adapter(21, "QuantizeLinear DequantizeLinear")
def _type_from_zero_point(down: Down) -> None:
    if (dtype := down.take("output_dtype")) and down.input(2) is None:
        zero = down.constant(0, _T(dtype).numpy())
        down.set_input(2, down.op("Expand", zero, down.op("Shape", down.input(1))))


@adapter(13, "QuantizeLinear DequantizeLinear")
def _one_scale(down: Down) -> None:
    if not _has_one_scale(down):
        down.refuse("before opset 13 it has one scale for the whole tensor")
    down.take("axis")
    for index in (1, 2):
        if down.input(index) is not None and down.rank(index):
            down.set_input(index, down.op("Squeeze", down.input(index)))


def _has_one_scale(down: Down) -> bool:
    return down.rank(1) == 0 or (down.rank(1) == 1 and down.size(0, 1) == 1)


def _aligned(down: Down, parameter: ir.Value | None) -> ir.Value:
    """A scale or a zero point, such that it broadcasts against the data."""
    axis = down.get("axis", 1)
    if block := down.get("block_size"):
        length = down.op("Squeeze", down.length(axis))
        places = down.op("Range", down.constant(0), length, down.constant(1))
        return down.op("Gather", parameter, down.op("Div", places, down.constant(block)), axis=axis)
    if _has_one_scale(down):
        return down.op("Squeeze", parameter) if down.rank(1) else down.op("Identity", parameter)
    later = down.rank() - 1 - axis % down.rank()
    return down.op("Reshape", parameter, down.constant([-1] + [1] * later))


@expansion("DequantizeLinear")
def _dequantize(down: Down) -> ir.Value | None:
    x, scale, zero = (down.input(index) for index in range(3))
    if down.dtype() in _PACKED:  # a byte for each element keeps the operator, if all else allows
        if down.known(0) is None or (zero is not None and down.known(2) is None):
            return None
        x, zero = (
            None if array is None else down.constant(array, np.int8)
            for array in (down.known(0), down.known(2))
        )
        return down.again(x, scale, zero)[0]
    if not down.dtype().is_integer():
        return None
    steps = down.cast(x, _T.FLOAT)
    if zero is not None and ((known := down.known(2)) is None or known.any()):
        steps = down.op("Sub", steps, _aligned(down, down.cast(zero, _T.FLOAT)))
    y = down.op("Mul", steps, _aligned(down, down.cast(scale, _T.FLOAT)))
    return down.cast(y, _T(down.get("output_dtype") or down.dtype(1)))


@expansion("QuantizeLinear")
def _quantize(down: Down) -> ir.Value | None:
    dtype, zero = down.sketch.dtype(down.node.outputs[0]), down.input(2)
    is_single = down.dtype(0) is down.dtype(1) is _T.FLOAT and down.get("precision", 0) in (0, 1)
    if dtype is None or not dtype.is_integer() or dtype in _PACKED or not is_single:
        return None
    steps = down.op("Round", down.op("Div", down.input(0), _aligned(down, down.input(1))))
    if zero is not None:
        steps = down.op("Add", steps, _aligned(down, down.cast(zero, _T.FLOAT)))
    return down.cast(
        down.op("Clip", steps, down.like_input(dtype.min), down.like_input(dtype.max)), dtype
    )
