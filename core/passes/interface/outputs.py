"""Adding and removing a model's outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import onnx_ir as ir

from ...model import required_inputs
from ...rewrite import Pass, Rewriter, option, register
from ...rewrite.edit import is_used
from ...shapes import Shapes, infer_shapes
from ...support.errors import PipelineError
from ..cleanup.dead_code import remove_uncalled_functions
from .declarations import first_node, type_of
from .naming import among, main_tensors, quoted


@register
@dataclass(frozen=True)
class AddOutputs(Pass):
    """Makes inner tensors outputs of the model too.

    They follow the outputs that it has, with their names and their inferred types and shapes. No
    later pass fuses such a tensor away.
    """

    name = "add-outputs"
    changes_interface = True
    is_edit = True
    before_default = True

    tensors: tuple[str, ...] = option((), "Tensors of the main graph.")

    def run(self, rewriter: Rewriter) -> None:
        anchor, named = first_node(rewriter), main_tensors(self.name, self.tensors, rewriter.model)
        # Where inference alone tells too little, the file's own declarations may tell more.
        as_declared = cache(lambda: infer_shapes(rewriter.model))
        if not named:
            rewriter.remark(anchor, "Nothing was added: name tensors in `tensors`.")
        for value in named:
            node = value.producer() or next(iter(value.consumers()), anchor)
            if value.is_graph_output():
                rewriter.remark(node, f"'{value.name}' is an output already.")
            else:
                rule = partial(_add_output, value, as_declared)
                rewriter.apply_at(rule, [node], name="add-output", anywhere=True)


def _add_output(
    value: ir.Value, as_declared: Callable[[], Shapes], node: ir.Node, rewriter: Rewriter
) -> None:
    kind, shape = type_of(value, rewriter.shapes)
    if kind is None or shape is None:
        kind, shape = type_of(value, as_declared())
    if kind is None:
        raise PipelineError(f"add-outputs cannot infer the type of '{value.name}'.")
    with rewriter.rewrite(node, f"Made '{value.name}' an output.") as edit:
        if not value.is_graph_input():
            edit.set_type(value, kind, shape)
        edit.add_output(value)
        edit.alter(node)
    if shape is None and isinstance(kind, ir.TensorType):
        sentence = (
            f"The rank of '{value.name}' is not known, so the output declares none. "
            "Runtimes take that, and ONNX's checker does not."
        )
        rewriter.remark(node, sentence, warn=True)


@register
@dataclass(frozen=True)
class RemoveOutputs(Pass):
    """Takes outputs off the model, with the nodes and weights that only they needed.

    The inputs stay, even one that nothing reads any more, since callers pass them.
    """

    name = "remove-outputs"
    changes_interface = True
    is_edit = True
    before_default = True

    tensors: tuple[str, ...] = option((), "Outputs of the model. At least one must stay.")

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply_at(self.remove_outputs, [first_node(rewriter)])

    def remove_outputs(self, anchor: ir.Node, rewriter: Rewriter) -> None:
        model = rewriter.model
        gone = among(self.name, "output", self.tensors, model.graph.outputs, model)
        if not gone:
            rewriter.remark(anchor, "Nothing was removed: name outputs in `tensors`.")
            return
        if not (kept := [value for value in model.graph.outputs if value not in gone]):
            raise PipelineError(
                f"remove-outputs: without {quoted(gone)} the model would have no output. "
                "Add another one first."
            )
        read = list(filter(is_used, required_inputs(model)))
        sentence = f"The model no longer gives {quoted(gone)}."
        with rewriter.rewrite(gone[0].producer() or anchor, sentence) as edit:
            for maker in filter(None, (value.producer() for value in gone)):
                edit.alter(maker)
            edit.set_outputs(kept)
        if unread := [value for value in read if not is_used(value)]:
            sentence = (
                f"Nothing reads {quoted(unread)} now. fix-input takes an input off the model."
            )
            rewriter.remark(anchor, sentence)
        remove_uncalled_functions(rewriter)
