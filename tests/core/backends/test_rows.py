"""Which sizes are padded. Each case is also run below its bounds, against onnxruntime."""

import numpy as np
import pytest

from passlens.core.backends.report import find_groups
from passlens.core.model import from_proto
from passlens.core.shapes import Bounds, bound_shapes, infer_shapes
from support import assert_same_outputs, ort_run, parse_proto, signed
from support.random_graphs import PROBES, feeds, random_model
from support.splitting import BOUNDS, split

CONSTANTS = {
    "i0": np.int64([0]),
    "i1": np.int64([1]),
    "i2": np.int64([2]),
    "back": np.int64([-1]),
    "far": np.int64([2**62]),
    "far_back": np.int64([-(2**62)]),
    "zero": np.int64(0),
    "rows": np.int64([-1, 3]),
    "folded": np.int64([3, -1]),
    "shift": np.int64([1, 0, 0, -1, 0, 0]),
    "wider": np.int64([0, 0, 1, 0, 0, 1]),
    "twice": np.int64([2, 1, 1]),
    "doubled": np.float32([1, 1, 2]),
    "w": signed(3, 3),
    "v": signed(3),
    "positive": np.float32([1, 2, 3]),
    "kernel": signed(2, 3, 1),
    "gates": signed(1, 2, 3),
    "memory": signed(1, 2, 2),
    "scale": np.float32(0.1),
}
BOTH, BATCH, SEQ, NONE = {"batch", "seq"}, {"batch"}, {"seq"}, set()
SHAPE = "s = Shape(x) b = Slice(s, i0, i1) "
CASES = [
    ("a = Relu(x) c = Mul(a, x) y = Add(c, v)", BOTH),
    ("y = Softmax<axis=0>(x)", SEQ),
    ("y = Softmax<axis=-3>(x)", SEQ),
    ("y = LogSoftmax<axis=1>(x)", BATCH),
    ("y = Softmax(x)", BOTH),
    ("t = Transpose<perm=[2,1,0]>(x) y = Softmax(t)", SEQ),
    ("y = ReduceMean<axes=[0]>(x)", SEQ),
    ("m = ReduceMean<axes=[0]>(x) y = Sub(x, m)", SEQ),
    ("y = ReduceSum<keepdims=0>(x, i1)", BATCH),
    ("y = ReduceMax(x)", NONE),
    ("y = ArgMax(x)", SEQ),
    ("y = CumSum<reverse=1>(x, zero)", SEQ),
    ("y, at = TopK(x, i2)", BOTH),
    ("y = LayerNormalization(x, v)", BOTH),
    ("y = LayerNormalization<axis=1>(x, scale)", BATCH),
    ("y = LpNormalization<axis=0>(x)", SEQ),
    ("y = MeanVarianceNormalization<axes=[0]>(x)", SEQ),
    ("y = MatMul(x, w)", BOTH),
    ("t = Transpose<perm=[0,2,1]>(x) y = MatMul(x, t)", BATCH),
    ("t = Transpose<perm=[0,2,1]>(x) y = MatMul(w, t)", BOTH),
    ("t = Transpose<perm=[1,2,0]>(x) u = Transpose<perm=[1,0,2]>(x) y = MatMul(t, u)", SEQ),
    ("r = Reshape(x, rows) y = Gemm(r, w, v)", BATCH),
    ("r = Reshape(x, rows) y = Gemm<transA=1>(r, r)", NONE),
    ("r = Reshape(x, rows) n = Neg(r) s = Shape(x) y = Reshape(n, s)", BATCH),
    ("y = Reshape(x, folded)", NONE),
    ("t = Transpose<perm=[1,0,2]>(x) s = Shape(x) y = Reshape(t, s)", NONE),
    ("u = Unsqueeze(x, i0) y = Squeeze(u, i0)", BOTH),
    ("y = Flatten(x)", BOTH),
    ("y = Concat<axis=0>(x, x)", SEQ),
    ("y = Concat<axis=2>(x, x)", BOTH),
    ("y = Tile(x, twice)", SEQ),
    ("y = Slice(x, back, far_back, i0, back)", SEQ),
    ("y = Slice(x, i1, far, i0)", SEQ),
    ("y = Slice(x, i0, far, i0)", BOTH),
    ("y = Gather(x, back)", SEQ),
    ("y = Pad(x, shift)", SEQ),
    ("y = Pad(x, wider)", BOTH),
    ("y = Resize(x, , doubled)", BATCH),
    ("y = Trilu(x)", BATCH),
    ("t = Transpose<perm=[0,2,1]>(x) y = Conv(t, kernel)", BATCH),
    ("t = Transpose<perm=[0,2,1]>(x) y = InstanceNormalization(t, v, v)", BATCH),
    ("t = Transpose<perm=[0,2,1]>(x) y = BatchNormalization(t, v, v, v, positive)", BATCH),
    (
        "t = Transpose<perm=[0,2,1]>(x)"
        "y, m, d = BatchNormalization<training_mode=1>(t, v, v, v, positive)",
        NONE,
    ),
    ("y, last = RNN<hidden_size=2>(x, gates, memory)", SEQ),
    ("q = QuantizeLinear(x, scale) y = DequantizeLinear(q, scale)", BOTH),
    ("y, step, point = DynamicQuantizeLinear(x)", NONE),
    ("y = Shape(x)", BOTH),
    (SHAPE + "f = Cast<to=1>(b) y = Div(x, f)", SEQ),
    (SHAPE + "y = Cast<to=1>(b)", SEQ),
    (SHAPE + "y = Expand(v, s)", BOTH),
    (SHAPE + "y = ConstantOfShape(s)", BOTH),
    (SHAPE + "n = Cast<to=7>(x) y = Add(n, b)", SEQ),
    ("y = NonZero(x)", NONE),
]


