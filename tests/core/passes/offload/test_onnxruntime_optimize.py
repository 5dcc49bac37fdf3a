import sys

import numpy as np
import onnx
import pytest

from passlens import core
from passlens.core.backends import optimizer, worker
from passlens.core.backends.worker import CrashError
from passlens.core.model import all_nodes, count_operators, from_proto, to_proto
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from passlens.core.rewrite.log import ancestry
from passlens.core.support.errors import PipelineError
from support import assert_same_outputs, ort_run, parse, parse_proto, real_model, signed
from support.rewriting import Rewritten

LAYERS = """g (float[n,2,4,4] x) => (float[n,2,4,4] y) {
    [conv1] a = Conv(x, w)  [relu1] b = Relu(a)
    [conv2] c = Conv(b, v)  [relu2] d = Relu(c)
    [left] y = Softmax(d) }"""
WEIGHTS = {"w": signed(2, 2, 1, 1), "v": signed(2, 2, 1, 1, seed=1)}
X = signed(3, 2, 4, 4)


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """Starting a process takes a second, so most tests call onnxruntime in their own."""
    made = []

    def call(function, *arguments, progress):
        made.append(function)
        return function(*arguments)

    monkeypatch.setattr(optimizer, "call_in_worker", call)
    return made


def optimised(text, options="", opset=17, inputs=None, **weights):
    """The model after each rewrite must give the original's outputs."""
    before = parse_proto(text, opset, **weights)
    pipeline = Pipeline.parse(f"onnxruntime-optimize{{{options}}}")
    run = run_pipeline(Stage(from_proto(before)), pipeline)
    (step,) = run.steps
    assert step.report.error is None
    inputs = inputs or {"x": X}
    for count in range(1, len(run.log) + 1):
        partial = to_proto(step.replay(count).model)
        assert_same_outputs(ort_run(partial, inputs), ort_run(before, inputs))
    return Rewritten(before, to_proto(run.final.model), run)


def sentences(result):
    return [rewrite.sentence for rewrite in result.run.log]


def test_each_fusion_is_a_rewrite_and_the_rest_is_left(calls):
    result = optimised(LAYERS, **WEIGHTS)
    assert sentences(result) == ["onnxruntime fused Conv, Relu into FusedConv."] * 2
    first, _, last = result.model.graph
    assert sorted(ancestry(first.name, result.run.log)[1]) == ["conv1", "relu1"]
    assert (last.name, dict(last.attributes)) == ("left", {})
    assert set(result.model.opset_imports) == {"", "com.microsoft"}
    original = result.run.original.model.graph.initializers["w"]
    assert first.inputs[1].const_value is original.const_value
    assert len(calls) == 1, "stepping must not run onnxruntime again"


def test_the_basic_level_emits_no_operator_of_its_own():
    assert sentences(optimised(LAYERS, "level=basic", **WEIGHTS)) == []


def test_one_fusion_can_be_switched_off():
    result = optimised(LAYERS, "skip=relu1", **WEIGHTS)
    assert result.ops == ["Conv", "Relu", "FusedConv", "Softmax"]


def test_folding_removing_and_merging():
    result = optimised(
        """g (float[n,2,4,4] x) => (float[n,2,4,4] y) {
        k = Constant<value=float {2.0}>()  root = Sqrt(k)  [scale] a = Mul(x, root)
        b = Identity(a)  [sin] c = Sin(b)  d = Cos(c)  e = Cos(c)  [join] y = Max(d, e) }""",
        "level=basic",
    )
    assert sentences(result) == [
        "onnxruntime replaced Sqrt by a constant.",
        "onnxruntime removed Identity, which sin can do without.",
        "onnxruntime removed Cos, which join can do without.",
    ]
    assert result.ops == ["Mul", "Sin", "Cos", "Max"]


def test_a_tensor_whose_readers_all_change_is_not_lost_in_between():
    """Whichever Neg stays, one of the two Identities is its only reader."""
    result = optimised(
        """g (float[n,2,4,4] x) => (float[n,2,4,4] y, float[n,2,4,4] z) {
        a = Neg(x)  b = Neg(x)  c = Identity(a)  d = Identity(b)  y = Sin(c)  z = Cos(d) }"""
    )
    assert sorted(result.ops) == ["Cos", "Neg", "Sin"]


