import re

import numpy as np
import onnx
import pytest

from passlens.core.passes.interface.downgrade.lowering import ADAPTERS
from passlens.core.passes.interface.downgrade.versions import HARMLESS
from passlens.core.passes.interface.opset_adapters import NEWEST
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from passlens.core.rewrite.switchboard import Switchboard
from passlens.core.rewrite.unlocks import unlocks
from passlens.core.support.errors import PipelineError
from support import parse, signed
from support.fusing import fused
from support.rewriting import rewrite

X = (2, 4, 6, 6)
WEIGHTS = {
    "w": signed(6),
    "c": signed(4),
    "g": signed(2),
    "m": signed(36, 3),
    "zero": np.int64([0]),
    "one": np.int64([1]),
    "last": np.int64([-1]),
    "parts": np.int64([1, 3]),
    "pads": np.int64([1, 2]),
    "twice": np.float32([2, 2]),
    "low": -0.5,
    "two": np.int64(2),
    "steps": np.float32([0.1, 0.2, 0.3, 0.4]),
    "points": np.int8([0, 1, -2, 3]),
}
LAYER_NORM = "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul"


def lowered(body, opset, to, x=X, **more):
    used = {name: WEIGHTS[name] for name in re.findall(r"\w+", body) if name in WEIGHTS}
    return fused(f"downgrade-opset{{to={to}}}", body, x, opset=opset, **used, **more)


@pytest.mark.parametrize(
    ("opset", "to", "body", "expected"),
    [
        (17, 13, "y = LayerNormalization(x, w, w)", f"{LAYER_NORM} Add"),
        (17, 7, "y = LayerNormalization<axis=2>(x, w)", LAYER_NORM),
        (20, 9, "y = Gelu(x)", "Mul Div Erf Add Mul"),
        (23, 11, "y = RMSNormalization(x, w)", "Mul ReduceMean Add Sqrt Div Mul"),
        (23, 13, "y = Attention(x, x, x)", "Mul Transpose Mul MatMul Softmax MatMul"),
        (14, 7, "y = HardSwish(x)", "HardSigmoid Mul"),
        (18, 7, "y = Mish(x)", "Softplus Tanh Mul"),
        (
            21,
            7,
            "y = GroupNormalization<num_groups=2>(x, c, c)",
            "Reshape InstanceNormalization Reshape Mul Add",
        ),
        (18, 17, "y = ReduceMean(x, last)", "ReduceMean"),
        (18, 7, "y = ReduceL1<noop_with_empty_axes=1>(x)", "Unsqueeze ReduceL1"),
        (14, 9, "y = Trilu<upper=0>(x)", "Where"),
        (15, 7, "k = CastLike(two, x) y = Mul(x, k)", "Mul"),
        (13, 7, "y = Softmax(x)", "Softmax"),
        (13, 12, "y = Softmax<axis=1>(x)", "Transpose Softmax Transpose"),
        (13, 7, "y, z = Split<axis=-3>(x, parts)", "Split"),
        (18, 11, "a, y = Split<axis=1, num_outputs=2>(x)", "Split"),
        (18, 7, "y = Pad(x, pads, low, last)", "Pad"),
        (13, 7, "y = Clip(x, low)", "Clip"),
        (13, 7, "y = Dropout(x)", "Dropout"),
        (13, 7, "y = Slice(x, one, last, last)", "Slice"),
        (13, 11, "y = Pow(x, two)", "Pow"),
        (13, 7, "k = Constant<value_float=2.0>() y = Mul(x, k)", "Mul"),
        (13, 7, "k = Constant<value_ints=[-1, 0]>() y = Gather<axis=-1>(x, k)", "Gather"),
        (
            18,
            7,
            'y = Resize<axes=[2,3], coordinate_transformation_mode="asymmetric", '
            'nearest_mode="floor">(x, , twice)',
            "Upsample",
        ),
        (
            13,
            11,
            "q = QuantizeLinear(x, steps, points) y = DequantizeLinear(q, steps, points)",
            "Div Round Add Clip Cast Cast Sub Mul",
        ),
    ],
)
def test_operators(opset, to, body, expected):
    result = lowered(body, opset, to)
    assert result.ops == expected.split()
    assert result.after.opset_import[0].version == to
    assert result.after.ir_version == onnx.helper.find_min_ir_version_for(result.after.opset_import)


