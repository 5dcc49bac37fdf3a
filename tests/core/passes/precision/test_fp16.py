import numpy as np
import onnx
import onnx_ir as ir
import pytest

from passlens.core.inputs import generate_inputs
from passlens.core.model import to_proto, weight_bytes
from passlens.core.quantization.half import half_kernels
from passlens.core.rewrite import all_passes
from passlens.core.workspace.examples import examples
from support import ort_run, parse_proto, signed
from support.precision import floats, images, layers, run_both, snr
from support.rewriting import rewrite

RELU = "g (float[n] x) => (float[n] y) { [relu] y = Relu(x) }"
BOTH = ["fake-fp16", "convert-fp16"]


def assert_gives(result, expected, **inputs):
    for outputs in run_both(result.after, **inputs):
        assert outputs["y"].dtype == np.float32
        np.testing.assert_array_equal(outputs["y"], expected)


@pytest.mark.parametrize("then", ["", ",default"])
@pytest.mark.parametrize("opset", [9, 17])
def test_the_worked_roundings(opset, then):
    x = floats(0.1, 2049, 70000)
    assert_gives(rewrite("fake-fp16" + then, RELU, opset), [0.0999755859375, 2048, 65504], x=x)
    unclamped = rewrite("fake-fp16{clamp=false}" + then, RELU, opset)
    assert unclamped.ops == ["Cast", "Cast", "Relu", "Cast", "Cast"]
    assert_gives(unclamped, [0.0999755859375, 2048, np.inf], x=x)


@pytest.mark.parametrize("then", ["", ",default"])
def test_each_add_rounds(then):
    text = "g (float[n] x) => (float[n] y) { a = Add(x, one)  y = Add(a, one) }"
    assert_gives(rewrite("fake-fp16" + then, text, one=np.float32(1)), [2048], x=floats(2049))


@pytest.mark.parametrize("then", ["", ",default"])
def test_adds_of_constants_round_too(then):
    text = "g () => (float[1] y) { a = Add(k, one)  y = Add(a, one) }"
    assert_gives(rewrite("fake-fp16" + then, text, k=floats(2049), one=floats(1)), [2048])


def test_constants_that_become_a_size_are_not_rounded():
    text = """g (float[1] x) => (float[n] y) {
        a = Add(k, one)  b = Add(a, one)  size = Cast<to=7>(b)  y = Expand(x, size) }"""
    result = rewrite("fake-fp16", text, k=floats(2049), one=floats(1))
    assert_gives(result, np.ones(2051), x=floats(1))


@pytest.mark.parametrize("then", ["", ",default"])
@pytest.mark.parametrize("op", ["MatMul", "Gemm"])
def test_the_worked_accumulation(op, then):
    text = f"g (float[n, 3] x) => (float[n, 1] y) {{ y = {op}(x, w) }}"
    x, w = floats([2048, 1, 1]), np.ones((3, 1), np.float32)
    assert_gives(rewrite("fake-fp16" + then, text, 11, w=w), [[2050]], x=x)
    result = rewrite("fake-fp16{accumulate}" + then, text, 11, w=w)
    assert "Scan" in result.ops
    assert_gives(result, [[2048]], x=x)


@pytest.mark.parametrize(
    ("a", "b"), [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 4, 5), (5,)), ((2, 1, 4, 5), (3, 5, 6))]
)
def test_accumulation_equals_a_loop_in_float16(a, b):
    left, right = signed(*a).astype(np.float16), signed(*b, seed=1).astype(np.float16)
    total = np.zeros_like(left @ right)
    for k in range(5):
        total += left[..., k : k + 1] @ (
            right[..., k : k + 1, :] if len(b) > 1 else right[k : k + 1]
        )
    result_type = f"float[{','.join('?' * total.ndim)}]" if total.ndim else "float"
    text = f"g (float{list(a)} a, float{list(b)} b) => ({result_type} y) {{ y = MatMul(a, b) }}"
    result = rewrite("fake-fp16{accumulate}", text)
    assert_gives(result, total, a=np.float32(left), b=np.float32(right))


def test_accumulation_follows_gemms_attributes():
    text = """g (float[4, 2] x) => (float[2, 3] y) {
        y = Gemm<transA=1, transB=1, alpha=0.5, beta=2.0>(x, w, c) }"""
    result = rewrite("fake-fp16{accumulate}", text, w=signed(3, 4), c=signed(3))
    result.assert_same_outputs(3e-3, x=signed(4, 2))


def test_a_reader_that_is_not_mapped_keeps_the_exact_value():
    text = "g (float[n] x) => (float[n] y, float[n] z) { y = Mul(x, w)  z = Max(x, w) }"
    result = rewrite("fake-fp16", text, w=floats(0.1))
    outputs = ort_run(result.after, {"x": floats(1, -1, 2049)})
    assert outputs["y"][0] == 0.0999755859375
    np.testing.assert_array_equal(outputs["z"], floats(1, 0.1, 2049))


def test_the_mapping_is_in_the_explanation():
    words = all_passes()["fake-fp16"].explanation().replace(",", " ").replace(".", " ").split()
    assert {name for name in half_kernels() if onnx.defs.has(name)} <= set(words)


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.parametrize("entry", ["relu", "Relu", "0"])
def test_a_blocklisted_node_stays(name, entry):
    result = rewrite(f"{name}{{blocklist={entry}}}", RELU)
    assert result.ops == ["Relu"]
    assert "blocklisted" in result.remarks


