import pytest

from support.exact import exact
from support.rewriting import rewrite

PASS = "unpack-sequences"
X = "float[n,5] x, float[n,5] z"
LIST = "e = SequenceConstruct(x, z)  k = Neg(x)  s = SequenceInsert(e, k, $-1) "


@pytest.mark.parametrize(
    ("body", "formula"),
    [
        (f"{LIST} y = SequenceAt(s, $-2)", "Neg(x)"),
        (f"{LIST} y = SequenceLength(s)", "3"),
        (f"{LIST} y = ConcatFromSequence<axis=1>(s)", "Concat<axis=1>(x, Neg(x), z)"),
        (
            "s = SplitToSequence<axis=1>(x, $2)  y = SequenceAt(s, $-1)",
            "Split<axis=1>(x, [2,2,1]).2",
        ),
        (
            "s = SplitToSequence<axis=1>(x, $[1,4])  y = SequenceAt(s, $0)",
            "Split<axis=1>(x, [1,4]).0",
        ),
        (
            "s = SplitToSequence<axis=1, keepdims=0>(x)  y = SequenceAt(s, $3)",
            "Gather<axis=1>(x, 3)",
        ),
    ],
)
def test_known_items_become_tensors(body, formula):
    assert exact(PASS, X, body).formula == formula


@pytest.mark.parametrize(
    "body",
    [
        f"{LIST} y = ConcatFromSequence<axis=0, new_axis=1>(s)",
        f"{LIST} n = Size(x)  i = Mod(n, $3)  y = SequenceAt(s, i)",
        "e = SequenceConstruct(x, z)  s = SequenceErase(e, $0)  y = SequenceAt(s, $0)",
        "s = SplitToSequence(x, $2)  y = SequenceAt(s, $-1)",
        "s = SplitToSequence<axis=1>(x, $2)  y = ConcatFromSequence<axis=1>(s)",
    ],
)
def test_other_sequences_stay(body):
    assert exact(PASS, X, body).unchanged


def test_keepdims_0_with_given_lengths_is_left_to_the_run():
    text = """g (float[3,2] x) => (float[1,2] y) {
        s = SplitToSequence<keepdims=0>(x, one)  y = SequenceAt(s, one) }"""
    assert "runtimes differ" in rewrite("unpack-sequences", text, one=1).remarks
