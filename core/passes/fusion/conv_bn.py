"""Folding what follows a Conv, ConvTranspose or Gemm into its weights."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...rewrite import Decline, Pass, Rewriter, register
from ...rewrite.matching import attribute, operand, producer, require_constant, require_inner
from ..common.fusing import EPSILON, Array, narrowed
from .affine import SCALINGS, SHIFTS, as_affine
from .layers import Layer, as_layer

_LAYERS = ("Conv", "ConvTranspose", "Gemm")


@register
@dataclass(frozen=True)
class FuseConvBn(Pass):
    """Folds BatchNormalization into the Conv, ConvTranspose or Gemm before it.

    Once a model is trained, BatchNormalization only multiplies each channel by one constant and
    adds another. The layer before it is linear, so scaling its weights and moving its bias gives
    the same result at no cost. The same goes for a Mul, Div, Add or Sub by one constant for each
    channel. The new weights are private copies, so other readers of the old ones see no change.
    """

    name = "fuse-conv-bn"
    needs_weights = True

    def run(self, rewriter: Rewriter) -> None:
        # In graph order, so that a whole chain after one layer folds in a single run.
        for node in rewriter.nodes("BatchNormalization", *SCALINGS, *SHIFTS):
            is_norm = node.op_type == "BatchNormalization"
            rewriter.apply_at(fold_batch_norm if is_norm else fold_channel_constant, [node])


def fold_batch_norm(node: ir.Node, rewriter: Rewriter) -> None:
    before = producer(operand(node, 0), *_LAYERS)
    if before is None:
        return
    if _is_training(node, rewriter):
        raise Decline("it is in training mode, where it uses the statistics of each batch")
    require_inner(before, node)
    layer = as_layer(before, rewriter)
    scale, beta, mean, variance = (
        require_constant(operand(node, index), f"its {role}").astype(np.float64)
        for index, role in enumerate(("scale", "bias", "mean", "variance"), start=1)
    )
    if any(part.shape != (layer.channels,) for part in (scale, beta, mean, variance)):
        raise Decline(f"its statistics are not one number for each channel of {before.name}")
    with np.errstate(all="ignore"):
        k = scale / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
        bias = (layer.bias() - mean) * k + beta
    formula = "k = scale / √(variance + ε);  W′ = W·k;  b′ = (b − mean)·k + β"
    _fold(node, layer, k, bias, formula, rewriter)


def fold_channel_constant(node: ir.Node, rewriter: Rewriter) -> None:
    step = as_affine(node)
    before = producer(step.source, *_LAYERS) if step else None
    if step is None or before is None:
        return
    require_inner(before, node)
    layer = as_layer(before, rewriter)
    k, shift = (layer.per_channel(part, layer.channels) for part in (step.scale, step.shift))
    if node.op_type in SCALINGS and operand(before, 2) is None:
        _fold(node, layer, k, None, "y·k:  W′ = W·k", rewriter)
        return
    if np.any(np.abs(shift) * EPSILON[layer.dtype] >= 0.25):
        raise Decline("its constant is so large that adding it rounds, as may be its purpose")
    with np.errstate(all="ignore"):
        bias = layer.bias() * k
        shifted = bias + shift
    # An epsilon keeps a Log or a Div away from 0, and only works if it is added last.
    old, new = (narrowed(part, layer.dtype, "the new bias") for part in (bias, shifted))
    if step.is_uniform and shift.any() and np.any(old == new):
        raise Decline(f"its constant would be lost in rounding the bias of {before.name}")
    _fold(node, layer, k, shifted, "y·k + c:  W′ = W·k;  b′ = b·k + c", rewriter)


def _is_training(node: ir.Node, rewriter: Rewriter) -> bool:
    if rewriter.opset(node) < 7 and not attribute(node, "is_test", 0):
        return True
    # Before opset 14, only asking for the running statistics says so.
    return bool(attribute(node, "training_mode", 0)) or any(v.name for v in node.outputs[1:])


def _fold(
    node: ir.Node, layer: Layer, k: Array, bias: Array | None, formula: str, rewriter: Rewriter
) -> None:
    weight = None if np.all(k == 1) else layer.weight_for_outputs(k)
    bias = None if bias is None else narrowed(bias, layer.dtype, "the new bias")
    does = "shifts" if weight is None else "scales" if bias is None else "scales and shifts"
    sentence = (
        f"Folded {node.name} into {layer.node.name}: it only {does} each channel by a constant, "
        f"which the {layer.node.op_type}'s own {'bias' if weight is None else 'weights'} can do."
    )
    with rewriter.rewrite(node, sentence, formula=formula) as edit:
        layer.update(edit, weight, bias)
        edit.take_over(node.outputs[0], layer.node.outputs[0])
