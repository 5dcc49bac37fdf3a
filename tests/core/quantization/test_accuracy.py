import numpy as np
import pytest

from passlens.core.inputs import Batch, Samples
from passlens.core.model import from_proto
from passlens.core.quantization.accuracy import AccuracyMeter, format_cosine
from passlens.core.quantization.output_kinds import output_kinds
from passlens.core.workspace.examples import examples
from support import parse, signed
from support.precision import floats, snr
from support.text import encoder


def measured(model, *runs):
    """Each run is its inputs, and the right and the actual value of the only output."""
    meter, name = AccuracyMeter.for_model(model), model.graph.outputs[0].name
    for inputs, old, new in runs:
        meter.add(Samples.of_arrays(model, [inputs], "test")[0], {name: old}, {name: new})
    return meter.result().outputs[0]


def cosine(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def test_a_sample_is_the_mean_of_its_unpadded_tokens():
    mask = np.array([[1, 1, 1], [1, 0, 0]])
    inputs = {"a": mask, **dict.fromkeys("bcd", mask * 0)}
    old = signed(2, 3, 6)
    new = old + 0.5 * signed(2, 3, 6, seed=1)
    new[mask == 0] = np.nan
    result = measured(from_proto(encoder()), (inputs, old, new))
    samples = [cosine(old[0], new[0]).mean(), cosine(old[1, 0], new[1, 0])]
    assert (result.cosine, result.worst_cosine) == pytest.approx((np.mean(samples), min(samples)))
    assert (result.snr_db, result.top1) == (
        pytest.approx(snr(old[mask == 1], new[mask == 1])),
        None,
    )


def test_batches_add_up_as_one():
    model = parse("g (float[n, 2] x) => (float[n, 2] y) { y = Softmax(x) }")
    old, new = signed(9, 2), signed(9, 2, seed=1)
    result = measured(
        model, *(({"x": old[at]}, old[at], new[at]) for at in (slice(2), slice(2, 9)))
    )
    assert result.cosine == pytest.approx(cosine(old, new).mean())
    assert result.top1 == pytest.approx(np.mean(old.argmax(1) == new.argmax(1)))


def test_single_numbers_count_as_one_vector_and_a_new_nan_as_wrong():
    model, x = parse("g (float[n, 1] x) => (float[n, 1] y) { y = Sigmoid(x) }"), floats([3], [4])
    assert measured(model, ({"x": x}, x, x[::-1])).cosine == pytest.approx(24 / 25)
    broken = measured(model, ({"x": x}, x, x * np.nan))
    assert (broken.cosine, broken.snr_db, broken.to_json()["snr_db"]) == (0, -np.inf, None)


@pytest.mark.parametrize(
    ("body", "has_scores"),
    [
        ("p = MatMul(x, w) logits = Add(p, b)", True),
        ("p = Gemm(x, w) logits = Sigmoid(p)", True),
        ("logits = LogSoftmax(x)", True),
        ("logits = Softmax<axis=0>(x)", False),
        ("p = MatMul(x, w) logits = Add(p, x)", False),
        ("p = MatMul(x, w) logits = LayerNormalization(p, b)", False),
    ],
)
def test_scores_go_by_structure(body, has_scores):
    model = parse(
        f"g (float[n, 3] x) => (float[n, 3] logits) {{ {body} }}", w=signed(3, 3), b=signed(3)
    )
    assert output_kinds(model)["logits"].has_scores == has_scores


def test_a_ruined_cache_does_not_hide_the_logits():
    model = examples()["decoder"].stage.model
    meter, kinds = AccuracyMeter.for_model(model), output_kinds(model)
    old = {name: signed(2, 2, 2, 2) for name in kinds}
    new = {name: -value if kinds[name].is_cache else value for name, value in old.items()}
    meter.add(Batch("test", {}, rows=2, samples=2), old, new)
    assert meter.result().headline == "cosine 1.0000, SNR no error, top-1 100%"
    assert meter.result().table()[2][:2] == ["the worst of 6 cache outputs", "−1.0000"]


def test_a_cosine_is_never_rounded_up_to_a_budget():
    assert [format_cosine(c) for c in (0.99499, 0.995)] == ["0.9949", "0.9950"]
