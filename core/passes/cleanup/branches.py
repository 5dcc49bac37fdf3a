"""An If that always goes the same way."""

from collections.abc import Iterable
from dataclasses import dataclass

import onnx_ir as ir

from ...model import subgraphs_of
from ...rewrite import Pass, Rewriter, register
from ...rewrite.matching import producer, require_constant


@register
@dataclass(frozen=True)
class InlineConstantIf(Pass):
    """Replaces an If whose condition is a constant by the branch that it takes.

    Exporters write such an If where the source code tests a rank or a size. Once the branch's
    nodes stand in the outer graph, other passes can merge them with their neighbours.
    """

    name = "inline-constant-if"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(inline_branch, "If")


def inline_branch(node: ir.Node, rewriter: Rewriter) -> None:
    condition = node.inputs[0]
    if condition is None or not (condition.is_initializer() or producer(condition, "Constant")):
        return
    values = require_constant(condition, "its condition")
    if values.size == 1:
        take_branch(node, rewriter, bool(values.all()))


def take_branch(
    node: ir.Node, rewriter: Rewriter, condition: bool, nonempty: Iterable[str] = ()
) -> None:
    side = "then" if condition else "else"
    body = dict(subgraphs_of(node)).get(f"{side}_branch")
    if body is None or len(body.outputs) != len(node.outputs):
        return
    sentence = f"Replaced {node.name} by its {side} branch: its condition is a constant."
    with rewriter.rewrite(node, sentence, nonempty=nonempty) as edit:
        for old, new in zip(node.outputs, edit.hoist(body), strict=True):
            edit.replace(old, new)