def test_it_reaches_into_branches_and_functions():
    result = optimised(
        """<ir_version: 10, opset_import: ["": 17, "local": 1]>
        g (float[n,2,4,4] x, bool c) => (float[n,2,4,4] y) {
            [choose] y = If(c) <
                then_branch = t () => (float[n,2,4,4] p) { p = local.Layer(x, w) },
                else_branch = e () => (float[n,2,4,4] q) { [flip] q = Neg(x) }> }
        <domain: "local", opset_import: ["": 17]>
        Layer (i, k) => (o) { a = Conv(i, k)  o = Relu(a) }""",
        inputs={"x": X, "c": np.array(True)},
        w=WEIGHTS["w"],
    )
    assert count_operators(result.model) == {"If": 1, "com.microsoft.FusedConv": 1, "Neg": 1}
    assert {"choose", "flip"} < {node.name for node in all_nodes(result.model)}


def test_a_branch_that_it_inlines_brings_its_own_subgraphs():
    result = optimised(
        """g (float[n,2,4,4] x, bool c) => (float[n,2,4,4] y) {
        yes = Constant<value=bool {1}>()  s = Sin(x)
        y = If(yes) <else_branch = e () => (float[n,2,4,4] q) { q = Neg(s) },
            then_branch = t () => (float[n,2,4,4] p) { a = Cos(s)  p = If(c) <
                then_branch = tt () => (float[n,2,4,4] u) { u = Add(a, s) },
                else_branch = te () => (float[n,2,4,4] v) { v = Abs(a) }> }> }""",
        inputs={"x": X, "c": np.array(True)},
    )
    assert result.ops == ["Sin", "Cos", "If"]


def test_its_layer_normalization_may_stand_in_an_opset_that_has_none():
    result = optimised(
        """g (float[n,2,4,4] x) => (float[n,2,4,4] y) {
        m = ReduceMean<axes=[-1]>(x)  d = Sub(x, m)  p = Pow(d, two)
        v = ReduceMean<axes=[-1]>(p)  e = Add(v, tiny)  s = Sqrt(e)  r = Div(d, s)
        t = Mul(r, gain)  y = Add(t, bias) }""",
        opset=11,
        two=np.float32(2),
        tiny=np.float32(1e-5),
        gain=signed(4),
        bias=signed(4, seed=1),
    )
    assert result.ops == ["LayerNormalization"]


def test_a_file_with_external_weights_is_optimised_in_a_child_and_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(optimizer, "call_in_worker", worker.call_in_worker)
    proto = parse_proto(LAYERS, **WEIGHTS)
    proto.metadata_props.add(key="author", value="someone")
    interface = [str(value) for value in (*proto.graph.input, *proto.graph.output)]
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    result = core.optimize(core.load_model(tmp_path / "m.onnx"), "onnxruntime-optimize")
    assert (result.check.verdict, len(result.model.graph)) == ("match", 3)
    assert result.model.metadata_props == {"author": "someone"}
    after = to_proto(result.model).graph
    assert [str(value) for value in (*after.input, *after.output)] == interface


def test_a_refusal_names_the_node_even_if_the_file_does_not():
    model = parse("g (bfloat16[2] x) => (bfloat16[2] y) { a = Identity(x)  y = Det(a) }")
    with pytest.raises(PipelineError, match=r"onnxruntime refuses the Det 'Det_1': .*\w"):
        core.optimize(model, "onnxruntime-optimize")


def test_a_crash_is_traced_to_its_node(monkeypatch):
    optimise = optimizer._optimise

    def crashing(source, level):
        if "conv2" in {node.name for node in onnx.load(source).graph.node}:
            raise CrashError("onnxruntime crashed.")
        assert optimise(source, level) is None

    monkeypatch.setattr(optimizer, "_optimise", crashing)
    with pytest.raises(PipelineError, match=r"crashed\. .* node 'conv2' \(Conv\)"):
        core.optimize(parse(LAYERS, **WEIGHTS), "onnxruntime-optimize")


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(PipelineError, match='pip install "onnxruntime>='):
        core.optimize(parse(LAYERS, **WEIGHTS), "onnxruntime-optimize")


@pytest.mark.real_models
@pytest.mark.parametrize("name", ["minilm", "ocr_cls", "silero_vad"])
def test_a_real_model_ends_with_the_operators_that_onnxruntime_chose(name):
    model = real_model(name)
    result = core.optimize(model, "onnxruntime-optimize")
    assert (result.errors, result.check.verdict) == ([], "match")
    theirs = optimizer.optimised_by_onnxruntime(model, "extended", lambda share: None)
    assert count_operators(result.model) == count_operators(theirs)