def only_group(result, bounds=BOUNDS):
    (group,) = find_groups(bound_shapes(result.model, infer_shapes(result.model), bounds))
    return group


def cut(body, opset=17, options=""):
    used = {name: array for name, array in CONSTANTS.items() if name in body}
    proto = parse_proto(f"g (float[batch,seq,3] x) => (y) {{ {body} }}", opset, **used)
    info = infer_shapes(model := from_proto(proto))[model.graph.outputs[0]]
    proto.graph.output[0].type.tensor_type.elem_type = info.dtype
    for _ in range(info.rank):
        proto.graph.output[0].type.tensor_type.shape.dim.add()
    proto.graph.output[0].type.tensor_type.shape.SetInParent()
    return split(f"backend=onnxruntime {options}", proto)


@pytest.mark.parametrize(("body", "padded"), CASES)
def test_padding_needs_independent_rows(body, padded):
    result = cut(body)
    assert set(only_group(result).layout.padded) == padded
    for batch, seq in ((1, 2), (3, 5), (4, 6)):
        (run,) = result.assert_runs_right(x=signed(batch, seq, 3))
        assert set(run.padded) == (padded if batch < 4 else NONE)


def test_an_old_softmax_works_on_all_later_axes():
    assert set(only_group(cut("y = Softmax<axis=1>(x)", 11)).layout.padded) == BATCH
    assert set(only_group(cut("y = Softmax<axis=0>(x)", 11)).layout.padded) == NONE


def test_the_obstacle_names_its_node():
    layout = only_group(cut("a = Relu(x) [across] y = Softmax<axis=0>(a)")).layout
    assert layout.obstacles == {"batch": "across (Softmax) may mix its rows", "seq": None}


def test_slicing_info():
    (first,) = only_group(cut("y = ReduceSum<keepdims=0>(x, i1)")).layout.slicing_info()
    assert (first.begins, str(first.ends), first.only_first_axis) == ((0, 0), "(batch, 3)", True)
    (later,) = only_group(cut("y = Transpose(x)")).layout.slicing_info()
    assert (str(later.ends), later.only_first_axis) == ("(3, seq, batch)", False)
    assert only_group(cut("y = ReduceMax(x)")).layout.slicing_info() == [None]


def test_sizes_that_cross_the_border_are_padded_too():
    body = "s = Shape(x) a = Neg(x) r = Reshape(a, rows) n = Abs(r) y = Reshape(n, s)"
    (run,) = cut(body, options="blocklist=Shape").assert_runs_right(x=signed(2, 5, 3))
    assert run.padded == {"batch": (2, 4)}
    runs = cut(body, options="blocklist=Abs").assert_runs_right(x=signed(2, 5, 3))
    assert [run.padded for run in runs] == [{"batch": (2, 4)}, {}]


def test_padding_repeats_a_row_since_zeros_may_be_invalid():
    text = "g (int64[batch] a, int64[batch] b) => (int64[batch] y) { y = Div(a, b) }"
    (run,) = split("backend=onnxruntime", text).assert_runs_right(a=np.int64([7]), b=np.int64([2]))
    assert run.padded


def test_two_sizes_that_broadcast_are_not_padded():
    text = "g (float[n] a, float[m] b) => (float[?] y) { y = Add(a, b) }"
    (run,) = split("backend=onnxruntime", text).assert_runs_right(a=signed(1), b=signed(3))
    assert not run.padded


def test_a_reshape_to_a_shape_that_is_data_is_not_padded():
    text = "g (float[batch,3] x, int64[1] to) => (float[?] y) { y = Reshape(x, to) }"
    (run,) = split("backend=onnxruntime", text).assert_runs_right(x=signed(2, 3), to=np.int64([6]))
    assert not run.padded


def test_an_empty_batch_is_not_padded():
    (run,) = cut("y = Relu(x)").assert_runs_right(x=signed(0, 2, 3))
    assert not run.padded


def test_random_graphs_below_their_bounds():
    padded = 0
    for seed in range(100, 130):
        before = random_model(seed, plain=True)
        blocked = ",".join(map(str, range(seed % 3, len(before.graph.node), 3)))
        result = split(f"backend=onnxruntime blocklist={blocked}", before, Bounds(11, 12))
        outputs, runs = result.offloaded(feeds(PROBES[0]))
        assert_same_outputs(outputs, ort_run(before, feeds(PROBES[0])), 1e-3)
        padded += sum(bool(run.padded) for run in runs)
    assert padded >= 20
