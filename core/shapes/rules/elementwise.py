"""Operators whose output has the shape of an input."""

import onnx_ir as ir

from ...symbolic.expr import ONE, Expr
from ..inference.info import Sizes, TensorInfo
from ..inference.op import Op
from ..inference.registry import shape_rule
from .broadcasting import broadcast

_T = ir.DataType


@shape_rule(
    "Acos Acosh Asin Asinh Atan Atanh BitwiseNot Celu Cos Cosh CumProd CumSum Elu Erf Exp Expm1 "
    "GeGLU Gelu GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization LRN "
    "LeakyRelu Log Log1p LogCumSumExp LogSoftmax LpNormalization MeanVarianceNormalization Mish "
    "PRelu Reciprocal ReverseSequence RotaryEmbedding Round Scatter ScatterElements ScatterND "
    "Selu Shrink Sigmoid Sign Sin Sinh Softmax Softplus Softsign SwiGLU Swish Tan Tanh "
    "TensorScatter ThresholdedRelu Trilu"
)
def same_shape(op: Op) -> TensorInfo:
    return op[0].without_values()


@shape_rule("Identity")
def identity(op: Op) -> TensorInfo:
    return op[0]


@shape_rule("IsInf IsNaN RegexFullMatch")
def predicate(op: Op) -> TensorInfo:
    return op[0].without_values(_T.BOOL)


@shape_rule("Bernoulli EyeLike RandomNormalLike RandomUniformLike")
def filled_like(op: Op) -> TensorInfo:
    return op[0].without_values(_T(op.attr("dtype", 0)))


@shape_rule("BitCast")
def bit_cast(op: Op) -> TensorInfo:
    return op[0].without_values(_T(op.required("to")))


@shape_rule("Dropout")
def dropout(op: Op) -> list[TensorInfo]:
    return [op[0].without_values(), op[0].without_values(_T.BOOL if op.opset >= 10 else None)]


@shape_rule("BitShift BitwiseAnd BitwiseOr BitwiseXor Mean StringConcat Sum")
def broadcast_only(op: Op) -> TensorInfo:
    return op.tensor(broadcast_inputs(op))


def broadcast_inputs(op: Op) -> Sizes:
    if op.opset < 7 and op.attr("broadcast"):  # then only the second input was stretched
        return op.sizes(0)
    return broadcast(op, *map(op.sizes, range(len(op.inputs))))


@shape_rule("BatchNormalization")
def batch_normalization(op: Op) -> list[TensorInfo]:
    sizes, scale = op[0].sizes, op[1].sizes
    if sizes and len(sizes) > 1 and scale and len(scale) == 1 and op.attr("spatial", 1):
        op.equal(sizes[1], scale[0], "channel counts")
    return [op[0].without_values(), *[op[3].without_values()] * 4]


@shape_rule("LayerNormalization")
def layer_normalization(op: Op) -> list[TensorInfo]:
    stash_type, sizes = _T(op.attr("stash_type", 1)), op[0].sizes
    statistics: tuple[Expr, ...] | None = None
    if sizes is not None:
        axis = op.axis(op.attr("axis", -1), len(sizes))
        statistics = sizes[:axis] + (ONE,) * (len(sizes) - axis)
    return [op[0].without_values(), *[TensorInfo(stash_type, statistics)] * 2]


@shape_rule("RMSNormalization")
def rms_normalization(op: Op) -> TensorInfo:
    return TensorInfo(op[1].dtype, op[0].sizes)


@shape_rule("QuantizeLinear")
def quantize_linear(op: Op) -> TensorInfo:
    dtype = op[2].dtype if op.has(2) else _T(op.attr("output_dtype") or _T.UINT8)
    return op[0].without_values()._replace(dtype=dtype)


@shape_rule("DequantizeLinear")
def dequantize_linear(op: Op) -> TensorInfo:
    return op[0].without_values()._replace(dtype=_T(op.attr("output_dtype", 0)) or op[1].dtype)


@shape_rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(op: Op) -> list[TensorInfo]:
    return [op[0].without_values(_T.UINT8), op.tensor((), _T.FLOAT), op.tensor((), _T.UINT8)]
