import json

import numpy as np
import pytest

from passlens.core.model import load_bytes, load_model, to_bytes
from passlens.core.shapes import (
    Bounds,
    bound_shapes,
    infer_shapes,
    parse_bounds,
    store_bounds,
    stored_bounds,
)
from passlens.core.shapes.bounds.chosen import METADATA_KEY
from passlens.core.shapes.inference.scope import Scope
from passlens.core.support.errors import InputError
from support import DATA, signed
from support.shaped import Shaped

TEXT = """g (float[batch,seq,width] x, float[batch,3] z) => (float[] y) {
    y = Flatten<axis=2>(x)
    wide = Flatten<axis=1>(x)
    t = Transpose<perm=[0,2,1]>(x)
    square = MatMul(x, t)
    cells = Flatten<axis=1>(square)
    rows = Flatten<axis=2>(t)
    [where] found = NonZero(z)
}"""


def test_kinds_follow_from_the_formula():
    tensors = Shaped(TEXT).bound(20, 1000, {"width": 5}).tensors

    def kinds(key):
        return [(dim.kind, dim.max) for dim in tensors[key].dims]

    assert kinds("x") == [("BATCH", 20), ("FEATURE_MAX_DEFAULT", 1000), ("FEATURE_MAX", 5)]
    assert kinds("y")[0] == ("BATCH_OF_FEATURE_MAX_DEFAULT", 20000)
    assert kinds("rows")[0] == ("BATCH_OF_FEATURE_MAX", 100)
    assert kinds("found") == [("CONSTANT", 2), ("BATCH", 60)]


def test_changing_a_bound_does_not_infer_again(monkeypatch):
    shaped = Shaped(TEXT)
    monkeypatch.delattr(Scope, "infer_node")
    assert shaped.maxima("y", 20, 1000) == [20000, 1000]
    assert shaped.maxima("y", 10, 50) == [500, 50]
    assert shaped.maxima("cells", 10, 50) == [10, 2500]
    assert shaped.bound(10, 50).largest_batch(2**20) > 0


def test_without_bounds_dynamic_axes_have_no_maximum():
    report = Shaped(TEXT).bound().to_json()
    assert report["tensors"]["z"] == {
        "dtype": "float32",
        "dims": [
            {"expr": "batch", "exact": True, "max": None, "kind": "BATCH"},
            {"expr": "3", "exact": True, "max": 3, "kind": "CONSTANT"},
        ],
    }
    assert (report["peak_bytes"], report["flops"]) == (None, None)
    assert json.loads(json.dumps(report)) == report


def test_an_axis_takes_the_bound_of_a_symbol_that_it_must_equal():
    shaped = Shaped("g (float[b,k] x, float[rows,4] w) => (float[] y) { y = MatMul(x, w) }")
    assert shaped.maxima("w", 8, 128) == [128, 4]
    assert shaped.maxima("x", 8, 128, rows=300) == [8, 300]
    assert shaped.bound(8, 128, {"rows": 300}).symbols["k"].source == "equals rows"


def test_an_axis_takes_the_bound_of_a_formula_that_it_must_equal():
    text = """g (float[b,past] a, float[b,seq] x, float[b,total] mask) => (float[] y) {
        all = Concat<axis=1>(a, x)
        y = Concat<axis=0>(all, mask)
    }"""
    assert Shaped(text).maxima("mask", 8, 100, past=20) == [8, 120]


def test_the_batch_need_not_be_first_in_every_input():
    text = "g (float[2,n,4] state, float[n,t] x, float[t,t] mask) => (float[] y) { y = Relu(x) }"
    assert Shaped(text).maxima("x", 8, 128) == [8, 128]


SPARSE = """<ir_version: 10, opset_import: ["": 19, "passlens": 1]>
g (int64[] indices, int32[] lengths) => (float[] y) {
    y = passlens.SparseLengthsSum(table, indices, lengths)
}"""


