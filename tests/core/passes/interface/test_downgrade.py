import re

import ml_dtypes
import numpy as np
import onnx
import pytest

from passlens.core.inputs import generate_inputs
from passlens.core.model import to_proto
from passlens.core.passes.interface.downgrade.lowering import ADAPTERS
from passlens.core.passes.interface.downgrade.versions import HARMLESS
from passlens.core.passes.interface.opset_adapters import NEWEST
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from passlens.core.rewrite.switchboard import Switchboard
from passlens.core.rewrite.unlocks import unlocks
from passlens.core.support.errors import PipelineError
from support import DATA, ort_run, parse, signed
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


def test_a_later_function_is_warned_of():
    text = "g (float[2,6] x) => (float[2,6] y) { a = Gemm(x, w) y = Relu(a) }"
    result = rewrite("downgrade-opset,fuse-activation", text, w=signed(6, 6))
    [warning] = result.run.order_warnings
    assert "fuse-activation raised the IR version from 7 to 8" in warning


@pytest.mark.parametrize(("to", "functions", "ir_version"), [(15, 1, 8), (9, 0, 4)])
def test_our_own_functions_last_while_the_ir_version_holds_them(to, functions, ir_version):
    text = "g (float[2,6] x) => (float[2,6] y) { a = Gemm(x, w) y = Relu(a) }"
    result = rewrite(f"fuse-activation,downgrade-opset{{to={to}}}", text, 21, w=signed(6, 6))
    assert (len(result.after.functions), result.after.ir_version) == (functions, ir_version)
    result.assert_same_outputs(x=signed(2, 6))


def test_functions_stay_unless_their_callers_decide_the_spelling():
    text = """<ir_version: 10, opset_import: ["": 20, "local": 1]>
    g (float[2,3] x) => (float[?,?] y) {
        a = local.Kept(x) last = Constant<value_ints=[-1]>() y = local.Open<keep=1>(a, last) }
    <domain: "local", opset_import: ["": 20]>
    Kept (x) => (y) { a = Gelu(x) y = LayerNormalization(a, x) }
    <domain: "local", opset_import: ["": 20]>
    Open <keep> (x, axes) => (y) { y = ReduceMax<keepdims: int = @keep>(x, axes) }"""
    result = rewrite("downgrade-opset{to=16}", text)
    [kept] = result.after.functions
    assert (kept.name, kept.opset_import[0].version) == ("Kept", 16)
    assert result.ops == ["Kept", "ReduceMax"]
    result.assert_same_outputs(x=signed(2, 3))


@pytest.mark.parametrize("flag", [True, False])
def test_subgraphs(flag):
    text = """g (float[2,6] x, bool flag) => (float[2,6] y) {
        a = Mish(x)
        y = If(flag) <
            then_branch = t () => (float[2,6] b) { b = LayerNormalization(a, w) },
            else_branch = e () => (float[2,6] c) { c = CastLike(a, x) }> }"""
    result = rewrite("downgrade-opset{to=7}", text, 18, w=signed(6))
    result.assert_same_outputs(x=signed(2, 6), flag=np.array(flag))


def test_other_domains_are_left_alone_and_their_needs_are_told():
    text = """<ir_version: 10, opset_import: ["": 17, "acme": 3, "ai.onnx.ml": 3]>
    g (float[2] x) => (float[2] y, float[2] z) {
        a = acme.Magic(x) [twice] y = Add(a, a) z = ai.onnx.ml.Binarizer(x) }"""
    result = rewrite("downgrade-opset", text)
    assert result.model.opset_imports == {"": 13, "acme": 3, "ai.onnx.ml": 3}
    assert "The IR version is 8, which opset 3 of ai.onnx.ml needs" in result.remarks
    assert "The types that twice read are unknown" in result.remarks


RESHAPE = """g (float[N,M] x, float[K,L] like) => (float[?,?] y) {
    target = Shape(like) y = Reshape<allowzero=1>(x, target) }"""


def test_a_reshape_says_what_it_assumes_of_zeros():
    result = rewrite("downgrade-opset", RESHAPE)
    assert (result.ops, result.run.assumes_nonempty) == (["Shape", "Reshape"], ["K", "L"])


@pytest.mark.parametrize(("x", "like"), [((2, 3), (3, 2)), ((0, 3), (5, 0)), ((3, 0), (0, 0))])
def test_a_reshape_keeps_a_size_of_zero_where_there_may_be_one(x, like):
    result = rewrite("downgrade-opset{may-be-empty=N,M,K,L}", RESHAPE)
    assert result.run.assumes_nonempty == []
    result.assert_same_outputs(x=signed(*x), like=signed(*like))


@pytest.mark.parametrize("length", [5, 6, 8])
def test_an_uneven_split_of_a_dynamic_axis(length):
    text = """g (float[N] x) => (float[?] a, float[?] b, float[?] c) {
        a, b, c = Split<num_outputs=3>(x) }"""
    rewrite("downgrade-opset{to=11}", text, 18).assert_same_outputs(x=signed(length))


def test_indices_that_may_be_negative_are_counted_from_the_front():
    """onnxruntime would take them as they are, but opset 10 does not promise that."""
    text = "g (float[N] x, int32[2] at) => (float[2] y) { y = Gather(x, at) }"
    result = rewrite("downgrade-opset{to=7},extract{outputs=Gather_0_Add_0}", text)
    [indices] = ort_run(result.after, {"x": signed(5), "at": np.int32([-2, 1])}).values()
    assert indices.tolist() == [3, 1]


SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.5, 1])


