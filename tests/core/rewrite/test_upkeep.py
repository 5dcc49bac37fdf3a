"""A later pass keeps an earlier one's result true, or warns that it has not."""

import itertools
import json

import pytest

from passlens.core.domains.groups import group_calls
from passlens.core.model import all_nodes, captured_values, count_operators, from_proto, to_proto
from passlens.core.passes import Pipeline
from passlens.core.passes.offload.subgraph_edges import METADATA_KEY
from support import parse, signed
from support.faulty import run_passes

DENSE = parse(
    "g (float[2,4] x, float[4] b) => (float[2,4] y) {m = MatMul(x, w) a = Add(m, b) y = Relu(a)}",
    w=signed(4, 4),
)
BRANCHING = parse(
    """g (float[3] x, bool p) => (float[3] y) {
        same = Identity(x) twin = Neg(x) other = Neg(x)
        y = If(p) <then_branch = a () => (float[3] t) {t = Add(same, twin)},
                   else_branch = b () => (float[3] e) {e = Abs(other)}> }"""
)


def reopened(model, passes):
    return from_proto(to_proto(run_passes(model, passes).final.model))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *itertools.product(
            ["partition", "fuse-activation"],
            ["quantize", "convert-fp16", "fake-fp16", "insert-observers", "inline-functions"],
        ),
        ("insert-observers", "inline-functions"),
    ],
)
def test_inlining_what_a_pass_made_warns_and_names_the_order_that_works(first, second):
    (warning,) = run_passes(DENSE, f"{first},{second}").order_warnings
    assert warning.endswith(f"Put {first} after {second}.")
    (warning,) = run_passes(reopened(DENSE, first), second).order_warnings
    assert "the file held" in warning
    assert run_passes(DENSE, f"{second},{first}").order_warnings == []


@pytest.mark.parametrize("keep_stages", [True, False])
def test_a_new_operator_in_a_group_warns_even_from_an_early_round(keep_stages):
    run = run_passes(DENSE, "partition{ops=MatMul,Add,Relu},default", keep_stages=keep_stages)
    (warning,) = run.order_warnings
    assert warning.startswith("fuse-gemm put Gemm into Group_1")
    assert [r.is_warning for row in run.rows for r in row.remarks if r.sentence == warning] == [
        True
    ]


@pytest.mark.parametrize(
    "passes", ["insert-observers,quantize", "partition{ops=Relu},partition", "partition,extract"]
)
def test_orders_that_lose_nothing_do_not_warn(passes):
    assert run_passes(DENSE, passes).order_warnings == []


def assert_true_notes(model):
    # Halfway through inlining, the If is both in its function and in the caller.
    branches = [node for node in all_nodes(model) if node.op_type == "If"]
    assert branches
    for node in branches:
        notes = json.loads(node.metadata_props[METADATA_KEY])
        noted = {name for border in notes.values() for name in border["captures"]}
        assert noted == {value.name for value in captured_values(node)}


@pytest.mark.parametrize("later", ["default", "convert-fp16", "partition,inline-functions"])
def test_the_notes_on_subgraph_edges_follow_later_passes(later):
    run = run_passes(BRANCHING, f"mark-subgraph-edges,{later}")
    for step in run.steps:
        assert_true_notes(step.after.model)
        assert_true_notes(step.replay(1).model)
    assert_true_notes(reopened(reopened(BRANCHING, "mark-subgraph-edges"), later))


def test_toggles_in_any_order_give_one_that_works():
    working = "inline-functions,default,insert-observers,quantize,fuse-activation,partition"
    for entries in itertools.permutations(Pipeline.parse(working).entries):
        pipeline = Pipeline()
        for entry in entries:
            pipeline = pipeline.added(entry)
        assert str(pipeline) == working
    run = run_passes(DENSE, working)
    assert run.order_warnings == []
    assert group_calls(run.final.model) and count_operators(run.final.model)["QuantizeLinear"]


def test_a_rule_stays_where_it_was_written():
    rule, quantize = Pipeline.parse("rewrite-rule,quantize").entries
    assert str(Pipeline((quantize,)).added(rule)) == "quantize,rewrite-rule"
    assert str(Pipeline((rule,)).added(quantize)) == "rewrite-rule,quantize"
