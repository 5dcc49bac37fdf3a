"""The formulas that single operators, and exporters' idioms, must come out as."""

import numpy as np
import pytest

from support import signed
from support.shaped import Shaped
from support.soundness import audit

END = 2**63 - 1


def ints(*values):
    return np.array(values, np.int64)


def sliced(start, end, step=1, size="N"):
    text = f"g (float[{size}] x) => (float[] y) {{ y = Slice(x, a, b, axes, step) }}"
    return Shaped(text, a=ints(start), b=ints(end), axes=ints(0), step=ints(step))


@pytest.mark.parametrize(
    ("start", "end", "step", "formula"),
    [
        (0, 5, 1, "min(N,5)"),
        (-3, END, 1, "min(N,3)"),
        (1, END, 1, "max(N-1,0)"),
        (0, END, 2, "(N+1)//2"),
        (0, 2**31 - 1, 1, "N"),
        (-1, -END, -1, "N"),
        (0, -END, 1, "0"),
    ],
)
def test_slice(start, end, step, formula):
    shaped = sliced(start, end, step)
    assert shaped.dims() == [formula]
    for size in range(7):
        audit(shaped.model, {"x": signed(size)})


def test_slice_backwards_on_an_empty_axis():
    assert sliced(-1, -END, -1, size=0).dims() == ["0"]


def test_broadcasting_two_symbols_is_only_a_bound():
    shaped = Shaped("g (float[N] a, float[M] b) => (float[] y) { y = Add(a, b) }")
    (dim,) = shaped["y"].dims
    assert (str(dim.expr), dim.exact) == ("max(M,N)", False)
    assert shaped.maxima(N=3, M=7) == [7]
    assert shaped.constraints == ["N = M (or one of them is 1)"]


def test_broadcasting_raises_the_rank():
    shaped = Shaped("g (float[3] x) => (float[] y) { y = Add(x, z) }", z=signed(1, 1, 1))
    assert shaped.dims() == ["1", "1", "3"]
    text = "g (float[3,3] x) => (float[] y) { p = MatMul(x, w) y = Add(p, b) }"
    assert Shaped(text, w=signed(3, 1), b=signed(1, 4)).dims() == ["3", "4"]


def test_shape_with_a_start():
    shaped = Shaped("g (float[a,b,c,5] x) => (int64[] y) { y = Shape<start=2>(x) }")
    assert list(map(str, shaped["y"].elements)) == ["c", "5"]


def test_reshape_with_zeros():
    text = """g (float[0,6,2] x) => (float[] y) {
        p = Reshape(x, first)
        y = Reshape<allowzero=1>(p, second)
    }"""
    shaped = Shaped(text, first=ints(3, 2, -1), second=ints(0, 0, 3))
    assert (shaped.dims("p"), shaped.dims()) == (["3", "2", "0"], ["0", "0", "3"])


def test_reshape_demands_a_multiple():
    shaped = Shaped("g (float[b,n,6] x) => (float[] y) { y = Reshape(x, to) }", to=ints(0, -1, 4))
    assert shaped.dims() == ["b", "3*n//2", "4"]
    assert shaped.constraints == ["n is a multiple of 2"]


@pytest.mark.parametrize(
    ("attributes", "size", "formula"),
    [
        ("kernel_shape=[1], strides=[2], ceil_mode=1", 12, "6"),
        ("kernel_shape=[3], strides=[2], pads=[1,1]", "h", "(h+1)//2"),
        ('kernel_shape=[3], strides=[4], auto_pad="SAME_UPPER"', "h", "(h+3)//4"),
        ('kernel_shape=[3], strides=[2], dilations=[2], auto_pad="SAME_UPPER"', 9, "≤5"),
        ("kernel_shape=[2], strides=[2]", "h", "max(h//2,1)"),
        ("kernel_shape=[2], strides=[2]", 1, "1"),
    ],
)
def test_pooling(attributes, size, formula):
    text = f"g (float[1,1,{size}] x) => (float[] y) {{ y = MaxPool<{attributes}>(x) }}"
    assert Shaped(text).dims()[2] == formula


