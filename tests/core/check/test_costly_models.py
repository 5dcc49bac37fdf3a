"""A model that is costly to run is checked on smaller inputs, and the verdict says so."""

import numpy as np
import pytest

from passlens.core.inputs import forecast, generate_inputs, input_sets
from support import parse, signed
from support.faulty import Rebuild, check

# Each item of a sequence writes 2,000 bytes, which cost 50,000.
SQUARE = "g (float[N, S, 250] x) => (y) { a = Relu(x)\n y = Neg(a) }"
# As in speech synthesis, a setting decides how long the result is.
STRETCHED = """g (float[4] x, float pace) => (y) {
    length = Div(scale, pace)
    [steps] ramp = Range(zero, length, one)
    [large] table = Unsqueeze(ramp, axes)
    product = Mul(table, x)
    y = Relu(product)
}"""
WEIGHTS = {
    **{name: np.array(n, np.float32) for name, n in {"scale": 1000, "zero": 0, "one": 1}.items()},
    "axes": np.array([1]),
}


@pytest.fixture
def budget(monkeypatch):
    monkeypatch.setenv("PASSLENS_RUN_SECONDS", "100")
    return lambda cost: monkeypatch.setattr(forecast, "_BUDGET_RATE", cost / 100)


def test_a_cheap_model_gets_the_usual_sizes():
    result = check(SQUARE, Rebuild())
    assert result.sizes[:2] == ({"N": 2, "S": 7}, {"N": 1, "S": 10})
    assert "costly" not in result.reason


@pytest.mark.parametrize(("cost", "lengths"), [(600_000, (3, 10)), (300_000, (3, 5)), (1, (3, 4))])
def test_lengths_are_halved_but_every_axis_keeps_two_sizes(cost, lengths, budget):
    budget(cost)
    result = check(SQUARE, Rebuild())
    assert result.verdict == "match"
    assert result.sizes[:2] == ({"N": 2, "S": lengths[0]}, {"N": 1, "S": lengths[1]})
    assert "costly to run, generated inputs have S = 3 in place of 7" in result.reason
    assert check(SQUARE, Rebuild(wrong=("a",))).verdict == "differs"


def test_products_count_and_sizes_that_were_asked_for_stay(budget):
    model = parse("g (float[2, S, 900] x) => (y) { y = MatMul(x, w) }", w=signed(900, 1))
    budget(20_000)  # 7 rows take 25,200 FLOPs, and write few bytes
    assert generate_inputs(model)["x"].shape == (2, 3, 900)
    assert generate_inputs(model, sizes={"S": 20})["x"].shape == (2, 20, 900)


def test_the_usual_sizes_are_used_if_the_model_fails_on_smaller_ones(budget):
    budget(1)
    text = "g (float[2, S] x) => (y) { p = NonZero(x)\n y = Gather<axis = 1>(p, i) }"
    first = input_sets(parse(text, i=np.array(12)))[0]
    assert (first.sizes, first.instead_of) == ({"S": 7}, None)


def test_values_that_lead_to_large_sizes_are_given_up_before_the_work(budget):
    model, ran = parse(STRETCHED, **WEIGHTS), []
    usual = input_sets(model)[0]
    length = len(usual.trace.outputs["y"])
    budget(25 * 36 * length - 1)  # just too little for the bytes that it writes
    first = input_sets(model, on_node=lambda event: ran.append(event.node.name))[0]
    assert first.is_redrawn and len(first.trace.outputs["y"]) < length
    assert ran[: ran.index("large")].count("steps") > 1
    assert "drawn again" in check(model, Rebuild()).reason
