"""Partitioning models in tests, and running them on their backends."""

import onnx

from passlens.core.backends.execution import OffloadingPlan
from passlens.core.model import from_proto, to_proto
from passlens.core.rewrite import PassData, Pipeline, Stage, run_pipeline
from passlens.core.shapes import Bounds
from support import assert_same_outputs, ort_run, parse_proto
from support.rewriting import Rewritten

BOUNDS = Bounds(4, 6)


class Split(Rewritten):
    @property
    def groups(self):
        """The operators of each group, without Constant."""
        bodies = [f for f in self.after.functions if f.name.startswith("Group_")]
        return [[n.op_type for n in f.node if n.op_type != "Constant"] for f in bodies]

    def offloaded(self, inputs):
        """The outputs of the saved and reopened model, and how each group ran."""
        runs = []
        return OffloadingPlan(from_proto(self.after), on_group=runs.append).run(inputs), runs

    def assert_runs_right(self, tolerance=1e-4, **inputs):
        """On its backends and in plain onnxruntime. Gives the groups' runs."""
        self.assert_same_outputs(tolerance, **inputs)
        outputs, runs = self.offloaded(inputs)
        assert_same_outputs(outputs, ort_run(self.before, inputs), tolerance)
        assert [run.fallback for run in runs if run.fallback] == []
        return runs


def split(options, model, bounds=BOUNDS, opset=17, passes="partition{%s}", **weights):
    """Partition ONNX text or a proto. The pass must not fail, and the result must be valid."""
    before = parse_proto(model, opset, **weights) if isinstance(model, str) else model
    pipeline = Pipeline.parse(passes % options)
    run = run_pipeline(Stage(from_proto(before)), pipeline, data=PassData(bounds=bounds))
    assert [row.error for row in run.rows if row.error] == []
    after = to_proto(run.final.model)
    onnx.checker.check_model(after)
    return Split(before, after, run)
