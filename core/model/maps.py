"""Map types, which onnx-ir can neither read nor write.

While a model is open, each passes for an opaque type whose name holds the map's whole declaration.
So it survives whatever onnx-ir does with types, and is put back when the model is saved.
"""

from collections.abc import Iterator

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from .graphs import all_graphs, defined_values
from .survey import Survey
from .tensors import dtype_name

_DOMAIN = "passlens.map"
_CONTAINERS = ("sequence_type", "optional_type")


class MapType(ir.OpaqueType):
    """`value` is the type of the numbers or strings in it, and None if it holds anything else."""

    def __init__(self, declaration: onnx.TypeProto.Map, denotation: str | None = None) -> None:
        super().__init__(_DOMAIN, declaration.SerializeToString().hex(), denotation=denotation)
        self.key = ir.DataType(declaration.key_type)
        self.value = ir.DataType(declaration.value_type.tensor_type.elem_type) or None

    @classmethod
    def of(cls, key: ir.DataType, value: ir.DataType) -> "MapType":
        scalar = onnx.helper.make_tensor_type_proto(value, None)
        return cls(onnx.helper.make_map_type_proto(key, scalar).map_type)

    def __repr__(self) -> str:
        return map_name(self.key, self.value)


def map_name(key: ir.DataType, value: ir.DataType | None) -> str:
    return f"map({dtype_name(key)}, {dtype_name(value) if value else '?'})"


def hide_maps(proto: onnx.ModelProto, survey: Survey) -> bool:
    """Make the proto one that onnx-ir reads, and tell whether it had any map."""
    maps = [kind for kind in _innermost_types(proto, survey) if kind.HasField("map_type")]
    for kind in maps:
        hidden = MapType(kind.map_type)
        kind.opaque_type.CopyFrom(onnx.TypeProto.Opaque(domain=_DOMAIN, name=hidden.name))
    return bool(maps)


def recognise_maps(model: ir.Model) -> None:
    """Give each value that `hide_maps` made opaque its `MapType`."""
    for graph in all_graphs(model):
        for value in defined_values(graph):
            if value.type is not None:
                value.type = _recognised(value.type)


def restore_maps(proto: onnx.ModelProto) -> None:
    for kind in _innermost_types(proto, Survey([proto.graph], proto.functions)):
        if (
            kind.HasField("opaque_type")
            and (declaration := _declaration(kind.opaque_type)) is not None
        ):
            kind.map_type.CopyFrom(declaration)


def _recognised(kind: ir.TypeProtocol) -> ir.TypeProtocol:
    if isinstance(kind, ir.SequenceType | ir.OptionalType):
        return type(kind)(_recognised(kind.elem_type), denotation=kind.denotation)
    if isinstance(kind, ir.OpaqueType) and (declaration := _declaration(kind)) is not None:
        return MapType(declaration, kind.denotation)
    return kind


def _declaration(opaque: ir.OpaqueType | onnx.TypeProto.Opaque) -> onnx.TypeProto.Map | None:
    if opaque.domain != _DOMAIN:
        return None
    try:
        return onnx.TypeProto.Map.FromString(bytes.fromhex(opaque.name or ""))
    except (ValueError, DecodeError):
        return None  # the file's own opaque type, whatever its domain


def _innermost_types(proto: onnx.ModelProto, survey: Survey) -> Iterator[onnx.TypeProto]:
    """Every declared type, or for a sequence or an optional, the type of what it holds."""
    values = [value for g in survey.graphs for value in (*g.input, *g.output, *g.value_info)]
    values += [value for function in proto.functions for value in function.value_info]
    kinds = [value.type for value in values]
    for _, attribute in survey.attributes:
        if attribute.type in (attribute.TYPE_PROTO, attribute.TYPE_PROTOS):
            kinds += [attribute.tp, *attribute.type_protos]
    for kind in kinds:
        while (field := kind.WhichOneof("value")) in _CONTAINERS:
            kind = getattr(kind, field).elem_type
        yield kind
