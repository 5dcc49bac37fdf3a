"""From a ModelProto to onnx-ir's objects, several times as fast as onnx-ir's own reader.

This takes the ordinary main graph: sorted, with each name defined once. onnx-ir gets all others,
and the functions, so the result and every error are as it would give them.
"""

from typing import Any

import onnx
import onnx_ir as ir

_GRAPH = onnx.AttributeProto.GRAPH
_SHARED_BYTES = 256  # the most of an attribute that is looked up among those already read


class _UnusualError(Exception):
    pass


def read_model(proto: onnx.ModelProto) -> ir.Model:
    """Takes the proto apart. `attach_weights` must follow, which also gives weights their types.

    Equal attributes become one object, as they are in a model and its clone.
    """
    try:
        if proto.configuration:
            raise _UnusualError
        graph = _Reader().graph(proto.graph)
    except (_UnusualError, KeyError):  # which is a name that nothing has defined so far
        return ir.serde.deserialize_model(proto)
    # An old model declares the types within its functions here.
    declared = proto.graph.value_info[:] if proto.functions else []
    proto.ClearField("graph")
    proto.graph.value_info.extend(declared)
    model = ir.serde.deserialize_model(proto)
    graph.opset_imports.update(model.opset_imports)
    model.graph = graph
    return model


class _Reader:
    """It slices each repeated field, which protobuf does much faster than it iterates."""

    def __init__(self) -> None:
        self._attributes: dict[bytes, ir.Attr] = {}
        self._types: dict[bytes, tuple[ir.TypeProtocol | None, ir.Shape | None]] = {}
        self._visible: dict[str, Any] = {"": None}

    def graph(
        self,
        proto: onnx.GraphProto,
    ) -> ir.Graph:
        if proto.quantization_annotation:
            raise _UnusualError
        own: dict[str, ir.Value] = {}
        declared = {info.name: info for info in proto.value_info[:]}

        def define(name: str, declared: dict[str, Any] = declared) -> ir.Value:
            if name in self._visible:
                raise _UnusualError
            value = own[name] = self._visible[name] = ir.Value(name=name)
            if name in declared:
                self._declare(value, declared[name])
            return value

        inputs = [self._declare(define(info.name, {}), info) for info in proto.input[:]]
        weights = []
        for tensor in proto.initializer[:]:
            weights.append(own.get(tensor.name) or define(tensor.name))
            weights[-1].const_value = ir.serde.deserialize_tensor(tensor)
        nodes, look_up = [], self._visible.__getitem__
        for node in proto.node[:]:
            if node.device_configurations:
                raise _UnusualError
            made = ir.Node(
                node.domain,
                node.op_type,
                map(look_up, node.input[:]),
                [*map(self._attribute, node.attribute[:])],
                overload=node.overload,
                outputs=[define(name) if name else ir.Value(name="") for name in node.output[:]],
                name=node.name,
                doc_string=node.doc_string or None,
                metadata_props=_metadata(node),
            )
            nodes.append(made)
        outputs = [self._declare(own[info.name], info) for info in proto.output[:]]
        for name in own:
            del self._visible[name]
        return ir.Graph(
            inputs,
            outputs,
            nodes=nodes,
            initializers=weights,
            doc_string=proto.doc_string or None,
            name=proto.name or None,
            metadata_props=_metadata(proto),
        )

    def _attribute(self, proto: onnx.AttributeProto) -> ir.Attr:
        if proto.type == _GRAPH and not proto.ref_attr_name:
            return ir.AttrGraph(proto.name, self.graph(proto.g), proto.doc_string or None)
        if proto.type == onnx.AttributeProto.GRAPHS:
            raise _UnusualError
        if len(key := proto.SerializeToString()) > _SHARED_BYTES:
            return ir.serde.deserialize_attribute(proto)
        if (attribute := self._attributes.get(key)) is None:
            attribute = self._attributes[key] = ir.serde.deserialize_attribute(proto)
        return attribute

    def _declare(self, value: ir.Value, info: onnx.ValueInfoProto) -> ir.Value:
        if (found := self._types.get(key := info.type.SerializeToString())) is None:
            first = ir.serde.deserialize_value_info_proto(info, None)
            found = first.type, first.shape
            if isinstance(first.type, ir.TensorType):
                self._types[key] = found
        kind, value.shape = found
        if isinstance(kind, ir.TensorType):  # which, unlike the shape, can be changed in place
            kind = ir.TensorType(kind.dtype, denotation=kind.denotation)
        value.type, value.doc_string = kind, info.doc_string or None
        if metadata := _metadata(info):
            value.metadata_props.update(metadata)
        return value


def _metadata(proto: Any) -> dict[str, str] | None:
    entries = proto.metadata_props[:]
    return {entry.key: entry.value for entry in entries} if entries else None
