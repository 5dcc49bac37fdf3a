import numpy as np
import pytest

from passlens.core.support.errors import PipelineError
from support import ort_run, signed
from support.editing import declared
from support.rewriting import rewrite

MODEL = """g (float[n,4] x, float[n,2] side, bool p) => (float[n,2] y) {
    r = Relu(x)
    left, right = Split<axis=1>(r)
    scaled = Mul(left, w)
    sum = Add(scaled, right)
    both = Concat<axis=0>(sum, side)
    y = If(p) <
        then_branch = a () => (float[n,2] inner) { inner = Add(sum, side) },
        else_branch = b () => (float[n,2] other) { other = Neg(sum) } > }"""
W = np.float32([2, 3])


def extract(options):
    return rewrite(f"extract{{{options}}}", MODEL, w=W)


def test_a_middle_part_keeps_its_names_and_gets_types():
    result = extract("inputs=left outputs=scaled")
    assert result.ops == ["Mul"]
    assert declared(result.after.graph.input) == ["left FLOAT, nx2"]
    assert declared(result.after.graph.output) == ["scaled FLOAT, nx2"]
    left = signed(3, 2)
    np.testing.assert_array_equal(ort_run(result.after, {"left": left})["scaled"], left * W)


def test_outputs_alone_keep_the_inputs_that_they_read():
    graph = extract("outputs=right,r").after.graph
    assert [value.name for value in (*graph.input, *graph.output)] == ["x", "right", "r"]
    assert not graph.initializer


def test_inputs_alone_keep_the_outputs_and_reach_captures():
    result = extract("inputs=sum,side,p")
    assert result.ops == ["If"]
    inputs = {"sum": signed(3, 2), "side": signed(3, 2, seed=1), "p": np.array(True)}
    np.testing.assert_array_equal(
        ort_run(result.after, inputs)["y"], inputs["sum"] + inputs["side"]
    )


def test_one_result_of_a_node_that_stays_and_a_weight_become_inputs():
    result = extract("inputs=x,left,w outputs=sum")
    assert (result.ops, list(result.after.graph.initializer)) == (
        ["Relu", "Split", "Mul", "Add"],
        [],
    )
    x, left, w = signed(3, 4), signed(3, 2), signed(2)
    got = ort_run(result.after, {"x": x, "left": left, "w": w})["sum"]
    np.testing.assert_allclose(got, left * w + np.maximum(x, 0)[:, 2:], rtol=1e-6)


def test_a_size_that_is_a_formula_is_named_by_it():
    assert declared(extract("inputs=both outputs=both").after.graph.input) == ["both FLOAT, 2*nx2"]


def test_the_original_stage_is_untouched():
    graph = extract("inputs=x,left,w outputs=sum").run.original.model.graph
    assert (len(graph), graph.initializers["w"].const_value.name) == (6, "w")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("outputs=scaeld", "no tensor 'scaeld'. Did you mean 'scaled'"),
        ("outputs=inner", "in a subgraph"),
        ("inputs=left outputs=sum", "do not cut the graph.*'x'"),
        ("inputs=sum,p", "do not cut the graph.*'side'"),
    ],
)
def test_errors(options, message):
    with pytest.raises(PipelineError, match=message):
        extract(options)
