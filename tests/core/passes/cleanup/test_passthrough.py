import numpy as np
import pytest

from support import signed
from support.exact import exact
from support.rewriting import rewrite

PASS = "remove-passthrough"
X = "float[n,1,3] x"


@pytest.mark.parametrize(
    "call",
    [
        *("Identity(x)", "Dropout(x)", "Dropout(x, $0.5, $false)", "Cast<to=1>(x)"),
        *("CastLike(x, x)", "Reshape(x, $[0,1,3])", "Expand(x, $[1,3])", "Tile(x, $[1,1,1])"),
        *("Transpose<perm=[0,1,2]>(x)", "Pad(x, $[0,0,0,0,0,0])", "Slice(x, $[0], $[end])"),
        *("Slice(x, $[-5], $[3], $[2])", "Gather<axis=2>(x, $[0,1,2])", "Concat<axis=0>(x)"),
        *("Split(x)", "Sum(x)", "Add(x, $0.0)", "Add($[0.0,0.0,0.0], x)", "Sub(x, $0.0)"),
        *("Mul($1.0, x)", "Div(x, $[1.0])", "Pow(x, $1.0)", "ReduceSum(x, $[1])"),
        *("Where($true, x, $2.0)", "Where($[false], $2.0, x)", "MaxPool<kernel_shape=[1]>(x)"),
    ],
)
def test_a_passthrough_goes(call):
    assert exact(PASS, X, f"a = {call}  y = Neg(a)").formula == "Neg(x)"


@pytest.mark.parametrize(
    "call",
    [
        *("Cast<to=11>(x)", "Reshape(x, $[0,3,1])", "Expand(x, $[2,3])", "Tile(x, $[1,1,2])"),
        *("Transpose(x)", "Pad(x, $[0,0,1,0,0,-1])", "Slice(x, $[0], $[9999])"),
        *("Slice(x, $[-1], $[-end], $[2], $[-1])", "Gather<axis=2>(x, $[0,2,1])"),
        *("Add(x, $1e-9)", "Sub($0.0, x)", "Div($1.0, x)", "Mul(x, $1.0000001)"),
        *("Add(x, $[[0.0],[0.0]])", "Add(x, $[[[[0.0]]]])", "Mul(x, $[1.0,1.0,2.0])"),
        *("Where($[true,false,true], x, $2.0)", "Where($[[true],[true]], x, x)"),
        *("ReduceSum(x, $[0])", "MaxPool<kernel_shape=[1], strides=[2]>(x)"),
    ],
)
def test_a_near_miss_stays(call):
    assert exact(PASS, X, f"a = {call}  y = Neg(a)").unchanged


def test_zeros_that_raise_the_rank_stay():
    result = exact("default", "float[3] x", "y = Add(x, $[[[0.0]]])")
    assert result.ops == ["Add"]
    assert "broadcast" in result.remarks


def test_an_epsilon_stays():
    result = exact("default", "float[3] x", "a = Add(x, $1e-9)  y = Log(a)")
    assert result.unchanged
    result.assert_same_outputs(x=np.zeros(3, np.float32))


def test_neutral_truth_values():
    body = "a = And(x, $true)  b = Or($false, a)  c = And(b, $false)  y = Not(c)"
    assert exact(PASS, "bool[n] x", body).formula == "Not(And(x, false))"


def test_a_dropout_whose_mask_is_read_stays():
    assert exact(PASS, X, "a, m = Dropout(x)  y = Where(m, a, x)").unchanged


def test_a_dropout_that_may_train_stays():
    text = "g (float[3] x, bool t) => (float[3] y) { y = Dropout(x, , t) }"
    assert rewrite(PASS, text).ops == ["Dropout"]


def test_the_producer_takes_an_outputs_name():
    result = exact(PASS, X, "a = Neg(x)  y = Identity(a)")
    assert [(node.op_type, *node.output) for node in result.after.graph.node] == [("Neg", "y")]


@pytest.mark.parametrize(
    ("body", "outputs", "formula"),
    [
        ("a = Identity(x)  y = Mul(a, $1.0)", "y", "Identity(x)"),
        ("a = Neg(x)  y = Add(a, $0.0)", "a y", "Neg(x); Identity(Neg(x))"),
        ("a = Neg(x)  y = Identity(a)  z = Identity(a)", "y z", "Neg(x); Identity(Neg(x))"),
        ("y = Identity($[2.0])", "y", "Identity([2.0])"),
    ],
)
def test_one_identity_stays_where_the_name_cannot_move(body, outputs, formula):
    assert exact(PASS, X, body, outputs).formula == formula


def test_captures_are_renamed_with_an_outer_identity():
    body = """a = Neg(x)  b = Identity(a)
        y = If(c) <then_branch = t () => (float[n] p) { p = Abs(b) },
                   else_branch = e () => (float[n] q) { q = Identity(b) }>"""
    result = exact(PASS, "float[n] x, bool c", body)
    assert (result.ops, result.count) == (["Neg", "If"], 4)
    for condition in (True, False):
        result.assert_same_outputs(x=signed(3), c=np.array(condition))


def test_an_attribute_that_the_caller_sets_is_not_guessed():
    function = """<domain: "local", opset_import: ["": 17]> F <p> (a) => (b) {
        t = Transpose<perm: ints = @p>(a)  b = Neg(t) }"""
    body = "h = local.F<p=[0,1]>(x)  y = local.F<p=[1,0]>(h)"
    assert exact("default", "float[3,3] x", body, functions=function).unchanged


def test_adding_zero_stays_where_the_sign_of_zero_picks_an_infinity():
    body = "a = Mul(x, $0.0)  b = Add(a, ${})  y = Reciprocal(b)"
    assert exact("remove-passthrough", "float[n] x", body.format("0.0")).unchanged
    assert "Add" not in exact("remove-passthrough", "float[n] x", body.format("-0.0")).ops
