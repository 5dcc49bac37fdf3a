import pytest

from support import signed
from support.exact import exact


def lstm(states):
    body = f"{states}  y, last = LSTM<hidden_size=3>(x, w, r, , , h, c)"
    weights = {"w": signed(1, 12, 4), "r": signed(1, 12, 3)}
    return exact("remove-zero-state", "float[5,2,4] x", body, "y last", **weights)


@pytest.mark.parametrize("zeros", ["ConstantOfShape($[2,2,3])", "Expand($0.0, $[2,2,3])"])
def test_zeros_go_with_what_built_them(zeros):
    assert lstm(f"z = {zeros}  h, c = Split(z)").ops == ["LSTM"]


def test_any_other_state_stays():
    result = lstm("h = Expand($[0.0,0.0,1e-9], $[1,2,3])  c = ConstantOfShape($[1,2,3])")
    assert result.ops == ["Expand", "LSTM"]
    assert lstm("h = ConstantOfShape<value = float[1] {1}>($[1,2,3])  c = Neg(h)").unchanged
