import numpy as np
import pytest

import models
from passlens.core.inputs import generate_inputs, input_sets
from passlens.core.model import load_model
from passlens.core.shapes import Bounds
from passlens.core.support.errors import InputError, LimitError, RunError
from support import DATA, LIGHT_MODELS, ort_run, ort_session, parse, real_model_path, signed
from support.work import assert_linear

PLAIN = parse("g (float[B, S, T] x, float[B, T] z) => (float[B, S, T] y) { y = Relu(x) }")


def generated(text, seed=0, sizes=None, **weights):
    """Inputs that onnxruntime accepts too."""
    model = parse(text, **weights)
    inputs = generate_inputs(model, seed=seed, sizes=sizes)
    ort_run(model, inputs)
    return inputs


def test_values_are_seeded_and_signed_and_sizes_differ():
    first, again, other = (generate_inputs(PLAIN, seed=seed)["x"] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert first.min() < 0 < first.max()
    assert len(set(first.shape)) == 3 and min(first.shape) > 1


def test_sizes_bounds_and_given_values_are_obeyed():
    assert generate_inputs(PLAIN, sizes={"S": 0, "z[1]": 33})["x"].shape == (2, 0, 33)
    assert generate_inputs(PLAIN, bounds=Bounds(1, 4))["x"].shape == (1, 4, 4)
    inputs = generate_inputs(PLAIN, given={"z": signed(5, 6)})
    assert inputs["x"].shape[::2] == (5, 6)
    np.testing.assert_array_equal(inputs["z"], signed(5, 6))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sizes": {"seq": 3}}, InputError, "no size 'seq'. It has 'B', 'S' and 'T'"),
        ({"sizes": {"S": -1}}, InputError, "'S' must be a whole number"),
        ({"sizes": {"S": 10**13}}, LimitError, "'x' would take"),
        ({"given": {"z": np.ones((2, 2))}}, InputError, "'z' must be float32"),
    ],
)
def test_bad_requests_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        generate_inputs(PLAIN, **options)


@pytest.mark.parametrize(
    ("body", "low", "high"),
    [
        ("y = Gather(table, i)", 0, 9),
        ("y = Gather<axis=1>(table, i)", 0, 3),
        ("c = Cast<to=6>(i) u = Unsqueeze(c, one) y = Gather(table, u)", 0, 9),
        ("a = Add(i, two) y = Gather(table, a)", 0, 7),
        ("a = Sub(i, two) y = Gather(table, a)", 2, 11),
        ("a = Gather(table, i) y = Gather<axis=1>(table, i)", 0, 3),
        ("u = Unsqueeze(i, one) y = GatherND(table, u)", 0, 9),
    ],
)
def test_indices_fill_their_table(body, low, high):
    text = f"g (int64[N] i) => (float[] y) <int64[1] one = {{1}}, int64 two = {{2}}> {{ {body} }}"
    indices = generated(text, sizes={"N": 300}, table=signed(10, 4))["i"]
    assert (indices.min(), indices.max()) == (low, high)


def test_indices_are_followed_into_a_function_and_fit_a_dynamic_table():
    text = """<ir_version: 10, opset_import: ["": 17, "local": 1]>
        g (float[R, 4] t, int64[99] i) => (float[99, 4] y) { y = local.Pick(t, i) }
        <domain: "local", opset_import: ["": 17]> Pick (a, b) => (c) { c = Gather(a, b) }"""
    assert set(generated(text, sizes={"R": 5})["i"]) == set(range(5))


@pytest.mark.parametrize("seed", range(4))
def test_embedding_bag_inputs(seed):
    inputs = generate_inputs(load_model(DATA / "ranker.onnx"), seed=seed, sizes={"batch": 5})
    offsets = inputs["offsets"].tolist()
    assert offsets[0] == 0 and offsets == sorted(set(offsets)) and offsets[-1] < len(inputs["ids"])
    assert inputs["ids"].min() >= 0 and 100 < inputs["ids"].max() < 1000
    assert set(inputs["category"]) <= set(range(5))


def test_lengths_add_up():
    text = "g (float[N] x, int64[3] parts) => (float[?] a, float[?] b, float[?] c)"
    inputs = generated(text + "{ a, b, c = Split(x, parts) }")
    assert inputs["parts"].sum() == len(inputs["x"]) and inputs["parts"].min() > 0


def test_lengths_of_a_padded_batch():
    text = """g (float[B, S] x, int64[B, 1] n) => (bool[B, S] y)
        <int64 zero = {0}, int64 one = {1}> {
        s = Shape(x) w = Gather(s, one) r = Range(zero, w, one) y = Less(r, n) }"""
    lengths = generated(text, sizes={"B": 6, "S": 20})["n"]
    assert lengths.max() == 20 and 0 < lengths.min() < 20


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("int64", "b = Cast<to=9>(m) y = Where(b, one, low)"),
        ("bool", "y = Where(m, one, low)"),
        ("int64", "f = Cast<to=1>(m) i = Sub(one, f) y = Mul(i, low)"),
        ("float", "i = Sub(m, one) y = Mul(i, high)"),
        ("int64", "z = Constant<value_int=0>() b = Equal(m, z) y = Where(b, low, one)"),
    ],
)
@pytest.mark.parametrize("sizes", [{"B": 1}, {"B": 4}])
def test_a_mask_has_both_values_and_no_empty_row(kind, body, sizes):
    constants = "float one = {1}, float low = {-10000}, float high = {10000}"
    text = f"g ({kind}[B, S] m) => (float[B, S] y) <{constants}> {{ {body} }}"
    mask = generated(text, sizes=sizes)["m"]
    assert set(mask.flat) == {0, 1} and mask.any(axis=1).all()


