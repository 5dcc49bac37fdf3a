"""Saving a model."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from ..support.errors import ModelError, PasslensError, root_cause
from ..support.files import PathLike, is_stream, write_whole
from ..support.text import format_bytes
from .cloning import with_graph
from .external import save_external
from .extras import write_extras
from .formats import TEXT_SUFFIXES
from .graphs import MADE_UP_NAMES
from .load import load_bytes
from .maps import restore_maps
from .origin import protect_weights
from .tensors import MissingTensor, has_numbers, stored_array
from .text_output import TEXT_FORMS, drop_labels, first_difference, to_text
from .undecodable import ESCAPED_TEXT, restore_text
from .wire import LARGE_BYTES, Weight, Weights, model_chunks, parse_deep

# protobuf cannot read a larger message.
INLINE_LIMIT = onnx.checker.MAXIMUM_PROTOBUF


def save_model(model: ir.Model, path: PathLike) -> list[str]:
    """Write a model in the form that the suffix names, which is binary for any unknown one.

    Past 2 GB its weights go into `NAME.data` beside it. The model's own file may be replaced, and
    the files of its external weights may not. Returns a warning if the form leaves anything out.
    """
    target = Path(path)
    protect_weights(model, target)
    skeleton, weights = split_model(model)
    size, suffix = _inline_size(skeleton, weights), target.suffix.lower()
    lacks_labels = suffix in TEXT_SUFFIXES and drop_labels(skeleton)
    if size <= INLINE_LIMIT:
        chunks = model_chunks(skeleton, weights)
        with write_whole(target) as stream:
            if suffix in TEXT_FORMS:
                stream.write(_as_text(b"".join(chunks), target))
            else:
                stream.writelines(chunks)
    elif suffix in TEXT_FORMS or is_stream(target):
        form = f"a {suffix} file" if suffix in TEXT_FORMS else "a folder, a pipe or a device"
        raise ModelError(
            f"Cannot write {target}: at {format_bytes(size)} the model does not fit in {form}. "
            "Name a .onnx file, and the weights go beside it."
        )
    elif (rest := skeleton.ByteSize()) > INLINE_LIMIT:
        raise ModelError(
            f"Cannot write {target}: the model has {format_bytes(rest)} that are not weights of "
            "its main graph, and only those can go into a file beside it."
        )
    else:
        save_external(model, skeleton, weights, target)
    warning = (
        f"ONNX text has no place for some doc strings, metadata or labels, so {target} lacks them. "
        "A .onnx, .json or .textproto file keeps them."
    )
    return [warning] if lacks_labels else []


def _as_text(binary: bytes, target: Path) -> bytes:
    """The text is read back, since ONNX's printer leaves out what it has no syntax for."""
    proto = onnx.ModelProto()
    parse_deep(proto, binary)
    try:
        text = to_text(proto, target.suffix.lower())
        whole, copy = load_bytes(binary), load_bytes(text, target.name)
        if (lost := first_difference(to_proto(whole), to_proto(copy))) is None:
            return text
        cause = f"It would lose {lost}."
    except (PasslensError, ValueError, RecursionError) as error:
        cause = f"The text would not open again. {error}"
    raise ModelError(
        f"Cannot write {target}: that form cannot hold this model, and a .onnx file can. {cause}"
    )


def to_bytes(model: ir.Model) -> bytes:
    skeleton, weights = split_model(model)
    if (size := _inline_size(skeleton, weights)) > INLINE_LIMIT:
        raise ModelError(
            f"At {format_bytes(size)} the model does not fit in one file. "
            "Save it with `passlens optimize`, which writes the weights beside it."
        )
    return b"".join(model_chunks(skeleton, weights))


def to_proto(model: ir.Model) -> onnx.ModelProto:
    proto = onnx.ModelProto()
    parse_deep(proto, to_bytes(model))
    return proto


