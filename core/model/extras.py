"""The parts of a file that onnx-ir drops. They wait in the graph's `meta` until it is saved."""

from collections.abc import MutableSequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
import onnx_ir as ir

from .graphs import all_graphs
from .notices import add_notice
from .survey import Survey
from .weight_files import WeightFiles
from .weights import densify, inline_external
from .wire import Weights, raw_chunks

_KEY = "extras"
# In each graph's `meta`: `Extras.parameters`, for code that has a graph and not its model.
PARAMETERS = "quantization_parameters"
_FIRST_IR_WITH_FUNCTION_TYPES = 10
_FIRST_IR_WITH_SPARSE = 6


@dataclass(frozen=True)
class Extras:
    training: tuple[onnx.TrainingInfoProto, ...] = ()
    # What `training_info` reads, sets and calls in the model.
    training_tensors: frozenset[str] = frozenset()
    training_functions: frozenset[ir.OperatorIdentifier] = frozenset()
    # What a `quantization_annotation` describes, and its scales and zero points.
    annotated: frozenset[str] = frozenset()
    parameters: frozenset[str] = frozenset()
    # By the name of the initializer, or of the Constant's output.
    sparse: dict[str, onnx.SparseTensorProto] = field(default_factory=dict)
    # Those with `value_info`, in a model too old for onnx-ir to write that.
    typed_functions: frozenset[ir.OperatorIdentifier] = frozenset()


_NONE = Extras()


def extras_of(model: ir.Model) -> Extras:
    extras: Extras = model.graph.meta.get(_KEY, _NONE)
    return extras


def attach_extras(model: ir.Model, extras: Extras) -> None:
    model.graph.meta[_KEY] = extras
    for graph in all_graphs(model) if extras.parameters else ():
        graph.meta[PARAMETERS] = extras.parameters
    if extras.annotated or extras.training:
        add_notice(
            model,
            "A quantization_annotation or training_info names some tensors. So that they last, "
            "passes take such a weight for an input and any other such tensor for an output.",
        )


def forget_training(model: ir.Model) -> None:
    model.graph.meta[_KEY] = replace(extras_of(model), training=(), training_tensors=frozenset())


def read_extras(proto: onnx.ModelProto, survey: Survey, files: WeightFiles) -> Extras:
    """Copies, since a part of a proto keeps all of it in memory."""
    graphs = survey.graphs
    notes = [note for graph in graphs for note in graph.quantization_annotation]
    sparse = {each.values.name: each for graph in graphs for each in graph.sparse_initializer}
    for node, _ in survey.attributes:
        if _is_constant(node) and node.attribute[0].name == "sparse_value":
            sparse[node.output[0]] = node.attribute[0].sparse_tensor
    steps = proto.training_info
    training = Survey(g for step in steps for g in (step.initialization, step.algorithm))
    bodies, calls = training.graphs, training.nodes
    constants = (each.t for node in calls for each in node.attribute)
    for tensor in (*(each for body in bodies for each in body.initializer), *constants):
        inline_external(tensor, files)  # or a copy in another folder would lack it
    read = {name for node in calls for name in node.input}
    read.update(value.name for body in bodies for value in body.output)
    for step in steps:
        read.update(entry.key for entry in (*step.initialization_binding, *step.update_binding))
        read.update(entry.value for entry in step.update_binding)
    is_old = proto.ir_version < _FIRST_IR_WITH_FUNCTION_TYPES
    return Extras(
        tuple(map(deepcopy, steps)),
        frozenset(read & _defined_names(proto.graph)) if steps else frozenset(),
        frozenset((node.domain, node.op_type, node.overload) for node in calls)
        & set(map(_identifier, proto.functions)),
        frozenset(note.tensor_name for note in notes),
        frozenset(entry.value for note in notes for entry in note.quant_parameter_tensor_names),
        {name: deepcopy(tensor) for name, tensor in sparse.items()},
        frozenset(_identifier(f) for f in proto.functions if is_old and f.value_info),
    )


def write_extras(model: ir.Model, skeleton: onnx.ModelProto, weights: Weights) -> dict[str, Any]:
    """Put them back, unless what they refer to is cut out. Returns the weights still dense."""
    extras = extras_of(model)
    if extras.training and extras.training_tensors <= _defined_names(skeleton.graph):
        skeleton.training_info.extend(extras.training)
    for function in skeleton.functions:
        if (key := _identifier(function)) in extras.typed_functions and not function.value_info:
            function.value_info.extend(ir.serde.serialize_function(model.functions[key]).value_info)
            # onnx-ir has put them into the main graph, under names of its own making.
            made_up = {f"{key[0]}::{key[1]}/{value.name}" for value in function.value_info}
            _remove_named(skeleton.graph.value_info, made_up)
    if not extras.sparse or skeleton.ir_version < _FIRST_IR_WITH_SPARSE:
        return dict(weights)
    survey = Survey([skeleton.graph], skeleton.functions)
    for graph in survey.graphs:
        large = weights if graph is survey.graphs[0] else {}
        for tensor in graph.initializer:
            if _is_unchanged(tensor, extras.sparse.get(tensor.name), large):
                graph.sparse_initializer.append(extras.sparse[tensor.name])
        _remove_named(graph.initializer, {each.values.name for each in graph.sparse_initializer})
    for node in survey.nodes:
        if _is_constant(node):
            sparse = extras.sparse.get(node.output[0])
            if _is_unchanged(node.attribute[0].t, sparse, {}):
                node.attribute[0].CopyFrom(onnx.helper.make_attribute("sparse_value", sparse))
    dense = {tensor.name for tensor in skeleton.graph.initializer}
    return {name: raw for name, raw in weights.items() if name in dense}


def _is_constant(node: onnx.NodeProto) -> bool:
    return node.op_type == "Constant" and bool(node.output and node.attribute)


def _is_unchanged(
    tensor: onnx.TensorProto, sparse: onnx.SparseTensorProto | None, large: Weights
) -> bool:
    if sparse is None or (tensor.data_type, tensor.dims) != (sparse.values.data_type, sparse.dims):
        return False
    raw = b"".join(raw_chunks(large[tensor.name])) if tensor.name in large else tensor.raw_data
    dense = densify(sparse)
    return bool(raw == dense.raw_data and tensor.string_data == dense.string_data)


def _remove_named(entries: MutableSequence[Any], names: set[str]) -> None:
    for position in reversed(range(len(entries))):
        if entries[position].name in names:
            del entries[position]


def _identifier(function: onnx.FunctionProto) -> ir.OperatorIdentifier:
    return function.domain, function.name, function.overload


def _defined_names(graph: onnx.GraphProto) -> set[str]:
    names = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
    names.update(each.values.name for each in graph.sparse_initializer)
    return names | {name for node in graph.node for name in node.output if name}
