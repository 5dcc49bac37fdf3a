"""ONNX's own operators, each on one line of its family.

What their schemas say (types, optional outputs, the names of inputs) is read in `schemas.py`.
"""

from . import costs, traffic
from .operators import declare
from .parameters import only_at
from .traits import Trait as T

_ARITHMETIC = (T.BROADCASTS, T.ROUNDS, T.KEEPS_WHOLE, T.HALF_KERNEL)
_LAYER = (T.PRODUCT, T.INT8_KERNEL, T.HALF_KERNEL)
_RAW_SUMS = (T.PRODUCT, T.NEEDS_RESCALING)

# Arithmetic and logic
declare("Add", "math", *_ARITHMETIC, T.COMMUTATIVE, T.SUMS, T.INT8_KERNEL, T.FUSES_RELU, neutral=0)
declare("Sub", "math", *_ARITHMETIC, T.SUMS, neutral=0)
declare("Sum", "math", *_ARITHMETIC, T.SUMS, T.KEEPS_SOLE)
declare("Mul", "math", *_ARITHMETIC, T.COMMUTATIVE, T.INT8_KERNEL, neutral=1)
declare("Div", "math", T.BROADCASTS, T.ROUNDS, T.DIVIDES, T.HALF_KERNEL, neutral=1, pole=1)
declare("Mod", "math", T.BROADCASTS, T.JUMPS, T.DIVIDES)
declare("Pow", "math", T.BROADCASTS, T.ROUNDS, neutral=1)
declare("Max Min", "math", T.BROADCASTS, T.KEEPS_SOLE, T.KEEPS_WHOLE)
declare("Mean", "math", T.BROADCASTS, T.KEEPS_SOLE)
declare("BitShift StringConcat", "math", T.BROADCASTS)
declare("And", "math", T.BROADCASTS, T.COMMUTATIVE, neutral=True)
declare("Or Xor", "math", T.BROADCASTS, T.COMMUTATIVE, neutral=False)
declare("BitwiseAnd BitwiseOr BitwiseXor", "math", T.BROADCASTS, T.COMMUTATIVE)
declare("Equal", "math", T.COMPARES, T.COMMUTATIVE)
declare("Greater GreaterOrEqual Less LessOrEqual", "math", T.COMPARES)
declare("Abs", "math", T.ELEMENTWISE, T.IDEMPOTENT, T.KEEPS_WHOLE)
declare("Neg", "math", T.ELEMENTWISE, T.SELF_INVERSE, T.KEEPS_WHOLE)
declare("BitwiseNot Not", "math", T.ELEMENTWISE, T.SELF_INVERSE)
declare("Ceil Floor Round Sign", "math", T.ELEMENTWISE, T.IDEMPOTENT, T.JUMPS)
declare("Reciprocal", "math", T.ELEMENTWISE, T.DIVIDES, pole=0)
declare("Log", "math", T.ELEMENTWISE, T.COMPRESSES, pole=0)
declare("Cos Sin Tan", "math", T.ELEMENTWISE, T.PERIODIC, T.COMPRESSES)
declare("Acos Acosh Asin Asinh Atan Atanh Log1p", "math", T.ELEMENTWISE, T.COMPRESSES)
declare("Cosh Exp Expm1 IsInf IsNaN RegexFullMatch Sinh Sqrt", "math", T.ELEMENTWISE)
declare("BitCast", "math", T.ELEMENTWISE, T.NEEDS_FLOAT32)

# Activations
declare("Clip", "activation", T.ELEMENTWISE, T.KEEPS_WHOLE)
declare("Relu", "activation", T.ELEMENTWISE, T.KEEPS_WHOLE, T.HALF_KERNEL, T.INT8_KERNEL)
declare("Celu Elu Gelu LeakyRelu Mish PRelu Selu Softplus", "activation", T.ELEMENTWISE)
declare("HardSwish Swish", "activation", T.ELEMENTWISE)
declare("Erf HardSigmoid Softsign", "activation", T.ELEMENTWISE, T.COMPRESSES)
declare("Sigmoid Tanh", "activation", T.ELEMENTWISE, T.COMPRESSES, T.HALF_KERNEL)
declare("Shrink ThresholdedRelu", "activation", T.ELEMENTWISE, T.JUMPS)
declare("LogSoftmax Softmax", "activation", T.WEIGHS_SCORES)
declare("GeGLU SwiGLU", "activation")

