"""Raising the Loop of an exported EmbeddingBag to one operator."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...model import dtype_name
from ...rewrite.edit import Edit
from ...rewrite.log import Decline
from ...rewrite.registry import Pass, register
from ...rewrite.rewriter import Rewriter
from ...shapes.inference.info import WIDE_FLOATS
from ..common.fusing import require_opset
from .bag_loops import Bag, BagMatcher
from .definitions import OLDEST_OPSET, call

_END = np.iinfo(np.int64).max


@register
@dataclass(frozen=True)
class RaiseEmbeddingBag(Pass):
    """Turns the Loop that PyTorch exports for EmbeddingBag into SparseLengthsSum.

    ONNX has no operator that sums runs of table rows, so the exporter writes a Loop with one trip
    for each bag. One operator for the whole batch is faster, and a backend can recognise it. The
    length of a bag is the gap between its offset and the next. As in the Loop, indices before the
    first offset belong to no bag, and a negative index counts from the table's end.
    """

    name = "raise-embedding-bag"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(raise_loop, "Loop")


def raise_loop(loop: ir.Node, rewriter: Rewriter) -> None:
    if (bag := BagMatcher(loop, rewriter.shapes).match()) is None:
        return
    name = "SparseLengthsSum" if bag.weights is None else "SparseLengthsWeightedSum"
    if (dtype := rewriter.shapes[bag.table].dtype) not in WIDE_FLOATS:
        kind = dtype_name(dtype) if dtype else "of an unknown type"
        raise Decline(f"runtimes add up rows in float32 and float64, and its table is {kind}")
    if isinstance(bag.fence, np.ndarray) and np.any(np.diff(bag.fence, prepend=0) < 0):
        raise Decline("its offsets are negative or fall")
    require_opset(name, OLDEST_OPSET, loop, rewriter)
    sentence = (
        f"Replaced {loop.name}, which sums the rows of {bag.table.name} bag by bag, by one {name}. "
        "The offsets must not be negative or fall, which PyTorch demands too."
    )
    formula = "lengths[i] = offsets[i+1] − offsets[i]"
    nonempty = rewriter.shapes.assumed_nonempty(*filter(None, loop.inputs[:2]))
    with rewriter.rewrite(loop, sentence, formula=formula, nonempty=nonempty) as edit:
        operands = _operands(bag, edit, rewriter, rewriter.opset(loop))
        edit.replace(bag.result, call(rewriter, edit, name, operands).outputs[0])


def _operands(bag: Bag, edit: Edit, rewriter: Rewriter, opset: int) -> list[ir.Value]:
    fence = edit.constant(bag.fence, "offsets") if isinstance(bag.fence, np.ndarray) else bag.fence
    if rewriter.shapes[fence].dtype is not ir.DataType.INT64:
        fence = edit.op("Cast", fence, to=ir.DataType.INT64)
    at = {number: edit.constant(np.array([number], np.int64), "at") for number in (0, 1, -1, _END)}
    # The Loop's Slice stops at the last index, whatever the offsets say.
    count = edit.op("Shape", bag.indices)
    if opset >= 12:
        clamped = edit.op("Min", fence, count)
    else:
        clamped = edit.op("Where", edit.op("Less", fence, count), fence, count)
    ends, begins = (
        edit.op("Slice", clamped, at[1], at[_END]),
        edit.op("Slice", clamped, at[0], at[-1]),
    )
    first, last = edit.op("Slice", fence, at[0], at[1]), edit.op("Slice", fence, at[-1], at[_END])
    lists = [value for value in (bag.weights, bag.indices) if value is not None]
    in_bags = [edit.op("Slice", value, first, last) for value in lists]
    return [bag.table, *in_bags, edit.op("Sub", ends, begins)]
