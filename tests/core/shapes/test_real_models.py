"""Every value of a real run, at several sizes."""

import numpy as np
import pytest

from passlens.core.model import load_model, required_inputs
from passlens.core.shapes import Bounds, bound_shapes, infer_shapes
from support import DATA, ort_run, real_model, signed
from support.soundness import Auditor, audit

TOKENS = [(1, 1), (2, 7), (3, 16)]
SIZES = {
    **dict.fromkeys(["minilm", "minilm_int8", "bert", "gpt2", "distilbert_dynamo"], TOKENS),
    "decoder_with_cache": [(1, 1, 0), (2, 3, 5)],
    "resnet50": [(1,), (2,)],
    "vit": [(2,)],
    "silero_vad": [(1, 576, 1), (3, 640, 3)],
    "ocr_cls": [(1, 48, 192), (2, 33, 101)],
    "ocr_det": [(1, 64, 96), (2, 31, 64)],
}


def feeds_for(model, shapes, numbers):
    sizes = dict(zip(shapes.input_symbols, numbers, strict=True))
    return {
        value.name: np.ones([s.evaluate(sizes) for s in shapes[value].sizes], value.dtype.numpy())
        for value in required_inputs(model)
    }


@pytest.mark.real_models
@pytest.mark.parametrize("name", SIZES)
def test_every_tensor_is_bounded_and_the_bounds_are_tight(name):
    model = real_model(name)
    shapes = infer_shapes(model)
    assert shapes.problems == []
    tensors = bound_shapes(model, shapes, Bounds(8, 128)).tensors
    assert all(tensor.is_bounded for tensor in tensors.values())
    for numbers in SIZES[name]:
        feeds = feeds_for(model, shapes, numbers)
        if name == "silero_vad":
            audit(model, feeds | {"sr": np.array(8000)}, shapes)
            feeds["sr"] = np.array(16000)
        auditor = audit(model, feeds, shapes)
        assert auditor.tight == auditor.checked > 0
    audit(model, feeds, infer_shapes(model, assume=False))


@pytest.mark.real_models
def test_an_image_smaller_than_the_last_window():
    model = real_model("ocr_cls")
    (pool,) = (node for node in model.graph if node.op_type == "MaxPool")
    model.graph.outputs.append(pool.outputs[0])
    feeds = {"x": signed(1, 3, 32, 100)}
    auditor = Auditor(model, feeds)
    auditor.check(pool.outputs[0], ort_run(model, feeds)[pool.outputs[0].name])
    assert auditor.tight == 1


@pytest.mark.real_models
def test_one_bound_on_piper_bounds_the_rest():
    model = real_model("piper")
    shapes = infer_shapes(model)
    tensors = bound_shapes(model, shapes, Bounds(1, 20)).tensors.values()
    assert sum(tensor.is_bounded for tensor in tensors) / len(tensors) > 0.9
    assert {tensor.lost_at for tensor in tensors if not tensor.is_bounded} == {"/Range"}
    tensors = bound_shapes(model, shapes, Bounds(1, 20, {"Range_length": 400})).tensors.values()
    assert all(tensor.is_bounded for tensor in tensors)
    for batch, phonemes in [(1, 1), (1, 20), (2, 7)]:
        feeds = {
            "input": np.arange(batch * phonemes).reshape(batch, phonemes),
            "input_lengths": np.full(batch, phonemes),
            "scales": np.float32([0.5, 1, 3]),
        }
        audit(model, feeds, shapes)


@pytest.mark.parametrize("offsets", [[0], [0, 0, 7], [0, 2, 3, 3]])
def test_ranker_inside_its_loop(offsets):
    feeds = {
        "dense": signed(len(offsets), 13),
        "ids": np.arange(7),
        "offsets": np.array(offsets),
    }
    model = load_model(DATA / "ranker.onnx")
    feeds["category"] = np.zeros(len(offsets), model.graph.inputs[1].dtype.numpy())
    auditor = audit(model, feeds)
    assert auditor.bounded == auditor.checked > 30
