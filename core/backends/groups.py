"""One group as a model of its own, which a backend can compile."""

import copy
from collections.abc import Mapping, Sequence

import onnx
import onnx_ir as ir

from ..model import constant_tensor
from ..model.graphs import called_functions, nested_nodes
from ..ops import OWN_DOMAIN
from ..shapes import Shapes, TensorInfo
from ..shapes.inference.info import declarable_type
from ..support.errors import ModelError, root_cause


def boundary_inputs(call: ir.Node) -> list[ir.Value]:
    return [v for v in dict.fromkeys(filter(None, call.inputs)) if constant_tensor(v) is None]


def handed_weights(call: ir.Node) -> list[ir.Value]:
    return [v for v in dict.fromkeys(filter(None, call.inputs)) if constant_tensor(v) is not None]


def group_model(
    model: ir.Model,
    call: ir.Node,
    declared: Mapping[ir.Value, TensorInfo] | Shapes,
    fixed: Mapping[ir.Value, ir.TensorProtocol] | None = None,
) -> ir.Model:
    """The group alone: its weights inside, its functions inlined, and its border as `declared`.

    The boundary inputs in `fixed` become constants.
    """
    twins: dict[ir.Value | None, ir.Value | None] = {None: None}
    inputs, weights = [], []
    for value in dict.fromkeys(filter(None, call.inputs)):
        tensor = (fixed or {}).get(value, constant_tensor(value))
        twins[value] = twin = ir.Value(name=value.name)
        if tensor is None:
            inputs.append(_declare(twin, declared[value]))
        else:
            twin.const_value = copy.copy(tensor)  # saving renames it, and stages share it
            twin.type, twin.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
            weights.append(twin)
    outputs = [ir.Value(name=value.name) for value in call.outputs]
    operands = [twins[value] for value in call.inputs]
    attributes = call.attributes.values()
    inner = ir.Node(
        OWN_DOMAIN, call.op_type, operands, attributes, outputs=outputs, overload=call.overload
    )
    graph = ir.Graph(
        inputs,
        [twin for twin, value in zip(outputs, call.outputs, strict=True) if value.name],
        nodes=[inner],
        initializers=weights,
        opset_imports=dict(model.opset_imports),
        name=call.op_type,
    )
    alone = _inlined(graph, called_functions(model, [[call]]))
    for twin, value in zip(graph.outputs, (v for v in call.outputs if v.name), strict=True):
        if not (twin.is_graph_input() or twin.is_initializer()):
            _declare(twin, declared[value])
    return alone


def _inlined(graph: ir.Graph, functions: Sequence[ir.Function]) -> ir.Model:
    from onnx_ir.passes.common import InlinePass, NameFixPass  # slow to import

    copies = [function.clone() for function in functions]
    model = ir.Model(graph, ir_version=8, producer_name="passlens", functions=copies)
    try:
        InlinePass()(model)
    except (ValueError, ir.passes.PassError) as error:
        raise ModelError(f"{graph.name} cannot be inlined: {root_cause(error)}.") from error
    NameFixPass()(model)
    used = {"", *(node.domain for node in nested_nodes(graph))}
    for domain in graph.opset_imports.keys() - used:
        del graph.opset_imports[domain]
    opsets = [onnx.helper.make_opsetid(*entry) for entry in graph.opset_imports.items()]
    model.ir_version = max(8, onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True))
    return model


def _declare(value: ir.Value, info: TensorInfo) -> ir.Value:
    """A formula such as `batch*seq` serves as a name, so equal sizes stay equal."""
    value.type, value.shape = declarable_type(info), None
    if info.sizes is not None:
        value.shape = ir.Shape(str(s) if s.as_int() is None else s.as_int() for s in info.sizes)
    return value