def test_a_padding_id_occurs():
    text = """g (int64[B, S] i) => (float[B, S, 4] y, bool[B, S] p) <int64 pad = {1}>
        { y = Gather(table, i) p = Equal(i, pad) }"""
    ids = generated(text, table=signed(5000, 4))["i"]
    assert 1 in ids and ids.max() > 1


@pytest.mark.parametrize("op", ["Log", "Sqrt", "Acos", "Acosh", "Atanh"])
def test_values_lie_in_a_functions_domain(op):
    text = f"g (float[50] x) => (float[50] y) {{ y = {op}(x) }}"
    assert np.isfinite(ort_run(parse(text), generated(text))["y"]).all()


def test_settings_are_near_one():
    text = """g (float[9] x, float heat, float[3] knobs) => (float[9] y) <int64 i = {1}>
        { k = Gather(knobs, i) a = Mul(x, k) y = Mul(a, heat) }"""
    inputs = generated(text)
    assert all(0.5 <= value <= 1.25 for value in [inputs["heat"], *inputs["knobs"]])


def test_strings_sequences_optionals_and_unknown_ranks():
    text = """g (string[N] s, seq(float[2]) q, optional(float[2]) o, float[] u)
        => (string[N] a, float[?] b, bool c, float[] d)
        { a = Identity(s) b = ConcatFromSequence<axis=0>(q) c = OptionalHasElement(o)
          d = Transpose<perm=[2, 0, 1]>(u) }"""
    model = parse(text, opset=18)
    sets = input_sets(model)
    assert {each.inputs["o"] is None for each in sets} == {True, False}
    assert sets[0].inputs["u"].ndim == 3
    assert ort_run(model, sets[0].inputs)["b"].shape == (6,)


def test_sizes_obey_constraints():
    text = """g (float[?, 1, H, W] x, float[?, 1, 1, 1] z) => (float[] y) {
        a = Add(x, z) s = SpaceToDepth<blocksize=5>(a) y = Conv(s, w) }"""
    inputs = generated(text, w=signed(1, 25, 9, 1))
    batch, _, height, width = inputs["x"].shape
    assert len(inputs["z"]) == batch > 1
    assert height % 5 == width % 5 == 0 and 50 <= height <= 130


def test_the_ladder_is_climbed_where_inference_sees_nothing():
    # The index is computed by an operator whose values are not followed.
    text = """g (float[?, ?] x) => (float[?] y) <float far = {10000}>
        { r = Sqrt(far) i = Cast<to=7>(r) y = Gather<axis=1>(x, i) }"""
    assert generated(text)["x"].shape == (2, 128)
    assert generate_inputs(parse(text), bounds=Bounds(8, 64))["x"].shape == (2, 128)


def test_integers_of_unknown_use_fall_back_to_ones_and_the_rest_stays_random():
    text = """g (float[N, 4] x, int64[30] i, int64[30] j) => (float[] y, float[] z)
        { k = Mul(i, i) y = Gather<axis=1>(x, k) z = Gather<axis=1>(x, j) }"""
    inputs = generated(text)
    assert (set(inputs["i"]), set(inputs["j"])) == ({1}, {0, 1, 2, 3})
    assert inputs["x"].min() < 0 < inputs["x"].max()


def test_when_nothing_runs_the_error_says_what_was_tried():
    model = parse("g (float[N, 3] x) => (float[N, 4] y) { y = MatMul(x, w) }", w=signed(5, 4))
    with pytest.raises(RunError, match=r"none of \d+ .* \(from x 2×3 to .*last failure: .*MatMul"):
        generate_inputs(model)


def test_the_sets_have_two_sizes_on_each_side_of_a_switch():
    model = parse("""g (float[N] x, int64 rate) => (float[N] y) <int64 k = {16000}> {
        c = Equal(rate, k)
        y = If(c) <then_branch = t () => (float[N] a) { a = Neg(x) },
                   else_branch = e () => (float[N] b) { b = Abs(x) }> }""")
    usual = [each.inputs for each in input_sets(model) if each.purpose == "usual"]
    pairs = {(inputs["rate"].item(), len(inputs["x"])) for inputs in usual}
    assert pairs == {(16000, 7), (16000, 10), (8000, 7), (8000, 10)}


def assert_valid_in_onnxruntime(path):
    sets, session = input_sets(load_model(path)), ort_session(str(path))
    is_dynamic = bool(sets[0].sizes)
    assert len({tuple(each.sizes.values()) for each in sets}) >= (2 if is_dynamic else 1)
    for each in sets:
        assert all(np.isfinite(value).all() for value in session.run(None, each.inputs))


@pytest.mark.parametrize(
    "path", [*sorted(DATA.glob("*.onnx")), *LIGHT_MODELS], ids=lambda p: p.stem
)
def test_small_models(path):
    assert_valid_in_onnxruntime(path)


@pytest.mark.real_models
@pytest.mark.parametrize("name", models.SOURCES)
def test_real_models(name):
    assert_valid_in_onnxruntime(real_model_path(name))


def test_many_inputs_that_flow_into_one_chain_cost_no_more_than_their_number(monkeypatch):
    def chain(count):
        inputs = ", ".join(f"int64[N] x{i}" for i in range(count))
        nodes = "\n".join(f"s{i + 1} = Add(s{i}, x{i})" for i in range(count))
        return parse(f"g (int64[N] s0, {inputs}) => (s{count}) {{ {nodes} }}")

    monkeypatch.setattr("passlens.core.inputs.uses._OWN_STEPS", 2)
    assert_linear(generate_inputs, chain)
