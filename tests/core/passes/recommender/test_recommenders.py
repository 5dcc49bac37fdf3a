"""The recommender operators, where kernel, body and shape rule must agree, and their passes."""

import numpy as np
import onnx
import pytest

from passlens import core
from passlens.core.inputs import generate_inputs
from passlens.core.model import all_nodes, from_proto, to_proto
from passlens.core.passes.recommender.definitions import definition
from passlens.core.runtime import NodeError, Plan
from passlens.core.shapes import Bounds, Kind
from passlens.core.workspace.examples import examples
from support import assert_same_outputs, ort_run, parse_proto, signed
from support.rewriting import rewrite

TABLE = signed(4, 3)
SUMS = [f"SparseLengths{w}Sum{s}" for w in ("", "Weighted") for s in ("", "SparseLookup", "Sparse")]
PRUNED = {"i": np.int64([0, 1, 2, 3, 1]), "n": np.int64([3, 2]), "m": np.int64([0, -1, 1, 2])}
CATEGORIES = {"n": np.int64([2, 3]), "v": np.int64([2, 4, 1, 3, 5])}
CODES = np.array([[1, 0, 0, 1, 0], [0, 1, 1, 0, 0], [1, 0, 0, 0, 1]])


def model_of(text, opset=17, **weights):
    header = f'<ir_version: 8, opset_import: ["": {opset}, "passlens": 1]>'
    proto = parse_proto(header + text, **weights)
    names = [*SUMS, "BatchOneHot"] if opset >= 15 else SUMS
    proto.functions.extend(definition(name, opset) for name in names)
    return proto


def one_call(name, outputs="y", opset=17, **inputs):
    def declared(key, array):
        kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
        return f"{kind.lower()}[{','.join('?' * array.ndim)}] {key}"

    formals = ", ".join(declared(*entry) for entry in inputs.items())
    call = f"[op] {outputs} = passlens.{name}({', '.join(inputs)})"
    return model_of(f"g ({formals}) => ({outputs}) {{ {call} }}", opset)


def results(name, outputs="y", opset=17, **inputs):
    """From the kernel, after comparing them with the body's in onnxruntime."""
    proto = one_call(name, outputs, opset, **inputs)
    found = Plan(from_proto(proto)).run(inputs)
    assert_same_outputs(ort_run(proto, inputs), found)
    return list(found.values())


@pytest.mark.parametrize("opset", [11, 13, 16, 21])
@pytest.mark.parametrize("lengths", [[2, 0, 3], [0, 5, 0, 0], [0, 0], []])
@pytest.mark.parametrize("table", [TABLE, signed(4, 2, 3, dtype=np.float64), signed(4)])
def test_sums_of_runs(opset, lengths, table):
    i, n = np.int32([3, 0, -1, 1, 3][: sum(lengths)]), np.int32(lengths)
    w = signed(len(i), dtype=table.dtype)
    for name, inputs, rows in (
        ("SparseLengthsSum", {"i": i}, table[i]),
        ("SparseLengthsWeightedSum", {"w": w, "i": i}, (table[i].T * w).T),
    ):
        (sums,) = results(name, opset=opset, t=table, **inputs, n=n)
        expected = [run.sum(0) for run in np.split(rows, n.cumsum())[:-1]]
        np.testing.assert_allclose(sums, np.reshape(expected, (len(n), *table.shape[1:])), 1e-5)


def test_an_infinite_row_stays_in_its_run():
    table = np.float32([[np.inf], [1]])
    (sums,) = results("SparseLengthsSum", t=table, i=np.int64([0, 1]), n=np.int64([1, 1]))
    assert sums.tolist() == [[np.inf], [1]]


@pytest.mark.parametrize("opset", [11, 17])
def test_the_lookup_drops_pruned_rows(opset):
    indices, lengths = results("SparseLengthsSumSparseLookup", "a, b", opset, **PRUNED)
    assert (indices.tolist(), lengths.tolist()) == ([0, 1, 2], [2, 1])
    w = np.float32([1, 2, 3, 4, 5])
    kept = results("SparseLengthsWeightedSumSparseLookup", "a, b, c", opset, **PRUNED, w=w)[2]
    assert kept.tolist() == [1, 3, 4]
    (sums,) = results("SparseLengthsWeightedSumSparse", opset=opset, t=TABLE, w=w, **PRUNED)
    np.testing.assert_allclose(sums, [TABLE[0] + 3 * TABLE[1], 4 * TABLE[2]], 1e-5)


