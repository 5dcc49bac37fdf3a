import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from passlens import core
from passlens.app.cli.commands import commands
from passlens.core.backends import on_onnxruntime
from passlens.core.backends.base import find_backend
from passlens.core.backends.execution import FallbackWarning, OffloadingPlan
from passlens.core.backends.report import find_groups, measure
from passlens.core.inputs import generate_inputs
from passlens.core.model import from_proto, to_proto
from passlens.core.runtime import NodeError, Plan
from passlens.core.shapes import Bounds
from passlens.core.support.errors import InputError, LimitError, PipelineError
from passlens.core.workspace.examples import examples
from support import assert_same_outputs, ort_run, signed
from support.splitting import BOUNDS, split

DENSE = """g (float[batch,3] x) => (float[batch,2] y) {
    a = MatMul(x, w)  b = Relu(a)  [across] y = Softmax<axis=%d>(b) }"""
LOOKUP = "g (int64[batch] i) => (float[batch,2] y) { [look] a = Gather(w, i)  y = Neg(a) }"
W = signed(3, 2)
REAL = ["onnxruntime", "tvm"]


def dense(backend, axis=1, bounds=BOUNDS):
    return split(f"backend={backend} min-ops=1", DENSE % axis, bounds, w=W)


def runs_at(result, batches):
    runs = []
    plan = OffloadingPlan(result.model, on_group=runs.append)
    for batch in batches:
        inputs = {"x": signed(batch, 3)}
        assert_same_outputs(plan.run(inputs), ort_run(result.before, inputs))
    return runs


def example(name):
    return to_proto(examples()[name].stage.model)


@pytest.mark.parametrize("backend", REAL)
def test_a_group_is_compiled_once_at_its_bounds(backend):
    runs = runs_at(dense(backend), [2, 4, 1])
    assert [run.ran_on for run in runs] == [backend] * 3
    assert [bool(run.compile_seconds) for run in runs] == [True, False, False]
    assert [run.padded for run in runs] == [{"batch": (2, 4)}, {}, {"batch": (1, 4)}]


@pytest.mark.parametrize("backend", REAL)
def test_a_softmax_over_the_batch_is_compiled_for_each_real_size(backend):
    runs = runs_at(dense(backend, axis=0), [2, 3, 2])
    assert [(run.ran_on, run.padded) for run in runs] == [(backend, {})] * 3
    assert [bool(run.compile_seconds) for run in runs] == [True, True, False]


@pytest.mark.parametrize("backend", REAL)
def test_the_examples_on_each_backend(backend):
    options = f"backend={backend} min-ops=2 blocklist="
    runs = split(options + "MaxPool", example("convnet")).assert_runs_right(
        image=signed(3, 3, 32, 32)
    )
    assert len(runs) > 1
    text = split(options + "Softmax", example("transformer"))
    runs = text.assert_runs_right(tokens=np.arange(10).reshape(2, 5))
    assert all(run.ran_on == backend and run.padded["batch"] == (2, 4) for run in runs)


@pytest.mark.parametrize("backend", ["custom", *REAL])
def test_input_past_a_bound_is_an_error(backend):
    model = from_proto(dense(backend).after)
    with pytest.raises(InputError, match="'x', batch is 5, which is past the bound of 4"):
        core.run_model(model, {"x": signed(5, 3)})
    assert core.run_model(model, {"x": signed(5, 3)}, bounds=Bounds(5))["y"].shape == (5, 2)


def test_generated_inputs_stay_within_the_saved_bounds():
    assert core.run_model(dense("onnxruntime", bounds=Bounds(1)).model)["y"].shape == (1, 2)


def test_a_failure_to_compile_falls_back_and_says_so(monkeypatch):
    attempts = []

    def fail(model):
        attempts.append(model)
        raise RuntimeError("out of registers\nat line 7")

    monkeypatch.setattr(find_backend("onnxruntime"), "compile", fail)
    result = dense("onnxruntime")
    runs = runs_at(result, [2, 3])
    said = "Group_1 fell back from onnxruntime to NumPy: it failed to compile (out of registers)."
    assert ([str(run) for run in runs], len(attempts)) == ([said, said], 1)
    with pytest.warns(FallbackWarning, match="out of registers"):
        core.run_model(result.model)


