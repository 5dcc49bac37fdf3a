import numpy as np
import pytest

from support import signed
from support.fusing import assert_declined, fused

NUMBERS = {"zero": 0.0, "half": 0.5, "one": 1.0, "three": 3.0, "six": 6.0, "sixth": 1 / 6}
RAMP = "a = Add(x, three) c = Clip(a, zero, six) "
SWISHES = [
    RAMP + "m = Mul(x, c) y = Div(m, six)",
    RAMP + "d = Div(c, six) y = Mul(d, x)",
    RAMP + "d = Mul(sixth, x) y = Mul(d, c)",
    "s = Div(x, six) a = Add(s, half) c = Clip(a, zero, one) y = Mul(x, c)",
]


def hard(body, x=(4, 9), **options):
    return fused("fuse-hard-swish", body, x, **NUMBERS | options)


@pytest.mark.parametrize("body", SWISHES)
def test_hard_swish(body):
    assert hard(body).ops == ["HardSwish"]
    assert hard(body, signed(4, 9, dtype=np.float16), tolerance=1e-2).ops == ["HardSwish"]


@pytest.mark.parametrize("body", SWISHES)
def test_before_opset_14_a_mul_is_left(body):
    result = hard(body, opset=11)
    assert result.ops == ["HardSigmoid", "Mul"]
    assert "needs opset 14" in result.remarks


def test_a_ramp_of_another_slope_is_only_hard_sigmoid():
    body = "s = Mul(x, k) a = Add(s, half) c = Clip(a, zero, one) y = Mul(x, c)"
    assert hard(body, k=0.2).ops == ["HardSigmoid", "Mul"]


@pytest.mark.parametrize("near_miss", [{"three": 3.0001}, {"zero": 1e-9}, {"sixth": 0.1667}])
def test_constants_must_match(near_miss):
    assert hard(SWISHES[2], **near_miss).run.log == []


def test_declines():
    assert_declined(hard(SWISHES[0], signed(4, dtype=np.float64)), "float64")
    assert_declined(hard(SWISHES[0], outputs=", float[?,?] c"), "graph output")
    assert_declined(hard(SWISHES[0], three=np.full((1, 1, 1), 3, np.float32), rank=3), "add axes")
