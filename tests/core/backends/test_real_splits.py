import pytest

from passlens import core
from passlens.core.backends.execution import OffloadingPlan
from passlens.core.inputs import generate_inputs
from support import assert_same_outputs, ort_run, real_model, real_model_path

pytestmark = pytest.mark.real_models

CASES = [
    ("resnet50", "onnxruntime", "MaxPool,GlobalAveragePool", [{"batch": 2}, {"batch": 1}]),
    ("resnet50", "tvm", "MaxPool,GlobalAveragePool", [{"batch": 2}, {"batch": 1}]),
    (
        "minilm",
        "onnxruntime",
        "Softmax,Erf",
        [{"input_ids[0]": 2, "input_ids[1]": 32}, {"input_ids[0]": 1, "input_ids[1]": 9}],
    ),
]


@pytest.mark.parametrize(("name", "backend", "blocked", "sizes"), CASES)
def test_split_matches_unsplit_at_the_bound_and_below(name, backend, blocked, sizes):
    model, runs = real_model(name), []
    passes = f"partition{{backend={backend} blocklist={blocked}}}"
    cut = core.optimize(model, passes, verify=False, bounds=core.Bounds(2, 32)).model
    plan = OffloadingPlan(cut, on_group=runs.append)
    for each in sizes:
        inputs = generate_inputs(model, sizes=each)
        expected = ort_run(str(real_model_path(name)), inputs)
        assert_same_outputs(plan.run(inputs), expected)
    assert_same_outputs(ort_run(cut, inputs), expected)
    assert {run.ran_on for run in runs} == {backend}
    assert all(run.padded for run in runs[len(runs) // 2 :])
