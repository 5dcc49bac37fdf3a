"""Element-wise operators, reductions, products and quantization, against onnxruntime."""

import numpy as np
import pytest
from onnx import helper

from support.random_nodes import ANY, FLOATS, NUMBERS, Makers, check_against_onnxruntime

MAKERS = Makers()


@MAKERS.of(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Floor IsNaN Log Neg Not "
    "Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh Relu LeakyRelu ThresholdedRelu Sigmoid Elu Selu "
    "HardSigmoid HardSwish Swish Celu Softplus Softsign Mish Shrink Gelu"
)
def unary(d):
    return d.node(
        d.tensor((*NUMBERS, np.bool_)),
        alpha=d.pick(None, 0.3, 1.5),
        beta=d.maybe(0.4),
        gamma=d.maybe(2.0),
        bias=d.maybe(1.0),
        lambd=d.maybe(1.5),
        approximate=d.pick(None, "tanh"),
    )


@MAKERS.of("IsInf")
def is_inf(d):
    x = np.array([1, np.inf, -np.inf, np.nan], d.dtype())
    return d.node(x, detect_negative=d.pick(0, 1), detect_positive=d.pick(0, 1))


def operands(d, count, options):
    shape, dtype = d.shape(), d.dtype(options)
    return [d.array(d.pick(shape, d.broadcastable(shape)), dtype) for _ in range(count)]


@MAKERS.of(
    "Add Sub Mul And Or Xor Equal Greater GreaterOrEqual Less LessOrEqual BitwiseAnd BitwiseOr "
    "BitwiseXor"
)
def binary(d):
    return d.node(*operands(d, 2, ANY))


@MAKERS.of("Div Mod")
def division(d):
    a, b = operands(d, 2, NUMBERS)
    return d.node(a, np.where(b == 0, 3, b), fmod=1 if a.dtype.kind == "f" else d.pick(0, 1))


@MAKERS.of("BitShift")
def bit_shift(d):
    a, b = operands(d, 2, (np.uint8, np.uint32, np.uint64))
    return d.node(a, np.asarray(b % 8), direction=d.pick("LEFT", "RIGHT"))


@MAKERS.of("Pow")
def power(d):
    x = d.tensor(NUMBERS)
    dtype = x.dtype if d.opset < 12 else d.pick(x.dtype, np.int64, np.float32)
    exponents = [0, 1, 2, 3, 4, *([0.5, -1, 2.5] if x.dtype.kind == "f" else [])]
    return d.node(x, np.asarray(d.rng.choice(exponents, d.broadcastable(x.shape))).astype(dtype))


@MAKERS.of("Sum Mean Max Min")
def variadic(d):
    return d.node(*operands(d, d.int(1, 3), NUMBERS))


@MAKERS.of("Where")
def where(d):
    shape, dtype = d.shape(), d.dtype(ANY, position=1)
    return d.node(*[d.array(d.broadcastable(shape), t) for t in (bool, dtype, dtype)])


@MAKERS.of("PRelu")
def prelu(d):
    x = d.tensor()
    return d.node(x, d.array(d.broadcastable(x.shape), x.dtype))


@MAKERS.of("Clip")
def clip(d):
    x = d.tensor(NUMBERS)
    low, high = (d.maybe(d.array([], x.dtype)) for _ in range(2))
    return d.node(x, low, high, min=d.maybe(-1.0), max=d.maybe(0.5))


@MAKERS.of("Softmax LogSoftmax Hardmax")
def softmax(d):
    x = d.tensor(low=2)
    return d.node(x, axis=d.maybe(d.axis(x.ndim)))


@MAKERS.of("Cast CastLike")
def cast(d):
    x, dtype = d.tensor((*NUMBERS, np.bool_)), np.dtype(d.pick(*NUMBERS, np.bool_, np.int8))
    if dtype.kind == "u" and x.dtype.kind == "f":
        x = np.asarray(np.abs(x))  # out of range is undefined
    return d.node(x, np.zeros(2, dtype), to=helper.np_dtype_to_tensor_dtype(dtype))


@MAKERS.of(
    "ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare "
    "ReduceLogSum ReduceLogSumExp"
)
def reduction(d):
    # onnxruntime keeps a negative axis of an empty tensor, and gives 0 for its mean.
    exact = d.op_type in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1")
    x = d.tensor((*FLOATS, np.int32, np.int64) if exact else FLOATS, 1, empty=False)
    if d.op_type in ("ReduceLogSum", "ReduceProd"):
        x = (np.abs(x) / 20 + 0.92).astype(x.dtype)
    axes = d.pick(None, [x.ndim - 1], d.axes(x.ndim, 0))
    return d.node(x, axes, axes=axes, keepdims=d.pick(0, 1), noop_with_empty_axes=d.pick(0, 0, 1))


@MAKERS.of("ArgMax ArgMin")
def arg_extreme(d):
    x = d.tensor(NUMBERS, 1, empty=False)
    return d.node(x, axis=d.axis(x.ndim), keepdims=d.pick(0, 1), select_last_index=d.pick(0, 1))


@MAKERS.of("CumSum CumProd")
def cumulative(d):
    x = d.array(d.ints(d.int(1, 3), 0, 5), d.dtype((np.float32, np.float64, np.int32, np.int64)))
    return d.node(x, d.axis(x.ndim), exclusive=d.pick(0, 1), reverse=d.pick(0, 1))


