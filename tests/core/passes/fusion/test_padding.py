import numpy as np
import pytest

from support import signed
from support.fusing import assert_declined, fused
from support.rewriting import rewrite

AROUND = [0, 0, 1, 0, 0, 0, 2, 1]
POOL = "kernel_shape=[3,3], strides=[2,1]"


def padded(body, pads=AROUND, **options):
    x = -np.abs(signed(2, 3, 6, 7))
    return fused("fuse-pad", body, x, p=np.array(pads), w=signed(4, 3, 3, 3), **options)


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("t = Pad(x, p) y = Conv<pads=[1,2,0,0]>(t, w)", {}),
        ('t = Pad(x, p, v) y = Conv<auto_pad="VALID", dilations=[2,1]>(t, w)', {"v": 0.0}),
        (f"t = Pad<pads={AROUND}>(x) y = Conv(t, w)", {"opset": 9}),
        (
            't = Pad(x, p, "", a) y = Conv(t, w)',
            {"opset": 18, "pads": [1, 2, 3, 0], "a": np.array([-1, 2])},
        ),
        (f"t = Pad(x, p) y = AveragePool<{POOL}>(t)", {}),
        (f"t = Pad(x, p) y = AveragePool<{POOL}, pads=[1,1,0,0], count_include_pad=1>(t)", {}),
        (f"t = Pad(x, p, v) y = MaxPool<{POOL}>(t)", {"v": -np.inf}),
        (f"s = Add(x, v) r = Relu(s) t = Pad(r, p) y = MaxPool<{POOL}>(t)", {"v": 0.3}),
    ],
)
def test_the_pad_goes(body, options):
    assert "Pad" not in padded(body, **options).ops


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        (f"t = Pad(x, p) y = MaxPool<{POOL}>(t)", {}, "minus infinity"),
        (f"t = Pad(x, p, v) y, i = MaxPool<{POOL}>(t)", {"v": -np.inf}, "indices"),
        ("t = Pad(x, p) y = Conv(t, w)", {"pads": [0, 0, -1, 0, 0, 0, 1, 1]}, "negative"),
        ("t = Pad(x, p) y = Conv(t, w)", {"pads": [1, 0, 0, 0, 0, 0, 0, 0]}, "the batch"),
        ("t = Pad(x, p, v) y = Conv(t, w)", {"v": 1e-9}, "pads with 1e-09"),
        ('t = Pad<mode="reflect">(x, p) y = Conv(t, w)', {}, "reflect"),
        ('t = Pad(x, p) y = Conv<auto_pad="SAME_UPPER">(t, w)', {}, "auto_pad"),
        (f"t = Pad(x, p) y = AveragePool<{POOL}, pads=[1,1,0,0]>(t)", {}, "out of the mean"),
        (f"t = Pad(x, p) y = AveragePool<{POOL}, ceil_mode=1>(t)", {}, "ceil_mode"),
        ("t = Pad(x, p) y = AveragePool<kernel_shape=[2,2]>(t)", {}, "nothing but padding"),
        ("t = Pad(x, p) y = Conv(t, w)", {"outputs": ", float[?,?,?,?] t"}, "graph output"),
    ],
)
def test_the_pad_stays(body, options, reason):
    assert_declined(padded(body, **options), reason)


def test_a_pool_needs_the_axes_that_were_padded_to_hold_something():
    text = """g (float[n,1,w] x) => (float[n,1,?] y) {
        p = Pad(x, pads)  y = AveragePool<kernel_shape=[3]>(p) }"""
    pads = np.array([0, 0, 2, 0, 0, 2])
    assert rewrite("fuse-pad", text, pads=pads).run.assumes_nonempty == ["w"]
    assert rewrite("default{may-be-empty=w}", text, pads=pads).ops == ["Pad", "AveragePool"]
