"""Layer normalization: without the mean, after a residual sum, and after BERT's embeddings."""

import numpy as np
import onnx_ir as ir

from ...ops import Trait, declare
from ...ops.traffic import elements_at, rows_of
from ...runtime import kernel
from ...runtime.kernels.common import check_same_type, numpy_dtype
from ...runtime.kernels.indexing import gather
from ...runtime.kernels.normalization import layer_normalization, normalize_by_rms
from ...runtime.registry import widened
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import Op, ShapeError
from ...shapes.rules import elementwise
from . import DOMAIN
from .common import check_indices, check_shape, demand_sizes

_SKIPPING = "SkipLayerNormalization SkipSimplifiedLayerNormalization"
_EPSILON = 1e-12

# onnxruntime adds this one to the standard domain, at every opset.
declare("SimplifiedLayerNormalization", "normalization", Trait.SPARE_OUTPUTS)
declare(_SKIPPING, "normalization", Trait.SPARE_OUTPUTS, Trait.SUMS, domain=DOMAIN)
declare(
    "EmbedLayerNormalization",
    "normalization",
    domain=DOMAIN,
    traffic=rows_of(2, 3, 4, rows=elements_at(0)),
)


@shape_rule("SimplifiedLayerNormalization")
def _simplified_shapes(op: Op) -> list[TensorInfo]:
    return [elementwise.rms_normalization(op), elementwise.layer_normalization(op)[2]]


@kernel("SimplifiedLayerNormalization")
def simplified_layer_normalization(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Array, Array]:
    result, root = normalize_by_rms(x, scale, axis, epsilon)
    return result, (1 / root).astype(numpy_dtype(stash_type), copy=False)


@shape_rule(_SKIPPING, domain=DOMAIN)
def _skip_shapes(op: Op) -> list[TensorInfo]:
    sizes = op.sizes(0)
    if len(sizes) not in (2, 3):
        raise ShapeError("its input must have rank 2 or 3")
    for own, skipped in zip(sizes[-2:], (op[1].sizes or ())[-2:], strict=False):
        op.equal(own, skipped)
    for index in (2, 3, 4):
        demand_sizes(op, index, "widths", sizes[-1])
    statistics = op.tensor([*sizes[:-1], 1], ir.DataType.FLOAT)
    return [op.tensor(sizes), statistics, statistics, op.tensor(sizes)]


def _residual_sum(x: Array, skip: Array, bias: Array | None, *vectors: Array | None) -> Array:
    check_same_type(x, skip, bias, *vectors)
    if x.ndim not in (2, 3) or skip.shape not in (x.shape, x.shape[-2:], (1, *x.shape[-2:])):
        raise ValueError("its skip must have the shape of its input, or of one item of the batch")
    for vector in (bias, *vectors):
        check_shape("gamma, beta and bias", vector, x.shape[-1])
    total: Array = (widened(x) + widened(skip)).reshape(x.shape)
    if bias is not None:
        total += widened(bias)
    return total


@kernel("SkipLayerNormalization", domain=DOMAIN, copies=2)
def skip_layer_normalization(
    x: Array,
    skip: Array,
    gamma: Array,
    beta: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = _EPSILON,
) -> tuple[Array, ...]:
    total = _residual_sum(x, skip, bias, gamma, beta)
    result, mean, inverse = layer_normalization(total, gamma, beta, epsilon=epsilon)
    return result.astype(x.dtype, copy=False), mean, inverse, total.astype(x.dtype, copy=False)


@kernel("SkipSimplifiedLayerNormalization", domain=DOMAIN, copies=2)
def skip_simplified_layer_normalization(
    x: Array, skip: Array, gamma: Array, bias: Array | None = None, *, epsilon: float = _EPSILON
) -> tuple[Array, ...]:
    total = _residual_sum(x, skip, bias, gamma)
    result, root = normalize_by_rms(total, gamma, -1, epsilon)
    inverse = (1 / root).astype(np.float32, copy=False)
    return result, np.zeros_like(inverse), inverse, total.astype(x.dtype, copy=False)


@shape_rule("EmbedLayerNormalization", domain=DOMAIN)
def _embedding_shapes(op: Op) -> list[TensorInfo]:
    batch, length = op.sizes(0, 2)
    width = op.sizes(2, 2)[1]
    for index in (1, 7):
        demand_sizes(op, index, "sizes", batch, length)
    for index in (3, 4):
        demand_sizes(op, index, "widths", None, width)
    demand_sizes(op, 8, "lengths", None, length)
    if not op.has(8):
        op.need(op.sizes(3, 2)[0], length, "there are more tokens than positions")
    embedded = TensorInfo(op[2].dtype, (batch, length, width))
    return [embedded, op.tensor([batch], ir.DataType.INT32), embedded]


@kernel("EmbedLayerNormalization", domain=DOMAIN, copies=0)
def embed_layer_normalization(
    input_ids: Array,
    segment_ids: Array | None,
    words: Array,
    positions: Array,
    segments: Array | None,
    gamma: Array,
    beta: Array,
    mask: Array | None = None,
    position_ids: Array | None = None,
    *,
    epsilon: float = _EPSILON,
    mask_index_type: int = 1,
) -> tuple[Array, Array, Array]:
    def rows(name: str, table: Array, ids: Array) -> Array:
        check_indices(name, ids, len(table))
        check_shape("embeddings", table, len(table), len(gamma))
        found: Array = widened(gather(table, ids))
        return found

    batch, length = input_ids.shape
    check_shape("segment_ids", segment_ids, batch, length)
    check_shape("mask", mask, batch, length)
    total = rows("input_ids", words, input_ids)
    total += rows(
        "positions", positions, np.arange(length) if position_ids is None else position_ids
    )
    if segments is not None and segment_ids is not None:
        total += rows("segment_ids", segments, segment_ids)
    elif segments is not None or segment_ids is not None:
        raise ValueError("it needs both segment_ids and segment_embedding, or neither")
    result = layer_normalization(total, gamma, beta, epsilon=epsilon)[0]
    counts = np.zeros(batch, np.int32) if mask is None else (mask == 1).sum(1, np.int32)
    return result.astype(words.dtype, copy=False), counts, total.astype(words.dtype, copy=False)
