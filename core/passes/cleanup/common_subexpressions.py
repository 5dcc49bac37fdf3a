"""Doing equal work once."""

from collections.abc import Hashable
from dataclasses import dataclass

import onnx_ir as ir

from ...model import constant_tensor, subgraphs_of
from ...model.tensors import has_numbers
from ...ops import Trait, is_kind, why_unrepeatable
from ...rewrite import Decline, Pass, Rewriter, register
from ...rewrite.edit import is_used
from ..common.scopes import Scopes

# Constants up to this many elements are compared by value; merge-duplicate-weights has the rest.
_MOST_ELEMENTS = 64


@register
@dataclass(frozen=True)
class MergeCommonSubexpressions(Pass):
    """Keeps the first of several nodes that do the same to the same inputs.

    Two nodes are the same when their operator, attributes and inputs are. Small constants are
    compared by value, and a+b is b+a. A node in an If or a Loop can reuse one from outside.

    Random operators are never merged, since each draws its own numbers. Neither are unknown ones.
    """

    name = "merge-common-subexpressions"

    def run(self, rewriter: Rewriter) -> None:
        scopes = Scopes(rewriter)
        seen: dict[Hashable, list[ir.Node]] = {}
        # Most nodes are alone in doing their operator to their inputs, and need no signature.
        alone: dict[Hashable, ir.Node | None] = {}

        def merge_twin(node: ir.Node, rewriter: Rewriter) -> None:
            if not node.domain and node.op_type in ("Constant", "Identity"):
                return
            if not any(map(is_used, node.outputs)):
                return
            outline = (
                node.op_type,
                frozenset([v for v in node.inputs if constant_tensor(v) is None]),
            )
            if (earlier := alone.setdefault(outline, node)) is node or subgraphs_of(node):
                return
            if earlier is not None:
                alone[outline] = None
                if earlier.graph is not None and not subgraphs_of(earlier):
                    seen[_signature(earlier)] = [earlier]
            twins = seen.setdefault(_signature(node), [])
            first = next((twin for twin in twins if scopes.can_read(node, twin.outputs[0])), None)
            if first is None:
                twins.append(node)
            else:
                _merge(node, first, rewriter)

        rewriter.apply(merge_twin)


def _merge(node: ir.Node, first: ir.Node, rewriter: Rewriter) -> None:
    if reason := why_unrepeatable(node, rewriter.model):
        raise Decline(f"it looks the same as {first.name}, but {reason}")
    sentence = f"Removed {node.name}: {first.name} has already computed the same {node.op_type}."
    with rewriter.rewrite(node, sentence) as edit:
        for old, new in zip(node.outputs, first.outputs, strict=True):
            if is_used(old):
                edit.replace(old, new)


def _signature(node: ir.Node) -> Hashable:
    operands = tuple(map(_operand_key, node.inputs))
    # Before opset 7 only the second operand broadcasts, which an attribute asks for.
    is_commutative = is_kind(node, Trait.COMMUTATIVE) and not node.attributes
    return (
        node.op_identifier(),
        frozenset(operands) if is_commutative else operands,
        frozenset(map(_attribute_key, node.attributes.data.values())),
        tuple(bool(value.name) for value in node.outputs),
    )


def _operand_key(value: ir.Value | None) -> Hashable:
    tensor = constant_tensor(value)
    return value if tensor is None else _tensor_key(tensor) or value


def _tensor_key(tensor: ir.TensorProtocol) -> Hashable:
    """A small tensor's bits, which tell 0.0 from -0.0. None for any other."""
    if tensor.size > _MOST_ELEMENTS or not has_numbers(tensor):
        return None
    return tensor.dtype, tensor.shape.dims, tensor.numpy().tobytes()


def _attribute_key(attribute: ir.Attr) -> Hashable:
    if attribute.is_ref():
        return attribute.name, "caller's", attribute.ref_attr_name
    if attribute.type is ir.AttributeType.TENSOR:
        return attribute.name, _tensor_key(attribute.value) or id(attribute)
    if attribute.type is ir.AttributeType.TENSORS:
        return attribute.name, id(attribute)
    return attribute.name, attribute.type, repr(attribute.value)
