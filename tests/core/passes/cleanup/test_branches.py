import numpy as np
import pytest

from support import ort_run
from support.exact import exact
from support.rewriting import rewrite

PASS = "inline-constant-if"
BRANCHES = """<then_branch = t () => (float[?] p) <float[1] k = {2}> { a = Neg(x)  p = Mul(a, k) },
               else_branch = e () => (float[?] q) { q = Identity(x) }>"""


@pytest.mark.parametrize(
    ("condition", "formula"), [("$true", "Mul(Neg(x), [2.0])"), ("$[false]", "Identity(x)")]
)
def test_the_branch_takes_the_place_of_the_if(condition, formula):
    assert exact(PASS, "float[n] x", f"y = If({condition}) {BRANCHES}").formula == formula


def test_a_condition_that_the_caller_can_set_stays():
    assert exact(PASS, "float[n] x, bool c", f"y = If(c) {BRANCHES}", c=np.array(True)).unchanged


def test_inner_names_do_not_clash_with_one_another():
    body = f"u = If($true) {BRANCHES}  v = If($true) {BRANCHES}  y = Add(u, v)"
    result = exact(PASS, "float[n] x", body)
    assert result.ops == ["Neg", "Mul", "Neg", "Mul", "Add"]
    assert result.run.rows[0].operator_delta == {"If": -2, "Identity": -2}


def test_a_test_of_a_fixed_size_is_decided_at_any_depth():
    body = f"""s = Shape(z)  w = Gather(s, $1)  c = Equal(w, $3)
        y = If(c) <then_branch = t () => (float[?] r) {{ r = If(c) {BRANCHES} }},
                   else_branch = e () => (float[?] o) {{ o = Exp(x) }}>"""
    assert "If" not in exact("default", "float[n] x, float[n,3] z", body).ops


def test_in_a_function_a_branchs_weights_become_constant_nodes():
    function = f"""<domain: "local", opset_import: ["": 17]> F (x) => (b) {{
        c = Constant<value = bool {{1}}>()  b = If(c) {BRANCHES} }}"""
    result = exact(PASS, "float[n] x", "y = local.F(x)", functions=function)
    assert [node.op_type for node in result.after.functions[0].node] == ["Constant", "Neg", "Mul"]


def test_a_branch_may_give_a_weight_or_one_tensor_twice():
    text = """g (float[1] x) => (float[1] y, float[1] z, float[1] w) { y, z, w = If(yes) <
        then_branch = t () => (float[1] k, float[1] p, float[1] p) <float[1] k={2}> { p = Neg(x) },
        else_branch = e () => (float[1] q, float[1] q, float[1] q) { q = Abs(x) }> }"""
    # onnxruntime leaves one of the two unwritten in the original, so it is no oracle here.
    outputs = ort_run(rewrite(PASS, text, yes=True).after, {"x": np.float32([3])})
    assert [array.item() for array in outputs.values()] == [2, -3, -3]
