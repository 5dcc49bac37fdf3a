import numpy as np
import pytest

from support import signed
from support.shaped import Shaped
from support.soundness import audit

BRANCHES = """g (float[n,4] x, bool c) => (float[] y) {
    [if] y = If(c) <
        then_branch = yes () => (float[] a) { a = Concat<axis=0>(x, x) },
        else_branch = no () => (float[] b) { b = %s }
    >
}"""


def test_if_takes_the_hull():
    shaped = Shaped(BRANCHES % "Identity(w)", w=signed(5, 4))
    assert shaped.dims() == ["≤max(2*n,5)", "4"]
    assert (shaped.maxima(n=2), shaped.maxima(n=8)) == ([5, 4], [16, 4])
    assert shaped.dims("if/then_branch/a") == ["2*n", "4"]


def test_branches_that_agree_stay_exact():
    shaped = Shaped(BRANCHES % "Tile(x, twice)", twice=np.array([2, 1]))
    assert shaped.dims() == ["2*n", "4"]


def test_branches_of_different_rank_name_the_node():
    tensor = Shaped(BRANCHES % "ReduceSum<keepdims=0>(x)").bound(8).tensors["y"]
    assert (tensor.dims, tensor.lost_at) == (None, "if")


def test_what_a_branch_demands_does_not_pin_an_input():
    shaped = Shaped(BRANCHES % "MatMul(w, x)", w=signed(2, 7))
    assert shaped.dims("x") == ["n", "4"]
    assert shaped.constraints == ["n = 7 in if/else_branch"]


def test_a_branch_that_never_runs_is_ignored():
    text = BRANCHES.replace(", bool c", "") % "MatMul(x, w)"
    shaped = Shaped(text, c=np.array(True), w=signed(3, 3))
    assert (shaped.dims(), shaped.shapes.problems) == (["2*n", "4"], [])


def loop(step, condition="Identity(going)", trips="count", **options):
    text = f"""g (float[n] x, float[k] z, int64 limit) => (float[] y, float[] all) {{
        size = Shape(x)
        count = Squeeze(size)
        [loop] y, all = Loop({trips}, true, z) <
            body = b (int64 i, bool going, float[] state) => (bool on, float[] next, float[] row) {{
                next = {step}
                length = Size(next)
                on = {condition}
                row = Neg(z)
            }}
        >
    }}"""
    return Shaped(text, true=np.array(True), nine=np.int64(9), **options)


@pytest.mark.parametrize(
    ("step", "condition", "formula", "most"),
    [
        ("Relu(state)", "Identity(going)", "k", 3),
        ("Concat<axis=0>(state, z)", "Identity(going)", "k*n+k", 15),
        ("Concat<axis=0>(state, z)", "Less(length, nine)", "k*loop_trips+k", 15),
        ("Unique(state)", "Identity(going)", "≤k", 3),
        ("Identity(x)", "Identity(going)", "≤max(k,n)", 4),
        ("Concat<axis=0>(state, state)", "Identity(going)", "loop_carried1_axis0_final", None),
    ],
)
def test_loop_reaches_a_fixed_point(step, condition, formula, most):
    shaped = loop(step, condition)
    assert (shaped.dims(), shaped.maxima(n=4, k=3)) == ([formula], [most])
    assert shaped.maxima("all", n=4, k=3) == [4, 3]
    for n in range(5):
        audit(shaped.model, {"x": signed(n), "z": signed(3), "limit": np.int64(0)})


def test_a_bound_on_an_unknown_trip_count_bounds_the_rest():
    shaped = loop("Concat<axis=0>(state, z)", trips="limit")
    assert shaped.bound(4).tensors["y"].lost_at == "loop"
    assert shaped.maxima(k=3, loop_trips=10) == [33]
    assert shaped.maxima("loop/body/state", k=3, loop_trips=10) == [30]


def test_passes_learn_nothing_of_what_a_loop_may_never_stack():
    assert loop("Relu(state)", trips="limit", assume=False).dims("all") is None
    counted = loop("Relu(state)", assume=False)
    assert (counted.dims("all"), counted.nonempty("all")) == (["n", "k"], {"n"})


def test_a_loop_that_fills_a_sequence():
    text = """g (float[n,4] x) => (float[] y) {
        size = Shape<end=1>(x)
        count = Squeeze(size)
        none = SequenceEmpty()
        rows = Loop(count, true, none) <
            body = body (int64 i, bool going, seq(float[]) list) => (bool on, seq(float[]) more) {
                on = Identity(going)
                row = Gather(x, i)
                more = SequenceInsert(list, row)
            }
        >
        y = ConcatFromSequence<axis=0, new_axis=1>(rows)
    }"""
    shaped = Shaped(text, true=np.array(True))
    assert shaped.dims() == ["n", "4"]
    audit(shaped.model, {"x": signed(3, 4)})


def test_scan():
    text = """g (float[b,t,4] x, float[b,4] start) => (float[] last, float[] y) {
        last, y = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
            body = body (float[] sum, float[] row) => (float[] next, float[] out) {
                next = Add(sum, row)
                out = Neg(next)
            }
        >
    }"""
    shaped = Shaped(text)
    assert (shaped.dims("last"), shaped.dims()) == (["b", "4"], ["b", "4", "t"])


def test_deeply_nested_loops_finish():
    inner = "s{0} = Concat<axis=0>(c{0}, x)"
    depth = 14
    text = inner.format(depth)
    for level in reversed(range(depth)):
        below = level + 1
        inputs = f"int64 i{below}, bool g{below}, float[] c{below}"
        outputs = f"bool o{below}, float[] s{below}"
        body = f"b ({inputs}) => ({outputs}) {{ o{below} = Identity(g{below}) {text} }}"
        text = f"s{level} = Loop(trips, true, c{level}) <body = {body}>"
    graph = f"g (float[n] c0, float[n] x) => (float[] s0) {{ {text} }}"
    shaped = Shaped(graph, trips=np.int64(1), true=np.array(True))
    assert not [problem for problem in shaped.shapes.problems if problem.kind == "error"]
    audit(shaped.model, {"c0": signed(2), "x": signed(2)}, shaped.shapes)
