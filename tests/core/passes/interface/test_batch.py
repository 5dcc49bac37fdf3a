"""make-dynamic and set-batch: their options and refusals, and whole models."""

import numpy as np
import onnx
import pytest

from passlens import core
from passlens.core.inputs import generate_inputs
from passlens.core.model import load_model, to_proto
from passlens.core.rewrite import notices
from passlens.core.support.errors import PipelineError
from passlens.core.timing.workload import inputs_like
from support import LIGHT_MODELS, ort_session, parse, parse_proto, real_model_path, signed
from support.faulty import run_passes
from support.rewriting import rewrite
from support.rows import assert_rows_match, check_baked_seed, check_pinned_seed

FLAT = """g (float[1,2,3] x) => (float[1,6] y) <float[1,2,3] r, int64[2] s = {1, 6}> {
    r = Relu(x)  [flat] y = Reshape(r, s) }"""
PAIR = """g (float[1,4] a, float[1,4] b, float[2,1,4] state, float[n] other) => (float[2,1,4] y) {
    s = Add(a, b)  y = Mul(s, state) }"""
MIXING = "g (float[1,4] x) => (float[1,4] y) { r = Relu(x)  [soft] y = Softmax<axis=0>(r) }"


def declared(values):
    shapes = {value.name: value.type.tensor_type.shape.dim for value in values}
    return {name: [d.dim_param or d.dim_value for d in dims] for name, dims in shapes.items()}


def test_the_axis_gets_its_symbol_in_every_declaration():
    result = rewrite("make-dynamic{axes=x[0]:batch}", FLAT)
    graph = result.after.graph
    assert declared([*graph.input, *graph.output]) == {"x": ["batch", 2, 3], "y": ["batch", 6]}
    assert declared(graph.value_info)["r"] == ["batch", 2, 3]
    assert result.ops == ["Relu", "Reshape"]
    (logged,) = result.run.log
    assert "x[0] from 1 to batch" in logged.sentence
    assert "flat" in logged.altered
    assert_rows_match(result.before, result.after, {"x": signed(3, 2, 3)}, {"x": 0})


def test_set_batch_leaves_every_size_fixed():
    result = rewrite("set-batch{size=4}", FLAT)
    graph = result.after.graph
    assert declared([*graph.input, *graph.output]) == {"x": [4, 2, 3], "y": [4, 6]}
    assert [4, 6] in [onnx.numpy_helper.to_array(each).tolist() for each in graph.initializer]
    assert_rows_match(result.before, result.after, {"x": signed(4, 2, 3)}, {"x": 0})


def test_set_batch_pins_a_dynamic_batch_and_leaves_an_equal_one():
    assert declared(rewrite("make-dynamic,set-batch{size=4}", FLAT).after.graph.output) == {
        "y": [4, 6]
    }
    assert "is 1 already" in rewrite("set-batch{size=1}", FLAT).remarks


@pytest.mark.parametrize(
    "passes",
    ["make-dynamic{axes=a[0]:b,b[-2]:b,state[1]:b}", "set-batch{size=3 axes=a[0],b[0],state[1]}"],
)
def test_several_inputs_share_the_rows(passes):
    result = rewrite(passes, PAIR)
    inputs = {"a": signed(3, 4), "b": signed(3, 4, seed=1), "state": signed(2, 3, 4)}
    axes = {"a": 0, "b": 0, "state": 1}
    assert_rows_match(result.before, result.after, inputs | {"other": signed(1)}, axes)


def test_an_input_that_is_left_out_is_warned_of_or_named():
    (warning,) = notices.warnings(rewrite("make-dynamic{axes=a[0]:batch}", PAIR).run)
    assert "the same 'b' and 'state'" in warning
    two = "g (float[2,4] a, float[2,4] b) => (float[2,4] y) { y = Add(a, b) }"
    assert "rows in 'b' too" in run_passes(two, "make-dynamic{axes=a[0]:batch}").rows[0].error


