"""The operators that `fake-fp16` treats as having a half-precision kernel."""

import onnx_ir as ir

HALF_OPERATORS = (
    *("Conv", "Gemm", "MatMul", "Add", "Sub", "Mul", "Div", "Sum", "Relu", "Sigmoid", "Tanh"),
    *("LayerNormalization", "BatchNormalization", "SparseLengthsSum"),
)
_LOOKUPS = (
    *("SparseLengthsSum", "SparseLengthsWeightedSum"),
    *("SparseLengthsSumSparse", "SparseLengthsWeightedSumSparse"),
)


def is_mapped(node: ir.Node) -> bool:
    if node.domain == "passlens":
        return node.op_type in _LOOKUPS
    return not node.domain and node.op_type in HALF_OPERATORS
