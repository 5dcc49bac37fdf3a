"""Attention and rotary embeddings."""

import math
from collections.abc import Iterable

import numpy as np

from ..registry import kernel
from ..state import reserve
from ..values import Array
from .common import check_choice, check_same_type
from .layout import concat
from .linear import matmul


def split_heads(x: Array, heads: int) -> Array:
    """[batch, sequence, heads * size] as [batch, heads, sequence, size]."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or heads < 1 or x.shape[2] % heads:
        raise ValueError(f"{heads} heads do not divide the last axis of an input of rank 3")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    batch, heads, length, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * size)


def _by_key_head(x: Array, other: Array) -> Array:
    """`x @ other`, where several consecutive heads of x may share each head of `other`."""
    batch, heads, length, size = x.shape
    shared = other.shape[1]
    if heads % shared:
        raise ValueError(f"{heads} query heads cannot share {shared} key heads")
    product = matmul(x.reshape(batch, shared, heads // shared * length, size), other)
    return product.reshape(batch, heads, length, other.shape[3])


def _add_mask(scores: Array, mask: Array) -> None:
    """The mask may cover only the first keys, and then hides the others."""
    covered = mask.shape[-1] if mask.ndim else scores.shape[3]
    scores[..., covered:] = -np.inf
    scores[..., :covered] += np.where(mask, 0, np.float32(-np.inf)) if mask.dtype == bool else mask


def attend(
    query: Array,
    key: Array,
    value: Array,
    scale: float | None,
    masks: Iterable[Array | None],
    hidden: Iterable[Array],
    *,
    softcap: float = 0.0,
    sinks: Array | None = None,
    stage: int | None = None,
) -> tuple[Array, ...]:
    """Attention on [batch, heads, sequence, size], followed by the scores at `stage`, if any.

    Args:
        masks: Added to the scores.
        hidden: True where a query may not see a key.
        sinks: For each head, a score that takes its share of the softmax and has no value.
        stage: 0 after the product, 1 after the cap, 2 after the masks, 3 after the softmax.
    """
    reserve([*query.shape[:3], key.shape[2]], query.dtype, copies=2 if stage is None else 3)
    factor = 1 / math.sqrt(query.shape[3]) if scale is None else scale
    scores = _by_key_head(query * factor, key.swapaxes(2, 3))
    shown = []

    def show(reached: int) -> None:
        if reached == stage:
            shown.append(scores.copy())

    show(0)
    if softcap:
        scores /= softcap
        np.tanh(scores, out=scores)
        scores *= softcap
    show(1)
    for mask in masks:
        if mask is not None:
            _add_mask(scores, mask)
    for places in hidden:
        np.copyto(scores, -np.inf, where=places)
    show(2)
    # A softmax in which a query that sees no key gets zeros, and not NaN.
    top = scores.max(3, keepdims=True, initial=np.finfo(scores.dtype).min)
    scores -= top
    np.exp(scores, out=scores)
    total = scores.sum(3, keepdims=True)
    if sinks is not None:
        total += np.exp(sinks.reshape(-1, 1, 1) - top)
    scores /= np.maximum(total, 1)
    show(3)
    return _by_key_head(scores, value.astype(query.dtype, copy=False)), *shown


@kernel("Attention", copies=2, widen=True)
def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    valid_keys: Array | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    outputs: int,
) -> tuple[Array, ...]:
    check_choice("qk_matmul_output_mode", qk_matmul_output_mode, 0, 1, 2, 3)
    check_same_type(q, k)
    query = split_heads(q, q_num_heads)
    key, value = split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    position = np.arange(query.shape[2])[:, None]  # of each query, among the keys
    if past_key is not None and past_value is not None:
        key, value = concat(past_key, key, axis=2), concat(past_value, value, axis=2)
        position = position + past_key.shape[2]
    elif valid_keys is not None:
        position = position + valid_keys.reshape(-1, 1, 1, 1) - query.shape[2]
    keys, hidden = np.arange(key.shape[2]), []
    if valid_keys is not None:
        hidden.append(keys >= valid_keys.reshape(-1, 1, 1, 1))
    if is_causal or right_window_size >= 0:
        hidden.append(keys > position + (0 if is_causal else right_window_size))
    if left_window_size >= 0:
        hidden.append(keys < position - left_window_size)
    stage = qk_matmul_output_mode if outputs == 4 else None
    result, *shown = attend(query, key, value, scale, [mask], hidden, softcap=softcap, stage=stage)
    return (join_heads(result) if q.ndim == 3 else result), key, value, *shown


@kernel("RotaryEmbedding", copies=3, widen=True)
def rotary_embedding(
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Array:
    heads = split_heads(x, num_heads)
    rotated = rotary_embedding_dim or heads.shape[3]
    if cos.shape[-1] != rotated // 2:
        raise ValueError(f"the caches must have {rotated // 2} columns")
    if positions is not None:
        cos, sin = cos[positions], sin[positions]
    cos, sin = cos[:, None], sin[:, None]
    if interleaved:
        real, imaginary = (..., slice(0, rotated, 2)), (..., slice(1, rotated, 2))
    else:
        real, imaginary = (..., slice(rotated // 2)), (..., slice(rotated // 2, rotated))
    result = heads.copy(order="K")
    result[real] = heads[real] * cos - heads[imaginary] * sin
    result[imaginary] = heads[real] * sin + heads[imaginary] * cos
    return join_heads(result) if x.ndim == 3 else result
