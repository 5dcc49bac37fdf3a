"""Every node that a pass writes is held to its schema."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from passlens.core.model import count_operators, to_bytes, to_proto
from support import parse, signed
from support.faulty import Custom, run_passes
from support.rewriting import rewrite

NEGATED = "g (float[2] x, int64[2] n) => (float[2] y) {y = Neg(x)}"


def _first(node):
    return node.inputs[0]


def _branch_with(op_type):
    inner = ir.node(op_type, [], name=f"inner_{op_type}", outputs=[ir.Value(name=op_type)])
    return ir.Graph([], inner.outputs, nodes=[inner], name=op_type)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda e, n: e.op("Upsample", _first(n), _first(n)), "does not exist in opset 17"),
        (lambda e, n: e.op("Add", _first(n)), "cannot take 1 inputs"),
        (lambda e, n: e.op("Add", _first(n), None), "needs its input 'B'"),
        (lambda e, n: e.node("Abs", n.inputs, outputs=2).outputs[0], "cannot give 2 outputs"),
        (lambda e, n: e.op("Abs", _first(n), axis=0), "has no attribute 'axis'"),
        (lambda e, n: e.op("Concat", _first(n)), "needs its attribute 'axis'"),
        (lambda e, n: e.op("Elu", _first(n), alpha=1), "needs FLOAT, not INT"),
        (lambda e, n: e.op("Add", *n.graph.inputs), "cannot mix tensor(float) and tensor(int64)"),
        (lambda e, n: e.op("Max", *n.graph.inputs), "cannot mix"),
        (
            lambda e, n: e.node("Binarizer", n.inputs, {"a": 1}, domain="ai.onnx.ml").outputs[0],
            "has no attribute 'a'",
        ),
        (
            lambda e, n: e.op(
                "If",
                e.constant(True),
                then_branch=_branch_with("Abs"),
                else_branch=_branch_with("Neg"),
            ),
            "cannot take 0 inputs",
        ),
    ],
)
def test_a_malformed_node_fails_its_pass(make, message):
    model = parse(f'<ir_version: 10, opset_import: ["": 17, "ai.onnx.ml": 3]> {NEGATED}')
    run = run_passes(model, Custom(op="Neg", make=make))
    assert message in run.rows[0].error
    assert run.final is run.original


@pytest.mark.parametrize("keep_stages", [True, False])
def test_only_the_rewrite_that_needs_a_missing_type_is_declined(keep_stages):
    model = parse(
        "g (float[2] x, int32[2] n) => (float[2] a, int32[2] b, float[2] c) "
        "{a = Abs(x) [whole] b = Abs(n) c = Abs(a)}",
        opset=13,
    )
    relu = Custom(op="Abs", make=lambda edit, node: edit.op("Relu", _first(node)))
    run = run_passes(model, relu, keep_stages=keep_stages)
    (row,) = run.rows
    assert row.error is None
    assert [remark.sentence for remark in row.remarks] == [
        "Kept whole: the rewrite needs Relu, which cannot have tensor(int32) as its 'X' "
        "in opset 13."
    ]
    assert count_operators(run.final.model) == {"Relu": 2, "Abs": 1}
    assert count_operators(row.steps[0].replay(1).model) == {"Relu": 1, "Abs": 2}
    onnx.checker.check_model(to_bytes(run.final.model), full_check=True)


@pytest.mark.parametrize(("opset", "is_merged"), [(13, False), (14, True)])
def test_a_branch_hands_on_an_outer_sequence_only_where_identity_can(opset, is_merged):
    result = rewrite(
        "merge-common-subexpressions",
        """g (float[2] x, bool c) => (float[?] y, float[?] z) {
            s = SequenceConstruct(x, x)
            z = ConcatFromSequence<axis=0>(s)
            q = If(c) <then_branch = a () => (seq(float[2]) t) {t = SequenceConstruct(x, x)},
                       else_branch = b () => (seq(float[2]) e) {e = SequenceConstruct(x)}>
            y = ConcatFromSequence<axis=0>(q)
        }""",
        opset,
    )
    assert bool(result.run.log) == is_merged
    assert ("needs Identity" in result.remarks) != is_merged
    result.assert_same_outputs(x=signed(2), c=np.array(True))


@pytest.mark.parametrize(("opset", "is_done"), [(15, False), (16, True)])
def test_an_optional_input_becomes_an_output_only_where_identity_can(opset, is_done):
    model = parse(
        "g (optional(float[2]) x) => (optional(float[2]) y) "
        "{t = OptionalGetElement(x) y = Optional(t)}",
        opset,
    )
    run = run_passes(model, Custom(op="Optional", make=lambda edit, node: node.graph.inputs[0]))
    assert run.rows[0].error is None
    assert ("Identity" in count_operators(run.final.model)) == is_done
    onnx.checker.check_model(to_proto(run.final.model), full_check=True)


def test_a_function_body_of_opset_8_gets_no_integer_constant():
    model = parse(
        """<ir_version: 10, opset_import: ["": 8, "local": 1]>
        g (float[2,3] x) => (int64[2] y) {y = local.f(x)}
        <domain: "local", opset_import: ["": 8]> f (a) => (b) {s = Shape(a) b = Abs(s)}"""
    )
    run = run_passes(model, "default")
    assert [row.error for row in run.rows if row.error] == []
    onnx.checker.check_model(to_proto(run.final.model), full_check=True)


def test_a_pass_is_not_blamed_for_moving_a_node_that_was_invalid():
    model = parse(
        """g (float[2,4] x, float[4] w) => (float[2,4] y) <bool c = {1}> {
            y = If(c) <then_branch = a () => (float[2,4] t) {t = LayerNormalization(x, w)},
                       else_branch = b () => (float[2,4] e) {e = Neg(x)}>
        }""",
        opset=12,
    )
    run = run_passes(model, "inline-constant-if")
    assert count_operators(run.final.model) == {"LayerNormalization": 1}
