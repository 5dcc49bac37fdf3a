"""The warning for processors without VNNI, held against what onnxruntime really computes."""

import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner

from passlens.app.cli.commands import commands
from passlens.core.backends.on_onnxruntime import saturates
from passlens.core.quantization import overflow
from passlens.core.runtime import Plan
from support import parse_proto
from support.precision import lower, snr

ALTERNATING = np.float32([1, -1] * 8)
CONV = "g (float[1, 16, 6, 6] x) => (float[1, c, h, v] y) { [layer] y = Conv%s(x, w) }"
DENSE = "g (float[4, 16] x) => (float[4, 16] y) { [layer] y = %s(x, w) }"
TOKENS = "g (float[2, 4, 16] x) => (float[2, 4, 16] y) { [layer] y = MatMul(x, w) }"
ONES, ROWS_ALTERNATE = np.ones((16, 16), np.float32), np.tile(ALTERNATING[:, None], 16)
KERNELS = np.ones((16, 16, 3, 3), np.float32)
CASES = {
    "convolution": (CONV % "", KERNELS, "quantize", True),
    "reduced range": (CONV % "", KERNELS, "quantize{reduce-range}", False),
    "spared": (CONV % "", KERNELS, "quantize{blocklist=layer}", False),
    "channels cancel": (CONV % "", KERNELS * ALTERNATING[:, None, None], "quantize", False),
    "depthwise": (CONV % "<group=16>", KERNELS[:, :1], "quantize", False),
    "matrix": (DENSE % "MatMul", ONES, "quantize", True),
    "rows cancel": (DENSE % "MatMul", ROWS_ALTERNATE, "quantize", False),
    "transposed": (DENSE % "Gemm<transB=1>", ROWS_ALTERNATE, "quantize", True),
    "tokens": (TOKENS, ONES, "quantize", False),
    "dynamic": (DENSE % "MatMul", ONES, "quantize-dynamic", False),
}


@pytest.mark.parametrize("case", CASES)
def test_it_warns_exactly_where_onnxruntime_overflows(case, monkeypatch):
    text, weight, passes, is_at_risk = CASES[case]
    proto = parse_proto(text, 17, w=weight)
    shape = [dim.dim_value for dim in proto.graph.input[0].type.tensor_type.shape.dim]
    batch = {"x": np.random.default_rng(0).random(shape, np.float32)}
    result = lower(passes, proto, [batch])
    if saturates():
        (actual,) = onnxruntime.InferenceSession(result.after.SerializeToString()).run(None, batch)
        exact = Plan(result.run.final.model).run(batch)["y"]
        with np.errstate(divide="ignore"):
            assert (snr(exact, actual) < 30) == is_at_risk
    monkeypatch.setattr(overflow, "saturates", lambda: True)
    assert bool(overflow.overflows(result.run)) == is_at_risk


@pytest.mark.parametrize("lacks_vnni", [True, False])
def test_the_command_line_names_the_nodes_and_the_remedy(lacks_vnni, monkeypatch, tmp_path):
    monkeypatch.setattr(overflow, "saturates", lambda: lacks_vnni)
    words = ["optimize", "example:convnet", "-o", str(tmp_path / "out.onnx"), "--no-verify"]
    said = CliRunner().invoke(commands, [*words, "--passes", "default,quantize"]).stderr
    assert ("overflow in conv1" in said and "quantize{reduce-range}" in said) == lacks_vnni
