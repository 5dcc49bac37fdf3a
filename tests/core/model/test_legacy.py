"""Each legacy form runs, has its shape, and upgrades to a valid model with the same values."""

import numpy as np
import pytest

from passlens.core.model import from_proto
from passlens.core.model.legacy import WITHDRAWN
from passlens.core.ops import find_operator
from passlens.core.runtime import Plan
from passlens.core.shapes import infer_shapes
from passlens.core.support.errors import PipelineError, RunError
from support import assert_same_outputs, ort_run, parse_proto, signed
from support.rewriting import rewrite

# Equal sizes, so that NumPy's broadcasting would run too, and give other values.
X, C, M = signed(3, 3, 3, 3), np.abs(signed(3)) + 0.5, signed(3, 3)
ON_CHANNELS = C[:, None, None]
WEIGHTS = {
    **{"c": C, "m": M, "one": np.float32(1), "two": np.float32(2), "parts": np.float32([1, 2])},
    **{"starts": np.array([1, 0]), "ends": np.array([9, -1]), "axes": np.array([3, 1])},
    "w": signed(3, 3, 1, 1),
}
OLD_FORMS = [
    (6, "y = Add<broadcast=1, axis=1>(x, c)", X + ON_CHANNELS),
    (6, "y = Sub<broadcast=1, axis=1>(x, m)", X - M[..., None]),
    (6, "y = Mul<broadcast=1>(x, c)", X * C),
    (6, "y = Mul<broadcast=1, axis=2>(x, two)", X * 2),
    (1, "y = Div<broadcast=1, axis=0, consumed_inputs=[0]>(x, c)", X / C[:, None, None, None]),
    (1, 'b = Less<broadcast=1, axis=1>(x, c) y = Cast<to="FLOAT">(b)', X < ON_CHANNELS),
    (6, "y = PRelu(x, c)", np.where(X < 0, X * ON_CHANNELS, X)),
    (6, "y = Gemm<broadcast=1>(m, m, c)", M @ M + C),
    (1, "y = Relu<consumed_inputs=[0]>(x)", np.maximum(X, 0)),
    (1, "y = Clip<max=0.5, consumed_inputs=[0]>(x)", np.minimum(X, 0.5)),
    (1, "y = Selu(x)", 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))),
    (6, "y, mask = Dropout<is_test=1, ratio=0.3>(x)", X),
    (
        1,
        "y = BatchNormalization<is_test=1, epsilon=0.0, consumed_inputs=[0]>(x, c, c, c, c)",
        (X - ON_CHANNELS) * ON_CHANNELS**0.5 + ON_CHANNELS,
    ),
    (4, "y = Reshape<shape=[0,-1]>(x)", X.reshape(3, -1)),
    (3, "y = Concat(x, x)", np.concatenate([X, X], 1)),
    (1, "y = Pad<paddings=[1,0,2,3]>(m)", np.pad(M, [(1, 2), (0, 3)])),
    (1, "y = Tile(x, two, one)", np.tile(X, [1, 2, 1, 1])),
    (1, "t, y = Split<axis=1>(x, parts)", X[:, 1:]),
    (6, "y = Upsample<height_scale=2.0, width_scale=3.0>(x)", X.repeat(2, 2).repeat(3, 3)),
    (1, "y = LpPool<p=1.0, kernel_shape=[3,3]>(x)", np.abs(X).sum((2, 3), keepdims=True)),
    # onnxruntime has no kernel for these two.
    (8, "y = ConstantFill<shape=[2], value=3.0>()", np.full(2, 3)),
    (8, "y = ConstantFill<extra_shape=[2], value=3.0>(m)", np.full((3, 3, 2), 3)),
    (8, "s = Shape(m) y = ConstantFill<input_as_shape=1>(s)", np.zeros((3, 3))),
    (8, "y = GivenTensorFill<shape=[2,1], values=[1.0,2.0]>()", np.array([[1], [2]])),
]
EXPERIMENTS = [
    "y = ImageScaler<scale=0.5, bias=[1.0,2.0,-3.0]>(x)",
    "y = Affine<alpha=0.5, beta=2.0>(x)",
    "y = Scale<scale=3.0>(x)",
    "y = ScaledTanh<alpha=2.0, beta=0.5>(x)",
    "y = ParametricSoftplus<alpha=2.0, beta=0.5>(x)",
    "y = Crop<border=[1,0,0,2]>(x)",
    "y = Crop<border=[0,1,0,0], scale=[2,1]>(x)",
    "y = DynamicSlice(x, starts, ends, axes)",
    "y = DynamicSlice(x, starts, ends)",
    "y = ThresholdedRelu<alpha=0.5>(x)",
    "y = MeanVarianceNormalization<across_channels=0, normalize_variance=1>(x)",
    "y = MeanVarianceNormalization<across_channels=1, normalize_variance=1>(x)",
    "y = MeanVarianceNormalization<across_channels=0, normalize_variance=0>(x)",
]


