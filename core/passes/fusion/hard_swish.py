"""Recognising HardSigmoid and HardSwish."""

from dataclasses import dataclass

import onnx_ir as ir

from ...model.links import uses_of
from ...rewrite.log import Decline
from ...rewrite.matching import attribute, producer, require_inner
from ...rewrite.registry import Pass, register
from ...rewrite.rewriter import Rewriter
from ..common.fusing import (
    is_about,
    require_opset,
    require_rank_kept,
    require_single_or_half,
)
from .affine import SCALINGS, SHIFTS, as_affine, products, uniform_before
from .clips import range_of


@register
@dataclass(frozen=True)
class FuseHardSwish(Pass):
    """Recognises HardSigmoid and HardSwish where they are spelled with Add, Clip and Div.

    Mobile networks replace the sigmoid by the ramp clip(x + 3, 0, 6) / 6, which is HardSigmoid.
    Multiplied by x it is HardSwish. That needs opset 14: below, HardSigmoid and a Mul are left.
    """

    name = "fuse-hard-swish"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(recognise_hard_sigmoid, "Clip", *SCALINGS)
        rewriter.apply(recognise_ramp_times_tensor, *SCALINGS)
        rewriter.apply(recognise_hard_swish, "Mul")


@dataclass(frozen=True)
class _Ramp:
    """height · HardSigmoid(x), with this alpha and a beta of one half."""

    x: ir.Value
    alpha: float
    height: float
    dtype: ir.DataType
    nodes: tuple[ir.Node, ...]


def recognise_hard_sigmoid(node: ir.Node, rewriter: Rewriter) -> None:
    if node.op_type == "Clip":
        ramp, factor = _ramp(node.outputs[0]), 1.0
    elif (step := as_affine(node)) is not None and step.is_uniform:
        ramp, factor = _ramp(step.source), step.scale.item()
    else:
        return
    if ramp is not None and is_about(ramp.height * factor, 1, ramp.dtype):
        _replace(node, ramp, (), None, rewriter)


def recognise_ramp_times_tensor(node: ir.Node, rewriter: Rewriter) -> None:
    for product in products(node):
        ramp = _ramp(product.gate)
        if ramp is not None and is_about(ramp.height * product.factor, 1, ramp.dtype):
            _replace(node, ramp, product.inner, product.x, rewriter)
            return


def recognise_hard_swish(node: ir.Node, rewriter: Rewriter) -> None:
    for x, gate in (node.inputs, node.inputs[::-1]):
        ramp = producer(gate, "HardSigmoid")
        if ramp is None or ramp.inputs[0] is not x or attribute(ramp, "beta", 0.5) != 0.5:
            continue
        dtype = rewriter.shapes[x].dtype
        precision = dtype if dtype is ir.DataType.FLOAT16 else ir.DataType.FLOAT
        if not is_about(attribute(ramp, "alpha", 0.2), 1 / 6, precision):
            continue
        require_inner(ramp, node)
        require_opset("HardSwish", 14, node, rewriter)
        sentence = f"Fused {ramp.name} and {node.name}: x times this ramp of x is HardSwish."
        with rewriter.rewrite(node, sentence, formula="y = x · clip(x/6 + ½, 0, 1)") as edit:
            edit.replace(node.outputs[0], edit.op("HardSwish", x))


def _ramp(value: ir.Value) -> _Ramp | None:
    """A Clip from 0 of a line through half its height, the line being one or two nodes."""
    clip = producer(value, "Clip")
    if clip is None:
        return None
    try:
        low, height = range_of(clip)
    except Decline:
        return None
    if low != 0 or not height:
        return None
    x, slope, offset, nodes = clip.inputs[0], 1.0, 0.0, [clip]
    while len(nodes) < 3 and (step := uniform_before(x, SCALINGS + SHIFTS)) is not None:
        x, nodes = step.source, [step.node, *nodes]
        slope, offset = slope * step.scale.item(), offset + slope * step.shift.item()
        if is_about(offset, height / 2, step.dtype):
            scaling = uniform_before(x, SCALINGS)
            if scaling is not None and len(nodes) == 2 and len(uses_of(x)) == 1:
                x, nodes = scaling.source, [scaling.node, *nodes]
                slope *= scaling.scale.item()
            is_sane = 1e-30 < abs(slope / height) < 1e30
            return _Ramp(x, slope / height, height, step.dtype, tuple(nodes)) if is_sane else None
    return None


def _replace(
    node: ir.Node,
    ramp: _Ramp,
    inner: tuple[ir.Node, ...],
    times: ir.Value | None,
    rewriter: Rewriter,
) -> None:
    before = [part for part in (*ramp.nodes, *inner) if part is not node]
    require_inner(*before, node)
    require_rank_kept([*before, node], ramp.x, rewriter)
    require_single_or_half("HardSigmoid", ramp.dtype)
    sentence = (
        f"Replaced {len(before) + 1} nodes up to {node.name}: the ramp that {ramp.nodes[-1].name} "
        "cuts off, scaled to run from 0 to 1, is HardSigmoid."
    )
    formula = f"HardSigmoid(x) = clip({ramp.alpha:.4g}·x + ½, 0, 1)"
    with rewriter.rewrite(node, sentence, formula=formula) as edit:
        gate = edit.op("HardSigmoid", ramp.x, alpha=ramp.alpha, beta=0.5)
        edit.replace(node.outputs[0], edit.op("Mul", times, gate) if times else gate)
