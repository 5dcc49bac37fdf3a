from passlens.core.check import compare_models
from support import parse


def model(body, shape="N, 4", inputs=""):
    return parse(f"g (float[{shape}] x{inputs}) => (float[{shape}] y) {{ {body} }}")


def test_two_ways_to_one_result_match():
    square = model("y = Mul(x, x)")
    assert compare_models(square, model("a = Abs(x) y = Mul(a, a)")).verdict == "match"
    other = compare_models(square, model("a = Abs(x) y = Mul(a, x)"))
    assert (other.verdict, other.fault) == ("differs", None)


def test_they_are_compared_on_the_sizes_that_both_take():
    free, fixed = model("y = Relu(x)"), model("y = Relu(x)", "5, 4")
    assert compare_models(free, fixed).verdict == "match"
    assert compare_models(fixed, free).verdict == "match"
    assert compare_models(fixed, model("y = Relu(x)", "3, 4")).verdict == "not checked"


def test_another_interface_is_not_checked():
    result = compare_models(model("y = Relu(x)"), model("y = Add(x, z)", inputs=", float[4] z"))
    assert result.verdict == "not checked"
    assert "'x' and 'z'" in result.reason


def branch(condition):
    return f"""{condition} y = If(c) <then_branch = t () => (float[N, 4] a) {{ a = Neg(x) }},
        else_branch = e () => (float[N, 4] b) {{ b = Relu(x) }}>"""


def test_a_branch_that_only_the_second_model_has_is_reached():
    second = model(branch("k = Constant<value_int=77>() c = Equal(n, k)"), inputs=", int64 n")
    assert compare_models(model("y = Relu(x)", inputs=", int64 n"), second).verdict == "differs"


def test_a_branch_that_never_ran_is_not_checked():
    rarely = "s = ReduceSum(x) w = Sin(s) k = Constant<value_float=0.123>() c = Equal(w, k)"
    result = compare_models(model("y = Relu(x)"), model(branch(rarely)))
    assert result.verdict == "not checked"
    assert "then_branch" in result.reason
