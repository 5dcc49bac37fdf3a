"""onnxruntime's layer normalizations, against it."""

import numpy as np

from support import signed
from support.contrib import assert_agrees, assert_refused, each_draw, each_float32_draw, one_node


@each_draw
def test_simplified_layer_normalization(draw):
    x = draw.floats(*draw.pick((3, 8), (2, 3, 8), (2, 1, 3, 4)))
    attributes = draw.some(axis=draw.pick(-1, -2, 1), epsilon=0.1, stash_type=1)
    inputs = [x, draw.floats(*x.shape[attributes.get("axis", -1) :])]
    outputs = draw.pick(1, 2)
    assert_agrees(
        *one_node("SimplifiedLayerNormalization", inputs, outputs, domain="", **attributes)
    )


@each_draw
def test_skip_layer_normalizations(draw):
    x = draw.floats(*draw.pick((3, 8), (2, 3, 8)))
    skip = draw.floats(*draw.pick(x.shape, (3, 8), (1, 3, 8)[-x.ndim :]))
    op_type, vectors = draw.pick(("Skip", 2), ("SkipSimplified", 1))
    inputs = [x, skip, draw.floats(8), *(draw.maybe(draw.floats(8)) for _ in range(vectors))]
    outputs = draw.pick(1, [0, 3], 4)
    attributes = draw.some(epsilon=0.1)
    assert_agrees(*one_node(f"{op_type}LayerNormalization", inputs, outputs, **attributes))


def test_a_skip_of_another_width():
    inputs = [signed(2, 3, 8), signed(2, 3, 1), signed(8)]
    assert_refused(*one_node("SkipLayerNormalization", inputs), "8 and 1 differ|its skip must")


@each_float32_draw
def test_embed_layer_normalization(draw):
    batch, length = draw.pick(1, 3), draw.pick(1, 5)
    segment_ids, segments = draw.pick(
        (None, None), (draw.ints(0, 1, batch, length), draw.floats(2, 8))
    )
    mask = (np.arange(length) < draw.ints(0, length, batch, 1)).astype(np.int32)
    inputs = [draw.ints(0, 9, batch, length), segment_ids, draw.floats(10, 8), draw.floats(6, 8)]
    inputs += [segments, draw.floats(8), draw.floats(8), draw.maybe(mask)]
    inputs += [draw.maybe(draw.ints(0, 5, draw.pick(1, batch), length))]
    attributes = draw.some(epsilon=0.1, mask_index_type=1)
    assert_agrees(*one_node("EmbedLayerNormalization", inputs, draw.pick(2, 3), **attributes))
