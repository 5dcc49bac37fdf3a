"""The oldest version of the file format that can hold a model."""

from collections.abc import Iterator

import onnx
import onnx_ir as ir

from ....model.graphs import all_graphs, all_nodes, defined_values

FIRST_WITH_FUNCTIONS = 8
# The version that brought each element type, by the least type number that it added.
_TYPES_FROM = {
    ir.DataType.BFLOAT16: 4,
    ir.DataType.FLOAT8E4M3FN: 9,
    ir.DataType.UINT4: 10,
    ir.DataType.FLOAT4E2M1: 11,
    ir.DataType.FLOAT8E8M0: 12,
    ir.DataType.UINT2: 13,
    27: 14,  # float6
}


def version_for_opset(opset: int, domain: str = "") -> int:
    """The one that ONNX released with it."""
    known = onnx.helper.OP_SET_ID_VERSION_MAP
    return known.get((domain or "ai.onnx", opset), 3)


def version_for_function(function: ir.Function) -> int:
    if function.overload:
        return 10
    has_defaults = any(attribute.value is not None for attribute in function.attributes.values())
    return 9 if has_defaults else FIRST_WITH_FUNCTIONS


def needs(model: ir.Model) -> Iterator[tuple[int, str]]:
    """What in the model, apart from the standard opset, asks for which version."""
    used = {node.domain for node in all_nodes(model)} - {""}
    for domain in sorted(used & model.opset_imports.keys()):
        opset = model.opset_imports[domain]
        yield version_for_opset(opset, domain), f"opset {opset} of {domain}"
    for function in model.functions.values():
        yield version_for_function(function), f"the function {function.name}"
    if model.device_configurations:
        yield 11, "its device configurations"
    for graph in all_graphs(model):
        for value in defined_values(graph):
            yield _version_for_value(value, model), f"the tensor '{value.name}'"


def _version_for_value(value: ir.Value, model: ir.Model) -> int:
    if isinstance(value.type, ir.OptionalType):
        return 8
    dtype = value.dtype if value.const_value is None else value.const_value.dtype
    version = max((v for first, v in _TYPES_FROM.items() if (dtype or 0) >= first), default=3)
    # In version 3 every weight is listed as an input, which leaves no way to tell a default.
    if value.is_initializer() and (value.is_graph_input() or value.graph is not model.graph):
        return max(version, 4)
    return version
