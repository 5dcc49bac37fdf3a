import pytest

from passlens.core.support.errors import PipelineError
from support.exact import exact

PASS = "fold-shape-operands"
X = "float[n,m,6] x"
SIZES = "s = Shape(x)  n = Gather(s, $[0])  m = Gather(s, $[1])  nm = Mul(n, m) "


def reshape(target, passes=PASS, op="Reshape"):
    return exact(passes, X, f"{SIZES} t = Concat<axis=0>({target})  y = {op}(x, t)")


@pytest.mark.parametrize(
    ("target", "constant", "nonempty"),
    [
        ("n, m, $[2,3]", "[0,0,2,3]", []),
        ("n, m, $[-1,3]", "[0,0,2,3]", []),
        ("n, $[-1]", "[0,-1]", []),
        ("n, $[2], m, $[3]", "[0,2,-1,3]", ["m", "n"]),
    ],
)
def test_a_target_becomes_a_constant(target, constant, nonempty):
    result = reshape(target)
    assert result.formula == f"Reshape(x, {constant})"
    assert set(result.run.assumes_nonempty) <= set(nonempty)


def test_copied_sizes_hold_for_empty_tensors_even_under_allowzero():
    result = reshape("n, m, $[2,3]", op="Reshape<allowzero=1>")
    assert result.formula == "Reshape(x, [0,0,2,3])"
    assert {"n": 0, "m": 3} in result.sizes_compared


def test_a_minus_one_says_what_it_needs_and_heeds_may_be_empty():
    target, op = "n, $[2], m, $[3]", "Reshape<allowzero=1>"
    assert "n ≥ 1" in reshape(target, op=op).run.log[0].sentence
    result = reshape(target, "default{may-be-empty=n}", op)
    assert result.run.assumes_nonempty == []
    assert {"n": 0, "m": 3} in result.sizes_compared
    assert "needs n to be at least 1" in result.remarks


def test_may_be_empty_must_name_a_size():
    with pytest.raises(PipelineError, match=r"names 'mm'.*Did you mean 'm'"):
        reshape("n, $[-1]", "default{may-be-empty=mm}")


def test_two_moved_sizes_stay_computed():
    result = reshape("m, n, $[6]")
    assert result.unchanged
    assert "more than one -1" in result.remarks


def test_an_empty_cache_still_runs():
    body = """s = Shape(past)  b = Gather(s, $[0])  p = Gather(s, $[1])
        t = Concat<axis=0>(b, p, $[2,4])  r = Reshape(past, t)
        y = Concat<axis=1>(r, new)"""
    result = exact("default", "float[b,p,8] past, float[b,s,2,4] new", body)
    assert result.formula == "Concat<axis=1>(Reshape(past, [0,0,2,4]), new)"
    assert {"b": 3, "p": 0, "s": 2} in result.sizes_compared


def test_a_cache_length_is_never_taken_to_be_at_least_one():
    body = """s = Shape(past)  p = Gather(s, $[0])  b = Gather(s, $[1])
        t = Concat<axis=0>(p, $[2], b, $[4])  r = Reshape<allowzero=1>(past, t)
        y = Concat<axis=0>(r, new)"""
    result = exact("default", "float[p,b,8] past, float[s,2,b,4] new", body)
    assert {"p": 0, "b": 3, "s": 2} in result.sizes_compared


def test_a_size_that_depends_on_data_may_always_be_zero():
    body = """keep = Greater(v, $100.0)  c = Compress<axis=0>(x, keep)  s = Shape(c)
        k = Gather(s, $[0])  m = Gather(s, $[1])  t = Concat<axis=0>(k, $[2], m, $[3])
        y = Reshape<allowzero=1>(c, t)"""
    assert exact(PASS, f"{X}, float[n] v", body).unchanged


def test_expand_keeps_sizes_with_ones():
    assert reshape("$[2], n, m, $[6]", op="Expand").formula == "Expand(x, [2,1,1,1])"
    assert reshape("m, n, m, $[6]", op="Expand").unchanged


@pytest.mark.parametrize(
    ("limits", "constants"),
    [("$[1], m", "[1], [end]"), ("less, m", "[-1], [end]"), ("$[0], less", "[0], [-1]")],
)
def test_slice_limits_count_from_the_end(limits, constants):
    result = exact(PASS, X, f"{SIZES} less = Sub(m, $[1])  y = Slice(x, {limits}, $[1])")
    assert result.formula == f"Slice(x, {constants}, [1])"


@pytest.mark.parametrize("limits", ["$[0], n, $[1]", "less, $[end], $[1]", "m, $[0], $[1], $[-1]"])
def test_other_slice_limits_stay(limits):
    assert exact(PASS, X, f"{SIZES} less = Sub(m, $[3])  y = Slice(x, {limits})").unchanged
