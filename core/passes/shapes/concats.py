"""Concats of Concats, of empty tensors, and of what a Split has just cut."""

from dataclasses import dataclass

import onnx_ir as ir

from ...model.links import uses_of
from ...rewrite import Edit, Rewriter, register
from ...rewrite.matching import attribute, is_only_read_by, producer
from ...support.text import listing
from ..common.sizes import SizeAwarePass, assumed


@register
@dataclass(frozen=True)
class MergeConcats(SizeAwarePass):
    """Merges nested Concats on one axis, and drops the inputs that add nothing.

    An input adds nothing when it is empty at every size. A key/value cache, which is only sometimes
    empty, stays. The parts of a Split, joined again in their order, are the tensor that was split.
    """

    name = "merge-concats"

    def run(self, rewriter: Rewriter) -> None:
        # From last to first, so that a long chain goes in one rewrite.
        rewriter.apply_at(flatten_concat, reversed(rewriter.nodes("Concat")))
        rewriter.apply(drop_empty_inputs, "Concat")
        rewriter.apply(rejoin_split, "Concat")


def _axis(node: ir.Node, rewriter: Rewriter) -> int:
    """Counted from the front where the rank is known."""
    axis: int = attribute(node, "axis", 1 if node.op_type == "Concat" else 0)
    rank = rewriter.shapes[node.outputs[0]].rank
    return axis % rank if rank else axis


def _rebuild(edit: Edit, node: ir.Node, inputs: list[ir.Value | None]) -> None:
    only = inputs[0] if len(inputs) == 1 else None
    joined = edit.op("Concat", *inputs, **node.attributes) if only is None else only
    edit.replace(node.outputs[0], joined)


def flatten_concat(node: ir.Node, rewriter: Rewriter) -> None:
    inputs: list[ir.Value | None] = []
    merged, pending = [], list(reversed(node.inputs))
    while pending:
        value = pending.pop()
        inner = producer(value, "Concat")
        if inner is not None and _can_absorb(node, inner, rewriter):
            pending += reversed(inner.inputs)
            merged.append(str(inner.name))
        else:
            inputs.append(value)
    if not merged:
        return
    sentence = f"Merged {listing(merged)} into {node.name}: they join along the same axis."
    with rewriter.rewrite(node, sentence) as edit:
        _rebuild(edit, node, inputs)


def _can_absorb(node: ir.Node, inner: ir.Node, rewriter: Rewriter) -> bool:
    # Read twice, its inputs would be listed twice, and a chain of such Concats doubles each time.
    joined = inner.outputs[0]
    if len(uses_of(joined)) > 1 or not is_only_read_by(joined, *joined.consumers()):
        return False
    return _axis(inner, rewriter) == _axis(node, rewriter)


def drop_empty_inputs(node: ir.Node, rewriter: Rewriter) -> None:
    if not (rank := rewriter.shapes[node.outputs[0]].rank):
        return
    axis = _axis(node, rewriter)
    shapes = {value: rewriter.shapes[value].sizes or () for value in node.inputs}
    empty = {value for value, sizes in shapes.items() if len(sizes) == rank and sizes[axis] == 0}
    kept = [value for value in node.inputs if value not in empty]
    if not empty or not kept:
        return
    sentence = f"{node.name} no longer takes the inputs that are always empty along its axis."
    with rewriter.rewrite(node, sentence, nonempty=assumed(rewriter, *empty)) as edit:
        _rebuild(edit, node, kept)


def rejoin_split(node: ir.Node, rewriter: Rewriter) -> None:
    inputs = list(node.inputs)
    for start, value in enumerate(inputs):
        cut = producer(value, "Split")
        if cut is None or _axis(cut, rewriter) != _axis(node, rewriter):
            continue
        end = start + len(cut.outputs)
        if inputs[start:end] == list(cut.outputs):
            sentence = f"{node.name} joins again what {cut.name} has cut, so it reads the whole."
            with rewriter.rewrite(node, sentence) as edit:
                _rebuild(edit, node, [*inputs[:start], cut.inputs[0], *inputs[end:]])
            return
