import math

import numpy as np
import pytest

from support import signed
from support.fusing import assert_declined, fused

NUMBERS = {"half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "k": 0.044715}
NUMBERS |= {"root2": math.sqrt(2), "inverse": math.sqrt(0.5), "r": math.sqrt(2 / math.pi)}
CURVES = [
    "d = Div(x, root2) e = Erf(d) ",
    "d = Mul(inverse, x) e = Erf(d) ",
    "c = Pow(x, three) s = Mul(c, k) a = Add(x, s) d = Mul(a, r) e = Tanh(d) ",
    "s = Mul(x, k) q = Mul(s, x) a = Add(q, one) b = Mul(x, r) d = Mul(b, a) e = Tanh(d) ",
]
ENDS = [
    "p = Add(e, one) m = Mul(x, p) y = Mul(m, half)",
    "p = Add(one, e) m = Div(x, two) y = Mul(m, p)",
    "p = Add(e, one) m = Mul(half, p) y = Mul(x, m)",
    "m = Mul(e, half) p = Add(m, half) y = Mul(p, x)",
]


def gelu(body=CURVES[0] + ENDS[0], x=(4, 9), opset=20, **options):
    return fused("fuse-gelu", body, x, opset=opset, tolerance=1e-6, **NUMBERS | options)


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("end", ENDS)
def test_each_spelling(curve, end):
    assert gelu(curve + end).ops == ["Gelu"]


def test_float16_constants_match_to_their_own_precision():
    x = signed(4, 9, dtype=np.float16)
    for curve in CURVES:
        result = fused("fuse-gelu", curve + ENDS[0], x, opset=20, tolerance=1e-2, **NUMBERS)
        assert result.ops == ["Gelu"]


@pytest.mark.parametrize(
    ("curve", "near_miss"),
    [(0, {"root2": 1.4142}), (0, {"half": 0.50001}), (2, {"k": 0.0447}), (2, {"three": 2.0})],
)
def test_constants_must_match(curve, near_miss):
    result = gelu(CURVES[curve] + ENDS[0], **near_miss)
    assert (result.run.log, result.remarks) == ([], "")


def test_the_gate_must_be_of_the_same_tensor():
    assert gelu("n = Neg(x) d = Div(n, root2) e = Erf(d) " + ENDS[0]).run.log == []


def test_declines():
    assert_declined(gelu(opset=17), "needs opset 20")
    assert_declined(gelu(outputs=", float[?,?] e"), "graph output")
    assert_declined(gelu(one=np.ones((1, 1, 1), np.float32), rank=3), "add axes")
