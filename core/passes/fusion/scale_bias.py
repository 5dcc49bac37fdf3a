"""Merging constant scalings and shifts, with each other and into weights."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...model import constant_tensor
from ...ops import Trait, is_kind
from ...rewrite import Decline, Pass, Rewriter, register
from ...rewrite.matching import attribute, is_only_read_by, operand, producer, require_inner
from ..common.fusing import EPSILON, Array, narrowed
from .affine import SCALINGS, SHIFTS, Affine, affine_before, as_affine
from .gelu import match_gelu
from .layers import as_layer, require_cheap_copy
from .normalization import match_normalization

# These turn a change in the last digit into a jump, as when a size is computed in floats.
_JUMPS = (Trait.JUMPS, Trait.SIZED_BY_FLOATS, "Cast")
# A whole number that goes through these can still be whole at a jump.
_ON_THE_WAY = (Trait.MOVES, Trait.ASSEMBLES, Trait.KEEPS_WHOLE, *SCALINGS)
_FARTHEST_JUMP = 6
# How far a step may go beyond the merged one. Further, it is there to round or to saturate.
_MOST_DETOUR = 64
_MOST_HALF_DETOUR = 2  # 16 bits have neither digits nor range to spare


@register
@dataclass(frozen=True)
class FoldScales(Pass):
    """Merges constant scalings and shifts with each other, and into the weights beside them.

    Two Muls by constants are one Mul by their product, and two Adds one Add of their sum. A layer
    is linear, so a scaling of its input, or of a MatMul's result, can be done once to its weights.
    A pair stays where its order matters to rounding, as in (1 - p) + 1e-9. So does the last Mul
    of a Gelu or a normalization, which runtimes look for.
    """

    name = "fold-scales"
    needs_weights = True

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(merge_scalings, *SCALINGS)
        rewriter.apply(merge_shifts, *SHIFTS)
        rewriter.apply(fold_scale_after_matmul, *SCALINGS)
        rewriter.apply(fold_scale_before_layer, "Conv", "ConvTranspose", "Gemm", "MatMul")


def merge_scalings(node: ir.Node, rewriter: Rewriter) -> None:
    if (pair := _pair(node, SCALINGS)) is None:
        return
    first, second = pair
    with np.errstate(all="ignore"):
        scale = first.scale * second.scale
    detour = _most_detour(first.dtype) ** 2
    if np.any(np.abs(first.scale) > detour * np.maximum(np.abs(scale), 1)):
        raise Decline(f"it mostly undoes {first.node.name}, which may overflow in between")
    if np.any(np.abs(first.scale) * detour < np.minimum(np.abs(scale), 1)):
        raise Decline(f"it mostly undoes {first.node.name}, which may underflow in between")
    factor = narrowed(scale, first.dtype, "the product of the constants")
    sentence = f"Merged {first.node.name} and {node.name}: two constant scalings are one."
    with rewriter.rewrite(node, sentence, formula="(x·a)·b = x·(a·b)") as edit:
        edit.replace(node.outputs[0], edit.op("Mul", first.source, edit.constant(factor, "scale")))


def merge_shifts(node: ir.Node, rewriter: Rewriter) -> None:
    if (pair := _pair(node, SHIFTS)) is None:
        return
    first, second = pair
    if not (np.isfinite(first.shift).all() and np.isfinite(second.shift).all()):
        return
    a, b = first.shift * second.scale, second.shift
    total = narrowed(a + b, first.dtype, "the sum of the constants")
    if np.abs(a).max() > _most_detour(first.dtype) * float(np.abs(total).max()):
        raise Decline(f"it mostly undoes {first.node.name}, which rounds on the way")
    lost = np.abs(total.astype(np.float64) - a - b)
    if np.any(lost > np.abs(b) * EPSILON[first.dtype] ** 0.5):
        raise Decline(f"its constant would be lost in rounding that of {first.node.name}")
    sentence = f"Merged {first.node.name} and {node.name}: two constant shifts are one."
    negates = np.any(first.scale * second.scale < 0)
    with rewriter.rewrite(node, sentence, formula="(x + a) + b = x + (a + b)") as edit:
        shift, x = edit.constant(total, "shift"), first.source
        merged = edit.op("Sub", shift, x) if negates else edit.op("Add", x, shift)
        edit.replace(node.outputs[0], merged)


def _most_detour(dtype: ir.DataType) -> int:
    return _MOST_DETOUR if dtype.bitwidth > 16 else _MOST_HALF_DETOUR


def _pair(node: ir.Node, op_types: tuple[str, ...]) -> tuple[Affine, Affine] | None:
    """Two steps of one kind in a row, where one constant is as large as the merged one."""
    second = as_affine(node, op_types)
    first = affine_before(second.source, op_types) if second else None
    if first is None or second is None or not is_only_read_by(second.source, node):
        return None
    size = np.prod(np.broadcast_shapes(first.shape, second.shape))
    if not 0 < size <= max(np.prod(first.shape), np.prod(second.shape)):
        return None
    _require_loose(first)
    if jump := _jump_after(node):
        raise Decline(f"{jump} depends on how it rounds")
    for step in (first, second):
        if not step.is_uniform:
            require_cheap_copy(step.constant, f"the constant of {step.node.name}")
    return first, second


def _jump_after(node: ir.Node) -> str | None:
    """The id of the nearest node that would turn this one's last digit into a jump."""
    reached = {node}
    for _ in range(_FARTHEST_JUMP):
        readers = {reader for maker in reached for reader in maker.successors()}
        if jumps := [str(reader.name) for reader in readers if is_kind(reader, *_JUMPS)]:
            return min(jumps)
        reached = {reader for reader in readers if is_kind(reader, *_ON_THE_WAY)}
    return None