def test_tvm_is_asked_again_about_what_a_file_puts_in_its_group():
    result = split("backend=onnxruntime", LOOKUP, w=W)
    result.after.graph.node[0].attribute[0].s = b"tvm"
    outputs, (run,) = result.offloaded({"i": np.int64([2, 0])})
    assert "failed to compile (at look, tvm does not check that its indices" in run.fallback
    np.testing.assert_array_equal(outputs["y"], -W[[2, 0]])
    assert "does not check" in split("backend=tvm min-ops=1", LOOKUP, w=W).remarks


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [(lambda y: y + 1, "on its first run, 'y' is off by 1"), (np.transpose, "it gave float32 2×4")],
)
def test_a_wrong_result_is_not_used(monkeypatch, spoil, reason):
    def wrongly(model):
        right = find_backend("onnxruntime").compile(model)
        return lambda inputs, seconds: list(map(spoil, right(inputs, seconds)))

    monkeypatch.setattr(find_backend("tvm"), "compile", wrongly)
    assert all(reason in run.fallback for run in runs_at(dense("tvm"), [2, 2]))


def test_tvm_gets_no_empty_tensor():
    (run,) = runs_at(dense("tvm"), [0])
    assert "is empty" in run.fallback


@pytest.mark.parametrize("lossy", ["fake-fp16", "quantize"])
def test_onnxruntime_keeps_the_rounding_of_lossy_passes(lossy):
    result = split("backend=onnxruntime", DENSE % 1, passes=lossy + ",partition{%s}", w=W)
    inputs = {"x": signed(3, 3)}
    outputs, (run,) = result.offloaded(inputs)
    assert run.ran_on == "onnxruntime"
    assert_same_outputs(outputs, Plan(result.model).run(inputs), 1e-6)
    assert np.abs(outputs["y"] - ort_run(result.before, inputs)["y"]).max() > 1e-5


def test_bad_input_is_blamed_on_its_node():
    with pytest.raises(NodeError, match="Node 'look'"):
        split("backend=onnxruntime", LOOKUP, w=W).offloaded({"i": np.int64([3])})


@pytest.mark.parametrize("backend", REAL)
def test_a_missing_extra_says_what_to_install(monkeypatch, backend):
    result = dense(backend)
    monkeypatch.setitem(sys.modules, backend, None)
    advice = {"onnxruntime": 'pip install "onnxruntime>=', "tvm": 'pip install "apache-tvm>='}[
        backend
    ]
    with pytest.raises(PipelineError) as error:
        dense(backend)
    assert advice in str(error.value)
    assert advice in result.offloaded({"x": signed(2, 3)})[1][0].fallback


def test_an_unknown_backend_in_a_file_runs_on_numpy():
    result = dense("custom")
    result.after.graph.node[0].attribute[0].s = b"os"
    assert "There is no backend 'os'" in result.offloaded({"x": signed(2, 3)})[1][0].fallback


def test_an_edited_body_is_proven_again():
    result = dense("onnxruntime")
    result.after.functions[0].node[-1].attribute[0].i = 0
    outputs, (run,) = result.offloaded({"x": signed(2, 3)})
    assert (run.ran_on, run.padded) == ("onnxruntime", {})
    assert_same_outputs(outputs, ort_run(result.after, {"x": signed(2, 3)}))


def test_a_formula_at_the_border_counts_as_one_size():
    text = "g (float[batch,3] x) => (float[?,3] y) { a = Concat<axis=0>(x, x)  y = Add(a, a) }"
    result = split("backend=onnxruntime ops=Add", text)
    assert result.assert_runs_right(x=signed(3, 3))[0].padded == {"2*batch": (6, 8)}


def test_inputs_that_are_not_as_inferred_are_not_padded():
    text = "g (float[batch,3] x) => (float[?,3] y) { [odd] a = Neg(x)  y = Add(a, x) }"
    runs, x = [], signed(2, 3)

    def shorten(event):
        if event.node.name == "odd":
            event.outputs[0] = event.outputs[0][:1]

    plan = OffloadingPlan(split("backend=onnxruntime ops=Add", text).model, on_group=runs.append)
    assert_same_outputs(plan.run({"x": x}, hook=shorten), {"y": x - x[:1]})
    assert (runs[0].ran_on, runs[0].padded) == ("onnxruntime", {})


@pytest.mark.parametrize("stored", ['{"max_batch": 1000000000000}', "{}", "mangled"])
def test_saved_bounds_that_are_huge_or_missing_mean_the_real_size(stored):
    result = dense("onnxruntime")
    result.after.metadata_props[0].value = stored
    (run,) = result.assert_runs_right(x=signed(2, 3))
    assert (run.ran_on, run.padded) == ("onnxruntime", {})


