"""Cases that ONNX tools have had wrong, and those for which onnxruntime is no oracle."""

import math

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from passlens.core.runtime import Plan
from passlens.core.runtime.kernels import convolution
from passlens.core.support.errors import RunError
from support import assert_same_outputs, ort_run, parse, signed
from support.random_nodes import node_model, run_node

HALVES = [np.float16, ml_dtypes.bfloat16]


def ints(*values):
    return np.array(values, np.int64)


def test_no_pooling_window_starts_beyond_the_input():
    x = signed(1, 1, 12, 12)
    y = run_node("MaxPool", x, kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1)
    assert y.tolist() == x[..., ::2, ::2].tolist()


def test_a_pooling_window_may_be_a_little_larger_than_the_input():
    x = np.float32([[[-3]]])
    assert run_node("MaxPool", x, kernel_shape=[2], strides=[2]).tolist() == [[[-3]]]
    assert run_node("MaxPool", x, kernel_shape=[3], strides=[2]).shape == (1, 1, 0)


def test_max_pool_pads_with_minus_infinity():
    y = run_node("MaxPool", np.float32([[[-3, -2]]]), kernel_shape=[2], pads=[1, 1])
    assert y.tolist() == [[[-3, -2, -2]]]


def test_slicing_an_empty_axis_backwards():
    assert run_node("Slice", signed(0, 2), ints(-1), ints(-9), ints(0), ints(-1)).shape == (0, 2)


def test_reshape_with_empty_axes():
    first = run_node("Reshape", signed(0, 6, 2), ints(3, 2, -1))
    assert run_node("Reshape", first, ints(0, 0, 3), allowzero=1).shape == (0, 0, 3)
    assert run_node("Reshape", signed(2, 0, 8), ints(2, 0, -1, 4), allowzero=1).shape == (
        2,
        0,
        2,
        4,
    )


def test_casting_to_an_integer_truncates():
    whole = run_node("Cast", np.float32(-0.2), to=TensorProto.INT32)
    assert not run_node("Cast", whole, to=TensorProto.BOOL)


def test_casting_keeps_a_wide_integer_whose_dtype_is_a_copy():
    x = np.array([200, -70000], np.dtype(np.int32).newbyteorder("<"))
    assert run_node("Cast", x, to=TensorProto.INT64).tolist() == [200, -70000]


def test_casting_strings():
    texts = np.array(["9007199254740993", "-7", "100.5"], object)
    assert run_node("Cast", texts, to=TensorProto.INT64).tolist() == [2**53 + 1, -7, 100]
    for x in np.float32([0.1, -np.inf, np.nan, 1e20, 3]), ints(-5, 2**60):
        expected = ort_run(*node_model("Cast", [x], 17, to=TensorProto.STRING))["y0"]
        assert run_node("Cast", x, to=TensorProto.STRING).tolist() == expected.tolist()


def test_shape_from_an_axis_on():
    assert run_node("Shape", signed(2, 3, 4, 5), start=2).tolist() == [4, 5]


def test_broadcasting_can_add_axes():
    assert run_node("Add", signed(3), np.zeros((1, 1, 1), np.float32)).shape == (1, 1, 3)
    assert run_node("Pow", signed(3), np.full((1, 1, 1), 2, np.float32)).shape == (1, 1, 3)


def test_clip_without_an_upper_bound_keeps_float64():
    y = run_node("Clip", np.array([-1, 1e300]), np.float64(0))
    assert y.dtype == np.float64 and y.tolist() == [0, 1e300]


def test_negative_pads_crop():
    assert run_node("Pad", ints(1, 2, 3), ints(-1, 2)).tolist() == [2, 3, 0, 0]


@pytest.mark.parametrize("size", [3, 4])
def test_lrn_has_a_window_for_each_channel(size):
    x = signed(1, 5, 5, 5)
    windows = [x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] for c in range(5)]
    sums = np.stack([(window**2).sum(1) for window in windows], 1)
    y = run_node("LRN", x, size=size, alpha=0.5)
    np.testing.assert_allclose(y, x / (1 + 0.5 / size * sums) ** 0.75, rtol=1e-5)


