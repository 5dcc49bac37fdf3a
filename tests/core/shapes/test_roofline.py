"""FLOPs per byte, against a machine's two limits."""

import numpy as np
import pytest

from passlens import core
from passlens.core.workspace.examples import examples
from support import real_model, signed
from support.shaped import Shaped


def costs(roofline):
    return {work.node: (work.flops, work.bytes) for work in roofline.nodes}


@pytest.mark.parametrize(
    ("node", "floats"),
    [
        ("MatMul(x, w)", 12 + 60 + 20),
        ("Mul(x, x)", 12 + 12),
        ("Transpose(x)", 12 + 12),
        ("Flatten(x)", 0),
        ("Identity(x)", 0),
        ("Shape(x)", 4),
        ("CastLike(x, w)", 12 + 12),
        ("Gather<axis=1>(w, few)", 12 + 4 + 12),
        ("Gather(x, many)", 12 + 20 + 60),
    ],
)
def test_the_bytes_that_a_node_moves(node, floats):
    weights = {"w": signed(6, 10), "few": np.array([1, 2]), "many": np.zeros(10, np.int64)}
    shaped = Shaped(f"g (float[b,6] x) => (float[] y) {{ y = {node} }}", **weights)
    assert shaped.bound(2).roofline().bytes == 4 * floats


@pytest.mark.parametrize(
    "node",
    ["RotaryEmbedding(x, cos, sin, at)", "com.microsoft.RotaryEmbedding(x, at, cos, sin)"],
)
def test_a_rotation_reads_only_the_rows_of_its_positions(node):
    text = f"""<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>
    g (float[1,2,3,8] x, int64[1,3] at) => (float[] y) {{ y = {node} }}"""
    shaped = Shaped(text, cos=signed(1000, 4), sin=signed(1000, 4))
    assert shaped.bound().roofline().bytes == 4 * (48 + 48 + 2 * 3 * 4) + 3 * 8


def test_a_fused_lookup_reads_only_its_rows():
    model = core.optimize(
        examples()["recommender"].stage.model, "raise-embedding-bag", verify=False
    )
    bound = core.infer_bounds(model.model, core.Bounds(1, 2))
    node = next(node for node in model.model.graph if node.op_type == "SparseLengthsSum")
    assert 0 < costs(bound.roofline())[node.name][1] < bound[node.inputs[0]].bytes / 4


def test_each_node_meets_the_nearer_limit():
    text = "g (float[b,100] x) => (float[] y) { [dense] h = MatMul(x, w) [relu] y = Relu(h) }"
    roofline = Shaped(text, w=signed(100, 100)).bound(100).roofline(gflops=2, bandwidth=1)
    assert costs(roofline) == {"dense": (2_000_000, 120_000), "relu": (10_000, 80_000)}
    assert [roofline.machine.limit(work) for work in roofline.nodes] == ["compute", "memory"]
    assert roofline.seconds == pytest.approx(1e-3 + 80e-6)
    assert roofline.memory_share == pytest.approx(80 / 1080)


def test_fusion_saves_the_bytes_of_the_tensor_between():
    text = "g (float[b,4] x) => (float[] y) { s = Add(x, w) y = Relu(s) }"
    model, bounds = Shaped(text, w=signed(4)).model, core.Bounds(10)
    fused = core.optimize(model, "fuse-activation", verify=False).model
    before, after = (core.infer_bounds(each, bounds).roofline() for each in (model, fused))
    assert (after.flops, before.bytes - after.bytes) == (before.flops, 2 * 160)


def test_a_loop_repeats_its_body_and_an_if_takes_its_dearer_branch():
    text = """g (float[5] x, bool c) => (float[] y) {
        z = If(c) <
            then_branch = yes () => (float[] a) { [cheap] a = Neg(x) },
            else_branch = no () => (float[] b) { [one] t = Neg(x) [two] b = Neg(t) }
        >
        y = Loop(seven, true, z) <
            body = body (int64 i, bool going, float[] state) => (bool on, float[] next) {
                [go] on = Identity(going)
                [step] next = Neg(state)
            }
        >
    }"""
    bound = Shaped(text, seven=np.int64(7), true=np.array(True)).bound()
    expected = {"one": (5, 40), "two": (5, 40), "go": (0, 0), "step": (35, 280)}
    assert (costs(bound.roofline()), bound.flops) == (expected, 45)


def test_nodes_of_unknown_cost_are_named():
    text = "g (float[n] x, float[4] k) => (float[] y, float[] z) { [a] y = Neg(x) [b] z = Neg(k) }"
    roofline = Shaped(text).bound().roofline()
    assert (roofline.left_out, list(costs(roofline))) == (["a"], ["b"])


@pytest.mark.parametrize("limit", [0, -1, float("nan"), float("inf")])
def test_a_machine_needs_real_limits(limit):
    with pytest.raises(core.PasslensError, match="GB/s must be"):
        core.infer_bounds(examples()["convnet"].stage.model).roofline(bandwidth=limit)


@pytest.mark.real_models
@pytest.mark.parametrize("name", ["smollm_dynamo", "smollm_genai"])
def test_a_token_is_bound_by_memory_and_a_prompt_is_not(name):
    bound = core.infer_bounds(real_model(name), core.Bounds(1, 512))
    token, prompt = (bound.at_step(step).roofline() for step in ("token", "prompt"))
    assert token.left_out == []
    assert token.flops == bound.at_step("token").flops
    assert token.bytes > 4 * bound.parameters
    assert token.memory_share > 0.99
    assert prompt.memory_share < 0.3
