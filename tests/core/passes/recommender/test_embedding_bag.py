import numpy as np
import onnx
import pytest

from passlens import core
from passlens.core.model import all_nodes, count_operators, from_proto
from passlens.core.runtime import NodeError, Plan
from passlens.core.shapes import Bounds
from support import DATA, assert_same_outputs, ort_run, parse_proto, signed
from support.rewriting import rewrite

ORDERS = ["raise-embedding-bag", "default,raise-embedding-bag", "raise-embedding-bag,default"]
# Empty bags, a first offset above 0, negative indices, an offset past the end, and nothing at all.
BAGS = [
    ([3, 1, 4, 1, 5], [0, 2, 4]),
    ([3, 1, 4], [0, 0, 3, 3]),
    ([3, 1, 4, 1, 5], [2, 3]),
    ([-1, 2, -6], [0, 1]),
    ([3, 1], [0, 7]),
    ([], [0, 0]),
]
CONSTANTS = {
    "table": signed(6, 4),
    "first": np.int64([0]),
    "second": np.int64([1]),
    "last": np.int64([2**63 - 1]),
    "yes": np.True_,
    "zero": np.int64(0),
    "one": np.int64(1),
    "flat": np.int64([-1]),
}
HEAD = "g (int64[n] ids, int64[b] offsets, float[n] w) => (float[?,4] y) {"
# As the TorchScript exporter writes it.
COUNTED = """
    count = Shape(ids)  begins = Concat<axis=0>(offsets, count)
    ends = Slice(begins, second, last)  bags = Size(ends)
    [bag] y = Loop(bags, yes) <body = b (int64 i, bool go) => (bool go_on, float[4] sum) {
        s = Gather(begins, i)  e = Gather(ends, i)
        from = Unsqueeze(s, first)  to = Unsqueeze(e, first)
        items = Slice(ids, from, to, first)  rows = Gather(table, items)
        sum = ReduceSum<keepdims=0>(rows, first)  go_on = Cast<to=9>(yes) }> }"""
WEIGHTED = COUNTED.replace(
    "rows = Gather(table, items)",
    "plain = Gather(table, items)  own = Slice(w, from, to, first)"
    "column = Unsqueeze(own, second)  rows = Mul(plain, column)",
)
# As the dynamo exporter does.
SEQUENCE = """
    plain = Gather(table, ids)  column = Unsqueeze(w, second)  rows = Mul(plain, column)
    count = Shape(ids)  fence = Concat<axis=0>(offsets, count)  bags = Size(offsets)
    none = SequenceEmpty()  any = Less(zero, bags)
    [bag] trips, sums = Loop(, any, zero, none) <
      body = b (int64 t, bool go, int64 i, seq(float[1,4]) old)
            => (bool go_on, int64 next, seq(float[1,4]) new) {
        at = Reshape(i, flat)  at1 = Add(at, one)  at2 = Add(at1, one)
        from = Slice(fence, at, at1)  to = Slice(fence, at1, at2)  empty = Equal(from, to)
        sum = If(empty) <
          then_branch = t () => (float[1,4] z) { z = Constant<value = float[1,4] {0,0,0,0}>() },
          else_branch = e () => (float[1,4] r) {
            own = Slice(rows, from, to)  r = ReduceSum(own, first) }>
        new = SequenceInsert(old, sum)  next = Add(i, one)  go_on = Less(next, bags) }>
    y = ConcatFromSequence<axis=0>(sums) }"""
ONES = SEQUENCE.replace(
    "column = Unsqueeze(w, second)",
    "unit = Constant<value_float=1.0>() size = Shape(ids) all = Expand(unit, size)"
    "column = Unsqueeze(all, second)",
)


def bag_inputs(ids, offsets):
    return {"ids": np.int64(ids), "offsets": np.int64(offsets), "w": signed(len(ids))}


def assert_same(result, inputs):
    result.assert_same_outputs(**inputs)
    assert_same_outputs(Plan(result.model).run(inputs), ort_run(result.before, inputs))


@pytest.mark.parametrize("passes", ORDERS)
@pytest.mark.parametrize(
    ("text", "operator"),
    [(COUNTED, "Sum"), (WEIGHTED, "WeightedSum"), (SEQUENCE, "WeightedSum"), (ONES, "Sum")],
    ids=["counted", "weighted", "sequence", "ones"],
)
def test_both_exporters_loops(passes, text, operator):
    result = rewrite(passes, HEAD + text, **CONSTANTS)
    assert "Loop" not in result.ops
    assert result.ops[-1] == f"SparseLengths{operator}"
    for ids, offsets in BAGS:
        assert_same(result, bag_inputs(ids, offsets))