def test_convolutions_demand_a_least_size():
    text = """g (float[b,3,h] x) => (float[] y) {
        p = Conv<strides=[2]>(x, w)
        y = Conv(p, w)
    }"""
    shaped = Shaped(text, w=signed(3, 3, 5))
    assert shaped.constraints == ["h ≥ 13"]
    assert shaped.shapes.constraints[0].node == shaped.values["y"].producer().name


def test_a_skip_connection_advises_a_multiple():
    text = """g (float[1,1,h] x) => (float[] y) {
        down = MaxPool<kernel_shape=[1], strides=[8]>(x)
        up = Resize(down, , scales)
        y = Concat<axis=1>(x, up)
    }"""
    shaped = Shaped(text, scales=np.float32([1, 1, 8]))
    assert shaped.dims() == ["1", "2", "h"]
    assert "h is a multiple of 8 (advised)" in shaped.constraints


def test_padding_to_a_multiple():
    text = """g (float[n] x) => (float[] y) {
        size = Shape(x)
        over = Mod(size, eight)
        short = Sub(eight, over)
        amount = Mod(short, eight)
        pad = ConstantOfShape(amount)
        y = Concat<axis=0>(x, pad)
    }"""
    shaped = Shaped(text, eight=ints(8))
    assert (shaped.maxima("pad", n=16), shaped.maxima(n=16)) == ([7], [16])
    assert shaped.dims() == ["8*((n+7)//8)"]


def test_expand_as_pytorch_writes_it():
    text = """g (float[b,1,s] x) => (float[] y) {
        size = Shape<start=2>(x)
        asked = Concat<axis=0>(minus, size, minus)
        rank = Shape(asked)
        ones = ConstantOfShape<value=int64[1] {1}>(rank)
        negative = Mul(ones, minus)
        keep = Equal(asked, negative)
        target = Where(keep, ones, asked)
        y = Expand(x, target)
    }"""
    assert Shaped(text, minus=ints(-1)).dims() == ["b", "s", "s"]


@pytest.mark.parametrize(
    ("operator", "by", "formula"),
    [("Div", 3, "(n+2)//3"), ("Mul", 1.5, "(3*n+1)//2"), ("Mul", 0.7, None)],
)
def test_sizes_through_floats_are_followed_only_without_rounding(operator, by, formula):
    text = f"""g (float[n] x) => (int64[] y) {{
        size = Shape(x)
        real = Cast<to=1>(size)
        scaled = {operator}(real, by)
        whole = Ceil(scaled)
        y = Cast<to=7>(whole)
    }}"""
    (element,) = Shaped(text, by=np.float32(by))["y"].elements
    assert (str(element) if element.symbols == {"n"} else None) == formula


def test_a_narrow_cast_loses_the_element():
    text = "g (float[n,300,7] x) => (uint8[] y) { size = Shape(x) y = Cast<to=2>(size) }"
    assert Shaped(text)["y"].elements == (None, None, 7)


@pytest.mark.parametrize(
    ("body", "maxima"),
    [
        ("y = NonZero(x)", [2, 24]),
        ("y = Unique(x)", [24]),
        ("y = Compress<axis=1>(x, mask)", [4, 5]),
        ("y, i = TopK(x, k)", [4, 6]),
        ("y = Slice(x, zero, k)", [4, 6]),
        ("y = ConstantOfShape(k)", [None]),
        ("c = Min(k, nine) y = ConstantOfShape(c)", [9]),
        ("t = Concat<axis=0>(k, one, one) y = Expand(x, t)", [None, 4, 6]),
        ("a = Squeeze(zero) b = Squeeze(k) c = Squeeze(one) y = Range(a, b, c)", [None]),
        ("m = Cast<to=7>(mask) c = ReduceSum(m) y = ConstantOfShape(c)", [5]),
        ("b = Reshape(x, boxes) s = Reshape(x, scores) y = NonMaxSuppression(b, s, one)", [4, 3]),
    ],
)
def test_data_dependent_sizes(body, maxima):
    text = f"g (float[n,6] x, bool[5] mask, int64[1] k) => (float[] y) {{ {body} }}"
    constants = {"zero": ints(0), "one": ints(1), "nine": ints(9)}
    shaped = Shaped(text, **constants, boxes=ints(1, -1, 4), scores=ints(1, 4, -1))
    assert shaped.maxima(n=4) == maxima
    assert not all(dim.exact for dim in shaped.bound(4).tensors["y"].dims)


