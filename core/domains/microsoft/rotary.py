"""Rotary position embeddings."""

import numpy as np

from ...ops import declare
from ...ops.costs import SizedNode
from ...ops.parameters import only_at
from ...ops.traffic import rows_of
from ...runtime import kernel
from ...runtime.kernels import attention
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import Op
from . import DOMAIN
from .common import check_indices, check_shape, head_size, refuse


def _tokens(node: SizedNode) -> int:
    shape = node.input(0)
    return shape[0] * shape[-2]


_TRAFFIC = rows_of(2, 3, rows=_tokens)
declare("RotaryEmbedding", "math", domain=DOMAIN, parameters=only_at(0), traffic=_TRAFFIC)


@shape_rule("RotaryEmbedding", domain=DOMAIN)
def _rotated_shape(op: Op) -> TensorInfo:
    if op[0].rank == 3 and op.attr("num_heads"):
        head_size(op, op.sizes(0)[2], op.attr("num_heads"))
    return op[0].without_values()


def rotate(heads: Array, cos: Array, sin: Array, positions: Array, interleaved: int) -> Array:
    """Rotate as much of each head as the tables have columns for."""
    if cos.ndim != 2 or 2 * cos.shape[1] > heads.shape[3]:
        raise ValueError(f"its cos_cache must be a matrix of up to {heads.shape[3] // 2} columns")
    check_shape("sin_cache", sin, *cos.shape)
    check_indices("positions", positions, len(cos))
    return attention.rotary_embedding(
        heads, cos, sin, positions, interleaved=interleaved, rotary_embedding_dim=2 * cos.shape[1]
    )


@kernel("RotaryEmbedding", domain=DOMAIN, copies=3, widen=True)
def rotary_embedding(
    x: Array,
    positions: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Array:
    refuse(is_packed_batching=is_packed_batching, scale=scale != 1)
    if rotary_embedding_dim and not num_heads:
        raise ValueError("rotary_embedding_dim needs num_heads")
    heads = attention.split_heads(x, num_heads or x.shape[-1] // (2 * cos.shape[-1]))
    batch, _, length, size = heads.shape
    check_shape("cos_cache", cos, len(cos), (rotary_embedding_dim or size) // 2)
    if positions.ndim < 2 and positions.size == 1:  # that of the first token
        positions = positions.item() + np.arange(length)[None]
    else:
        check_shape("position_ids", positions, batch, length)
    result = rotate(heads, cos, sin, positions, interleaved)
    return attention.join_heads(result) if x.ndim == 3 else result
