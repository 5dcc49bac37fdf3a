"""Recognising Attention."""

from dataclasses import dataclass
from typing import NamedTuple

import onnx_ir as ir

from ...rewrite.edit import Edit
from ...rewrite.log import Decline
from ...rewrite.matching import attribute, consumer, is_only_read_by, producer, require_inner
from ...rewrite.registry import register
from ...rewrite.rewriter import Rewriter
from ...shapes.inference.info import Sizes, as_ints
from ...symbolic.algebra import broadcast_of
from ..common.fusing import (
    require_opset,
    require_single_or_half,
    scalar,
)
from ..common.sizes import SizeAwarePass, int64s, needed_nonempty
from .affine import SCALINGS, uniform_before
from .attention_heads import (
    SWAP_HEADS,
    absorb_cache,
    absorb_head_split,
    joins_heads,
    perm_of,
    share_key_heads,
)
from .attention_masks import Mask, additive_mask, require_harmless_in_half, scores_and_masks

_SWAP_LAST = (0, 1, 3, 2)


@register
@dataclass(frozen=True)
class FuseAttention(SizeAwarePass):
    """Recognises scaled dot-product attention.

    Two MatMuls around a Softmax, with a scale and a mask on the scores, are one Attention from
    opset 23. It also absorbs the nodes that split the heads and join them, that repeat key heads
    for several query heads, and that append new keys and values to a decoder's cache.
    A row that is wholly masked keeps its result, even where that is NaN. In float16 such a row
    depends on how the sum rounds, so the mask must be known to leave each row a visible key, or to
    hide with minus infinity.
    """

    name = "fuse-attention"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(recognise_attention, "MatMul")
        for rule in (share_key_heads, absorb_cache, absorb_head_split):
            rewriter.apply(rule, "Attention")


@dataclass(frozen=True)
class _Attention:
    query: ir.Value
    transposed_key: ir.Value
    value: ir.Value
    mask: Mask | None
    scale: float
    inner: tuple[ir.Node, ...]
    zeroes_nan: bool


class _Packed(NamedTuple):
    """Query, key and value with their heads side by side, and the heads' joined result."""

    inputs: list[ir.Value | None]
    result: ir.Value
    split: tuple[int, ...] | None  # the Reshape target, where `result` has an axis for the heads


def recognise_attention(node: ir.Node, rewriter: Rewriter) -> None:
    if (found := _match(node, rewriter)) is None:
        return
    shapes = rewriter.shapes
    operands = [found.query, found.transposed_key, found.value]
    q, k, v = (shapes[value].sizes or () for value in operands)
    if not len(q) == len(k) == len(v) == 4:
        return
    require_inner(*found.inner, node)
    require_single_or_half("Attention", shapes[found.query].dtype)
    if k[:2] != v[:2] or k[0] != q[0] or k[1] not in (q[1], 1):
        raise Decline("its query, key and value may differ in batch size or in their heads")
    if not 1e-30 < found.scale < 1e30:
        raise Decline(f"Attention takes the root of its scale, which is {found.scale:g}")
    scores = (*q[:3], k[3])
    if (nonempty := needed_nonempty((*scores, q[3], v[3]), rewriter)) is None:
        raise Decline("one of its sizes may be 0, which runtimes refuse for Attention")
    if found.mask is not None:
        _require_mask_within(found.mask.value, scores, k[3] == v[2], rewriter)
        if shapes[found.query].dtype is ir.DataType.FLOAT16:
            require_harmless_in_half(found.mask)
        operands.append(found.mask.value)
    require_opset("Attention", 23, node, rewriter)
    packed = _packed_heads(found, node, rewriter) if k[1] == q[1] else None
    result = packed.result if packed else node.outputs[0]
    sentence = (
        f"Fused the nodes around {node.name} into Attention: they weigh the values by a softmax "
        f"of query·key{', head by head' if packed else ''}."
    )
    formula = f"y = softmax({found.scale:.4g}·Q·Kᵀ{' + mask' if found.mask else ''})·V"
    nonempty |= shapes.assumed_nonempty(*operands, result)
    with rewriter.rewrite(node, sentence, formula=formula, nonempty=nonempty) as edit:
        heads = q[1].as_int() if packed else None
        inputs = packed.inputs if packed else [found.query, _key(found, edit), found.value]
        if found.mask is not None:
            inputs.append(_full_mask(found, scores, edit, rewriter))
        attributes = {"scale": found.scale, "q_num_heads": heads, "kv_num_heads": heads}
        fused = edit.node("Attention", inputs, attributes).outputs[0]
        if packed and packed.split:
            fused = edit.op("Reshape", fused, int64s(edit, packed.split, "heads"))
        edit.replace(result, fused)


