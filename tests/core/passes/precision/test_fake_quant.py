import numpy as np
import onnx
import pytest

from passlens.core.model import to_proto
from passlens.core.workspace.examples import examples
from support import DATA, signed
from support.precision import floats
from support.rewriting import rewrite

PASS = "remove-trivial-fake-quant"
X = 20 * signed(4, 4)


def two_pairs(first="", second="", inputs="", outputs="", kind="float", **changed):
    text = f"""g ({kind}[4, 4] x {inputs}) => ({kind}[4, 4] y {outputs}) {{
        q1 = QuantizeLinear{first}(x, s1, z1)    d1 = DequantizeLinear{first}(q1, s1, z1)
        q2 = QuantizeLinear{second}(d1, s2, z2)  y = DequantizeLinear{second}(q2, s2, z2) }}"""
    weights = {"s1": np.float32(0.1), "z1": np.uint8(128)} | changed
    weights = {"s2": weights["s1"], "z2": weights["z1"]} | weights
    return rewrite(PASS, text, 21, **weights)


PER_AXIS = {"s1": floats(0.1, 0.2, 0.3, 0.4), "z1": np.int8([0, 1, 2, 3])}
BLOCKS = {"s1": np.full((4, 2), 0.1, np.float32), "z1": np.zeros((4, 2), np.int8)}


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"z1": np.int16(7)},
        {"first": "<axis=1>", "second": "<axis=-1>", **PER_AXIS},
        {"first": "<block_size=2>", "second": "<block_size=2>", **BLOCKS},
    ],
)
def test_a_repeated_pair_goes(case):
    result = two_pairs(**case)
    assert result.ops == ["QuantizeLinear", "DequantizeLinear"]
    result.assert_same_outputs(0, x=X)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ({"s2": np.float32(0.2)}, "scale (0.2 against 0.1)"),
        ({"z2": np.uint8(127)}, "zero point (127 against 128)"),
        ({"z1": np.uint8(0), "z2": np.int8(0)}, "type (int8 against uint8)"),
        ({"second": "<axis=0>", **PER_AXIS}, "axis (0 against 1)"),
        ({"first": "<block_size=2>", "second": "<block_size=3>", **BLOCKS}, "block size"),
        ({"inputs": ", float s2"}, "a caller can override it"),
        ({"s1": np.float32(0)}, "not positive"),
        ({"kind": "float16", "s1": np.float16(0.1), "z1": np.int16(0)}, "too coarse"),
    ],
)
def test_any_other_pair_stays(case, reason):
    result = two_pairs(**case)
    assert len(result.ops) == 4
    assert reason in result.remarks


def test_outputs_keep_their_names():
    result = two_pairs(outputs=", float[4, 4] d1, uint8[4, 4] q2")
    assert result.ops == ["QuantizeLinear", "DequantizeLinear", "QuantizeLinear", "Identity"]
    result.assert_same_outputs(0, x=X)


@pytest.mark.parametrize("source", ["qat_repeats", "example"])
def test_six_pairs_become_four(source):
    example = to_proto(examples()["fake_quant"].stage.model)
    result = rewrite(PASS, example if source == "example" else onnx.load(DATA / "qat_repeats.onnx"))
    assert [node.op_type for node in result.before.graph.node].count("QuantizeLinear") == 6
    assert result.ops.count("QuantizeLinear") == result.ops.count("DequantizeLinear") == 4
    assert " in scale (" in result.remarks
    result.assert_same_outputs(0, image=signed(3, 3, 16, 16))
