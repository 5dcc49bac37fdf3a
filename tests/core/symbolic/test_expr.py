import itertools
import operator
import pickle
import random

import pytest

from passlens.core.shapes import const, symbol
from passlens.core.symbolic.algebra import (
    broadcast_of,
    ceil_div,
    loosen,
    maximum,
    minimum,
    shortest,
)
from passlens.core.symbolic.expr import Form
from passlens.core.symbolic.ranges import Ranges

batch, seq, h, n = map(symbol, ["batch", "seq", "h", "n"])


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (seq * batch, "batch*seq"),
        (512 - seq, "512-seq"),
        ((h - 1) // 2 + 1, "(h+1)//2"),
        (ceil_div(ceil_div(ceil_div(h, 2), 2), 2), "(h+7)//8"),
        (n + (8 - n % 8) % 8, "8*((n+7)//8)"),
        ((4 * n + 2) // 8, "n//2"),
        (768 * batch * seq // (12 * seq), "64*batch"),
        ((seq * seq - 1) // (seq + 1), "seq-1"),
        (minimum(minimum(n, 5), 7, n + 1), "min(n,5)"),
        (maximum(n, n // 2), "n"),
        (maximum(maximum(h // 2, 1) // 2, 1), "max(h//4,1)"),
        (shortest(n + n % 2), "2*((n+1)//2)"),
        (shortest(n - (n + 1) // 2), "n//2"),
        (shortest(h // 4 - h // 8), "(h+4)//8"),
        (-(n // 2), "-(n//2)"),
        (symbol("batch size") * 2, "2*`batch size`"),
        (symbol("x[2]") + symbol("p2o.Dim.0"), "p2o.Dim.0+x[2]"),
    ],
)
def test_formulas_read_as_a_person_writes_them(expr, text):
    assert str(expr) == text


def test_equal_formulas_are_equal_and_hash_alike():
    assert {(batch + 1) * seq, seq + seq * batch} == {batch * seq + seq}
    assert (seq - seq) == 0 and (seq - seq).as_int() == 0 and seq.as_int() is None
    assert pickle.loads(pickle.dumps((h + 1) // 2)) == (h + 1) // 2


def test_provers_never_see_more_than_that_sizes_are_not_negative():
    assert (n - n // 2).is_nonnegative()
    assert not (512 - seq).is_nonnegative()
    assert not (2 * seq - 1).is_nonnegative()
    assert (seq * seq - seq).is_nonnegative(nonempty=["seq"])
    assert (2 * ((h + 31) // 32)).at_least((h + 15) // 16)
    assert n.at_least(symbol("count", Form.DATA, limit=n))
    assert (6 * n).exact_div(4) is None
    assert (6 * n * h).exact_div(2 * h) == 3 * n


@pytest.mark.parametrize(
    ("expr", "highs", "most"),
    [
        (512 - seq, {"seq": 128}, 512),
        ((8 - n % 8) % 8, {"n": 16}, 7),
        ((8 - n % 8) % 8, {}, 7),
        (seq * (512 - seq), {"seq": 512}, 256 * 256),
        (seq * seq, {"seq": 50}, 2500),
        (n - n // 2, {"n": 10**12}, 5 * 10**11),
        (batch * seq, {"batch": 8}, None),
        (minimum(n, 5), {}, 5),
        (h // n, {"h": 12, "n": 4}, 12),
    ],
)
def test_a_maximum_is_over_the_whole_range(expr, highs, most):
    assert Ranges({name: (0, high) for name, high in highs.items()}).greatest(expr) == most


OPERATIONS = [
    *[(function, function) for function in (operator.add, operator.sub, operator.mul)],
    *[(function, function) for function in (operator.floordiv, operator.mod)],
    (minimum, min),
    (maximum, max),
]


def random_formula(rng, depth):
    """An expression, and a function that computes it without any simplification."""
    if depth == 0 or rng.random() < 0.15:
        leaf = rng.choice(["h", "n", "h", "n", -3, 1, 2, 3, 8])
        if isinstance(leaf, str):
            return symbol(leaf), lambda sizes: sizes[leaf]
        return const(leaf), lambda sizes: leaf
    symbolic, plain = rng.choice(OPERATIONS)
    (a, first), (b, second) = random_formula(rng, depth - 1), random_formula(rng, depth - 1)
    if b == 0:
        return a, first
    return symbolic(a, b), lambda sizes: plain(first(sizes), second(sizes))


@pytest.mark.parametrize("seed", range(10))
def test_random_formulas_agree_with_plain_arithmetic(seed):
    rng = random.Random(seed)
    for _ in range(60):
        expr, compute = random_formula(rng, 3)
        values = []
        for point in itertools.product(range(10), range(7)):
            sizes = dict(zip("hn", point, strict=True))
            try:
                values.append(compute(sizes))
            except ZeroDivisionError:
                continue
            assert expr.evaluate(sizes) == eval(str(expr), {}, sizes) == values[-1], expr
            assert shortest(expr).evaluate(sizes) == values[-1], expr
            assert expr.substitute({"h": point[0]}).evaluate(sizes) == values[-1], expr
            assert values[-1] >= 0 or not expr.is_nonnegative(), expr
            assert values[-1] >= 0 or 0 in point or not expr.is_nonnegative("hn"), expr
        if values:
            assert Ranges({"h": (0, 9), "n": (0, 6)}).greatest(expr) >= max(values), expr


@pytest.mark.parametrize("seed", range(5))
def test_loosening_gives_an_upper_bound(seed):
    rng, found = random.Random(seed), 0
    for _ in range(60):
        expr, _ = random_formula(rng, 3)
        try:
            expr = expr.substitute({"n": symbol("count", Form.DATA, limit=h)})
        except ZeroDivisionError:
            continue
        if (upper := loosen(expr, lambda atom: atom.name == "count")) is None:
            continue
        found += 1
        assert "count" not in upper.symbols
        for count, size in itertools.combinations_with_replacement(range(7), 2):
            try:
                value = expr.evaluate({"h": size, "count": count})
            except ZeroDivisionError:
                continue
            assert upper.evaluate({"h": size}) >= value, (expr, upper)
    assert found > 20


def test_broadcasting_with_an_empty_axis_is_empty():
    both = broadcast_of(h, n)
    assert [both.evaluate({"h": a, "n": b}) for a, b in [(1, 0), (1, 5), (5, 5)]] == [0, 5, 5]
    assert not both.at_least(h)
