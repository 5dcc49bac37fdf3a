"""What the Precision view measures: errors by node, the worst node, and the table of precisions."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from passlens import core
from passlens.app.cli.commands import commands
from passlens.core.inputs import Samples, generate_inputs
from passlens.core.model import count_operators, from_proto, weight_bytes
from passlens.core.passes.precision.worst import worst_entries
from passlens.core.quantization.budget import worth_sparing
from passlens.core.quantization.lowered import find_lowered
from passlens.core.quantization.noise import measure_noise
from passlens.core.rewrite import PassData, Pipeline, run_pipeline
from passlens.core.support.cache import Cache
from passlens.core.support.errors import RunError
from passlens.core.timing import comparison, tradeoffs
from passlens.core.workspace.examples import examples
from support import parse_proto, signed
from support.precision import lower, snr

TWO_PRODUCTS = """g (float[n, 4, 32] x) => (float[n, 4, 32] y) {
    [first] h = MatMul(x, a)
    [bend] t = Tanh(h)
    [second] y = MatMul(t, b) }"""


def with_outliers(seed):
    x = signed(8, 4, 32, seed=seed)
    x[..., 3] *= 200
    return {"x": x}


def two_products(passes):
    a = signed(32, 32, seed=1) / 8
    a[3] /= 200
    proto = parse_proto(TWO_PRODUCTS, 17, a=a, b=signed(32, 32, seed=2))
    return lower(passes, proto, [with_outliers(0)]).run


def transformer(passes, cache, progress=lambda task, share: None):
    stage = examples()["transformer"].stage
    batches = [generate_inputs(stage.model, seed=seed) for seed in range(4)]
    samples = Samples.of_arrays(stage.model, batches, "batches")
    data = PassData(calibration=samples, key="batches", progress=progress)
    return run_pipeline(stage, Pipeline.parse(passes), data=data, cache=cache)


@pytest.mark.parametrize("name", ["quantize", "quantize-dynamic", "quantize-weights"])
def test_each_product_gets_its_own_error_even_when_smoothed(name):
    run = two_products(name)
    lowered = find_lowered(run)
    assert ("Mul" in count_operators(lowered.exact.model)) == (name != "quantize-weights")
    report = lowered.measure(run.data, lambda share: None)
    assert {each.node for each in report.ranked() if each.own.error} == {"first", "second"}
    assert lowered.can_spare() == {"first", "bend", "second"}
    # With the first product in float, all of the output's error is the second's own.
    spared = two_products(f"{name}{{blocklist=first}}")
    outputs = [core.run_model(s.model, with_outliers(0))["y"] for s in (run.original, spared.final)]
    assert report.results["y"].own.decibels == pytest.approx(snr(*outputs), abs=0.1)


def test_padding_does_not_count_as_error():
    run = two_products("quantize")
    x, mask = with_outliers(0)["x"], np.tile([True, True, True, False], (8, 1))
    x[~mask] *= 50  # far beyond the calibrated range
    models = run.original.model, run.final.model

    def decibels(mask):
        batch = run.data.calibration[0]._replace(inputs={"x": x}, mask=mask)
        return measure_noise(*models, [batch], half=False).results["y"].accumulated.decibels

    expected = snr(*(core.run_model(model, {"x": x})["y"][mask] for model in models))
    assert decibels(mask) == pytest.approx(expected, abs=0.01)
    assert decibels(None) < expected - 1


def test_the_worst_node_is_the_one_that_harms_the_output_until_none_is_left():
    def worst(passes):
        run = two_products(passes)
        return list(worst_entries(run.steps[0], run.data.calibration, lambda *_: None))

    # Unsmoothed, the outliers leave the first product few steps for its other inputs.
    assert worst("quantize-dynamic{smooth=false}") == ["first"]
    assert worst("quantize-dynamic{blocklist=first}") == ["second"]
    assert worst("quantize-dynamic{blocklist=MatMul}") == []


def test_a_node_whose_error_cancels_that_of_another_is_not_spared():
    def lowered(spared):
        errors = {"up": 0.2, "down": -0.2, "slight": 0.01}
        shift = sum(error for name, error in errors.items() if name not in spared)
        text = "g (float[4, 8] x) => (float[4, 8] y) { y = Add(x, shift) }"
        return from_proto(parse_proto(text, 17, shift=np.float32([shift])))

    exact = lowered(names := ["up", "down", "slight"])
    samples = Samples.of_arrays(exact, [{"x": signed(4, 8)}], "x")
    assert worth_sparing(exact, names, lowered, samples, lambda *_: None, {}) == ["slight"]


def test_a_search_that_was_stopped_goes_on_where_it_was():
    class Stop(BaseException):
        pass

    def stop_at_the_fourth(task, share):
        if "harm, 4 of" in task:
            raise Stop

    passes, cache, tasks = "default,quantize-weights{min-cosine=0.998}", Cache(), []
    with pytest.raises(Stop):
        transformer(passes, cache, stop_at_the_fourth)
    resumed = transformer(passes, cache, lambda task, share: tasks.append(task))
    assert "harm, 4 of" in next(task for task in tasks if "harm" in task)
    assert resumed.steps[-1].kept == transformer(passes, None).steps[-1].kept


def test_the_table_has_each_form_and_step_and_keeps_a_refused_one(monkeypatch):
    def timed(before, after, *_):
        if any(node.op_type == "MatMulInteger" for node in after.graph):
            raise RunError("onnxruntime cannot run it.")
        return SimpleNamespace(after_ms=8.0, ratio=weight_bytes(after) / weight_bytes(before))

    monkeypatch.setattr(tradeoffs, "compare_times", timed)
    run = transformer("default,quantize-weights{min-cosine=0.998}", cache := Cache())
    inputs, choices = run.data.calibration[0].inputs, tradeoffs.choices_for(run)
    tables = list(tradeoffs.measure_tradeoffs(run, choices, inputs, cache))
    assert [len(table.points) for table in tables] == list(range(1, len(choices) + 1))
    exact, half, _, dynamic, packed, chosen, *steps = tables[-1].points
    assert (exact.passes, chosen.passes) == ("default", str(run.pipeline))
    assert exact.cosine == pytest.approx(1)
    assert half.cosine > chosen.cosine > packed.cosine
    assert half.ms == pytest.approx(4, rel=0.02)
    assert dynamic.ms is None and dynamic.cosine > 0.99 and "cannot run" in dynamic.note
    assert steps and all("blocklist=" in step.passes for step in steps)
    assert weight_bytes(transformer(steps[0].passes, cache).final.model) == steps[0].weight_bytes


def test_the_command_line_times_every_precision(monkeypatch):
    real = comparison.compare_times

    def briefly(before, after, inputs, threads, *_):
        return real(before, after, inputs, 1, seconds=0.01)

    monkeypatch.setattr(comparison, "call_in_worker", lambda call, *given, **_: call(*given))
    monkeypatch.setattr(comparison, "compare_times", briefly)
    monkeypatch.setattr(tradeoffs, "compare_times", briefly)
    monkeypatch.setattr(tradeoffs, "LOWERING_PASSES", {"quantize-dynamic": "Dynamic int8"})
    words = ["time", "example:transformer", "--precisions", "--max-seq", "16", "--json"]
    table = json.loads(CliRunner().invoke(commands, words).stdout)["precisions"]
    exact, dynamic = table["points"]
    assert "tokens 1×16" in table["setting"]
    assert dynamic["passes"] == "default,quantize-dynamic"
    assert dynamic["weight_bytes"] < exact["weight_bytes"] and dynamic["ms"] > 0
