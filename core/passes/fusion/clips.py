"""Merging Relu and Clip."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...rewrite import Decline, Pass, Rewriter, register
from ...rewrite.matching import attribute, operand, producer, require_constant, require_inner


@register
@dataclass(frozen=True)
class MergeClips(Pass):
    """Merges a Relu or Clip with the Relu or Clip before it.

    Relu is a Clip with a lower bound of 0. Clipping twice is the same as clipping once, to the
    first range as the second one clips it. A bound that neither has stays absent.
    """

    name = "merge-clips"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(merge_clips, "Relu", "Clip")


class Range(NamedTuple):
    """None is no bound. Those of an integer Clip are ints, which lose no digits."""

    low: float | None
    high: float | None

    def clip(self, number: float) -> float:
        number = number if self.low is None else max(number, self.low)
        return number if self.high is None else min(number, self.high)


def range_of(node: ir.Node) -> Range:
    if node.op_type == "Relu":
        return Range(0, None)
    low, high = (
        attribute(node, name)
        if operand(node, index) is None
        else require_constant(node.inputs[index], f"the {name} of {node.name}").item()
        for index, name in ((1, "min"), (2, "max"))
    )
    if any(bound != bound for bound in (low, high)):
        raise Decline(f"a bound of {node.name} is not a number")
    if low is not None and high is not None and low > high:
        raise Decline(f"the min of {node.name} is above its max")
    return Range(low, high)


def merge_clips(node: ir.Node, rewriter: Rewriter) -> None:
    before = producer(node.inputs[0], "Relu", "Clip")
    if before is None:
        return
    require_inner(before, node)
    first, second = range_of(before), range_of(node)
    low = second.low if first.low is None else second.clip(first.low)
    high = second.high if first.high is None else second.clip(first.high)
    # Clip reads an absent bound as the largest finite number, which is tighter than infinity.
    clips = [r for step, r in ((before, first), (node, second)) if step.op_type == "Clip"]
    if low == -np.inf and any(r.low is None for r in clips):
        low = None
    if high == np.inf and any(r.high is None for r in clips):
        high = None
    x = before.inputs[0]
    typed = (rewriter.shapes[value].dtype for value in (*before.inputs, *node.inputs))
    if (dtype := next(filter(None, typed), None)) is None:
        raise Decline("the type of its input is unknown")
    sentence = f"Merged {before.name} and {node.name}: one clipping to the common range does both."
    formula = "clip(clip(x, a, b), c, d) = clip(x, clip(a, c, d), clip(b, c, d))"
    with rewriter.rewrite(node, sentence, formula=formula) as edit:
        if before.op_type == node.op_type == "Relu":
            merged = edit.op("Relu", x)
        elif rewriter.opset(node) < 11:
            floats = [None if bound is None else float(bound) for bound in (low, high)]
            merged = edit.op("Clip", x, min=floats[0], max=floats[1])
        else:
            bounds = [
                None if bound is None else edit.constant(np.array(bound, dtype.numpy()), "bound")
                for bound in ((low,) if high is None else (low, high))
            ]
            merged = edit.op("Clip", x, *bounds)
        edit.replace(node.outputs[0], merged)
