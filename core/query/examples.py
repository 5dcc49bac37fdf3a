"""Queries to start from, made from a model so that each of them matches there."""

from collections import Counter

import onnx_ir as ir

from ..model import all_nodes
from ..ops.attributes import plain_value
from .printing import operator_text, setting_text, word


def example_queries(model: ir.Model) -> list[str]:
    """Its commonest pair of operators in a row, nested and by name, and a common attribute."""
    nodes = [node for node in all_nodes(model) if node.op_type != "Constant"]
    pairs = Counter(
        (operator_text(node), operator_text(source))
        for node in nodes
        if node.inputs and (first := node.inputs[0]) is not None
        if (source := first.producer()) and source.op_type != "Constant" and first.index() == 0
    )
    settings = Counter(
        f"{operator_text(node)}<{word(name)}={setting_text(value)}>(*)"
        for node in nodes
        for name, attribute in node.attributes.items()
        if isinstance(value := plain_value(attribute), int)
    )
    examples = [
        text
        for (reader, source), _ in pairs.most_common(1)
        for text in (f"{reader}({source}(*), *)", f"%made = {source}(*)\n{reader}(%made, *)")
    ]
    examples += [text for text, _ in settings.most_common(1)]
    return examples or [f"{operator_text(node)}(*)" for node in nodes[:1]]
