"""MultiHeadAttention, Attention and QAttention, against onnxruntime."""

import numpy as np
import pytest

from passlens.core.runtime import NodeError
from support import signed
from support.contrib import (
    assert_agrees,
    assert_not_implemented,
    assert_refused,
    each_float32_draw,
    one_node,
    ours,
)


def masks(draw, batch, length, total):
    """Every form. The first key stays in sight, or rounding at -10000 would decide the result."""
    raw = draw.ints(0, 1, batch, length, total)
    raw[..., 0] = 1
    return [None, draw.ints(1, total, batch), raw[:, 0], raw]


def common_attributes(draw):
    return draw.some(scale=0.3, unidirectional=1, mask_filter_value=-2.0)


@each_float32_draw
def test_multi_head_attention(draw):
    batch, heads, length = draw.pick(1, 2), draw.pick(1, 3), draw.pick(1, 4)
    keys, value_size, past = draw.pick(length, 5), draw.pick(4, 6), draw.pick(None, 0, 3)
    value_size = value_size if past is None else 4
    qkv = [
        draw.floats(batch, n, heads * s) for n, s in ((length, 4), (keys, 4), (keys, value_size))
    ]
    cache, outputs = [None, None], draw.pick(1, 3)
    if past is not None:
        cache, outputs = [draw.floats(batch, heads, past, size) for size in (4, value_size)], 3
    elif draw.maybe(True):
        qkv[1:], outputs = [draw.floats(batch, heads, keys, 4) for _ in "kv"], 1
        value_size = 4
    total = keys + (past or 0)
    bias = draw.floats(draw.pick(1, batch), draw.pick(1, heads), length, total)
    inputs = [*qkv, draw.maybe(draw.floats(heads * (8 + value_size)))]
    inputs += [draw.pick(*masks(draw, batch, length, total)), draw.maybe(bias), *cache]
    attributes = common_attributes(draw)
    assert_agrees(*one_node("MultiHeadAttention", inputs, outputs, num_heads=heads, **attributes))


@each_float32_draw
def test_attention(draw):
    batch, heads, length = draw.pick(1, 2), draw.pick(1, 3), draw.pick(1, 4)
    attributes, past = common_attributes(draw), draw.maybe(draw.floats(2, batch, heads, 3, 4))
    widths, outputs = [4 * heads] * 3, 2 if past is not None else draw.pick(1, 2)
    if outputs == 1 and draw.maybe(True):
        widths = attributes["qkv_hidden_sizes"] = [4 * heads, 4 * heads, 2 * heads]
    total = length + (0 if past is None else 3)
    forms = [*masks(draw, batch, length, total), draw.ints(0, 1, batch, 1)]
    if "unidirectional" not in attributes:
        forms.append(np.int32([total] * batch + [total // 2] * batch))
    bias = draw.floats(draw.pick(1, batch), draw.pick(1, heads), length, total)
    inputs = [draw.floats(batch, length, 5), draw.floats(5, sum(widths)), draw.floats(sum(widths))]
    inputs += [draw.pick(*forms), past, draw.maybe(bias) if past is None else None]
    assert_agrees(*one_node("Attention", inputs, outputs, num_heads=heads, **attributes))


@each_float32_draw
def test_quantized_attention(draw):
    batch, length, columns = draw.pick(1, 2), draw.pick(1, 4), draw.pick((), (24,))
    past, dtype = draw.maybe(draw.floats(2, batch, 2, 3, 4)), draw.pick(np.uint8, np.int8)
    inputs = [
        draw.quantized(np.uint8, batch, length, 5),
        draw.weights(dtype, 5, 24),
        draw.floats(24),
    ]
    inputs += [draw.scales() / 10, draw.scales(*columns) / 10]
    inputs += [draw.pick(*masks(draw, batch, length, length + (0 if past is None else 3)))]
    inputs += [
        draw.maybe(draw.quantized(np.uint8)),
        draw.maybe(draw.weights(dtype, *columns)),
        past,
    ]
    outputs = 2 if past is not None else draw.pick(1, 2)
    assert_agrees(*one_node("QAttention", inputs, outputs, num_heads=2, **common_attributes(draw)))


QKV = [signed(1, 2, 8)] * 3
PROJECTION = [signed(1, 2, 5), signed(5, 24), signed(24)]


def test_head_counts_must_divide():
    assert_refused(*one_node("MultiHeadAttention", QKV, num_heads=3), "3 heads do not divide")
    assert_refused(*one_node("Attention", PROJECTION, num_heads=3), "3 heads do not divide")


def test_what_is_not_implemented_is_refused_by_name():
    assert_not_implemented(*one_node("MultiHeadAttention", QKV, 4, num_heads=2), "qk")
    packed = [signed(1, 2, 2, 3, 4)]
    assert_not_implemented(*one_node("MultiHeadAttention", packed, num_heads=2), "key")
    for name in ("do_rotary", "past_present_share_buffer"):
        assert_not_implemented(*one_node("Attention", PROJECTION, num_heads=2, **{name: 1}), name)


def test_a_mask_of_another_length():
    with pytest.raises(NodeError, match="its mask does not fit"):
        ours(*one_node("Attention", [*PROJECTION, np.ones((1, 3), np.int32)], num_heads=2))
