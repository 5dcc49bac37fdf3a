import numpy as np
import onnx
import pytest

from passlens.core.model import all_nodes, count_operators
from support import parse_proto, signed
from support.rewriting import rewrite

PRODUCERS = {
    "Conv<pads=[1,0], strides=[2]>(x, w)": ((2, 4, 7), (3, 4, 2)),
    "Conv(x, w, b)": ((2, 4, 7), (3, 4, 2)),
    "Gemm<alpha=3.0, transB=1>(x, w, b)": ((2, 4), (3, 4)),
    "Add(x, w)": ((2, 4), (4,)),
}
ACTIVATIONS = ["Relu(c)", "LeakyRelu<alpha=0.3>(c)", "LeakyRelu(c)", "Sigmoid(c)", "Tanh(c)"]
CASES = [(opset, activation) for opset in (9, 22) for activation in ACTIVATIONS] + [
    (9, "Clip<max=0.5>(c)"),
    (13, "Clip(c)"),
    (13, "Clip(c, k)"),
    (13, 'Clip(c, "", k)'),
]
ADD_RELU = "g (float[3] x) => (float[3] y) { c = Add(x, x) y = Relu(c) }"


@pytest.mark.parametrize("first", PRODUCERS)
@pytest.mark.parametrize(("opset", "second"), CASES)
def test_each_pair_becomes_one_call(first, second, opset):
    x, w = (signed(*shape) for shape in PRODUCERS[first])
    dims = ",".join("?" * x.ndim)
    text = f"g (float[{dims}] x) => (float[{dims}] y) {{ c = {first} y = {second} }}"
    result = rewrite("fuse-activation", text, opset, 5, w=w, b=signed(3), k=np.float32(0.5))
    [function] = result.after.functions
    assert result.ops == [function.name] == ["".join(node.op_type for node in function.node)]
    assert (function.domain, result.after.ir_version) == ("passlens", 8)
    result.assert_same_outputs(x=x)


def test_the_stored_signature():
    text = "g (float[2,2] x) => (float[2,2] y) { c = Gemm(x, x) y = LeakyRelu(c) }"
    [function] = rewrite("fuse-activation", text).after.functions
    assert (function.name, function.input) == ("GemmLeakyRelu", ["A", "B", "C"])
    assert function.attribute == ["alpha", "beta", "transA", "transB", "activation_alpha"]


def test_the_log_accounts_for_the_function_body():
    result = rewrite("fuse-activation", ADD_RELU)
    assert set(result.run.log[0].added) == {node.name for node in all_nodes(result.model)}
    assert result.run.rows[0].operator_delta == {"passlens.AddRelu": 1}


def test_an_inner_value_that_is_needed_stays():
    result = rewrite("fuse-activation", ADD_RELU.replace("] y)", "] y, float[3] c)"))
    assert (result.ops, list(result.after.functions)) == (["Add", "Relu"], [])
    assert "also a graph output" in result.remarks


def test_weights_of_ir_3_stay_constant():
    text = "g (float[3] x, float[3] w) => (float[3] y) { c = Add(x, w) y = Relu(c) }"
    result = rewrite("fuse-activation", text, 8, 3, w=signed(3))
    assert [value.name for value in result.after.graph.input] == ["x"]
    result.assert_same_outputs(x=signed(3, seed=1))


def test_in_subgraphs_and_functions_with_attributes_by_reference():
    text = """<ir_version: 10, opset_import: ["": 17, "local": 1]>
        g (float[3] x, bool p) => (float[3] y) {
            y = If(p) <
                then_branch = a () => (float[3] t) { c = Add(x, x) t = LeakyRelu<alpha=0.1>(c) },
                else_branch = b () => (float[3] e) { e = local.f<slope=0.7>(x) } > }
        <domain: "local", opset_import: ["": 17]>
        f <slope> (x) => (y) { c = Add(x, x) y = LeakyRelu<alpha: float = @slope>(c) }"""
    result = rewrite("fuse-activation", text)
    assert count_operators(result.model)["passlens.AddLeakyRelu"] == 2
    for p in (True, False):
        result.assert_same_outputs(x=np.float32([-1, 2, -3]), p=np.array(p))


def test_a_reopened_model_reuses_its_function():
    fused = rewrite("fuse-activation", ADD_RELU).after
    assert rewrite("fuse-activation", fused).run.log == []
    more = parse_proto("g (float[3] y) => (float[3] z) { d = Add(y, x) z = Relu(d) }").graph
    fused.graph.node.extend(more.node)
    fused.graph.output.extend(more.output)
    result = rewrite("fuse-activation", fused)
    assert (result.ops, len(result.after.functions)) == (["AddRelu", "AddRelu"], 1)
    result.assert_same_outputs(x=signed(3))


def test_a_name_that_another_body_has_is_left_alone():
    model = parse_proto("""<ir_version: 10, opset_import: ["": 17, "passlens": 1]>
        g (float[3] x) => (float[3] y) { a = passlens.AddRelu(x, x) c = Add(a, x) y = Relu(c) }
        <domain: "passlens", opset_import: ["": 17]>
        AddRelu (A, B) => (Y) { Y = Mul(A, B) }""")
    onnx.checker.check_model(model)
    result = rewrite("fuse-activation", model)
    assert result.ops == ["AddRelu", "AddRelu_2"]
    result.assert_same_outputs(x=signed(3))