def test_the_same_count_is_the_same_symbol():
    text = """g (float[n] x, float[n] z) => (int64[] y) {
        [first] y = NonZero(x)
        [again] same = NonZero(x)
        [other] other = NonZero(z)
    }"""
    shaped = Shaped(text)
    assert shaped.dims() == shaped.dims("same") == ["1", "first_count"]
    assert shaped.dims("other") == ["1", "other_count"]


def test_a_sequence_of_unequal_pieces():
    text = """g (float[n,4] x, int64 at) => (float[] y) {
        pieces = SplitToSequence(x, three)
        y = SequenceAt(pieces, at)
    }"""
    shaped = Shaped(text, three=np.int64(3))
    assert shaped.dims() == ["≤min(n,3)", "4"]
    assert shaped.bound(8).tensors["pieces"].bytes == 3 * 3 * 4 * 4


def test_onnx_infers_the_long_tail():
    shaped = Shaped("""<ir_version: 10, opset_import: ["": 19, "ai.onnx.preview.training": 1]>
    g (float rate, int64 step, float[b,4] x) => (float[] y) {
        [update] y, h = ai.onnx.preview.training.Adagrad(rate, step, x, x, x) }""")
    assert (shaped.dims(), shaped.shapes.without_rule) == (["b", "4"], {"update"})


WINDOWS = """g (float[b,1,n] x) => (float[] y) {
    %s
    size = Shape<start=2>(t)
    count = Div(size, four)
    batch = Shape<end=1>(t)
    target = Concat<axis=0>(batch, count, four)
    y = Reshape(t, target)
}"""


def test_what_a_convolution_accepts_shows_that_a_later_size_is_not_zero():
    shaped = Shaped(WINDOWS % "t = Identity(x)", assume=False, four=ints(4))
    assert not shaped["y"].dims[1].exact
    text = WINDOWS % "c = Conv<strides=[4]>(x, w) t = Identity(x)"
    shaped = Shaped(text, assume=False, w=signed(1, 1, 4), four=ints(4))
    assert (shaped.dims(), shaped.nonempty()) == (["b", "n//4", "4"], set())


def test_an_even_split_is_exact_for_bounds_beside_its_constraints():
    shaped = Shaped(WINDOWS % "t = Identity(x)", four=ints(4))
    assert shaped.dims() == ["b", "n//4", "4"]
    assert {"n ≥ 4 (advised)", "n is a multiple of 4 (advised)"} <= set(shaped.constraints)


def test_a_length_that_an_exporter_froze_is_a_constraint():
    text = """g (float[seq,b,8] x) => (float[] y) {
        batch = Shape<start=1, end=2>(x)
        twice = Add(batch, batch)
        target = Concat<axis=0>(five, twice, four)
        y = Reshape(x, target)
    }"""
    assert Shaped(text, five=ints(5), four=ints(4)).constraints == ["seq = 5 (advised)"]


def test_a_flattened_mask_must_cover_every_position():
    text = """g (float[b,seq] x, bool[b,total] mask) => (bool[] y) {
        size = Shape(x)
        batch = Gather(size, zero)
        length = Gather(size, one)
        width = Shape<start=1>(mask)
        rows = Range(zero, batch, one)
        column = Unsqueeze(rows, last)
        starts = Mul(column, width)
        positions = Range(zero, length, one)
        index = Add(starts, positions)
        flat = Reshape(mask, last)
        y = Gather(flat, index)
    }"""
    shaped = Shaped(text, zero=np.int64(0), one=np.int64(1), last=ints(-1))
    assert shaped.constraints == ["total ≥ seq"]
    audit(shaped.model, {"x": signed(2, 3), "mask": np.ones((2, 4), bool)})
