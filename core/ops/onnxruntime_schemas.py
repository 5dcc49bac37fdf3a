"""What the installed onnxruntime says about its own operators. Without it, nothing."""

import functools
import importlib.util
from typing import Any

import onnx
import onnx_ir as ir


def has_onnxruntime() -> bool:
    return importlib.util.find_spec("onnxruntime") is not None


def _may_be_its_own(domain: str) -> bool:
    """Importing it takes a third of a second, which a model's own functions should not cost."""
    return not domain or domain.startswith("com.microsoft")


@functools.cache
def _listed(getter: str) -> list[Any]:
    if not has_onnxruntime():
        return []
    from onnxruntime.capi import onnxruntime_pybind11_state as bindings

    return list(getattr(bindings, getter)())


@functools.lru_cache(maxsize=2048)
def onnxruntime_schema(domain: str, op_type: str, opset: int | None) -> Any:
    """It has the `doc`, `inputs`, `outputs` and `attributes` of ONNX's schemas. None if unknown."""
    if opset is None or not _may_be_its_own(domain):
        return None
    named = (
        s for s in _listed("get_all_operator_schema") if (s.domain, s.name) == (domain, op_type)
    )
    usable = (schema for schema in named if schema.since_version <= opset)
    return max(usable, key=lambda schema: schema.since_version, default=None)


@functools.lru_cache(maxsize=2048)
def onnxruntime_defaults(domain: str, op_type: str, opset: int | None) -> list[ir.Attr]:
    schema = onnxruntime_schema(domain, op_type, opset)
    stored = (each._default_value for each in (schema.attributes.values() if schema else ()))
    protos = map(onnx.AttributeProto.FromString, stored)
    return [ir.serde.deserialize_attribute(proto) for proto in protos if proto.type]


@functools.lru_cache(maxsize=2048)
def runs_on_onnxruntime(domain: str, op_type: str, opset: int) -> bool:
    return _may_be_its_own(domain) and any(
        (kernel.domain, kernel.op_name, kernel.provider)
        == (domain, op_type, "CPUExecutionProvider")
        and kernel.version_range[0] <= opset <= kernel.version_range[1]
        for kernel in _listed("get_all_opkernel_def")
    )
