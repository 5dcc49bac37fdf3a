"""The dynamic and the weight-only form, smoothing, and the budget that all lossy passes share."""

import numpy as np
import onnx
import pytest

from passlens import core
from passlens.core.model import count_operators, to_proto
from passlens.core.model.tensors import weight_bytes
from passlens.core.quantization import calibration
from passlens.core.quantization.blocks import in_blocks
from passlens.core.quantization.parameters import matrix_grid
from passlens.core.support.errors import BudgetError, InputError, PipelineError
from support import assert_same_outputs, ort_run, parse, signed

LAYERS = """g (float[b,s,32] x) => (float[b,s,32] y) {
    [first] a = MatMul(x, u) n = LayerNormalization(a, gain) [second] c = MatMul(n, v)
    d = Add(c, bias) t = Tanh(d) [third] e = MatMul(t, w) y = Add(e, t) }"""


def layers(outlier=1):
    """With `outlier`, one channel into `second` is that much larger, and hardly used."""
    weights = {name: signed(32, 32, seed=seed) / 6 for seed, name in enumerate("uvw")}
    gain = np.ones(32, np.float32)
    gain[3], weights["v"][3] = outlier, weights["v"][3] / outlier
    return parse(LAYERS, gain=gain, bias=signed(32), **weights)


def batches(seed=0):
    return [{"x": signed(8, 6, 32, seed=seed + n)} for n in range(2)]


def lowered(model, passes):
    result = core.optimize(model, passes, calibration=batches())
    assert not result.errors
    onnx.checker.check_model(to_proto(result.model), full_check=True)
    return result


def cosine(model, other, inputs=None):
    """In onnxruntime, on data that calibration never saw."""
    old, new = (ort_run(each, inputs or batches(9)[0])["y"] for each in (model, other))
    return np.mean(np.vecdot(old, new) / np.sqrt(np.vecdot(old, old) * np.vecdot(new, new)))


@pytest.mark.parametrize(
    ("passes", "share", "least"),
    [
        ("quantize", 0.4, 0.999),
        ("quantize-dynamic", 0.4, 0.999),
        ("quantize-weights{bits=8}", 0.35, 0.9999),
        ("quantize-weights{block=16}", 0.25, 0.98),
    ],
)
def test_each_form_is_smaller_close_and_runs_as_in_onnxruntime(passes, share, least):
    model = layers()
    result = lowered(model, passes)
    assert weight_bytes(result.model) < share * weight_bytes(model)
    assert cosine(model, result.model) > least
    inputs = batches(9)[0]
    assert_same_outputs(core.run_model(result.model, inputs), ort_run(result.model, inputs), 1e-2)


def test_between_a_transformers_products_nothing_is_rounded():
    graph = lowered(layers(), "quantize").model.graph
    rounded = [node.inputs[0].name for node in graph if node.op_type == "QuantizeLinear"]
    assert rounded == ["x", "n", "t"]


@pytest.mark.parametrize("name", ["quantize", "quantize-dynamic"])
def test_an_outlier_is_smoothed_into_the_weights_only_where_there_is_one(name):
    model = layers(outlier=300)
    smooth, rough = (lowered(model, f"{name}{{smooth={on}}}") for on in ("true", "false"))
    assert [r.node for r in smooth.rewrites if r.rule == "smooth-outliers"] == ["second"]
    assert cosine(model, smooth.model) > 0.999 > 0.9 > cosine(model, rough.model)


@pytest.mark.parametrize("name", ["quantize", "quantize-dynamic"])
def test_a_budget_spares_the_one_harmful_node_and_gives_a_blocklist(name):
    model = layers(outlier=300)
    result = lowered(model, f"{name}{{smooth=false min-cosine=0.995}}")
    assert result.blocklists == {name: ["second"]}
    assert not result.objections
    assert cosine(model, result.model) > 0.995
    again = lowered(model, f"{name}{{smooth=false blocklist=second}}")
    assert count_operators(again.model) == count_operators(result.model)


