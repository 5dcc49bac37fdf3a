"""What tests in several folders share: small models from text, real models, and onnxruntime."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnx_ir as ir
import onnxruntime
import pytest

import models
from passlens.core.model import from_proto, load_model, to_bytes

DATA = Path(__file__).parent.parent / "data"
LIGHT_MODELS = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
HUB_MODELS = ("minilm", "minilm_int8", "piper")


def parse_proto(text, opset=17, ir_version=10, **weights):
    """A model from ONNX text, with a header unless it has one. Keywords become initializers."""
    if not text.lstrip().startswith("<"):
        text = f'<ir_version: {ir_version}, opset_import: ["": {opset}]>\n{text}'
    proto = onnx.parser.parse_model(text)
    for name, array in weights.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return proto


def parse(text, opset=17, ir_version=10, **weights):
    return from_proto(parse_proto(text, opset, ir_version, **weights))


def signed(*shape, seed=0, dtype=np.float32):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def ort_session(model):
    """onnxruntime with its own optimiser off, for a model, a proto, bytes or a path."""
    if isinstance(model, ir.Model):
        model = to_bytes(model)
    elif isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def ort_run(model, inputs):
    session = ort_session(model)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(inputs)), strict=True))


def assert_same_outputs(actual, expected, tolerance=1e-4):
    """Same names, types and shapes; floats within `tolerance` of the largest finite magnitude."""
    assert list(actual) == list(expected)
    for name, want in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind == "f":
            scale = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)


def real_model_path(name):
    """A model of benchmarks/models.py. Hub models download; the others must be in the cache."""
    if name not in HUB_MODELS and not (models.CACHE / f"{name}.onnx").exists():
        pytest.skip(f"run `python benchmarks/models.py {name}` first")
    try:
        return models.model_path(name)
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")


def real_model(name):
    return load_model(real_model_path(name))
