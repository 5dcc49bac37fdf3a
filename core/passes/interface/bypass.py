"""Taking one node out."""

from dataclasses import dataclass

import onnx_ir as ir

from ...model import constant_tensor
from ...rewrite import Rewriter, option, register
from ...rewrite.edit import is_used
from ...support.errors import PipelineError
from ..cleanup.dead_code import remove_uncalled_functions
from .declarations import keeping_valid
from .naming import quoted
from .node_edit import NodeEdit


@register
@dataclass(frozen=True)
class Bypass(NodeEdit):
    """Takes one node out, and gives its input to the nodes that read its result.

    Use it to drop a final Softmax, or to see what a layer is worth. The nodes that follow must take
    that tensor's type and shape. The check reports the error that the change causes.
    """

    name = "bypass"

    input: int | None = option(
        None, "The position of the input. Without it, the first that varies."
    )

    def change(self, node: ir.Node, rewriter: Rewriter) -> None:
        source = self._source(node)
        if others := list(filter(is_used, node.outputs[1:])):
            raise PipelineError(
                f"bypass cannot take out '{node.name}': nothing would make {quoted(others)}."
            )
        sentence = f"Took out {node.name}: its readers get '{source.name}' instead."
        refusal = f"bypass cannot take out '{node.name}'"
        with rewriter.rewrite(node, sentence) as edit, keeping_valid(rewriter, edit, refusal):
            edit.replace(node.outputs[0], source)
        remove_uncalled_functions(rewriter)

    def _source(self, node: ir.Node) -> ir.Value:
        given = {position: value for position, value in enumerate(node.inputs) if value is not None}
        if not given or not node.outputs:
            raise PipelineError(f"bypass: '{node.name}' has no input to pass on.")
        if self.input is None:
            return min(given.values(), key=lambda value: constant_tensor(value) is not None)
        if self.input not in given:
            nearest = min(given, key=lambda position: abs(position - (self.input or 0)))
            raise PipelineError(
                f"bypass: '{node.name}' has no input {self.input}. Did you mean input={nearest}?"
            )
        return given[self.input]
