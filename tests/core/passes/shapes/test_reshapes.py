import pytest

from support.exact import exact

PASS = "merge-reshapes"
X = "float[n,1,6] x"


@pytest.mark.parametrize(
    ("first", "second", "formula"),
    [
        ("Unsqueeze(x, $[0])", "Unsqueeze(a, $[-1])", "Unsqueeze(x, [0,4])"),
        ("Unsqueeze(x, $[0])", "Squeeze(a, $[0,2])", "Squeeze(x, [1])"),
        ("Squeeze(x, $[1])", "Unsqueeze(a, $[1])", "x"),
        ("Reshape(x, $[0,2,3])", "Reshape(a, $[0,1,6])", "x"),
        ("Reshape(x, $[0,2,3])", "Reshape(a, $[0,0,3,1])", "Reshape(x, [0,2,3,1])"),
        ("Reshape(x, $[0,2,3])", "Flatten<axis=2>(a)", "Reshape(x, [-1,3])"),
        ("Transpose<perm=[1,0,2]>(x)", "Squeeze(a, $[0])", "Squeeze(x, [1])"),
        ("Gather<axis=2>(x, $-2)", "Unsqueeze(a, $[-1])", "Gather<axis=2>(x, [-2])"),
        ("ReduceSum<keepdims=0>(x, $[2])", "Unsqueeze(a, $[-1])", "ReduceSum<keepdims=1>(x, [2])"),
        ("ReduceMax<axes=[2]>(x)", "Squeeze(a, $[2])", "ReduceMax<axes=[2],keepdims=0>(x)"),
    ],
)
def test_a_chain_merges(first, second, formula):
    result = exact(PASS, X, f"a = {first}  b = {second}  y = Neg(b)")
    assert result.formula == f"Neg({formula})"
    assert result.run.assumes_nonempty == []


@pytest.mark.parametrize(
    "body",
    [
        "a = Transpose<perm=[2,1,0]>(x)  y = Reshape(a, $[-1])",
        "a = Gather<axis=2>(x, $0)  y = Unsqueeze(a, $[0])",
        "a = ReduceSum<keepdims=0>(x, $[2])  y = Unsqueeze(a, $[0])",
        "a = Unsqueeze(x, $[0])  b = Unsqueeze(a, $[0])  y = Add(a, b)",
    ],
)
def test_a_near_miss_stays(body):
    assert exact(PASS, X, body).unchanged


def test_axes_are_an_attribute_before_opset_13():
    result = exact(PASS, X, "a = Unsqueeze<axes=[1]>(x)  y = Unsqueeze<axes=[0]>(a)", opset=11)
    assert result.formula == "Unsqueeze<axes=[0,3]>(x)"


def test_a_literal_zero_stays_a_zero():
    body = "a = Reshape(x, $[3,2,-1])  y = Reshape<allowzero=1>(a, $[0,0,3])"
    assert exact("default", "float[0,6,2] x", body).count == 1


def test_a_computed_target_reads_past_only_if_its_zeros_copy_alike():
    body = "a = Reshape(x, $[-1])  s = Shape(z)  y = Reshape(a, s)"
    inputs = "float[n,m] x, float[m,n] z"
    result = exact(PASS, inputs, body)
    assert (result.formula, result.run.assumes_nonempty) == ("Reshape(x, Shape(z))", ["m", "n"])
    assert exact(f"{PASS}{{may-be-empty=m}}", inputs, body).unchanged