def fold_scale_after_matmul(node: ir.Node, rewriter: Rewriter) -> None:
    if (step := as_affine(node)) is None:
        return
    bias = affine_before(step.source, ("Add",))
    matmul = producer(bias.source if bias else step.source, "MatMul")
    if matmul is None or not _has_matrix_weight(matmul) or not is_only_read_by(step.source, node):
        return
    if bias is not None:
        require_inner(matmul, bias.node)
        require_cheap_copy(bias.constant, f"the constant of {bias.node.name}")
    layer = as_layer(matmul, rewriter)
    k = _along_last_axis(step, layer.channels, rewriter)
    weight, new_bias = layer.weight_for_outputs(k), None
    if bias is not None:
        if bias.shape[-1:] != (layer.channels,):
            raise Decline(f"the constant of {bias.node.name} is not one number for each column")
        new_bias = narrowed(bias.shift * k, step.dtype, "the new bias")
    sentence = f"Folded {node.name} into {matmul.name}: scaling a column of weights scales its sum."
    with rewriter.rewrite(node, sentence, formula="(x·W + b)·k = x·(W·k) + b·k") as edit:
        layer.update(edit, weight, None)
        if bias is not None and new_bias is not None:
            edit.set_constant(bias.node, bias.node.inputs.index(bias.constant), new_bias, "bias")
        edit.take_over(node.outputs[0], step.source)


def fold_scale_before_layer(node: ir.Node, rewriter: Rewriter) -> None:
    step = affine_before(node.inputs[0], SCALINGS)
    if step is None or not is_only_read_by(step.node.outputs[0], node):
        return
    if constant_tensor(operand(node, 1)) is None or attribute(node, "transA", 0):
        return
    if node.op_type == "MatMul" and not _has_matrix_weight(node):
        return
    _require_loose(step)
    layer = as_layer(node, rewriter)
    if node.op_type == "MatMul":
        k = _along_last_axis(step, layer.input_channels, rewriter)
    else:
        k = layer.per_channel(step.scale, layer.input_channels)
    _require_same_shape(step, -1 if node.op_type == "MatMul" else 1, rewriter)
    weight = layer.weight_for_inputs(k)
    sentence = (
        f"Folded {step.node.name} into {node.name}: each input channel meets only its own weights, "
        "so those can be scaled instead."
    )
    with rewriter.rewrite(node, sentence, formula="(x·k)·W = x·(k·W)") as edit:
        layer.update(edit, weight, None)
        edit.set_input(node, 0, step.source)


def _has_matrix_weight(matmul: ir.Node) -> bool:
    weight = constant_tensor(matmul.inputs[1])
    return weight is not None and len(weight.shape) == 2


def _along_last_axis(step: Affine, channels: int, rewriter: Rewriter) -> Array:
    if np.prod(step.shape[:-1]) != 1 or np.prod(step.shape) not in (1, channels):
        raise Decline(f"the constant of {step.node.name} is not one number for each column")
    if len(step.shape) > (rewriter.shapes[step.source].rank or 0):
        raise Decline(f"the constant of {step.node.name} may add axes")
    return np.broadcast_to(step.scale.reshape(-1), channels)


def _require_same_shape(step: Affine, channel_axis: int, rewriter: Rewriter) -> None:
    """The scaling may also be what spreads one channel over many."""
    sizes = rewriter.shapes[step.source].sizes or ()
    if step.shape and len(sizes) != rewriter.shapes[step.node.outputs[0]].rank:
        raise Decline(f"the constant of {step.node.name} may add axes")
    if not step.is_uniform and sizes[channel_axis].as_int() != np.prod(step.shape):
        raise Decline(f"the constant of {step.node.name} may add channels")


def _require_loose(step: Affine) -> None:
    """Runtimes, and our passes at a newer opset, recognise these patterns only when whole."""
    if step.node.op_type in SCALINGS and match_gelu(step.node):
        raise Decline(f"{step.node.name} is part of a Gelu, which runtimes fuse as a whole")
    before = producer(step.source, "Div", "Mul")
    if step.node.op_type == "Mul" and before and match_normalization(before):
        raise Decline(f"{step.node.name} is part of a normalization, which runtimes fuse")
