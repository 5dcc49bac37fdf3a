"""Which of ONNX's changes a node can go back across with no adapter.

Such a version only reworded its operator, or added types, optional operands, or attributes whose
defaults keep the old meaning. The schemas show all that, and the node is held to the older one.
A version that is neither here nor has an adapter is never crossed.
"""

_TAKE_ANY_TYPE = "Constant Identity If Loop Reshape Scan Shape Size"
_FROM_21 = f"{_TAKE_ANY_TYPE} ConstantOfShape Flatten Pad Squeeze Transpose Unsqueeze"

_HARMLESS = {
    8: "MaxPool",
    9: "BatchNormalization Cast Flatten Gemm Greater Less MatMul PRelu",
    10: "AveragePool Upsample",
    11: "AveragePool Constant Conv DepthToSpace Equal Loop LpPool MaxPool MaxUnpool "
    "NonMaxSuppression",
    12: "ArgMax ArgMin Clip GatherND Max MaxPool Min ReduceMax ReduceMin",
    13: "Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace Div Dropout Equal Erf "
    "Exp Expand Flatten Floor Gather GatherElements GatherND Gemm Greater Identity If IsNaN LRN "
    "Less Log Loop MatMul Max Mean MeanVarianceNormalization Min Mod Mul Neg "
    "NegativeLogLikelihoodLoss NonZero Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceLogSum "
    "ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare Relu Reshape "
    "ScatterElements ScatterND Shape Sigmoid Sign Size Slice SoftmaxCrossEntropyLoss SpaceToDepth "
    "Sqrt Sub Sum Tanh Tile Transpose",
    14: "Add BatchNormalization CumSum Div GRU Identity LSTM Mul RNN Relu Sub",
    15: "BatchNormalization Pow",
    16: "GreaterOrEqual Identity If LeakyRelu LessOrEqual Loop PRelu Scan ScatterElements "
    "ScatterND Where",
    18: "OptionalGetElement OptionalHasElement",
    19: f"{_TAKE_ANY_TYPE} DequantizeLinear Equal",
    20: "ConstantOfShape IsInf IsNaN ReduceMax ReduceMin",
    21: f"{_FROM_21} Cast CastLike QLinearMatMul",
    22: "Acos Acosh Asin Asinh Atan Atanh Bernoulli Conv ConvTranspose Cos Cosh DeformConv Det "
    "Dropout Elu EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid "
    "HardSwish InstanceNormalization LSTM LpNormalization LpPool MaxRoiPool MaxUnpool Mish "
    "Multinomial NegativeLogLikelihoodLoss RNN RandomNormal RandomNormalLike RandomUniform "
    "RandomUniformLike RoiAlign Round Selu Sin Sinh Softplus Softsign Tan ThresholdedRelu",
    23: f"{_FROM_21} Cast CastLike QuantizeLinear",
    24: f"{_FROM_21} DequantizeLinear QuantizeLinear SplitToSequence TopK",
    25: f"{_FROM_21} Attention Cast CastLike DequantizeLinear QuantizeLinear",
    27: "Range",
    28: "Cast Celu Compress DepthToSpace DequantizeLinear Einsum OneHot Optional "
    "OptionalGetElement OptionalHasElement QuantizeLinear ReduceLogSum ReduceLogSumExp "
    "ReverseSequence SpaceToDepth Unique",
    29: "GatherND",
}

# Each is an operator, and the opset that changed it.
HARMLESS = {(name, opset) for opset, names in _HARMLESS.items() for name in names.split()}