def factor_shapes(d):
    batch, (m, k, n) = d.ints(d.int(0, 2), 1, 3), d.ints(3, 1, 6)
    m, k = d.pick((m, k), (m, k), (m, 700), (0, k))
    left, right = [*d.broadcastable(batch), m, k], [*d.broadcastable(batch), k, n]
    return d.pick(left, left, left, [k]), d.pick(right, right, right, [k])


@MAKERS.of("MatMul")
def matmul(d):
    dtype = d.dtype(NUMBERS)
    return d.node(*[d.array(shape, dtype) for shape in factor_shapes(d)])


@MAKERS.of("Gemm")
def gemm(d):
    (m, k, n), dtype, flip_a, flip_b = d.ints(3, 0, 5), d.dtype(), d.pick(0, 1), d.pick(0, 1)
    a, b = (
        d.array([k, m] if flip_a else [m, k], dtype),
        d.array([n, k] if flip_b else [k, n], dtype),
    )
    c = d.array(d.broadcastable([m, n]), dtype)
    scales = {"alpha": d.maybe(0.5), "beta": d.pick(None, 0.0, 2.0)}
    return d.node(a, b, c if d.opset < 11 else d.maybe(c), transA=flip_a, transB=flip_b, **scales)


@MAKERS.of("Einsum")
def einsum(d):
    equation = d.pick(
        *("ij,jk->ik", "bij, bjk -> bik", "...ij,...jk->...ik", "ii->i", "ij->", "ji", "i,j"),
        *("bhid,bhjd->bhij", "...i,...i", "ij,jk,kl->li", "a...b->b...a", "iJ,Jk", "ij,ij->j"),
    )
    sizes, dtype = {}, d.dtype((np.float32, np.float64, np.int64))
    terms = equation.replace(" ", "").replace("...", "yz").split("->")[0].split(",")
    shapes = [[sizes.setdefault(label, d.int(1, 4)) for label in term] for term in terms]
    return d.node(*[d.array(shape, dtype) for shape in shapes], equation=equation)


@MAKERS.of("Det")
def determinant(d):
    return d.node(d.array([*d.ints(d.int(0, 2), 1, 3), *[d.int(1, 4)] * 2]))


def byte_array(d, shape, dtype):
    info = np.iinfo(dtype)
    return np.asarray(d.rng.integers(info.min, info.max + 1, shape), dtype)


def scales(d, shape):
    return np.asarray(d.rng.uniform(0.01, 0.1, shape), np.float32)


@MAKERS.of("QuantizeLinear DequantizeLinear")
def quantize(d):
    shape, dtype = d.shape(2), d.pick(np.uint8, np.int8, *[np.int16] * (d.opset >= 21))
    axis, block, each = d.axis(len(shape)), None, []
    if d.opset >= 21 and d.pick(0, 1):
        block, each = 2, list(shape)
        each[axis] = -(-shape[axis] // block)
    elif d.opset >= 13 and d.pick(0, 1):
        each = [shape[axis]]
    x = d.array(shape) if d.op_type == "QuantizeLinear" else byte_array(d, shape, dtype)
    zero = d.maybe(byte_array(d, each, dtype))
    return d.node(x, scales(d, each), zero, axis=axis, block_size=block)


@MAKERS.of("DynamicQuantizeLinear")
def dynamic_quantize(d):
    x = d.array(d.shape(1, empty=False))
    return d.node(d.pick(x, x, np.abs(x), -np.abs(x), x * 0), outputs=3)


# Both operands are uint8: with int8 weights onnxruntime saturates pairs of products on some CPUs.


@MAKERS.of("MatMulInteger QLinearMatMul")
def integer_matmul(d):
    a, b = (byte_array(d, shape, np.uint8) for shape in factor_shapes(d))
    columns = d.pick([], b.shape[1:]) if b.ndim == 2 else []
    a_zero, b_zero, y_zero = (byte_array(d, shape, np.uint8) for shape in ([], columns, []))
    if d.op_type == "MatMulInteger":
        return d.node(a, b, d.maybe(a_zero), d.maybe(b_zero))
    return d.node(a, scales(d, []), a_zero, b, scales(d, columns), b_zero, np.float32(1), y_zero)


@MAKERS.of("ConvInteger QLinearConv")
def integer_conv(d):
    group, depth = d.int(1, 2), d.pick(1, 3, 100)
    x = byte_array(d, [d.int(1, 2), group * depth, 5, 6], np.uint8)
    w = byte_array(d, [group * 2, depth, *d.ints(2, 1, 3)], np.uint8)
    x_zero, w_zero, y_zero = (byte_array(d, [], np.uint8) for _ in range(3))
    geometry = {"group": group, "pads": d.ints(4, 0, 1), "strides": d.ints(2, 1, 2)}
    if d.op_type == "ConvInteger":
        return d.node(x, w, d.maybe(x_zero), d.maybe(w_zero), **geometry)
    w_scale, bias = scales(d, d.pick([], [len(w)])), d.maybe(d.array([len(w)], np.int32) * 500)
    operands = x, scales(d, []), x_zero, w, w_scale, w_zero, np.float32(2), y_zero, bias
    return d.node(*operands, **geometry)


@pytest.mark.parametrize("op_type", MAKERS)
def test_matches_onnxruntime(op_type):
    check_against_onnxruntime(op_type, MAKERS[op_type])
