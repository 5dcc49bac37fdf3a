"""MultiHeadAttention, and Attention and QAttention, which first project their one input."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from ...ops import declare
from ...ops.costs import SizedNode
from ...ops.parameters import only_at
from ...runtime import kernel
from ...runtime.kernels.attention import attend, join_heads, split_heads
from ...runtime.kernels.common import check_same_type
from ...runtime.kernels.layout import concat
from ...runtime.kernels.linear import matmul
from ...runtime.registry import widened
from ...runtime.state import reserve
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.info import Sizes
from ...shapes.inference.op import Op, ShapeError
from ...symbolic.expr import const
from . import DOMAIN
from .common import cache_length, check_shape, demand_sizes, head_size, refuse
from .integer_products import matmul_integer_to_float

_MASKED = -10000.0  # what is added to a masked score, unless the node says otherwise


def _multi_head_flops(node: SizedNode) -> int:
    query, key = node.input(0), node.input(1 if node.has(1) else 0)
    keys = key[2 if len(key) == 4 else 1] + (node.input(6)[2] if node.has(6) else 0)
    return 2 * keys * (prod(query) // (3 if len(query) == 5 else 1) + prod(node.output))


def _projecting_flops(node: SizedNode, past: int) -> int:
    batch, length, _ = node.input(0)
    keys = length + (node.input(past)[3] if node.has(past) else 0)
    query_and_value = (node.weight[1] + node.output[2]) // 2
    return 2 * batch * length * (prod(node.weight) + keys * query_and_value)


declare(
    "MultiHeadAttention",
    "layer",
    domain=DOMAIN,
    flops=_multi_head_flops,
    parameters=only_at(0, 1, 2, 3, 5),
)
declare(
    "Attention",
    "layer",
    domain=DOMAIN,
    weight=1,
    flops=partial(_projecting_flops, past=4),
    parameters=only_at(0, 1, 2, 5),
)
declare(
    "QAttention",
    "quantization",
    domain=DOMAIN,
    weight=1,
    flops=partial(_projecting_flops, past=8),
    parameters=only_at(0, 1, 2),
)


def _head_sizes(op: Op, index: int, heads: int) -> Sizes:
    """A query, key or value as batch, length and head size."""
    sizes = op.sizes(index)
    if len(sizes) == 5:  # several of them, stacked on the fourth axis
        op.equal(sizes[2], heads, "head counts")
        return sizes[0], sizes[1], sizes[4]
    if len(sizes) == 4 and index:
        op.equal(sizes[1], heads, "head counts")
        return sizes[0], sizes[2], sizes[3]
    batch, length, width = op.sizes(index, 3)
    return batch, length, head_size(op, width, heads)


@shape_rule("MultiHeadAttention", domain=DOMAIN)
def _multi_head_shapes(op: Op) -> list[TensorInfo]:
    heads = op.required("num_heads")
    batch, length, size = query = _head_sizes(op, 0, heads)
    key = _head_sizes(op, 1, heads) if op.has(1) else query
    value = _head_sizes(op, 2, heads) if op.has(2) else key
    op.equal(size, key[2], "head sizes")
    op.equal(batch, op.equal(key[0], value[0]))
    keys = op.equal(key[1], value[1], "lengths")
    if op.has(6):
        demand_sizes(op, 6, "sizes", batch, heads, None, size)
        past = cache_length(op, 6, axis=2)
        demand_sizes(op, 7, "sizes", batch, heads, past, value[2])
        keys = past if op.has(8) else past + keys  # told its length, it fills a cache in place
    return [
        op.tensor([batch, length, heads * value[2]]),
        op.tensor([batch, heads, keys, size]),
        op.tensor([batch, heads, keys, value[2]]),
        op.tensor([batch, heads, length, keys]),
    ]


def _projecting_shapes(op: Op, past: int, floats: int) -> list[TensorInfo]:
    """`past` is the position of the cache, and `floats` of an input of the result's type."""
    (batch, length, width), (rows, columns) = op.sizes(0, 3), op.sizes(1, 2)
    op.equal(width, rows, "inner sizes")
    demand_sizes(op, 2, "widths", columns)
    widths = list(map(const, op.attr("qkv_hidden_sizes", ()))) or [op.divide(columns, 3)] * 3
    if len(widths) != 3 or widths[0] != widths[1]:
        raise ShapeError("its qkv_hidden_sizes must be three, of which the first two are equal")
    op.equal(columns, 2 * widths[0] + widths[2], "widths")
    heads = op.required("num_heads")
    size, _, _ = (head_size(op, each, heads) for each in widths)
    keys = length
    if op.has(past):
        demand_sizes(op, past, "sizes", 2, batch, heads, None, size)
        keys = cache_length(op, past, axis=3) + (
            0 if op.attr("past_present_share_buffer") else keys
        )
    dtype = op[floats].dtype
    present = (const(2), batch, const(heads), keys, size)
    return [TensorInfo(dtype, (batch, length, widths[2])), TensorInfo(dtype, present)]


shape_rule("Attention", domain=DOMAIN)(partial(_projecting_shapes, past=4, floats=0))
shape_rule("QAttention", domain=DOMAIN)(partial(_projecting_shapes, past=8, floats=2))


def _is_attended(mask: Array, batch: int, length: int, total: int) -> Array:
    """Any form of mask, as booleans that broadcast against the scores."""
    keys = np.arange(total)
    if mask.shape == (batch,):  # where the keys end
        return keys < mask.reshape(batch, 1, 1, 1)
    if mask.shape == (2 * batch,):  # where they end, and then where they start
        ends, starts = mask.reshape(2, batch, 1, 1, 1)
        return np.asarray((starts <= keys) & (keys < ends))
    if mask.shape in ((batch, total), (batch, length, total)):
        return mask.reshape(batch, 1, length if mask.ndim == 3 else 1, total) > 0
    if mask.shape in ((1, 1), (batch, 1)):  # it would shift all scores alike
        return np.ones(total, bool)
    if mask.ndim == 4 or mask.shape == (3 * batch + 2,):
        raise NotImplementedError("Passlens does not implement its 'mask' in this form")
    raise ValueError(f"its mask does not fit {batch} items of {length} queries and {total} keys")


