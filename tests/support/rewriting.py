"""Running passes in tests, and holding the result to ONNX's checker and to onnxruntime."""

from dataclasses import dataclass

import onnx

from passlens.core.model import from_proto, to_proto
from passlens.core.rewrite import Pipeline, PipelineRun, Stage, run_pipeline
from support import assert_same_outputs, ort_run, parse_proto


@dataclass
class Rewritten:
    before: onnx.ModelProto
    after: onnx.ModelProto
    run: PipelineRun

    @property
    def model(self):
        return self.run.final.model

    @property
    def ops(self):
        """The main graph's operators in order, without Constant."""
        return [node.op_type for node in self.after.graph.node if node.op_type != "Constant"]

    @property
    def remarks(self):
        return " ".join(remark.sentence for row in self.run.rows for remark in row.remarks)

    def assert_same_outputs(self, tolerance=1e-4, **inputs):
        expected = ort_run(self.before, inputs)
        assert_same_outputs(ort_run(self.after, inputs), expected, tolerance)


def rewrite(passes, model, opset=17, ir_version=10, **weights):
    """Run a pipeline on ONNX text or a proto. No pass may fail, and the result must be valid."""
    before = parse_proto(model, opset, ir_version, **weights) if isinstance(model, str) else model
    run = run_pipeline(Stage(from_proto(before)), Pipeline.parse(passes))
    assert [row.error for row in run.rows if row.error] == []
    assert run.settled
    after = to_proto(run.final.model)
    onnx.checker.check_model(after, full_check=True)
    return Rewritten(before, after, run)
