import io

import ml_dtypes
import numpy as np
import pytest

from passlens.core.model import load_text
from passlens.core.model.scopes import ModelIndex
from passlens.core.workspace.outputs import describe_value, save_npz
from passlens.core.workspace.tensor_summary import heat_map, summarise
from passlens.core.workspace.watched_run import Trace
from support import parse, signed

CHAIN = """g (float[N] x) => (float[N] y) {
    [grow] a = Exp(x) [cancel] b = Sub(a, a) [last] y = Neg(b) }"""


def trace(text, **inputs):
    return Trace(ModelIndex(parse(text)), inputs, lambda share: None)


def test_a_summary_agrees_with_numpy_over_several_chunks():
    values = 5 + signed(3, 700_000)
    summary = summarise(values)
    assert (summary.low, summary.high) == (values.min(), values.max())
    assert summary.mean == pytest.approx(values.mean(dtype=np.float64))
    assert summary.deviation == pytest.approx(values.std(dtype=np.float64))
    assert sum(summary.histogram) == values.size


@pytest.mark.parametrize("largest", [np.int64(25_913), np.int64(2**53 + 1), np.uint64(2**63 + 5)])
def test_the_range_of_integers_is_shown_whole(largest):
    values = np.array([59, largest], largest.dtype)
    assert describe_value(values) == f"{largest.dtype} 2, from 59 to {largest}"


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_nan_and_infinity_are_counted_and_left_out(dtype):
    summary = summarise(np.array([np.nan, np.inf, -np.inf, 0, 4], dtype))
    assert (summary.nans, summary.infinities, summary.zeros) == (1, 2, 1)
    assert (summary.low, summary.high, summary.mean) == (0, 4, 2)


def test_the_extremes_of_float64_do_not_overflow():
    summary = summarise(np.array([-1e308, 1e308]))
    assert (summary.mean, summary.deviation) == (0, 1e308)


def test_a_heat_map_names_its_slice():
    values = np.zeros((2, 3, 2, 200), np.float32)
    values[1, 0] = [[-2], [np.nan]]
    place, cells = heat_map(values, 3)
    assert (place, cells[0][0], cells[1][0], len(cells[0])) == ("[1, 0, :, ::3]", -1, None, 67)


def test_the_first_infinity_and_the_first_nan_are_found():
    traced = trace(CHAIN, x=np.float32([1, 1000]))
    assert str(traced.first_infinity) == "The first infinity is made by grow."
    assert str(traced.first_nan) == "The first NaN is made by cancel."


LOOP = """[again] y = Loop(trips, "", x) <body = b (int64 i, bool go, float[1] v)
    => (bool on, float[1] w) { on = Or(go, go) [log] w = Log(v) }>"""
BRANCH = """[pick] y = If(yes) <then_branch = a () => (float[1] p) { %s },
    else_branch = b () => (float[1] q) { q = Neg(x) }>"""


@pytest.mark.parametrize(
    ("body", "x", "words"),
    [
        ("[neg] y = Neg(x)", np.nan, "already in the input x, and spreads from neg"),
        ("[add] y = Add(x, bad)", 1, "already in the constant bad, and spreads from add"),
        ("y = Constant<value_floats=[nan]>()", 1, "already in the constant y"),
        ("a = Where(yes, x, bad) b = Neg(a) [root] y = Sqrt(b)", 1, "made by root"),
        (LOOP, 2, "made by log in again, on its run number 3"),
        (LOOP, np.nan, "already in the input x, and spreads from log"),
        (BRANCH % "[add] p = Add(x, bad)", 1, "already in the constant bad, and spreads from add"),
        (
            BRANCH % "p = Constant<value_floats=[nan]>()",
            1,
            "already in the constant pick/then_branch/p, and spreads from pick",
        ),
    ],
)
def test_a_node_that_passes_a_nan_on_is_not_blamed(body, x, words):
    weights = {"bad": np.float32([np.nan]), "yes": np.array(True), "trips": np.array(5)}
    model = parse(f"g (float[1] x) => (float[1] y) {{ {body} }}", **weights)
    traced = Trace(ModelIndex(model), {"x": np.float32([x])}, lambda share: None)
    assert str(traced.first_nan) == f"The first NaN is {words}."


def test_a_loop_shows_the_trip_that_made_the_nan():
    model = parse(f"g (float[1] x) => (float[1] y) {{ {LOOP} }}", trips=np.array(5))
    traced = Trace(ModelIndex(model), {"x": np.float32([2])}, lambda share: None)
    assert traced.value("again/body/v") < 0
    assert np.isnan(traced.value("again/body/w"))
    assert traced.visit_shown["again/body/w"] == 3


def test_a_function_is_told_from_its_other_calls():
    text = """g (float[1] x) => (float[1] y) { [first] a = own.F(x) [second] y = own.F(a) }
        <domain: "own", opset_import: ["": 19]> F (v) => (w) { [log] w = Log(v) }"""
    header = '<ir_version: 10, opset_import: ["": 19, "own": 1]>'
    index = ModelIndex(load_text(header + text))
    made, given = (Trace(index, {"x": np.float32([x])}, lambda _: None) for x in (0.5, np.inf))
    assert (made.first_nan.node, made.first_nan.within) == ("log", ["second"])
    assert (given.first_infinity.tensor, given.first_infinity.is_input) == ("x", True)


def test_a_tensor_that_did_not_fit_is_made_again(monkeypatch):
    monkeypatch.setenv("PASSLENS_CACHE_BYTES", "8")
    np.testing.assert_allclose(trace(CHAIN, x=signed(9)).value("a"), np.exp(signed(9)), rtol=1e-6)


def test_what_ran_before_a_failure_can_be_seen():
    text = """g (float[N] x, int64[1] i) => (float[1] y) {
        a = Neg(x) [pick] b = Gather(a, i) y = Neg(b) }"""
    traced = trace(text, x=np.float32([1, 2]), i=np.int64([7]))
    assert (traced.failure.node_id, traced.value("a").tolist()) == ("pick", [-1, -2])
    assert traced.value("y") is None


def test_any_output_is_saved_without_a_pickle():
    stream = io.BytesIO()
    half = np.array([1.5], ml_dtypes.bfloat16)
    save_npz({"file": half, "a/b": np.array(["é"], object), "items": [np.int64([1])] * 2}, stream)
    saved = np.load(io.BytesIO(stream.getvalue()))
    assert {name: array.tolist() for name, array in saved.items()} == {
        "file": [1.5],
        "a/b": ["é"],
        "items/0": [1],
        "items/1": [1],
    }
