"""GroupQueryAttention: a decoder's attention with its rotary embedding and its cache.

Each item of the batch has `seqlens_k + 1` tokens, of which the new ones are the last. The cache may
have room to spare. A first prompt, as long as `total_sequence_length`, is padded on the right.
"""

from math import prod

import numpy as np

from ...ops import declare
from ...ops.costs import SizedNode
from ...ops.parameters import only_at
from ...ops.traffic import rows_of
from ...runtime import kernel
from ...runtime.kernels.attention import attend, join_heads, split_heads
from ...runtime.kernels.common import check_same_type, scalar
from ...runtime.state import allocate
from ...runtime.values import Array
from ...shapes import Expr, TensorInfo, shape_rule
from ...shapes.inference.info import span_of
from ...shapes.inference.op import Op, ShapeError
from ...symbolic.algebra import maximum
from ...symbolic.expr import const
from . import DOMAIN
from .common import cache_length, check_shape, demand_sizes, head_size, refuse
from .rotary import rotate


def _flops(node: SizedNode) -> int:
    """Each query meets the cache and the new keys twice: for its scores, and for their values."""
    new = node.input(1 if node.has(1) else 0)[1]
    return 4 * prod(node.output) * (new + (node.input(3)[2] if node.has(3) else 0))


# Its attention_bias, head_sink and the weights of its two norms may be trained.
_TRAINED = only_at(0, 1, 2, 10, 11, 14, 15)
declare(
    "GroupQueryAttention",
    "layer",
    domain=DOMAIN,
    flops=_flops,
    traffic=rows_of(7, 8, rows=lambda node: prod(node.input(0)[:2])),
    parameters=_TRAINED,
)


@shape_rule("GroupQueryAttention", domain=DOMAIN)
def _shapes(op: Op) -> list[TensorInfo]:
    batch, length, width = op.sizes(0, 3)
    heads, key_heads = op.required("num_heads"), op.required("kv_num_heads")
    if key_heads < 1 or heads % key_heads:
        raise ShapeError(f"{heads} query heads cannot share {key_heads} key heads")
    size = head_size(op, width, heads if op.has(1) else heads + 2 * key_heads)
    stored = (size + 1) // 2 if op.attr("kv_cache_bit_width") == 4 else size
    for index in (1, 2):
        demand_sizes(op, index, "sizes", batch, None, key_heads * size)
        demand_sizes(op, index + 2, "sizes", batch, key_heads, None, stored)
    past = cache_length(op, 3, axis=2) if op.has(3) else const(0)
    demand_sizes(op, 4, "cache lengths", None, None, past, None)
    total = _total_length(op)
    if op.attr("sliding_window_cache"):
        kept = past
    else:
        kept = maximum(past, total)
        # That is how a cache grows. One that has room to spare is valid too.
        op.demand("equal", total, past + length, advised=True)
    present = op.tensor([batch, key_heads, kept, stored], op[3].dtype)
    scores = op.tensor([batch, heads, length, total])
    return [op.tensor([batch, length, heads * size]), present, present, scores]


def _total_length(op: Op) -> Expr:
    rows = op.sizes(7, 2)[0] if op.has(7) and op.attr("do_rotary") else None
    if (total := op.scalar(6)) is None:
        high = span_of(op[6]).high
        return op.fresh("total", rows if high is None else high)
    if rows is not None:
        op.need(rows, total, "there are more tokens than positions in its cos_cache")
    return total


