import numpy as np
import pytest

from support import signed
from support.fusing import assert_declined
from support.rewriting import rewrite

CORE = "kt = Transpose<perm=[0,1,3,2]>(k) p = MatMul(q, kt) c = Mul(p, scale) "
PLAIN = CORE + "w = Softmax(c) y = MatMul(w, v)"
MASKED = CORE + "a = Add(mask, c) w = Softmax<axis=3>(a) y = MatMul(w, v)"
GUARDED = """kt = Transpose<perm=[0,1,3,2]>(k) qs = Mul(q, scale) ks = Div(kt, scale)
    p = MatMul(qs, ks) a = Add(p, mask) w = Softmax(a)
    n = IsNaN(w) z = Where(n, zero, w) y = MatMul(z, v)"""
SIZES = {"b": 2, "s": 4, "t": 5, "u": 5, "1": 1, "3": 3}


def attention(body, mask="b,1,s,t", key="b,3,t,8", passes="fuse-attention", opset=23, scale=0.3):
    text = f"""g (float[b,3,s,8] q, float[{key}] k, float[b,3,t,6] v, float[{mask}] mask)
        => (float[?,?,?,?] y) {{ {body} }}"""
    return rewrite(passes, text, opset, scale=np.float32(scale), zero=np.float32(0))


def check(result, mask):
    operands = {"q": signed(2, 3, 4, 8), "k": signed(2, 3, 5, 8), "v": signed(2, 3, 5, 6)}
    result.assert_same_outputs(**operands, mask=mask)


def test_without_a_mask():
    result = attention(PLAIN)
    assert result.ops == ["Attention"]
    assert result.run.assumes_nonempty == ["b", "s", "t"]
    check(result, signed(2, 1, 4, 5))


@pytest.mark.parametrize("dims", ["b,1,s,t", "b,1,1,t", "t", "s,1", "3,s,t"])
def test_masks_that_broadcast(dims):
    result = attention(MASKED, dims)
    assert "Softmax" not in result.ops
    check(result, signed(*(SIZES[dim] for dim in dims.split(","))))


@pytest.mark.parametrize("hidden", [np.finfo("f").min, -np.inf])
@pytest.mark.parametrize("body", [MASKED, GUARDED])
def test_a_row_that_is_wholly_masked(body, hidden):
    mask = np.zeros((2, 1, 4, 5), np.float32)
    mask[0, 0, 1] = mask[1, 0, :, :2] = hidden
    result = attention(body)
    assert result.ops[-1] == "Attention"
    check(result, mask)


@pytest.mark.parametrize(("hidden", "repair"), [(np.finfo("f").min, 1), (-np.inf, 3)])
def test_only_a_mask_that_may_be_infinite_needs_its_rows_searched(hidden, repair):
    text = f"""g (float[2,3,4,8] q, float[2,3,5,8] k, float[2,3,5,6] v, bool[4,5] keep)
        => (float[2,3,4,6] y) {{ mask = Where(keep, zero, hidden) {MASKED} }}"""
    numbers = {"scale": np.float32(0.3), "zero": np.float32(0), "hidden": np.float32(hidden)}
    result = rewrite("fuse-attention", text, 23, **numbers)
    assert len(result.ops) == 2 + repair
    operands = {"q": signed(2, 3, 4, 8), "k": signed(2, 3, 5, 8), "v": signed(2, 3, 5, 6)}
    result.assert_same_outputs(**operands, keep=np.tri(4, 5, -1, bool))


@pytest.mark.parametrize(("whole", "left"), [([0, 0, 12], []), ([1, -1, 12], ["Reshape"] * 2)])
def test_splitting_and_joining_the_heads_is_absorbed(whole, left):
    text = """g (float[b,s,12] x, float[b,t,12] m) => (float[?,?,12] y) {
        q4 = Reshape(x, heads) q = Transpose<perm=[0,2,1,3]>(q4)
        k4 = Reshape(m, heads) kt = Transpose<perm=[0,2,3,1]>(k4) v = Transpose<perm=[0,2,1,3]>(k4)
        p = MatMul(q, kt) w = Softmax(p) o = MatMul(w, v)
        o4 = Transpose<perm=[0,2,1,3]>(o) y = Reshape(o4, whole) }"""
    shapes = {"heads": np.array([0, 0, 3, 4]), "whole": np.array(whole)}
    result = rewrite("fuse-attention", text, 23, **shapes)
    assert result.ops == ["Attention", *left]
    result.assert_same_outputs(x=signed(2, 4, 12), m=signed(2, 5, 12))


def test_a_softmax_over_the_queries_is_no_attention():
    assert attention(PLAIN.replace("Softmax", "Softmax<axis=2>")).run.log == []


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"opset": 17}, "needs opset 23"),
        ({"key": "1,3,t,8"}, "may differ in batch"),
        ({"mask": "u,1,s,t"}, "may be above"),
        ({"scale": -1}, "root of its scale"),
        ({"passes": "fuse-attention{may-be-empty=t}"}, "may be 0"),
    ],
)
def test_declines(options, reason):
    assert_declined(attention(MASKED, **options), reason)


@pytest.mark.parametrize("hidden", [np.finfo("f").min, -1e30, -np.inf, -1e4])
@pytest.mark.parametrize("choices", ["c, hidden", "hidden, c"])
def test_a_where_masks_if_its_fill_would_absorb_any_score(choices, hidden):
    text = f"""g (float[2,3,4,8] q, float[2,3,5,8] k, float[2,3,5,6] v, bool[2,1,1,5] keep)
        => (float[2,3,4,6] y) {{ {CORE} a = Where(keep, {choices}) w = Softmax(a)
        y = MatMul(w, v) }}"""
    result = rewrite("default", text, 23, scale=np.float32(0.3), hidden=np.float32(hidden))
    assert ("Attention" in result.ops) == (hidden != -1e4)
    operands = {"q": signed(2, 3, 4, 8), "k": signed(2, 3, 5, 8), "v": signed(2, 3, 5, 6)}
    for first_item in (True, False):
        keep = np.array([[first_item] * 5, [1, 0, 0, 1, 1]], bool).reshape(2, 1, 1, 5)
        result.assert_same_outputs(**operands, keep=keep)
