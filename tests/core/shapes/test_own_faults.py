"""Overflow in arithmetic on sizes, bugs in rules, and names that a caller gets wrong."""

from dataclasses import replace

import numpy as np
import pytest

from passlens import core
from passlens.core.ops.operators import DECLARED, find_operator
from passlens.core.shapes import store_bounds
from passlens.core.shapes.inference.registry import RULES
from support import parse
from support.rewriting import rewrite
from support.shaped import Shaped

RELU = "g (float[n,4] x) => (float[n,4] y) { y = Relu(x) }"
RELU_KEY = ("", "Relu")
INT8, INT16, INT32, INT64, FLOAT, HALF = 3, 5, 6, 7, 1, 10
TIMES = "k = Constant<value_ints=[%d]>() c = CastLike(k, n) p = Mul(n, c) r = Div(p, c)"


@pytest.mark.parametrize(
    ("to", "body", "size"),
    [
        (INT32, "p = Mul(n, n) r = Div(p, n)", 70_000),
        (INT32, TIMES % 1000, 3_000_000),
        (INT32, "v = Concat<axis=0>(n, n) p = ReduceProd(v) r = Div(p, n)", 70_000),
        (INT64, "p = Mul(n, n) q = Mul(p, p) r = Div(q, p)", 70_000),
        (INT64, TIMES % 2**50, 70_000),
        (INT64, "p = Mul(n, n) h = Add(p, p) c = Cast<to=6>(h) r = Cast<to=7>(c)", 70_000),
        (INT8, "r = Identity(n)", 300),
        (INT16, "r = Identity(n)", 70_000),
        (HALF, "r = Identity(n)", 2049),
        (FLOAT, "k = Constant<value_float=62.0>() p = Mul(n, k) r = Add(p, n)", 1_000_001),
    ],
)
def test_arithmetic_that_can_overflow_or_round_has_no_formula(to, body, size):
    text = f"""g (float[length,m] x) => (int64[1] y) {{
        s = Shape<end=1>(x) n = Cast<to={to}>(s) {body} y = Cast<to=7>(r) }}"""
    assert Shaped(text)["y"].elements in (None, (None,))
    rewrite("default", text, 19).assert_same_outputs(x=np.zeros((size, 0), np.float32))


def test_modest_int32_arithmetic_keeps_its_formula():
    text = """g (float[n] x) => (int32[1] y) <int32[1] two = {2}> {
        s = Shape(x) c = Cast<to=6>(s) d = Mul(c, two) y = Add(d, two) }"""
    assert str(Shaped(text)["y"].elements[0]) == "2*n+2"


@pytest.mark.parametrize(
    ("bug", "error"), [(lambda op: op.nothing, AttributeError), (lambda op: len(op), TypeError)]
)
def test_a_bug_in_a_rule_is_not_blamed_on_the_model(monkeypatch, bug, error):
    monkeypatch.setitem(DECLARED.entries, RELU_KEY, replace(find_operator(*RELU_KEY), flops=bug))
    with pytest.raises(error):
        core.infer_bounds(parse(RELU), core.Bounds(2)).to_json()
    monkeypatch.setitem(RULES.entries, RELU_KEY, bug)
    with pytest.raises(error):
        core.infer_bounds(parse(RELU))


def test_a_malformed_node_is_told_what_is_wrong():
    shaped = Shaped("g (float[2,3] x) => (float[?,?] y) { y = Transpose<perm=1>(x) }")
    (problem,) = shaped.bound().problems
    assert "it needs INTS, not INT, for its attribute 'perm'" in problem.message


@pytest.mark.parametrize("call", [core.infer_bounds, core.optimize, core.run_model])
def test_the_api_refuses_unknown_names(call):
    with pytest.raises(core.PasslensError, match="The hint for 'xx' names no tensor"):
        call(parse(RELU), bounds=core.Bounds(hints="xx,2,4"))
    with pytest.raises(core.PasslensError, match="The bound 'm' names no dimension"):
        call(parse(RELU), bounds=core.Bounds(named={"m": 3}))


def test_saved_bounds_may_name_what_is_gone():
    model, saved = parse(RELU), core.Bounds(2, named={"gone": 3}, hints="removed,2,4")
    store_bounds(model, saved)
    assert core.infer_bounds(model).peak_bytes == core.infer_bounds(model, saved).peak_bytes == 64
