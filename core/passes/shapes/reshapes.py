"""Chains of operators that change a tensor's shape and keep the order of its elements."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ...model import constant_tensor
from ...model.links import readers_of
from ...ops import Trait, is_kind
from ...rewrite import Decline, Rewriter, register
from ...rewrite.matching import attribute, is_only_read_by, operand, producer
from ...shapes import Expr
from ...support.text import listing
from ..common.sizes import (
    SizeAwarePass,
    assumed,
    int64s,
    integers,
    needed_nonempty,
    op_with_axes,
    same_shape,
)
from .shape_operands import reshape_target
from .transposes import permutation

_RESHAPING = (Trait.RESHAPES, "Transpose")  # which may move only axes of length 1
_LONGEST_CHAIN = 8


@register
@dataclass(frozen=True)
class MergeReshapes(SizeAwarePass):
    """Merges a chain of Reshape, Flatten, Squeeze and Unsqueeze into one operator, or none.

    These move no element, and neither does a Transpose that only moves axes of size 1. So only
    the first shape and the last one matter. Where they are equal, the whole chain goes.

    A 0 in a Reshape's target copies a size from its input, so the target is worked out again for
    the new input. A Gather or a reduction can keep an axis by itself, without an Unsqueeze.
    """

    name = "merge-reshapes"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(merge_reshapes, *_RESHAPING)
        rewriter.apply(index_keeping_axis, "Unsqueeze")
        rewriter.apply(reduce_to_final_shape, "Squeeze", "Unsqueeze")


def merge_reshapes(node: ir.Node, rewriter: Rewriter) -> None:
    chain = _chain_to(node, rewriter)
    # Longest first: the more of the chain a rewrite spans, the more nodes go.
    spans = [chain[start:] for start in range(len(chain) - 1)]
    if not spans or any(_cancel(span, rewriter) for span in spans):
        return
    inner = chain[-2].outputs[0]
    # Reading past a node pays only if in the end all its readers do.
    if inner.is_graph_output() or not all(_keeps_order(n, rewriter) for n in readers_of(inner)):
        return
    for merge in (_as_squeeze, _as_constant_reshape, _with_own_target):
        if any(merge(span, rewriter) for span in spans):
            return
    raise Decline(f"no single operator does the same as {chain[-2].name} and it at every size")


def _chain_to(last: ir.Node, rewriter: Rewriter) -> list[ir.Node]:
    chain: list[ir.Node] = []
    node: ir.Node | None = last
    while node is not None and len(chain) < _LONGEST_CHAIN and _keeps_order(node, rewriter):
        chain.insert(0, node)
        node = producer(node.inputs[0], *_RESHAPING)
    return chain


def _keeps_order(node: ir.Node, rewriter: Rewriter) -> bool:
    if not is_kind(node, "Transpose"):
        return is_kind(node, Trait.RESHAPES)
    sizes, perm = rewriter.shapes[node.inputs[0]].sizes, permutation(node, rewriter)
    if sizes is None or perm is None or len(perm) != len(sizes):
        return False
    moved = [axis for axis in perm if sizes[axis] != 1]
    return moved == sorted(moved)


def _names(span: Sequence[ir.Node]) -> str:
    return listing([str(node.name) for node in span])


def _cancel(span: Sequence[ir.Node], rewriter: Rewriter) -> bool:
    source, result = span[0].inputs[0], span[-1].outputs[0]
    if source is None or not same_shape(source, result, rewriter):
        return False
    sentence = f"{_names(span)} end at the shape that they start from, so they cancel."
    with rewriter.rewrite(span[-1], sentence, nonempty=assumed(rewriter, result)) as edit:
        edit.replace(result, source)
    return True


def _as_squeeze(span: Sequence[ir.Node], rewriter: Rewriter) -> bool:
    source, result = span[0].inputs[0], span[-1].outputs[0]
    before, after = rewriter.shapes[source].sizes, rewriter.shapes[result].sizes
    if before is None or after is None:
        return False
    op_type, verb = ("Unsqueeze", "add") if len(after) > len(before) else ("Squeeze", "drop")
    axes = _extra_unit_axes(*sorted((before, after), key=len))
    if not axes:
        return False
    sentence = (
        f"Merged {_names(span)} into one {op_type}: together they only {verb} axes of size 1."
    )
    with rewriter.rewrite(span[-1], sentence, nonempty=assumed(rewriter, result)) as edit:
        edit.replace(result, op_with_axes(edit, op_type, source, axes, rewriter.opset(span[-1])))
    return True


def _extra_unit_axes(short: Sequence[Expr], long: Sequence[Expr]) -> list[int] | None:
    """The axes of size 1 without which `long` is `short`."""
    rest, axes = list(short), []
    for axis, size in enumerate(long):
        if rest and rest[0] == size:
            del rest[0]
        elif size == 1:
            axes.append(axis)
        else:
            return None
    return None if rest else axes


def _as_constant_reshape(span: Sequence[ir.Node], rewriter: Rewriter) -> bool:
    source, result = span[0].inputs[0], span[-1].outputs[0]
    after = rewriter.shapes[result].sizes
    if after is None or rewriter.opset(span[-1]) < 5:
        return False
    target = reshape_target(rewriter.shapes[source].sizes, after, rewriter)
    if target is None or target.nonempty is None:
        return False
    sentence = f"Merged {_names(span)} into one Reshape: only the last shape matters."
    nonempty = target.nonempty | assumed(rewriter, result)
    with rewriter.rewrite(span[-1], sentence, nonempty=nonempty) as edit:
        edit.replace(result, edit.op("Reshape", source, int64s(edit, target.values, "shape")))
    return True


def _with_own_target(span: Sequence[ir.Node], rewriter: Rewriter) -> bool:
    last, source = span[-1], span[0].inputs[0]
    if last.op_type != "Reshape" or operand(last, 1) is None:
        return False
    nonempty = _needs_to_copy_alike(last, source, rewriter)
    if nonempty is None:
        return False
    sentence = f"{last.name} now reads past {_names(span[:-1])}: only the last shape matters."
    nonempty |= assumed(rewriter, *last.inputs)
    with rewriter.rewrite(last, sentence, nonempty=nonempty) as edit:
        edit.set_input(last, 0, source)
    return True


def _needs_to_copy_alike(
    reshape: ir.Node, source: ir.Value | None, rewriter: Rewriter
) -> frozenset[str] | None:
    """What must be at least 1 so that no 0 in the target copies another size from `source`."""
    if attribute(reshape, "allowzero"):
        return frozenset()
    target = rewriter.shapes[reshape.inputs[1]].elements
    if target is None:
        return None
    old, new = rewriter.shapes[reshape.inputs[0]].sizes or (), rewriter.shapes[source].sizes or ()
    alike = {axis for axis, pair in enumerate(zip(old, new, strict=False)) if pair[0] == pair[1]}
    at_risk = [size for axis, size in enumerate(target) if axis not in alike and size != -1]
    known = [size for size in at_risk if size is not None]
    return needed_nonempty(known, rewriter) if len(known) == len(at_risk) else None


def index_keeping_axis(node: ir.Node, rewriter: Rewriter) -> None:
    """Gather with one index drops an axis, which an Unsqueeze then puts back."""
    gather = producer(node.inputs[0], "Gather")
    if gather is None or (index := constant_tensor(gather.inputs[1])) is None:
        return
    picked, rank = gather.outputs[0], rewriter.shapes[gather.inputs[0]].rank
    if index.shape.numpy() != () or not rank or not is_only_read_by(picked, node):
        return
    axis, axes = attribute(gather, "axis", 0) % rank, integers(node, 1, "axes", rewriter)
    indices = integers(gather, 1, "indices", rewriter)
    if axes is None or indices is None or [added % rank for added in axes] != [axis]:
        return
    sentence = f"Merged {node.name} into {gather.name}: a list of one index keeps the axis."
    with rewriter.rewrite(node, sentence) as edit:
        kept = edit.op("Gather", gather.inputs[0], int64s(edit, indices, "indices"), axis=axis)
        edit.replace(node.outputs[0], kept)


def reduce_to_final_shape(node: ir.Node, rewriter: Rewriter) -> None:
    """A reduction can keep or drop its axes itself."""
    reduction = producer(node.inputs[0], Trait.REDUCES)
    if reduction is None or not is_only_read_by(reduction.outputs[0], node):
        return
    keep, rank = int(node.op_type == "Unsqueeze"), rewriter.shapes[reduction.inputs[0]].rank
    reduced, axes = integers(reduction, 1, "axes", rewriter), integers(node, 1, "axes", rewriter)
    if not rank or not reduced or not axes or attribute(reduction, "keepdims", 1) == keep:
        return
    if sorted(axis % rank for axis in reduced) != sorted(axis % rank for axis in axes):
        return
    sentence = f"Merged {node.name} into {reduction.name}, which now has keepdims={keep}."
    with rewriter.rewrite(node, sentence) as edit:
        attributes = {**reduction.attributes, "keepdims": keep}
        merged = edit.node(reduction.op_type, reduction.inputs, attributes)
        edit.replace(node.outputs[0], merged.outputs[0])
