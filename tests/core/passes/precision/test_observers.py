import numpy as np
import pytest

from passlens.core.support.errors import PipelineError
from support import parse_proto, signed
from support.precision import LAYERS, layers
from support.rewriting import rewrite

PASS = "insert-observers"


def observed(result):
    """The name, in the original model, of what each observer watches."""
    nodes = result.model.graph.all_nodes()
    return {
        node.inputs[0].name.removesuffix("_raw"): node.op_type
        for node in nodes
        if node.op_type.endswith("Observer")
    }


def test_one_predicate_covers_inputs_results_and_weights():
    result = rewrite(PASS, layers())
    assert observed(result) == {
        **dict.fromkeys(["x", "r", "y"], "Observer"),
        **dict.fromkeys(["w", "m"], "WeightObserver"),
    }
    result.assert_same_outputs(0, x=signed(2, 3, 6, 6))


def test_every_other_value_has_its_reason():
    remarks = rewrite(PASS, layers()).remarks
    for reason in (
        "'c': only relu reads it",
        "'b': it is a bias",
        "'p': neither its producer nor any reader is quantizable",
        "'f': it shares the observer of 'r'",
        "'product': only shift reads it",
        "'offset': it is a bias",
    ):
        assert f"No observer for {reason}" in remarks


def test_an_inner_value_that_something_else_reads_is_observed():
    text = LAYERS.replace("=> (", "=> (float[n, 4, 4, 4] c, ")
    result = rewrite(PASS, layers(text))
    assert "c" in observed(result)
    result.assert_same_outputs(0, x=signed(2, 3, 6, 6))


@pytest.mark.parametrize(("kind", "reason"), [("int64", "not a float"), ("double", "not float32")])
def test_other_types_are_skipped(kind, reason):
    result = rewrite(PASS, f"g ({kind}[n] x) => ({kind}[n] y) {{ y = Add(x, x) }}")
    assert result.ops == ["Add"]
    assert reason in result.remarks


def test_subgraphs_and_captures_are_observed_once():
    text = """g (float[n] x, bool c) => (float[n] y) {
        s = Sigmoid(x)
        y = If(c) <then_branch = t () => (float[n] a) { a = Relu(s) },
                   else_branch = e () => (float[n] b) { b = Mul(s, s) }> }"""
    result = rewrite(PASS, text)
    assert result.ops == ["Sigmoid", "Observer", "If"]
    assert observed(result).keys() == {"s", "a", "b"}
    for c in (True, False):
        result.assert_same_outputs(0, x=signed(5), c=np.array(c))


def test_a_second_run_adds_nothing():
    assert rewrite(f"{PASS},{PASS}", layers()).ops == rewrite(PASS, layers()).ops


def test_the_blocklist_spares_a_nodes_weights_and_result():
    result = rewrite(PASS + "{blocklist=conv,Relu}", layers())
    assert observed(result).keys() == {"m", "y"}
    assert "relu stays in float: Relu is blocklisted" in result.remarks
    with pytest.raises(PipelineError, match="Did you mean 'conv'"):
        rewrite(PASS + "{blocklist=convv}", layers())


def test_weights_stay_constant_in_an_old_model():
    text = "g (float[n, 3] x, float[3, 2] w) => (float[n, 2] y) { y = MatMul(x, w) }"
    result = rewrite(PASS, parse_proto(text, 9, 3, w=signed(3, 2)))
    assert observed(result)["w"] == "WeightObserver"
    result.assert_same_outputs(0, x=signed(2, 3))
