"""GroupQueryAttention and RotaryEmbedding, against onnxruntime."""

import numpy as np
import pytest

from passlens.core.runtime import NodeError
from passlens.core.shapes import Bounds, bound_shapes, infer_shapes
from support import parse, signed
from support.contrib import (
    Draw,
    assert_agrees,
    assert_not_implemented,
    assert_refused,
    each_draw,
    one_node,
    ours,
    theirs,
)
from support.soundness import audit


def tables(draw, columns):
    angles = draw.floats(24, columns)
    return [np.cos(angles), np.sin(angles)]


@each_draw
def test_group_query_attention(draw):
    key_heads, size = draw.pick(1, 2), draw.pick(16, 32)
    heads = key_heads * draw.pick(1, 3)
    batch, length, past = draw.pick((2, 4, 0), (1, 1, 0), (3, 1, 5), (1, 3, 4))
    total = past + length
    ends = np.full(batch, total, np.int32)
    if past and batch > 1:
        ends[1:] -= draw.ints(0, 3, batch - 1)
    qkv = [draw.floats(batch, length, n * size) for n in (heads, key_heads, key_heads)]
    qkv = draw.pick(qkv, [np.concatenate(qkv, 2), None, None])
    room = draw.pick(past, past, total + 2)
    cache = [draw.floats(batch, key_heads, room, size) for _ in "kv"]
    if not past:
        cache = draw.pick(cache, [None, None])
    attributes = draw.some(scale=0.3, softcap=2.0, smooth_softmax=1)
    attributes |= draw.pick({}, {}, {"local_window_size": 2}, {"causal": 0})
    rotary = [None] * 3
    if draw.maybe(True, 0.7):
        attributes |= {"do_rotary": 1} | draw.some(rotary_interleaved=1)
        positions = draw.ints(0, 20, batch, length, dtype=np.int64)
        rotary = [*tables(draw, draw.pick(8, size // 2)), draw.maybe(positions)]
    bias = draw.floats(draw.pick(1, batch), draw.pick(1, heads), length, total)
    extras = [draw.maybe(bias), draw.maybe(draw.floats(heads), 0.3)]
    inputs = [*qkv, *cache, ends - 1, np.int32(total), *rotary, *extras]
    attributes |= {"num_heads": heads, "kv_num_heads": key_heads}
    assert_agrees(*one_node("GroupQueryAttention", inputs, 3, constants=[6], **attributes))


@each_draw
def test_a_first_prompt_is_padded_on_the_right(draw):
    ends = np.int32([5, *draw.ints(1, 5, 2)])
    inputs = [draw.floats(3, 5, 64), None, None, None, None, ends - 1, np.int32(5)]
    attributes = draw.pick({}, {"local_window_size": 2}, {"causal": 0}) | draw.some(do_rotary=1)
    inputs += tables(draw, 8) if "do_rotary" in attributes else []
    model = one_node("GroupQueryAttention", inputs, 3, num_heads=2, kv_num_heads=1, **attributes)
    # In a window, onnxruntime's own kernels differ on the padding's rows, which are unspecified.
    rows = np.arange(5) < (
        ends[:, None] if "local_window_size" in attributes else np.full((3, 1), 5)
    )
    for got, want in zip(ours(*model), theirs(*model), strict=True):
        np.testing.assert_allclose(
            got.reshape(3, 5, -1)[rows], want.reshape(3, 5, -1)[rows], atol=1e-2
        )


def step(width=64, seqlens=3, **attributes):
    cache = [signed(1, attributes.get("kv_num_heads", 1), 3, 16)] * 2
    inputs = [signed(1, 1, width), None, None, *cache, np.int32([seqlens]), np.int32(4)]
    attributes = {"num_heads": 2, "kv_num_heads": 1} | attributes
    return one_node("GroupQueryAttention", inputs, 3, **attributes)


def test_head_counts_must_divide():
    assert_refused(*step(width=66), "4 heads do not divide")
    assert_refused(*step(112, num_heads=3, kv_num_heads=2), "3 query heads cannot share 2 key")
    assert_refused(*step(kv_num_heads=0), "2 query heads cannot share 0 key")


@pytest.mark.parametrize("seqlens", [-1, 4])
def test_a_length_outside_the_cache(seqlens):
    with pytest.raises(NodeError, match=r"'it' .* seqlens_k"):
        ours(*step(seqlens=seqlens))


@pytest.mark.parametrize(
    ("name", "value"),
    [("qk_output", 1), ("k_quant_type", "PER_TENSOR"), ("sliding_window_cache", 1)],
)
def test_what_is_not_implemented_is_refused_by_name(name, value):
    assert_not_implemented(*step(**{name: value}), name)


DECODER = """<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
g (float[batch, seq, 64] x, int32[batch, total] mask,
   float[batch, 1, past, size] k, float[batch, 1, past, size] v) => (y, new_k, new_v) {
    count = ReduceSum<keepdims=0>(mask, axes)
    last = Sub(count, one)
    length = Shape<start=1>(mask)
    total = Cast<to=6>(length)
    y, new_k, new_v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
        x, "", "", k, v, last, total)
}"""


@pytest.mark.parametrize(("length", "past", "total"), [(4, 0, 4), (1, 6, 7), (1, 9, 5)])
def test_the_cache_has_a_formula_that_holds_when_it_has_room_to_spare(length, past, total):
    model = parse(DECODER, axes=[1], one=np.int32(1))
    shapes = infer_shapes(model)
    assert str(shapes[model.graph.outputs[1]]) == "float32[batch, 1, max(past,total), 16]"
    assert bound_shapes(model, shapes, Bounds(2, 8)).flops is not None
    cache = signed(2, 1, past, 16)
    feeds = {"x": signed(2, length, 64), "mask": np.ones((2, total), np.int32)}
    auditor = audit(model, feeds | {"k": cache, "v": cache}, shapes)
    assert auditor.tight == auditor.checked > 0


@each_draw
def test_rotary_embedding(draw):
    batch, heads, length, size = draw.pick(1, 2), draw.pick(1, 3), draw.pick(1, 5), 16
    x = draw.pick(draw.floats(batch, length, heads * size), draw.floats(batch, heads, length, size))
    attributes = draw.pick(
        {}, {"num_heads": heads}, {"num_heads": heads, "rotary_embedding_dim": 8}
    )
    positions = draw.ints(0, 15, *draw.pick((batch, length), (1,)), dtype=np.int64)
    inputs = [x, positions, *tables(draw, attributes.get("rotary_embedding_dim", size) // 2)]
    assert_agrees(*one_node("RotaryEmbedding", inputs, **attributes, **draw.some(interleaved=1)))


def test_bad_rotary_embeddings():
    def rotary(position=0, **attributes):
        inputs = [signed(1, 2, 32), np.int64([position]), *tables(Draw(0), 8)]
        return one_node("RotaryEmbedding", inputs, **attributes)

    assert_refused(*rotary(num_heads=3), "3 heads do not divide")
    assert_not_implemented(*rotary(is_packed_batching=1), "is_packed_batching")
    for position in (-1, 23):
        with pytest.raises(NodeError, match="positions must lie between 0 and 23"):
            ours(*rotary(position))
