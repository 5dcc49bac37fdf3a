import numpy as np
import onnx
import pytest

from passlens import core
from passlens.core.model import make_tensor, to_proto
from passlens.core.rewrite import Edit
from passlens.core.support.errors import PipelineError
from passlens.core.timing.workload import timed_inputs
from support import assert_same_outputs, ort_run, parse, real_model, signed
from support.editing import edited

MODEL = """g (float[n,4] x, int64 sr) => (float[n,4] y) {
    high = Constant<value = int64 {16000}>()
    is_high = Equal(sr, high)
    y = If(is_high) <
        then_branch = a () => (float[n,4] inner) { inner = Relu(x) },
        else_branch = b () => (float[n,4] other) { other = Neg(x) } > }"""


@pytest.mark.parametrize(("rate", "left"), [(16000, "Relu"), (8000, "Neg")])
def test_default_drops_the_branch_not_taken(rate, left):
    result = edited(f"fix-input{{name=sr value={rate}}},default", MODEL)
    assert result.ops == [left]
    x = signed(3, 4)
    expected = ort_run(result.before, {"x": x, "sr": np.array(rate)})
    assert_same_outputs(ort_run(result.after, {"x": x}), expected)


def test_the_check_gives_the_original_the_value_that_was_asked_for(monkeypatch):
    def another(edit, value, tensor, real=Edit.fix_input):
        real(edit, value, make_tensor(tensor.numpy() + 1))

    monkeypatch.setattr(Edit, "fix_input", another)
    edited("fix-input{name=sr value=16000}", MODEL, verdict="differs")


def test_the_value_wins_over_the_users_own():
    model, own = parse(MODEL), {"x": signed(7, 4), "sr": np.array(8000)}
    result = core.optimize(model, "fix-input{name=sr value=16000},default", inputs=own)
    assert (result.check.verdict, result.check.sizes[0]) == ("match", {"n": 7})
    for given in (own, None):
        assert timed_inputs(model, result.model, given, core.Bounds(max_batch=1))["sr"] == 16000


@pytest.mark.parametrize("opset", [8, 17])
def test_one_number_fills_a_shape_that_follows_the_other_inputs(opset):
    text = """g (float[n,s,2] extra, float[n,s,1] mask, float[s,n,1] x) => (float[n,s,2] y) {
        t = Transpose<perm=[1,0,2]>(x)  m = Mul(t, mask)  y = Add(m, extra) }"""
    passes = (
        "fix-input{name=extra value=3},rename{from=x to=z},fix-input{name=mask value=2},default"
    )
    result = edited(passes, text, opset=opset)
    assert "Its size follows mask[0] and mask[1]." in result.run.log[0].sentence
    x = signed(5, 4, 1)
    expected = (2 * x.swapaxes(0, 1) + 3).repeat(2, axis=2)
    np.testing.assert_array_equal(ort_run(result.after, {"z": x})["y"], expected)
    timed = timed_inputs(result.run.original.model, result.model, None, core.Bounds(2, 6))
    assert (timed["extra"].shape, timed["extra"].min()) == ((*timed["x"].shape[1::-1], 2), 3)


def identity(kind):
    return f"g ({kind} v, float[2] x) => ({kind} w, float[2] y) {{ w = Identity(v) y = Neg(x) }}"


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("float[3]", ".667,1,8e-1", np.float32([0.667, 1, 0.8])),
        ("float[2,2]", "0", np.zeros((2, 2))),
        ("int32[2,2]", "1,2,3,4", [[1, 2], [3, 4]]),
        ("int64[a,b]", "[[1,2,3]]", [[1, 2, 3]]),
        ("float16[1]", "-inf", [-np.inf]),
        ("bool", "True", True),
        ("string[1]", '"a, b"', ["a, b"]),
        ("string[2]", '["a","b"]', ["a", "b"]),
    ],
)
@pytest.mark.parametrize("ir_version", [3, 10])
def test_values(kind, value, expected, ir_version):
    passes = f"fix-input{{name=v value={value}}}"
    result = edited(passes, identity(kind), opset=8, ir_version=ir_version)
    np.testing.assert_array_equal(ort_run(result.after, {"x": signed(2)})["w"], expected)
    assert core.passes.Pipeline.parse(str(result.run.pipeline)) == result.run.pipeline


def test_a_default_is_frozen_or_replaced():
    text = "g (float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }"
    for value, expected in (("", [2, 3]), ("value=5", [5, 5])):
        after = edited(f"fix-input{{name=w {value}}}", text, w=np.float32([2, 3])).after
        assert [value.name for value in after.graph.input] == ["x"]
        assert ort_run(after, {"x": np.ones(2, np.float32)})["y"].tolist() == expected


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (MODEL, "name=SR value=1", "no input 'SR'. Did you mean 'sr'"),
        (MODEL, "name=sr value=0.5", "int64, which cannot hold 0.5"),
        (MODEL, "name=sr value=fast", "reads like 1"),
        (MODEL, "name=sr", "reads like 1"),
        (MODEL, "name=sr value=1,2", "must have rank 0"),
        (MODEL, "name=x value=0", r"No other input tells the size of x\[0\]"),
        (MODEL, "name=x value=[[1,2]]", "axis 1 must have size 4"),
        (
            "g (float[6] x, int64[2] s) => (float[a,b] y) { y = Reshape(x, s) }",
            "name=s value=4,2",
            "cannot set 's' to 4,2.*Reshape",
        ),
    ],
)
def test_errors(model, options, message):
    with pytest.raises(PipelineError, match=message):
        edited(f"fix-input{{{options}}}", model)


@pytest.mark.real_models
@pytest.mark.parametrize(("rate", "samples"), [(16000, 576), (8000, 288)])
def test_silero_loses_its_top_level_if(rate, samples):
    model = real_model("silero_vad")
    [top] = [node.name for node in model.graph if node.op_type == "If"]
    result = core.optimize(model, f"fix-input{{name=sr value={rate}}},default")
    assert result.check.verdict == "match", result.check.reason
    assert top not in [node.name for node in result.model.graph]
    onnx.checker.check_model(to_proto(result.model), full_check=True)
    inputs = {"input": signed(2, samples) / 4, "state": signed(2, 2, 128) / 4}
    expected = ort_run(model, inputs | {"sr": np.array(rate)})
    assert_same_outputs(ort_run(result.model, inputs), expected)
