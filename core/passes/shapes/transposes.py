"""Transposes that follow one another."""

from dataclasses import dataclass

import onnx_ir as ir

from ...model import constant_tensor
from ...ops import Trait, is_random
from ...rewrite import Edit, Pass, Rewriter, register
from ...rewrite.matching import attribute, is_only_read_by, producer
from ..common.sizes import show

_LARGEST_REGION = 16


@register
@dataclass(frozen=True)
class MergeTransposes(Pass):
    """Merges two Transposes into one, or into none when the second undoes the first.

    Elementwise operators between them, such as Relu or a product with a scalar, are no obstacle:
    they give the same elements in whichever order the axes are.
    """

    name = "merge-transposes"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(merge_transposes, "Transpose")
        rewriter.apply(merge_across_elementwise, "Transpose")


def permutation(transpose: ir.Node, rewriter: Rewriter) -> list[int] | None:
    """None if it is invalid, or reverses an unknown number of axes."""
    if (perm := attribute(transpose, "perm")) is not None:
        return list(perm) if sorted(perm) == list(range(len(perm))) else None
    rank = rewriter.shapes[transpose.inputs[0]].rank
    return None if rank is None else list(reversed(range(rank)))


def _composed(first: ir.Node, second: ir.Node, rewriter: Rewriter) -> list[int] | None:
    inner, outer = permutation(first, rewriter), permutation(second, rewriter)
    if inner is None or outer is None or len(inner) != len(outer):
        return None
    return [inner[axis] for axis in outer]


def _transposed(edit: Edit, value: ir.Value | None, perm: list[int]) -> ir.Value:
    assert value is not None
    return value if perm == sorted(perm) else edit.op("Transpose", value, perm=perm)


def _outcome(perm: list[int]) -> str:
    return "cancel" if perm == sorted(perm) else f"are one Transpose by {show(perm)}"


def merge_transposes(node: ir.Node, rewriter: Rewriter) -> None:
    first = producer(node.inputs[0], "Transpose")
    if first is None or (perm := _composed(first, node, rewriter)) is None:
        return
    sentence = f"{first.name} and {node.name} {_outcome(perm)}."
    with rewriter.rewrite(node, sentence, formula="perm[i] = first[second[i]]") as edit:
        edit.replace(node.outputs[0], _transposed(edit, first.inputs[0], perm))


def merge_across_elementwise(node: ir.Node, rewriter: Rewriter) -> None:
    region: dict[ir.Node, None] = {}
    entries: dict[ir.Node, None] = {}
    if not _collect(node.inputs[0], region, entries) or not region or not entries:
        return
    perm, *others = (_composed(entry, node, rewriter) for entry in entries)
    if perm is None or any(other != perm for other in others):
        return
    inside = [*region, node]
    if not all(is_only_read_by(inner.outputs[0], *inside) for inner in region):
        return
    first = next(iter(entries))
    if perm != sorted(perm) and not is_only_read_by(first.outputs[0], *region):
        return  # as many Transposes would be left as there are now
    sentence = f"{first.name} and {node.name} {_outcome(perm)}: all between them is elementwise."
    with rewriter.rewrite(node, sentence) as edit:
        moved: dict[ir.Value | None, ir.Value | None] = {e.outputs[0]: e.inputs[0] for e in entries}
        for inner in region:
            inputs = [moved.get(value, value) for value in inner.inputs]
            copy = edit.node(inner.op_type, inputs, inner.attributes, domain=inner.domain)
            moved[inner.outputs[0]] = copy.outputs[0]
        edit.replace(node.outputs[0], _transposed(edit, moved[node.inputs[0]], perm))


def _collect(
    value: ir.Value | None,
    region: dict[ir.Node, None],
    entries: dict[ir.Node, None],
    depth: int = 0,
) -> bool:
    """Whether a value comes from Transposes and scalars alone, by elementwise nodes."""
    if value is None:
        return True
    if (tensor := constant_tensor(value)) is not None:
        return tensor.shape.numpy() in ((), (1,))
    if (transpose := producer(value, "Transpose")) is not None:
        entries[transpose] = None
        return bool(attribute(transpose, "perm"))  # so it has an axis, to which (1,) broadcasts
    maker = producer(value, Trait.ELEMENTWISE)
    if maker is None or is_random(maker) or depth + len(region) > _LARGEST_REGION:
        return False
    if maker in region:
        return True
    if not all(_collect(source, region, entries, depth + 1) for source in maker.inputs):
        return False
    region[maker] = None
    return True
