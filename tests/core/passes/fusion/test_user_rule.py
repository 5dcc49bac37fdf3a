import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passlens.core.check import Checker
from passlens.core.passes.fusion.user_rule import RewriteRule, parse_rule
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from passlens.core.support.errors import PipelineError
from support import parse, signed
from support.rewriting import rewrite

SWISH = "Mul(%x, Sigmoid(%x)) => Div(%x, Add(1, Exp(Neg(%x))))"


def applied(rule, nodes, kind="float", options="", opset=17, **weights):
    text = f"g ({kind}[2,3] x) => ({kind}[2,3] y) {{ {nodes} }}"
    return rewrite(f"rewrite-rule{{rule={json.dumps(rule)} {options}}}", text, opset, **weights)


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_nested_calls_and_a_number_typed_like_its_neighbour(kind, dtype):
    result = applied(SWISH, "[gate] s = Sigmoid(x) [mul] y = Mul(x, s)", kind)
    assert result.ops == ["Neg", "Exp", "Add", "Div"]
    result.assert_same_outputs(x=signed(2, 3, dtype=dtype))
    (logged,) = result.run.log
    assert (logged.node, set(logged.removed), logged.formula) == ("mul", {"gate", "mul"}, SWISH)


@pytest.mark.parametrize(
    ("rule", "nodes", "ops"),
    [
        ("Mul(%x, 1) => %x", "m = Mul(x, one) y = Abs(m)", ["Abs"]),
        ("Mul(%x, 2) => %x", "m = Mul(x, one) y = Abs(m)", ["Mul", "Abs"]),
        ("Mul(%x, 1) => %x", "y = Mul(x, one)", ["Identity"]),
        ("Neg(Neg(%x)) => %x", "a = Neg(x) b = Neg(a) c = Neg(b) y = Neg(c)", ["Identity"]),
        ("Neg(Neg(%x)) => %x", "a = Neg(x) b = Neg(a) y = Mul(a, b)", ["Neg", "Mul"]),
        ("Relu(%x) => LeakyRelu<alpha=0>(%x)", "y = Relu(x)", ["LeakyRelu"]),
        ("Min(%x, 1) => Clip(%x, _, 1)", "y = Min(x, one)", ["Clip"]),
        ("Mul(%x, %x) => Pow(%x, 2)", "y = Mul(x, x)", ["Pow"]),
        ("Abs(%x) => Reshape(Abs(%x), [2, -1])", "y = Abs(x)", ["Abs", "Reshape"]),
        ("Neg(%x) => Mul(%x, [-1, -1, -1])", "y = Neg(x)", ["Mul"]),
        ("Neg(%x) => Gather(Neg(%x), [0, 1])", "y = Neg(x)", ["Neg", "Gather"]),
        ("Neg(%x) => Transpose<perm=[0,1]>(Neg(%x))", "y = Neg(x)", ["Neg", "Transpose"]),
        ("Sign(%x) => Where(Less(%x, 0), -1, 1)", "y = Sign(x)", ["Less", "Where"]),
        ("Div(1, 1) => 1", "d = Div(one, one) y = Add(x, d)", ["Add"]),
        ("%r = Relu(*)\nRelu(%r) => %r", "r = Relu(x) y = Relu(r)", ["Relu"]),
        ("\ufeffdef q {\r\n Abs(Neg(%x)) # why\r\n} => Abs(%x)", "n = Neg(x) y = Abs(n)", ["Abs"]),
        (
            "_, %b = Split<axis=0>(%x) => Slice(%x, [1], [2])",
            "a, b = Split(x) y = Add(x, b)",
            ["Slice", "Add"],
        ),
    ],
)
def test_rules(rule, nodes, ops):
    result = applied(rule, nodes, one=np.float32(1))
    assert result.ops == ops
    result.assert_same_outputs(x=signed(2, 3))


