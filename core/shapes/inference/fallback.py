"""Operators without a rule: ONNX's own inference, and failing that, what the file declares."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx
import onnx_ir as ir

from ...model import subgraphs_of
from ...ops.schemas import find_schema, form_faults
from ...symbolic.expr import Expr, const
from .findings import Caveats
from .info import UNKNOWN, TensorInfo, as_ints
from .op import NotKnownError, Op, ShapeError


def infer_without_rule(op: Op) -> list[TensorInfo]:
    bodies = subgraphs_of(op.node)
    for name, body in bodies:
        op.scope.nested(f"{op.node.name}/{name}").infer_graph(body, [])
    results = [UNKNOWN] * len(op.node.outputs)
    schema = find_schema(op.node.domain, op.type, op.opset)
    if schema is not None and schema.has_type_and_shape_inference_function and not bodies:
        try:
            results = _ask_onnx(op, schema)
        except NotKnownError:
            results = types_only(op)
    op.scope.findings.without_rule.add(op.scope.blame(op.node))
    return results


def blame_node(op: Op, error: Exception) -> str:
    """What is wrong with the node on which this error arose. Raises it again if the bug is ours."""
    given = {name: op.scope.resolve(each) for name, each in op.node.attributes.items()}
    attributes = {name: each for name, each in given.items() if each is not None}
    schema = find_schema(op.node.domain, op.type, op.opset)
    faults = list(form_faults(op.node, attributes, schema)) if schema else []
    if faults:
        return f"it {faults[0]}"
    # A schema does not say how long a list must be, or which numbers make sense. Only a value of
    # the wrong kind explains these two errors, and it would have shown that.
    if isinstance(error, AttributeError | TypeError) and (schema or not attributes):
        raise error
    detail = "" if schema else f" ({type(error).__name__}: {error})"  # it may be a plug-in's bug
    return f"its inputs or attributes do not fit the operator{detail}"


def types_only(op: Op) -> list[TensorInfo]:
    """The outputs' types, where the operator fixes them or ties them to an input's."""
    schema = find_schema(op.node.domain, op.type, op.opset)
    if schema is None:
        return []
    tied = {
        formal.type_str: op[index].dtype
        for index, formal in enumerate(schema.inputs)
        if op[index].dtype and formal.is_homogeneous
    }
    results = []
    for position in range(len(op.node.outputs) if schema.outputs else 0):
        formal = schema.outputs[min(position, len(schema.outputs) - 1)]
        names = [name.removeprefix("tensor(").removesuffix(")").upper() for name in formal.types]
        fixed = ir.DataType.__members__.get(names[0]) if len(names) == 1 else None
        results.append(TensorInfo(fixed or tied.get(formal.type_str)))
    return results


def _ask_onnx(op: Op, schema: onnx.defs.OpSchema) -> list[TensorInfo]:
    placeholders: dict[Expr, str] = {}
    types, data = {}, {}
    names = [f"in{index}" if op.has(index) else "" for index in range(len(op.inputs))]
    for name, info in zip(names, op.inputs, strict=True):
        if info is None:
            continue
        if info.dtype is None:
            raise NotKnownError
        shape = None if info.sizes is None else [_placeholder(s, placeholders) for s in info.sizes]
        types[name] = onnx.helper.make_tensor_type_proto(info.dtype, shape)
        if info.elements is not None and (values := as_ints(info.elements)) is not None:
            array = np.array(values, info.dtype.numpy()).reshape(info.static_shape or ())
            data[name] = onnx.numpy_helper.from_array(array)
    outputs = [f"out{position}" for position in range(len(op.node.outputs))]
    proto = onnx.helper.make_node(op.type, names, outputs, domain=op.node.domain)
    for name, attribute in op.node.attributes.items():
        if (given := op.scope.resolve(attribute)) is not None:
            if given.type is ir.AttributeType.UNDEFINED:
                raise ShapeError(f"its attribute '{name}' has no type")
            proto.attribute.append(ir.serde.serialize_attribute(given))
            proto.attribute[-1].name = name
    opsets = [onnx.helper.make_opsetid(*opset) for opset in op.scope.opsets.items()]
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, proto, types, data, None, opsets)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ShapeError(str(error).splitlines()[0].rpartition("] ")[2].rstrip(".")) from error
    except RuntimeError as error:
        raise NotKnownError from error
    meanings = {name: size for size, name in placeholders.items()}
    return [
        _from_proto(op, position, found.get(name), meanings)
        for position, name in enumerate(outputs)
    ]


def _placeholder(size: Expr, placeholders: dict[Expr, str]) -> int | str:
    number = size.as_int()
    return placeholders.setdefault(size, f"size{len(placeholders)}") if number is None else number


def _from_proto(
    op: Op, position: int, found: onnx.TypeProto | None, meanings: Mapping[str, Expr]
) -> TensorInfo:
    if found is None or not found.tensor_type.elem_type:
        return UNKNOWN
    shape = ir.serde.deserialize_type_proto_for_shape(found)
    return TensorInfo(
        ir.DataType(found.tensor_type.elem_type), _sizes(op, position, shape, meanings)
    )


def _sizes(
    op: Op, position: int, shape: ir.Shape | None, meanings: Mapping[str, Expr]
) -> tuple[Expr, ...] | None:
    if shape is None:
        return None
    known = [
        (const(dim) if dim >= 0 else None) if isinstance(dim, int) else meanings.get(str(dim.value))
        for dim in shape
    ]
    return tuple(size or op.fresh(f"out{position}_axis{axis}") for axis, size in enumerate(known))


def as_declared(op: Op, position: int, info: TensorInfo) -> TensorInfo:
    """For an output of unknown rank: what the file declares, if an unknown operator is why."""
    value, scope = op.node.outputs[position], op.scope
    lost_at = op.caveats.lost_at or scope.blame(op.node)
    if scope.calls or lost_at not in scope.findings.without_rule or not op.may_assume():
        return info
    if not isinstance(value.type, ir.TensorType) or (value.shape is None and info.dtype):
        return info
    op.caveats = op.caveats.merge(Caveats(assumed=True))
    sizes = _sizes(op, position, value.shape, scope.run.inputs)
    return TensorInfo(info.dtype or value.type.dtype or None, sizes)
