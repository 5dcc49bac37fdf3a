import pytest

from support import signed
from support.exact import exact

PASS = "remove-dead-code"


def test_an_unread_chain_and_its_weight_go():
    result = exact(PASS, "float[n] x", "a = Add(x, $1.0)  b = Neg(a)  y = Relu(x)")
    assert result.ops == ["Relu"]
    assert not result.after.graph.initializer


def test_an_unread_weight_goes_and_inputs_stay():
    inputs = "float[n] x, float[n] unused, float[2] default"
    result = exact(PASS, inputs, "y = Relu(x)", stray=signed(3), default=signed(2))
    assert [tensor.name for tensor in result.after.graph.initializer] == ["default"]
    assert [value.name for value in result.after.graph.input] == ["x", "unused", "default"]


def test_a_capture_is_a_use():
    body = """a = Neg(x)
        y = If(c) <then_branch = t () => (float[n] p) { p = Abs(a) },
                   else_branch = e () => (float[n] q) { q = Mul(x, $2.0) }>"""
    assert exact(PASS, "float[n] x, bool c", body).unchanged


@pytest.mark.parametrize(("outputs", "count"), [("u", 3), ("v", 3), ("w v", 5), ("u v w", 7)])
def test_unread_results_of_an_if_go_from_both_branches(outputs, count):
    body = """u, v, w = If(c) <
        then_branch = t () => (float[n] a, float[n] b, float[n] d) {
            a = Abs(x)  b = Neg(x)  d = Exp(x) },
        else_branch = e () => (float[n] f, float[n] h, float[n] i) {
            f = Sin(x)  h = Cos(x)  i = Relu(x) }>"""
    assert exact(PASS, "float[n] x, bool c", body, outputs).count == count


def test_a_loop_loses_an_unread_stack_and_keeps_its_carried_value():
    body = """last, unread, y = Loop($3, $true, x) <body = b (int64 i, bool go, float[n] s)
        => (bool on, float[n] t, float[n] p, float[n] q) {
            on = Identity(go)  t = Sin(s)  p = Neg(s)  q = Abs(s) }>"""
    result = exact(PASS, "float[n] x", body)
    assert list(result.after.graph.node[0].output) == ["last", "y"]
    assert result.count == 4


@pytest.mark.parametrize(("outputs", "kept"), [("y", ["y"]), ("i", ["y", "i"])])
def test_only_unread_optional_outputs_go(outputs, kept):
    result = exact(PASS, "float[1,2,6] x", "y, i = MaxPool<kernel_shape=[2]>(x)", outputs)
    assert list(result.after.graph.node[0].output) == kept


def test_only_functions_that_no_call_reaches_go():
    header = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    bodies = {"Used": "local.Inner", "Inner": "Neg", "Unused": "local.Also", "Also": "Abs"}
    functions = "".join(f"{header} {f} (a) => (b) {{ b = {op}(a) }}" for f, op in bodies.items())
    result = exact(PASS, "float[n] x", "y = local.Used(x)", functions=functions)
    assert [function.name for function in result.after.functions] == ["Used", "Inner"]
    assert result.run.rows[0].operator_delta == {"local.Also": -1, "Abs": -1}
