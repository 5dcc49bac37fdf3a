import json
import sys

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnxruntime.tools.mobile_helpers import usability_checker

from passlens import core
from passlens.app.cli.commands import commands
from passlens.core.backends.base import find_backend
from passlens.core.backends.caveats import Subject, holds
from passlens.core.backends.operator_tables import OperatorTable, shipped_table
from passlens.core.backends.predictions import predictions
from passlens.core.model import to_proto
from passlens.core.shapes import infer_shapes
from passlens.core.support.errors import PipelineError
from passlens.core.workspace.examples import examples
from support import parse, parse_proto, signed
from support.splitting import split

INPUTS = """float[1,2,4,4] x, float[1,2,4] line, float[2,2,1,1] k, float[4,4] m, float[2] v,
    int64[2] i, int32[2] j, int64 at, float s, float[1,1,1,1,2,2] deep"""
WEIGHTS = {
    "w": signed(2, 2, 1, 1),
    "w1": signed(2, 2, 1),
    "c": signed(4, 4),
    "slope": signed(2, 1, 1),
    "row": signed(4),
    "scale": np.float32(0.1),
    "scales": np.float32([1, 1, 2, 2]),
    "one": np.int64([1]),
    "two": np.int64([2]),
    "around": np.int64([0, 0, 1, 1] * 2),
    "channels": np.int64([0, 1, 0, 0] * 2),
    "crop": np.int64([0, 0, -1, 0] * 2),
}
RESIZE = 'Resize<coordinate_transformation_mode="%s", nearest_mode="floor">(x, , scales)'
# A backend, a node that it takes, a like one that it refuses, and words of the reason.
CASES = [
    ("nnapi", "Relu(x)", "Erf(x)", "Erf is not in nnapi's table"),
    ("nnapi", "Conv(x, w)", "Conv(line, w1)", "Only 2D Conv"),
    ("nnapi", "Conv(x, w)", "Conv(x, k)", "Weights and bias should be constant"),
    ("nnapi", "Gather(m, j)", "Gather(m, i)", "constant if not int32"),
    ("nnapi", "Gemm<transB=1>(m, m)", "Gemm(m, m)", "transB should be 1"),
    ("nnapi", "QuantizeLinear(x, scale)", "QuantizeLinear(x, s)", "quantization scales"),
    ("nnapi", "Pad(x, around)", "Pad(x, crop)", "non-negative"),
    ("nnapi", "Pad(x, around)", 'Pad<mode="edge">(x, around)', "constant mode"),
    ("coreml", "Conv(line, w1)", "Conv(x, w, v)", "Bias if provided"),
    ("coreml", "ArgMax(x)", "Relu(deep)", "at most 5 axes"),
    ("coreml", "Pow(x, s)", "Pow(x, at)", "fp32"),
    ("coreml", "Slice(m, one, two)", "Slice(m, i, i)", "constant initializers"),
    ("coreml", "ConvTranspose(x, w)", "ConvTranspose<output_shape=[4,4]>(x, w)", "output_shape"),
    ("coreml", "ConvTranspose(x, w)", 'ConvTranspose<auto_pad="SAME_UPPER">(x, w)', "SAME_UPPER"),
    ("coreml-nn", "MatMul(m, c)", "MatMul(c, m)", "Input B should be constant"),
    ("coreml-nn", "Gather(m, i)", "Gather(m, at)", "scalar"),
    ("coreml-nn", "Pad(x, around)", "Pad(x, channels)", "last two dim"),
    ("coreml-nn", "PRelu(x, slope)", "PRelu(x, row)", "[C, 1, 1]"),
    ("coreml-nn", "Shape(x)", "Shape<start=1>(x)", "start with non-default"),
    ("coreml-nn", "Slice(m, one, two)", "Slice(m, two, one)", "Empty slice"),
    ("coreml-nn", RESIZE % "asymmetric", RESIZE % "half_pixel", "asymmetric"),
]
CNN = """g (float[n,2,h,4] x) => (float[n,2,h,4] y) {
    [conv] a = Conv(x, w)  [norm] b = BatchNormalization(a, g, g, g, g)  [odd] c = Tan(b)
    y = Relu(c) }"""


def subject_of(call):
    model = parse(f"g ({INPUTS}) => (y) {{ y = {call} }}", **WEIGHTS)
    return Subject(model.graph[0], 17, infer_shapes(model))


def cnn():
    return parse(CNN, w=WEIGHTS["w"], g=np.float32([1, 2]))