def old_model(body, opset, rank=4, batch=3):
    text = f"g (float[{batch},3,3,3] x) => (float[{','.join('?' * rank)}] y) {{ {body} }}"
    return parse_proto(text, opset, 4, **WEIGHTS)


def assert_means(proto, y, oldest):
    expected, model = {"y": y.astype(np.float32)}, from_proto(proto)
    assert_same_outputs(Plan(model).run({"x": X}), expected, 1e-5)
    assert infer_shapes(model)[model.graph.outputs[0]].static_shape == y.shape
    for passes in ("upgrade-opset", f"upgrade-opset{{to={oldest}}}"):
        result = rewrite(passes, proto)
        assert_same_outputs(Plan(result.model).run({"x": X}), expected, 1e-5)
        assert_same_outputs(ort_run(result.after, {"x": X}), expected, 1e-5)
        assert not WITHDRAWN.keys() & set(result.ops)


@pytest.mark.parametrize(("opset", "body", "y"), OLD_FORMS, ids=[case[1] for case in OLD_FORMS])
def test_old_forms(opset, body, y):
    assert_means(old_model(body, opset, y.ndim), y, 7 if opset < 7 else 10)


@pytest.mark.parametrize("body", EXPERIMENTS)
def test_experimental_operators_mean_what_they_do_in_onnxruntime(body):
    proto = old_model(body, 8)
    assert_means(proto, ort_run(proto, {"x": X})["y"], 10)


def test_a_withdrawn_operator_is_replaced_in_an_opset_that_lacks_it():
    result = rewrite("upgrade-opset", old_model("y = Scale<scale=3.0>(x)", 23))
    assert_same_outputs(ort_run(result.after, {"x": X}), {"y": 3 * X})


@pytest.mark.parametrize("op_type", WITHDRAWN)
def test_a_withdrawn_operator_has_a_colour_and_a_cost(op_type):
    operator = find_operator("", op_type)
    assert operator.is_known and operator.family != "other" and operator.flops is not None


def test_the_axis_decides_the_shape_where_numpy_could_not_broadcast():
    text = "g (float[n,3,4] x) => (y) { y = Add<broadcast=1, axis=1>(x, c) }"
    model = from_proto(parse_proto(text, 6, 4, c=C))
    shapes = infer_shapes(model)
    assert (str(shapes[model.graph.outputs[0]]), list(shapes.problems)) == ("float32[n, 3, 4]", [])


def test_a_symbolic_size_passes_through():
    model = from_proto(old_model("s = Scale(x) y = Crop<border=[1,0,0,2]>(s)", 8, batch="n"))
    assert list(map(str, infer_shapes(model)[model.graph.outputs[0]].dims)) == ["n", "3", "1", "2"]


def test_training_mode_is_neither_upgraded_nor_run_as_inference():
    proto = old_model("y = Dropout<is_test=0>(x)", 6)
    with pytest.raises(PipelineError, match="training mode"):
        rewrite("upgrade-opset", proto)
    with pytest.raises(RunError, match="training mode"):
        Plan(from_proto(proto)).run({"x": X})


STEPS = [
    *(f"{op}<broadcast=1, axis={a}>(@, c)" for op in ("Add", "Sub", "Mul", "Div") for a in (1, 3)),
    *("Mul<broadcast=1>(@, two)", "Add<broadcast=1>(@, one)", "Mul<broadcast=1>(@, one)"),
    *("Add<broadcast=1, axis=0>(@, m)", "Add(@, x)", "Mul(@, @)", "Neg(@)", "PRelu(@, c)"),
    *("Conv(@, w)", "Conv(@, w, c)", "BatchNormalization<is_test=1>(@, c, c, c, c)"),
    *("Transpose<perm=[0,2,3,1]>(@)", "Transpose<perm=[0,3,1,2]>(@)", "Identity(@)"),
    *("Add<broadcast=1, axis=1>(@, minus)", "Clip<min=-1.0>(@)", "Mul<broadcast=1>(@, folded)"),
]


@pytest.mark.parametrize("seed", range(40))
def test_default_keeps_legacy_broadcasting(seed):
    steps = np.random.default_rng(seed).choice(STEPS, 12)
    body = "minus = Neg(c) folded = Add<broadcast=1, axis=0>(m, c) t0 = Relu(x) "
    body += " ".join(f"t{i + 1} = {step.replace('@', f't{i}')}" for i, step in enumerate(steps))
    proto = old_model(body + " y = Neg(t12)", 6)
    result = rewrite("default", proto)
    expected = Plan(from_proto(proto)).run({"x": X})
    assert_same_outputs(Plan(result.model).run({"x": X}), expected)
    shapes = infer_shapes(result.model)
    for node in result.model.graph:
        if node.op_type in ("Add", "Sub", "Mul", "Div"):
            a, b, y = (shapes[value].static_shape for value in (*node.inputs, *node.outputs))
            assert a == y
            assert a == b or node.attributes.get_int("broadcast")
