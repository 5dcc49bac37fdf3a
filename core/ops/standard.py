"""ONNX's own operators, each on one line of its family.

What their schemas say (types, optional outputs, the names of inputs) is read in `schemas.py`.
"""

from . import costs
from .operators import declare
from .traits import Trait as T

# Arithmetic and logic
declare("Add", "math", T.BROADCASTS, T.COMMUTATIVE, T.SUMS, T.KEEPS_WHOLE, neutral=0)
declare("Sub", "math", T.BROADCASTS, T.SUMS, T.KEEPS_WHOLE, neutral=0)
declare("Sum", "math", T.BROADCASTS, T.SUMS, T.KEEPS_WHOLE)
declare("Mul", "math", T.BROADCASTS, T.COMMUTATIVE, T.ROUNDS, T.KEEPS_WHOLE, neutral=1)
declare("Div", "math", T.BROADCASTS, T.ROUNDS, T.DIVIDES, neutral=1, pole=1)
declare("Mod", "math", T.BROADCASTS, T.JUMPS, T.DIVIDES)
declare("Pow", "math", T.BROADCASTS, T.ROUNDS, neutral=1)
declare("Max Min", "math", T.BROADCASTS, T.KEEPS_WHOLE)
declare("BitShift Mean StringConcat", "math", T.BROADCASTS)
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
declare("Log", "math", T.ELEMENTWISE, pole=0)
declare("Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan", "math", T.ELEMENTWISE)
declare("BitCast Exp Expm1 IsInf IsNaN Log1p RegexFullMatch Sqrt", "math", T.ELEMENTWISE)

# Activations
declare("Clip Relu", "activation", T.ELEMENTWISE, T.KEEPS_WHOLE)
declare("Celu Elu Erf Gelu LeakyRelu Mish PRelu Selu Softplus", "activation", T.ELEMENTWISE)
declare("HardSigmoid HardSwish Sigmoid Softsign Swish Tanh", "activation", T.ELEMENTWISE)
declare("Shrink ThresholdedRelu", "activation", T.ELEMENTWISE, T.JUMPS)
declare("GeGLU LogSoftmax Softmax SwiGLU", "activation")

# Along axes
declare("ReduceSum", "math", T.REDUCES, T.SUMS, T.KEEPS_WHOLE)
declare("ReduceMean", "math", T.REDUCES, T.SUMS)
declare("ReduceProd", "math", T.REDUCES, T.KEEPS_WHOLE)
declare("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", "math", T.REDUCES)
declare("ReduceMax ReduceMin", "math", T.REDUCES)
declare("ArgMax ArgMin Hardmax", "math", T.JUMPS)
declare("CumProd CumSum Det LogCumSumExp", "math")

# Layers
declare("Gemm MatMul", "layer", T.PRODUCT, weight=1, flops=costs.matrix_product)
declare("GroupedMatMul", "layer", weight=1, flops=costs.matrix_product)
declare("Einsum", "layer", T.SUMS, flops=costs.einsum)
declare("Conv", "layer", T.PRODUCT, T.WINDOWED, weight=1, flops=costs.convolution)
declare(
    "ConvTranspose", "layer", T.PRODUCT, T.WINDOWED, weight=1, flops=costs.transposed_convolution
)
declare("DeformConv", "layer", weight=1, flops=costs.convolution)
declare("GRU LSTM RNN", "layer", T.RECURRENT, T.SPARE_OUTPUTS, flops=costs.recurrent)
declare("Attention", "layer", flops=costs.attention)
declare("CausalConvWithState DFT LinearAttention STFT", "layer")

# Normalization and pooling
declare("BatchNormalization", "normalization", T.ROUNDS)  # its outputs choose its mode
declare("GroupNormalization InstanceNormalization LRN", "normalization", T.PER_IMAGE)
declare("LayerNormalization", "normalization", T.SPARE_OUTPUTS)
declare("LpNormalization MeanVarianceNormalization RMSNormalization", "normalization")
declare("AveragePool LpPool", "pooling", T.WINDOWED, flops=costs.pooling)
declare("MaxPool", "pooling", T.WINDOWED, T.SPARE_OUTPUTS, flops=costs.pooling)
declare("GlobalAveragePool GlobalLpPool GlobalMaxPool", "pooling", T.PER_IMAGE)
declare("MaxRoiPool MaxUnpool", "pooling")

# Shapes and types
declare("Shape Size", "shape", T.MEASURES)
declare("Flatten Reshape Squeeze Unsqueeze", "shape", T.RESHAPES)
declare("Identity", "shape", T.MOVES, T.CONVERTS)
declare("Cast CastLike", "shape", T.CONVERTS)
declare("Expand Transpose", "shape", T.MOVES)
declare("DepthToSpace SpaceToDepth", "shape", T.MOVES, T.PER_IMAGE)
declare("Dropout", "shape", T.ELEMENTWISE, T.RANDOM, T.SPARE_OUTPUTS, flops=costs.free)

# Moving and making data
declare("Compress Gather GatherElements GatherND SequenceAt Slice Split", "data", T.PICKS)
declare("OptionalGetElement ReverseSequence Tile", "data", T.MOVES)
declare("Where", "data", T.ASSEMBLES, T.BROADCASTS)
declare("CenterCropPad Concat ConcatFromSequence Pad Trilu", "data", T.ASSEMBLES)
declare("Scatter ScatterElements ScatterND TensorScatter", "data", T.ASSEMBLES)
declare("Range", "data", T.SIZED_BY_FLOATS, T.KEEPS_WHOLE, flops=costs.free)
declare("Resize Upsample", "data", T.SIZED_BY_FLOATS)
declare("NonZero TopK", "data")
declare("Unique", "data", T.SPARE_OUTPUTS)
declare("Constant ConstantOfShape EyeLike OneHot", "data", flops=costs.free)
declare("Optional OptionalHasElement SequenceConstruct SequenceEmpty", "data", flops=costs.free)
declare("SequenceErase SequenceInsert SequenceLength SplitToSequence", "data", flops=costs.free)
declare("Bernoulli Multinomial RandomNormal RandomNormalLike", "math", T.RANDOM)
declare("RandomUniform RandomUniformLike", "math", T.RANDOM)

# Quantization
declare("QuantizeLinear", "quantization", T.JUMPS)
declare("DequantizeLinear DynamicQuantizeLinear", "quantization")
declare("MatMulInteger", "quantization", T.PRODUCT, weight=1, flops=costs.matrix_product)
declare("QLinearMatMul", "quantization", T.PRODUCT, weight=3, flops=costs.matrix_product)
declare("ConvInteger", "quantization", T.PRODUCT, T.WINDOWED, weight=1, flops=costs.convolution)
declare("QLinearConv", "quantization", T.PRODUCT, T.WINDOWED, weight=3, flops=costs.convolution)

# Control flow
declare("If Loop Scan SequenceMap", "control", T.CONTROL_FLOW)

# Withdrawn from ONNX. `model/legacy.py` says what they compute.
declare("Affine Scale", "math", T.ELEMENTWISE, T.ROUNDS)
declare("ParametricSoftplus ScaledTanh", "activation", T.ELEMENTWISE)
declare("ImageScaler", "normalization", T.PER_IMAGE, T.ROUNDS)
declare("Crop DynamicSlice", "data", T.PICKS)
declare("ConstantFill GivenTensorFill", "data", flops=costs.free)

# Classical machine learning
declare("Binarizer CategoryMapper LabelEncoder", "other", T.ELEMENTWISE, domain="ai.onnx.ml")
