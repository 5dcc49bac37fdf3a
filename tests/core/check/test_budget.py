from dataclasses import dataclass

import numpy as np
import pytest

from passlens import core
from passlens.core.inputs import Samples
from support import parse, signed
from support.faulty import LossyScale, check

SHIFTED = "g (float[n, 4] x) => (float[n, 4] y) { r = Relu(x) y = Add(r, x) }"


@dataclass(frozen=True)
class Promising(LossyScale):
    min_cosine: float | None = None

    def cosine_budget(self):
        return self.min_cosine


def test_a_tolerance_holds_for_a_lossy_pass():
    within, beyond = (check(SHIFTED, LossyScale(), tolerance=t) for t in (0.6, 0.4))
    assert (within.verdict, within.objection) == ("lossy", None)
    assert (beyond.verdict, beyond.fault, beyond.budget.met) == ("differs", None, False)
    assert "no budget" in check(SHIFTED, LossyScale()).objection


def test_a_pass_with_a_budget_is_judged_on_held_out_samples():
    model, x = parse(SHIFTED), np.abs(signed(8, 4))
    x[3] = [1, -2, 0, 0]  # the only row whose direction changes: (2, -2) becomes (3, -2)
    calibration = Samples.of_arrays(model, [{"x": x}], "test")
    met, missed = (
        check(model, Promising(min_cosine=c), calibration=calibration) for c in (0.99, 0.995)
    )
    assert (met.data, met.measured_on, met.objection) == ("held out", "2 held-out samples", None)
    assert met.accuracy.cosine == pytest.approx((1 + 10 / np.sqrt(8 * 13)) / 2)
    assert (missed.verdict, "below the budget of 0.995" in missed.objection) == ("lossy", True)


def test_one_lossy_pass_without_a_budget_leaves_the_pipeline_without():
    assert "no budget" in check(SHIFTED, Promising(min_cosine=0.1), LossyScale()).objection


def test_all_of_the_users_batches_are_measured():
    first, second = parse(SHIFTED), parse(SHIFTED.replace("Relu", "Identity"))
    batches = [np.abs(signed(2, 4))] * 6 + [signed(2, 4)]
    result = core.compare_outputs(first, second, inputs=iter(batches), min_cosine=0.9)
    assert (result.verdict, result.accuracy.samples, result.data) == ("lossy", 14, "inputs")
    assert result.accuracy.outputs[0].worst_cosine < result.accuracy.cosine < 1
    assert core.compare_outputs(first, second, min_cosine=0.9999).verdict == "differs"
    assert core.compare_outputs(first, first).verdict == "match"