def test_batch_normalization_of_opset_9_uses_the_stored_statistics():
    x, (scale, bias, mean, variance) = signed(4, 1), np.float32([[2], [1], [10], [4]])
    y = run_node("BatchNormalization", x, scale, bias, mean, variance, opset=9, epsilon=0.0)
    np.testing.assert_allclose(y, x - 9, rtol=1e-6)


def test_gather_takes_whole_slices_of_strings():
    x = np.array([["a", "b"], ["c", "d"]], object)
    assert run_node("Gather", x, np.int64(1)).tolist() == ["c", "d"]
    assert run_node("Gather", x[0], np.int64(1)).tolist() == "b"


@pytest.mark.parametrize(("dtype", "big"), [(np.float16, 2048), (ml_dtypes.bfloat16, 256)])
def test_half_types_round_after_each_operator_and_not_inside_one(dtype, big):
    plan = Plan(parse("g (x, one) => (y) { t = Add(x, one)\n y = Add(t, one) }"))
    assert plan.run({"x": np.array(big, dtype), "one": np.array(1, dtype)})["y"] == big
    x = np.array([big, 1, 1], dtype)
    assert run_node("MatMul", x, np.ones(3, dtype)) == big + 2
    assert run_node("ReduceSum", x) == big + 2


NODES = [
    *[(op, [(2, 4, 5)], {}) for op in ("Erf", "Gelu", "Sigmoid", "Softmax", "LogSoftmax", "Mish")],
    *[(op, [(2, 4, 5)], {}) for op in ("Relu", "HardSwish", "ReduceMean", "ReduceMax", "Sqrt")],
    *[(op, [(2, 4, 5), (5,)], {}) for op in ("Add", "Div", "Pow", "Mean", "Max", "PRelu", "Mod")],
    *[(op, [(2, 4, 5), (5,)], {}) for op in ("LayerNormalization", "RMSNormalization", "MatMul")],
    ("InstanceNormalization", [(2, 4, 5), (4,), (4,)], {}),
    ("BatchNormalization", [(2, 4, 5), *[(4,)] * 4], {}),
    ("Conv", [(2, 4, 5), (4, 4, 3), (4,)], {}),
    ("Conv", [(2, 4, 5, 6), (4, 1, 3, 3), (4,)], {"group": 4, "pads": [1] * 4}),
    ("ConvTranspose", [(2, 4, 5), (4, 4, 3), (4,)], {}),
    ("AveragePool", [(2, 4, 5)], {"kernel_shape": [2]}),
    ("MaxPool", [(2, 4, 5)], {"kernel_shape": [2], "pads": [1, 1]}),
    ("Gemm", [(2, 4), (4, 5), (5,)], {"alpha": 0.3, "beta": 0.7}),
    ("LSTM", [(2, 3, 5), (1, 8, 5), (1, 8, 2)], {}),
    ("GRU", [(2, 3, 5), (1, 6, 5), (1, 6, 2)], {}),
    ("Attention", [(2, 2, 3, 4), (2, 2, 3, 4), (2, 2, 3, 4)], {"is_causal": 1}),
]


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("op_type", "shapes", "attributes"), NODES)
def test_a_half_result_is_the_float32_one_rounded(op_type, shapes, attributes, dtype):
    halves = [np.abs(signed(*shape, seed=i)).astype(dtype) for i, shape in enumerate(shapes)]
    y = run_node(op_type, *halves, **attributes)
    wide = run_node(op_type, *[x.astype(np.float32) for x in halves], **attributes)
    assert (y.dtype, wide.dtype) == (dtype, np.float32)
    assert y.tolist() == wide.astype(dtype).tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("op_type", "shapes", "attributes"), NODES)
def test_an_empty_batch_gives_an_empty_result(op_type, shapes, attributes):
    inputs = [signed(*shape) for shape in shapes]
    full = run_node(op_type, *inputs, **attributes)
    batched = len(inputs) if op_type == "Attention" else 1
    y = run_node(op_type, *[x[:0] for x in inputs[:batched]], *inputs[batched:], **attributes)
    assert y.shape == (full.shape if op_type.startswith("Reduce") else (0, *full.shape[1:]))


