import numpy as np
import onnx
import onnxruntime
import pytest

from passlens import core
from passlens.core.inputs import generate_inputs
from passlens.core.model import constant_array, from_proto, to_bytes, to_proto
from passlens.core.rewrite import Pipeline, run_pipeline
from passlens.core.runtime import Plan
from passlens.core.support.errors import InputError, PipelineError
from passlens.core.workspace.examples import examples
from support import ort_run, parse_proto, real_model, signed
from support.precision import calibration_files, floats, images, layers, lower, run_both, snr

RELU = "g (float[n] x) => (float[n] y) { y = Relu(x) }"


def stored(result, node, index):
    """The integers, scale and zero point behind one of a node's inputs, and their axis."""
    (reader,) = (n for n in result.model.graph if n.name == node)
    maker = reader.inputs[index].producer()
    assert maker.op_type == "DequantizeLinear"
    return *map(constant_array, maker.inputs), maker.attributes.get_int("axis")


def assert_close(result, least, **inputs):
    """In our runtime, in onnxruntime, and with onnxruntime's integer kernels."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # exact without VNNI too
    session = onnxruntime.InferenceSession(result.after.SerializeToString(), options)
    expected = ort_run(result.before, inputs)
    fused = dict(zip(expected, session.run(None, inputs), strict=True))
    for outputs in (*run_both(result.after, **inputs), fused):
        for name, wanted in expected.items():
            assert snr(wanted, outputs[name]) > least


def test_the_worked_values():
    result = lower("quantize", parse_proto(RELU), [{"x": floats(-5)}, {"x": floats(122.5)}])
    first = result.model.graph[0]
    assert [constant_array(value).item() for value in first.inputs[1:]] == [0.5, 10]
    steps = onnx.helper.make_tensor_value_info(first.outputs[0].name, onnx.TensorProto.UINT8, None)
    result.after.graph.output.append(steps)
    for outputs in run_both(result.after, x=floats(0.25, 0.75, -9, 500)):
        assert outputs[steps.name].tolist() == [10, 12, 0, 255]


def test_the_form_of_a_quantized_model():
    result = lower("quantize", layers(), images())
    assert not result.after.functions
    assert [entry.domain for entry in result.after.opset_import] == [""]
    _, x_scale, x_zero, _ = stored(result, "conv", 0)
    w, w_scale, w_zero, axis = stored(result, "conv", 1)
    bias, bias_scale, *_ = stored(result, "conv", 2)
    assert (x_zero.dtype, w.dtype, bias.dtype, axis) == (np.uint8, np.int8, np.int32, 0)
    assert np.abs(w).max((1, 2, 3)).tolist() == [127] * 4
    assert not w_zero.any()
    np.testing.assert_array_equal(bias_scale, x_scale * w_scale)
    assert stored(result, "dense", 1)[3] == 1
    assert stored(result, "shift", 1)[0].dtype == np.int32
    assert stored(result, "dense", 0)[1:3] == stored(result, "pool", 0)[1:3]
    assert_close(result, 30, **images()[0])


def test_a_reduced_range_is_safe_in_integer_kernels_on_any_processor():
    text = "g (float[n, 64] x) => (float[n, 4] y) { [dense] y = MatMul(x, w) }"
    x = np.ones((3, 64), np.float32)
    model = parse_proto(text, w=np.ones((64, 4), np.float32))
    result = lower("quantize{reduce-range}", model, [{"x": x}])
    assert (stored(result, "dense", 1)[0] == 64).all()
    (y,) = onnxruntime.InferenceSession(result.after.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(y, 64, rtol=1e-2)


def test_observers_that_are_there_are_used():
    alone = lower("quantize{blocklist=dense}", layers(), images())
    for passes in (
        "insert-observers{blocklist=dense},quantize",
        "insert-observers,quantize{blocklist=dense}",
    ):
        result = lower(passes, layers(), images())
        assert "m" in result.model.graph.initializers
        assert "w" not in result.model.graph.initializers
        assert_close(result, 30, **images()[0])
    assert "m" in alone.model.graph.initializers


def test_quantizing_twice_changes_nothing():
    assert not lower("quantize,quantize", layers(), images()).run.rows[1].rewrites


def test_a_skipped_rewrite_leaves_no_observer():
    first = lower("quantize", layers(), images())
    node = next(r.node for r in first.run.log if r.rule == "quantize-activation")
    result = lower(f"quantize{{skip={node}}}", layers(), images())
    assert result.ops.count("QuantizeLinear") == first.ops.count("QuantizeLinear") - 1
    assert_close(result, 30, **images()[0])


def test_each_rewrite_leaves_a_model_that_runs():
    (step,) = lower("quantize", layers(), images(1)).run.steps
    wanted = ort_run(layers(), images()[0])["y"]
    for count in range(1, len(step.report.rewrites)):
        assert np.allclose(ort_run(step.replay(count).model, images()[0])["y"], wanted, atol=3)


@pytest.mark.parametrize("opset", [7, 11])
def test_an_old_opset_is_raised_and_that_is_said(opset):
    result = lower("quantize", layers(opset=opset), images())
    assert result.after.opset_import[0].version == 13
    assert "per-channel scales need opset 13" in result.remarks
    assert_close(result, 30, **images()[0])


def test_without_data_it_warns():
    result = core.optimize(from_proto(layers()), "quantize")
    assert ["mean little" in r.sentence for r in result.remarks if r.is_warning] == [True]
    assert result.check.verdict == "lossy"


def test_the_check_uses_the_calibration_data(tmp_path):
    files = calibration_files(tmp_path, [{"x": 1000 * signed(7)}] * 3)
    check = core.optimize(from_proto(parse_proto(RELU)), "quantize", calibration=files).check
    assert (check.verdict, check.sizes) == ("lossy", ({"n": 7},) * 3)
    assert check.largest_error < 0.02  # generated inputs, near 1, would all round to 0


def test_a_percentile_ignores_an_outlier():
    x = np.append(np.linspace(0, 1, 9999, dtype=np.float32), np.float32(1e6))
    result = lower("quantize{method=percentile percentile=99.9}", parse_proto(RELU), [{"x": x}])
    assert constant_array(result.model.graph[0].inputs[1]) == pytest.approx(1 / 255, rel=0.01)
    with pytest.raises(PipelineError, match="at most 100"):
        lower("quantize{percentile=101}", parse_proto(RELU))


@pytest.mark.parametrize("level", [0, 3, -3, 1e-42, 3e38])
def test_a_constant_tensor_gets_a_usable_scale(level):
    text = "g (float[n] x) => (float[n] y) { y = Mul(x, one) }"
    x = floats(level, level)
    result = lower("quantize", parse_proto(text, one=np.float32(1)), [{"x": x}])
    for outputs in run_both(result.after, x=x):
        np.testing.assert_allclose(outputs["y"], x, rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("size", [0, 1e-9, 1e-40])
def test_a_dead_channel_keeps_its_bias(size):
    w = signed(4, 3, 3, 3) * floats(size, 1, 1, 1)[:, None, None, None]
    result = lower("quantize", layers(w=w, b=floats(9, 1, 2, 3)), images())
    bias, scale, *_ = stored(result, "conv", 2)
    np.testing.assert_allclose(bias * scale, [9, 1, 2, 3], atol=1e-2)
    assert_close(result, 30, **images()[0])


@pytest.mark.parametrize(
    ("node", "x", "w", "b", "axis"),
    [
        ("ConvTranspose<group=2>(x, w, b)", (2, 4, 5), (4, 3, 2), (6,), 1),
        ("Conv<group=4>(x, w, b)", (2, 4, 5), (4, 1, 2), (4,), 0),
        ("Gemm<transB=1>(x, w, b)", (6, 4), (3, 4), (3,), 0),
        ("Gemm<alpha=0.5, beta=2.0>(x, w, b)", (6, 4), (4, 3), (3,), 1),
        ("Gemm(x, w, b)", (3, 4), (4, 3), (3, 1), 1),
        ("Gemm(x, w, b)", (6, 4), (4, 3), (), 1),
        ("MatMul(x, w)", (2, 6, 4), (2, 4, 3), (), None),
        ("MatMul(x, w)", (6, 4), (4,), (), None),
        ("MatMul(w, x)", (4, 6), (3, 4), (), None),
    ],
)
def test_each_product_has_its_channel_axis(node, x, w, b, axis):
    rank = 1 if w == (4,) else len(x)
    sizes = ", ".join(map(str, x)), ", ".join("?" * rank)
    text = f"g (float[{sizes[0]}] x) => (float[{sizes[1]}] y) {{ [n] y = {node} }}"
    result = lower("quantize", parse_proto(text, w=signed(*w), b=signed(*b)), [{"x": signed(*x)}])
    assert stored(result, "n", int(not node.startswith("MatMul(w")))[3] == axis
    assert_close(result, 30, x=signed(*x))


def test_a_table_that_is_also_a_transposed_weight():
    text = """g (int64[n] ids) => (float[n, 50] y) {
        [lookup] e = Gather(table, ids)  t = Transpose(table)  [head] y = MatMul(e, t) }"""
    ids = np.arange(50)
    result = lower("quantize", parse_proto(text, table=signed(50, 8)), [{"ids": ids}])
    assert [stored(result, *use)[0].dtype for use in (("lookup", 0), ("head", 1))] == [np.int8] * 2
    assert "table" not in result.model.graph.initializers
    assert_close(result, 30, ids=ids)


def test_fused_functions_are_opened_and_the_blocklist_follows():
    result = lower("fuse-activation,quantize", layers(), images())
    assert "w" not in result.model.graph.initializers
    assert_close(result, 30, **images()[0])
    spared = lower("fuse-activation,quantize{blocklist=Conv}", layers(), images())
    assert "w" in spared.model.graph.initializers


def test_a_branch_that_never_ran_stays_float():
    text = """g (float[n] x, bool c) => (float[n] y) {
        y = If(c) <then_branch = t () => (float[n] a) { a = Relu(x) },
                   else_branch = e () => (float[n] b) { b = Mul(x, x) }> }"""
    result = lower("quantize", parse_proto(text), [{"x": signed(99), "c": np.array(True)}])
    assert "no calibration batch gave 'b" in result.remarks
    for c in (True, False):
        assert_close(result, 30, x=signed(99), c=np.array(c))


@pytest.mark.parametrize("level", [-1e4, -3.4e38])
def test_a_mask_survives_calibration_without_padding(level):
    text = """g (float[n, 6] x, float[n, 6] keep) => (float[n, 6] y) {
        scores = MatMul(x, w)  hide = Sub(one, keep)  mask = Mul(hide, level)
        masked = Add(scores, mask)  y = Softmax(masked) }"""
    proto = parse_proto(text, w=signed(6, 6) / 3, one=np.float32(1), level=np.float32(level))
    x, keep = signed(9, 6), np.ones((9, 6), np.float32)
    result = lower("quantize", proto, [{"x": x, "keep": keep}])
    assert "attention mask" in result.remarks
    assert_close(result, 30, x=x, keep=keep * (np.arange(6) < 3))


def test_an_epsilon_still_guards_its_division():
    text = "g (float[n] x) => (float[n] y) { a = Abs(x) b = Add(a, eps) r = Sqrt(b) y = Div(x, r) }"
    x = floats(0, 1e-3, 100)
    result = lower("quantize", parse_proto(text, eps=np.float32(1e-6)), [{"x": x}])
    result.assert_same_outputs(0, x=x)


@pytest.mark.parametrize("passes", ["quantize", "fake-fp16", "convert-fp16"])
def test_sizes_that_are_computed_in_float_stay_exact(passes):
    text = """g (float[n] x) => (float[m] y) {
        s = Shape(x)  f = Cast<to=1>(s)  more = Mul(f, three)  size = Cast<to=7>(more)
        y = ConstantOfShape(size) }"""
    result = lower(passes, parse_proto(text, three=np.float32(3)), [{"x": signed(4)}])
    assert ort_run(result.after, {"x": signed(2049)})["y"].shape == (6147,)


def test_an_operator_that_cannot_run_is_named():
    text = '<ir_version: 8, opset_import: ["": 17, "my": 1]>' + RELU.replace(
        "y =", "z = my.Op(x) y ="
    )
    with pytest.raises(InputError, match=r"Calibration has to run the model.*my\.Op"):
        lower("quantize", parse_proto(text), [{"x": floats(1)}])


@pytest.mark.real_models
@pytest.mark.parametrize(
    ("name", "passes", "share", "least"),
    [
        ("resnet50", "default,quantize", 0.3, 15),
        ("minilm", "quantize", 0.3, 3),
        ("minilm", "convert-fp16", 0.51, 45),
    ],
)
def test_real_models_shrink_and_run(name, passes, share, least):
    model = real_model(name)
    result = core.optimize(model, passes, verify=False).model
    assert len(to_bytes(result)) < share * len(to_bytes(model))
    onnx.checker.check_model(to_proto(result), full_check=True)
    inputs = generate_inputs(model)
    (wanted,) = ort_run(model, inputs).values()
    for outputs in (ort_run(result, inputs), Plan(result).run(inputs)):
        assert snr(wanted, *outputs.values()) > least


@pytest.mark.parametrize("passes", ["quantize", "fake-fp16{accumulate}", "convert-fp16"])
def test_the_result_is_the_same_with_and_without_stages(passes):
    original, pipeline = examples()["transformer"].stage, Pipeline.parse(f"default,{passes}")
    untouched = to_bytes(original.model)
    runs = (run_pipeline(original, pipeline, keep_stages=keep) for keep in (True, False))
    assert len({to_bytes(run.final.model) for run in runs}) == 1
    assert to_bytes(original.model) == untouched
