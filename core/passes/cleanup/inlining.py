"""Replacing calls by the bodies of their functions."""

from collections.abc import Collection
from dataclasses import dataclass

import onnx_ir as ir

from ...model.graphs import defined_values, function_key, nested_nodes
from ...model.links import replace_inputs
from ...ops.schemas import find_schema
from ...rewrite import Decline, Pass, Rewriter, register
from ...rewrite.edit import Edit, is_used
from ...rewrite.names import rename
from ...rewrite.upkeep import INLINE_RULE
from .dead_code import remove_uncalled_functions


@register
@dataclass(frozen=True)
class InlineFunctions(Pass):
    """Replaces each call of one of the model's functions by a copy of its body.

    A function hides its nodes from the passes that work around the call, and must suit all of its
    callers at once. Each copy can be simplified for its own place. The graph grows if a function
    has many calls.
    """

    name = "inline-functions"
    before_default = True

    def run(self, rewriter: Rewriter) -> None:
        inline_functions(rewriter, set(rewriter.model.functions))


def inline_functions(rewriter: Rewriter, chosen: Collection[ir.OperatorIdentifier]) -> None:
    """Inline the calls that the main graph makes, and then those that the copies make."""
    tried: set[ir.Node] = set()
    while calls := [
        node
        for node in nested_nodes(rewriter.model.graph)
        if node.op_identifier() in chosen and node not in tried
    ]:
        tried.update(calls)
        rewriter.apply_at(inline_call, calls, name=INLINE_RULE)
    if chosen:
        remove_uncalled_functions(rewriter)
        rewriter.infer_again()


def with_callers(
    model: ir.Model, functions: Collection[ir.OperatorIdentifier]
) -> set[ir.OperatorIdentifier]:
    """These functions and all that call them, without which they cannot be inlined."""
    chosen = set(functions)
    while more := {
        key
        for key, function in model.functions.items()
        if key not in chosen and any(n.op_identifier() in chosen for n in nested_nodes(function))
    }:
        chosen |= more
    return chosen


def inline_call(call: ir.Node, rewriter: Rewriter) -> None:
    function = rewriter.model.functions[call.op_identifier()]
    _require_same_operators(function, rewriter.opsets(call))
    if len(call.inputs) > len(function.inputs) or len(call.outputs) > len(function.outputs):
        raise Decline(f"it has more inputs or outputs than {function_key(function)}")
    if any(given.type is ir.AttributeType.GRAPH for given in call.attributes.values()):
        raise Decline("it hands a graph to its function")
    sentence = f"Replaced {call.name} by a copy of the body of {function_key(function)}."
    with rewriter.rewrite(call, sentence) as edit:
        edit.import_opsets(function.opset_imports)
        nodes, results = _body_for(call, function, rewriter, edit)
        for node in nodes:
            edit.insert(node)
        unnamed = {value for node in nodes for value in node.outputs}
        for old, new in zip(call.outputs, results, strict=False):
            if new is not None and is_used(old) and new in unnamed:
                edit.take_over(old, new)
                unnamed.remove(new)
            elif new is not None and is_used(old):
                edit.replace(old, new)
        edit.drop_if_unused(*call.outputs)


def _body_for(
    call: ir.Node, function: ir.Function, rewriter: Rewriter, edit: Edit
) -> tuple[list[ir.Node], list[ir.Value | None]]:
    """Loose copies of the nodes, with the call's inputs and attributes, and their results."""
    body = function.graph.clone()
    arguments = dict.fromkeys(body.inputs) | dict(zip(body.inputs, call.inputs, strict=False))
    defaults = {name: a for name, a in function.attributes.items() if a.value is not None}
    attributes = {**defaults, **call.attributes}
    for node in nested_nodes(body):
        original = str(node.name)
        node.name = rewriter.names.node(f"{call.name}/{original.rpartition('/')[2]}")
        edit.copies[node.name] = original
        replace_inputs(node, {i: arguments[v] for i, v in enumerate(node.inputs) if v in arguments})
        for name, reference in list(node.attributes.items()):
            if reference.ref_attr_name is not None:
                del node.attributes[name]
                if (given := attributes.get(reference.ref_attr_name)) is not None:
                    node.attributes[name] = ir.Attr(name, given.type, given.value)
    for graph in (body, *body.subgraphs()):
        for value in defined_values(graph):
            rename(value, rewriter.names.tensor(f"{call.name}/{value.name}"))
            if graph is body:  # what a function declares need not hold for this call
                value.type = value.shape = None
    nodes, results = list(body), [arguments.get(value, value) for value in body.outputs]
    body.outputs.clear()
    body.remove(nodes)
    return nodes, results


def _require_same_operators(function: ir.Function, opsets: dict[str, int]) -> None:
    for node in nested_nodes(function.graph):
        own = function.opset_imports[node.domain]
        outer = opsets.get(node.domain, own)
        if own != outer and _version(node, own) != _version(node, outer):
            raise Decline(f"its function uses the {node.op_type} of opset {own}, not of {outer}")


def _version(node: ir.Node, opset: int) -> int | None:
    schema = find_schema(node.domain, node.op_type, opset)
    return None if schema is None else schema.since_version
