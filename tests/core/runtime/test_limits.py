"""A run stops, with a clear message, before it takes too much memory or time."""

import tracemalloc

import numpy as np
import pytest

from passlens.core.model import from_proto
from passlens.core.runtime import Plan, evaluate_node
from passlens.core.support.errors import LimitError
from support import parse
from support.random_nodes import NEWEST, node_model

LIMIT = 16 << 20
N = 4096  # N * N floats are four times the limit


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setenv("PASSLENS_RUN_BYTES", str(LIMIT))


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def ints(*values):
    return np.array(values, np.int64)


COLUMN, ROW, PIXEL, ONE = ones(N, 1), ones(1, N), ones(1, 1, 1, 1), np.float32(1)
ZEROS = np.zeros(N, np.int64)
WIDE = np.broadcast_to(ONE, (N, N))  # an input does not count, but a result of its size does

GREEDY_NODES = [
    ("ConstantOfShape", [ints(N, N)], {}),
    ("ConstantOfShape", [ints(2**40, 2**40)], {}),  # overflows int64
    ("Expand", [ONE, ints(N, N)], {}),
    ("Tile", [ROW, ints(N, 1)], {}),
    ("Range", [np.int64(0), np.int64(2**62), np.int64(1)], {}),
    *[(op, [COLUMN, ROW], {}) for op in ("Add", "Div", "Mod", "Pow", "Max", "Sum", "PRelu")],
    ("Less", [ones(2 * N, 1), ROW], {}),
    ("Where", [COLUMN > 0, ROW, ONE], {}),
    ("MatMul", [COLUMN, ROW], {}),
    ("MatMul", [ones(N, 1, 1, 1), ones(N, 1, 1)], {}),
    ("Gemm", [COLUMN, ROW], {}),
    ("MatMulInteger", [COLUMN.astype(np.uint8), ROW.astype(np.uint8)], {}),
    ("Einsum", [COLUMN, ROW], {"equation": "ij,jk"}),
    ("Pad", [ROW, ints(N, 0, 0, 0)], {}),
    ("Pad", [ROW, ints(N, 0, 0, 0)], {"mode": "edge"}),
    ("Resize", [PIXEL, None, None, ints(1, 1, N, N)], {}),
    ("Resize", [PIXEL, None, np.float32([1, 1, N, N])], {"mode": "linear"}),
    ("Conv", [PIXEL, PIXEL], {"pads": [N, N, 0, 0]}),
    ("Conv", [ones(1, 1, N), ones(N, 1, 1)], {}),
    ("Conv", [ones(1, 2, 1, 2 * N), ones(2, 2, 1, N)], {}),  # only its im2col matrix is large
    ("ConvTranspose", [ones(1, 1, 2, 2), PIXEL], {"strides": [N, N]}),
    ("MaxPool", [PIXEL], {"kernel_shape": [N, N], "pads": [N - 1] * 4}),
    ("MaxUnpool", [PIXEL, ZEROS[:1].reshape(1, 1, 1, 1)], {"kernel_shape": [N, N]}),
    ("Gather", [ROW, ZEROS], {}),
    ("GatherND", [ROW, ZEROS[:, None]], {}),
    ("OneHot", [ZEROS, np.int64(N), ones(2)], {}),
    ("Concat", [ones(N, 64)] * 64, {"axis": 1}),
    ("ReduceSum", [ones(0, N, N), ints(0)], {}),
    ("NonZero", [WIDE], {}),
    ("Cast", [WIDE], {"to": 11}),
    ("Relu", [WIDE], {}),
    ("Softmax", [WIDE], {}),
    ("Reshape", [np.broadcast_to(ROW, (N, N)), ints(-1)], {}),
    ("EyeLike", [WIDE], {}),
    ("RandomNormal", [], {"shape": [N, N]}),
    ("Attention", [ones(1, 1, N, 1)] * 3, {}),
    ("RNN", [ones(N, 64, 1), ones(1, 64, 1), ones(1, 64, 64)], {}),
    ("DFT", [ones(1, 2, 1), np.int64(N * N)], {}),
    ("STFT", [ones(1, 2 * N, 1), np.int64(1), None, np.int64(N)], {}),
    ("GridSample", [ones(1, N, 1, 1), ones(1, N, 1, 2)], {}),
    ("RoiAlign", [PIXEL, ones(1, 4), ints(0)], {"output_height": N, "output_width": N}),
    ("HannWindow", [np.int64(N * N)], {}),  # through its function
    ("Col2Im", [ones(1, 1, 1), ints(N, N), ints(1, 1)], {"strides": [N, N]}),  # onnx.reference
]


