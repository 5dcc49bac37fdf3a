"""Turning a file's weights (inline, external or sparse) into read-only arrays, once."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np
import onnx
import onnx_ir as ir

from ..support.errors import LimitError, ModelError
from ..support.limits import current_limits
from ..support.text import format_bytes, format_shape
from .graphs import all_graphs
from .stored import RawData, StoredArray
from .tensors import MissingTensor, Tensor, dtype_name, make_tensor
from .weight_files import WeightFiles

_GRAPH_TYPES = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)
_TENSOR_TYPES = (ir.AttributeType.TENSOR, ir.AttributeType.TENSORS)
# Nodes share attributes. By the id of each: itself, which keeps that id taken, and its replacement.
_Done = dict[int, tuple[ir.Attr, ir.Attr]]


def attach_weights(model: ir.Model, large: Mapping[str, RawData], files: WeightFiles) -> None:
    """Replace every tensor that points into a proto or a file."""
    files = functools.cache(files)  # so that a file is opened once
    done: _Done = {}
    for graph in all_graphs(model):
        for name, value in graph.initializers.items():
            assert value.const_value is not None
            raw = large.get(name) if graph is model.graph else None
            value.const_value = tensor = _materialise(value.const_value, raw, files)
            if not value.is_graph_input():
                # A weight's own shape beats any that the file declares for it.
                value.type, value.shape = (
                    ir.TensorType(tensor.dtype),
                    ir.Shape(tensor.shape.numpy()),
                )
        for node in graph:
            _attach_to_attributes(node.attributes.data, files, done)
    for function in model.functions.values():
        if any(default.type in _GRAPH_TYPES for default in function.attributes.values()):
            # Nothing would check its nodes, or where its weights come from.
            raise ModelError(
                f"The function '{function.name}' has a graph as an attribute's default, "
                "which is not supported."
            )
        _attach_to_attributes(function.attributes.data, files, done)


def inline_external(tensor: onnx.TensorProto, files: WeightFiles) -> None:
    """For a tensor that stays a proto."""
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        read = _materialise(ir.serde.deserialize_tensor(tensor), None, files)
        tensor.CopyFrom(ir.serde.serialize_tensor(read))


def _attach_to_attributes(attributes: dict[str, ir.Attr], files: WeightFiles, done: _Done) -> None:
    """An external tensor that is left as it is would read any file that it names."""
    for name, given in attributes.items():
        if (kind := given.type) not in _TENSOR_TYPES or given.is_ref():
            continue
        if id(given) not in done:
            if kind is ir.AttributeType.TENSOR:
                value: object = _materialise(given.value, None, files)
            else:
                value = [_materialise(each, None, files) for each in given.value]
            done[id(given)] = given, ir.Attr(name, kind, value, doc_string=given.doc_string)
        attributes[name] = done[id(given)][1]


def _materialise(
    stored: ir.TensorProtocol, raw: RawData | None, files: WeightFiles
) -> ir.TensorProtocol:
    dtype, shape = stored.dtype, ir.Shape(stored.shape.numpy())
    dims = shape.numpy()
    if dtype is ir.DataType.UNDEFINED or any(size < 0 for size in dims):
        raise ModelError(f"The tensor '{stored.name}' has no valid type and shape.")
    if isinstance(stored, ir.ExternalTensor):
        location, start = str(stored.location), stored.offset or 0
        written = PureWindowsPath(location)  # which knows both slashes, and drives
        if written.anchor or ".." in written.parts:
            raise ModelError(f"Its weights file '{location}' is outside the model's folder.")
        contents = files(PurePosixPath(*written.parts))
        if contents is None:
            return MissingTensor(
                location, stored.offset, stored.length, dtype, shape=shape, name=stored.name
            )
        raw = contents[start : start + stored.nbytes]
        if raw.nbytes < stored.nbytes:
            raise ModelError(f"Its weights file '{location}' is cut short, in '{stored.name}'.")
    try:
        tensor = _from_proto(stored) if raw is None else _from_raw(raw, dtype, shape)
    except (ValueError, AssertionError) as error:
        raise ModelError(
            f"The tensor '{stored.name}' is declared {dtype_name(dtype)} {format_shape(dims)}, "
            "but the data stored for it does not fit that."
        ) from error
    tensor.name, tensor.doc_string = stored.name, stored.doc_string
    tensor.metadata_props.update(stored.metadata_props)
    return tensor


def _from_raw(raw: RawData, dtype: ir.DataType, shape: ir.Shape) -> ir.TensorProtocol:
    if dtype is ir.DataType.STRING:
        raise ValueError("strings have no raw form")
    if raw.nbytes != (math.prod(shape.numpy()) * dtype.bitwidth + 7) // 8:
        raise ValueError("too much or too little data")
    if dtype.bitwidth < 8:
        return ir.PackedTensor(raw, dtype, shape=shape)
    if isinstance(raw, StoredArray):
        return Tensor(replace(raw, shape=shape.numpy(), dtype=dtype.numpy()), dtype, shape=shape)
    return make_tensor(raw.view(dtype.numpy()).reshape(shape.numpy()))


def _from_proto(stored: ir.TensorProtocol) -> ir.TensorProtocol:
    if isinstance(stored, ir.StringTensor):
        strings = np.array(list(stored.string_data()), dtype=object)
        return make_tensor(strings.reshape(stored.shape.numpy()))
    assert isinstance(stored, ir.TensorProtoTensor)
    # onnx-ir would fill a tensor that has no data with zeros.
    holds_data = any(field.name.endswith("_data") for field, _ in stored.raw.ListFields())
    if stored.size and not holds_data:
        raise ValueError("no data")
    return make_tensor(stored.numpy())


def densify(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    """A sparse weight as a plain one, since onnx-ir would drop it."""
    name, dims = sparse.values.name, tuple(sparse.dims)
    if onnx.TensorProto.EXTERNAL in (sparse.values.data_location, sparse.indices.data_location):
        raise ModelError(f"The sparse weight '{name}' has external data, which is not supported.")
    values = onnx.numpy_helper.to_array(sparse.values)
    indices = onnx.numpy_helper.to_array(sparse.indices)
    size = math.prod(dims) * values.itemsize
    if size > min(current_limits().run_bytes, onnx.checker.MAXIMUM_PROTOBUF):
        raise LimitError(f"The sparse weight '{name}' would take {format_bytes(size)} when dense.")
    dense = np.zeros(dims, values.dtype)
    if indices.ndim == 1:
        dense.reshape(-1)[indices] = values
    else:
        dense[tuple(indices.T)] = values
    return onnx.numpy_helper.from_array(dense, name)
