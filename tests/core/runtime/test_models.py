"""Whole models run on our kernels alone, and match onnxruntime."""

import numpy as np
import onnx
import pytest
from runtime import DECODERS, example_inputs

from models import SOURCES
from passlens.core.model import all_nodes, from_proto, load_model, required_inputs
from passlens.core.runtime import Plan, how_it_runs
from support import DATA, LIGHT_MODELS, assert_same_outputs, ort_run, real_model_path, signed


def check(model, source, *feeds):
    assert {how_it_runs(node, model) for node in all_nodes(model)} == {"kernel"}
    plan = Plan(model)
    for inputs in feeds:
        assert_same_outputs(plan.run(inputs), ort_run(source, inputs), 1e-3)


@pytest.mark.parametrize("path", LIGHT_MODELS, ids=lambda path: path.stem)
def test_light_networks(path):
    # All their weights are equal, so every class ties. The convolutions before that say more.
    proto = onnx.load(path)
    inner = [node.output[0] for node in proto.graph.node if node.op_type == "Conv"]
    last = proto.graph.node[-1]
    shown = dict.fromkeys((inner[1], inner[-1], last.input[0]))
    proto.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, shown))
    model = from_proto(proto)
    assert {how_it_runs(node, model) for node in all_nodes(model)} == {"kernel"}
    inputs = {x.name: signed(*x.shape) for x in required_inputs(model)}
    actual, expected = Plan(model).run(inputs), ort_run(proto, inputs)
    if last.op_type == "Softmax":
        # The logits tie at up to 1e31, where their last bit picks the winner. So they are compared
        # themselves, and both sides take the Softmax of the same ones.
        expected |= ort_run(alone(last, proto), {last.input[0]: actual[last.input[0]]})
    assert_same_outputs(actual, expected, 1e-3)


def alone(node, proto):
    source = onnx.helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, None)
    graph = onnx.helper.make_graph([node], "alone", [source], proto.graph.output[:1])
    return onnx.helper.make_model(graph, opset_imports=proto.opset_import, ir_version=8)


def test_ranker():
    inputs = {
        "dense": signed(4, 13),
        "category": np.float32([0, 2, 1, 3]),
        "ids": np.array([3, 1, 4, 1, 5, 9, 2]),
        "offsets": np.array([0, 2, 2, 6]),
    }
    check(load_model(DATA / "ranker.onnx"), DATA / "ranker.onnx", inputs)


def test_quantization_aware_model():
    path = DATA / "qat_repeats.onnx"
    check(load_model(path), path, {"image": signed(3, 3, 16, 16)})


def other_inputs(name):
    """A second size, with padding, an empty cache or the other branch where the model has one."""
    inputs = {key: np.concatenate([x, x]) for key, x in example_inputs(name).items() if x.ndim}
    if name == "silero_vad":
        return {"input": signed(2, 288) / 10, "state": signed(2, 2, 128), "sr": np.array(8000)}
    if name == "piper":
        return inputs | {"input_lengths": np.array([20, 13]), "scales": inputs["scales"][:3]}
    if "input_ids" in inputs:
        inputs = {key: x[:, :11] if x.ndim == 2 else x[:, :, :0] for key, x in inputs.items()}
    if "attention_mask" in inputs:
        inputs["attention_mask"][1, 7:] = 0
    return inputs


@pytest.mark.real_models
@pytest.mark.parametrize("name", [name for name in SOURCES if name not in DECODERS])
def test_real_models(name):
    path = real_model_path(name)
    check(load_model(path), path, example_inputs(name), other_inputs(name))