def test_every_version_of_every_operator_has_been_judged():
    """Those that are left have no way back, and are expanded or refused."""
    schemas = (s for s in onnx.defs.get_all_schemas_with_history() if not s.domain)
    changes = {
        (s.name, s.since_version)
        for s in schemas
        if 7 < s.since_version <= NEWEST and onnx.defs.has(s.name, s.since_version - 1)
    }
    assert changes >= HARMLESS
    assert HARMLESS.isdisjoint(ADAPTERS)
    assert changes - HARMLESS - ADAPTERS.keys() == {
        ("Scan", 9),
        ("GroupNormalization", 21),
        ("CausalConvWithState", 29),
        ("HammingWindow", 29),
        ("LinearAttention", 29),
        ("MeanVarianceNormalization", 29),
    }


def test_layer_norm_keeps_its_digits_far_from_zero():
    lowered("y = LayerNormalization(x, w)", 17, 13, signed(3, 6) + 1000, tolerance=1e-3)


def test_a_respelled_node_keeps_its_id_and_a_replacement_its_tensor():
    result = lowered("[mean] a = ReduceMean(x, last) [act] b = Mish(a) y = Neg(b)", 18, 13)
    [step] = result.run.log
    assert (step.altered, step.removed) == (("mean",), ("act",))
    assert step.added == ("act_Softplus", "act_Tanh", "act_Mul")
    assert result.after.graph.node[-1].input == ["b"]
    assert step.sentence.endswith("Expanded 1 Mish. Respelled 1 ReduceMean.")


def test_what_cannot_go_down_is_listed_with_the_lowest_opset():
    text = """g (float[2,3] x, int64[1] axes) => (float[?,?] y) {
        [one] a = CumSum(x, zero) [sum] b = ReduceSum(a, axes) [act] y = Gelu(b) }"""
    with pytest.raises(PipelineError) as error:
        rewrite("downgrade-opset{to=8}", text, 20, zero=np.int64(0))
    assert str(error.value).splitlines() == [
        "Cannot downgrade to opset 8, because of 3 nodes. "
        "The lowest that works is downgrade-opset{to=13}.",
        "- CumSum 'one': there is no CumSum before opset 11.",
        "- ReduceSum 'sum': its input 'axes' is not a constant.",
        "- Gelu 'act': its expansion needs Erf, and there is no Erf before opset 9.",
    ]
    assert rewrite("downgrade-opset{to=13}", text, 20, zero=np.int64(0)).run.log


@pytest.mark.parametrize(
    ("to", "message"), [(18, "Write to=17 or less"), (6, "Write to=7"), (0, "Write to=7")]
)
def test_a_bad_target_gets_the_nearest_good_one(to, message):
    with pytest.raises(PipelineError, match=message):
        lowered("y = Relu(x)", 17, to)


def test_a_model_that_is_low_enough_loses_only_its_ir_version():
    text = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
    assert rewrite("downgrade-opset", text, 11).after.ir_version == 6
    result = rewrite("downgrade-opset", text, 11, 6)
    assert (result.run.log, result.remarks) == ([], "The model has opset 11 already.")


def test_it_is_ticked_after_the_quantizers_and_before_the_cut():
    board = Switchboard.parse("partition")
    for name in ("downgrade-opset", "quantize-dynamic", "default", "upgrade-opset"):
        board = board.switched(name, True)
    assert str(board.pipeline) == "upgrade-opset,default,quantize-dynamic,downgrade-opset,partition"


NORM = "g (float[N,6] x) => (float[N,6] y) { y = LayerNormalization(x, w, w) }"


def test_default_respects_the_lower_opset_and_offers_no_upgrade():
    result = rewrite("downgrade-opset{to=11},default", NORM, w=signed(6))
    assert (result.after.opset_import[0].version, result.after.ir_version) == (11, 6)
    assert unlocks(result.run) == []
    again = rewrite("downgrade-opset{to=11},upgrade-opset,default", NORM, w=signed(6))
    assert again.ops == ["LayerNormalization"]


def test_a_later_pass_cannot_raise_the_opset():
    model = parse("g (float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }", w=signed(64, 64))
    with pytest.raises(PipelineError, match=r"quantize-dynamic needs opset 11, and .* asked for 9"):
        run_pipeline(Stage(model), Pipeline.parse("downgrade-opset{to=9},quantize-dynamic"))