def test_sparse_lengths_sum_bounds_its_inputs():
    shaped = Shaped(SPARSE, table=signed(1000, 16))
    maxima = [shaped.maxima(key, 20, 1000) for key in ("indices", "lengths", "y")]
    assert maxima == [[20000], [20], [20, 16]]
    (dim,) = shaped.bound(10, 50).tensors["indices"].dims
    assert (dim.max, dim.kind, dim.assumed) == (500, "BATCH_OF_FEATURE_MAX_DEFAULT", True)
    (dim,) = shaped.bound(10, 50, {"indices[0]": 77}).tensors["indices"].dims
    assert (dim.max, dim.kind, dim.assumed) == (77, "FEATURE_MAX", False)


def test_an_exported_embedding_bag_bounds_its_indices():
    model = load_model(DATA / "ranker.onnx")
    tensors = bound_shapes(model, infer_shapes(model), Bounds(20, 1000)).tensors
    assert (tensors["ids"].dims[0].max, tensors["ids"].dims[0].assumed) == (20000, True)
    assert [dim.max for dim in tensors["/bag/Loop_output_0"].dims] == [20, 16]
    assert all(tensor.is_bounded for tensor in tensors.values())


def test_a_table_of_positions_limits_the_length():
    text = """g (float[b,seq] x) => (float[] y) {
        size = Shape(x)
        length = Gather(size, one)
        positions = Range(zero, length, one)
        [lookup] y = Gather(table, positions)
    }"""
    shaped = Shaped(text, zero=np.int64(0), one=np.int64(1), table=signed(512, 4))
    assert shaped.constraints == ["seq ≤ 512"]
    assert shaped.bound(8, 512).problems == []
    (problem,) = shaped.bound(8, 600).problems
    assert (problem.kind, problem.node) == ("bound", "lookup")
    assert "512" in problem.message and "600" in problem.message


def test_a_bound_below_what_the_model_needs_is_pointed_out():
    shaped = Shaped("g (float[b,1,h] x) => (float[] y) { y = Conv(x, w) }", w=signed(1, 1, 200))
    assert "h ≥ 200" in shaped.bound(8, 128).problems[0].message


def test_quantized_tensors_show_their_scale():
    text = """g (float[b] x) => (float[] y) {
        q = QuantizeLinear(x, scale, zero)
        y = DequantizeLinear(q, scale, zero)
    }"""
    bound = Shaped(text, scale=np.float32(0.5), zero=np.uint8(10)).bound(8)
    assert str(bound.tensors["q"].quantization) == "scale 0.5, zero point 10"
    assert bound.to_json()["tensors"]["q"]["zero_point"] == 10
    assert bound.tensors["y"].quantization is None


def hinted(declared, hints, **bounds):
    text = f"g (float{declared} x) => (float[] y) {{ y = Add(x, w) }}"
    bound = Shaped(text, hints=hints, w=signed(1)).bound(**bounds)
    dims = [(dim.kind, dim.max) for dim in bound.tensors["y"].dims]
    return dims, [problem.kind for problem in bound.problems]


def test_a_hint_is_a_batch_and_then_constants():
    expected = [("BATCH", 4), ("CONSTANT", 16)]
    assert hinted("[]", "x,4,16,float32") == (expected, [])
    assert hinted("[b,n]", "x,4,16") == (expected, [])
    assert hinted("[b,16]", "x,4,16", batch=4) == (expected, [])


def test_a_hint_that_neither_wins_nor_agrees_is_a_conflict():
    assert hinted("[b,16]", "x,4,32") == ([("BATCH", 4), ("CONSTANT", 16)], ["conflict"])
    assert hinted("[b,16]", "x,4,16", batch=8) == ([("BATCH", 8), ("CONSTANT", 16)], ["conflict"])
    assert hinted("[b,16]", "x,4", batch=8)[1] == ["conflict"]


def test_a_weights_real_shape_beats_a_hint():
    assert hinted("[2]", "w,9,9") == ([("CONSTANT", 2)], [])


def test_a_hint_carries_inference_past_an_unknown_operator():
    text = """<ir_version: 10, opset_import: ["": 19, "custom": 1]>
    g (float[b] x) => (float[] y) { m = custom.Mystery(x) y = Transpose(m) }"""
    tensor = Shaped(text, hints="m,4,16,float16").bound().tensors["y"]
    assert [(dim.max, dim.assumed) for dim in tensor.dims] == [(16, True), (4, True)]
    assert tensor.bytes == 128