def _match(node: ir.Node, rewriter: Rewriter) -> _Attention | None:
    weights, guard = _without_nan_guard(node.inputs[0])
    softmax, value = producer(weights, "Softmax"), node.inputs[1]
    default_axis = 1 if rewriter.opset(node) < 13 else -1
    if softmax is None or value is None or attribute(softmax, "axis", default_axis) not in (-1, 3):
        return None
    masking = producer(softmax.inputs[0], "Add", "Where")
    for scores, mask in scores_and_masks(masking) if masking else [(softmax.inputs[0], None)]:
        inner = [*guard, softmax, *filter(None, [masking])]
        product, scale = _unscaled(scores, inner)
        if (matmul := producer(product, "MatMul")) is not None:
            (query, a), (key, b) = (_unscaled(operand, inner) for operand in matmul.inputs)
            return _Attention(query, key, value, mask, scale * a * b, (*inner, matmul), bool(guard))
    return None


def _without_nan_guard(value: ir.Value | None) -> tuple[ir.Value | None, list[ir.Node]]:
    """Where(IsNaN(p), 0, p) zeroes a row that is wholly masked, as Attention does."""
    choice = producer(value, "Where")
    test = producer(choice.inputs[0], "IsNaN") if choice else None
    if choice and test and test.inputs[0] is choice.inputs[2] and scalar(choice.inputs[1]) == 0:
        return test.inputs[0], [choice, test]
    return value, []


def _unscaled(value: ir.Value | None, nodes: list[ir.Node]) -> tuple[ir.Value, float]:
    """The value before its scalings, which join `nodes`, and their product."""
    assert value is not None
    scale = 1.0
    while (step := uniform_before(value, SCALINGS)) and len(step.shape) < 5:
        if not is_only_read_by(value, value.consumers()[0]):
            break
        nodes.append(step.node)
        value, scale = step.source, scale * step.scale.item()
    return value, scale


def _require_mask_within(
    mask: ir.Value, scores: Sizes, has_value_per_key: bool, rewriter: Rewriter
) -> None:
    sizes = rewriter.shapes[mask].sizes
    if sizes is None or len(sizes) > 4:
        raise Decline("its mask may have more axes than its scores")
    # A mask that widened the scores would leave the second product without values for them.
    for size, limit in [*zip(sizes[::-1], scores[::-1], strict=False)][has_value_per_key:]:
        if size.as_int() != 1 and broadcast_of(size, limit) != limit:
            raise Decline(f"its mask's size {size} may be above the scores' {limit}")


def _key(found: _Attention, edit: Edit) -> ir.Value | None:
    flip = producer(found.transposed_key, "Transpose")
    if flip is None or not (perm := perm_of(flip)):
        return edit.op("Transpose", found.transposed_key, perm=_SWAP_LAST)
    if perm == _SWAP_LAST:
        return flip.inputs[0]
    return edit.op("Transpose", flip.inputs[0], perm=[perm[axis] for axis in _SWAP_LAST])


def _packed_heads(found: _Attention, node: ir.Node, rewriter: Rewriter) -> _Packed | None:
    inputs = []
    operands = (found.query, found.transposed_key, found.value)
    for value, perm in zip(operands, (SWAP_HEADS, (0, 2, 3, 1), SWAP_HEADS), strict=True):
        swap = producer(value, "Transpose")
        split = producer(swap.inputs[0], "Reshape") if swap and perm_of(swap) == perm else None
        if split is None or not joins_heads(split.inputs[0], split.outputs[0], rewriter.shapes):
            return None
        inputs.append(split.inputs[0])
    swap = consumer(node.outputs[0], "Transpose")
    if swap is None or perm_of(swap) != SWAP_HEADS:
        return None
    join = consumer(swap.outputs[0], "Reshape")
    if join and joins_heads(join.outputs[0], swap.outputs[0], rewriter.shapes):
        return _Packed(inputs, join.outputs[0], None)
    heads = as_ints((rewriter.shapes[swap.outputs[0]].sizes or ())[2:])
    return _Packed(inputs, swap.outputs[0], (0, 0, *heads)) if heads else None


def _full_mask(found: _Attention, scores: Sizes, edit: Edit, rewriter: Rewriter) -> ir.Value:
    """The mask as onnxruntime needs it, with both lengths in full."""
    dtype = rewriter.shapes[found.query].dtype
    assert found.mask is not None and dtype is not None
    mask = additive_mask(edit, found.mask, dtype, found.zeroes_nan, rewriter.shapes)
    if (rewriter.shapes[found.mask.value].sizes or ())[-2:] == scores[2:]:
        return mask
    rows = edit.op("Shape", found.query, start=2, end=3)
    columns = edit.op("Shape", found.transposed_key, start=3)
    return edit.op("Expand", mask, edit.op("Concat", rows, columns, axis=0))
