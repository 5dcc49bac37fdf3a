"""What a plan keeps from run to run, and the buffers that it reuses, never change a result."""

import numpy as np
import pytest

from passlens.core.runtime import Plan, recall, steps
from support import parse, signed

SHAPED = """g (x, z) => (y, ones, w2) {
    [weight] w2 = Neg(w)
    [measure] s = Shape(x)
    [fill] ones = ConstantOfShape<value = float[1] {1}>(s)
    [add] a = Add(x, ones)
    [count] n = Size(z)
    [cast] f = Cast<to = 1>(n)
    [noise] r = RandomUniformLike(w)
    [sum] y = Sum(a, f, r, w2)
}"""


def watched(plan, inputs, **options):
    """With a hook, every node runs and nothing is overwritten."""
    return plan.run(inputs, hook=lambda event: None, **options)


def assert_equal(actual, expected):
    for name, value in expected.items():
        np.testing.assert_array_equal(actual[name], value, strict=True)


@pytest.fixture
def ran(monkeypatch):
    names = []

    def run_step(step, frame, run):
        names.append(step.node.name)
        steps.run_step(step, frame, run)

    monkeypatch.setattr(recall, "run_step", run_step)
    return names


def test_shape_arithmetic_is_recalled_until_a_shape_changes(ran):
    plan = Plan(parse(SHAPED, w=signed(1)))
    for seed, (rows, count) in enumerate([(2, 3)] * 3 + [(2, 4)] * 3 + [(5, 4), (2, 3)]):
        inputs = {"x": signed(rows, 3, seed=seed), "z": signed(count)}
        ran.clear()
        assert_equal(plan.run(inputs, seed=seed), watched(plan, inputs, seed=seed))
        if seed in (2, 5):
            assert ran == ["add", "noise", "sum"]
        if seed == 3:
            assert ran == ["add", "count", "cast", "noise", "sum"]


def test_a_recalled_output_cannot_be_written_to_and_a_hook_still_sees_every_node():
    plan, inputs = Plan(parse(SHAPED, w=signed(1))), {"x": signed(2), "z": signed(1)}
    plan.run(inputs)["ones"][:] = 7
    assert not plan.run(inputs)["ones"].flags.writeable
    assert plan.run(inputs)["ones"].tolist() == [1, 1]
    events = []
    plan.run(inputs, hook=events.append)
    assert len(events) == 8


def test_large_results_are_not_kept(ran):
    plan, inputs = Plan(parse(SHAPED, w=signed(1))), {"x": signed(1 << 19), "z": signed(1)}
    for _ in range(3):
        ran.clear()
        plan.run(inputs)
    assert "fill" in ran and "cast" not in ran


def test_a_loop_whose_shapes_change_midway():
    text = """g (x, n) => (y, sizes) {
        y, sizes = Loop(n, "", x) <body = b (i, going, a) => (going, longer, size) {
            size = Size(a)
            late = Greater(i, three)
            longer = If(late) <then_branch = t () => (u) { u = Concat<axis = 0>(a, a) },
                               else_branch = e () => (v) { v = Neg(a) }>
        }>
    }"""
    outputs = Plan(parse(text, three=np.array(3))).run({"x": signed(1), "n": np.array(8)})
    assert outputs["sizes"].tolist() == [1, 1, 1, 1, 1, 2, 4, 8]


def test_a_weight_that_is_an_input_is_not_taken_for_a_constant():
    text = """g (x, float[2] w) => (y, z) {
        y = BatchNormalization(x, w, one, one, one)
        z = Neg(w)
    }"""
    plan = Plan(parse(text, w=signed(2), one=np.ones(2, np.float32)))
    for seed in range(4):
        inputs = {"x": signed(1, 2, 3), "w": signed(2, seed=seed)}
        expected = (inputs["x"] - 1) * inputs["w"][:, None] + 1
        outputs = plan.run(inputs)
        np.testing.assert_allclose(outputs["y"], expected, atol=1e-4)
        assert outputs["z"].tolist() == (-inputs["w"]).tolist()


@pytest.mark.parametrize(
    ("reader", "is_reused"),
    [
        ("kept = Neg(a)", True),
        ("kept = Identity(a)", False),
        ("kept = Transpose(a)", False),
        ("kept, rest = Split(a)", False),
        ("kept = SequenceConstruct(a)", False),
    ],
)
@pytest.mark.parametrize("source", ["a = Neg(x)", "m = Neg(x)\n a = Flatten(m)"])
def test_an_input_is_overwritten_only_if_nothing_else_holds_it(
    source, reader, is_reused, monkeypatch
):
    found, real = [], steps._spare_input

    def spy(step, frame):
        spare = real(step, frame)
        found.append(spare is not None)
        return spare

    monkeypatch.setattr(steps, "_spare_input", spy)
    plan = Plan(parse(f"g (x) => (y, kept) {{ {source}\n {reader}\n y = Mul(a, a) }}"))
    x = signed(128, 128)
    assert_equal(plan.run({"x": x}), watched(plan, {"x": x}))
    assert found[-1] == is_reused
    assert (x == signed(128, 128)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize(
    "node",
    [
        *[f"{op}(a)" for op in ("Tanh", "Relu", "Erf", "Softmax", "Softmax<axis = 0>")],
        *[f"{op}({order})" for op in ("Sub", "Div") for order in ("a, v", "v, a", "a, wide")],
        "Clip(a, low)",
        "BatchNormalization(a, v, v, v, v)",
    ],
)
def test_overwriting_gives_the_same_numbers(node, dtype):
    weights = {"v": abs(signed(96)), "wide": signed(2, 1, 1), "low": signed(1)}
    weights = {name: value.astype(dtype) for name, value in weights.items()}
    plan = Plan(parse(f"g (x) => (y) {{ a = Neg(x)\n y = {node} }}", **weights))
    inputs = {"x": signed(700 if node == "Erf(a)" else 350, 96).astype(dtype)}
    assert_equal(plan.run(inputs), watched(plan, inputs))
