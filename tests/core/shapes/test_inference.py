import random

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from passlens.core.model import all_graphs, from_proto, load_model, make_tensor, to_bytes
from passlens.core.model.graphs import defined_values
from passlens.core.shapes import Bounds, bound_shapes, correct_declarations, infer_shapes
from passlens.core.support.errors import PasslensError
from support import LIGHT_MODELS, ort_run, signed
from support.conformance import node_cases
from support.shaped import Shaped

HEADER = '<ir_version: 10, opset_import: ["": 19, "custom": 1, "passlens": 1]>\n'


def test_each_unnamed_axis_is_a_symbol_of_its_own():
    shaped = Shaped("g (float[?,-1,n] x, float[?] z) => (float[] y) { y = Relu(x) }")
    assert shaped.shapes.input_symbols == ["x[0]", "x[1]", "n", "z[0]"]


def test_a_shape_error_names_its_node_and_both_shapes_and_spares_the_rest():
    text = """g (float[b,3] x) => (float[] y, float[] other) {
        [product] p = MatMul(x, w)
        y = Relu(p)
        other = Transpose(x)
    }"""
    shaped = Shaped(text, w=signed(4, 5))
    (problem,) = shaped.shapes.problems
    assert (problem.node, problem.shapes) == ("product", ("float32[b, 3]", "float32[4, 5]"))
    assert "inner sizes 3 and 4 differ" in problem.message
    assert (shaped.dims(), shaped["y"].dtype) == (None, ir.DataType.FLOAT)
    assert shaped.bound(8).tensors["y"].lost_at == "product"
    assert shaped.dims("other") == ["3", "b"]


def test_broken_nodes_raise_nothing():
    rng = random.Random(0)
    for case in list(node_cases().values())[::3]:
        proto = onnx.ModelProto()
        proto.CopyFrom(case.model)
        node = rng.choice(proto.graph.node)
        for attribute in node.attribute:
            if attribute.type != onnx.AttributeProto.GRAPH and rng.random() < 0.5:
                junk = rng.choice([0, -7, 2**62, "x", [0, 0], [1.5], 2.5])
                attribute.CopyFrom(onnx.helper.make_attribute(attribute.name, junk))
        del node.input[rng.randint(0, 2 * len(node.input)) :]
        for declared in proto.graph.input:
            del declared.type.tensor_type.shape.dim[rng.randint(0, 7) :]
        try:
            model = from_proto(proto)
        except PasslensError:
            continue
        bound = bound_shapes(model, infer_shapes(model), Bounds(2, 3))
        assert bound.to_json()["tensors"], case.name


def test_inference_runs_backwards_through_gemm():
    text = "g (float[] x) => (float[] y) { r = Relu(x) y = Gemm<transB=1>(r, w) }"
    shaped = Shaped(text, w=signed(16, 1024))
    assert (shaped.maxima("x", 20, 5), shaped.maxima("y", 20, 5)) == ([20, 1024], [20, 16])
    assert Shaped(text, w=signed(16, 1024), assume=False).dims("x") is None


def test_inference_runs_backwards_through_concat():
    text = "g (float[b,60] a, float[] x) => (float[] y) { c = Concat<axis=1>(a, x) y = Gemm(c, w) }"
    assert Shaped(text, w=signed(101, 3)).dims("x") == ["b", "41"]


STALE = """g (float[batch,4] x) => (float[1,4] y, int64[2] size) <float[1,4] r, int64[batch,4] t> {
    [relu] r = Relu(x)
    t = Neg(r)
    size = Shape(r)
    y = Neg(t)
}"""


def test_stale_declarations_are_reported_and_not_believed():
    shaped = Shaped(STALE)
    assert list(map(str, shaped["size"].elements)) == ["batch", "4"]
    assert [problem.kind for problem in shaped.shapes.problems] == ["stale"] * 3
    on_relu = next(problem for problem in shaped.shapes.problems if problem.node == "relu")
    assert on_relu.shapes == ("float32[1, 4]", "float32[batch, 4]")


