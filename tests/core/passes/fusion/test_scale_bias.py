import itertools
import math

import numpy as np
import pytest

from support import signed
from support.exact import exact
from support.fusing import assert_declined, fused


def folded(body, x=(2, 4), **options):
    return fused("fold-scales", body, x, **options)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *itertools.product(["Mul(a, x)", "Div(x, a)"], ["Mul(t, b)", "Div(t, b)"]),
        *itertools.product(["Add(x, a)", "Sub(x, a)", "Sub(a, x)"], ["Sub(t, b)", "Sub(b, t)"]),
    ],
)
def test_two_steps_of_a_kind_merge(first, second):
    assert len(folded(f"t = {first} y = {second}", a=signed(4), b=0.7).ops) == 1


@pytest.mark.parametrize(
    ("body", "a", "b", "reason"),
    [
        ("t = Sub(a, x) u = Add(t, b) y = Log(u)", 1.0, 1e-9, "lost in rounding"),
        ("t = Add(x, a) y = Sub(t, b)", 12582912.0, 12582912.0, "rounds on the way"),
        ("t = Mul(x, a) y = Div(t, b)", 1e38, 1e38, "overflow"),
        ("t = Mul(x, a) y = Mul(t, b)", 1e-30, 1e-30, "too small"),
        ("t = Mul(x, a) u = Div(t, b) y = Floor(u)", 3.0, 123.0, "how it rounds"),
    ],
)
def test_steps_whose_rounding_matters_stay(body, a, b, reason):
    assert_declined(folded(body, a=a, b=b), reason)


def test_integers_and_constants_that_would_grow_stay():
    body = "t = Div(x, a) y = Mul(t, b)"
    assert folded(body, np.arange(5), a=np.int64(2), b=np.int64(2)).run.log == []
    assert folded(body, a=signed(2, 1), b=signed(4)).run.log == []


@pytest.mark.parametrize("k", [0.3, signed(5)])
def test_a_scale_after_matmul_goes_into_the_weight_and_the_bias(k):
    weights = {"w": signed(4, 5), "b": signed(5, seed=1), "k": k}
    assert folded("m = MatMul(x, w) y = Div(m, k)", (2, 3, 4), **weights).ops == ["MatMul"]
    body = "m = MatMul(x, w) a = Add(b, m) y = Mul(a, k)"
    assert folded(body, (2, 3, 4), **weights).ops == ["MatMul", "Add"]


def test_a_scale_for_each_row_stays():
    result = folded("m = MatMul(x, w) y = Mul(m, k)", (4, 4), w=signed(4, 4), k=signed(4, 1))
    assert_declined(result, "for each column")


@pytest.mark.parametrize(
    ("layer", "x", "w", "k"),
    [
        ("Conv<pads=[1,1]>", (2, 4, 5), (3, 4, 2), (4, 1)),
        ("Conv<group=2>", (2, 4, 5), (6, 2, 2), (1, 4, 1)),
        ("ConvTranspose<group=2>", (2, 4, 5), (4, 3, 2), (4, 1)),
        ("Gemm<transB=1>", (2, 4), (3, 4), (4,)),
        ("Gemm", (2, 4), (4, 3), ()),
        ("MatMul", (2, 3, 4), (4, 5), (1, 1, 4)),
    ],
)
def test_a_scale_before_a_layer_goes_into_its_weight(layer, x, w, k):
    result = folded(f"t = Mul(x, k) y = {layer}(t, w)", x, w=signed(*w), k=signed(*k))
    assert len(result.ops) == 1


@pytest.mark.parametrize(
    ("x", "k", "reason"),
    [
        ((2, 1, 5), (4, 1), "add channels"),
        ((4, 5), (1, 1, 1), "add axes"),
        ((2, 4, 4), (4,), "each"),
    ],
)
def test_a_scale_that_does_more_stays(x, k, reason):
    result = folded("t = Mul(x, k) y = Conv(t, w)", x, rank=3, w=signed(3, 4, 2), k=signed(*k))
    assert_declined(result, reason)


def test_gelu_keeps_its_half():
    body = """d = Div(x, root) e = Erf(d) p = Add(e, one) m = Mul(x, p) g = Mul(m, half)
        y = MatMul(g, w)"""
    result = folded(body, root=math.sqrt(2), one=1.0, half=0.5, w=signed(4, 3))
    assert_declined(result, "part of a Gelu")


def test_a_size_computed_in_floats_keeps_its_rounding_on_the_way_to_a_floor():
    body = "a = Mul(x, $1.0)  b = Div(a, $41.0)  c = Unsqueeze(b, $[0])  y = Floor(c)"
    result = exact("fold-scales", "float[n] x", body)
    result.assert_same_outputs(x=np.float32([41]))  # 41 times 1/41 is just below 1
    assert result.unchanged


def test_scalings_stay_apart_where_the_first_underflows():
    assert exact("fold-scales", "float[n] x", "a = Mul(x, $1e-30)  y = Mul(a, $1e30)").unchanged
