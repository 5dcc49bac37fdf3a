"""Checking the nodes that a pass wrote against ONNX's schemas, at the model's opset."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import onnx
import onnx_ir as ir

from ..ops.schemas import find_schema, form_faults, parameters_of
from ..shapes import Shapes, TensorInfo
from .draft import Draft, infer_facts

_ONNX_DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview.training")


class Fault(NamedTuple):
    op_type: str
    text: str  # follows the operator's name: "has no attribute 'axis' in opset 9"
    lacks_type: bool = False  # the node is well made, and its operator does not take that type


def new_faults(
    draft: Draft, written: Collection[ir.Node], original: ir.Model, keeps_types: bool
) -> dict[ir.Node, Fault]:
    """What is wrong with these nodes, apart from what was wrong in the original already.

    Runtimes accept more than the schemas do, and a pass is not at fault for moving such a node.
    """
    nodes = [node for node in written if node.graph is not None]
    # The facts that a rewriter keeps up miss a change of type, and new function bodies.
    main = draft.model.graph
    are_current = keeps_types and all(draft.top_of(n.graph or main) is main for n in nodes)
    if not nodes or (are_current and not any(_faults(draft, nodes, draft.facts))):
        return {}
    found = list(_faults(draft, nodes, infer_facts(draft.model)))
    if not found:
        return {}
    before = Draft(original, None)
    inherited = {fault for _, fault in _faults(before, before.nodes(), before.facts)}
    return {node: fault for node, fault in reversed(found) if fault not in inherited}


def all_faults(draft: Draft) -> dict[ir.Node, Fault]:
    """What is wrong with any node, by the draft's facts."""
    return dict(_faults(draft, draft.nodes(), draft.facts))


def _faults(
    draft: Draft, nodes: Sequence[ir.Node], facts: Shapes
) -> Iterator[tuple[ir.Node, Fault]]:
    for node in nodes:
        if node.domain not in _ONNX_DOMAINS or node.op_identifier() in draft.model.functions:
            continue
        assert node.graph is not None
        opset = draft.top_of(node.graph).opset_imports.get(node.domain)
        schema = find_schema(node.domain, node.op_type, opset)
        if not onnx.defs.has(node.op_type, node.domain):
            # As onnxruntime's SimplifiedLayerNormalization. Raising the opset makes it no worse.
            yield node, Fault(node.op_type, "does not exist in any opset")
            continue
        if schema is None or schema.deprecated:
            yield node, Fault(node.op_type, f"does not exist in opset {opset}")
            continue
        for text in form_faults(node, node.attributes, schema):
            yield node, Fault(node.op_type, f"{text} in opset {opset}")
        for text, lacks_type in type_faults(node, schema, lambda v: schema_type(facts[v])):
            yield node, Fault(node.op_type, f"{text} in opset {opset}", lacks_type)


def type_faults(
    node: ir.Node, schema: onnx.defs.OpSchema, kind_of: Callable[[ir.Value], str]
) -> Iterator[tuple[str, bool]]:
    """Each continues "it ", and comes with whether the operator lacks the type."""
    bound: dict[str, str] = {}
    for values, parameters in zip((node.inputs, node.outputs), parameters_of(schema), strict=True):
        for index, value in enumerate(values if parameters else ()):
            parameter = parameters[min(index, len(parameters) - 1)]
            if value is None or not value.name or not (kind := kind_of(value)):
                continue
            is_whole = kind.endswith(")")
            if kind not in parameter.types and not any(t.startswith(kind) for t in parameter.types):
                shown = kind if is_whole else f"{kind.partition('(')[0]}(...)"
                yield f"cannot have {shown} as its '{parameter.name}'", True
            elif (
                is_whole
                and parameter.variable
                and bound.setdefault(parameter.variable, kind) != kind
            ):
                yield f"cannot mix {bound[parameter.variable]} and {kind}", False


def schema_type(info: TensorInfo) -> str:
    """As a schema writes it, or as much of its start as is known."""
    if info.contents is None:
        return f"tensor({info.dtype.name.lower()})" if info.dtype else ""
    if info.contents.key is not None:
        return "map("  # the schemas spell what follows in several ways
    inner = schema_type(info.contents.item)
    start = "optional(" if info.contents.is_optional else "seq("
    return start + inner + ")" * inner.endswith(")")
