import numpy as np
import pytest

from support import signed
from support.fusing import assert_declined
from support.rewriting import rewrite

HALVES = "a = Slice(x, zero, four, last) b = Slice(x, four, end, last) "
SHUFFLE = "m = Neg(b) r = Concat<axis=-1>(m, a) "
TURN = "p = Mul(x, cos) q = Mul(sin, r) y = Add(q, p)"
TABLES = "cos = Cos(full) sin = Sin(full) "
DOUBLED = "full = Concat<axis=-1>(angles, angles) " + TABLES
TWICE_EACH = """column = Unsqueeze(angles, fifth) pairs = Expand(column, two)
    full = Reshape(pairs, flat) """
NEIGHBOURS = """a = Slice(x, zero, end, last, two) b = Slice(x, one, end, last, two) m = Neg(b)
    m1 = Unsqueeze(m, fifth) a1 = Unsqueeze(a, fifth) both = Concat<axis=-1>(m1, a1)
    r = Reshape(both, flat) """
BY_HALVES = """cos = Cos(angles) sin = Sin(angles) ac = Mul(a, cos) bs = Mul(b, sin)
    bc = Mul(cos, b) as = Mul(a, sin) u = Sub(ac, bs) v = Add(bc, as) y = Concat<axis=3>(u, v)"""
NUMBERS = {"zero": 0, "one": 1, "two": 2, "four": 4, "fifth": 4, "eight": 8, "end": 99, "last": -1}


def rotary(body, x="b,3,s,8", angles="b,1,s,4", opset=23, name="x", **weights):
    text = f"g (float[{x}] {name}, float[{angles}] angles) => (float[?,?,?,?] y) {{ {body} }}"
    numbers = {key: np.array([number]) for key, number in NUMBERS.items()}
    result = rewrite("fuse-rotary", text, opset, flat=np.array([0, 0, 0, 8]), **numbers, **weights)
    if result.run.log:
        shapes = (
            [int({"b": 2, "s": 5}.get(d, d)) for d in dims.split(",")] for dims in (x, angles)
        )
        result.assert_same_outputs(
            **dict(zip((name, "angles"), (signed(*s) for s in shapes), strict=True))
        )
    return result


@pytest.mark.parametrize(
    "body",
    [
        DOUBLED + HALVES + SHUFFLE + TURN,
        DOUBLED + "a, b = Split<axis=3, num_outputs=2>(x) " + SHUFFLE + TURN,
        TWICE_EACH + TABLES + NEIGHBOURS + TURN,
        HALVES + BY_HALVES,
    ],
)
@pytest.mark.parametrize(
    ("x", "angles"), [("b,3,s,8", "b,1,s,4"), ("b,3,s,8", "1,1,s,4"), ("b,s,3,8", "b,s,1,4")]
)
def test_each_spelling_in_each_layout(body, x, angles):
    result = rotary(body, x, angles)
    assert result.ops.count("RotaryEmbedding") == 1
    assert "Mul" not in result.ops


def test_a_stored_table_that_is_sliced_by_position():
    body = "n = Shape<start=2, end=3>(x) full = Slice(table, zero, n) " + TABLES
    table = np.tile(signed(5, 4), 2)
    assert "Mul" not in rotary(body + HALVES + SHUFFLE + TURN, "b,3,5,8", table=table).ops
    table[2, 6] += 1
    assert_declined(rotary(body + HALVES + SHUFFLE + TURN, "b,3,5,8", table=table), "angles")


def test_only_the_first_part_of_a_head():
    body = "x = Slice(whole, zero, eight, last) rest = Slice(whole, eight, end, last) " + DOUBLED
    body += HALVES + SHUFFLE + TURN.replace("y =", "z =") + " y = Concat<axis=-1>(z, rest)"
    result = rotary(body, "b,3,s,12", name="whole")
    last = result.model.graph[-1]
    assert (last.op_type, last.attributes.get_int("rotary_embedding_dim")) == ("RotaryEmbedding", 8)


@pytest.mark.parametrize(
    "body",
    [
        TWICE_EACH + TABLES + HALVES + SHUFFLE + TURN,
        DOUBLED + NEIGHBOURS + TURN,
        "n = Neg(angles) full = Concat<axis=-1>(angles, n) " + TABLES + HALVES + SHUFFLE + TURN,
    ],
)
def test_the_numbers_of_a_pair_must_share_their_angle(body):
    assert_declined(rotary(body), "different angles")


@pytest.mark.parametrize(
    "shuffle", ["m = Neg(a) r = Concat<axis=-1>(b, m) ", "m = Neg(a) r = Concat<axis=-1>(m, b) "]
)
def test_another_shuffle_is_no_match(shuffle):
    assert rotary(DOUBLED + HALVES + shuffle + TURN).run.log == []


def test_each_head_may_not_have_angles_of_its_own():
    assert_declined(rotary(DOUBLED + HALVES + SHUFFLE + TURN, angles="b,3,s,4"), "all the heads")


def test_an_older_opset_is_told_what_it_lacks():
    assert_declined(rotary(DOUBLED + HALVES + SHUFFLE + TURN, opset=18), "needs opset 23")