def test_declarations_are_mended_on_a_copy_alone():
    model = Shaped(STALE).model
    before, copy = to_bytes(model), model.clone()
    infer_shapes(model)
    correct_declarations(copy, infer_shapes(copy))
    assert to_bytes(model) == before
    assert infer_shapes(copy).problems == []
    assert str(copy.graph.outputs[0].shape) == "[batch,4]"
    assert ort_run(copy, {"x": signed(3, 4)})["size"].tolist() == [3, 4]


def test_value_info_that_cannot_be_confirmed_is_not_exported():
    text = """g (float[n] x) => (int64[1,3] y) <int64[1,3] found, float[3] squeezed> {
        found = NonZero(x)
        squeezed = Squeeze(x)
        y = Neg(found)
    }"""
    shaped = Shaped(text)
    correct_declarations(shaped.model, shaped.shapes)
    declared = [str(shaped.values[name].shape) for name in ("found", "squeezed", "y")]
    assert declared == ["[1,None]", "None", "[1,3]"]


def test_a_name_of_the_exporters_own_is_stale_only_when_it_stands_for_two_sizes():
    text = "g (float[n] x) => (float[out] y, float[out] z) { y = Concat<axis=0>(x, x) z = %s }"
    assert Shaped(text % "Neg(y)").shapes.problems == []
    assert len(Shaped(text % "Neg(x)").shapes.problems) == 1


UNKNOWN_OPERATOR = HEADER + """g (float[b,4] x) => (float[b,7] y, float[] other) {
    [mystery] m = custom.Mystery(x)
    y = Relu(m)
    z = Transpose(y)
    other = Neg(x)
}"""  # fmt: skip


def test_after_an_unknown_operator_a_declaration_is_assumed():
    tensors = Shaped(UNKNOWN_OPERATOR).bound(8).tensors
    assert (tensors["m"].dims, tensors["m"].lost_at) == (None, "mystery")
    assert [(dim.max, dim.assumed) for dim in tensors["z"].dims] == [(7, True), (8, True)]
    assert not tensors["other"].dims[0].assumed


def test_passes_assume_neither_declarations_nor_hints():
    assert Shaped(UNKNOWN_OPERATOR, hints="m,8,7", assume=False).dims() is None


FUNCTION = HEADER + """g (float[b,4,6] x) => (float[] y, float[] z) {
    [one] y = custom.Flat<at=2>(x)
    [two] z = custom.Flat(x)
}
<domain: "custom", opset_import: ["": 19]>
Flat <at: int = 1> (a, floor) => (out) {
    same = Clip(a, floor)
    out = Flatten<axis: int = @at>(same)
}"""  # fmt: skip


def test_functions_are_inferred_through_their_bodies():
    shaped = Shaped(FUNCTION, assume=False)
    assert (shaped.dims("y"), shaped.dims("z")) == (["4*b", "6"], ["b", "24"])
    assert shaped.dims("custom.Flat/same") == ["b", "4", "6"]
    assert shaped.dims("custom.Flat/out") == ["≤4*b", "≤24"]


def test_a_new_call_withdraws_the_facts_of_function_bodies():
    shaped = Shaped(FUNCTION, assume=False)
    call = ir.Node("custom", "Flat", [shaped.values["y"]], name="three")
    shaped.shapes.add_node(call)
    assert str(shaped.shapes[call.outputs[0]]) == "float32[4*b, 6]"
    assert shaped.dims("custom.Flat/same") is None


SWAP = """g (float[a,b] x) => (float[] y) {
    size = Shape(x)
    swapped = Gather(size, order)
    r = Reshape(x, swapped)
    y = Relu(r)
}"""


def test_a_computed_zero_in_a_reshape_is_an_assumption_that_can_be_refused():
    order = np.array([1, 0])
    usual = Shaped(SWAP, assume=False, order=order)
    assert (usual.dims(), usual.nonempty()) == (["b", "a"], {"a", "b"})
    wary = Shaped(SWAP, assume=False, may_be_empty=["a", "b"], order=order)
    assert not wary.nonempty() and not any(dim.exact for dim in wary["y"].dims)
    assert not Shaped(SWAP, assume=False, order=np.array([0, 1])).nonempty()