@pytest.mark.parametrize(("mapping", "rows"), [([0], [0, 0]), ([-1], []), ([2], [2, 2])])
def test_only_a_mapping_of_exactly_zero_means_not_pruned(mapping, rows):
    inputs = {"i": np.int64([0, 0]), "n": np.int64([2]), "m": np.int64(mapping)}
    assert results("SparseLengthsSumSparseLookup", "a, b", **inputs)[0].tolist() == rows
    whole = results("SparseLengthsSumSparseLookup", "a, b", **PRUNED | {"m": np.int64([0])})
    assert whole[0].tolist() == PRUNED["i"].tolist()


def test_batch_one_hot():
    (codes,) = results("BatchOneHot", x=np.int64([[2, 3], [4, 1], [2, 5]]), **CATEGORIES)
    np.testing.assert_array_equal(codes, CODES)
    (codes,) = results(
        "BatchOneHot", x=np.int64([[1, 2, 2]]), n=np.int64([1, 0, 1]), v=np.int64([2, 2])
    )
    assert codes.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("SparseLengthsSum", ([0, 4], [2]), "the index 4 is outside its table of 4 rows"),
        ("SparseLengthsSum", ([-5], [1]), "the index -5 is outside"),
        ("SparseLengthsSum", ([0, 1], [1, 2]), "add up to 3, but there are 2 indices"),
        ("SparseLengthsSum", ([0, 1], [1]), "add up to 1"),
        ("SparseLengthsSum", ([0, 1], [3, -1]), "the length -1 is negative"),
        ("SparseLengthsSumSparse", ([2], [1], [0, 1]), "outside its mapping of 2 rows"),
        ("SparseLengthsSumSparse", ([1], [1], [0, 9]), "the index 9 is outside its table"),
    ],
)
def test_bad_input_names_the_node(name, inputs, message):
    inputs = {"t": TABLE} | dict(zip("inm", map(np.int64, inputs), strict=False))
    proto = one_call(name, **inputs)
    with pytest.raises(NodeError, match=f"Node 'op'.*{message}"):
        Plan(from_proto(proto)).run(inputs)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        ort_run(proto, inputs)


def test_the_sum_bounds_its_own_inputs():
    text = """g (int64[?] indices, int64[?] lengths) => (y) {
        y = passlens.SparseLengthsSum(table, indices, lengths) }"""
    model = from_proto(model_of(text, table=signed(1000, 16)))

    def maxima(batch, seq):
        tensors = core.infer_bounds(model, Bounds(batch, seq)).tensors
        return [[dim.max for dim in tensors[name].dims] for name in ("indices", "lengths", "y")]

    assert maxima(20, 1000) == [[20000], [20], [20, 16]]
    assert maxima(10, 50)[0] == [500]
    (dim,) = core.infer_bounds(model, Bounds(20, 1000)).tensors["indices"].dims
    assert (dim.kind, dim.assumed) == (Kind.BATCH_OF_FEATURE_MAX_DEFAULT, True)


SPARSE = """g (int64[count] i, int64[batch] n, float[count] w%s) => (float[batch,3] y) {
    y = passlens.SparseLengths%sSumSparse(t, %s i, n, m) }"""


@pytest.mark.parametrize("weighted", ["", "Weighted"])
def test_split_sparse_lengths_sum(weighted):
    text = SPARSE % ("", weighted, "w," if weighted else "")
    result = rewrite("split-sparse-lengths-sum", model_of(text, t=TABLE, m=PRUNED["m"]))
    plain = f"SparseLengths{weighted}Sum"
    assert result.ops == [f"{plain}SparseLookup", plain]
    assert {function.name for function in result.after.functions} == set(result.ops)
    result.assert_same_outputs(i=PRUNED["i"], n=PRUNED["n"], w=signed(5))
    bound = core.infer_bounds(result.model, Bounds(20, 1000))
    assert [bound[value].dims[0].max for value in result.model.graph[0].outputs][:2] == [20000, 20]