@pytest.mark.parametrize(("name", "taken", "refused", "words"), CASES)
def test_the_tables_and_their_caveats_are_applied(name, taken, refused, words):
    good, bad = subject_of(taken), subject_of(refused)
    assert find_backend(name).refusal(good.node, 17, good.shapes) is None
    assert words in find_backend(name).refusal(bad.node, 17, bad.shapes)


def test_a_caveat_in_other_words_is_not_guessed_at():
    conv = subject_of("Conv(x, k)")
    assert holds("Weights should be constant", conv) is False
    assert holds("Weights should be constant on Tuesdays", conv) is None
    assert holds("Filters should be constant", conv) is None


def test_a_table_is_read_with_its_slips():
    table = OperatorTable("|Operator|Note|\n|--|--|\n|ai.onnx.Argmax|`a` is 1. B.<br/>See [c](d).|")
    assert table.caveats(subject_of("ArgMax(x)").node) == ["a is 1", "B", "See c"]
    assert len(table) == 1
    with pytest.raises(PipelineError, match="has no table"):
        shipped_table("absent.md")


def test_what_cannot_be_checked_is_an_assumption():
    text = "g (float[1,2,4,4] x) => (int32[1,2,8,8] y) { a = Resize(x, , k)  y = Cast<to=6>(a) }"
    (prediction,) = predictions(split("backend=coreml", text, k=WEIGHTS["scales"]).run)
    typed, resized = prediction.assumptions
    assert (typed, resized.partition('"')[0]) == ("Cast can give int32", "Resize meets ")


def test_following_the_remedies_leaves_only_what_no_step_can_help():
    passes = "set-input-types{h=4},partition{backend=coreml}"
    for step, left in [("set-input-types{h=4 n=1}", 4), ("default", 2)]:
        result = core.optimize(cnn(), passes, verify=False)
        assert sum(predictions(result._run)[0].refusals.values()) == left
        passes = result.unlocks[0].pipeline
        assert step in passes
    result = core.optimize(cnn(), passes)
    assert predictions(result._run)[0].refusals == {"Tan is not in coreml's table": 1}
    assert (result.unlocks, result.check.verdict) == ([], "match")


def test_a_call_is_judged_once_it_is_inlined():
    text = """<ir_version: 10, opset_import: ["": 17, "local": 1]>
    g (float[2] x) => (float[2] y) { y = local.F(x) }
    <domain: "local", opset_import: ["": 17]> F (i) => (o) { o = Relu(i) }"""
    (unlock,) = core.optimize(parse(text), "partition{backend=nnapi}", verify=False).unlocks
    assert unlock.step == "inline-functions"
    assert split(unlock.pipeline, text, passes="%s").groups == [["Relu"]]


def test_ops_narrows_a_table_and_cannot_widen_it():
    text = "g (float[2] x) => (float[2] y) { a = Tan(x)  b = Relu(a)  y = Neg(b) }"
    assert split("backend=nnapi ops=Tan,Relu", text).groups == [["Relu"]]


def test_the_commands_call_it_a_prediction_and_run_it_on_numpy(tmp_path, monkeypatch):
    source, cut = str(tmp_path / "m.onnx"), str(tmp_path / "cut.onnx")
    onnx.save(parse_proto("g (float[2] x) => (float[2] y) { a = Relu(x)  y = Tan(a) }"), source)
    words = ["optimize", source, "-o", cut, "--passes", "partition{backend=nnapi}"]
    text = CliRunner().invoke(commands, words).output
    assert "Predicted for nnapi: 1 of 2 operators, in 1 group." in text
    assert "1 left: Tan is not in nnapi's table." in text
    summary = json.loads(CliRunner().invoke(commands, [*words, "--json"]).stdout)
    assert [(each["backend"], each["taken"]) for each in summary["predictions"]] == [("nnapi", 1)]
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    ran = CliRunner().invoke(commands, ["run", cut]).output
    assert "Group_1, predicted for nnapi, ran on NumPy" in ran


def test_it_agrees_with_onnxruntimes_checker_where_no_caveat_applies():
    model = examples()["convnet"].stage.model
    fixed = core.optimize(model, "set-input-types{batch=1},default", verify=False).model
    proto = onnx.shape_inference.infer_shapes(to_proto(fixed))
    theirs = usability_checker.check_nnapi_partitions(proto, require_fixed_input_sizes=True)
    (ours,) = predictions(core.optimize(fixed, "partition{backend=nnapi}", verify=False)._run)
    assert (ours.taken, ours.groups) == (theirs.num_supported_nodes, theirs.num_partitions)
    assert ours.taken > 0