@kernel("GroupQueryAttention", domain=DOMAIN, copies=3, widen=True)
def group_query_attention(
    q: Array,
    k: Array | None,
    v: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    seqlens_k: Array,
    total_sequence_length: Array,
    cos: Array | None = None,
    sin: Array | None = None,
    position_ids: Array | None = None,
    bias: Array | None = None,
    head_sink: Array | None = None,
    k_scale: Array | None = None,
    v_scale: Array | None = None,
    q_norm_weight: Array | None = None,
    k_norm_weight: Array | None = None,
    query_seqlens: Array | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float | None = None,
    k_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> tuple[Array, ...]:
    refuse(
        k_quant_type=k_quant_type != "NONE",
        v_quant_type=v_quant_type != "NONE",
        kv_cache_bit_width=kv_cache_bit_width,
        k_scale=k_scale is not None,
        v_scale=v_scale is not None,
        q_norm_weight=q_norm_weight is not None,
        k_norm_weight=k_norm_weight is not None,
        query_seqlens=query_seqlens is not None,
        sliding_window_cache=sliding_window_cache,
        qk_output=qk_output,
    )
    check_same_type(q, k, v, past_key, past_value)
    if kv_num_heads < 1 or num_heads % kv_num_heads:
        raise ValueError(f"{num_heads} query heads cannot share {kv_num_heads} key heads")
    query, key, value = _heads(q, k, v, num_heads, kv_num_heads)
    batch, _, length, _ = query.shape
    total = scalar(total_sequence_length)
    ends = seqlens_k.reshape(-1, 1).astype(np.int64) + 1
    if len(ends) != batch or not all(0 < end <= total for end in ends.flat):
        raise ValueError(f"its seqlens_k must hold {batch} numbers between 0 and {total - 1}")
    starts = np.zeros_like(ends) if length == total else ends - length
    places = starts + np.arange(length)  # of each new token, in the cache

    if do_rotary:
        if cos is None or sin is None:
            raise ValueError("do_rotary needs a cos_cache and a sin_cache")
        if total > len(cos):
            raise ValueError("there are more tokens than positions in its cos_cache")
        positions = places if position_ids is None else position_ids
        if length == total:  # a first prompt counts on from the first of them
            positions = positions.flat[0] + places
        query, key = (rotate(x, cos, sin, positions, rotary_interleaved) for x in (query, key))
    key, value = (
        _extended(past_key, key, starts, total),
        _extended(past_value, value, starts, total),
    )

    seen = int(ends.max(initial=0))
    keys = np.arange(seen)
    # How many keys each query sees.
    reach = (np.minimum(places + 1, ends) if causal else ends)[:, None, :, None]
    hidden = [keys >= reach]
    if local_window_size >= 0:
        hidden.append(keys < reach - local_window_size)
    check_shape("head_sink", head_sink, num_heads)
    if head_sink is None and smooth_softmax == 1:
        head_sink = np.zeros(num_heads, q.dtype)
    (result,) = attend(
        query,
        key[:, :, :seen],
        value[:, :, :seen],
        scale or None,
        [None if bias is None else bias[..., :seen]],
        hidden,
        softcap=max(softcap, 0),
        sinks=head_sink,
    )
    return join_heads(result), key, value


def _heads(
    q: Array, k: Array | None, v: Array | None, heads: int, key_heads: int
) -> tuple[Array, Array, Array]:
    if q.ndim != 3 or (k is None) != (v is None):
        raise ValueError("it needs a query of rank 3, and both a key and a value or neither")
    if k is None or v is None:
        packed = split_heads(q, heads + 2 * key_heads)
        return packed[:, :heads], packed[:, heads:-key_heads], packed[:, -key_heads:]
    query = split_heads(q, heads)
    refuse(kv_sequence_length=k.shape[1] != q.shape[1])
    for name, given in (("key", k), ("value", v)):
        check_shape(name, given, *q.shape[:2], key_heads * query.shape[3])
    return query, split_heads(k, key_heads), split_heads(v, key_heads)


def _extended(past: Array | None, new: Array, starts: Array, total: int) -> Array:
    """For each item, the cache up to its start, then the new rows, and then zeros."""
    batch, heads, length, size = new.shape
    past = new[:, :, :0] if past is None else past
    check_shape("cache", past, batch, heads, past.shape[-2], size)
    present = allocate((batch, heads, max(past.shape[2], total), size), new.dtype)
    for item, start in enumerate(starts.ravel().tolist()):
        if not 0 <= start <= past.shape[2]:
            raise ValueError(
                f"its seqlens_k counts {start + length} tokens, but {length} are new and the "
                f"cache holds {past.shape[2]}"
            )
        present[item, :, :start] = past[item, :, :start]
        present[item, :, start : start + length] = new[item]
        present[item, :, start + length :] = 0
    return present