def test_a_table_that_is_not_pruned_needs_no_lookup():
    inputs = {"i": PRUNED["i"], "n": PRUNED["n"], "w": signed(5)}
    fixed = model_of(SPARSE % ("", "", ""), t=TABLE, m=np.int64([0]))
    result = rewrite("split-sparse-lengths-sum", fixed)
    assert result.ops == ["SparseLengthsSum"]
    result.assert_same_outputs(**inputs)
    overridable = model_of(SPARSE % (", int64[k] m", "", ""), t=TABLE, m=np.int64([0]))
    result = rewrite("split-sparse-lengths-sum", overridable)
    assert len(result.ops) == 2
    result.assert_same_outputs(**inputs)
    result.assert_same_outputs(**inputs, m=PRUNED["m"])


ONE_HOT = """g (float[batch,2] x) => (%s) {
    [first] c = Cast<to=%d>(x)  h = passlens.BatchOneHot(c, n, v)  y = Cast<to=%d>(h) }"""


def test_fused_batch_one_hot_still_truncates():
    result = rewrite(
        "fuse-cast-one-hot", model_of(ONE_HOT % ("float[batch,5] y", 7, 1), **CATEGORIES)
    )
    assert result.ops == ["CastedBatchOneHot"]
    x = np.float32([[2.9, 3.2], [4, 1.5], [2, 5.99]])
    result.assert_same_outputs(x=x)
    assert_same_outputs(Plan(result.model).run({"x": x}), {"y": CODES.astype(np.float32)})


@pytest.mark.parametrize(
    ("holes", "remark"),
    [
        (
            ("float[batch,5] y, int64[batch,2] c", 7, 1),
            "the output of first is also a graph output",
        ),
        (("float[batch,5] y, int64[batch,5] h", 7, 1), "also a graph output"),
        (("double[batch,5] y", 7, 11), "gives float32"),
    ],
)
def test_one_hots_that_stay(holes, remark):
    result = rewrite("fuse-cast-one-hot", model_of(ONE_HOT % holes, **CATEGORIES))
    assert result.ops == ["Cast", "BatchOneHot", "Cast"]
    assert remark in result.remarks


@pytest.mark.parametrize("opset", [11, 17])
def test_the_standard_one_hot(opset):
    text = """g (float[n] x) => (float[3,n] y) {
        c = Cast<to=%d>(x)  h = OneHot<axis=0>(c, depth, v)  y = Cast<to=1>(h) }"""
    weights = {"depth": np.int64(3), "v": np.int64([-2, 7])}
    result = rewrite("fuse-cast-one-hot", text % 7, opset, **weights)
    assert result.ops == ["CastedOneHot"]
    inputs = {"x": np.float32([-0.5, -1.5, 2.9, 3, -4])}
    result.assert_same_outputs(**inputs)
    assert_same_outputs(Plan(result.model).run(inputs), ort_run(result.before, inputs))
    assert len(rewrite("fuse-cast-one-hot", text % 6, opset, **weights).ops) == 3


PASSES = [
    "raise-embedding-bag",
    "split-sparse-lengths-sum",
    "fuse-cast-one-hot",
    "freeze-quant-params",
]


@pytest.mark.parametrize("pipeline", [["default", *PASSES], [*PASSES, "default", "upgrade-opset"]])
def test_each_pass_fires_on_the_example(pipeline):
    model = examples()["recommender"].stage.model
    result = core.optimize(model, ",".join(pipeline))
    assert result.check.verdict == "match"
    assert {rewrite.pass_name for rewrite in result.rewrites} >= set(PASSES)
    assert not any(node.op_type == "Loop" for node in all_nodes(result.model))
    assert all(t.is_bounded for t in core.infer_bounds(result.model, Bounds(8, 9)).tensors.values())
    inputs = generate_inputs(result.model)
    assert inputs["viewed"].max() > 4
    assert_same_outputs(ort_run(to_proto(result.model), inputs), ort_run(model, inputs))


def test_no_rule_edits_the_definition_of_an_operator():
    before = to_proto(examples()["recommender"].stage.model)
    assert rewrite("default", before).after.functions == before.functions