def test_a_cache_axis_is_never_assumed_to_be_filled():
    text = """g (float[b,past,8] cache, float[b,seq,8] x) => (float[] y, float[] all) {
        size = Shape(cache)
        swapped = Gather(size, order)
        y = Reshape(cache, swapped)
        all = Concat<axis=1>(cache, x)
    }"""
    shaped = Shaped(text, assume=False, order=np.array([1, 0, 2]))
    assert "past" in shaped.shapes.may_be_empty
    assert "past" not in shaped.nonempty()


def test_rewrites_can_extend_the_facts():
    shaped = Shaped(SWAP, assume=False, order=np.array([1, 0]))
    shapes, old = shaped.shapes, shaped.values["r"]
    target = ir.Value(name="target", const_value=make_tensor(np.array([-1])))
    flat = ir.Node("", "Reshape", [old, target], name="flat")
    shapes.add_node(flat)
    assert str(shapes[flat.outputs[0]]) == "float32[a*b]"
    assert shapes.assumed_nonempty(flat.outputs[0]) == {"a", "b"}
    stand_in = ir.Node("custom", "Mystery", [old]).outputs[0]
    shapes.alias(stand_in, old)
    shapes.alias(shaped.values["x"], old)
    assert (shapes[stand_in], shaped.dims("x")) == (shapes[old], ["a", "b"])


def test_an_altered_node_gets_new_symbols():
    shaped = Shaped("g (float[n] x, float[n] z) => (int64[] y) { y = NonZero(x) }", assume=False)
    before, node = shaped["y"], shaped.values["y"].producer()
    node.replace_input_with(0, shaped.values["z"])
    shaped.shapes.add_node(node)
    assert shaped["y"].sizes[1] != before.sizes[1]


def test_facts_carry_over_to_a_clone():
    shaped = Shaped(SWAP, assume=False, order=np.array([1, 0]))
    clone = shaped.model.clone()
    graphs = zip(all_graphs(shaped.model), all_graphs(clone), strict=True)
    mapping = {a: b for pair in graphs for a, b in zip(*map(defined_values, pair), strict=True)}
    copied = shaped.shapes.copy_for(mapping, clone)
    assert copied[clone.graph.outputs[0]] == shaped["y"]
    assert copied.assumed_nonempty(clone.graph.outputs[0]) == {"a", "b"}


def test_a_dimension_is_traced_to_its_origin():
    text = """g (float[b,n] x) => (float[] y) {
        [double] c = Concat<axis=1>(x, x)
        size = Shape(c)
        y = ConstantOfShape(size)
    }"""
    shaped = Shaped(text)
    y = shaped.values["y"]
    assert (shaped.shapes.origin(y, 0), shaped.shapes.origin(y, 1)) == (None, "double")
    assert [value.name for value in shaped.shapes.trail(y, 0)] == ["y", "size", "c", "x"]


@pytest.mark.parametrize(
    "step", ["Compress<axis=0>(v{0}, mask)", "Concat<axis=0>(v{0}, v{0})", "Slice(v{0}, one, end)"]
)
def test_a_long_chain_keeps_formulas_short(step):
    nodes = " ".join(f"v{i + 1} = {step.format(i)}" for i in range(1500))
    text = f"g (float[n] v0, bool[n] mask, int64[1] end) => (float[] v1500) {{ {nodes} }}"
    (dim,) = Shaped(text, one=np.array([1])).bound(2000).tensors["v1500"].dims
    assert len(dim.expr) < 200
    assert dim.max == {"Com": 2000, "Con": 2000 * 2**1500, "Sli": 500}[step[:3]]


@pytest.mark.parametrize("path", LIGHT_MODELS, ids=lambda path: path.stem)
def test_old_networks_are_fully_known(path):
    model = load_model(path)
    bound = bound_shapes(model, infer_shapes(model), Bounds())
    assert bound.problems == []
    assert all(dim.exact for tensor in bound.tensors.values() for dim in tensor.dims)
    assert bound.flops > 10**8
