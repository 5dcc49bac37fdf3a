import math

import numpy as np
import pytest

from passlens.core.model import to_proto
from passlens.core.quantization.lowered import find_lowered, with_lowering
from passlens.core.rewrite.switchboard import Switchboard
from passlens.core.support.errors import LimitError
from passlens.core.workspace.examples import examples
from support import ort_run, parse_proto, signed
from support.precision import floats, images, layers, lower, snr

RELU = "g (float[n] x) => (float[n] y) { [relu] y = Relu(x) }"


def measured(passes, proto, batches=()):
    result = lower(passes, proto, batches)
    return find_lowered(result.run).measure(result.run.data, lambda share: None), result


@pytest.mark.parametrize("name", ["fake-fp16", "fake-fp16{clamp=off}", "convert-fp16"])
def test_the_overflowing_layer_ranks_first(name):
    report, _ = measured(f"default,{name}", to_proto(examples()["overflow"].stage.model))
    worst = report.ranked()[0]
    assert (worst.node, worst.clipped) == ("square", 1 / 32)
    head = report.results["scores"]
    assert head.accumulated.decibels < 10 < 55 < head.own.decibels


@pytest.mark.parametrize("passes", ["quantize", "insert-observers,quantize", "fake-fp16"])
def test_the_accumulated_error_is_what_onnxruntime_shows(passes):
    report, result = measured(passes, layers(), images(2))
    both = [[ort_run(m, batch)["y"] for batch in images(2)] for m in (result.before, result.after)]
    assert report.accuracy.outputs[0].snr_db == pytest.approx(snr(*map(np.array, both)), abs=0.3)
    assert report.results["y"].accumulated.decibels == pytest.approx(
        report.accuracy.outputs[0].snr_db
    )
    assert report.results["y"].node == "shift"
    assert report.results["p"].own.decibels == math.inf
    assert report.operands.keys() >= {"x", "w", "b", "m"}


def test_a_layer_with_an_outlier_ranks_first_and_can_be_spared():
    text = """g (float[n, 8] x) => (float[n, 8] y) {
        [first] a = MatMul(x, w)  [skewed] b = MatMul(a, skew)
        t = Tanh(b)  [last] y = MatMul(t, w) }"""
    skew = signed(8, 8, seed=1) / 8
    batches = [{"x": signed(2000, 8)}]
    batches[0]["x"][0] *= 300
    proto = parse_proto(text, w=signed(8, 8) / 3, skew=skew)
    report, _ = measured("quantize", proto, batches)
    assert report.ranked()[-1].node != "skewed"
    spared, _ = measured("quantize{blocklist=first,skewed}", proto, batches)
    assert spared.results["b"].own.decibels == math.inf
    assert spared.accuracy.outputs[0].snr_db > report.accuracy.outputs[0].snr_db + 20


def test_the_share_clipped():
    x = np.linspace(0, 1, 1000, dtype=np.float32) ** 4
    report, _ = measured("quantize{method=percentile percentile=80}", parse_proto(RELU), [{"x": x}])
    assert report.operands["x"].clipped == pytest.approx(0.1, abs=0.005)
    assert report.operands["x"].span == pytest.approx((0, 0.9**4), rel=0.01)


def test_overflow_and_underflow():
    x = floats(0, 1e-9, 1e-7, 1, 65519, 65520, -7e4, -1e-8)
    report, _ = measured("fake-fp16", parse_proto(RELU), [{"x": x}])
    assert (report.operands["x"].clipped, report.operands["x"].underflow) == (2 / 8, 2 / 8)
    assert (report.results["y"].clipped, report.results["y"].underflow) == (1 / 8, 1 / 8)


def test_each_trip_of_a_loop_is_compared_with_its_own():
    text = """g (float[n] x) => (float[n] y) {
        [loop] y = Loop(k, "", x) <body = b (int64 i, bool c, float[n] s) => (bool d, float[n] r) {
            d = Identity(c)  [grow] r = Mul(s, w) }> }"""
    report, _ = measured(
        "fake-fp16", parse_proto(text, k=np.int64(4), w=floats(1.7)), [{"x": signed(9)}]
    )
    grown = report.results["loop/body/r"]
    assert (grown.node, grown.values.finite) == ("grow", 36)
    assert 55 < grown.accumulated.decibels < grown.own.decibels


def test_a_batch_too_large_to_hold_is_refused(monkeypatch):
    result = lower("fake-fp16", layers(), [{"x": signed(512, 3, 6, 6)}])
    monkeypatch.setenv("PASSLENS_RUN_BYTES", "700000")
    with pytest.raises(LimitError):
        find_lowered(result.run).measure(result.run.data, lambda share: None)


def test_the_blocklist_carries_over_to_another_precision():
    board = with_lowering(Switchboard.parse("default,fake-fp16{blocklist=a}"), "convert-fp16")
    assert str(board.pipeline) == "default,convert-fp16{blocklist=a}"
    assert str(with_lowering(board, None).pipeline) == "default"
    plain = Switchboard.parse("default")
    assert str(with_lowering(plain, "quantize").pipeline) == "default,quantize"


@pytest.mark.parametrize("other", [None, "fake-fp16", "convert-fp16"])
def test_int8_comes_back_with_its_options(other):
    board = Switchboard.parse("default,quantize{method=percentile blocklist=a}")
    assert with_lowering(with_lowering(board, other), "quantize").pipeline == board.pipeline


@pytest.mark.parametrize("name", ["fake-fp16", "convert-fp16", "quantize"])
def test_layers_are_ranked_and_spared_inside_a_group(name):
    # Inlined, both would be called Group_1/MatMul.
    text = """g (float[2, 4] x) => (float[2, 4] y) {
        ["/first/MatMul"] a = MatMul(x, w)  ["/second/MatMul"] y = MatMul(a, w)
    }"""
    proto = parse_proto(text, w=signed(4, 4))
    report, result = measured(f"partition,{name}", proto)
    ranked = {find_lowered(result.run).entry(each.node): each.node for each in report.ranked()}
    assert ranked.keys() == {"/first/MatMul", "/second/MatMul"}
    _, result = measured(f"partition,{name}{{blocklist=/second/MatMul}}", proto)
    assert ranked["/second/MatMul"] in find_lowered(result.run).spared()
    kept = {each.node for each in result.run.steps[-1].report.remarks if not each.is_warning}
    assert kept & set(ranked.values()) == {ranked["/second/MatMul"]}
