import numpy as np
import onnx
import pytest

from passlens.core.model import constant_array, count_operators, load_model, weight_bytes
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from support import real_model, signed
from support.exact import exact
from support.rewriting import rewrite

NORM = "BatchNormalization<epsilon=0.01>(c, s, o, m, v)"
X = signed(2, 4, 5, 6)


def statistics(channels, dtype=np.float32):
    s, o, m, v = (signed(channels, seed=seed, dtype=dtype) for seed in range(4))
    return {"s": s, "o": o, "m": m, "v": np.abs(v) + dtype(0.1)}


def after_conv(body, outputs="", bias=", b", dtype=np.float32, **options):
    kind = {np.float16: "float16", np.float32: "float"}[dtype]
    text = f"""g ({kind}[2,4,5,6] x) => ({kind}[?,?,?,?] y {outputs}) {{
        [conv] c = Conv(x, w {bias})
        {body} }}"""
    weights = {"w": signed(3, 4, 3, 3, dtype=dtype), "b": signed(3, seed=9, dtype=dtype)}
    return rewrite("fuse-conv-bn", text, **weights | statistics(3, dtype) | options)


@pytest.mark.parametrize("opset", [7, 9, 15, 22])
@pytest.mark.parametrize("bias", ["", ", b"])
def test_batch_norm_folds_and_the_conv_keeps_its_id(opset, bias):
    result = after_conv(f"[bn] n = {NORM} y = Relu(n)", bias=bias, opset=opset)
    assert result.ops == ["Conv", "Relu"]
    assert (result.after.graph.node[0].name, result.after.graph.node[0].output) == ("conv", ["n"])
    [logged] = result.run.log
    assert (logged.removed, logged.altered, logged.added) == (("bn",), ("conv",), ())
    assert "variance" in logged.formula
    result.assert_same_outputs(x=X)


def test_conv_transpose_scales_axis_1_within_each_group():
    text = f"""g (float[2,16,3,4] x) => (float[2,16,3,8] y) {{
        c = ConvTranspose<group=2>(x, w) y = {NORM} }}"""
    result = rewrite("fuse-conv-bn", text, w=signed(16, 8, 1, 5), **statistics(16))
    assert result.ops == ["ConvTranspose"]
    result.assert_same_outputs(x=signed(2, 16, 3, 4))


@pytest.mark.parametrize("bias_shape", [(), (3,), (1, 3), (2, 3)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm_counts_its_old_bias_beta_times(bias_shape, transposed):
    text = f"""g (float[2,5] x) => (float[2,3] y) {{
        c = Gemm<alpha=0.5, beta=2.0, transB={transposed}>(x, w, b) y = {NORM} }}"""
    w = signed(3, 5) if transposed else signed(5, 3)
    result = rewrite("fuse-conv-bn", text, w=w, b=signed(*bias_shape, seed=7), **statistics(3))
    assert result.ops == ["Gemm"]
    result.assert_same_outputs(x=signed(2, 5))


@pytest.mark.parametrize("bias", ["", ", b"])
@pytest.mark.parametrize("shape", [(), (3, 1, 1), (1, 3, 1, 1)])
@pytest.mark.parametrize("step", ["Mul(k, c)", "Div(c, k)", "Add(c, k)", "Sub(c, k)", "Sub(k, c)"])
def test_constants_for_each_channel_fold(step, shape, bias):
    result = after_conv(f"y = {step}", bias=bias, k=signed(*shape, seed=5))
    assert result.ops == ["Conv"]
    result.assert_same_outputs(x=X)


def test_a_chain_folds_in_one_run():
    result = after_conv(f"n = {NORM} p = Mul(n, k) y = Add(p, k)", k=signed(3, 1, 1))
    assert result.ops == ["Conv"]
    result.assert_same_outputs(x=X)


@pytest.mark.parametrize("shape", [(1, 3, 3, 4), (4,), (3, 1), (2, 1, 1, 1)])
def test_other_constants_are_no_bias(shape):
    result = after_conv("y = Add(c, k)", k=signed(*shape))
    assert result.ops == ["Conv", "Add"]
    assert "not one number for each channel" in result.remarks


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        (f"y = {NORM}", {"outputs": ", float[2,3,3,4] c"}, "also a graph output"),
        (f"n = {NORM} [skip] y = Add(n, c)", {}, "also feeds skip"),
        ("y, a, d = BatchNormalization<training_mode=1>(c, s, o, m, v)", {}, "training mode"),
        ("y, a, d, e, f = BatchNormalization(c, s, o, m, v)", {"opset": 9}, "training mode"),
        ("y = Div(c, k)", {"k": np.float32(0)}, "not be finite"),
        ("y = Add(c, k)", {"k": np.float32(1e-12)}, "lost in rounding"),
        ("y = Mul(c, k)", {"k": np.float16(6e4), "dtype": np.float16, "bias": ""}, "overflow"),
        ("y = Mul(c, k)", {"k": np.float16(1e-6), "dtype": np.float16, "bias": ""}, "too small"),
    ],
)
def test_declines(body, options, reason):
    result = after_conv(body, **options)
    assert result.run.log == []
    assert reason in result.remarks


