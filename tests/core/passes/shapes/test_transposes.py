import pytest

from support.exact import exact

PASS = "merge-transposes"
X = "float[n,3,3] x, float[n,3,3] z"
THERE, BACK = "Transpose<perm=[1,2,0]>", "Transpose<perm=[2,0,1]>"


@pytest.mark.parametrize(
    ("body", "formula"),
    [
        (f"a = {THERE}(x)  y = {THERE}(a)", f"{BACK}(x)"),
        (f"a = {THERE}(x)  y = Transpose(a)", "Transpose<perm=[0,2,1]>(x)"),
        (f"a = {THERE}(x)  y = {BACK}(a)", "Identity(x)"),
        (f"a = {THERE}(x)  b = Mul(a, $2.0)  c = Relu(b)  y = {BACK}(c)", "Relu(Mul(x, 2.0))"),
        (f"a = {THERE}(x)  b = {THERE}(z)  c = Sub(a, b)  y = {BACK}(c)", "Sub(x, z)"),
        (f"a = {THERE}(x)  b = Tanh(a)  c = Mul(a, b)  y = {THERE}(c)", f"{BACK}(Mul(x, Tanh(x)))"),
    ],
)
def test_transposes_merge(body, formula):
    assert exact(PASS, X, body).formula == formula


@pytest.mark.parametrize(
    ("between", "outputs"),
    [
        ("b = Softmax(a)", "y"),
        ("b = Add(a, $[[1.0],[2.0],[3.0]])", "y"),
        ("t = Transpose<perm=[2,1,0]>(z)  b = Add(a, t)", "y"),
        ("b = Relu(a)", "y b"),
    ],
)
def test_what_minds_the_order_of_axes_is_an_obstacle(between, outputs):
    assert exact(PASS, X, f"a = {THERE}(x)  {between}  y = {BACK}(b)", outputs).unchanged
