"""Slices that follow one another, or stand side by side."""

from dataclasses import dataclass
from typing import NamedTuple

import onnx_ir as ir

from ...text import listing
from ..edit import Edit
from ..log import Decline
from ..matching import producer
from ..registry import register
from ..rewriter import Rewriter
from .sizes import INT64_MAX, SizeAwarePass, assumed, int64s, integers, split


@register
@dataclass(frozen=True)
class MergeSlices(SizeAwarePass):
    """Merges a Slice of a Slice into one, and Slices that cut a tensor into parts into a Split.

    One Slice can cut several axes, so x[1:][:, :5] is x[1:, :5]. On one axis the second counts
    from where the first starts: x[2:][1:4] is x[3:6]. And x[:, :64] with x[:, 64:] is one Split.
    """

    name = "merge-slices"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(merge_slices, "Slice")
        rewriter.apply(slices_to_split, "Slice")


class Cut(NamedTuple):
    start: int
    end: int
    step: int


def _cuts(node: ir.Node, rewriter: Rewriter) -> dict[int, Cut] | None:
    """What a Slice with constant operands does to each axis."""
    starts, ends = integers(node, 1, "starts", rewriter), integers(node, 2, "ends", rewriter)
    if starts is None or ends is None:
        return None
    axes = integers(node, 3, "axes", rewriter, default=range(len(starts)))
    steps = integers(node, 4, "steps", rewriter, default=[1] * len(starts))
    if axes is None or steps is None or not len(starts) == len(ends) == len(axes) == len(steps):
        return None
    rank = rewriter.shapes[node.inputs[0]].rank
    if not all(-rank <= axis < rank if rank else axis >= 0 for axis in axes):
        return None
    places = [axis % rank if rank else axis for axis in axes]
    return dict(zip(places, map(Cut, starts, ends, steps), strict=True))


def merge_slices(node: ir.Node, rewriter: Rewriter) -> None:
    first = producer(node.inputs[0], "Slice")
    if first is None or (cuts := _merged_cuts(first, node, rewriter)) is None:
        return
    # The first goes only when all its readers can do without it.
    if not all(_merged_cuts(first, other, rewriter) for other in first.outputs[0].consumers()):
        raise Decline(f"{first.name} has other readers, so it would stay")
    if first.outputs[0].is_graph_output():
        raise Decline(f"the output of {first.name} is also a graph output")
    with rewriter.rewrite(node, f"Merged {first.name} and {node.name} into one Slice.") as edit:
        edit.replace(node.outputs[0], _slice(edit, first.inputs[0], cuts, rewriter.opset(node)))


def _merged_cuts(first: ir.Node, second: ir.Node, rewriter: Rewriter) -> dict[int, Cut] | None:
    if second.domain or second.op_type != "Slice" or second.inputs[0] is not first.outputs[0]:
        return None
    cuts, later = _cuts(first, rewriter), _cuts(second, rewriter)
    if cuts is None or later is None:
        return None
    for axis, cut in later.items():
        merged = _cut_of_cut(cuts[axis], cut) if axis in cuts else cut
        if merged is None:
            return None
        cuts[axis] = merged
    return cuts


def _cut_of_cut(first: Cut, second: Cut) -> Cut | None:
    """Only for limits that count from the front: where the others land depends on the size."""
    if min(*first, *second) < 0 or first.step != 1:
        return None
    start = min(first.start + second.start, INT64_MAX)
    return Cut(start, min(first.start + second.end, first.end), second.step)


def _slice(edit: Edit, data: ir.Value | None, cuts: dict[int, Cut], opset: int) -> ir.Value:
    axes = sorted(cuts)
    starts, ends, steps = ([cuts[axis][part] for axis in axes] for part in range(3))
    if opset < 10:
        return edit.op("Slice", data, starts=starts, ends=ends, axes=axes)
    operands = {"starts": starts, "ends": ends, "axes": axes, "steps": steps}
    return edit.op("Slice", data, *(int64s(edit, v, name) for name, v in operands.items()))


def slices_to_split(node: ir.Node, rewriter: Rewriter) -> None:
    data = node.inputs[0]
    if data is None or (own := _part(node, rewriter)) is None:
        return
    siblings = [n for n in data.consumers() if n.op_type == "Slice" and n.graph is node.graph]
    if len(siblings) < 2:
        return
    axis, size = own[0], (rewriter.shapes[data].sizes or ())[own[0]].offset
    parts: dict[int, tuple[int, ir.Node]] = {}
    for sibling in sorted(siblings, key=lambda n: (n is not node, str(n.name))):
        part = None if sibling.domain or sibling.inputs[0] is not data else _part(sibling, rewriter)
        if part is not None and part[0] == axis:
            parts.setdefault(part[1].start, (len(part[1]), sibling))
    lengths: list[int] = []
    slices = []
    while sum(lengths) in parts:
        length, sibling = parts[sum(lengths)]
        lengths.append(length)
        slices.append(sibling)
    if sum(lengths) != size or len(slices) < 2 or node is not _earliest(slices):
        return
    names = listing([str(sibling.name) for sibling in slices])
    sentence = f"{names} cut axis {axis} of '{data.name}' into parts, which one Split does."
    with rewriter.rewrite(node, sentence, nonempty=assumed(rewriter, data)) as edit:
        pieces = split(edit, data, axis, lengths, rewriter.opset(node))
        for sibling, piece in zip(slices, pieces, strict=True):
            edit.replace(sibling.outputs[0], piece)


def _part(node: ir.Node, rewriter: Rewriter) -> tuple[int, range] | None:
    """The axis and the elements, if a Slice takes one stretch of one axis of fixed size."""
    cuts, sizes = _cuts(node, rewriter), rewriter.shapes[node.inputs[0]].sizes
    if cuts is None or len(cuts) != 1 or not sizes:
        return None
    ((axis, cut),) = cuts.items()
    taken = range(sizes[axis].as_int() or 0)[cut.start : cut.end]
    return (axis, taken) if cut.step == 1 and taken else None


def _earliest(nodes: list[ir.Node]) -> ir.Node:
    wanted = set(nodes)
    return next(node for node in nodes[0].graph or () if node in wanted)
