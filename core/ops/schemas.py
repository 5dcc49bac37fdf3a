"""What ONNX's own schemas say about an operator."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir

from .onnxruntime_schemas import onnxruntime_schema

_Formal = onnx.defs.OpSchema.FormalParameter
_Option = onnx.defs.OpSchema.FormalParameterOption


@functools.lru_cache(maxsize=2048)
def find_schema(domain: str, op_type: str, opset: int | None) -> onnx.defs.OpSchema | None:
    if opset is None or not 0 < opset < 2**31 or not onnx.defs.has(op_type, opset, domain):
        return None
    return onnx.defs.get_schema(op_type, opset, domain)


def documentation_of(domain: str, op_type: str, opset: int | None) -> Any:
    """ONNX's schema, or else onnxruntime's. Only for reading: no result may depend on an extra."""
    return find_schema(domain, op_type, opset) or onnxruntime_schema(domain, op_type, opset)


@functools.lru_cache(maxsize=4096)
def input_name(domain: str, op_type: str, opset: int | None, index: int) -> str:
    """An input's name in the operator's documentation, or else its position."""
    schema = documentation_of(domain, op_type, opset)
    if schema is None or index >= len(schema.inputs):
        return str(index)
    formal = schema.inputs[index]
    return str(index if formal.option.name == "Variadic" else formal.name)


class Parameter(NamedTuple):
    name: str
    option: _Option
    types: frozenset[str]
    variable: str  # parameters that share one must have the same type


@functools.cache
def parameters_of(schema: onnx.defs.OpSchema) -> tuple[list[Parameter], list[Parameter]]:
    """The inputs and the outputs. onnx would build them anew at each reading."""

    def parameter(formal: _Formal) -> Parameter:
        variable = formal.type_str if formal.is_homogeneous else ""
        return Parameter(formal.name, formal.option, frozenset(formal.types), variable)

    return list(map(parameter, schema.inputs)), list(map(parameter, schema.outputs))


@functools.cache
def default_attributes(schema: onnx.defs.OpSchema) -> Mapping[str, ir.Attr]:
    return {
        name: ir.serde.deserialize_attribute(attribute.default_value)
        for name, attribute in schema.attributes.items()
        if attribute.default_value.name
    }


def form_faults(
    node: ir.Node, attributes: Mapping[str, ir.Attr], schema: onnx.defs.OpSchema
) -> Iterator[str]:
    """How a node with these attributes breaks the schema, types apart. Each continues "it "."""
    if not schema.min_input <= len(node.inputs) <= schema.max_input:
        yield f"cannot take {len(node.inputs)} inputs"
    if not schema.min_output <= len(node.outputs) <= schema.max_output:
        yield f"cannot give {len(node.outputs)} outputs"
    for value, parameter in zip(node.inputs, parameters_of(schema)[0], strict=False):
        if value is None and parameter.option == _Option.Single:
            yield f"needs its input '{parameter.name}'"
    declared: dict[str, Any] = schema.attributes  # onnx's stubs leave the type's enum blank
    for name, given in attributes.items():
        if name not in declared:
            yield f"has no attribute '{name}'"
        elif (kind := ir.AttributeType(int(declared[name].type))) is not given.type:
            yield f"needs {kind.name}, not {given.type.name}, for its attribute '{name}'"
    for name, attribute in declared.items():
        if attribute.required and name not in attributes:
            yield f"needs its attribute '{name}'"


@functools.lru_cache(maxsize=2048)
def _newest_input_names(domain: str, op_type: str) -> tuple[str, ...]:
    if not onnx.defs.has(op_type, domain):
        return ()
    return tuple(formal.name for formal in onnx.defs.get_schema(op_type, domain).inputs)


def input_named(node: ir.Node, name: str) -> int | None:
    """The position of the input that the operator's newest version calls so."""
    names = _newest_input_names(node.domain, node.op_type)
    return names.index(name) if name in names else None


def has_stash_type(node: ir.Node) -> bool:
    """Whether the operator's sums have a type of their own, whatever its inputs' is."""
    is_known = onnx.defs.has(node.op_type, node.domain)
    return is_known and "stash_type" in onnx.defs.get_schema(node.op_type, node.domain).attributes


def quantization_inputs(node: ir.Node) -> dict[str, tuple[int, ...]]:
    """For each quantized tensor, by its name in the schema, where its scale and zero point stand.

    An integer product takes zero points alone.
    """
    found: dict[str, tuple[int, ...]] = {}
    for position, name in enumerate(_newest_input_names(node.domain, node.op_type)):
        tensor, _, parameter = name.partition("_")
        if parameter in ("scale", "zero_point"):
            found[tensor] = (*found.get(tensor, ()), position)
    return found


@functools.lru_cache(maxsize=2048)
def gives_tensors(domain: str, op_type: str) -> bool:
    """False if the first output is always a sequence, a map or an optional."""
    formals = (
        onnx.defs.get_schema(op_type, domain).outputs if onnx.defs.has(op_type, domain) else ()
    )
    return not formals or any(name.startswith("tensor") for name in formals[0].types)
