"""A node's attributes as they take effect: those that it sets, and its operator's defaults."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import onnx
import onnx_ir as ir

from ..model import constant_tensor
from ..support.errors import ModelError
from .operators import Attributes, is_kind, operator_of
from .schemas import find_schema
from .traits import Trait

T = TypeVar("T")

LONG_LIST = 12  # a list of more items is shown by its length
_KEPT_AS_IS = (ir.AttributeType.TENSOR, ir.AttributeType.GRAPH, ir.AttributeType.TYPE_PROTO)


@dataclass(frozen=True)
class Reference:
    """In a function's body, an attribute that the caller sets."""

    name: str


@dataclass(frozen=True)
class Defaults:
    """The default attributes of the nodes in one model's main graph, or in one function."""

    model: ir.Model
    opsets: Mapping[str, int]

    def of(self, node: ir.Node) -> Mapping[str, Any]:
        if (function := self.model.functions.get(node.op_identifier())) is not None:
            return function_defaults(function)
        return operator_defaults(node, self.opsets.get(node.domain))

    def effective(self, node: ir.Node, name: str) -> Any:
        """None if the node has no such attribute."""
        attribute = node.attributes.get(name)
        return self.of(node).get(name) if attribute is None else plain_value(attribute)


def operator_defaults(node: ir.Node, opset: int | None) -> Mapping[str, Any]:
    declared = _declared(node.domain, node.op_type, opset)
    return {**declared, **_window_defaults(node)} if is_kind(node, Trait.WINDOWED) else declared


def plain_value(attribute: ir.Attr) -> Any:
    """The value, with a tuple for any kind of list."""
    if attribute.ref_attr_name is not None:
        return Reference(attribute.ref_attr_name)
    value = attribute.value
    if attribute.type in _KEPT_AS_IS or isinstance(value, int | float | str | bytes | None):
        return value
    return tuple(value)


def summary_of(node: ir.Node) -> Mapping[str, int]:
    """Empty if the operator declares no summary, or the node's attributes make no sense."""
    return _read(operator_of(node).summary, node) or {}


def vocabulary_of(node: ir.Node) -> Sequence[Any]:
    return _read(operator_of(node).vocabulary, node) or ()


def _read(reader: Callable[[Attributes], T] | None, node: ir.Node) -> T | None:
    if reader is None:
        return None
    try:
        return reader({name: attribute.value for name, attribute in node.attributes.items()})
    except (LookupError, TypeError, ValueError, ModelError):
        return None  # inference and the run say what is wrong with it


def function_defaults(function: ir.Function) -> dict[str, Any]:
    attributes = function.attributes.items()
    return {name: plain_value(given) for name, given in attributes if given.value is not None}


@functools.lru_cache(maxsize=2048)
def _declared(domain: str, op_type: str, opset: int | None) -> dict[str, Any]:
    schema = find_schema(domain, op_type, opset)
    return {
        name: plain_value(ir.serde.deserialize_attribute(attribute.default_value))
        for name, attribute in (schema.attributes if schema else {}).items()
        if attribute.default_value.type != onnx.AttributeProto.UNDEFINED
    }


def _window_defaults(node: ir.Node) -> dict[str, Any]:
    """These depend on the number of spatial axes, so the schemas give them only in prose."""
    defaults: dict[str, Any] = {}
    index = operator_of(node).weight or len(node.inputs)
    weight = constant_tensor(node.inputs[index]) if index < len(node.inputs) else None
    if weight is not None:
        defaults["kernel_shape"] = weight.shape.numpy()[2:]
    given = {name: plain_value(attribute) for name, attribute in node.attributes.items()}
    kernel = given.get("kernel_shape", defaults.get("kernel_shape"))
    if not isinstance(kernel, tuple):
        return defaults
    defaults["strides"] = defaults["dilations"] = (1,) * len(kernel)
    if given.get("auto_pad", "NOTSET") in ("NOTSET", "VALID") and "output_shape" not in given:
        defaults["pads"] = (0, 0) * len(kernel)
    if node.op_type == "ConvTranspose":
        defaults["output_padding"] = (0,) * len(kernel)
    return defaults
