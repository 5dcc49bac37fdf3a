"""Models of one classical operator, and holding their runs against onnxruntime's."""

import numpy as np
import onnx
from onnx import helper

from passlens.core.model import from_proto
from passlens.core.runtime import Plan, how_it_runs
from support import assert_same_outputs, ort_run
from support.soundness import audit

ML = "ai.onnx.ml"


def one_node(op_type, *inputs, domain=ML, version=3, outputs=1, **attributes):
    """The model and its feeds. A tensor's first axis is dynamic, and a map is (type, dict)."""
    declared, feeds = [], {}
    for index, value in enumerate(inputs):
        name = f"x{index}"
        if isinstance(value, tuple):
            kind, feeds[name] = value
        else:
            shape = [
                size if axis or size == 1 else f"n{index}" for axis, size in enumerate(value.shape)
            ]
            kind = helper.make_tensor_type_proto(
                helper.np_dtype_to_tensor_dtype(value.dtype), shape
            )
            feeds[name] = value
        declared.append(helper.make_value_info(name, kind))
    given = {
        name: attribute_value(value) for name, value in attributes.items() if value is not None
    }
    results = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(op_type, list(feeds), results, "node", domain=domain, **given)
    graph = helper.make_graph([node], "g", declared, [onnx.ValueInfoProto(name=y) for y in results])
    opsets = {"": 18} | ({domain: version if domain == ML else 1} if domain else {})
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), feeds


def attribute_value(value):
    return onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value


def map_of(key, value, entries):
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, [])), entries


def as_tensors(outputs):
    """A sequence of maps as its keys and its values, so that it can be compared."""
    tensors = {}
    for name, value in outputs.items():
        if isinstance(value, list):
            tensors[f"{name}/keys"] = np.array([sorted(each) for each in value])
            value = np.array([[each[key] for key in sorted(each)] for each in value])
        tensors[name] = value
    return tensors


def assert_as_onnxruntime(proto, feeds, tolerance=1e-4):
    """Our kernels give onnxruntime's outputs, and our shapes and bounds hold for them."""
    model = from_proto(proto)
    assert {how_it_runs(node, model) for node in model.graph} == {"kernel"}
    actual = Plan(model).run(feeds)
    assert_same_outputs(as_tensors(actual), as_tensors(ort_run(proto, feeds)), tolerance)
    audit(model, feeds)
    return actual


def agrees(op_type, *inputs, **attributes):
    return assert_as_onnxruntime(*one_node(op_type, *inputs, **attributes))


def run_node(op_type, *inputs, **attributes):
    proto, feeds = one_node(op_type, *inputs, **attributes)
    return Plan(from_proto(proto)).run(feeds)


def texts(*items):
    return np.array(items, object)
