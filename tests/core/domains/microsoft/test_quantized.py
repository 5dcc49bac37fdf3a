"""The 8-bit operators, against onnxruntime."""

import numpy as np
import pytest

from passlens.core.runtime import NodeError
from support.contrib import (
    Draw,
    assert_agrees,
    assert_not_implemented,
    each_float32_draw,
    one_node,
    ours,
)

TYPES = (np.uint8, np.int8)
FACTOR_TYPES = ((np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8))


def grid(draw, dtype, optional=False):
    """A scale and a zero point."""
    zero = draw.quantized(dtype)
    return [draw.scales(), draw.maybe(zero) if optional else zero]


def tensor(draw, dtype, *shape, optional=False):
    return [draw.quantized(dtype, *shape), *grid(draw, dtype, optional)]


@each_float32_draw
def test_products_that_give_floats(draw):
    a_type, b_type = draw.pick(*FACTOR_TYPES)
    shape, columns = draw.pick((8,), (3, 8), (2, 3, 8)), draw.pick((), (1,), (5,))
    batch = draw.pick((), shape[:-2])
    if batch and columns == (5,):
        columns = (*batch, 1, 5)
    b, b_scale = draw.weights(b_type, *batch, 8, 5), draw.scales(*columns)
    b_zero, bias = draw.maybe(draw.weights(b_type, *columns)), draw.maybe(draw.floats(5))
    a, a_scale, a_zero = tensor(draw, a_type, *shape, optional=True)
    inputs = [a, b, a_scale, b_scale, a_zero, b_zero, bias]
    assert_agrees(*one_node("MatMulIntegerToFloat", inputs))
    assert_agrees(
        *one_node("DynamicQuantizeMatMul", [draw.floats(*shape), b, b_scale, b_zero, bias])
    )


@each_float32_draw
def test_quantized_gemm(draw):
    a_type, b_type = draw.pick(*FACTOR_TYPES)
    attributes, columns = draw.some(alpha=0.5, transA=1, transB=1), draw.pick((), (5,))
    inputs = tensor(draw, a_type, *((8, 3) if "transA" in attributes else (3, 8)))
    inputs += [draw.weights(b_type, *((5, 8) if "transB" in attributes else (8, 5)))]
    inputs += [draw.scales(*columns) / 100, draw.weights(b_type, *columns)]
    inputs += [draw.maybe(draw.ints(-999, 999, *draw.pick((5,), (3, 1), (3, 5))))]
    assert_agrees(*one_node("QGemm", inputs + draw.pick([], grid(draw, a_type)), **attributes))


@each_float32_draw
def test_quantize_and_dequantize(draw):
    dtype, axis = draw.pick(*TYPES, np.int16, np.uint16), draw.pick(None, 0, 1, -1)
    shape = () if axis is None else ((2, 3, 4)[axis],)
    others = [draw.scales(*shape), draw.maybe(draw.quantized(dtype, *shape))]
    assert_agrees(*one_node("QuantizeLinear", [draw.floats(2, 3, 4), *others], axis=axis))
    steps = draw.quantized(dtype, 2, 3, 4)
    assert_agrees(*one_node("DequantizeLinear", [steps, *others], axis=axis))


@each_float32_draw
def test_arithmetic(draw):
    dtype, shapes = draw.pick(*TYPES), [draw.pick((), (9,), (4, 1), (2, 4, 9)) for _ in "ab"]
    inputs = [x for shape in shapes for x in tensor(draw, dtype, *shape)]
    inputs += grid(draw, dtype)[: draw.pick(1, 2)]
    assert_agrees(*one_node(draw.pick("QLinearAdd", "QLinearMul"), inputs))


@each_float32_draw
def test_activations(draw):
    dtype = draw.pick(*TYPES)
    inputs = tensor(draw, dtype, 4, 9, optional=True) + grid(draw, dtype, optional=True)
    assert_agrees(*one_node("QLinearSigmoid", inputs))
    assert_agrees(*one_node("QLinearLeakyRelu", inputs, **draw.some(alpha=0.3)))


@each_float32_draw
def test_softmax(draw):
    dtype = draw.pick(*TYPES)
    inputs = [*tensor(draw, dtype, 2, 3, 5, optional=True), np.float32(1 / 256)]
    inputs.append(dtype(np.iinfo(dtype).min))
    attributes = {"opset": draw.pick(11, 13)} | draw.some(0.8, axis=draw.pick(0, 1, -1))
    assert_agrees(*one_node("QLinearSoftmax", inputs, constants=range(1, 5), **attributes))


@each_float32_draw
def test_concat_and_where(draw):
    dtype, axis = draw.pick(*TYPES), draw.pick(0, 1, -1)
    inputs = grid(draw, dtype)
    for length in range(1, draw.pick(2, 4)):
        inputs += tensor(draw, dtype, *((3, length) if axis else (length, 3)))
    assert_agrees(*one_node("QLinearConcat", inputs, axis=axis))
    inputs = [draw.floats(2, 1, 3) > 0, *tensor(draw, dtype, 4, 1), *tensor(draw, dtype, 3)]
    assert_agrees(*one_node("QLinearWhere", inputs + grid(draw, dtype)))


@each_float32_draw
def test_pools(draw):
    dtype, rank, layout = draw.pick(*TYPES), draw.pick(1, 2, 3), draw.some(channels_last=1)
    inputs = tensor(draw, dtype, 2, *(5, 6, 7, 4)[: rank + 1]) + grid(draw, dtype)
    assert_agrees(*one_node("QLinearGlobalAveragePool", inputs, **layout))
    window = draw.some(strides=[2] * rank) | draw.pick(
        {}, {"ceil_mode": 1}, {"count_include_pad": 1}
    )
    window |= draw.pick(
        {}, {"pads": [1] * 2 * rank}, {"auto_pad": draw.pick("SAME_UPPER", "VALID")}
    )
    assert_agrees(
        *one_node("QLinearAveragePool", inputs, kernel_shape=[3] * rank, **window, **layout)
    )


@each_float32_draw
def test_conv(draw):
    x_type, w_type = draw.pick(*FACTOR_TYPES)
    attributes = draw.some(channels_last=1, strides=[2, 1], pads=[1, 0, 1, 2], group=2)
    inputs = tensor(draw, x_type, 2, *((5, 6, 4) if "channels_last" in attributes else (4, 5, 6)))
    inputs += [draw.weights(w_type, 6, 4 // attributes.get("group", 1), 3, 3)]
    inputs += [draw.scales(*draw.pick((), (6,))) / 100, w_type(0), *grid(draw, x_type)]
    inputs += [draw.maybe(draw.ints(-999, 999, 6))]
    assert_agrees(*one_node("QLinearConv", inputs, **attributes))


def test_bad_nodes():
    draw = Draw(0)
    x, scale, zero, *result = inputs = tensor(draw, np.uint8, 2, 3) + grid(draw, np.uint8)
    assert_not_implemented(*one_node("QLinearSigmoid", inputs, slope=2.0), "slope")
    pool = {"kernel_shape": [2], "ceil_mode": 1, "count_include_pad": 1}
    assert_not_implemented(*one_node("QLinearAveragePool", inputs, **pool), "count_include_pad")
    with pytest.raises(NodeError, match=r"'it' .* must be one number"):
        ours(*one_node("QLinearSigmoid", [x, np.full(3, scale), zero, *result]))
