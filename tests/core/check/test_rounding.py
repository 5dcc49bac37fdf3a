import numpy as np
import pytest

from support import parse, signed
from support.faulty import Custom, Rebuild, Scale, check

LAST_BIT = 1 + 2**-23
WHOLE = {"x": np.arange(1, 9, dtype=np.float32)[None]}


def stepped(step, kind="float"):
    return f"""g (float[N, 8] x) => ({kind}[N, 8] y) <float four = {{4}}, float two = {{2}}>
        {{ r = Relu(x) y = {step} }}"""


@pytest.mark.parametrize(
    "model",
    [
        stepped("Ceil(r)"),
        stepped("Greater(r, four)", "bool"),
        stepped("QuantizeLinear(r, two)", "uint8"),
    ],
)
def test_a_last_bit_that_flips_a_step_matches(model):
    result = check(model, Scale(factor=LAST_BIT), inputs=WHOLE)
    assert result.verdict == "match"
    assert "rounding flips a step" in result.reason


def test_a_flip_that_changes_a_size_matches():
    model = """g (float[1, 8] x) => (float[?] y) <float zero = {0}, float one = {1}> {
        r = Relu(x) c = Ceil(r) n = ReduceSum<keepdims=0>(c) y = Range(zero, n, one) }"""
    assert "was float32 36" in check(model, Scale(factor=LAST_BIT), inputs=WHOLE).reason
    assert check(model, Scale(factor=LAST_BIT), inputs=WHOLE).verdict == "match"


def test_a_flip_after_a_fusion_that_renames_the_tensor_matches():
    channel = {name: np.abs(signed(16, seed=i)) + 1 for i, name in enumerate("sbmv")}
    model = parse(
        """g (float[N, 8, 64, 64] x) => (float[N, 16, 64, 64] y) <float step = {0.01}> {
            c = Conv(x, w) n = BatchNormalization(c, s, b, m, v) q = Div(n, step) r = Round(q)
            y = Sin(r) }""",
        w=signed(16, 8, 1, 1),
        **channel,
    )
    result = check(model, "fuse-conv-bn")
    assert result.verdict == "match"
    assert "rounding flips a step" in result.reason


def test_an_error_above_rounding_is_not_excused_by_a_step():
    assert check(stepped("Ceil(r)"), Scale(factor=1.0005), inputs=WHOLE).verdict == "differs"


def test_a_wrong_step_is_blamed_and_not_the_flip_before_it():
    wrong = Rebuild(op="Ceil", into="Floor", wrong=("y",))
    result = check(stepped("Ceil(r)"), Scale(factor=LAST_BIT), wrong, inputs=WHOLE)
    assert (result.verdict, result.fault.step.pass_) == ("differs", wrong)


@pytest.mark.parametrize("between", ["Identity", "Cast<to=1>"])
def test_many_small_drifts_differ(between):
    lines = (f"r{i} = Relu(t{i}) t{i + 1} = {between}(r{i}) s{i} = Sign(r{i})" for i in range(40))
    model = f"g (float[N, 8] t0) => (float[N, 8] t40) {{ {' '.join(lines)} }}"
    result = check(model, Scale(factor=1.00008))
    assert (result.verdict, result.fault.index) == ("differs", 12)


CANCELLING = """g (float[N, 8] x) => (float[N, 8] y) <float big = {100000}>
    { a = Add(x, big) r = Relu(a) y = Sub(r, big) }"""


def test_rounding_that_the_model_magnifies_matches():
    result = check(CANCELLING, Scale(factor=LAST_BIT))
    assert result.verdict == "match"
    assert "magnifies rounding" in result.reason


def test_a_small_error_that_the_model_magnifies_further_differs():
    assert check(CANCELLING, Scale(factor=1.00005)).verdict == "differs"


def test_a_changed_epsilon_differs():
    model = """g (float[N, 8] x) => (float[N, 8] y) <float eps = {1e-9}>
        { r = Relu(x) a = Add(r, eps) y = Log(a) }"""

    def other_epsilon(edit, node):
        return edit.op("Add", node.inputs[0], edit.constant(np.float32(2e-9)))

    assert check(model, Custom(op="Add", make=other_epsilon)).verdict == "differs"


def test_a_masking_value_hides_no_error():
    model = parse(
        """g (float[N, 4] x) => (int64[N, 1] y, float[N, 4] p)
            { a = Add(x, mask) y = ArgMax<axis=1>(a) p = Softmax(a) }""",
        mask=np.array([0, 0, 0, -1e30], np.float32),
    )
    assert check(model, Scale(op="Add", factor=-1)).verdict == "differs"


def test_a_wrong_region_is_not_excused_because_its_error_fades():
    model = """g (float[1, 8] x) => (float[1, 8] y) <float faint = {0.001}>
        { r = Relu(x) m = Mul(r, faint) a = Add(x, m) y = Ceil(a) }"""
    inputs = {"x": WHOLE["x"] / np.float32(1.001) - np.float32(1e-6)}
    assert check(model, Scale(factor=1.01), inputs=inputs).verdict == "differs"


def test_what_is_left_when_operands_cancel_is_rounding():
    model = """g (float[N, 8] x) => (float[N, 8] y)
        { a = Add(x, x) n = Neg(x) r = Add(n, n) y = Add(a, r) }"""
    assert check(model, Scale(op="Add", factor=LAST_BIT, giving=("y",))).verdict == "match"


def test_a_change_that_a_step_hides_is_no_match():
    model = "g (float[N, 8] x) => (int64[N, 1] y) { r = Relu(x) y = ArgMax<axis=1>(r) }"
    result = check(model, Scale())
    assert result.verdict == "not checked"
    assert "hides a change" in result.reason
