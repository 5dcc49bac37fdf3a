"""Identities among elementwise operators that hold bit for bit."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...ops import Trait
from ...rewrite import Rewriter, register
from ...rewrite.matching import attribute, is_only_read_by, producer
from ...symbolic.expr import ONE
from ..common.sizes import SizeAwarePass, assumed


@register
@dataclass(frozen=True)
class SimplifyElementwise(SizeAwarePass):
    """Applies exact identities of elementwise operators, such as not not x = x.

    An Expand or ConstantOfShape goes when the operator that reads it would broadcast to the same
    shape by itself. A Not before a Where swaps its choices, x+(-y) is x-y, and a product with a
    mask of 0 and 1 is not repeated.

    x*0 and x-x stay, since they are NaN where x is infinite.
    """

    name = "simplify-elementwise"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(cancel_negations, Trait.SELF_INVERSE)
        rewriter.apply(apply_once, Trait.IDEMPOTENT)
        rewriter.apply(swap_choices, "Where")
        rewriter.apply(absorb_negation, "Add", "Sub")
        rewriter.apply(mask_once, "Mul")
        rewriter.apply(broadcast_implicitly, Trait.BROADCASTS)


def _twin_before(node: ir.Node) -> ir.Node | None:
    """The node that makes this one's input, if it is the same operator."""
    first = None if node.inputs[0] is None else node.inputs[0].producer()
    is_twin = first is not None and first.op_identifier() == node.op_identifier()
    return first if is_twin and first and first.attributes == node.attributes else None


def cancel_negations(node: ir.Node, rewriter: Rewriter) -> None:
    first = _twin_before(node)
    if first is None or (source := first.inputs[0]) is None:
        return
    with rewriter.rewrite(node, f"{first.name} and {node.name} undo each other.") as edit:
        edit.replace(node.outputs[0], source)


def apply_once(node: ir.Node, rewriter: Rewriter) -> None:
    if (first := _twin_before(node)) is None:
        return
    sentence = f"Removed {node.name}: a second {node.op_type} after {first.name} changes nothing."
    with rewriter.rewrite(node, sentence, formula="f(f(x)) = f(x)") as edit:
        edit.replace(node.outputs[0], first.outputs[0])


def swap_choices(node: ir.Node, rewriter: Rewriter) -> None:
    condition, if_true, if_false = node.inputs
    if (negation := producer(condition, "Not")) is None:
        return
    sentence = f"{node.name} now reads past {negation.name}, and swaps its two choices instead."
    with rewriter.rewrite(node, sentence, formula="where(not c, a, b) = where(c, b, a)") as edit:
        for index, value in enumerate((negation.inputs[0], if_false, if_true)):
            edit.set_input(node, index, value)


def absorb_negation(node: ir.Node, rewriter: Rewriter) -> None:
    opposite, positions = ("Sub", (1, 0)) if node.op_type == "Add" else ("Add", (1,))
    for position in positions:
        negation = producer(node.inputs[position], "Neg")
        if negation is None or node.attributes or not is_only_read_by(negation.outputs[0], node):
            continue
        sentence = f"{negation.name} and {node.name} are one {opposite}."
        with rewriter.rewrite(node, sentence, formula="a ± (−b) = a ∓ b") as edit:
            merged = edit.op(opposite, node.inputs[1 - position], negation.inputs[0])
            edit.replace(node.outputs[0], merged)
        return


def mask_once(node: ir.Node, rewriter: Rewriter) -> None:
    for masked, mask in (node.inputs, node.inputs[::-1]):
        first, cast = producer(masked, "Mul"), producer(mask, "Cast")
        if first is None or cast is None or mask not in first.inputs:
            continue
        if node.attributes or rewriter.shapes[cast.inputs[0]].dtype != ir.DataType.BOOL:
            continue
        sentence = f"Removed {node.name}: {first.name} has already applied that mask of 0 and 1."
        with rewriter.rewrite(node, sentence, formula="(x·m)·m = x·m") as edit:
            edit.replace(node.outputs[0], first.outputs[0])
        return


def broadcast_implicitly(node: ir.Node, rewriter: Rewriter) -> None:
    if rewriter.opset(node) < 8:  # Min, Max and Sum did not yet broadcast
        return
    for index, value in enumerate(node.inputs):
        spread = producer(value, "Expand", "ConstantOfShape")
        if spread is None or not _broadcasts_alike(node, index, spread, rewriter):
            continue
        sentence = f"{node.name} no longer reads {spread.name}: it broadcasts to that shape itself."
        if spread.op_type == "Expand":
            small, fill = spread.inputs[0], None
        else:
            tensor = attribute(spread, "value")
            small, fill = None, np.float32(0) if tensor is None else tensor.numpy().reshape(())
        with rewriter.rewrite(node, sentence, nonempty=assumed(rewriter, *node.outputs)) as edit:
            edit.set_input(node, index, small if fill is None else edit.constant(fill))


def _broadcasts_alike(node: ir.Node, index: int, spread: ir.Node, rewriter: Rewriter) -> bool:
    """Whether the result keeps its shape when one operand is no longer spread out."""
    result = rewriter.shapes[node.outputs[0]].sizes
    operands = [rewriter.shapes[value].sizes for value in node.inputs]
    operands[index] = rewriter.shapes[spread.inputs[0]].sizes if spread.op_type == "Expand" else ()
    known = [sizes for sizes in operands if sizes is not None]
    if result is None or len(known) < len(operands) or max(map(len, known)) != len(result):
        return False
    aligned = [(ONE,) * (len(result) - len(sizes)) + sizes for sizes in known]
    columns = zip(*aligned, strict=True)
    return all(size in column for size, column in zip(result, columns, strict=True))
