"""A program written against 0.1.0. It runs in a copy of this folder."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from passlens import core
from passlens.core import passes
from passlens.core.passes.families.recommender_operators import definition
from passlens.core.runtime import backend

model = core.load_model("models/convnet.onnx", None, mapped=False)
inputs = dict(np.load("models/convnet.npz"))
assert isinstance(model, ir.Model)

result = core.optimize(
    model,
    "default,fuse-activation",
    verify=True,
    tolerance=1e-4,
    inputs=inputs,
    calibration=(),
    bounds=core.Bounds(max_batch=8),
    report=Path("report.html"),
    title="My review",
)
assert isinstance(result, core.Optimized)
assert (result.check.verdict, result.errors) == ("match", [])
assert result.check.reason and result.check.to_json()["fault"] is None
assert "My review" in Path("report.html").read_text(encoding="utf-8")
assert len(model.graph) == 21 > len(result.model.graph)
folded = next(each for each in result.rewrites if each.pass_name == "fuse-conv-bn")
assert isinstance(folded, passes.Rewrite) and folded.node == "bn1" and "bn1" in folded.removed
assert folded.sentence and folded.rule and folded.formula and folded.assumes_nonempty == ()
assert set(folded.touched) == {*folded.removed, *folded.added, *folded.altered}
remark = result.remarks[0]
assert isinstance(remark, passes.Remark) and not remark.is_warning
assert remark.sentence and remark.node and remark.rule and remark.pass_name
assert core.optimize(model, verify=False).check.verdict == "not checked"
wrong = core.optimize(model, 'rewrite-rule{rule="Sigmoid(%x) => Tanh(%x)"}').check
assert (wrong.verdict, wrong.to_json()["fault"]["node"]) == ("differs", "gate")

core.save_model(result.model, "small.onnx")
onnx.checker.check_model("small.onnx")
small = core.load_model(path=Path("small.onnx"), weights_dir=".", mapped=True)

bounds = core.Bounds(8, 512, (("batch", 4),), "")
assert (bounds.max_batch, bounds.max_seq, bounds.hints) == (8, 512, "")
bound = core.infer_bounds(model, bounds)
assert bound.peak_bytes > 0 and bound.flops > 0 and "scores" in bound.tensors
batch = bound.to_json()["tensors"]["scores"]["dims"][0]
assert (batch["expr"], batch["exact"], batch["max"]) == ("batch", True, 4)

scores = core.run_model(model, inputs)["scores"]
by_position = core.run_model(small, [inputs["image"]], bounds=None, on_group=print)
np.testing.assert_allclose(by_position["scores"], scores, atol=1e-5)
assert core.run_model(model)["scores"].shape[1:] == scores.shape[1:]

matches = core.query_model(model, "Relu(BatchNormalization(%x, *))")
assert [list(match.nodes) for match in matches] == [["bn1", "relu1"], ["bn2", "relu2"]]
assert matches[0].bindings == {"x": "c1"}

diff = core.diff_models(model, small)
assert len(diff.removed) > len(diff.added) and len(diff.changed) >= 0 and not diff.is_empty
assert diff.to_json()["groups"] and core.diff_models(model, model).is_empty

core.render(small, "diff.svg", before=model, bounds=bounds, collapse=False, theme="dark")
assert "<svg" in Path("diff.svg").read_text(encoding="utf-8")

try:
    core.load_model("absent.onnx")
except core.PasslensError as error:
    assert "absent.onnx" in str(error)
else:
    raise AssertionError("an absent model opened")

# ONNX's Backend interface.
proto = onnx.load("models/convnet.onnx")
assert backend.supports_device("CPU") and backend.is_compatible(proto)
np.testing.assert_allclose(backend.prepare(proto).run(inputs)["scores"], scores, atol=1e-6)
np.testing.assert_allclose(backend.run_model(proto, [inputs["image"]])[0], scores, atol=1e-6)
negate = onnx.helper.make_node("Neg", ["x"], ["y"])
assert backend.run_node(negate, [np.float32([2])], opset_version=17)[0] == -2

# A recommender operator in a model of one's own.
bags = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["": 17, "passlens": 1]> '
    "g (float[3,1] t, int64[3] i, int64[2] n) => (float[2,1] y) "
    "{ y = passlens.SparseLengthsSum(t, i, n) }"
)
bags.functions.append(definition("SparseLengthsSum", opset=17))
feeds = [np.float32([[1], [2], [4]]), np.int64([0, 2, 1]), np.int64([2, 1])]
assert backend.prepare(bags).run(feeds)[0].tolist() == [[5], [2]]

# The names of `passlens.core.passes`.
assert issubclass(passes.all_passes()["fuse-conv-bn"], passes.Pass)
pipeline = passes.Pipeline.parse("fuse-conv-bn{skip=bn1}")
assert str(pipeline) == "fuse-conv-bn{skip=bn1}"
run = passes.run_pipeline(passes.Stage(model), pipeline, data=passes.PassData())
(row,), (step,) = run.rows, run.steps
assert isinstance(run, passes.PipelineRun) and run.settled and run.original.model is model
assert isinstance(row, passes.PassRow) and row.pass_.name == "fuse-conv-bn" and not row.error
assert isinstance(step, passes.Step) and isinstance(step.report, passes.Report)
assert run.log == row.rewrites == list(step.report.rewrites)
assert len(run.final.model.graph) == 21 + row.operator_delta.total() == len(step.after.model.graph)