@pytest.mark.parametrize("name", ["input.1", "/model/in", "serving_default:0", "x[0]:y", "a b,c"])
def test_any_name_of_an_input_can_be_written(name):
    proto = parse_proto(FLAT)
    proto.graph.input[0].name = proto.graph.node[0].input[0] = name
    axes = f'["{name}[0]:my:n"]' if " " in name else f"{name}[0]:my:n"
    result = rewrite(f"make-dynamic{{axes={axes}}}", proto)
    assert declared(result.after.graph.input) == {name: ["my:n", 2, 3]}
    assert result.run.pipeline.new_symbols == ("my:n",)


def test_two_axes_get_a_symbol_each():
    text = """g (float[1,5,4] x) => (float[1,5,4] y) <int64[2] s = {5, 4}, int64[3] t = {1, 5, 4}> {
        f = Reshape(x, s)  m = MatMul(f, w)  y = Reshape(m, t) }"""
    for axes in ("x[0]:batch,x[1]:seq", "x[1]:seq,x[0]:batch"):
        result = core.optimize(parse(text, w=signed(4, 4)), f"make-dynamic{{axes={axes}}}")
        assert result.check.verdict == "match"
        assert str(result.model.graph.outputs[0].shape) == "[batch,seq,4]"
        (y,) = ort_session(result.model).run(None, {"x": signed(3, 7, 4)})
        np.testing.assert_allclose(y, signed(3, 7, 4) @ signed(4, 4), atol=1e-5)


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("make-dynamic{axes=stat[1]:b}", "no tensor input 'stat'. Did you mean 'state'"),
        ("make-dynamic{axes=a[2]:b}", r"rank 2, so no axis 2. Did you mean a\[1\]"),
        ("make-dynamic{axes=a[-3]:b}", r"Did you mean a\[0\]"),
        ("make-dynamic{axes=a[0]:n}", r"'n' is taken by other\[0\]. Did you mean 'n_2'"),
        ("make-dynamic{axes=a[0]:}", "no name for an axis. Did you mean 'batch'"),
        ("make-dynamic{axes=a[0]:4}", "no name for an axis"),
        ("make-dynamic{axes=other[0]:m}", "dynamic already, and is called 'n'"),
        ("make-dynamic{axes=state:b}", r"Write it as state\[0\]:batch"),
        ("make-dynamic{axes=a[0]:b,state[0]:b}", r"a\[0\] is 1 and state\[0\] is 2"),
        ("make-dynamic{axes=a[0]:b,a[0]:c}", r"names a\[0\] twice"),
        ("make-dynamic{axes=a[0]:b,a[1]:b}", "two axes"),
        ("set-batch{size=0}", "Try size=1"),
        ("set-batch{size=2 axes=a[5]}", r"Did you mean a\[1\]"),
    ],
)
def test_bad_input_gets_the_nearest_right_value(passes, message):
    with pytest.raises(PipelineError, match=message):
        run_passes(PAIR, passes)


@pytest.mark.parametrize("keep_stages", [True, False])
def test_a_refusal_names_the_node_and_undoes_the_whole_pass(keep_stages):
    text = MIXING.replace("axis=0", "axis=1")
    run = run_passes(text, "make-dynamic{axes=x[0]:batch,x[1]:width}", keep_stages=keep_stages)
    (row,) = run.rows
    assert row.error == "make-dynamic declined: along x[1], soft (Softmax) mixes the rows."
    assert [remark.node for remark in row.remarks] == ["soft"]
    assert to_proto(run.final.model) == to_proto(parse(text))


def test_a_shape_that_a_caller_may_override_must_be_fixed_first():
    text = "g (float[1,2,3] x, int64[2] s = {1, 6}) => (float[1,6] y) { y = Reshape(x, s) }"
    assert "may override 's', until fix-input" in run_passes(text, "make-dynamic").rows[0].error
    assert not rewrite("fix-input{name=s},make-dynamic", text).run.has_refusal


