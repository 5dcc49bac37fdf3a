"""Passes of another package, which use every name that docs/extending.md gave in 0.1.0."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir

from passlens.core.passes import Decline, Pass, Rewriter, option, register


@register
@dataclass(frozen=True)
class DropSign(Pass):
    """Removes a Neg whose result only has its absolute value taken."""

    name = "drop-sign"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(drop_sign, "Abs")


def drop_sign(node: ir.Node, rewriter: Rewriter) -> None:
    negation = node.inputs[0].producer()
    if negation is None or negation.op_identifier() != ("", "Neg", ""):
        return
    if len(negation.successors()) > 1:
        raise Decline(f"other nodes read {negation.name}, so nothing would be saved")
    sentence = f"{node.name} no longer reads {negation.name}: the sign makes no difference."
    with rewriter.rewrite(node, sentence, formula="|-x| = |x|") as edit:
        edit.set_input(node, 0, negation.inputs[0])


@register
@dataclass(frozen=True)
class Leak(Pass):
    """Lets a Relu leak."""

    name = "leak"
    exact = False

    slope: float = option(0.5, "Of the negative half.")
    gain: int = option(1, "A factor.")
    enabled: bool = option(False, "Whether to act.")
    note: str = option("", "For the log.")
    form: Literal["plain", "scaled"] = option("plain", "With the factor or without.")
    at_nodes: tuple[str, ...] = option((), "Where to act.")

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(self.leak, "Relu", "Elu")

    def leak(self, node: ir.Node, rewriter: Rewriter) -> None:
        if not self.enabled or node.name not in self.at_nodes:
            return
        with rewriter.rewrite(node, f"{self.note} in opset {rewriter.opset(node)}") as edit:
            if node.op_type == "Elu":
                edit.set_attribute(node, "alpha", self.slope)
                return
            leaky = edit.op("LeakyRelu", node.inputs[0], alpha=self.slope)
            if self.form == "scaled":
                leaky = edit.op("Mul", leaky, edit.constant(np.float32(self.gain)))
            edit.replace(node.outputs[0], leaky)
