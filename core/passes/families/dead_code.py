"""Removing what no output depends on."""

from dataclasses import dataclass

import onnx_ir as ir

from ..edit import is_used
from ..registry import Pass, register
from ..rewriter import Rewriter


@register
@dataclass(frozen=True)
class RemoveDeadCode(Pass):
    """Removes nodes that no output depends on."""

    name = "remove-dead-code"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply_at(remove_dead_node, reversed(rewriter.nodes()))


def remove_dead_node(node: ir.Node, rewriter: Rewriter) -> None:
    if any(map(is_used, node.outputs)):
        return
    with rewriter.rewrite(node, f"Removed {node.name}: nothing reads its result.") as edit:
        edit.drop_if_unused(*node.outputs)
