"""ONNX's Backend interface, and its node suite."""

import re
import warnings

import numpy as np
import onnx
import pytest

from passlens.core.runtime import backend, fallback
from passlens.core.support.errors import InputError, RunError
from support import parse_proto
from support.conformance import check_case, node_cases

PASSED_BY_ONNX_REFERENCE = 2196  # in onnx 1.24
PASSED_WITHOUT_ONNX_REFERENCE = 2136

KNOWN_FAILURES = {
    r"test_bernoulli.*": "It expects particular random numbers.",
    r"test_logsoftmax_small_log_probability_.*_expanded.*": (
        "ONNX's own expansion computes log(1 + tiny), which rounds to 0. The operator passes."
    ),
    r"test_attention_4d_causal_fp16_expanded": (
        "Two of 192 values are one float16 step off, since our operators sum in float32."
    ),
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "It counts places beyond the pads in the divisor. We do not, and nor does onnxruntime."
    ),
}


@pytest.fixture(scope="module")
def outcomes():
    """The error of each case that fails, and the cases that hand a node to `onnx.reference`."""
    failures, handed_over = {}, set()
    call = fallback.Reference.__call__

    def noting_call(self, *inputs):
        handed_over.add(name)
        return call(self, *inputs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fallback.Reference, "__call__", noting_call)
        for name, case in node_cases().items():
            try:
                with warnings.catch_warnings(action="error"):
                    check_case(case, backend.run_model)
            except Exception as error:
                failures[name] = error
    return failures, handed_over


def test_only_the_known_cases_fail(outcomes):
    failures, _ = outcomes
    known = {n for n in node_cases() if any(re.fullmatch(p, n) for p in KNOWN_FAILURES)}
    assert {name: error for name, error in failures.items() if name not in known} == {}
    # They run, and differ only in their values.
    assert all(isinstance(error, AssertionError) for error in failures.values())


def test_passes_as_many_cases_as_onnx_reference(outcomes):
    failures, handed_over = outcomes
    passed = node_cases().keys() - failures.keys()
    print(f"{len(passed)} of {len(node_cases())} pass, {len(passed - handed_over)} on our own")
    assert len(passed) >= PASSED_BY_ONNX_REFERENCE
    assert len(passed - handed_over) >= PASSED_WITHOUT_ONNX_REFERENCE


MODEL = parse_proto("g (float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }")
A, B = np.float32([5, 7]), np.float32([1, 2])


@pytest.mark.parametrize("inputs", [[A, B], {"b": B, "a": A}])
def test_inputs_go_by_position_or_by_name(inputs):
    outputs = backend.prepare(MODEL).run(inputs)
    assert outputs[0].tolist() == outputs["y"].tolist() == [4, 5]


def test_runs_a_lone_node():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["y"])
    assert backend.run_node(node, [A, B])[0].tolist() == [4, 5]


def test_refuses_a_wrong_count_or_device():
    with pytest.raises(InputError, match="takes 2 inputs, not 1"):
        backend.prepare(MODEL).run(A)
    assert backend.supports_device("CPU")
    with pytest.raises(RunError, match="CUDA"):
        backend.prepare(MODEL, "CUDA")