# Along axes
declare("ReduceSum", "math", T.REDUCES, T.KEEPS_SOLE, T.SUMS, T.TOTALS, T.KEEPS_WHOLE)
declare("ReduceMean", "math", T.REDUCES, T.KEEPS_SOLE, T.SUMS)
declare("ReduceProd", "math", T.REDUCES, T.KEEPS_SOLE, T.KEEPS_WHOLE)
declare("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", "math", T.REDUCES)
declare("ReduceMax ReduceMin", "math", T.REDUCES, T.KEEPS_SOLE)
declare("ArgMax ArgMin Hardmax", "math", T.JUMPS)
declare("CumSum", "math", T.TOTALS)
declare("CumProd Det LogCumSumExp", "math")

# Layers
declare("MatMul", "layer", *_LAYER, weight=1, flops=costs.matrix_product)
declare("Gemm", "layer", *_LAYER, T.FUSES_RELU, weight=1, flops=costs.matrix_product)
declare("GroupedMatMul", "layer", weight=1, flops=costs.matrix_product)
declare("Einsum", "layer", T.SUMS, flops=costs.einsum)
declare("Conv", "layer", *_LAYER, T.FUSES_RELU, T.WINDOWED, weight=1, flops=costs.convolution)
declare(
    "ConvTranspose",
    "layer",
    *(T.PRODUCT, T.WINDOWED, T.INT8_KERNEL),
    weight=1,
    flops=costs.transposed_convolution,
)
declare("DeformConv", "layer", weight=1, flops=costs.convolution)
declare("GRU LSTM RNN", "layer", T.RECURRENT, T.SPARE_OUTPUTS, flops=costs.recurrent)
declare("Attention", "layer", flops=costs.attention)
declare("CausalConvWithState DFT LinearAttention STFT", "layer")

# Normalization and pooling
declare("BatchNormalization", "normalization", T.ROUNDS, T.HALF_KERNEL)  # outputs choose its mode
declare("GroupNormalization InstanceNormalization LRN", "normalization", T.PER_IMAGE)
declare("LayerNormalization", "normalization", T.SPARE_OUTPUTS, T.HALF_KERNEL)
declare("LpNormalization RMSNormalization", "normalization")
declare("MeanVarianceNormalization", "normalization", T.NEEDS_FLOAT32)
declare("AveragePool LpPool", "pooling", T.WINDOWED, flops=costs.pooling)
declare("MaxPool", "pooling", T.WINDOWED, T.SPARE_OUTPUTS, T.KEEPS_INT8_SCALE, flops=costs.pooling)
declare("GlobalAveragePool GlobalLpPool GlobalMaxPool", "pooling", T.PER_IMAGE)
declare("MaxRoiPool MaxUnpool", "pooling")

# Shapes and types
declare("Shape Size", "shape", T.MEASURES)
declare("Flatten Reshape", "shape", T.RESHAPES, T.KEEPS_INT8_SCALE)
declare("Squeeze Unsqueeze", "shape", T.RESHAPES)
declare("Identity", "shape", T.MOVES, T.CONVERTS, traffic=costs.free)
declare("Cast CastLike", "shape", T.CONVERTS, traffic=traffic.first_input)
declare("Transpose", "shape", T.MOVES, T.KEEPS_INT8_SCALE)
declare("Expand", "shape", T.MOVES)
declare("DepthToSpace SpaceToDepth", "shape", T.MOVES, T.PER_IMAGE)
declare("Dropout", "shape", T.ELEMENTWISE, T.RANDOM, T.SPARE_OUTPUTS, flops=costs.free)

