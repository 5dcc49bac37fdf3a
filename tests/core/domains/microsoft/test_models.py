"""Whole models with onnxruntime's operators: through the passes, the counts and the runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from runtime import DECODERS, decoder_inputs, example_inputs

from passlens.core.domains.microsoft import DOMAIN
from passlens.core.model import all_nodes, from_proto, load_model, save_model, weight_bytes
from passlens.core.ops.operators import DECLARED
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from passlens.core.runtime import Plan, how_it_runs
from passlens.core.runtime.registry import find_kernel
from passlens.core.shapes import Bounds, bound_shapes, infer_shapes
from passlens.core.shapes.inference.registry import RULES
from support import (
    assert_same_outputs,
    ort_run,
    ort_session,
    parse_proto,
    real_model,
    real_model_path,
    signed,
)
from support.contrib import Draw, load, one_node
from support.soundness import audit


def bounded(model, max_seq=16):
    return bound_shapes(model, infer_shapes(model), Bounds(2, max_seq))


def test_each_operator_is_whole_and_takes_the_attributes_of_its_schema():
    schemas = {s.name: s for s in get_all_operator_schema() if s.domain == DOMAIN}
    names = [name for domain, name in DECLARED.operators() if domain == DOMAIN]
    assert names
    for name in names:
        assert RULES.get(DOMAIN, name), name
        assert find_kernel(DOMAIN, name, 1, schemas[name].attributes), name


DECODER = """<ir_version: 10, opset_import: ["": 17, "com.microsoft": 1]>
g (int64[batch, seq] ids, int64[batch, total] attention_mask,
   float[batch, 1, past, 16] k, float[batch, 1, past, 16] v)
  => (float[batch, seq, 50] logits,
      float[batch, 1, total, 16] new_k, float[batch, 1, total, 16] new_v) {
    count = ReduceSum<keepdims=0>(attention_mask, ones)
    wide_last = Sub(count, ones)
    last = Cast<to=6>(wide_last)
    length = Shape<start=1>(attention_mask)
    total = Cast<to=6>(length)
    table = Reshape(head, flat)
    x = com.microsoft.GatherBlockQuantized<block_size=16>(table, ids, head_scales)
    same = Identity(x)
    normal, unread = SimplifiedLayerNormalization(same, gain)
    qkv = MatMul(normal, projection)
    y, new_k, new_v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>(
        qkv, "", "", k, v, last, total, cos, sin)
    z = com.microsoft.SkipSimplifiedLayerNormalization(y, x, gain)
    logits = com.microsoft.MatMulNBits<K=32, N=50, block_size=16>(z, head, head_scales)
}"""


def small_decoder():
    draw, angles = Draw(0), signed(20, 8)
    weights = {"head": draw.quantized(np.uint8, 50, 2, 8), "head_scales": draw.scales(50, 2)}
    weights |= {"gain": signed(32), "projection": signed(32, 64) / 6}
    weights |= {"cos": np.cos(angles), "sin": np.sin(angles)}
    return parse_proto(DECODER, ones=[1], flat=[50, 16], **weights)


def small_step(length, past):
    ids = Draw(0).ints(0, 49, 1, length, dtype=np.int64)
    cache = {name: signed(1, 1, past, 16, seed=seed) for seed, name in enumerate("kv")}
    return {"ids": ids, "attention_mask": np.ones((1, past + length), np.int64), **cache}


@pytest.mark.parametrize(
    ("passes", "tolerance"),
    [
        ("default", 1e-5),
        ("upgrade-opset{to=23},default", 1e-5),
        ("convert-fp16", 1e-2),
        ("fake-fp16", 1e-2),
        ("quantize", 0.2),
    ],
)
def test_passes_keep_a_decoder_right_and_its_weights_packed(passes, tolerance, tmp_path):
    proto = small_decoder()
    run = run_pipeline(Stage(from_proto(proto)), Pipeline.parse(passes))
    assert [row.error for row in run.rows if row.error] == []
    assert any(row.rewrites for row in run.rows)
    save_model(run.final.model, path := tmp_path / "after.onnx")
    model = load_model(path)
    # Folding the Reshape may store the head's bytes again, but never its floats.
    assert weight_bytes(model) < weight_bytes(from_proto(proto)) + 4 * 50 * 32
    for inputs in (small_step(5, 0), small_step(1, 7)):
        after = ort_run(path, inputs)
        assert_same_outputs(after, ort_run(proto, inputs), tolerance)
        assert_same_outputs(Plan(model).run(inputs), after, min(tolerance, 1e-2))


def test_a_decoder_counts_its_logical_weights_once_and_its_cache_may_be_empty():
    model = from_proto(small_decoder())
    assert infer_shapes(model).may_be_empty == {"past"}
    folded = run_pipeline(Stage(model), Pipeline.parse("fold-constants")).final.model
    assert len(folded.graph) < len(model.graph)
    assert bounded(model).parameters == bounded(folded).parameters == 50 * 32 + 32 + 32 * 64


def ints(*shape):
    return np.ones(shape, np.uint8)


ONE = [np.float32(1), np.uint8(0)]
PACKING = {"K": 20, "N": 5, "block_size": 16}


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "flops", "parameters"),
    [
        ("MatMulNBits", [signed(3, 20), ints(5, 2, 8), signed(5, 2)], PACKING, 600, 100),
        ("FusedMatMul", [signed(4, 3), signed(4, 5)], {"transA": 1}, 120, 20),
        ("FusedGemm", [signed(3, 4), signed(5, 4), signed(5)], {"transB": 1}, 120, 25),
        ("FusedConv", [signed(1, 2, 5), signed(4, 2, 3)], {}, 2 * 12 * 6, 24),
        ("DynamicQuantizeMatMul", [signed(3, 4), ints(4, 5), signed(5), ints(5)], {}, 120, 20),
        ("QGemm", [ints(3, 4), *ONE, ints(4, 5), signed(5), ints(5)], {}, 120, 20),
        (
            "MultiHeadAttention",
            [signed(1, 3, 8), *[signed(1, 5, 8)] * 2],
            {"num_heads": 2},
            480,
            80,
        ),
        ("Attention", [signed(1, 3, 5), signed(5, 24)], {"num_heads": 2}, 720 + 288, 120),
        ("RotaryEmbedding", [signed(1, 3, 8), [0], signed(9, 4), signed(9, 4)], {}, 24, 0),
    ],
)
def test_flops_and_parameters(op_type, inputs, attributes, flops, parameters):
    bound = bounded(load(one_node(op_type, inputs, constants=range(1, 9), **attributes)[0]))
    assert (bound.flops, bound.parameters) == (flops, parameters)


def assert_same_run(path, inputs):
    assert_same_outputs(Plan(load_model(path)).run(inputs), ort_run(path, inputs), 1e-3)


def assert_same_at_each_node(path, inputs):
    """Each node gets onnxruntime's inputs. In a whole run of a model that quantizes as it goes, a
    last bit from BLAS can tip a value to the next step, and later layers spread that.
    """
    proto = onnx.load(path)
    del proto.graph.output[:]
    for node in proto.graph.node:
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name)
    expected, got = ort_run(proto, inputs), {}

    def swap(event):
        for position, value in enumerate(event.node.outputs):
            if value.name:
                got[value.name] = event.outputs[position]
                event.outputs[position] = expected[value.name]

    Plan(load_model(path)).run(inputs, hook=swap)
    assert_same_outputs({name: got[name] for name in expected}, expected, 1e-5)


def assert_optimised_model_is_covered(source, inputs, path, max_seq, compare=assert_same_run):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(source, options)
    model = load_model(path)
    assert {how_it_runs(node, model) for node in all_nodes(model)} == {"kernel"}
    compare(path, inputs)
    bound = bounded(model, max_seq)
    assert bound.flops and all(tensor.is_bounded for tensor in bound.tensors.values())
    auditor = audit(model, inputs)
    assert auditor.tight == auditor.checked > 0
    return {node.op_type for node in model.graph if node.domain == DOMAIN}


def test_what_onnxruntimes_optimiser_writes(tmp_path):
    text = """g (float[batch, 3, 6, 6] image) => (y) {
        convolved = Conv(image, filters)
        active = Relu(convolved)
        flat = Flatten(active)
        dense = Gemm(flat, matrix)
        leaky = LeakyRelu<alpha=0.2>(dense)
        gate = Sigmoid(leaky)
        gated = Mul(leaky, gate)
        turned = Transpose(gated)
        y = MatMul(gated, turned)
    }"""
    source = parse_proto(text, filters=signed(2, 3, 3, 3), matrix=signed(32, 5)).SerializeToString()
    inputs = {"image": signed(2, 3, 6, 6)}
    fused = assert_optimised_model_is_covered(source, inputs, tmp_path / "fused.onnx", 16)
    assert fused >= {"FusedConv", "FusedGemm", "FusedMatMul", "QuickGelu"}


@pytest.mark.real_models
@pytest.mark.parametrize("name", ["minilm", "minilm_int8", "bert", "resnet50"])
def test_what_onnxruntimes_optimiser_writes_for_real_models(name, tmp_path):
    source, path = real_model_path(name), tmp_path / "fused.onnx"
    compare = assert_same_at_each_node if name == "minilm_int8" else assert_same_run
    assert assert_optimised_model_is_covered(source, example_inputs(name), path, 128, compare)
    path.unlink()


@pytest.mark.real_models
@pytest.mark.parametrize("name", DECODERS)
def test_smollm_has_the_same_parameters_in_every_form(name):
    assert bounded(real_model(name)).parameters == pytest.approx(134_515_008, rel=1e-4)


PROMPT = np.array([[504, 3575, 282, 4649, 314]])


def greedy_steps(name, run):
    """Each of 20 steps' inputs and outputs."""
    inputs = decoder_inputs(name, PROMPT)
    for _ in range(20):
        outputs = run(inputs)
        yield inputs, outputs
        cache = [outputs[k.replace("past_key_values", "present")] for k in inputs if "past" in k]
        inputs = decoder_inputs(name, outputs["logits"][:, -1:].argmax(2), cache)


