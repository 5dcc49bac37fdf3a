"""What the passes that change one node by hand share. They change what the model computes."""

from dataclasses import dataclass

import onnx_ir as ir

from ...rewrite import Pass, Rewriter, option
from ...support.errors import PipelineError
from .declarations import first_node
from .naming import node_named


@dataclass(frozen=True)
class NodeEdit(Pass):
    exact = False
    is_edit = True
    phase = None

    node: str = option("", "The node's id.")

    def run(self, rewriter: Rewriter) -> None:
        if not self.node:
            rewriter.remark(first_node(rewriter), "Nothing was changed: give an id in `node`.")
            return
        node = node_named(self.name, self.node, rewriter)
        if node in rewriter.sealed_nodes():
            raise PipelineError(
                f"{self.name} cannot change '{self.node}': it is part of an operator's definition."
            )
        rewriter.apply_at(self.change, [node], name=self.name)

    def change(self, node: ir.Node, rewriter: Rewriter) -> None:
        raise NotImplementedError