def _masked_attention(
    heads: Sequence[Array],
    past: Sequence[Array] | None,
    mask: Array | None,
    bias: Array | None,
    mask_filter_value: float,
    scale: float,
    unidirectional: int,
) -> tuple[Array, Array, Array]:
    """From the query, key and value by head: the result, and all keys and values so far."""
    query, key, value = heads
    batch, _, length, size = query.shape
    check_shape("key", key, *query.shape[:2], value.shape[2], size)
    check_shape("value", value, *query.shape[:2], *value.shape[2:])
    before = 0
    if past is not None:
        before = past[0].shape[-2]
        key, value = concat(past[0], key, axis=2), concat(past[1], value, axis=2)
    total = key.shape[2]
    if bias is not None and (bias.ndim != 4 or bias.shape[2:] != (length, total)):
        raise ValueError(f"its attention_bias must have rank 4, and end in {length}×{total}")
    masks, hidden = [bias], []
    if mask is not None:
        is_attended = _is_attended(mask, batch, length, total)
        masks.append(np.where(is_attended, 0, query.dtype.type(mask_filter_value)))
    if unidirectional:
        queries = np.arange(length)[:, None]
        # The last query sees every key, even where there are more new keys than queries.
        hidden.append((np.arange(total) > before + queries) & (queries < length - 1))
    (result,) = attend(query, key, value, scale or None, masks, hidden)
    return join_heads(result), key, value


@kernel("MultiHeadAttention", domain=DOMAIN, copies=4, widen=True)
def multi_head_attention(
    q: Array,
    k: Array | None = None,
    v: Array | None = None,
    bias: Array | None = None,
    mask: Array | None = None,
    attention_bias: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    past_sequence_length: Array | None = None,
    cache_indirection: Array | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = _MASKED,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> tuple[Array, Array, Array]:
    refuse(
        past_sequence_length=past_sequence_length is not None,
        cache_indirection=cache_indirection is not None,
        qk=outputs > 3,
    )
    if k is None or v is None:
        raise NotImplementedError("Passlens does not implement its 'key' and 'value' when packed")
    if q.ndim != 3 or (past_key is None) != (past_value is None):
        raise ValueError("it needs a query of rank 3, and both past_key and past_value or neither")
    check_same_type(q, k, v, bias, attention_bias)
    heads = [split_heads(x, num_heads) for x in (q, k, v)]
    if bias is not None:
        check_shape("bias", bias, num_heads * sum(x.shape[3] for x in heads))
        parts = np.split(bias, [q.shape[2], 2 * q.shape[2]])
        # A key and a value that come by head are a cache, and have had their bias.
        for index in range(1 if k.ndim == 4 else 3):
            heads[index] = heads[index] + parts[index].reshape(num_heads, 1, -1)
    past = None if past_key is None or past_value is None else (past_key, past_value)
    return _masked_attention(
        heads, past, mask, attention_bias, mask_filter_value, scale, unidirectional
    )


def _project_into_heads(projected: Array, heads: int, widths: Sequence[int] = ()) -> list[Array]:
    widths = widths or [projected.shape[-1] // 3] * 3
    if projected.ndim != 3 or len(widths) != 3 or sum(widths) != projected.shape[2]:
        raise ValueError("its weights' columns do not split into a query, a key and a value")
    return [split_heads(x, heads) for x in np.split(projected, np.cumsum(widths[:2]), 2)]


def _with_present(result: Array, key: Array, value: Array, outputs: int) -> tuple[Array, ...]:
    if outputs == 1:
        return (result,)
    reserve(key.shape, key.dtype, copies=2)
    return result, np.stack([key, value])


def _halves(past: Array | None) -> Sequence[Array] | None:
    if past is not None and (past.ndim != 5 or len(past) != 2):
        raise ValueError("its past must have rank 5, and stack the keys and the values")
    return None if past is None else list(past)


@kernel("Attention", domain=DOMAIN, copies=3, widen=True)
def attention(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    past: Array | None = None,
    attention_bias: Array | None = None,
    past_sequence_length: Array | None = None,  # only for a shared buffer
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = _MASKED,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> tuple[Array, ...]:
    refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    check_shape("bias", bias, weights.shape[-1])
    projected = matmul(x, weights)
    if bias is not None:
        projected += bias
    heads = _project_into_heads(projected, num_heads, qkv_hidden_sizes)
    results = _masked_attention(
        heads, _halves(past), mask, attention_bias, mask_filter_value, scale, unidirectional
    )
    return _with_present(*results, outputs)


@kernel("QAttention", domain=DOMAIN, copies=12)
def quantized_attention(
    x: Array,
    weights: Array,
    bias: Array,
    x_scale: Array,
    weight_scale: Array,
    mask: Array | None = None,
    x_zero: Array | None = None,
    weight_zero: Array | None = None,
    past: Array | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = _MASKED,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int,
) -> tuple[Array, ...]:
    refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    projected = matmul_integer_to_float(
        x, weights, x_scale, weight_scale, x_zero, weight_zero, bias
    )
    heads = _project_into_heads(widened(projected), num_heads)
    results = _masked_attention(
        heads, _halves(widened(past)), mask, None, mask_filter_value, scale, unidirectional
    )
    return tuple(x.astype(bias.dtype, copy=False) for x in _with_present(*results, outputs))
