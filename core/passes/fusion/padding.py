"""Folding a Pad into the Conv or pooling after it."""

import math
from dataclasses import dataclass

import onnx_ir as ir

from ...rewrite import Decline, Rewriter, register
from ...rewrite.matching import attribute, operand, producer, require_constant, require_inner
from ..common.sizes import SizeAwarePass, needed_nonempty


@register
@dataclass(frozen=True)
class FusePad(SizeAwarePass):
    """Folds a Pad into the Conv or pooling after it.

    Conv pads with zeros by itself, without copying its input, so a Pad of zeros around the
    spatial axes can become part of its `pads`. AveragePool can too, if it counts its padding.
    MaxPool pads with minus infinity, which acts like zeros only on input that is never negative.
    """

    name = "fuse-pad"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(fold_pad, "Conv", "AveragePool", "MaxPool")


def fold_pad(node: ir.Node, rewriter: Rewriter) -> None:
    pad = producer(operand(node, 0), "Pad")
    if pad is None or rewriter.opset(node) < 7:
        return
    require_inner(pad, node)
    if (mode := attribute(pad, "mode", "constant")) != "constant":
        raise Decline(f"{pad.name} pads in the mode '{mode}', not with a constant")
    if attribute(node, "auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        raise Decline("its auto_pad chooses the padding from the size of the input")
    added = _spatial_amounts(pad, rewriter)
    own = list(attribute(node, "pads", [0] * len(added)))
    total = [a + b for a, b in zip(own, added, strict=True)]
    _require_same_fill(pad, node)
    nonempty: frozenset[str] = frozenset()
    if node.op_type != "Conv":
        _require_same_windows(node, own, total)
        # A pool refuses an empty axis, which the Pad would have filled.
        sizes = rewriter.shapes[pad.inputs[0]].sizes or ()
        nonempty = nonempty.union(*(needed_nonempty([size], rewriter) or () for size in sizes[2:]))
    sentence = (
        f"Folded {pad.name} into {node.name}: {node.op_type} can pad its own input to the same "
        f"effect, so its pads are now {total}."
    )
    with rewriter.rewrite(node, sentence, nonempty=nonempty) as edit:
        edit.set_input(node, 0, pad.inputs[0])
        edit.set_attribute(node, "pads", total)
        edit.set_attribute(node, "auto_pad", None)
        if node.op_type == "AveragePool":
            edit.set_attribute(node, "count_include_pad", 1)


def _spatial_amounts(pad: ir.Node, rewriter: Rewriter) -> list[int]:
    """What the Pad adds before each spatial axis, and then after each."""
    amounts = attribute(pad, "pads")
    if amounts is None:
        amounts = require_constant(operand(pad, 1), f"the amount of {pad.name}").tolist()
    begins, ends = list(amounts[: len(amounts) // 2]), list(amounts[len(amounts) // 2 :])
    if operand(pad, 3) is not None:
        axes = require_constant(pad.inputs[3], f"the list of axes of {pad.name}").tolist()
        if not (rank := rewriter.shapes[pad.inputs[0]].rank):
            raise Decline(f"the rank of the input of {pad.name} is unknown")
        begins, ends = (_on_every_axis(side, axes, rank) for side in (begins, ends))
    if any(amount < 0 for amount in amounts):
        raise Decline(f"{pad.name} has a negative amount, which crops")
    if any(begins[:2] + ends[:2]):
        raise Decline(f"{pad.name} pads the batch or the channels")
    return begins[2:] + ends[2:]


def _on_every_axis(amounts: list[int], axes: list[int], rank: int) -> list[int]:
    by_axis = {axis % rank: amount for axis, amount in zip(axes, amounts, strict=True)}
    return [by_axis.get(axis, 0) for axis in range(rank)]


def _require_same_fill(pad: ir.Node, node: ir.Node) -> None:
    fill = attribute(pad, "value", 0.0)
    if operand(pad, 2) is not None:
        fill = float(require_constant(pad.inputs[2], f"the value of {pad.name}").item())
    if node.op_type != "MaxPool":
        if fill != 0:
            raise Decline(f"{pad.name} pads with {fill:g}, and {node.op_type} with zeros")
    elif fill != -math.inf and not (fill <= 0 and producer(pad.inputs[0], "Relu")):
        raise Decline(f"{pad.name} pads with {fill:g}, and MaxPool with minus infinity")


def _require_same_windows(pool: ir.Node, own: list[int], total: list[int]) -> None:
    if attribute(pool, "ceil_mode", 0):
        raise Decline("with ceil_mode it would drop a last window that starts in its padding")
    kernel = list(attribute(pool, "kernel_shape"))
    is_dilated = any(step != 1 for step in attribute(pool, "dilations", []))
    if is_dilated or any(amount >= size for amount, size in zip(total, kernel * 2, strict=True)):
        raise Decline("a window could hold nothing but padding")
    if any(value.name for value in pool.outputs[1:]):
        raise Decline("the indices that it returns would shift")
    if pool.op_type == "AveragePool" and any(own) and not attribute(pool, "count_include_pad", 0):
        raise Decline("it leaves its own padding out of the mean, but counts that of the Pad")
