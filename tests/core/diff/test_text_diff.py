import re

import pytest

from passlens.core.diff.model_diff import diff_models
from passlens.core.diff.text_diff import text_diff
from support import parse, signed
from support.scrambling import random_model


def test_matched_nodes_read_the_same_under_other_names():
    a = parse("g (float[2] x) => (float[2] y) { r = Relu(x) n = Neg(r) y = Abs(n) }")
    b = parse("g (float[2] i) => (float[2] o) { p = Relu(i) e = Exp(p) q = Sin(e) o = Abs(q) }")
    assert text_diff(a, b).splitlines() == [
        "--- a",
        "+++ b",
        "@@ -1,5 +1,6 @@",
        " input %x: float32[2]",
        " %r = Relu(%x)",
        "-%n = Neg(%r)",
        "+%e = Exp(%r)",
        "+%n = Sin(%e)",
        " %y = Abs(%n)",
        " output %y: float32[2]",
    ]


def test_other_weights_of_the_same_shape_show():
    text = "g (float[20] x) => (float[20] y) { y = Add(x, w) }"
    lines = text_diff(parse(text, w=signed(20)), parse(text, w=signed(20) + 0.5)).splitlines()
    (added,) = [line for line in lines[2:] if line.startswith("+")]
    assert added.endswith("# input B: values differ by up to 0.5")


def test_an_interface_change_shows():
    text = "g (float[{}] x) => (float[?] y) {{ y = Relu(x) }}"
    assert "+# Input x: float32[2] → float32[3]" in text_diff(
        *(parse(text.format(n)) for n in "23")
    )


@pytest.mark.parametrize("seed", range(20))
def test_hunks_count_their_lines_and_hold_every_change(seed):
    a, b = random_model(40, seed), random_model(34, seed)
    diff = diff_models(a, b)
    _, *parts = re.split(r"^@@ -(\d+),(\d+) \+(\d+),(\d+) @@\n", text_diff(a, b), flags=re.M)
    shift = removed = 0
    for index in range(0, len(parts), 5):
        old_start, old_count, new_start, new_count = map(int, parts[index : index + 4])
        signs = [line[0] for line in parts[index + 4].splitlines()]
        assert old_count == len(signs) - signs.count("+")
        assert new_count == len(signs) - signs.count("-")
        assert new_start - old_start == shift
        shift += new_count - old_count
        removed += signs.count("-")
    assert removed >= len(diff.removed) + len(diff.changed) > 0
