import numpy as np
import pytest

from passlens.core.backends import on_onnxruntime
from passlens.core.runtime import sessions
from passlens.core.support.errors import RunError
from support import ort_run, signed
from support.splitting import split

ROUND = "a = QuantizeLinear({0}, {1}, z)  b = DequantizeLinear(a, {1}, z)"
AGAIN = "d = QuantizeLinear({0}, {1}, z)  y = DequantizeLinear(d, {1}, z)"
SPOILED_BY = {
    "DoubleQDQPairsRemover": f"{ROUND.format('x', 'coarse')}  {AGAIN.format('b', 'fine')}",
    "WeightBiasQuantization": (
        f"{ROUND.format('x', 'fine')}  c = Conv(b, w)  {AGAIN.format('c', 'coarse')}"
    ),
    "QDQSelectorActionTransformer": "v = DequantizeLinear(q, scales)  y = MatMul(x, v)",
}
WEIGHTS = {
    "coarse": np.float32(0.1),
    "fine": np.float32(0.02),
    "z": np.uint8(128),
    "w": signed(8, 8, 1, 1),
    "q": (50 * signed(64, 64)).clip(-127, 127).astype(np.int8),
    "scales": np.full(64, 0.01, np.float32),
}
X = signed(2, 8, 8, 64)


def offloaded(body):
    text = f"g (float[2,8,8,64] x) => (float[2,8,8,64] y) {{ {body} }}"
    return split("backend=onnxruntime", text, opset=21, **WEIGHTS)


@pytest.mark.parametrize("transformer", sessions.INEXACT_TRANSFORMERS)
def test_each_disabled_transformer_would_change_results(monkeypatch, transformer):
    result = offloaded(SPOILED_BY[transformer])
    result.assert_runs_right(x=X)
    others = set(sessions.INEXACT_TRANSFORMERS) - {transformer}
    monkeypatch.setattr(sessions, "INEXACT_TRANSFORMERS", others)
    error = result.offloaded({"x": X})[0]["y"] - ort_run(result.before, {"x": X})["y"]
    assert np.abs(error).max() > 0.005


@pytest.mark.parametrize("breaks", [False, True])
def test_a_group_is_optimised_unless_the_optimiser_breaks_it(monkeypatch, breaks):
    result, levels = offloaded("c = Conv(x, w)  y = Relu(c)"), []

    def opening(model, threads, optimise=False):
        if optimise and breaks:
            raise RunError("Invalid model")
        levels.append(optimise)
        return sessions.Session(model, threads, optimise)

    monkeypatch.setattr(on_onnxruntime, "Session", opening)
    result.assert_runs_right(x=X)
    assert levels == [not breaks]