def test_a_search_calibrates_once(monkeypatch):
    runs, calibrate = [], calibration.calibrate
    monkeypatch.setattr(calibration, "calibrate", lambda *given: runs.append(calibrate(*given)))
    lowered(layers(outlier=300), "quantize{smooth=false min-cosine=0.995}")
    assert len(runs) == 1


@pytest.mark.parametrize("name", ["convert-fp16", "fake-fp16"])
def test_a_budget_finds_an_overflow_in_half_precision(name):
    model = layers(outlier=1e5)
    result = lowered(model, f"{name}{{min-cosine=0.99999}}")
    assert 0 < len(result.blocklists[name]) < 6
    assert cosine(model, result.model) > 0.9999


def test_a_budget_that_is_met_at_once_spares_nothing():
    result = lowered(layers(), "quantize-weights{min-cosine=0.9}")
    assert result.blocklists == {"quantize-weights": []}


def test_a_budget_that_cannot_be_met_or_judged_is_an_error():
    with pytest.raises(BudgetError, match="unless every node stays in float"):
        lowered(layers(), "quantize-weights{min-cosine=0.9999999}")
    with pytest.raises(InputError, match="give --calibration"):
        core.optimize(layers(), "quantize{min-cosine=0.9}")
    for wrong in ("min-cosine=2", "bits=3", "block=20"):
        with pytest.raises(PipelineError, match=wrong.partition("=")[0]):
            core.optimize(layers(), f"quantize-weights{{{wrong}}}")


@pytest.mark.parametrize("passes", ["quantize-weights", "quantize-dynamic", "quantize"])
def test_a_table_that_is_also_the_head_and_a_gemm(passes):
    text = """g (int64[n] ids) => (float[n,2048] y) { rows = Gather(table, ids)
        h = Gemm<transB=1>(rows, w, bias) t = Transpose(table) y = MatMul(h, t) }"""
    model = parse(text, table=signed(2048, 96), w=signed(96, 96), bias=signed(96))
    inputs = {"ids": np.array([0, 5, -1, 2047])}
    result = core.optimize(model, passes, calibration=[{"ids": np.arange(2048)}])
    assert cosine(model, result.model, inputs) > 0.98
    assert_same_outputs(core.run_model(result.model, inputs), ort_run(result.model, inputs), 2e-2)
    if passes == "quantize-weights":  # it is stored once
        assert weight_bytes(result.model) < 0.16 * weight_bytes(model)
    else:  # only the rows that are looked up are converted
        lookup = next(node for node in result.model.graph if node.op_type == "Gather")
        assert lookup.inputs[0].is_initializer()


def restored(made):
    def unpacked(array):
        return np.stack([array & 15, array >> 4], -1).reshape(*array.shape[:-1], -1).astype(float)

    zeros = unpacked(made.zero_points)[:, : made.scales.shape[1], None]
    return (unpacked(made.steps) - zeros) * made.scales[..., None]


@pytest.mark.parametrize("size", [1e-12, 1, 1e9])
def test_a_blocks_scale_does_better_than_its_range_at_any_size(size):
    rows = signed(64, 64) * np.float32(size)
    made = in_blocks(rows, 4, 32, None, lambda share: None)
    blocks = rows.reshape(64, 2, 32).astype(float)
    plain_step = np.ptp(blocks, axis=2) / 15
    error = np.mean((restored(made) - blocks) ** 2)
    assert error < 0.95 * np.mean(plain_step**2) / 12


def test_neighbouring_weights_cannot_overflow_16_bits():
    matrix = np.abs(signed(65, 40))
    steps = matrix_grid(matrix).quantize(matrix).astype(int)
    assert 255 * (steps[:64:2] + steps[1:64:2]).max() <= 2**15 - 1


def test_weights_make_up_for_each_others_rounding_where_inputs_move_together():
    rows, inputs = signed(40, 72), signed(600, 6) @ signed(6, 72) + 0.1 * signed(600, 72)

    def error(samples):
        made = in_blocks(rows, 4, 32, samples, lambda share: None)
        return np.linalg.norm(inputs[300:] @ (restored(made).reshape(40, -1)[:, :72] - rows).T)

    assert error(inputs[:300]) < 0.6 * error(None)
