import numpy as np
import pytest

from support import signed
from support.exact import exact

PASS = "merge-duplicate-weights"
W = signed(40, 40)
BODY = "h = MatMul(x, a)  y = MatMul(h, b)"


def weights(result):
    return [tensor.name for tensor in result.after.graph.initializer]


def test_equal_weights_are_stored_once():
    assert weights(exact(PASS, "float[n,40] x", BODY, a=W, b=W.copy())) == ["a"]


@pytest.mark.parametrize(("mine", "yours"), [(1, 2), (0.0, -0.0)])
def test_one_differing_bit_between_the_samples_keeps_both(mine, yours):
    first, second = W.copy(), W.copy()
    first[7, 3], second[7, 3] = mine, yours
    assert exact(PASS, "float[n,40] x", BODY, a=first, b=second).unchanged


def test_an_overridable_weight_is_no_duplicate():
    assert exact(PASS, "float[n,40] x, float[40,40] b", BODY, a=W, b=W).unchanged


def test_equal_bytes_in_another_shape_or_type_are_no_duplicate():
    body = "y = Add(x, a)  z = Add(x, b)  w = Neg(c)"
    zeros = {"a": np.zeros((20, 1), "f"), "b": np.zeros((1, 20), "f"), "c": np.zeros((20, 1), "i")}
    assert exact(PASS, "float[1] x", body, "y z w", **zeros).unchanged


def test_a_branch_shares_an_outer_weight_but_not_its_siblings():
    row = f"float[16] k = {{{', '.join(map(str, range(16)))}}}"
    choice = f"""If(c) <then_branch = t () => (float[16] p) <{row}> {{ p = Add(x, k) }},
                        else_branch = e () => (float[16] q) <{row}> {{ q = Mul(x, k) }}>"""
    inputs = "float[16] x, bool c"
    assert exact(PASS, inputs, f"y = {choice}").unchanged
    result = exact(PASS, inputs, f"h = {choice}  y = Sub(h, a)", a=np.arange(16, dtype="f"))
    assert not any(body.initializers for body in result.model.graph.subgraphs())
