import numpy as np
import pytest

from support import signed
from support.fusing import assert_declined, fused
from support.rewriting import rewrite

CENTRE = "m = ReduceMean(x, axes) d = Sub(x, m) "
DIVISIONS = [
    "s = Pow(d, two) v = ReduceMean(s, axes) p = Add(v, eps) r = Sqrt(p) n = Div(d, r) ",
    "s = Mul(d, d) v = ReduceMean(s, axes) p = Add(eps, v) r = Pow(p, root) n = Mul(r, d) ",
    "s = Mul(d, d) v = ReduceMean(s, axes) p = Add(v, eps) r = Sqrt(p) i = Reciprocal(r) "
    "n = Mul(d, i) ",
    "s = Pow(d, two) v = ReduceMean(s, axes) p = Add(v, eps) r = Sqrt(p) i = Div(one, r) "
    "n = Mul(d, i) ",
]
AFFINE = "t = Mul(n, w) y = Add(t, b)"
LAYER = CENTRE + DIVISIONS[0]


def normalized(body=LAYER + AFFINE, x=(2, 3, 5), opset=23, axes=(-1,), **options):
    weights = {"w": signed(5), "b": signed(5, seed=1), "axes": np.array(axes)}
    weights |= {"one": 1.0, "two": 2.0, "root": -0.5, "eps": 0.25}
    return fused("fuse-layer-norm", body, x, opset=opset, **weights | options)


@pytest.mark.parametrize("division", DIVISIONS)
def test_each_spelling(division):
    assert normalized(CENTRE + division + AFFINE).ops == ["LayerNormalization"]
    assert normalized("d = Neg(x) " + division + AFFINE).ops == ["Neg", "RMSNormalization", "Add"]


def test_axes_as_an_attribute():
    body = (LAYER + AFFINE).replace(", axes)", ")").replace("Mean", "Mean<axes=[2]>")
    assert normalized(body, opset=17).ops == ["LayerNormalization"]


def test_over_two_axes():
    result = normalized(axes=(2, 1), w=signed(3, 5), b=signed(3, 5, seed=1))
    assert result.ops == ["LayerNormalization"]


@pytest.mark.parametrize(
    ("end", "left"),
    [
        ("y = Relu(n)", ["Relu"]),
        ("y = Add(n, b)", []),
        ("y = Mul(n, x)", ["Mul"]),
        ("t = Mul(n, w) y = Add(t, x)", ["Add"]),
        ("t = Mul(n, w) y = Add(t, n)", ["Mul", "Add"]),
    ],
)
def test_only_a_row_of_weights_is_a_scale_or_a_bias(end, left):
    assert normalized(LAYER + end).ops == ["LayerNormalization", *left]


def test_a_mean_over_other_axes_is_no_centring():
    body = "m = ReduceMean(x, first) d = Sub(x, m) " + DIVISIONS[0] + "y = Mul(n, w)"
    assert normalized(body, first=np.array([0])).ops == ["ReduceMean", "Sub", "RMSNormalization"]


def test_another_power_is_no_variance():
    assert normalized(two=4.0).run.log == []


def test_declines():
    assert_declined(normalized(axes=(1,)), "the last axes")
    assert_declined(normalized(outputs=", float[?,?,?] d"), "graph output")
    assert_declined(normalized("d = Neg(x) " + DIVISIONS[0] + AFFINE, opset=18), "needs opset 23")
    assert_declined(normalized(LAYER + "y = Neg(n)", signed(2, 5, dtype=np.float64)), "float64")


def test_a_large_row_without_a_scale_does_not_swell_the_file():
    text = """g (float[n,40,50] x) => (float[n,40,50] y) {
        m = ReduceMean<axes=[1,2]>(x)  d = Sub(x, m)  s = Mul(d, d)  v = ReduceMean<axes=[1,2]>(s)
        e = Add(v, epsilon)  r = Sqrt(e)  y = Div(d, r) }"""
    result = rewrite("default", text, epsilon=np.float32(1e-5))
    assert result.ops == ["ConstantOfShape", "LayerNormalization"]
    assert result.after.ByteSize() < 1000
    result.assert_same_outputs(x=signed(2, 40, 50))


def distributed(last="y = Add(t, o)", subtracted="m", scale=(8,)):
    text = f"""g (float[n,3,8] x) => (float[n,3,8] y) {{
        m = ReduceMean<axes=[2]>(x)  d = Sub(x, m)  s = Mul(d, d)  v = ReduceMean<axes=[2]>(s)
        e = Add(v, epsilon)  r = Sqrt(e)  i = Reciprocal(r)  k = Mul(i, scale)
        t = Mul(x, k)  u = Mul({subtracted}, k)  o = Sub(bias, u)  {last} }}"""
    weights = {"epsilon": np.float32(1e-3), "scale": signed(*scale), "bias": signed(8, seed=1)}
    result = rewrite("default", text, **weights)
    result.assert_same_outputs(x=signed(2, 3, 8))
    return result.ops


def test_the_form_with_the_scale_multiplied_out():
    assert distributed() == distributed("y = Add(o, t)") == ["LayerNormalization"]


@pytest.mark.parametrize(
    "change", [{"subtracted": "v"}, {"scale": (3, 1)}, {"last": "z = Add(t, o) y = Mul(z, k)"}]
)
def test_what_only_resembles_that_form_stays(change):
    assert "LayerNormalization" not in distributed(**change)