@pytest.mark.parametrize(("op_type", "inputs", "attributes"), GREEDY_NODES)
def test_a_large_result_is_refused_before_it_is_made(op_type, inputs, attributes, small_memory):
    proto, feeds = node_model(op_type, inputs, NEWEST, **attributes)
    plan = Plan(from_proto(proto))
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match=rf"'node' \({op_type}\).*16.0 MiB \(PASSLENS_RUN_B"):
            plan.run(feeds)
        assert tracemalloc.get_traced_memory()[1] < LIMIT
    finally:
        tracemalloc.stop()


def test_one_node_alone_has_the_same_limit(small_memory):
    model = parse("g (s) => (y) { y = ConstantOfShape(s) }")
    with pytest.raises(LimitError, match=r"needs 64\.0 MiB more"):
        evaluate_node(model.graph[0], [ints(N, N)], model.opset_imports)


def chain(op_type, count, kept):
    """`count` nodes in a row, of which the outputs of the last `kept` stay alive."""
    nodes = "\n".join(f"[n{i + 1}] v{i + 1} = {op_type}(v{i})" for i in range(count))
    outputs = ", ".join(f"v{count - i}" for i in range(kept))
    return Plan(parse(f"g (v0) => ({outputs}) {{ {nodes} }}"))


def test_live_values_add_up_and_freed_ones_do_not(small_memory):
    feeds = {"v0": ones(5 << 18)}  # 5 MiB
    assert chain("Neg", 20, kept=3).run(feeds)["v20"][0] == 1
    with pytest.raises(LimitError, match=r"'n20'.*needs 5.0 MiB more, with 15.0 MiB in use"):
        chain("Neg", 20, kept=4).run(feeds)


def test_views_and_weights_cost_nothing(small_memory):
    assert len(chain("Transpose", 20, kept=20).run({"v0": ones(N, 2048)})) == 20
    model = parse("g (i) => (y) { y = Gather(table, i) }", table=ones(N, 2048))
    assert Plan(model).run({"i": ints(3)})["y"].shape == (1, 2048)


def loop(condition, scanned="x"):
    return Plan(
        parse(f"""g (x) => (y, all) {{
            [forever] y, all = Loop("", "", x) <body = b (i, going, a) => (more, b, item) {{
                b = Abs(a)
                zero = Constant<value_int = 0>()
                more = {condition}
                item = Neg({scanned})
            }}>
        }}""")
    )


@pytest.mark.parametrize("condition", ["Identity(going)", "Constant<value = bool {1}>()"])
def test_a_loop_that_plainly_never_ends_stops_at_once(condition):
    with pytest.raises(LimitError, match=r"'forever' \(Loop\).*It never ends"):
        loop(condition).run({"x": ONE})


@pytest.mark.parametrize("by_setting", [False, True])
def test_any_other_endless_loop_stops_at_the_time_limit(by_setting, monkeypatch):
    monkeypatch.setenv("PASSLENS_RUN_SECONDS", "1" if by_setting else "1000")
    with pytest.raises(LimitError, match=r"'forever'.*not ended after [\d,]+ iterations.*time lim"):
        loop("GreaterOrEqual(i, zero)").run({"x": ONE}, seconds=None if by_setting else 0.3)


def test_a_loop_that_collects_values_stops_at_the_memory_limit(small_memory):
    with pytest.raises(LimitError, match=r"'forever'.*not ended after.*memory limit"):
        loop("GreaterOrEqual(i, zero)").run({"x": ones(N)})


def test_a_growing_sequence_stops_at_the_memory_limit(small_memory):
    text = """g (x, n) => (y) {
        none = SequenceEmpty()
        y = Loop(n, "", none) <body = b (i, going, s) => (going, longer) {
            item = Neg(x)
            longer = SequenceInsert(s, item)
        }>
    }"""
    with pytest.raises(LimitError, match="memory limit"):
        Plan(parse(text)).run({"x": ones(N, 16), "n": np.array(100)})
