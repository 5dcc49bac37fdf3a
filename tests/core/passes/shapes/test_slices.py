import pytest

from support.exact import exact

PASS = "merge-slices"
X = "float[n,8] x"


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        ("$[1], $[end]", "$[-1], $[0], $[-1], $[-2]", "[1,-1], [end,0], [0,1], [1,-2]"),
        ("$[2], $[end]", "$[1], $[4]", "[3], [6], [0], [1]"),
        ("$[1], $[4]", "$[1], $[end], $[0], $[2]", "[2], [4], [0], [2]"),
    ],
)
def test_a_slice_of_a_slice(first, second, merged):
    result = exact(PASS, X, f"a = Slice(x, {first})  y = Slice(a, {second})")
    assert result.formula == f"Slice(x, {merged})"


@pytest.mark.parametrize("first", ["$[-2], $[end]", "$[0], $[-1]", "$[0], $[end], $[0], $[2]"])
def test_cuts_of_one_axis_that_depend_on_its_size_stay(first):
    assert exact(PASS, X, f"a = Slice(x, {first})  y = Slice(a, $[1], $[3], $[-2])").unchanged


def test_limits_are_attributes_before_opset_10():
    body = "a = Slice<starts=[1], ends=[9]>(x)  y = Slice<starts=[2], ends=[5], axes=[1]>(a)"
    result = exact(PASS, X, body, opset=9)
    assert result.formula == "Slice<axes=[0,1],ends=[9,5],starts=[1,2]>(x)"


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_slices_that_tile_an_axis_are_a_split(opset):
    body = """b = Slice(x, $[-5], $[end], $[1])  y = Neg(b)
        z = Slice(x, $[0], $[3], $[-1])"""
    assert exact(PASS, X, body, "y z", opset).ops == ["Split", "Neg"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("$[0], $[3], $[1]", "$[4], $[8], $[1]"),
        ("$[0], $[4], $[1]", "$[3], $[8], $[1]"),
        ("$[0], $[4], $[1]", "$[4], $[7], $[1]"),
        ("$[0], $[4], $[1], $[2]", "$[4], $[8], $[1]"),
        ("$[0], $[2], $[0]", "$[2], $[end], $[0]"),
    ],
)
def test_a_gap_an_overlap_a_stride_or_a_dynamic_axis_is_no_split(first, second):
    assert exact(PASS, X, f"y = Slice(x, {first})  z = Slice(x, {second})", "y z").unchanged


def test_a_shared_slice_goes_only_if_every_reader_can_absorb_it():
    body = "a = Slice(x, $[1], $[end])  y = Slice(a, $[0], $[2], $[1])  z = "
    assert exact(PASS, X, body + "Slice(a, $[3], $[4], $[1])", "y z").count == 2
    assert exact(PASS, X, body + "Neg(a)", "y z").unchanged
