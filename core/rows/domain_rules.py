"""Row rules for onnxruntime's operators, and for those of classical machine learning."""

from functools import partial

from . import rules
from .view import Rows

microsoft = partial(rules.rule, domain="com.microsoft")
ml = partial(rules.rule, domain="ai.onnx.ml")

microsoft("BiasGelu FastGelu")(rules.elementwise)
microsoft("FusedGemm")(rules.gemm)
microsoft("DequantizeLinear QuantizeLinear")(rules.quantization)


@microsoft("MatMulNBits")
def times_a_weight(op: Rows) -> bool:
    return op.only() and op.avoids(-1)


@microsoft("FusedMatMul")
def fused_product(op: Rows) -> bool:
    if op.attr("transBatchA", 0) or op.attr("transBatchB", 0):
        return False
    sizes, axis = op.result
    if op.attr("transA", 0) or op.attr("transB", 0):
        return axis < len(sizes) - 2 and op.broadcasts(0, 1)
    return rules.multiplies(op, 1)


@microsoft("QGemm")
def quantized_gemm(op: Rows) -> bool:
    is_apart = op.is_single(1, 2) and op.is_same(3, 4, 5, 7, 8) and op.broadcasts(6)
    return is_apart and op.axis() == (1 if op.attr("transA", 0) else 0)


@microsoft("FusedConv")
def convolution_with_sum(op: Rows) -> bool:
    return op.item_by_item(0, 3)


@microsoft("GatherBlockQuantized")
def lookup(op: Rows) -> bool:
    return op.only(1)


@microsoft("QLinearSoftmax")
def quantized_softmax(op: Rows) -> bool:
    return op.only() and op.precedes(op.attr("axis", -1))


@microsoft("QLinearConcat")
def quantized_concat(op: Rows) -> bool:
    """After the result's scale and zero point, each tensor comes with its own."""
    (sizes, axis), tensors = op.result, op.indices[2::3]
    is_apart = all(op.carries(i, axis) if i in tensors else op.is_same(i) for i in op.indices)
    return is_apart and axis != op.attr("axis", 0) % len(sizes)


@microsoft("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_normalization(op: Rows) -> bool:
    return op.avoids(-1) and op.broadcasts(1) and op.is_same(2, 3, 4)


@microsoft("EmbedLayerNormalization")
def embedding(op: Rows) -> bool:
    """The tokens, their segments and the mask. The positions may be shared."""
    is_apart = all(op.carries(index, 0) for index in (0, 1, 7) if op.has(index))
    return is_apart and op.is_same(2, 3, 4, 5, 6) and (not op.has(8) or op.carries(8, 0, True))


@microsoft("RotaryEmbedding")
def rotary_embedding(op: Rows) -> bool:
    has_positions = len(op.shape(1) or ()) == 2  # or else one, that of every row's first token
    return not op.attr("is_packed_batching", 0) and op.item_by_item(0, *[1] * has_positions)


@microsoft("MultiHeadAttention")
def multi_head_attention(op: Rows) -> bool:
    return _attends(op, [0, 1, 2, 4, 6, 7], bias=5)


@microsoft("Attention")
def projecting_attention(op: Rows) -> bool:
    return not op.has(4) and _attends(op, [0, 3], bias=5)


@microsoft("GroupQueryAttention")
def group_query_attention(op: Rows) -> bool:
    return _attends(op, [0, 1, 2, 3, 4, 5, 9], bias=10)


def _attends(op: Rows, by_item: list[int], bias: int) -> bool:
    """The bias on the scores has a row for each item, or one for all."""
    others = (index for index in op.indices if index not in (*by_item, bias))
    is_apart = op.is_same(*others) and all(op.carries(i, 0) for i in by_item if op.has(i))
    return is_apart and (not op.has(bias) or op.carries(bias, 0, or_one=True))


@ml("CategoryMapper LabelEncoder OneHotEncoder")
def value_by_value(op: Rows) -> bool:
    return op.only()


@ml("Imputer LinearClassifier LinearRegressor Normalizer Scaler SVMClassifier SVMRegressor")
@ml("ArrayFeatureExtractor TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor ZipMap")
def sample_by_sample(op: Rows) -> bool:
    """With a single axis, the input is one sample."""
    is_lookup = op.node.op_type == "ArrayFeatureExtractor" and op.only(1)
    return is_lookup or (op.item_by_item(0) and len(op.shape() or ()) > 1)


@ml("FeatureVectorizer")
def side_by_side(op: Rows) -> bool:
    return op.item_by_item(*op.indices) and all(len(op.shape(i) or ()) > 1 for i in op.indices)
