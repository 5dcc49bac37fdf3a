import numpy as np
import pytest

from support import signed
from support.fusing import assert_declined, fused
from support.rewriting import rewrite


@pytest.mark.parametrize("shape", [(), (4,), (1, 4), (2, 1), (2, 4)])
@pytest.mark.parametrize("add", ["Add(m, b)", "Add(b, m)"])
def test_matmul_and_add_become_gemm(shape, add):
    body = f"m = MatMul(x, w) y = {add}"
    assert fused("fuse-gemm", body, (2, 3), w=signed(3, 4), b=signed(*shape)).ops == ["Gemm"]


def test_a_gemm_without_bias_takes_a_computed_one():
    body = "m = Gemm<alpha=2.0, beta=0.0>(x, w) y = Add(m, x)"
    assert fused("fuse-gemm", body, (2, 3), w=signed(3, 3)).ops == ["Gemm"]


@pytest.mark.parametrize(("bias", "rank"), [((1, 4), 2), ((1, 1, 1), 3)])
def test_an_add_that_enlarges_the_product_stays(bias, rank):
    body = "m = MatMul(x, w) y = Add(m, b)"
    result = fused("fuse-gemm", body, (3, 3), rank=rank, w=signed(3, 1), b=signed(*bias))
    assert_declined(result, "may")


def test_a_batch_that_may_be_1_cannot_take_a_taller_bias():
    text = "g (float[n,3] x) => (float[?,?] y) { m = MatMul(x, w) y = Add(m, b) }"
    assert_declined(rewrite("fuse-gemm", text, w=signed(3, 4), b=signed(2, 4)), "larger")


@pytest.mark.parametrize("x", [signed(2, 2, 3), np.ones((2, 3), np.int32)])
def test_batches_and_integers_stay(x):
    weights = {"w": np.ones((3, 4), x.dtype), "b": np.ones(4, x.dtype)}
    assert fused("fuse-gemm", "m = MatMul(x, w) y = Add(m, b)", x, **weights).run.log == []


@pytest.mark.parametrize(
    "body",
    [
        "t = Transpose(x) y = MatMul(t, x)",
        "t = Transpose<perm=[1,0]>(x) y = Gemm<transA=1, alpha=2.0>(t, t)",
        "t = Transpose(x) m = MatMul(x, t) y = Add(m, b)",
    ],
)
def test_transposes_become_flags(body):
    assert fused("fuse-gemm", body, (2, 3), b=signed(2)).ops == ["Gemm"]


def test_a_transpose_that_moves_nothing_is_no_flag():
    result = fused("fuse-gemm", "t = Transpose<perm=[0,1]>(x) y = MatMul(t, x)", (3, 3))
    assert result.run.log == []


def unflattened(gemm="Gemm(f, w, b)", back=(2, 5, 4), bias=(4,)):
    body = f"f = Reshape(x, flat) g = {gemm} y = Reshape(g, back)"
    shapes = {"flat": np.array([-1, 3]), "back": np.array(back)}
    return fused("unflatten-gemm", body, (2, 5, 3), w=signed(3, 4), b=signed(*bias), **shapes)


def test_flatten_gemm_restore_becomes_matmul():
    assert unflattened().ops == ["MatMul", "Add"]
    assert unflattened("MatMul(f, w)").ops == ["MatMul"]


def test_a_gemm_that_matmul_cannot_replace_stays():
    assert unflattened(back=(5, 2, 4)).run.log == []
    assert_declined(unflattened("Gemm<alpha=2.0>(f, w, b)"), "also scales")
    assert_declined(unflattened(bias=(10, 4)), "row to row")