@pytest.mark.parametrize(
    ("replacement", "reason"),
    [
        ("Mul(%x, 0.5)", "int32 cannot hold 0.5"),
        ("Cast<to=1>(%x)", "would give float32, not int32"),
        ("Sigmoid(%x)", "ONNX refuses the new Sigmoid"),
        ("Add(%x)", "ONNX refuses the new Add"),
        ("Concat(%x)", "ONNX refuses the new Concat"),
        ("Gelu(%x)", "opset 17 has no Gelu"),
        ("Abs<axis=1>(%x)", "no attribute 'axis'"),
        ("Concat<axis=0.5>(%x)", "cannot be 0.5"),
        ("other.Op(%x)", "imports no opset"),
        ("0", "rank 0, not 2"),
    ],
)
def test_a_replacement_that_cannot_stand_there_leaves_a_remark(replacement, reason):
    result = applied(f"Neg(%x) => {replacement}", "y = Neg(x)", "int32")
    assert result.ops == ["Neg"]
    assert reason in result.remarks


def test_skip():
    rule, nodes = "Neg(%x) => Mul(%x, -1)", "[keep] a = Neg(x) y = Neg(a)"
    result = applied(rule, nodes, options="skip=keep")
    assert result.ops == ["Neg", "Mul"]
    assert "switched off" in result.remarks


def test_subgraphs_and_functions():
    text = """<ir_version: 10, opset_import: ["": 17, "local": 1]>
    g (float[2] x, bool c) => (float[2] y) {
        s = Sigmoid(x)
        y = If(c) <then_branch = t () => (float[2] r) { r = Mul(x, s) },
                   else_branch = e () => (float[2] q) { q = local.F(x) }>
    }
    <domain: "local", opset_import: ["": 17]>
    F (a) => (b) { g = Sigmoid(a) b = Mul(a, g) }"""
    result = rewrite(str(Pipeline((RewriteRule(rule=SWISH),))), text)
    assert len(result.run.log) == 2
    for taken in (True, False):
        result.assert_same_outputs(x=signed(2), c=np.array(taken))


def test_the_output_check_catches_a_wrong_rule():
    run = applied("Relu(%x) => %x", "[relu] r = Relu(x) y = Neg(r)").run
    check = Checker(run.original).check_run(run)
    assert (check.verdict, check.fault.rewrite.node) == ("differs", "relu")


@pytest.mark.parametrize("rule", ["", " \r\n# only a comment"])
def test_an_empty_rule_does_nothing(rule):
    assert parse_rule(rule) is None
    assert applied(rule, "y = Neg(x)").run.log == []


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("Relu(%x)", "line 1, column 9: expected .*'=>'"),
        ("Relu(%x) =>\n  Abs(%y)", "line 2, column 7: %y does not appear"),
        ("%y = Relu(%x) => Abs(%y)", "%y is not computed on the way"),
        ("%a = Neg(%x) Relu(%x) => %a", "%a is not computed on the way"),
        ("Relu(%x) => Abs(*)", "cannot use '.'"),
        ("Relu(%x) => Abs|Neg(%x)", "one operator"),
        ("Relu(%x) => Abz(%x)", "column 13: .* Did you mean 'Abs'"),
        ("relu(%x) => %x", "Did you mean 'Relu'"),
        ("%a, %b = Split(%x) => %x", "one output"),
        ("def q {} => 1", "a call to replace"),
        ("Relu(%x) => print(1) + 1", "column 22"),
    ],
)
def test_bad_text_is_refused_when_the_pipeline_is_read(rule, message):
    with pytest.raises(PipelineError, match=message):
        Pipeline.parse(f"rewrite-rule{{rule={json.dumps(rule)}}}")


OPERATORS = ["Add", "Neg", "Cast", "Where", "Reshape", "Concat", "Constant", "If", "TopK", "a.B"]
SETTINGS = ["", "", "<to=7>", "<to=99>", "<axis=0>", '<axis="s">', "<value=[1]>", "<axis=[]>"]
replacements = st.recursive(
    st.sampled_from(["%x", "_", "1", "0.5", "1e999", "[]", "[2, 3]", "true", "9" * 20]),
    lambda inner: st.builds(
        lambda name, setting, inputs: f"{name}{setting}({', '.join(inputs)})",
        st.sampled_from(OPERATORS),
        st.sampled_from(SETTINGS),
        st.lists(inner, max_size=3),
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=600, deadline=None)
@given(replacements)
def test_any_replacement_is_applied_declined_or_refused(replacement):
    stage = Stage(parse("g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"))
    with contextlib.suppress(PipelineError):
        run = run_pipeline(stage, Pipeline((RewriteRule(rule=f"Relu(%x) => {replacement}"),)))
        (row,) = run.rows
        assert row.error is None
        assert len(row.rewrites) + len(row.remarks) == 1
