"""An exact fusion keeps each rounding and overflow of float16 on which the result depends."""

import numpy as np
import pytest

from passlens.core.runtime import Plan
from support import assert_same_outputs, signed
from support.fusing import assert_declined, fused
from support.rewriting import rewrite

QKV = {name: signed(1, 2, 4, 8, seed=i, dtype=np.float16) for i, name in enumerate("qkv")}
CAUSAL, HIDDEN_ROW = np.tri(4, dtype=bool), np.tri(4, k=-1, dtype=bool)


def attention(masking, inputs="", **weights):
    operands = ", ".join(f"float16[1,2,4,8] {name}" for name in QKV)
    text = f"""g ({operands}{inputs}) => (float16[1,2,4,8] y) {{
        t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) {masking}
        p = Softmax(a) y = MatMul(p, v) }}"""
    return rewrite("fuse-attention", text, 23, **{k: np.float16(v) for k, v in weights.items()})


def assert_fused_alike(result, **inputs):
    """In onnxruntime, and on NumPy, which rounds after every operator."""
    assert "Attention" in result.ops
    result.assert_same_outputs(1e-2, **QKV, **inputs)
    after, before = (Plan(m).run(QKV | inputs) for m in (result.model, result.run.original.model))
    assert_same_outputs(after, before, 1e-2)


@pytest.mark.parametrize("fill", [-65504, -1e4, -100, -np.inf])
def test_a_constant_mask(fill):
    assert_fused_alike(attention("a = Add(s, mask)", mask=np.where(CAUSAL, 0, fill)))
    result = attention("a = Add(s, mask)", mask=np.where(HIDDEN_ROW, 0, fill))
    if fill == -np.inf:
        assert_fused_alike(result)
    else:
        assert_declined(result, "may hide a whole row")


def test_a_mask_that_is_an_input():
    assert_declined(attention("a = Add(s, m)", ", float16[4,4] m"), "may hide a whole row")


@pytest.mark.parametrize("masking", ["m = Where(c, o, f) a = Add(s, m)", "a = Where(c, s, f)"])
def test_a_computed_mask_must_hide_with_infinity(masking):
    assert_fused_alike(attention(masking, ", bool[4,4] c", o=0, f=-np.inf), c=HIDDEN_ROW)
    assert attention(masking, ", bool[4,4] c", o=0, f=-65504).run.log == []


def test_a_normalization_whose_squares_may_overflow():
    body = "s = Mul(x, x) v = ReduceMean(s, axes) p = Add(v, eps) r = Sqrt(p) y = Div(x, r)"
    x = 300 * signed(2, 4, dtype=np.float16)
    result = fused("fuse-layer-norm", body, x, opset=23, axes=np.array([-1]), eps=0.25)
    assert_declined(result, "squares overflow")


@pytest.mark.parametrize(
    ("body", "a", "b", "reason"),
    [
        ("t = Mul(x, a) y = Div(t, b)", 2048.0, 1024.0, "may overflow"),
        ("t = Div(x, a) y = Mul(t, b)", 2048.0, 1024.0, "may underflow"),
        ("t = Add(x, a) y = Sub(t, b)", 1024.0, 1000.0, "rounds on the way"),
    ],
)
def test_constants_that_mostly_undo_each_other(body, a, b, reason):
    assert_declined(fused("fold-scales", body, signed(4, dtype=np.float16), a=a, b=b), reason)
    assert len(fused("fold-scales", body, signed(4), a=a, b=b).ops) == 1