@pytest.mark.parametrize(
    "body",
    [
        "y = Clip(x, low)",
        "e = Equal(x, x) y = Cast<to=1>(e)",
        "e = GreaterOrEqual(x, low) y = Cast<to=1>(e)",
    ],
)
def test_nan_and_infinity(body):
    assert lowered(body, 16, 9, SPECIAL).run.log


@pytest.mark.parametrize("op_type", ["Add", "Mul", "Max"])
def test_integers_that_the_older_operator_lacks(op_type):
    x = np.int8([-128, -3, 100, 127])
    assert lowered(f"y = {op_type}(x, points)", 14, 11, x).run.log


def test_a_scalar_stays_a_scalar():
    text = "g (float x) => (float y) { y = Celu<alpha=0.3>(x) }"
    rewrite("downgrade-opset{to=11}", text, 12).assert_same_outputs(x=signed())


@pytest.mark.parametrize(("block", "to", "ops"), [(0, 13, "DequantizeLinear"), (2, 13, "Cast Mul")])
def test_int4_weights_become_int8(block, to, ops):
    text = f"""g (float[2,80] x) => (float[2,80] y) {{
        w = DequantizeLinear<axis=0, block_size={block}>(q, scale) y = MatMul(x, w) }}"""
    packed = np.clip(signed(80, 80) * 4, -8, 7).astype(ml_dtypes.int4)
    scale = signed(40, 80) if block else signed(80)
    result = rewrite(f"downgrade-opset{{to={to}}}", text, 21, q=packed, scale=scale)
    assert [op for op in result.ops if op not in ("Gather", "MatMul")] == ops.split()
    assert result.after.ir_version == 7
    result.assert_same_outputs(x=signed(2, 80))


@pytest.mark.parametrize(
    ("opset", "to", "body", "reason"),
    [
        (22, 21, "y = MaxPool<kernel_shape=[1,1], strides=[2,2], ceil_mode=1>(x)", "last window"),
        (13, 10, 'y = ConvTranspose<auto_pad="SAME_UPPER">(x, x)', "automatic padding"),
        (15, 14, "y = Bernoulli(x)", "no Bernoulli before opset 15"),
        (19, 18, 'y = Pad<mode="wrap">(x, pads, , last)', "mode=wrap"),
        (19, 18, "a = Cast<to=17>(x) y = Cast<to=1>(a)", "cannot have tensor.float8e4m3fn"),
    ],
)
def test_a_changed_meaning_is_never_restamped(opset, to, body, reason):
    text = f"g (float[N,C,H,W] x) => (float[?,?,?,?] y) {{ {body} }}"
    with pytest.raises(PipelineError, match=reason):
        rewrite(f"downgrade-opset{{to={to}}}", text, opset, **WEIGHTS)


def test_layers_share_one_mask_and_other_nodes_are_not_tidied():
    text = """g (float[B,2,S,4] x) => (float[B,2,S,4] y) {
        a = Attention<is_causal=1>(x, x, x) [mine] b = Identity(a)
        y = Attention<is_causal=1>(b, x, x) }"""
    result = rewrite("downgrade-opset{to=11}", text, 23)
    assert (result.ops.count("Less"), result.ops.count("Identity")) == (1, 1)
    result.assert_same_outputs(x=signed(3, 2, 5, 4))
    [step] = result.run.steps
    for count in (1, 2, len(step.report.rewrites) - 1):
        onnx.checker.check_model(to_proto(step.replay(count).model), full_check=True)


def test_it_heeds_the_empty_axes_that_default_was_told_of():
    result = rewrite("default{may-be-empty=N,M,K,L},downgrade-opset", RESHAPE)
    result.assert_same_outputs(x=signed(0, 3), like=signed(5, 0))


def test_switching_the_rewrite_off_is_no_quiet_success():
    result = rewrite("downgrade-opset{skip=LayerNormalization_0},default", NORM, w=signed(6))
    [warning] = (remark for remark in result.run.rows[0].remarks if remark.is_warning)
    assert "still has opset 17" in warning.sentence


def test_a_new_domain_that_no_node_uses_is_dropped():
    header = '<ir_version: 10, opset_import: ["": 17, "ai.onnx.ml": 5, "acme": 1]>'
    result = rewrite("downgrade-opset", header + NORM, w=signed(6))
    assert (result.model.opset_imports, result.after.ir_version) == ({"": 13, "acme": 1}, 7)


def test_layer_norm_in_float64_keeps_its_precision():
    x = signed(3, 6, dtype=np.float64)
    assert lowered("y = LayerNormalization(x, low)", 17, 13, x, tolerance=1e-10).run.log


@pytest.mark.parametrize("to", [15, 11])
def test_a_sparse_sum_gets_the_body_of_its_new_opset(to):
    passes = f"upgrade-opset,raise-embedding-bag,downgrade-opset{{to={to}}}"
    result = rewrite(passes, onnx.load(DATA / "ranker.onnx"))
    assert "sum-by-loop" in {rewrite.rule for rewrite in result.run.log}
    result.assert_same_outputs(**generate_inputs(result.run.original.model))


def test_a_float16_mask_does_not_overflow():
    text = """g (float16[1,1,2,4] q, float16[1,1,2,4] k) => (float16[1,1,2,4] y) {
        y = Attention(q, k, k, mask) }"""
    result = rewrite("downgrade-opset", text, 23, mask=np.full((2, 2), -65504, np.float16))
    ones = np.ones((1, 1, 2, 4), np.float16)
    y = ort_run(result.after, {"q": -8 * ones, "k": 4 * ones})["y"]
    np.testing.assert_array_equal(y, 4 * ones)
