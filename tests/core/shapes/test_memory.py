"""Live memory, FLOPs and parameters."""

import numpy as np
import pytest

from passlens.core.shapes.bounds.maxima import Basis
from support import signed
from support.shaped import Shaped

LAYERS = """g (float[b,s,4] x) => (float[] y) {
    [up] wide = MatMul(x, w)
    [relu] r = Relu(wide)
    [down] narrow = MatMul(r, v)
    [skip] y = Add(narrow, x)
}"""


def layers():
    return Shaped(LAYERS, w=signed(4, 16), v=signed(16, 4))


def test_a_tensor_is_live_until_its_last_reader():
    bound = layers().bound(2, 5)
    per_feature = 2 * 5 * 4
    features = {"up": 4 + 16, "relu": 4 + 16 + 16, "down": 4 + 16 + 4, "skip": 4 + 4 + 4}
    assert bound.timeline == [(node, n * per_feature) for node, n in features.items()]
    assert (bound.peak_bytes, bound.peak_node) == (36 * per_feature, "relu")
    assert [value.name for value in bound.peak_tensors] == ["wide", "r", "x"]


@pytest.mark.parametrize("bounds", [(2, 5, {}), (None, None, {"b": 2, "x[1]": 5})])
def test_the_peak_against_batch_and_length(bounds):
    bound = layers().bound(*bounds)
    assert bound.peak_by_batch([1, 10]) == [720, 7200]
    assert bound.peak_by_seq([1, 10]) == [288, 2880]
    assert [bound.largest_batch(size) for size in (719, 720, 7199, 7200)] == [0, 1, 9, 10]


def test_no_largest_batch_without_a_peak_or_a_batch():
    assert layers().bound(2).largest_batch(10**6) is None
    fixed = Shaped("g (float[4] x) => (float[] y) { y = Relu(x) }").bound()
    assert (fixed.largest_batch(32), fixed.largest_batch(31)) == (None, 0)


@pytest.mark.parametrize("named", [{}, {"x[0]": 3}, {"state[1]": 3}, {"x[0]": 3, "state[1]": 3}])
def test_axes_that_are_as_long_as_the_batch_grow_with_it(named):
    text = "g (float[?, 4] x, float[2, ?, 4] state) => (float[] y) { y = Add(x, state) }"
    per_item = 4 * (4 + 8 + 8)
    assert Shaped(text).bound(8, 128, named).largest_batch(100 * per_item) == 100


def test_a_fixed_batch_has_no_axis_to_grow():
    bound = Shaped("g (float[1, n] x) => (float[] y) { y = Relu(x) }").bound(8, 128)
    assert (bound.axes_on(Basis.B), bound.axes_on(Basis.S)) == (set(), {"n"})


def test_flops_and_parameters():
    bound = layers().bound(2, 5)
    assert bound.node_flops == {"up": 1280, "relu": 160, "down": 1280, "skip": 40}
    assert bound.node_parameters == {"up": 64, "relu": 0, "down": 64, "skip": 0}
    assert (bound.flops, bound.parameters) == (2760, 128)


@pytest.mark.parametrize(("head", "parameters"), [(signed(9, 4).T, 36), (signed(4, 9), 72)])
def test_a_tied_embedding_counts_once_though_it_is_stored_twice(head, parameters):
    text = "g (int64[n] ids) => (float[] y) { x = Gather(table, ids) y = MatMul(x, head) }"
    assert Shaped(text, table=signed(9, 4), head=head).bound().parameters == parameters


def test_scales_and_zero_points_are_no_parameters():
    text = """g (float[n, 4] x) => (float[] y) {
        scale = Cast<to=1>(half)
        w = DequantizeLinear(steps, scale, zero)
        y = MatMul(x, w)
    }"""
    steps = np.ones((4, 3), np.int8)
    assert Shaped(text, steps=steps, half=np.ones(3, "f2"), zero=steps[0]).bound().parameters == 12


@pytest.mark.parametrize(
    ("node", "weight", "flops"),
    [
        ("Conv<group=2>(x, w)", (6, 2, 3), 2 * (2 * 6 * 8) * (2 * 3)),
        ("ConvTranspose(x, w)", (4, 5, 3), 2 * (2 * 4 * 10) * (5 * 3)),
        ('Einsum<equation="bij,jk->bik">(x, w)', (10, 3), 2 * 2 * 4 * 10 * 3),
        ("MatMul(x, w)", (10,), 2 * 2 * 4 * 10),
        ("MaxPool<kernel_shape=[3]>(x)", (1,), 2 * 4 * 8 * 3),
        ("Transpose(x)", (1,), 0),
    ],
)
def test_flops_by_operator(node, weight, flops):
    shaped = Shaped(f"g (float[b,4,10] x) => (float[] y) {{ y = {node} }}", w=signed(*weight))
    assert shaped.bound(2).flops == flops


def test_a_branch_counts_while_it_runs_and_keeps_what_it_captures():
    text = """g (float[n] x, bool c) => (float[] y) {
        [before] r = Relu(x)
        [if] y = If(c) <
            then_branch = yes () => (float[] a) { big = Tile(r, ten) a = ReduceSum(big) },
            else_branch = no () => (float[] b) { b = ReduceSum(r) }
        >
    }"""
    bound = Shaped(text, ten=np.array([10])).bound(5)
    assert bound.timeline == [("before", 20 + 1 + 20), ("if", 20 + 1 + 200 + 4)]
    assert bound.flops == 5 + 50


def test_a_loop_multiplies_its_body():
    text = """g (float[n] x) => (float[] y) {
        y = Loop(seven, true, x) <
            body = body (int64 i, bool going, float[] state) => (bool on, float[] next) {
                on = Identity(going)
                [step] next = Neg(state)
            }
        >
    }"""
    bound = Shaped(text, seven=np.int64(7), true=np.array(True)).bound(5)
    assert (bound.node_flops["step"], bound.flops) == (5, 35)


@pytest.mark.parametrize(("domain", "tensors"), [("passlens", 2), ("custom", 3)])
def test_only_a_fused_operator_keeps_nothing_between_its_parts(domain, tensors):
    text = f"""<ir_version: 10, opset_import: ["": 19, "{domain}": 1]>
    g (float[n] x) => (float[] y) {{ y = {domain}.Both(x) }}
    <domain: "{domain}", opset_import: ["": 19]>
    Both (a) => (c) {{ b = Neg(a) c = Relu(b) }}"""
    bound = Shaped(text).bound(5)
    assert (bound.peak_bytes, bound.flops) == (tensors * 20, 10)


def test_packed_types_take_half_a_byte():
    shaped = Shaped("g (float[n] x) => (int4[] y) { y = Cast<to=22>(x) }", opset=21)
    assert shaped.bound(5).tensors["y"].bytes == 3