def test_the_limits_hold_on_a_backend(monkeypatch):
    text = """g (float[2] x) => (float[2] y) <int64 n = {4000000000000000000}, bool yes = {1}> {
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] u) {
            d = Identity(c)  u = Neg(v) }> }"""
    with pytest.raises(LimitError, match="time limit"):
        Plan(split("backend=onnxruntime", text).model).run({"x": signed(2)}, seconds=0.3)
    text = """g (float[9000,1] x, float[9000] z) => (float y) {
        a = Add(x, z)  y = ReduceMax<keepdims=0>(a) }"""
    monkeypatch.setenv("PASSLENS_RUN_BYTES", "1000000")
    with pytest.raises(LimitError, match="memory limit"):
        split("backend=onnxruntime", text).offloaded({"x": signed(9000, 1), "z": signed(9000)})


def test_the_report_of_a_group():
    result = split("blocklist=Softmax", DENSE % 1, w=W)
    (group,) = find_groups(core.infer_bounds(result.model))
    assert (group.operators, group.flops) == ({"MatMul": 1, "Relu": 1}, 2 * 4 * 3 * 2 + 4 * 2)
    assert [group.bytes_of(v) for v in (group.inputs, group.weights, group.outputs)] == [48, 24, 32]
    alone = onnx.load_from_string(group.export())
    onnx.checker.check_model(alone, full_check=True)
    assert_same_outputs(ort_run(alone, {"x": signed(7, 3)}), {"b": np.maximum(signed(7, 3) @ W, 0)})


def test_groups_that_hold_functions_export_and_measure():
    passes = "raise-embedding-bag,freeze-quant-params,partition{%s}"
    result = split("backend=onnxruntime blocklist=join", example("recommender"), passes=passes)
    for group in find_groups(core.infer_bounds(result.model)):
        onnx.checker.check_model(onnx.load_from_string(group.export()), full_check=True)
    inputs = generate_inputs(result.model, bounds=BOUNDS)
    measured = measure(result.model, inputs, BOUNDS, lambda share: None)
    assert [run.ran_on for run in measured.groups.values()] == ["onnxruntime"] * 2
    assert [difference.matches for difference in measured.differences] == [True]


def test_the_command_line(tmp_path):
    saved, passes = str(tmp_path / "cut.onnx"), "partition{backend=onnxruntime blocklist=MaxPool}"

    def command(*words):
        return CliRunner().invoke(commands, words, catch_exceptions=False)

    assert "give --max-batch N" in command("run", "example:convnet", "--passes", passes).stderr
    words = ["optimize", "example:convnet", "-o", saved, "--passes", passes, "--max-batch", "3"]
    assert json.loads(command(*words, "--json").stdout)["check"]["verdict"] == "match"
    assert "Group_2 ran on onnxruntime" in (printed := command("run", saved).stdout)
    assert "padding batch from 2 to 3" in printed


def test_the_extras_are_imported_only_when_used():
    script = (
        "import sys; from passlens import core;"
        "from passlens.core.workspace.examples import examples;"
        "model = examples()['convnet'].stage.model;"
        "core.run_model(core.optimize(model, 'partition', bounds=core.Bounds(2)).model);"
        "assert not {'tvm', 'onnxruntime'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("is_cut_elsewhere", [False, True])
@pytest.mark.parametrize(
    ("call", "x", "w", "expected"),
    [
        ("MatMulInteger(x, w)", np.uint8(255), np.int8(127), 64 * 255 * 127),
        ("ConvInteger(x, w)", np.int8(127), np.uint8(255), 64 * 255 * 127),
        ("QLinearMatMul(x, one, u0, w, one, s0, step, u0)", np.uint8(255), np.int8(127), 127),
        ("QLinearConv(x, one, u0, w, one, s0, step, u0)", np.uint8(255), np.int8(127), 127),
    ],
)
def test_integer_products_are_exact_on_any_processor(
    call, x, w, expected, is_cut_elsewhere, monkeypatch
):
    shapes = ([1, 64, 3, 3], [4, 64, 1, 1]) if "Conv" in call else ([3, 64], [64, 4])
    result_type = ("uint8" if call.startswith("Q") else "int32") + str(["?"] * len(shapes[0]))
    text = f"g ({x.dtype}{shapes[0]} x) => ({result_type} y) {{ y = {call} }}".replace("'", "")
    scales = {"one": np.float32(1), "step": np.float32(64 * 255)}
    weights = {"w": np.full(shapes[1], w), "u0": np.uint8(0), "s0": np.int8(0), **scales}
    with monkeypatch.context() as patch:
        if is_cut_elsewhere:
            patch.setattr(on_onnxruntime, "saturates", lambda: False)
        result = split("backend=onnxruntime", text, **weights)
    outputs, _ = result.offloaded({"x": np.full(shapes[0], x)})
    assert (outputs["y"] == expected).all()
