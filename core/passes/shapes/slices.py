"""Slices that follow one another, or stand side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import onnx_ir as ir

from ...model.links import readers_of
from ...ops import is_kind
from ...rewrite import Decline, Edit, Rewriter, register
from ...rewrite.edit import is_used
from ...rewrite.matching import producer
from ...support.text import listing
from ..common.sizes import INT64_MAX, SizeAwarePass, assumed, int64s, integers, split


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
        for earliest, parts in _tilings(rewriter):
            rewriter.apply_at(partial(slices_to_split, parts), [earliest], name="slices-to-split")


class Cut(NamedTuple):
    start: int
    end: int
    step: int


class Part(NamedTuple):
    """A Slice that takes one stretch of one axis of fixed size."""

    node: ir.Node
    axis: int
    taken: range


def cuts_of(node: ir.Node, rewriter: Rewriter) -> dict[int, Cut] | None:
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
    if not all(_merged_cuts(first, other, rewriter) for other in readers_of(first.outputs[0])):
        raise Decline(f"{first.name} has other readers, so it would stay")
    if first.outputs[0].is_graph_output():
        raise Decline(f"the output of {first.name} is also a graph output")
    with rewriter.rewrite(node, f"Merged {first.name} and {node.name} into one Slice.") as edit:
        edit.replace(node.outputs[0], _slice(edit, first.inputs[0], cuts, rewriter.opset(node)))


def _merged_cuts(first: ir.Node, second: ir.Node, rewriter: Rewriter) -> dict[int, Cut] | None:
    if not is_kind(second, "Slice") or second.inputs[0] is not first.outputs[0]:
        return None
    cuts, later = cuts_of(first, rewriter), cuts_of(second, rewriter)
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


def _tilings(rewriter: Rewriter) -> Iterator[tuple[ir.Node, list[Part]]]:
    """The sets of Slices that between them take a whole tensor, each with its earliest node."""
    siblings: dict[tuple[ir.Graph | None, ir.Value | None, int], dict[int, Part]] = {}

    def collect(node: ir.Node, rewriter: Rewriter) -> None:
        if (part := _part(node, rewriter)) is not None:
            by_start = siblings.setdefault((node.graph, node.inputs[0], part.axis), {})
            by_start.setdefault(part.taken.start, part)

    rewriter.apply(collect, "Slice", name="slices-to-split")
    for (_, data, axis), by_start in siblings.items():
        parts, reached = {}, 0
        while (part := by_start.get(reached)) is not None:
            parts[part.node], reached = part, part.taken.stop
        if len(parts) > 1 and reached == (rewriter.shapes[data].sizes or ())[axis]:
            earliest = next(part.node for part in by_start.values() if part.node in parts)
            yield earliest, list(parts.values())


def slices_to_split(parts: list[Part], earliest: ir.Node, rewriter: Rewriter) -> None:
    data, axis, lengths = earliest.inputs[0], parts[0].axis, [len(part.taken) for part in parts]
    names = listing([str(part.node.name) for part in parts])
    sentence = f"{names} cut axis {axis} of one tensor into parts, which one Split does."
    with rewriter.rewrite(earliest, sentence, nonempty=assumed(rewriter, data)) as edit:
        pieces = split(edit, data, axis, lengths, rewriter.opset(earliest))
        for part, piece in zip(parts, pieces, strict=True):
            edit.replace(part.node.outputs[0], piece)


def _part(node: ir.Node, rewriter: Rewriter) -> Part | None:
    cuts, sizes = cuts_of(node, rewriter), rewriter.shapes[node.inputs[0]].sizes
    if cuts is None or len(cuts) != 1 or not sizes or not is_used(node.outputs[0]):
        return None
    ((axis, cut),) = cuts.items()
    taken = range(sizes[axis].as_int() or 0)[cut.start : cut.end]
    return Part(node, axis, taken) if cut.step == 1 and taken else None
