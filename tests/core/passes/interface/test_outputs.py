import numpy as np
import onnx
import pytest

from passlens import core
from passlens.core.rewrite import Edit
from passlens.core.support.errors import PipelineError
from support import LIGHT_MODELS, ort_run, parse, signed
from support.editing import declared, edited
from support.rewriting import rewrite

MODEL = """g (float[n,4] x, float[n,4] side, bool p) => (float[n,4] y, float[n,4] z) {
    product = MatMul(x, w)
    sum = Add(product, b)
    flat = Reshape(sum, all)
    z = Mul(side, b)
    y = If(p) <
        then_branch = a () => (float[n,4] inner) { inner = Relu(sum) },
        else_branch = b () => (float[n,4] other) { other = Neg(sum) } > }"""
WEIGHTS = {"w": signed(4, 4), "b": signed(4), "all": np.int64([-1])}


def test_added_outputs_are_typed_and_outlast_default():
    result = edited("add-outputs{tensors=product,flat,w,y},default", MODEL, **WEIGHTS)
    added = ["product FLOAT, nx4", "flat FLOAT, 4*n", "w FLOAT, 4x4"]
    assert declared(result.after.graph.output)[2:] == added
    assert "'y' is an output already" in result.remarks
    x = signed(3, 4)
    got = ort_run(result.after, {"x": x, "side": x, "p": np.array(True)})
    np.testing.assert_allclose(got["product"], x @ WEIGHTS["w"], rtol=1e-5)


def test_the_check_compares_with_the_inner_tensor(monkeypatch):
    def with_another(edit, value, real=Edit.add_output):
        wrong = value.consumers()[0].outputs[0]
        wrong.name, value.name = value.name, "was"
        edit.set_type(wrong, value.type, value.shape)
        real(edit, wrong)

    monkeypatch.setattr(Edit, "add_output", with_another)
    edited("add-outputs{tensors=product}", MODEL, verdict="differs", **WEIGHTS)


def test_an_unknown_rank_is_a_warning():
    text = (
        "g (float[6] x, int64[k] s) => (float y) { r = Reshape(x, s) y = ReduceSum<keepdims=0>(r) }"
    )
    [remark] = core.optimize(parse(text), "add-outputs{tensors=r}", verify=False).remarks
    assert remark.is_warning
    assert "rank of 'r' is not known" in remark.sentence


def test_a_removed_output_takes_its_nodes_and_leaves_the_inputs():
    result = edited("remove-outputs{tensors=z}", MODEL, **WEIGHTS)
    assert "Mul" not in result.ops
    assert [value.name for value in result.after.graph.input] == ["x", "side", "p"]
    assert "Nothing reads 'side' now" in result.remarks


def test_edits_keep_ir_version_3_valid():
    proto = onnx.load(next(path for path in LIGHT_MODELS if "squeezenet" in path.name))
    inner = next(node for node in proto.graph.node if node.op_type == "Relu").output[0]
    passes = (
        f"add-outputs{{tensors={inner}}},remove-outputs{{tensors={proto.graph.output[0].name}}}"
    )
    after = rewrite(f"{passes},rename{{from=data_0 to=image}}", proto).after
    assert after.ir_version == 3
    assert ort_run(after, {"image": signed(1, 3, 224, 224)})[inner].shape == (1, 64, 111, 111)


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("add-outputs{tensors=prodcut}", "no tensor 'prodcut'. Did you mean 'product'"),
        ("add-outputs{tensors=inner}", "in a subgraph"),
        ("remove-outputs{tensors=sum}", "no output 'sum'. It has 'y' and 'z'"),
        ("remove-outputs{tensors=y,z}", "would have no output"),
    ],
)
def test_errors(passes, message):
    with pytest.raises(PipelineError, match=message):
        rewrite(passes, MODEL, **WEIGHTS)