def test_erf_is_accurate_over_all_of_float32():
    wide = np.geomspace(1e-30, 3e38, 5000)
    x = np.float32([*np.linspace(-6, 6, 100_001), *wide, *-wide, np.inf, -np.inf, np.nan])
    np.testing.assert_allclose(run_node("Erf", x), list(map(math.erf, x)), rtol=4e-7)


@pytest.mark.parametrize("op_type", ["Relu", "LeakyRelu", "Softmax", "ReduceMax", "Clip", "Erf"])
def test_nan_is_passed_on(op_type):
    text = f"g (x) => (y) {{ t = Neg(x)\n y = {op_type}(t) }}"
    x = signed(64, 64)
    x[3, 5] = np.nan
    assert np.isnan(Plan(parse(text)).run({"x": x})["y"]).any()


@pytest.mark.parametrize("b_type", [np.uint8, np.int8])
def test_integer_products_are_exact_beyond_float32(b_type):
    rng = np.random.default_rng(0)
    a = rng.integers(200, 256, (3, 5000)).astype(np.uint8)
    b = rng.integers(100, 128, (5000, 4)).astype(b_type)
    rows = np.uint8([0, 1, 2])
    exact = (a.astype(np.int64) - rows[:, None]) @ b.astype(np.int64)
    assert run_node("MatMulInteger", a, b, rows).tolist() == exact.tolist()
    y = run_node("ConvInteger", a[:1, :, None], b.T[:, :, None])
    assert y.ravel().tolist() == exact[0].tolist()


@pytest.mark.parametrize("largest", [20, 127])  # sums that fit float32, and sums that do not
def test_integer_products_with_weights_are_exact_in_every_run(largest):
    rng = np.random.default_rng(0)
    w = rng.integers(largest // 2, largest + 1, (3000, 4)).astype(np.int8)
    text = """g (a, image) => (y, z) {
        y = MatMulInteger(a, w, "", zero)
        z = ConvInteger(image, filters, "", zero)
    }"""
    plan = Plan(parse(text, w=w, filters=w.T[:, :, None].copy(), zero=np.array(1, np.int8)))
    for _ in range(2):
        a = rng.integers(200, 256, (3, 3000)).astype(np.uint8)
        outputs = plan.run({"a": a, "image": a[:, :, None]})
        exact = (a.astype(np.int64) @ (w.astype(np.int64) - 1)).tolist()
        assert outputs["y"].tolist() == outputs["z"][..., 0].tolist() == exact


def test_dynamic_quantization_saturates_where_both_ends_round_outwards():
    y, scale, zero = run_node("DynamicQuantizeLinear", np.float32([-1.5, 253.5]), outputs=3)
    assert (y.tolist(), scale, zero) == ([0, 255], 1, 2)


@pytest.mark.parametrize("stray", [1.0, np.inf, np.nan])
@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [1, 2, 1, 2]},
        {"pads": [12, 0, 30, 1], "strides": [2, 1]},  # whole bands lie in the padding
        {"pads": [0, 1, 2, 0], "strides": [1, 2], "dilations": [3, 2]},
    ],
)
def test_depthwise_convolution_keeps_each_value_within_its_windows(attributes, stray):
    x, w = signed(2, 3, 21, 10), signed(3, 1, 3, 4)
    x[1, 2, 9, 4] = stray
    expected = ort_run(*node_model("Conv", [x, w], 17, group=3, **attributes))["y0"]
    np.testing.assert_allclose(run_node("Conv", x, w, group=3, **attributes), expected, atol=1e-5)


def test_quantizing_rounds_to_even_and_saturates():
    x = np.float32([0.25, 0.75, -9, 500, np.inf, np.nan])
    y = run_node("QuantizeLinear", x, np.float32(0.5), np.uint8(10))
    assert y.tolist() == [10, 12, 0, 255, 255, 0]


