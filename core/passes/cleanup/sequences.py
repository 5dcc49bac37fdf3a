"""Sequences whose items are known before a run."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...ops import is_kind
from ...rewrite import Decline, Rewriter, register
from ...rewrite.matching import attribute, operand, producer
from ...support.text import listing
from ..common.sizes import SizeAwarePass, assumed, integers, split

# A Split names each of its outputs, so a long one would grow the file.
_MOST_PARTS = 64


@register
@dataclass(frozen=True)
class UnpackSequences(SizeAwarePass):
    """Replaces sequences of known items by plain tensors.

    A Python list in the source code is exported as a sequence, which few backends support. Taking
    a fixed item of a list that was just built is that item, and joining the list is a Concat. A
    SplitToSequence from which only fixed items are taken is a Split.
    """

    name = "unpack-sequences"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(take_item, "SequenceAt")
        rewriter.apply(count_items, "SequenceLength")
        rewriter.apply(concat_items, "ConcatFromSequence")
        rewriter.apply(split_to_tensors, "SplitToSequence")


def _position(node: ir.Node, index: int, length: int, rewriter: Rewriter) -> int | None:
    """A constant position, counted from the front."""
    written = integers(node, index, "position", rewriter)
    if written is None or len(written) != 1 or written[0] < -length:
        return None
    return written[0] + length if written[0] < 0 else written[0]


def _items(sequence: ir.Value | None, rewriter: Rewriter) -> list[ir.Value | None] | None:
    insertions = []
    while (insertion := producer(sequence, "SequenceInsert")) is not None:
        insertions.append(insertion)
        sequence = insertion.inputs[0]
    if (start := producer(sequence, "SequenceConstruct", "SequenceEmpty")) is None:
        return None
    items = list(start.inputs)
    for insertion in reversed(insertions):
        is_appended = operand(insertion, 2) is None
        position = len(items) if is_appended else _position(insertion, 2, len(items), rewriter)
        if position is None or position > len(items):
            return None
        items.insert(position, insertion.inputs[1])
    return items


def take_item(node: ir.Node, rewriter: Rewriter) -> None:
    items = _items(node.inputs[0], rewriter) or []
    position = _position(node, 1, len(items), rewriter)
    if position is None or position >= len(items) or (item := items[position]) is None:
        return
    sentence = f"Removed {node.name}: item {position} of its sequence is '{item.name}'."
    with rewriter.rewrite(node, sentence) as edit:
        edit.replace(node.outputs[0], item)


def count_items(node: ir.Node, rewriter: Rewriter) -> None:
    if (items := _items(node.inputs[0], rewriter)) is None:
        return
    with rewriter.rewrite(node, f"{node.name} always gives {len(items)}.") as edit:
        edit.replace(node.outputs[0], edit.constant(np.int64(len(items))))


def concat_items(node: ir.Node, rewriter: Rewriter) -> None:
    if not (items := _items(node.inputs[0], rewriter)):
        return
    if attribute(node, "new_axis"):
        raise Decline("stacking its items would take an Unsqueeze for each")
    axis = attribute(node, "axis")
    with rewriter.rewrite(node, f"{node.name} joins known items, so it is now a Concat.") as edit:
        edit.replace(node.outputs[0], edit.op("Concat", *items, axis=axis))


def split_to_tensors(node: ir.Node, rewriter: Rewriter) -> None:
    data, sequence, axis = node.inputs[0], node.outputs[0], attribute(node, "axis", 0)
    readers = sorted(sequence.consumers(), key=lambda reader: str(reader.name))
    if not readers or (lengths := _lengths(node, axis, rewriter)) is None:
        return
    taken = {}
    for reader in readers:
        is_taking = is_kind(reader, "SequenceAt")
        position = _position(reader, 1, len(lengths), rewriter) if is_taking else None
        if position is None or position >= len(lengths) or sequence.is_graph_output():
            raise Decline(f"{reader.name} or a graph output needs it as a sequence")
        taken[reader] = position
    drops_axis = not attribute(node, "keepdims", 1)
    if drops_axis and operand(node, 1) is not None:
        raise Decline("runtimes differ on whether keepdims=0 counts when the lengths are given")
    names = listing([str(reader.name) for reader in readers])
    sentence = f"{names} take fixed parts of {node.name}, so no sequence is needed."
    with rewriter.rewrite(node, sentence, nonempty=assumed(rewriter, data)) as edit:
        parts = () if drops_axis else split(edit, data, axis, lengths, rewriter.opset(node))
        for reader, position in taken.items():
            if drops_axis:
                part = edit.op("Gather", data, edit.constant(np.int64(position)), axis=axis)
            else:
                part = parts[position]
            edit.replace(reader.outputs[0], part)


def _lengths(node: ir.Node, axis: int, rewriter: Rewriter) -> tuple[int, ...] | None:
    """The lengths of a SplitToSequence's parts."""
    written = integers(node, 1, "split", rewriter, default=[1])
    if written is None or rewriter.shapes[operand(node, 1)].rank == 1:
        return written
    sizes = rewriter.shapes[node.inputs[0]].sizes or ()
    size = sizes[axis].as_int() if -len(sizes) <= axis < len(sizes) else None
    if not size or written[0] < 1 or size > written[0] * _MOST_PARTS:
        return None
    return tuple(min(written[0], size - start) for start in range(0, size, written[0]))
