"""Expanding a node into the function body by which ONNX defines its operator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir

from ....model import constant_array, subgraphs_of
from ....ops.purity import is_random
from ....ops.schemas import default_attributes, find_schema
from ....runtime.fallback import has_function, node_proto, schema_body
from .sketch import Operands, Sketch

# Adds an operator with these inputs, attributes and outputs, as this opset spells it.
Add = Callable[[str, Operands, Mapping[str, Any], Sequence[str], int], Operands]


class _NoBodyError(Exception):
    """The body holds a loop, or a branch that only a run can choose."""


def expand_body(node: ir.Node, opset: int, sketch: Sketch, add: Add) -> Operands | None:
    """None if there is no body that can be used. No check could vouch for a random one."""
    is_open = any(attribute.is_ref() for attribute in node.attributes.values())
    if not has_function(node, opset) or is_open or is_random(node) or subgraphs_of(node):
        return None
    schema = find_schema("", node.op_type, opset)
    assert schema is not None
    attributes = {**default_attributes(schema), **node.attributes}
    types = [_type_of(value, sketch).SerializeToString() for value in node.inputs]
    body = schema_body(schema, node_proto(node, node.inputs, attributes.values()), types, opset)
    if body is None or body.opset_imports.get("", 0) < sketch.to:  # its nodes would have to go up
        return None
    copied = dict.fromkeys(body.inputs) | dict(zip(body.inputs, node.inputs, strict=False))
    copier = _Copier(copied, attributes, body.opset_imports[""], sketch, add)
    try:
        wanted = zip(node.outputs, body.outputs, strict=False)
        results = [copier.copy(result) if output.name else None for output, result in wanted]
    except _NoBodyError:
        return None
    is_faithful = all(_agree(*pair, sketch) for pair in zip(node.outputs, results, strict=False))
    return results if is_faithful else None


def _agree(old: ir.Value, new: ir.Value | None, sketch: Sketch) -> bool:
    """Not every body is right for every rank and type that its operator takes."""
    facts = ((sketch.dtype(old), sketch.dtype(new)), (sketch[old].rank, sketch[new].rank))
    return all(None in pair or pair[0] == pair[1] for pair in facts)


class _Copier:
    """Copies only what a result needs, and of an If only the branch that is taken."""

    def __init__(
        self,
        copied: dict[ir.Value, ir.Value | None],
        attributes: Mapping[str, ir.Attr],
        opset: int,
        sketch: Sketch,
        add: Add,
    ) -> None:
        self._copied, self._attributes, self._opset = copied, attributes, opset
        self._sketch, self._add = sketch, add

    def copy(self, value: ir.Value | None) -> ir.Value | None:
        if value is None:
            return None
        if value not in self._copied:
            node = value.producer()
            assert node is not None
            self._copied.update(zip(node.outputs, self._results(node), strict=False))
        return self._copied[value]

    def _results(self, node: ir.Node) -> Operands:
        if (array := constant_array(node.outputs[0])) is not None:
            return [self._sketch.constant(array)]
        inputs = [self.copy(value) for value in node.inputs]
        if node.op_type == "If" and (condition := self._sketch.known(inputs[0])) is not None:
            branch = node.attributes["then_branch" if condition.item() else "else_branch"]
            return [self.copy(value) for value in branch.value.outputs]
        if subgraphs_of(node):
            raise _NoBodyError
        attributes = {
            name: ir.Attr(name, given.type, given.value)
            for name, own in node.attributes.items()
            if (given := self._attributes.get(own.ref_attr_name) if own.ref_attr_name else own)
        }
        # More runtimes have Add than Sum, and the fusions look for it.
        op_type = "Add" if node.op_type == "Sum" and len(inputs) == 2 else node.op_type
        names = [str(value.name) for value in node.outputs]
        return self._add(op_type, inputs, attributes, names, self._opset)


def _type_of(value: ir.Value | None, sketch: Sketch) -> onnx.TypeProto:
    """With the rank, on which some bodies depend."""
    if (dtype := sketch.dtype(value)) is None:
        return onnx.TypeProto()
    rank = sketch[value].rank
    return onnx.helper.make_tensor_type_proto(int(dtype), None if rank is None else [None] * rank)
