import pytest

from support.exact import exact

PASS = "merge-concats"
X = "float[n,4] x, float[n,4] z, float[n,0] empty"


@pytest.mark.parametrize(
    ("body", "formula"),
    [
        ("a = Concat<axis=-1>(x, z)  y = Concat<axis=1>(z, a)", "Concat<axis=1>(z, x, z)"),
        ("y = Concat<axis=1>(x, empty, z)", "Concat<axis=1>(x, z)"),
        ("a, b = Split<axis=1>(x)  y = Concat<axis=-1>(z, a, b)", "Concat<axis=-1>(z, x)"),
        ("a, b = Split<axis=1>(x)  c = Concat<axis=1>(a, b)  y = Neg(c)", "Neg(x)"),
    ],
)
def test_a_concat_is_simplified(body, formula):
    assert exact(PASS, X, body).formula == formula


@pytest.mark.parametrize(
    "body",
    [
        "a = Concat<axis=0>(x, z)  b = Concat<axis=0>(z, x)  y = Concat<axis=1>(a, b)",
        "a = Concat<axis=0>(x, z)  y = Concat<axis=0>(a, a)",
        "y = Concat<axis=0>(empty, empty)",
        "a, b = Split<axis=1>(x)  y = Concat<axis=1>(b, a)",
        "a, b = Split<axis=1>(x)  y = Concat<axis=0>(a, b)",
    ],
)
def test_a_near_miss_stays(body):
    assert exact(PASS, X, body).unchanged