@pytest.mark.parametrize("name", BOTH)
def test_sparing_the_overflowing_layer_removes_the_error(name):
    proto, inputs = to_proto(examples()["overflow"].stage.model), {"features": signed(4, 16)}
    wanted = ort_run(proto, inputs)["scores"]
    assert snr(wanted, run_both(rewrite(name, proto).after, **inputs)[0]["scores"]) < 10
    for outputs in run_both(rewrite(name + "{blocklist=square}", proto).after, **inputs):
        assert snr(wanted, outputs["scores"]) > 55


@pytest.mark.parametrize("opset", [9, 17, 22])
def test_converting_leaves_casts_only_at_the_borders(opset):
    result = rewrite("convert-fp16", layers(opset=opset))
    assert result.ops == ["Cast", "Conv", "Relu", "MaxPool", "Flatten", "MatMul", "Add", "Cast"]
    assert 2 * weight_bytes(result.model) == weight_bytes(result.run.original.model)
    assert result.after.graph.output == result.before.graph.output
    wanted = ort_run(result.before, images()[0])["y"]
    for outputs in run_both(result.after, **images()[0]):
        assert snr(wanted, outputs["y"]) > 55


def test_an_output_that_is_read_again():
    text = "g (float[n] x) => (float[n] a, float[n] y) { a = Neg(x)  y = Abs(a) }"
    result = rewrite("convert-fp16", text)
    assert result.ops == ["Cast", "Neg", "Cast", "Abs", "Cast"]
    result.assert_same_outputs(1e-3, x=signed(9))


def test_a_huge_constant_is_clipped_and_makes_no_nan():
    text = """g (int64[n] hide) => (float[n] y) {
        f = Cast<to=1>(hide)  mask = Mul(f, lowest)  y = Softmax(mask) }"""
    result = rewrite("convert-fp16", text, lowest=np.float32(-3e38))
    assert result.ops == ["Cast", "Mul", "Softmax", "Cast"]
    assert "Clipped to ±65504: 'lowest'" in result.run.log[0].sentence
    assert_gives(result, [0.5, 0, 0.5], hide=np.array([0, 1, 0]))


def test_resizes_scales_stay_float32():
    text = 'g (float[1, 1, 2, 2] x) => (float[1, 1, 4, 4] y) { y = Resize(x, "", scales) }'
    result = rewrite("convert-fp16", text, scales=floats(1, 1, 2, 2))
    assert result.model.graph.initializers["scales"].dtype is ir.DataType.FLOAT
    result.assert_same_outputs(1e-3, x=signed(1, 1, 2, 2))


@pytest.mark.parametrize("name", BOTH)
def test_loops_captures_and_sequences(name):
    text = """g (float[n] x) => (float[n] y) {
        t = Tanh(x)
        items = SequenceConstruct(t, x)
        first = SequenceAt(items, zero)
        y = Loop(three, "", first) <body = b (int64 i, bool c, float[n] s) => (bool d, float[n] r) {
            d = Identity(c)  more = Mul(s, w)  r = Add(more, t) }> }"""
    proto = parse_proto(text, zero=np.int64(0), three=np.int64(3), w=floats(0.3))
    result = rewrite(name, proto)
    wanted = ort_run(proto, {"x": signed(9)})["y"]
    for outputs in run_both(result.after, x=signed(9)):
        assert 55 < snr(wanted, outputs["y"]) < 90
    (step,) = result.run.steps
    for count in range(1, len(step.report.rewrites)):
        assert np.allclose(ort_run(step.replay(count).model, {"x": signed(9)})["y"], wanted, 1e-2)


@pytest.mark.parametrize("inner", [0, 3])
def test_accumulation_over_an_axis_of_any_size(inner):
    text = "g (float[2, k] a, float[k, 4] b) => (float[2, 4] y) { y = MatMul(a, b) }"
    a, b = np.ones((2, inner), np.float32), np.ones((inner, 4), np.float32)
    assert_gives(rewrite("fake-fp16{accumulate}", text), np.full((2, 4), inner), a=a, b=b)


def test_a_node_whose_weight_does_not_fit_stays_float32():
    text = """g (float[n, 1] x) => (float[n, 1] y) {
        [norm] y = BatchNormalization(x, one, zero, zero, variance) }"""
    result = rewrite("convert-fp16", text, one=floats(1), zero=floats(0), variance=floats(1e6))
    assert "Kept norm: float16 cannot hold 'variance'" in result.remarks
    result.assert_same_outputs(0, x=signed(3, 1))


@pytest.mark.parametrize("name", BOTH)
def test_the_sums_of_an_integer_kernel_do_not_overflow(name):
    text = """g (float[n, 64] x) => (float[n, 1] y) {
        q, scale, zero = DynamicQuantizeLinear(x)  total = MatMulInteger(q, w, zero)
        f = Cast<to=1>(total)  both = Mul(scale, w_scale)  real = Mul(f, both)  y = Relu(real) }"""
    result = rewrite(name, text, w=np.full((64, 1), 127, np.uint8), w_scale=np.float32(1e-6))
    x = np.ones((1, 64), np.float32)
    for outputs in run_both(result.after, x=x):
        assert outputs["y"] == pytest.approx(64 * 127e-6, rel=1e-3)


@pytest.mark.parametrize("name", BOTH)
def test_sparse_lengths_sum_reads_a_rounded_table(name):
    model = examples()["recommender"].stage.model
    result, inputs = rewrite(name, to_proto(model)), generate_inputs(model)
    lookups = {node.name for node in model.graph if node.op_type.startswith("SparseLengthsSum")}
    assert lookups
    assert lookups <= {rewrite.node for rewrite in result.run.log}
    result.assert_same_outputs(5e-3, **inputs)