@pytest.mark.parametrize("opset", [11, 14])
def test_old_opsets(opset):
    text = HEAD + COUNTED
    if opset < 13:
        text = text.replace("Unsqueeze(s, first)", "Unsqueeze<axes=[0]>(s)")
        text = text.replace("Unsqueeze(e, first)", "Unsqueeze<axes=[0]>(e)")
        text = text.replace("keepdims=0>(rows, first)", "keepdims=0, axes=[0]>(rows)")
    result = rewrite("raise-embedding-bag", text, opset, **CONSTANTS)
    assert "Loop" not in result.ops
    for ids, offsets in BAGS:
        assert_same(result, bag_inputs(ids, offsets))
    upgraded = rewrite("raise-embedding-bag,upgrade-opset", text, opset, **CONSTANTS)
    assert_same(upgraded, bag_inputs(*BAGS[1]))


def test_offsets_that_include_the_last():
    text = HEAD + COUNTED.replace("Concat<axis=0>(offsets, count)", "Identity(offsets)")
    result = rewrite("default,raise-embedding-bag", text, **CONSTANTS)
    assert "Loop" not in result.ops
    assert_same(result, bag_inputs([3, 1, 4, 1, 5], [1, 2, 2, 4]))


def test_offsets_that_were_folded():
    text = "g (int64[5] ids) => (float[?,4] y) {" + COUNTED
    result = rewrite(
        "default,raise-embedding-bag,default", text, **CONSTANTS, offsets=np.int64([0, 2])
    )
    assert result.ops == ["SparseLengthsSum"]
    assert_same(result, {"ids": np.int64([3, 1, 4, 1, 5])})


@pytest.mark.parametrize(
    ("text", "old", "new", "remark"),
    [
        (
            COUNTED,
            "ReduceSum<keepdims=0>(rows, first)",
            "ReduceMax<keepdims=0,axes=[0]>(rows)",
            "only sums",
        ),
        (COUNTED, "bags = Size(ends)", "bags = Identity(one)", "once for each bag"),
        (COUNTED, "go_on = Cast<to=9>(yes)", "go_on = Less(i, one)", "may stop before"),
        (COUNTED, "rows = Gather(table, items)", "r = Gather(table, items) rows = Relu(r)", ""),
        (COUNTED, "e = Gather(ends, i)", "e = Gather(ends, zero)", ""),
        (COUNTED, "s = Gather(begins, i)", "s = Gather(ends, i)", ""),
        (COUNTED, "Slice(ids, from, to, first)", "Slice(ids, from, to, first, flat)", ""),
        (WEIGHTED, "Slice(w, from, to, first)", "Slice(w, first, second, first)", ""),
        (SEQUENCE, "{0,0,0,0}", "{0,0,1,0}", "row of zeros"),
        (SEQUENCE, "any, zero, none", "any, one, none", "does more than"),
        (SEQUENCE, "SequenceInsert(old, sum)", "SequenceInsert(old, sum, zero)", ""),
    ],
    ids=range(11),
)
def test_other_loops_stay(text, old, new, remark):
    assert old in text
    result = rewrite("raise-embedding-bag", HEAD + text.replace(old, new), **CONSTANTS)
    assert "Loop" in result.ops
    assert remark in result.remarks


def test_offsets_that_fall_are_an_error_and_no_wrong_sum():
    result = rewrite("raise-embedding-bag", HEAD + COUNTED, **CONSTANTS)
    inputs = bag_inputs([3, 1, 4], [0, 2, 1])
    with pytest.raises(NodeError, match="negative"):
        Plan(result.model).run(inputs)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        ort_run(result.after, inputs)


def test_no_bags_at_all():
    text = HEAD + COUNTED.replace("float[4] sum", "float[width] sum")
    model = from_proto(parse_proto(text, **CONSTANTS))
    assert Plan(model).run(bag_inputs([1], []))["y"].shape == (0, 4)
    assert core.optimize(model, "raise-embedding-bag").check.verdict == "match"


@pytest.mark.parametrize("passes", ORDERS)
def test_a_real_export_loses_its_loop_and_its_trailing_cast(passes):
    result = rewrite(f"fuse-cast-one-hot,{passes}", onnx.load(DATA / "ranker.onnx"))
    assert not any(node.op_type == "Loop" for node in all_nodes(result.model))
    assert "Cast" not in result.ops
    assert count_operators(result.model)["passlens.SparseLengthsSum"] == 1
    for ids, offsets in [*BAGS, ([], [])]:
        batch = len(offsets)
        others = {"dense": signed(batch, 13), "category": np.float32([2.7, 0, 4, 1][:batch])}
        assert_same(result, {"ids": np.int64(ids), "offsets": np.int64(offsets), **others})
    tensors = core.infer_bounds(result.model, Bounds(8, 128)).tensors
    assert all(tensor.is_bounded for tensor in tensors.values())
    assert tensors["ids"].dims[0].max == 8 * 128
