"""Cutting out the part of a model between chosen tensors."""

from dataclasses import dataclass

import onnx_ir as ir

from ...model.graphs import read_values
from ...rewrite import Pass, Rewriter, option, register
from ...support.errors import PipelineError
from ..cleanup.dead_code import remove_uncalled_functions
from .declarations import first_node, type_of, update_declarations
from .naming import main_tensors, quoted


@register
@dataclass(frozen=True)
class Extract(Pass):
    """Keeps only the part of the model between chosen tensors.

    The tensors named in `inputs` become the model's inputs and those in `outputs` its outputs,
    with their names and their inferred types. The inputs must cut every path from the old inputs
    to the new outputs. Use it to study one block, or to drop a model's head.
    """

    name = "extract"
    changes_interface = True
    before_default = True

    inputs: tuple[str, ...] = option((), "The new inputs. Without it, the old ones that are read.")
    outputs: tuple[str, ...] = option((), "The new outputs. Without it, the old ones.")

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply_at(self.extract, [first_node(rewriter)])

    def extract(self, anchor: ir.Node, rewriter: Rewriter) -> None:
        graph = rewriter.model.graph
        if not self.inputs and not self.outputs:
            rewriter.remark(anchor, "Nothing was cut: name tensors in `inputs` or `outputs`.")
            return
        cut = main_tensors(self.name, self.inputs, rewriter.model)
        outputs = main_tensors(self.name, self.outputs, rewriter.model) or list(graph.outputs)
        needed = _needed(outputs, set(cut))
        read = [value for value in graph.inputs if value in needed and value not in cut]
        if cut and (lacking := [value for value in read if not value.is_initializer()]):
            raise PipelineError(
                f"extract: the inputs do not cut the graph. The outputs also depend on "
                f"{quoted(lacking)}: add that, or a tensor made from it, to `inputs`."
            )
        types = {value: type_of(value, rewriter.shapes) for value in (*cut, *outputs)}
        if untyped := [value for value, (kind, _) in types.items() if kind is None]:
            raise PipelineError(f"extract cannot infer the type of {quoted(untyped)}.")
        sentence = (
            f"Kept only what computes {quoted(outputs)} from {quoted(cut + read) or 'weights'}."
        )
        with rewriter.rewrite(anchor, sentence) as edit:
            for value, declaration in types.items():
                if not value.is_graph_input():
                    edit.set_type(value, *declaration)
            edit.set_interface(cut + read, outputs)
            update_declarations(rewriter, edit)
        remove_uncalled_functions(rewriter)


def _needed(outputs: list[ir.Value], cut: set[ir.Value]) -> set[ir.Value]:
    needed, waiting = set(), list(outputs)
    visited: set[ir.Node] = set()
    while waiting:
        if (value := waiting.pop()) in needed:
            continue
        needed.add(value)
        if value not in cut and (node := value.producer()) and node not in visited:
            visited.add(node)
            waiting += read_values(node)
    return needed