@pytest.mark.parametrize("band_bytes", [1, 20_000])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 4, 600), (4, 4, 5), {"dilations": [3], "pads": [20, 1]}),
        ((2, 6, 30, 50), (4, 3, 3, 2), {"group": 2, "pads": [1, 0, 5, 1], "strides": [1, 2]}),
        ((1, 2, 12, 9, 9), (3, 2, 2, 3, 1), {"dilations": [2, 1, 1]}),
    ],
)
def test_convolution_by_rows_of_the_kernel(x, w, attributes, band_bytes, monkeypatch):
    monkeypatch.setattr(convolution, "_BAND_BYTES", band_bytes)
    monkeypatch.delattr(convolution, "_multiply_windows")
    inputs = [signed(*x), signed(*w), signed(w[0])]
    expected = ort_run(*node_model("Conv", inputs, 17, **attributes))
    assert_same_outputs({"y0": run_node("Conv", *inputs, **attributes)}, expected)


@pytest.mark.parametrize("band_bytes", [1, 3000, 30_000])
@pytest.mark.parametrize(("filters", "group"), [((4, 3, 3, 2), 2), ((6, 1, 3, 3), 6)])
def test_convolution_in_bands(band_bytes, filters, group, monkeypatch):
    monkeypatch.setattr(convolution, "_BAND_BYTES", band_bytes)
    inputs, attributes = [signed(5, 6, 9, 7), signed(*filters)], {"group": group, "pads": [1] * 4}
    expected = ort_run(*node_model("Conv", inputs, 17, **attributes))
    assert_same_outputs({"y0": run_node("Conv", *inputs, **attributes)}, expected)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "mean", "deviation"),
    [
        ("RandomNormal", [], {"shape": [9999], "mean": 3.0, "scale": 2.0}, 3, 2),
        ("RandomUniform", [], {"shape": [9999], "low": 1.0, "high": 4.0}, 2.5, 0.866),
        ("RandomNormalLike", [signed(9999)], {}, 0, 1),
        ("Bernoulli", [np.full(9999, 0.2)], {}, 0.2, 0.4),
        ("Multinomial", [np.log(np.float32([[1, 4]]))], {"sample_size": 9999}, 0.8, 0.4),
        ("Dropout", [np.ones(9999), np.float32(0.2), np.True_], {}, 1, 0.5),
    ],
)
def test_random_operators_follow_their_distribution(op_type, inputs, attributes, mean, deviation):
    y = run_node(op_type, *inputs, **attributes)
    assert (y.mean(), y.std()) == pytest.approx((mean, deviation), abs=0.05 * deviation)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "reason"),
    [
        ("Add", [signed(2), ints(1, 2)], {}, "must have one type"),
        ("Div", [ints(1), ints(0)], {}, "divides an integer by zero"),
        ("Gather", [signed(3), ints(3)], {}, "out of bounds"),
        ("Reshape", [signed(6), ints(-2, 3)], {}, "below -1"),
        ("Slice", [signed(3), ints(0, 1), ints(2, 2), ints(0, -1)], {}, "axis 0 twice"),
        ("Slice", [signed(3, 3), ints(0, 1), ints(2)], {}, "differ in length"),
        ("BatchNormalization", [signed(2, 1, 3), *[signed(2)] * 4], {}, "one scale for each"),
        ("Expand", [signed(2), ints(3)], {}, "broadcast"),
        ("ConstantOfShape", [ints(-1)], {}, "negative size"),
        ("Range", [np.int64(0), np.int64(1), np.int64(0)], {}, "delta is 0"),
        ("TopK", [signed(2), ints(3)], {}, "k is 3"),
        ("Conv", [signed(1, 3, 4), signed(2, 2, 1)], {}, "does not fit 3 channels"),
        ("Conv", [signed(1, 1, 2), signed(1, 1, 3)], {}, "window of 3 does not fit"),
        ("Conv", [signed(1, 1, 4), signed(1, 1, 3)], {"strides": [-1]}, "strides must be"),
        ("Conv", [signed(1, 1, 4), signed(1, 1, 3)], {"pads": [-1, 0]}, "pads must be"),
        ("ConvTranspose", [signed(1, 1, 4), signed(1, 1, 0)], {}, "kernel's shape must be"),
        ("Pad", [signed(2), ints(1, 1)], {"mode": "mirror"}, "mode is 'mirror'"),
    ],
)
def test_an_invalid_node_fails_with_its_reason(op_type, inputs, attributes, reason):
    with pytest.raises(RunError, match=reason):
        run_node(op_type, *inputs, **attributes)
