"""Formulas stay short, and what is reported of them holds in onnxruntime, at size 0 too."""

import numpy as np
import pytest

from passlens.core import run_model
from passlens.core.model import to_proto
from support import ort_session
from support.shaped import Shaped


def real_shape(shaped, **shapes):
    feeds = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    return ort_session(to_proto(shaped.model)).run(["y"], feeds)[0].shape


def reported(shaped, **bounds):
    return [(d.expr, d.exact, d.max) for d in shaped.bound(named=bounds).tensors["y"].dims]


def test_a_reshape_that_copies_an_axis_at_zero_is_not_called_exact():
    text = """g (float[b,12,s,4] x) => (float[] y) {
        length = Shape<start=2, end=3>(x)
        target = Concat<axis=0>(rest, length, four)
        r = Reshape(x, target)
        y = Relu(r)
    }"""
    shaped = Shaped(text, rest=np.array([-1]), four=np.array([4]))
    assert real_shape(shaped, x=(2, 12, 0, 4)) == (0, 12, 4)
    assert reported(shaped, b=2, s=5) == [
        ("12*b", False, 24),
        ("max(s,12)", False, 12),
        ("4", True, 4),
    ]


def test_a_reshape_that_fails_at_zero_stays_exact():
    text = """g (float[b,12,s,4] x) => (float[] y) {
        batch = Shape<end=1>(x)
        rows = Mul(batch, twelve)
        others = Shape<start=2>(x)
        target = Concat<axis=0>(rows, others)
        y = Reshape(x, target)
    }"""
    shaped = Shaped(text, twelve=np.array([12]))
    with pytest.raises(Exception, match="Reshape"):
        real_shape(shaped, x=(2, 12, 0, 4))
    assert reported(shaped, b=2, s=5) == [("12*b", True, 24), ("s", True, 5), ("4", True, 4)]


def test_a_slice_to_a_computed_minus_one_is_bounded():
    text = """g (float[n] x, float[100] table) => (float[] y) {
        size = Shape(x)
        end = Sub(size, one)
        y = Slice(table, zero, end)
    }"""
    shaped = Shaped(text, one=np.array([1]), zero=np.array([0]))
    assert real_shape(shaped, x=(0,), table=(100,)) == (99,)
    ((_, exact, most),) = reported(shaped, n=5)
    assert (exact, most) == (False, 99)


def test_minus_one_beside_a_fixed_zero_is_no_error():
    text = "g (float[2,0,8] x) => (float[] y) { y = Reshape<allowzero=1>(x, target) }"
    shaped = Shaped(text, target=np.array([2, 0, -1]))
    feeds = {"x": np.zeros((2, 0, 8), np.float32)}
    assert shaped["y"].static_shape == run_model(shaped.model, feeds)["y"].shape == (2, 0, 8)


HALVE, OVERLAP = (f"MaxPool<kernel_shape=[{k}], strides=[2]>(%s)" for k in (2, 3))
CONV, PADDED = "Conv(%s, w)", "Conv<pads=[1,1]>(%s, w)"


@pytest.mark.parametrize(
    ("steps", "formula"),
    [
        ([PADDED, HALVE] * 4, "max(h//16,1)"),
        ([HALVE, CONV] * 3, "(h+4)//8-4"),
        ([OVERLAP] * 3, "max((h+1)//8-1,min((h+1)//4-2,1),0)"),
        ([OVERLAP, PADDED] * 3, "max((h+1)//8-1,1)"),
    ],
)
def test_pools_do_not_nest(steps, formula):
    nodes = " ".join(f"t{i + 1} = {step % f't{i}'}" for i, step in enumerate(steps))
    text = f"g (float[1,1,h] t0) => (float[] y) {{ {nodes} y = Relu(t{len(steps)}) }}"
    shaped = Shaped(text, w=np.ones((1, 1, 3), np.float32))
    assert shaped.dims()[2] == formula
    session, runs = ort_session(to_proto(shaped.model)), 0
    for size in range(60):
        try:
            (y,) = session.run(None, {"t0": np.zeros((1, 1, size), np.float32)})
        except Exception:  # too small for a window
            continue
        assert shaped["y"].sizes[2].evaluate({"h": size}) == y.shape[2]
        runs += 1
    assert runs > 20