def test_bounds_are_read_by_symbol_or_by_axis():
    shaped = Shaped(TEXT)
    bounds = parse_bounds("8", None, ["seq = 64", "x[2]=48", "where_count=5"], None, shaped.model)
    bound = bound_shapes(shaped.model, shaped.shapes, bounds)
    assert [dim.max for dim in bound.tensors["x"].dims] == [8, 64, 48]
    assert bound.tensors["found"].dims[1].max == 5


@pytest.mark.parametrize(
    "bound", ["seq=-1", "seq=many", "seq=1.5", "seq=", "seq", "sqe=4", "x[3]=4", "z[1]=2", "=4"]
)
def test_a_bad_bound_lists_the_symbols(bound):
    with pytest.raises(InputError, match="symbols are 'batch', 'seq', 'width' and 'where_count'"):
        parse_bounds(None, None, [bound], None, Shaped(TEXT).model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((-1, None, [], None), "--max-batch must be a whole number.*'batch'"),
        ((None, "x", [], None), "--max-seq must be a whole number.*'seq'"),
        ((None, None, ["seq=4", "x[1]=5"], None), "on the same dimension"),
        ((None, None, [], "zz,4,3"), "names no tensor. Did you mean 'z'"),
        ((None, None, [], "z,4"), "ranks differ"),
        ((None, None, [], "z,4,3,int64"), "types differ"),
        ((None, None, [], "z,4,3,flaot"), "neither a size nor a type"),
        ((None, None, [], "z,-4,3"), "must read name,d0,d1"),
        ((None, None, [], "z,4,3#z,5,3"), "two hints"),
    ],
)
def test_other_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        parse_bounds(*options, Shaped(TEXT).model)


def test_bounds_survive_an_export_without_pinning_it():
    model, bounds = Shaped(TEXT).model, Bounds(8, 0, {"x[2]": 48}, "z,8,3")
    store_bounds(model, bounds)
    reopened = load_bytes(to_bytes(model))
    assert stored_bounds(reopened) == bounds
    assert str(reopened.graph.inputs[0].shape) == "[batch,seq,width]"
    assert Bounds(2, named={"seq": 1}).over(bounds) == Bounds(2, 0, {"seq": 1, "x[2]": 48}, "z,8,3")
    store_bounds(model, Bounds())
    assert METADATA_KEY not in model.metadata_props


@pytest.mark.parametrize(
    ("stored", "bounds"),
    [
        (
            '{"version":1,"max_batch":8,"max_seq":128,"named":{"h":48},"hints":"x,8"}',
            Bounds(8, 128, {"h": 48}, "x,8"),
        ),
        ('{"version":2,"max_batch":8,"later":true}', Bounds(8)),
        *[(junk, Bounds()) for junk in ("", "[", "[]", '{"max_batch":-1}', '{"named":[1]}')],
        ('{"hints":"x"}', Bounds()),
    ],
)
def test_the_stored_format(stored, bounds):
    model = Shaped(TEXT).model
    model.metadata_props[METADATA_KEY] = stored
    assert stored_bounds(model) == bounds


def test_an_axis_that_only_broadcasts_keeps_its_default_bound():
    shaped = Shaped("g (float[?] x, float[?] z) => (float[] y) { y = Add(x, z) }")
    assert shaped.maxima(batch=9, **{"x[0]": 1}) == [9]
    assert shaped.maxima(**{"x[0]": 4}) == [4]
    shaped = Shaped("g (float[?] x, float[?,?] z) => (float[] y) { y = Add(x, z) }")
    assert shaped.maxima(batch=8, seq=128) == [8, 128]


def test_a_bound_by_axis_replaces_a_saved_one_by_symbol():
    model = Shaped("g (float[b,s] x) => (float[] y) { y = Relu(x) }").model
    given = parse_bounds(None, None, ["x[1]=5"], None, model)
    assert given.over(Bounds(named={"s": 9})).named == (("s", 5),)