def split_model(model: ir.Model) -> tuple[onnx.ModelProto, Weights]:
    """The model as a proto whose large initializers hold no data, and that data by name."""
    graph = model.graph
    weights: dict[str, Weight] = {}
    initializers = []
    for name, value in graph.initializers.items():
        if (raw := _large_raw_data(value.const_value)) is not None:
            weights[name] = raw
            value = _without_data(value)
        initializers.append(value)
    # A view lets us swap initializers without cloning the nodes or touching a shared stage.
    view = ir.GraphView(
        graph.inputs,
        graph.outputs,
        nodes=graph,
        initializers=initializers,
        doc_string=graph.doc_string,
        opset_imports=graph.opset_imports,
        name=graph.name or "graph",
        metadata_props=graph.metadata_props,
    )
    try:
        whole = with_graph(model, view, [*model.functions.values()])  # type: ignore[arg-type]
        skeleton = ir.serde.serialize_model(whole)
    except ir.serde.SerdeError as error:
        raise ModelError(
            f"The model is malformed, and cannot be saved: {root_cause(error)}"
        ) from error
    for tensor in skeleton.graph.initializer:
        if tensor.name in weights:
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    _drop_weight_declarations(skeleton.graph)
    # What we record in a file, such as its bounds, may refer to nodes by their ids.
    if not any(key.startswith("passlens") for key in model.metadata_props):
        for nodes in (skeleton.graph.node, *(function.node for function in skeleton.functions)):
            _drop_names(nodes, model.graph.meta.get(MADE_UP_NAMES, frozenset()))
    for opset in skeleton.opset_import:
        if not opset.domain:
            opset.ClearField("domain")  # or an unchanged model would grow by two bytes
    weights = write_extras(model, skeleton, weights)
    restore_maps(skeleton)
    if skeleton.ir_version < 4:
        _list_weights_as_inputs(model, skeleton)
    originals = graph.meta.get(ESCAPED_TEXT, {})
    restore_text(skeleton, originals)
    return skeleton, {originals.get(name, name): raw for name, raw in weights.items()}


def _large_raw_data(tensor: ir.TensorProtocol | None) -> Weight | None:
    if tensor is None or not has_numbers(tensor):
        return None
    if tensor.nbytes < LARGE_BYTES:
        return None
    if (stored := stored_array(tensor)) is not None:
        return stored
    if tensor.dtype.bitwidth < 8:
        return np.frombuffer(tensor.tobytes(), np.uint8)
    return tensor.numpy()


def _without_data(value: ir.Value) -> ir.Value:
    tensor = value.const_value
    assert tensor is not None and value.name is not None
    placeholder = MissingTensor(
        "",
        None,
        None,
        tensor.dtype,
        shape=ir.Shape(tensor.shape.numpy()),
        name=value.name,
        doc_string=tensor.doc_string,
        metadata_props=dict(tensor.metadata_props),
    )
    stand_in = ir.Value(
        name=value.name,
        type=value.type,
        shape=value.shape,
        doc_string=value.doc_string,
        const_value=placeholder,
        metadata_props=value.metadata_props,
    )
    stand_in.meta.update(value.meta)
    return stand_in


def _drop_weight_declarations(graph: onnx.GraphProto) -> None:
    """onnx-ir repeats each weight's type and shape as `value_info`, which only grows the file."""
    weights = {tensor.name for tensor in graph.initializer}
    kept = [
        info
        for info in graph.value_info
        if info.name not in weights or info.doc_string or info.metadata_props
    ]
    graph.ClearField("value_info")
    graph.value_info.extend(kept)


def _drop_names(nodes: Iterable[onnx.NodeProto], made_up: frozenset[str]) -> None:
    """Nodes that came without a name leave without one, or the file would grow."""
    for node in nodes if made_up else ():
        if node.name in made_up:
            node.ClearField("name")
        for attribute in node.attribute:
            for body in (attribute.g, *attribute.graphs):
                _drop_names(body.node, made_up)


def _list_weights_as_inputs(model: ir.Model, skeleton: onnx.ModelProto) -> None:
    """IR version 3 requires this. In a subgraph it cannot be done, so the version goes up."""
    if any(body.initializers for body in model.graph.subgraphs()):
        skeleton.ir_version = 4
        return
    skeleton.graph.input.extend(
        onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in skeleton.graph.initializer
    )


def _inline_size(skeleton: onnx.ModelProto, weights: Weights) -> int:
    field_headers = 16 * (len(weights) + 1)
    return skeleton.ByteSize() + sum(array.nbytes for array in weights.values()) + field_headers
