import numpy as np
import pytest

from passlens.core.model import count_operators
from passlens.core.rewrite import PassData, Pipeline, Stage, run_pipeline
from passlens.core.support.errors import PasslensError
from support import parse, real_model, signed

MODEL = """g (float[batch,seq] x, float[batch,?] z, float[k] w) => (float[batch,total] y) {
    y = Concat<axis=1>(x, z) }"""
EXAMPLES = {"x": signed(2, 3), "z": signed(2, 4)}


def pinned(options="", examples=None, text=MODEL, **weights):
    model = parse(text, **weights or {"w": signed(3)})
    pipeline = Pipeline.parse(f"set-input-types{{{options}}}")
    run = run_pipeline(Stage(model), pipeline, data=PassData(examples))
    assert run.rows[0].error is None
    graph = run.final.model.graph
    return {value.name: str(value.shape) for value in (*graph.inputs, *graph.outputs)}


def test_by_symbol():
    assert pinned("batch=2 seq=3") == {"x": "[2,3]", "z": "[2,None]", "w": "[k]", "y": "[2,total]"}


def test_by_axis_pins_all_that_share_its_symbol():
    assert pinned("x[0]=2 x[-1]=3 z[1]=4") == {"x": "[2,3]", "z": "[2,4]", "w": "[k]", "y": "[2,7]"}


def test_complete_examples_leave_weights_alone():
    wanted = {"x": "[2,3]", "z": "[2,4]", "w": "[k]", "y": "[2,7]"}
    assert pinned("complete", EXAMPLES | {"w": signed(5)}) == wanted


def test_examples_may_give_one_name_two_lengths():
    text = "g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"
    found = pinned("complete", {"a": signed(3), "b": signed(1)}, text)
    assert found == {"a": "[3]", "b": "[1]", "y": "[3]"}


def test_otherwise_an_example_gives_only_the_rank():
    text = "g (float[] x, float[n] z) => (float[] y) { y = Relu(x) }"
    found = pinned("", {"x": signed(2, 3), "z": signed(4)}, text)
    assert found == {"x": "[None,None]", "z": "[n]", "y": "[None,None]"}


def test_sequences_and_optionals():
    text = """g (seq(float[]) s, optional(float[n]) o, optional(float[m]) absent) => (float[] y) {
        y = ConcatFromSequence<axis=0>(s) }"""
    found = pinned("complete", {"s": [signed(2, 3), signed(4, 3)], "o": signed(5)}, text)
    assert (found["s"], found["o"], found["absent"]) == ("[None,3]", "[5]", "[m]")


@pytest.mark.parametrize(
    ("options", "examples", "message"),
    [
        ("bach=1", None, "Did you mean 'batch'.*batch, seq"),
        ("x[2]=1", None, "'x' has rank 2"),
        ("batch=1 z[0]=2", None, "axis 0 of 'x' is 1"),
        ("complete", None, "needs example inputs"),
        ("complete batch=5", EXAMPLES, "axis 0 of 'x' is 2"),
        ("", {"x": signed(2, 3)}, "input 'z'"),
        ("", EXAMPLES | {"z": signed(2)}, "'z'.*rank 2"),
        ("", EXAMPLES | {"z": np.ones((2, 4), np.int64)}, "'z' must be float32"),
        ("complete", EXAMPLES | {"z": signed(3, 4)}, r"x\[0\] and z\[0\] .* not 2 and 3"),
    ],
)
def test_errors(options, examples, message):
    with pytest.raises(PasslensError, match=message):
        pinned(options, examples)


def test_a_size_that_the_model_cannot_take():
    text = "g (float[2,n] x) => (float[2,3] y) { [product] y = MatMul(x, w) }"
    with pytest.raises(PasslensError, match="product needs"):
        pinned("n=5", text=text, w=signed(4, 3))


@pytest.mark.real_models
def test_minilm_loses_its_shape_arithmetic():
    pipeline = Pipeline.parse("set-input-types{batch_size=1 sequence_length=128},default")
    final = run_pipeline(Stage(real_model("minilm")), pipeline).final.model
    assert "Shape" not in count_operators(final)
    assert list(final.graph.outputs[0].shape) == [1, 128, 384]
