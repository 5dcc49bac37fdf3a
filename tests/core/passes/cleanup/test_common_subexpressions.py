import pytest

from passlens.core.model import count_operators
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from support import parse
from support.exact import exact
from support.rewriting import rewrite

PASS = "merge-common-subexpressions"
XZ = "float[n,3] x, float[n,3] z"


@pytest.mark.parametrize(
    ("first", "second", "merges"),
    [
        ("Add(x, z)", "Add(z, x)", True),
        ("Mul(x, $2.0)", "Mul(x, $2.0)", True),
        ("Softmax<axis=0>(x)", "Softmax<axis=0>(x)", True),
        ("Sub(x, z)", "Sub(z, x)", False),
        ("Mul(x, x)", "Mul(x, z)", False),
        ("Div(x, $0.0)", "Div(x, $-0.0)", False),
        ("Mul(x, $2.0)", "Mul(x, $[[[2.0]]])", False),
        ("Softmax<axis=0>(x)", "Softmax<axis=1>(x)", False),
    ],
)
def test_only_equal_nodes_merge(first, second, merges):
    result = exact(PASS, XZ, f"a = {first}  b = {second}  y = Max(a, b)")
    assert result.count == (2 if merges else 3)


def test_a_repeated_chain_goes_in_one_run_and_both_outputs_survive():
    result = exact(PASS, XZ, "a = Neg(x)  y = Exp(a)  b = Neg(x)  w = Exp(b)", "y w")
    assert result.ops == ["Neg", "Exp", "Identity"]


def test_splits_into_different_numbers_of_parts_differ():
    body = "a, b = Split(x)  c, d, e = Split(x)  y = Concat<axis=0>(a, c)"
    assert exact(PASS, "float[6] x", body).unchanged


def test_a_branch_reuses_what_came_before_it_and_nothing_else():
    body = """a = Neg(x)
        h = If(c) <then_branch = t () => (float[n] p) { i = Neg(x)  j = Exp(x)  p = Add(i, j) },
                   else_branch = e () => (float[n] q) { q = Exp(x) }>
        k = Exp(x)  y = Sum(a, h, k)"""
    result = exact(PASS, "float[n] x, bool c", body)
    assert result.run.rows[0].operator_delta == {"Neg": -1}


def test_two_random_draws_from_one_input_stay():
    text = """g (float[3] x) => (float[3] y) {
        a = RandomUniformLike(x)  b = RandomUniformLike(x)  y = Sub(a, b) }"""
    assert rewrite("default", text).ops == ["RandomUniformLike", "RandomUniformLike", "Sub"]


@pytest.mark.parametrize(("inner", "calls"), [("Neg", 1), ("RandomNormalLike", 2), ("lab.Tick", 2)])
def test_calls_merge_only_if_the_function_is_repeatable(inner, calls):
    text = f"""<ir_version: 10, opset_import: ["": 17, "local": 1, "lab": 1]>
        g (float[3] x) => (float[3] y) {{ a = local.F(x)  b = local.F(x)  y = Sub(a, b) }}
        <domain: "local", opset_import: ["": 17, "lab": 1]> F (a) => (b) {{ b = {inner}(a) }}"""
    run = run_pipeline(Stage(parse(text)), Pipeline.parse(PASS))
    assert count_operators(run.final.model)["local.F"] == calls