def runner(model):
    session = ort_session(model)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def in_float32(path):
    """Without the licence to round the products' inputs."""
    proto = onnx.load(path)
    for attribute in (attribute for node in proto.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    return proto


@pytest.mark.real_models
@pytest.mark.parametrize("name", DECODERS)
def test_smollm_gives_onnxruntimes_tokens_in_float32(name):
    path = real_model_path(name)
    model = load_model(path)
    assert {how_it_runs(node, model) for node in all_nodes(model)} == {"kernel"}
    ours = greedy_steps(name, Plan(model).run)
    theirs = greedy_steps(name, runner(in_float32(path) if "int4" in name else path))
    for (_, got), (_, want) in zip(ours, theirs, strict=True):
        assert_same_outputs(got, want, 1e-3)
        assert got["logits"][0, -1].argmax() == want["logits"][0, -1].argmax()


@pytest.mark.real_models
def test_smollm_int4_is_as_near_as_onnxruntimes_own_float32():
    """At `accuracy_level` 4, onnxruntime rounds each product's input to int8."""
    path = real_model_path("smollm_int4")
    plan, exact = Plan(load_model(path)), runner(in_float32(path))
    for inputs, rough in greedy_steps("smollm_int4", runner(path)):
        ours, own = (
            np.abs(run(inputs)["logits"] - rough["logits"]).max() / np.abs(rough["logits"]).max()
            for run in (plan.run, exact)
        )
        assert ours < min(own + 1e-3, 0.1)


@pytest.mark.real_models
@pytest.mark.parametrize("name", ["smollm_genai", "smollm_int4"])
def test_smollm_is_bounded_at_an_empty_and_a_full_cache(name):
    model = real_model(name)
    bound = bounded(model, 513)
    assert bound.flops and all(tensor.is_bounded for tensor in bound.tensors.values())
    for inputs in (decoder_inputs(name, PROMPT), example_inputs(name)):
        auditor = audit(model, inputs)
        assert auditor.tight == auditor.checked > 0