def test_a_bound_can_name_the_new_symbol():
    bounds = core.Bounds(named={"n": 8})
    result = core.optimize(parse(FLAT), "make-dynamic{axes=x[0]:n}", bounds=bounds)
    assert core.infer_bounds(result.model).tensors["y"].bytes == 8 * 6 * 4


def test_data_for_the_original_fills_the_new_batch():
    model, x = parse(FLAT), signed(1, 2, 3)
    passes = "rename{from=x to=image},set-batch{size=3},convert-fp16"
    result = core.optimize(model, passes, inputs={"x": x})
    assert (result.check.verdict, result.check.data) == ("lossy", "inputs")
    timed = inputs_like(result.model, {"x": x}, model)
    np.testing.assert_array_equal(timed["image"], np.concatenate([x] * 3))


@pytest.mark.parametrize("path", LIGHT_MODELS, ids=lambda path: path.stem)
def test_the_light_networks_follow(path):
    result = core.optimize(load_model(path), "make-dynamic", verify=False)
    assert result.errors == []
    assert str(result.model.graph.outputs[0].shape[0]) == "batch"
    onnx.checker.check_model(to_proto(result.model), full_check=True)


@pytest.mark.real_models
@pytest.mark.parametrize("path", LIGHT_MODELS, ids=lambda path: path.stem)
def test_the_light_networks_run_row_by_row(path):
    result = core.optimize(model := load_model(path), "make-dynamic")
    assert result.check.verdict == "match"
    name = result.model.graph.inputs[0].name
    assert_rows_match(model, result.model, {name: signed(3, 3, 224, 224)}, {name: 0})


@pytest.mark.real_models
@pytest.mark.parametrize("then", ["", ",default"])
@pytest.mark.parametrize("old", [1, 2])
@pytest.mark.parametrize(
    ("name", "sizes"),
    [("resnet50", "batch=N"), ("bert", "batch=N seq=9"), ("ocr_cls", "x[0]=N x[2]=48 x[3]=192")],
)
def test_real_models_run_row_by_row(name, sizes, old, then):
    pinning = f"set-input-types{{{sizes.replace('N', str(old))}}}{then}"
    pinned = core.optimize(load_model(real_model_path(name)), pinning, verify=False).model
    result = core.optimize(pinned, "make-dynamic")
    assert (result.errors, result.check.verdict) == ([], "match")
    inputs = generate_inputs(result.model, sizes={"batch": 3})
    assert_rows_match(pinned, result.model, inputs, dict.fromkeys(inputs, 0), old)


def test_random_graphs_are_declined_or_right():
    runs = [run for seed in range(60) for run in check_baked_seed(seed, with_check=seed < 15)]
    runs += [run for seed in range(3) for run in check_pinned_seed(seed)]
    assert len(runs) / 3 < sum(not run.has_refusal for run in runs) < len(runs)


@pytest.mark.real_models
def test_many_more_random_graphs():
    for seed in range(60, 2000):
        check_baked_seed(seed, with_check=True)
    for seed in range(3, 200):
        check_pinned_seed(seed, with_check=True)


def test_a_classifier_gives_a_map_for_each_row():
    text = """<ir_version: 10, opset_import: ["": 17, "ai.onnx.ml": 3]>
        g (float[1,2] x) => (int64[1] label, seq(map(int64, float)) maps) {
        s = ai.onnx.ml.Scaler<offset=[1.0, 2.0], scale=[0.5, 2.0]>(x)
        label, p = ai.onnx.ml.LinearClassifier<classlabels_ints=[0, 1],
            coefficients=[1.0, 2.0, -1.0, 0.5], intercepts=[0.0, 1.0]>(s)
        maps = ai.onnx.ml.ZipMap<classlabels_int64s=[0, 1]>(p) }"""
    result, x = core.optimize(parse(text), "make-dynamic"), signed(3, 2)
    assert (result.errors, result.check.verdict) == ([], "match")
    _, maps = ort_session(result.model).run(None, {"x": x})
    alone = [ort_session(parse(text)).run(None, {"x": row[None]})[1][0] for row in x]
    assert maps == [pytest.approx(each) for each in alone]
