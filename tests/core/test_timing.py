import json
import platform
from itertools import pairwise

import numpy as np
import pytest

from passlens import core
from passlens.core.inputs import input_sets
from passlens.core.support.errors import InputError, RunError
from passlens.core.timing import comparison
from passlens.core.timing.profile import profile_model
from passlens.core.timing.race import race, ratio_of
from passlens.core.timing.workload import inputs_at_bounds, inputs_like
from passlens.core.workspace.examples import examples
from support import parse, signed


def example(name):
    return examples()[name].stage.model


def verdicts(factor, scatter, twin=1.0):
    """On made-up times with a long tail, as a busy machine gives."""
    times = 1 + scatter * np.random.default_rng(0).exponential(size=(200, 3, 30))
    return [ratio_of(old, factor * new, twin * same).verdict for old, new, same in times]


@pytest.mark.parametrize("scatter", [0.01, 0.1, 1])
def test_equal_times_are_the_same_however_busy_the_machine(scatter):
    assert verdicts(1, scatter).count("same") >= 196


def test_a_difference_beyond_the_noise_is_named():
    assert set(verdicts(1.25, 0.05)) == {"slower"}
    assert set(verdicts(0.8, 0.05)) == {"faster"}


def test_what_two_sessions_of_one_model_differ_by_is_noise():
    assert set(verdicts(1.1, 0.01, twin=1.1)) == {"same"}


def test_every_runner_takes_every_place():
    calls = []
    samples = race([lambda n=n: calls.append(n) for n in range(3)], 0.5)
    turns = [n for n, last in zip(calls, [None, *calls], strict=False) if n != last]
    assert len({len(each) for each in samples}) == 1
    assert len(set(pairwise(turns))) == 6


def test_inputs_are_at_the_bounds_and_within_the_model():
    inputs = inputs_at_bounds(example("transformer"), core.Bounds(3, 600))
    assert inputs["tokens"].shape == (3, 512)
    step = inputs_at_bounds(example("decoder"), core.Bounds(1, 100))
    shapes = [step[name].shape for name in ("input_ids", "attention_mask", "past_0_key")]
    assert shapes == [(1, 1), (1, 101), (1, 2, 100, 8)]


def test_another_model_gets_the_inputs_that_it_shares():
    model = parse("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }")
    assert inputs_like(model, {"a": signed(5)}, model)["b"].shape == (5,)
    with pytest.raises(InputError, match="same inputs"):
        inputs_like(model, {"x": signed(5)}, model)


def test_the_check_pads_on_both_sides():
    model = parse(
        """g (float[b,s] x, bool[b,s] mask) => (float[b,s] y) { y = Where(mask, x, x) }"""
    )
    for subject, name in ((model, "mask"), (example("decoder"), "attention_mask")):
        rows = [row for case in input_sets(subject) for row in case.inputs[name]]
        assert {(0, 1), (1, 0)} <= {(int(row[0]), int(row[-1])) for row in rows}


@pytest.mark.parametrize("runtime", ["onnxruntime", "numpy"])
def test_a_timing_says_where_and_at_which_sizes(runtime, monkeypatch):
    monkeypatch.setattr(comparison, "has_onnxruntime", lambda: runtime != "numpy")
    model = example("convnet")
    timing = comparison.compare_times(model, model, {"image": signed(2, 3, 32, 32)}, seconds=0.1)
    fields = json.loads(json.dumps(timing.to_json()))
    assert (fields["runtime"], fields["shapes"]) == (runtime, {"image": [2, 3, 32, 32]})
    assert fields["before_ms"] > 0 and fields["after_ms"] > 0
    assert runtime in str(timing).lower() and "image 2×3×32×32" in str(timing)


def test_a_fused_kernel_is_traced_back_to_its_nodes():
    model = example("convnet")
    flops = core.infer_bounds(model, core.Bounds(1)).node_flops
    profile = profile_model(model, {"image": signed(1, 3, 32, 32)}, flops)
    operators = {node.name: node.op_type for node in model.graph}
    fused = [[operators[name] for name in kernel.nodes] for kernel in profile.kernels]
    assert ["Conv", "BatchNormalization", "Relu"] in fused
    owned = [name for kernel in profile.kernels for name in kernel.nodes]
    assert len(owned) == len(set(owned))
    assert sum(profile.seconds.values()) == pytest.approx(profile.total_seconds)


def test_a_refusal_names_the_node():
    model = parse("g (double[1] x) => (double[1] y) { [odd] y = Atanh(x) }")
    with pytest.raises(RunError, match=r"onnxruntime cannot run the model before: .*'odd'"):
        core.time_model(model, model)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only there does this division trap")
def test_a_crash_names_the_node():
    model = parse("g (int32[1] a, int32[1] b) => (int32[1] y) { [bad] q = Div(a, b) y = Abs(q) }")
    inputs = {"a": np.int32([-(2**31)]), "b": np.int32([-1])}
    with pytest.raises(RunError, match=r"crashed .* node 'bad' \(Div\)"):
        core.time_model(model, model, inputs=inputs)