# Moving and making data
declare("Compress Gather GatherElements GatherND SequenceAt Slice Split", "data", T.PICKS)
declare("OptionalGetElement ReverseSequence Tile", "data", T.MOVES)
declare("Where", "data", T.ASSEMBLES, T.BROADCASTS)
declare("Concat", "data", T.ASSEMBLES, T.KEEPS_SOLE)
declare("CenterCropPad ConcatFromSequence Pad Trilu", "data", T.ASSEMBLES)
declare("Scatter ScatterElements ScatterND TensorScatter", "data", T.ASSEMBLES)
declare("Range", "data", T.SIZED_BY_FLOATS, T.KEEPS_WHOLE, flops=costs.free)
declare("Resize Upsample", "data", T.SIZED_BY_FLOATS)
declare("NonZero TopK", "data")
declare("Unique", "data", T.SPARE_OUTPUTS)
declare("Constant", "data", flops=costs.free, traffic=costs.free)
declare("ConstantOfShape EyeLike", "data", flops=costs.free, traffic=traffic.only_outputs)
declare("OneHot", "data", flops=costs.free)
declare("Optional SequenceConstruct SequenceEmpty", "data", flops=costs.free, traffic=costs.free)
declare("SequenceErase SequenceInsert", "data", flops=costs.free, traffic=costs.free)
declare("OptionalHasElement SequenceLength", "data", flops=costs.free, traffic=traffic.only_outputs)
declare("SplitToSequence", "data", flops=costs.free)
declare("Bernoulli Multinomial RandomNormal RandomUniform", "math", T.RANDOM)
declare("RandomNormalLike RandomUniformLike", "math", T.RANDOM, traffic=traffic.only_outputs)

# Signals, images, text and losses
declare("BlackmanWindow HammingWindow HannWindow MelWeightMatrix", "math")
declare("RotaryEmbedding", "math", parameters=only_at(0), traffic=traffic.rotation)
declare("AffineGrid Col2Im GridSample ImageDecoder NonMaxSuppression RoiAlign", "math")
declare("StringSplit Pack Unpack", "math")
declare("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "math")

# Quantization
declare("DequantizePacked", "quantization")
declare("QuantizeLinear", "quantization", T.JUMPS, parameters=only_at(0))
declare("DequantizeLinear", "quantization", parameters=only_at(0))
declare("DynamicQuantizeLinear", "quantization", T.NEEDS_RESCALING)
for op_type, traits, weight, flops, trained in (
    ("MatMulInteger", _RAW_SUMS, 1, costs.matrix_product, only_at(0, 1)),
    ("QLinearMatMul", (T.PRODUCT,), 3, costs.matrix_product, only_at(0, 3)),
    ("ConvInteger", (*_RAW_SUMS, T.WINDOWED), 1, costs.convolution, only_at(0, 1)),
    ("QLinearConv", (T.PRODUCT, T.WINDOWED), 3, costs.convolution, only_at(0, 3, 8)),
):
    declare(op_type, "quantization", *traits, weight=weight, flops=flops, parameters=trained)

# Control flow
declare("If Loop Scan SequenceMap", "control", T.CONTROL_FLOW)

# Withdrawn from ONNX. `model/legacy.py` says what they compute.
declare("Affine Scale", "math", T.ELEMENTWISE, T.ROUNDS)
declare("ParametricSoftplus ScaledTanh", "activation", T.ELEMENTWISE)
declare("ImageScaler", "normalization", T.PER_IMAGE, T.ROUNDS)
declare("Crop DynamicSlice", "data", T.PICKS)
declare("ConstantFill GivenTensorFill", "data", flops=costs.free)

# Training and previews. Classical machine learning and text are in `domains/ml/`.
declare("FlexAttention", "other", domain="ai.onnx.preview", flops=costs.unknown)
declare(
    "Adagrad Adam Gradient Momentum",
    "other",
    domain="ai.onnx.preview.training",
    flops=costs.unknown,
)
