import itertools

import numpy as np
import pytest

from support.fusing import assert_declined, fused
from support.rewriting import rewrite

FORMS = ["Relu({})", "Clip({}, a)", 'Clip({}, "", b)', "Clip({}, a, b)", "Clip({}, c, d)"]
X = np.array([-9, -2, -1, 0, 1, 2, 4, 9])


@pytest.mark.parametrize(("first", "second"), list(itertools.product(FORMS, FORMS)))
def test_any_two_merge(first, second):
    body = f"t = {first.format('x')} y = {second.format('t')}"
    result = fused("merge-clips", body, X.astype(np.float32), a=-2.0, b=-1.0, c=1.0, d=4.0)
    assert len(result.ops) == 1


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_an_absent_bound_stays_absent_and_the_type_is_kept(dtype):
    result = fused("merge-clips", "t = Relu(x) y = Clip(t, a)", X.astype(dtype), a=dtype(2))
    [clip] = result.model.graph
    assert [value.dtype.numpy() for value in clip.inputs] == [dtype, dtype]


def test_large_integer_bounds_lose_no_digits():
    x, a = np.array([0, 2**62]), np.int64(2**60 + 1)
    assert fused("merge-clips", "t = Clip(x, a) y = Clip(t, a)", x, a=a).ops == ["Clip"]


def test_bounds_as_attributes():
    result = fused("merge-clips", "t = Relu(x) y = Clip<max=2.0>(t)", (9,), opset=9)
    assert {a.name: a.f for a in result.after.graph.node[0].attribute} == {"min": 0, "max": 2}


@pytest.mark.parametrize(
    ("clip", "reason"),
    [
        ("y = Clip(t, b, a)", "above its max"),
        ("y = Clip(t, n)", "not a number"),
        ("m = ReduceMean<keepdims=0>(x) y = Clip(t, m)", "not a constant"),
    ],
)
def test_declines(clip, reason):
    result = fused("merge-clips", f"t = Relu(x) {clip}", (9,), a=1.0, b=2.0, n=np.nan)
    assert_declined(result, reason)


def test_an_absent_bound_is_tighter_than_an_infinite_one():
    text = "g (float[3] x) => (float[3] y) { a = Clip(x)  y = Clip(a, low, high) }"
    result = rewrite("merge-clips", text, low=np.float32(-np.inf), high=np.float32(np.inf))
    assert result.ops == ["Clip"]
    result.assert_same_outputs(x=np.float32([np.inf, -np.inf, 1]))
