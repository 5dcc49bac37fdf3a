"""What skl2onnx writes: each export opens, runs as in onnxruntime, is bounded and is checked."""

import pytest

from passlens import core
from passlens.core.inputs import generate_inputs
from passlens.core.model import from_proto, to_proto
from support import assert_same_outputs, ort_run
from support.ml_nodes import as_tensors, assert_as_onnxruntime
from support.scikit import CASES, export


@pytest.mark.parametrize("name", CASES)
def test_an_export_runs_is_bounded_and_matches_when_optimised(name):
    proto, inputs = export(name)
    outputs = assert_as_onnxruntime(proto, inputs)
    model = from_proto(proto)
    assert_as_onnxruntime(proto, generate_inputs(model))

    bound = core.infer_bounds(model, core.Bounds(max_batch=8))
    unbounded = {tensor.lost_at for tensor in bound.tensors.values() if not tensor.is_bounded}
    if name.startswith("text"):
        assert unbounded == {"Tokenizer"}
    else:
        assert not unbounded and None not in (bound.peak_bytes, bound.flops)

    result = core.optimize(model)
    assert (result.check.verdict, result.errors) == ("match", [])
    optimised = to_proto(result.model)
    assert_same_outputs(as_tensors(ort_run(optimised, inputs)), as_tensors(outputs))
