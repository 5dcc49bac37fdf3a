import os

import numpy as np
import pytest

from passlens.core.backends import tvm_schedules
from support import signed
from support.splitting import split

# Odd sizes, a stride, a depthwise convolution, a tensor with two readers, and reductions.
NETWORK = """g (float[2,3,26,22] x) => (float[2,5] y, float[2,24,13,11] b) {
    a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w, bias)  b = Relu(a)
    c = Conv<pads=[1,1,1,1], group=24>(b, depthwise)  d = Add(b, c)
    e = ReduceMean<axes=[2,3], keepdims=0>(d)  f = Gemm<transB=1>(e, dense)  y = Softmax(f) }"""


@pytest.fixture
def arranged(monkeypatch):
    """The text of each function, or None where the rules failed on it."""
    texts, arrange = [], tvm_schedules._arranged

    def watched(function):
        texts.append(None)
        result = arrange(function)
        texts[-1] = result.script()
        return result

    monkeypatch.setattr(tvm_schedules, "_arranged", watched)
    return texts


def test_scheduled_loops_give_the_same_results(arranged):
    weights = {"w": signed(24, 3, 3, 3), "bias": signed(24), "depthwise": signed(24, 1, 3, 3)}
    result = split("backend=tvm min-ops=1", NETWORK, dense=signed(5, 24) / 20, **weights)
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    result.assert_runs_right(x=signed(2, 3, 26, 22))
    assert None not in arranged
    convolutions = [text for text in arranged if "conv2d" in text]
    assert len(convolutions) == 2
    for text in convolutions:
        assert all(word in text for word in ("T.parallel", "T.unroll", "T.vectorized"))
    assert cores is None or os.sched_getaffinity(0) == cores


def test_a_transposed_weight_keeps_its_64_bits():
    text = "g (double[2,3] x) => (double[2,4] y) { y = Gemm<transB=1>(x, w) }"
    result = split("backend=tvm min-ops=1", text, w=signed(4, 3, dtype=np.float64) / 3)
    result.assert_runs_right(1e-12, x=signed(2, 3, dtype=np.float64))
