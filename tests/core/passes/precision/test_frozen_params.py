import numpy as np
import onnx
import pytest

from passlens import core
from passlens.core.model import from_proto
from passlens.core.quantization import operators
from passlens.core.runtime import Plan
from passlens.core.shapes import infer_shapes
from support import ort_run, parse_proto, real_model, signed
from support.precision import calibration_files, floats, lower, run_both
from support.rewriting import rewrite

PASS = "freeze-quant-params"
QUANTIZE = "g (float[n] x) => (uint8[n] y) { [q] y = passlens.Int8Quantize(x, params) }"
FC = """g (uint8[m, k] x) => (uint8[m, n] y) {
    [fc] y = passlens.Int8FC<x_scale=0.5, x_zero_point=10, w_scale=0.25>(x, w, bias, params) }"""
DYNAMIC = """g (float[n, 8] x) => (float[n, 4] y) {
    [dynamic] q, scale, zero = DynamicQuantizeLinear(x)
    total = MatMulInteger(q, w, zero)
    steps = Cast<to=1>(total)
    y = Mul(steps, scale) }"""


def int8_model(text, opset=17, **weights):
    header = f'<ir_version: 8, opset_import: ["": {opset}, "passlens": 1]>'
    proto = parse_proto(header + text, **weights)
    proto.functions.extend([operators.int8_quantize(opset), operators.int8_fc(opset)])
    return proto


@pytest.mark.parametrize("opset", [12, 17, 21])
def test_int8_quantize_absorbs_its_parameters(opset):
    result = rewrite(PASS, int8_model(QUANTIZE, opset, params=floats(0.5, 10)))
    (node,) = result.after.graph.node
    assert (node.name, node.op_type, node.input) == ("q", "Int8Quantize", ["x"])
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    assert attributes == {"y_scale": 0.5, "y_zero_point": 10}
    assert not result.after.graph.initializer
    for model in (result.before, result.after):
        for outputs in run_both(model, x=floats(0.25, 0.75, -9, 500)):
            assert (outputs["y"].dtype, outputs["y"].tolist()) == (np.uint8, [10, 12, 0, 255])


def test_int8_fc_gives_the_worked_value():
    weights = {"w": np.int8([[1, 2]]), "bias": np.int32([2]), "params": floats(0.5, 3)}
    result = rewrite(PASS, int8_model(FC, **weights))
    assert len(result.after.graph.node[0].input) == 3
    for model in (result.before, result.after):
        for outputs in run_both(model, x=np.uint8([[12, 14]])):
            assert outputs["y"].tolist() == [[6]]
    assert str(infer_shapes(result.model)[result.model.graph.outputs[0]].dims[0]) == "m"


@pytest.mark.parametrize("zero_point", [120, 2.5, -4, 300])
def test_the_kernel_equals_the_function_and_freezing_is_exact(zero_point):
    random = np.random.default_rng(0)
    proto = int8_model(
        FC,
        w=random.integers(-128, 128, (5, 700), np.int8),
        bias=random.integers(-9999, 9999, 5, np.int32),
        params=floats(700.3, zero_point),
    )
    x = random.integers(0, 256, (3, 700), np.uint8)
    results = [*run_both(proto, x=x), *run_both(rewrite(PASS, proto).after, x=x)]
    for outputs in results:
        np.testing.assert_array_equal(outputs["y"], results[0]["y"])
    assert core.optimize(from_proto(proto), PASS).check.verdict == "match"


def test_parameters_that_are_not_constant_stay():
    text = QUANTIZE.replace("float[n] x", "float[n] x, float[2] params")
    assert "not a constant" in rewrite(PASS, int8_model(text)).remarks
    assert "override" in rewrite(PASS, int8_model(text, params=floats(1, 0))).remarks
    assert "above 0" in rewrite(PASS, int8_model(QUANTIZE, params=floats(0, 0))).remarks


PAIR = "q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"


def test_a_parameter_computed_from_constants_is_stored_exactly():
    text = "g (float[n] x) => (float[n] y) { s = Mul(a, a) " + PAIR
    result = rewrite(PASS, text, a=np.float32(0.25), z=np.uint8(9))
    assert result.ops == ["QuantizeLinear", "DequantizeLinear"]
    result.assert_same_outputs(0, x=signed(9))
    assert core.optimize(from_proto(result.before), PASS).check.verdict == "match"


def test_an_overridable_parameter_keeps_its_default():
    text = "g (float[n] x, float s, float spare) => (float[n] y) { " + PAIR
    result = rewrite(PASS, text, s=np.float32(0.25), z=np.uint8(9), spare=np.float32(1))
    assert [value.name for value in result.after.graph.input] == ["x", "spare"]
    result.assert_same_outputs(0, x=signed(9))
    assert core.optimize(from_proto(result.before), PASS).check.verdict == "lossy"


def test_a_scale_that_depends_on_the_input_takes_its_largest_value():
    text = "g (float[n] x) => (float[n] y) { m = ReduceMax<keepdims=0>(x) s = Div(m, c) " + PAIR
    proto = parse_proto(text, c=np.float32(100), z=np.uint8(0))
    assert "no calibration data" in rewrite(PASS, proto).remarks
    result = lower(PASS, proto, [{"x": floats(1, n)} for n in (25, 50, 10)])
    assert result.ops == ["QuantizeLinear", "DequantizeLinear"]
    assert ort_run(result.after, {"x": floats(0.6, 3)})["y"].tolist() == [0.5, 3]


def test_dynamic_quantization_needs_calibration():
    proto = parse_proto(DYNAMIC, 11, w=np.int8(signed(8, 4) * 20))
    assert "no calibration data" in rewrite(PASS, proto).remarks
    x = signed(6, 8)
    result = lower(PASS, proto, [{"x": x[:2]}, {"x": x[2:]}])
    assert result.ops == ["QuantizeLinear", "MatMulInteger", "Cast", "Mul"]
    result.assert_same_outputs(1e-6, x=x)  # on all the data, both choose the same range


@pytest.mark.real_models
def test_minilm_int8_is_frozen_and_its_error_reported(tmp_path):
    model, random = real_model("minilm_int8"), np.random.default_rng(0)
    ids = random.integers(1000, 30000, (3, 2, 32))
    data = [
        {"input_ids": i, "attention_mask": np.ones_like(i), "token_type_ids": np.zeros_like(i)}
        for i in ids
    ]
    result = core.optimize(model, PASS, calibration=calibration_files(tmp_path, data))
    assert not any(node.op_type == "DynamicQuantizeLinear" for node in result.model.graph)
    assert result.check.verdict == "lossy"
    assert 0 < result.check.largest_error < 0.5
    (before,), (after,) = Plan(model).run(data[0]).values(), ort_run(result.model, data[0]).values()
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] > 0.95
