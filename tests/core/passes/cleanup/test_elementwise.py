import pytest

from support.exact import exact

PASS = "simplify-elementwise"
X = "float[n,3] x, float[n,1] z, bool[n,3] c"


@pytest.mark.parametrize(
    ("body", "formula"),
    [
        ("a = Neg(x)  b = Neg(a)  y = Exp(b)", "Exp(x)"),
        ("a = Floor(x)  y = Floor(a)", "Floor(x)"),
        ("a = Not(c)  y = Where(a, x, z)", "Where(c, z, x)"),
        ("a = Neg(x)  y = Add(a, z)", "Sub(z, x)"),
        ("a = Neg(x)  y = Sub(z, a)", "Add(z, x)"),
        ("m = Cast<to=1>(c)  a = Mul(m, x)  y = Mul(a, m)", "Mul(Cast<to=1>(c), x)"),
        ("s = Shape(x)  e = Expand(z, s)  y = Sub(e, x)", "Sub(z, x)"),
        ("s = Shape(x)  e = ConstantOfShape(s)  y = Where(c, e, z)", "Where(c, 0.0, z)"),
    ],
)
def test_an_identity_is_applied(body, formula):
    assert exact(PASS, X, body).formula == formula


@pytest.mark.parametrize(
    "body",
    [
        "a = Neg(x)  y = Abs(a)",
        "a = Floor(x)  y = Ceil(a)",
        "a = Neg(x)  y = Sub(a, z)",
        "i = Cast<to=6>(z)  m = Cast<to=1>(i)  a = Mul(m, x)  y = Mul(a, m)",
        "s = Shape(x)  e = Expand(z, s)  y = Sub(e, z)",
        "e = Expand(z, $[1,1,1])  y = Sub(e, x)",
        "s = Shape(x)  e = ConstantOfShape(s)  y = Add(e, z)",
    ],
)
def test_a_near_miss_stays(body):
    assert exact(PASS, X, body).unchanged


def test_one_of_two_expands_stays():
    body = "s = Shape(x)  a = Expand(z, s)  b = Expand($2.0, s)  y = Mul(a, b)"
    assert exact(PASS, X, body).ops == ["Shape", "Expand", "Mul"]