def test_a_constant_divided_by_the_conv_is_not_linear():
    assert after_conv("y = Div(k, c)", k=np.float32(2)).ops == ["Conv", "Div"]


def test_a_gemm_with_batch_axes_has_its_channels_elsewhere():
    text = f"g (float[2,3,3] x) => (float[2,3,3] y) {{ c = Gemm(x, w) y = {NORM} }}"
    result = rewrite("fuse-conv-bn", text, 29, 14, w=signed(3, 3), **statistics(3))
    assert "may not be a matrix" in result.remarks


def test_float16_stays_float16():
    result = after_conv(f"y = {NORM}", dtype=np.float16)
    assert constant_array(result.model.graph[0].inputs[1]).dtype == np.float16
    result.assert_same_outputs(1e-2, x=X.astype(np.float16))


def test_a_weight_that_can_be_overridden_stays():
    text = f"""g (float[2,4,5,6] x, float[3,4,1,1] w) => (float[2,3,5,6] y) {{
        c = Conv(x, w) y = {NORM} }}"""
    result = rewrite("fuse-conv-bn", text, w=signed(3, 4, 1, 1), **statistics(3))
    assert "can override" in result.remarks


def test_missing_weights_are_a_remark(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(
        after_conv(f"y = {NORM}").before,
        path,
        save_as_external_data=True,
        location="gone",
        size_threshold=0,
    )
    (tmp_path / "gone").unlink()
    [row] = run_pipeline(Stage(load_model(path)), Pipeline.parse("fuse-conv-bn")).rows
    assert (row.error, row.rewrites) == (None, [])
    assert "missing" in row.remarks[0].sentence


@pytest.mark.parametrize(("channels", "left"), [(3, 0), (2048, 2)])
def test_a_shared_weight_is_copied_only_when_small(channels, left):
    text = f"""g (float[2,4,5,6] x) => (float[?,?,?,?] y, float[?,?,?,?] z) {{
        c = Conv(x, w) y = {NORM}
        d = Conv(x, w) z = BatchNormalization(d, o, s, m, v) }}"""
    result = rewrite("fuse-conv-bn", text, w=signed(channels, 4, 3, 3), **statistics(channels))
    assert result.ops.count("BatchNormalization") == left
    assert ("is shared" in result.remarks) == bool(left)
    result.assert_same_outputs(x=X)


def test_inside_a_function_the_weights_are_constant_nodes():
    text = """<ir_version: 10, opset_import: ["": 17, "local": 1]>
        g (float[1,1,3] x) => (float[1,2,3] y) { y = local.f(x) }
        <domain: "local", opset_import: ["": 17]>
        f (x) => (y) {
            w = Constant<value = float[2,1,1] {2, -3}>()
            c = Conv(x, w)
            s = Constant<value = float[2] {0.5, 4}>()
            y = BatchNormalization(c, s, s, s, s) }"""
    result = rewrite("fuse-conv-bn", text)
    assert count_operators(result.model) == {"local.f": 1, "Conv": 1}
    result.assert_same_outputs(x=signed(1, 1, 3))


@pytest.mark.real_models
def test_resnet50_loses_every_batch_norm():
    model = real_model("resnet50")
    final = run_pipeline(Stage(model), Pipeline.parse("fuse-conv-bn")).final.model
    assert count_operators(final).total() == 122
    assert weight_bytes(final) < weight_bytes(model)


def test_a_large_constant_that_rounds_is_no_bias():
    body = "p = Gemm(x, w)  a = Add(p, $12582912.0)  y = Sub(a, $12582912.0)"
    assert exact("fuse-conv-bn", "float[n,3] x", body, w=signed(3, 2)).unchanged
