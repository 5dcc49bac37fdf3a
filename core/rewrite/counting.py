"""Operators as a reader counts them: a fused node or a group is one, whatever its body holds."""

from collections import Counter

import onnx_ir as ir

from ..model.graphs import count_operators, nested_nodes, operator_name
from ..ops import OWN_DOMAIN
from ..support.text import format_change, plural


def count_body_operators(model: ir.Model) -> Counter[str]:
    """Those inside fused nodes and groups. A body that several nodes share counts once."""
    bodies = (f.graph for f in model.functions.values() if f.domain == OWN_DOMAIN)
    counts = Counter(operator_name(node) for body in bodies for node in nested_nodes(body))
    del counts["Constant"]
    return counts


def count_shown_operators(model: ir.Model) -> Counter[str]:
    return count_operators(model) - count_body_operators(model)


def describe_bodies(count: int) -> str:
    """What a count of shown operators leaves out."""
    return f"{plural(count, 'more operator')} in the bodies of fused nodes and groups"


def describe_change(before: int, after: int) -> str:
    noun = "operator" if after == 1 else "operators"
    return f"{format_change(before, after, '{:,}'.format)} {noun}"
