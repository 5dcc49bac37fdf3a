"""What ONNX's own schemas say about an operator."""

import functools

import onnx


@functools.lru_cache(maxsize=2048)
def find_schema(domain: str, op_type: str, opset: int | None) -> onnx.defs.OpSchema | None:
    if opset is None or not 0 < opset < 2**31 or not onnx.defs.has(op_type, opset, domain):
        return None
    return onnx.defs.get_schema(op_type, opset, domain)


@functools.lru_cache(maxsize=4096)
def input_name(domain: str, op_type: str, opset: int | None, index: int) -> str:
    """An input's name in the operator's documentation, or else its position."""
    schema = find_schema(domain, op_type, opset)
    if schema is None or index >= len(schema.inputs):
        return str(index)
    formal = schema.inputs[index]
    variadic = formal.option == onnx.defs.OpSchema.FormalParameterOption.Variadic
    return str(index) if variadic else formal.name
