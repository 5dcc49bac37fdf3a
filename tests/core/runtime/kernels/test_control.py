"""Subgraphs, functions, sequences and optionals, against onnxruntime."""

import numpy as np
import pytest

from passlens.core.model import from_proto
from passlens.core.runtime import Plan
from passlens.core.support.errors import RunError
from support import assert_same_outputs, ort_run, parse, parse_proto, signed


def check(text, opset=17, **inputs):
    proto = parse_proto(text, opset)
    inputs = {name: np.asarray(value) for name, value in inputs.items()}
    assert_same_outputs(Plan(from_proto(proto)).run(inputs), ort_run(proto, inputs))


LOOP = """g (float[2,3] x, int64 trips, bool start, int64 stop) => (y, all) {
    outer = Neg(x)
    y, all = Loop(%s, x) <
        body = b (int64 i, bool going, float[2,3] a) => (bool more, float[2,3] b, float[2,3] item) {
            more = Less(i, stop)
            b = If(more) <
                then_branch = t () => (u) { u = Add(a, outer) },
                else_branch = e () => (v) { v = Mul(a, outer) }>
            item = Abs(a)
        }>
}"""


@pytest.mark.parametrize("limits", ["trips, start", 'trips, ""', '"", start', '"", ""'])
@pytest.mark.parametrize(("trips", "start"), [(0, True), (2, True), (9, True), (9, False)])
def test_loop_with_captures_two_levels_down(limits, trips, start):
    check(LOOP % limits, x=signed(2, 3), trips=trips, start=start, stop=3)


def test_loop_whose_state_grows_and_swaps():
    text = """g (float[n] x, float[m] y, int64 trips) => (p, q) {
        p, q = Loop(trips, "", x, y) <
            body = b (int64 i, bool c, float[?] a, float[?] b) => (bool d, float[?] e, float[?] f) {
                d = Identity(c)
                e = Concat<axis = 0>(b, a)
                f = Identity(a)
            }>
    }"""
    check(text, x=signed(2), y=signed(0), trips=4)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("directions", [(0, 0), (0, 1), (1, 0)])
def test_scan_axes_and_directions(axis, directions):
    text = f"""g (float[?] s, float[?,?] x) => (last, all) {{
        last, all = Scan(s, x) <
            num_scan_inputs = 1, scan_input_axes = [{axis}], scan_output_axes = [{-1 - axis}],
            scan_input_directions = [{directions[0]}], scan_output_directions = [{directions[1]}],
            body = b (float[?] a, float[?] row) => (float[?] b, float[?] item) {{
                b = Sub(row, a)
                item = Neg(b)
            }}>
    }}"""
    check(text, s=signed(2 if axis else 3), x=signed(2, 3))


def test_scan_of_opset_8_has_a_batch_and_lengths():
    text = """g (int64[2] n, float[2,3] s, float[2,4,3] x) => (last, all) {
        last, all = Scan(n, s, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[3] a, float[3] row) => (float[3] b, float[3] item) {
                b = Sub(row, a)
                item = Neg(b)
            }>
    }"""
    check(text, 8, n=[2, 4], s=signed(2, 3), x=signed(2, 4, 3))


def test_functions_pass_attributes_down_and_may_omit_inputs():
    text = """<ir_version: 10, opset_import: ["": 17, "my": 1]>
    g (float[5] x, float top, bool c) => (float[5] a, float[5] b, float[5] d) {
        a = my.Outer<slope = 0.5>(x, c, top)
        b = my.Outer(x, c)
        d = my.Leak(x)
    }
    <domain: "my", opset_import: ["": 17, "my": 1]>
    Outer <slope: float = 3.0> (p, flag, high) => (q) {
        t = If(flag) <
            then_branch = yes () => (u) { u = my.Leak<k: float = @slope>(p) },
            else_branch = no () => (v) { v = Neg(p) }>
        q = Clip(t, "", high)
    }
    <domain: "my", opset_import: ["": 17]>
    Leak <k> (p) => (q) { q = LeakyRelu<alpha: float = @k>(p) }"""
    x = np.float32([-2, -1, 0, 1, 2])
    outputs = Plan(parse(text)).run({"x": x, "top": np.float32(1), "c": np.array(True)})
    assert outputs["a"].tolist() == [-1, -0.5, 0, 1, 1]
    assert outputs["b"].tolist() == [-6, -3, 0, 1, 2]
    assert outputs["d"].tolist() == pytest.approx([-0.02, -0.01, 0, 1, 2])


def test_sequences_are_never_changed_in_place():
    text = """g (float[2] a, float[2] b, int64 at) => (one, two, three, n, item) {
        s = SequenceConstruct(a, b)
        c = Neg(a)
        longer = SequenceInsert(s, c, at)
        shorter = SequenceErase(s, at)
        one = ConcatFromSequence<axis = -1, new_axis = 1>(longer)
        two = ConcatFromSequence<axis = 0>(shorter)
        three = ConcatFromSequence<axis = 0>(s)
        n = SequenceLength(s)
        item = SequenceAt(longer, at)
    }"""
    for at in -2, -1, 0, 1:
        check(text, a=signed(2), b=signed(2, seed=1), at=at)
    with pytest.raises(RunError, match="position 5 is outside a sequence of 2"):
        Plan(parse(text)).run({"a": signed(2), "b": signed(2), "at": np.array(5)})


def test_an_optional_input_may_be_none_or_left_out():
    text = (
        "g (optional(seq(float[n])) x) => (has, y) { has = OptionalHasElement(x) y = Identity(x) }"
    )
    plan = Plan(parse(text))
    for inputs in {}, {"x": None}:
        assert plan.run(inputs) == {"has": False, "y": None}
    outputs = plan.run({"x": [signed(2), signed(3)]})
    assert outputs["has"] and [item.shape for item in outputs["y"]] == [(2,), (3,)]


def test_a_random_node_in_a_loop_draws_afresh_each_time():
    text = """g (n) => (y) { y = Loop(n, "") <
        body = b (i, going) => (going, r) { r = RandomNormal<shape = [1]>() }> }"""
    assert len(np.unique(Plan(parse(text)).run({"n": np.array(5)})["y"])) == 5