def test_a_skip_connection_after_a_pool_stays_exact():
    text = f"""g (float[1,1,h] x) => (float[] y) {{
        p = {OVERLAP % "x"} c = {PADDED % "p"} y = Add(p, c)
    }}"""
    assert Shaped(text, w=np.ones((1, 1, 3), np.float32)).dims()[2] == "max((h+1)//2-1,1)"


def test_rounded_sizes_that_are_joined_as_floats_keep_their_own_bounds():
    text = """g (float[h,w] x) => (float[] y) {
        height = Shape<end=1>(x) width = Shape<start=1>(x)
        a = Cast<to=1>(height) b = Mul(a, k) rows = Floor(b)
        c = Cast<to=1>(width) d = Mul(c, k) columns = Floor(d)
        both = Concat<axis=0>(rows, columns) target = Cast<to=7>(both) y = Resize(x, , , target)
    }"""
    assert Shaped(text, k=np.array(0.7, np.float32)).maxima(h=10, w=100) == [8, 71]


@pytest.mark.parametrize("rounding", ["Floor", "Ceil", "Identity"])
@pytest.mark.parametrize(
    ("scaling", "loosest"), [("Mul(f, k)", 71), ("Div(f, k)", 143), ("Sqrt(f)", 100)]
)
def test_a_size_scaled_in_floats_is_bounded(scaling, loosest, rounding):
    text = f"""g (float[n] x) => (float[] y) {{
        size = Shape(x) f = Cast<to=1>(size) scaled = {scaling} whole = {rounding}(scaled)
        length = Cast<to=7>(whole) target = Concat<axis=0>(two, length) y = ConstantOfShape(target)
    }}"""
    shaped = Shaped(text, k=np.array(0.7, np.float32), two=np.array([2]))
    session = ort_session(to_proto(shaped.model))
    for size in range(101):
        (y,) = session.run(None, {"x": np.zeros(size, np.float32)})
        assert y.shape[1] <= shaped.maxima(n=size)[1]
    assert reported(shaped, n=100)[1][1:] == (False, loosest)


@pytest.mark.parametrize(
    ("nodes", "maxima"),
    [
        ("a = ArgMax(x) size = Concat<axis=0>(a, two)", [7, 2]),
        ("a = ArgMax(x) size = Div(a, two)", [3]),
        ("size = Mod(free, five)", [4]),
        ("c = Less(free, two) size = Where(c, two, five)", [5]),
    ],
)
def test_a_size_that_a_run_settles_keeps_its_limit_through_arithmetic(nodes, maxima):
    text = f"g (float[n] x, int64[1] free) => (float[] y) {{ {nodes} y = ConstantOfShape(size) }}"
    shaped = Shaped(text, two=np.array([2]), five=np.array([5]))
    assert shaped.maxima(n=8) == maxima
    inputs = {"x": np.arange(8, dtype=np.float32), "free": np.array([9])}
    assert list(ort_session(to_proto(shaped.model)).run(None, inputs)[0].shape) == maxima


def test_a_size_that_doubles_a_fixed_number_of_times_is_bounded():
    text = """g (float[n] x) => (float[] y) {
        [loop] y = Loop<body = b (int64 i, bool go, float[] a) => (bool on, float[] twice) {
            on = Identity(go)
            twice = Concat<axis=0>(a, a)
        }>(trips, , x)
    }"""
    shaped = Shaped(text, trips=np.array(3))
    assert shaped.maxima(n=5) == list(real_shape(shaped, x=(5,))) == [40]
    assert (shaped.maxima("loop/body/a", n=5), shaped.maxima("loop/body/twice", n=5)) == (
        [20],
        [40],
    )
