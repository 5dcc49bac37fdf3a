import numpy as np
import pytest

from passlens.core.model import weight_bytes
from support import signed
from support.exact import exact
from support.rewriting import rewrite

PASS = "fold-constants"
FILL = "ConstantOfShape<value = float[1] {2}>"


def test_a_chain_folds_in_one_run():
    body = f"s = Concat<axis=0>($[1], $[2])  k = {FILL}(s)  m = Neg(k)  y = Add(x, m)"
    assert exact(PASS, "float[n,2] x", body).formula == "Add(x, [[-2.0,-2.0]])"


@pytest.mark.parametrize("opset", [8, 11, 21])
def test_a_folded_graph_output_keeps_its_name(opset):
    result = exact("default", "float[n] x", "y = Neg($[1.0])  z = Abs(x)", "y z", opset)
    assert "Neg" not in result.ops
    assert [output.name for output in result.after.graph.output] == ["y", "z"]


def test_an_overridable_initializer_is_not_folded():
    result = exact("default", "float[2] x, float[2] w", "k = Neg(w)  y = Mul(x, k)", w=signed(2))
    assert result.unchanged
    assert "override" in result.remarks
    result.assert_same_outputs(x=signed(2), w=signed(2, seed=5))


def test_below_ir_version_4_a_listed_initializer_is_folded():
    text = "g (float[2] x, float[2] w) => (float[2] y) { k = Neg(w)  y = Mul(x, k) }"
    result = rewrite(PASS, text, opset=9, ir_version=3, w=signed(2))
    assert result.ops == ["Mul"]
    result.assert_same_outputs(x=signed(2))


def test_in_a_function_the_result_is_a_constant_node():
    function = """<domain: "local", opset_import: ["": 17]> F <by> (a) => (b) {
        k = Constant<value_float = 2.0>()  m = Neg(k)
        given = Constant<value_float: float = @by>()  e = Exp(given)
        p = Mul(a, m)  b = Add(p, e) }"""
    result = exact(PASS, "float[n] x", "y = local.F<by=3.0>(x)", functions=function)
    ops = [node.op_type for node in result.after.functions[0].node]
    assert ops == ["Constant", "Constant", "Exp", "Mul", "Add"]


@pytest.mark.parametrize(
    "big", [f"{FILL}($[512,512])", "Tile($[[1.0]], $[512,512])", "Expand($1.0, $[512,512])"]
)
def test_a_fold_must_not_swell_the_file(big):
    body = f"k = {big}  y = MatMul(x, k)"
    result = exact("default", "float[2,512] x", body)
    assert result.unchanged
    assert "max-growth" in result.remarks
    assert exact(f"{PASS}{{max-growth=2000000}}", "float[2,512] x", body).ops == ["MatMul"]


def test_the_size_is_checked_before_computing():
    text = "g () => (float[?,?] y) { y = ConstantOfShape(s) }"
    assert "TiB" in rewrite(PASS, text, s=np.array([10**7, 10**7])).remarks


@pytest.mark.parametrize("size", [2, 64])
def test_a_quantized_weight_stays_quantized(size):
    body = "k = DequantizeLinear(w, $0.5)  y = MatMul(x, k)"
    result = exact("default", f"float[n,{size}] x", body, w=np.ones((size, size), np.int8))
    assert result.unchanged


def test_a_tied_weight_is_not_stored_twice():
    body = "h = MatMul(x, w)  t = Transpose(w)  y = MatMul(h, t)"
    assert exact(PASS, "float[n,40] x", body, w=signed(40, 30)).unchanged


def test_the_slices_of_one_weight_fold_together():
    body = """a = Slice(w, $[0], $[40])  b = Slice(w, $[40], $[80])
        h = MatMul(x, a)  y = MatMul(h, b)"""
    result = exact(PASS, "float[n,40] x", body, w=signed(80, 40))
    assert result.ops == ["MatMul", "MatMul"]
    assert weight_bytes(result.model) == 80 * 40 * 4


def test_a_size_that_depends_on_values_is_checked_after_computing():
    body = "i = NonZero(w)  y = Gather(x, i)"
    assert exact(PASS, "float[900] x", body, w=np.arange(900) == 7).formula == "Gather(x, [[7]])"
    assert exact(PASS, "float[900] x", body, w=np.ones(900, bool)).unchanged


@pytest.mark.parametrize(
    "random",
    [
        "RandomUniformLike(w)",
        "RandomNormal<shape=[2], seed=1.0>()",
        "Bernoulli(w)",
        "Dropout(w, half, yes)",
    ],
)
def test_random_operators_are_never_folded_or_merged(random):
    text = f"g () => (float[2] y) {{ a = {random}  b = {random}  y = Sub(a, b) }}"
    result = rewrite("default", text, w=np.float32([0.5, 0.5]), half=np.float32(0.5), yes=True)
    assert len(result.ops) == 3
    assert "random" in result.remarks


def test_an_integer_division_by_zero_is_left_to_the_run():
    result = rewrite(PASS, "g () => (int64 y) { y = Div(a, b) }", a=np.int64(1), b=np.int64(0))
    assert result.ops == ["Div"]


def test_what_runtimes_read_differently_is_left_to_the_run():
    body = "a = Slice($[1.0,2.0], $[-1], $[end], $[0], $[-1])  y = Concat<axis=0>(a, x)"
    assert exact(PASS, "float[n] x", body).unchanged
    assert exact(PASS, "float[n] x", body.replace("[end]", "[-end]")).ops == ["Concat"]


def test_the_cap_holds_for_all_folds_together():
    def filling(count):
        fills = " ".join(f"k{i} = Expand(${i}.5, $[100])" for i in range(count))
        parts = ", ".join(f"k{i}" for i in range(count))
        return exact("default", "float[n] x", f"{fills} y = Concat<axis=0>(x, {parts})")

    assert filling(2).ops == ["Concat"]
    assert filling(30).unchanged
    assert "together" in filling(30).remarks


def test_the_cap_holds_for_a_chain_of_small_steps():
    steps = " ".join(f"k{i + 1} = Pad(k{i}, $[0,200])" for i in range(20))
    assert exact("default", "float[1] x", f"{steps} y = Mul(x, k20)", k0=signed(1)).unchanged


def test_a_dilated_pool_with_same_padding_is_left_to_the_run():
    pool = 'MaxPool<kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER">(w)'
    text = f"g () => (float[1,1,?] y) {{ y = {pool} }}"
    assert rewrite(PASS, text, w=signed(1, 1, 6)).ops == ["MaxPool"]
