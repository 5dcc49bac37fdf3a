"""Recognising LayerNormalization and RMSNormalization."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from ...model import constant_array, make_tensor
from ...rewrite.edit import Edit
from ...rewrite.log import Decline
from ...rewrite.matching import attribute, consumer, operand, producer, require_inner
from ...rewrite.registry import register
from ...rewrite.rewriter import Rewriter
from ..common.fusing import (
    either_order,
    require_opset,
    require_rank_kept,
    require_single_or_half,
    scalar,
)
from ..common.sizes import SizeAwarePass, int64s

_LAYER, _RMS = "LayerNormalization", "RMSNormalization"
_FIRST_OPSET = {_LAYER: 17, _RMS: 23}
_MOST_STORED_ONES = 256  # a longer scale of ones would swell the file
_FORMULAS = {
    _LAYER: "y = (x − mean(x)) / √(variance(x) + ε) · scale + bias",
    _RMS: "y = x / √(mean(x²) + ε) · scale",
}


@register
@dataclass(frozen=True)
class FuseLayerNorm(SizeAwarePass):
    """Recognises LayerNormalization and RMSNormalization.

    Both divide each row by its root mean square and scale it. LayerNormalization also subtracts
    the row's mean first, and adds a bias last. Exporters spell them with up to twelve operators.
    ONNX has LayerNormalization as one from opset 17, and RMSNormalization from opset 23.
    One that is spelled in float16 stays, since its result depends on where the squares overflow.
    """

    name = "fuse-layer-norm"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(recognise_normalization, "Div", "Mul")
        rewriter.apply(recognise_distributed_form, "Add")


@dataclass(frozen=True)
class Normalization:
    """The part before the scale and the bias."""

    op_type: str
    x: ir.Value
    axes: tuple[int, ...]
    epsilon: float
    inner: tuple[ir.Node, ...]


def recognise_normalization(node: ir.Node, rewriter: Rewriter) -> None:
    if (norm := match_normalization(node)) is None:
        return
    row = _require_fusable(norm, node, rewriter)
    nodes, operands = [node], []
    for op_type in ("Mul", "Add") if norm.op_type == _LAYER else ("Mul",):
        step, value = _step_after(nodes[-1], op_type, row, rewriter) or (None, None)
        nodes += [step] if step else []
        operands.append(value)
    _fuse(norm, nodes, operands, row, rewriter)


def recognise_distributed_form(node: ir.Node, rewriter: Rewriter) -> None:
    """TensorFlow's x·k + (bias − mean·k), where k = scale / √(variance + ε)."""
    for scaled, offset in either_order(node):
        times_x, minus = producer(scaled, "Mul"), producer(offset, "Sub")
        times_mean = producer(minus.inputs[1], "Mul") if minus else None
        if not (times_x and minus and times_mean):
            continue
        for x, k in either_order(times_x):
            found = _scaled_normalization(k)
            if found is None:
                continue
            norm, scale = found
            mean = norm.inner[0].outputs[0]
            if norm.x is not x or set(times_mean.inputs) != {mean, k}:
                continue
            norm = replace(norm, inner=(*norm.inner, times_x, times_mean, minus))
            operands = [scale, minus.inputs[0]]
            row = _require_fusable(norm, node, rewriter, operands)
            _fuse(norm, [node], operands, row, rewriter)
            return


def _scaled_normalization(k: ir.Value) -> tuple[Normalization, ir.Value] | None:
    """The layer normalization and its scale, if k is that scale / √(variance + ε)."""
    if (quotient := producer(k, "Mul", "Div")) is None:
        return None
    for scale, under_root, roots in _divisions_by_root(quotient):
        norm = _match_under_root(under_root, (*roots, quotient))
        if norm is not None and norm.op_type == _LAYER:
            return norm, scale
    return None


def _require_fusable(
    norm: Normalization, last: ir.Node, rewriter: Rewriter, operands: Sequence[ir.Value | None] = ()
) -> tuple[int, ...]:
    """Returns the shape of one row."""
    require_inner(*norm.inner, last)
    if rewriter.shapes[norm.x].dtype is ir.DataType.FLOAT16:
        raise Decline(
            f"its float16 squares overflow from 256 and vanish near 0, and {norm.op_type} computes "
            "them in float32. Fuse in float32, then convert"
        )
    require_single_or_half(norm.op_type, rewriter.shapes[norm.x].dtype)
    require_rank_kept(norm.inner, norm.x, rewriter)
    row = _row_shape(norm, rewriter)
    if any(rewriter.shapes[value].static_shape != row for value in operands):
        raise Decline("its scale or its bias does not have the shape of one row")
    require_opset(norm.op_type, _FIRST_OPSET[norm.op_type], last, rewriter)
    return row


def _fuse(
    norm: Normalization,
    nodes: list[ir.Node],
    operands: list[ir.Value | None],
    row: tuple[int, ...],
    rewriter: Rewriter,
) -> None:
    """`nodes` follow the inner ones, and `operands` are the scale and the bias."""
    last, dtype = nodes[-1], rewriter.shapes[norm.x].dtype
    assert dtype is not None
    sentence = (
        f"Replaced {len(norm.inner) + len(nodes)} nodes up to {last.name}: "
        f"together they are {norm.op_type}."
    )
    formula, nonempty = _FORMULAS[norm.op_type], rewriter.shapes.assumed_nonempty(norm.x)
    with rewriter.rewrite(nodes[0], sentence, formula=formula, nonempty=nonempty) as edit:
        inputs = [norm.x, operands[0] or _ones(edit, row, dtype), *filter(None, operands[1:])]
        attributes = {"axis": -len(row), "epsilon": norm.epsilon}
        fused = edit.node(norm.op_type, inputs, attributes, before=last)
        edit.replace(last.outputs[0], fused.outputs[0])


def _ones(edit: Edit, shape: tuple[int, ...], dtype: ir.DataType) -> ir.Value:
    if math.prod(shape) <= _MOST_STORED_ONES:
        return edit.constant(np.ones(shape, dtype.numpy()), "scale")
    one = make_tensor(np.ones(1, dtype.numpy()))
    return edit.op("ConstantOfShape", int64s(edit, shape, "row"), value=one)


def match_normalization(node: ir.Node) -> Normalization | None:
    """The normalization whose division is this Div, or this Mul by a reciprocal."""
    for d, under_root, roots in _divisions_by_root(node):
        if (norm := _match_under_root(under_root, tuple(roots), d)) is not None:
            return norm
    return None


def _match_under_root(
    under_root: ir.Value | None, after: tuple[ir.Node, ...], wanted: ir.Value | None = None
) -> Normalization | None:
    """The normalization with this mean(d²) + ε. If `wanted` is given, d must be that."""
    plus = producer(under_root, "Add")
    for mean_square, addend in either_order(plus) if plus else []:
        variance, epsilon = producer(mean_square, "ReduceMean"), scalar(addend)
        square = producer(variance.inputs[0], "Pow", "Mul") if variance else None
        d = wanted or (square.inputs[0] if square else None)
        if not (plus and variance and square and d and _squares(square, d)) or epsilon is None:
            continue
        if not (axes := _reduced_axes(variance)):
            continue
        inner = (square, variance, plus, *after)
        centre = producer(d, "Sub")
        mean = producer(centre.inputs[1], "ReduceMean") if centre else None
        x = mean.inputs[0] if mean and _reduced_axes(mean) == axes else None
        if centre and mean and x and centre.inputs[0] is x:
            return Normalization(_LAYER, x, axes, epsilon, (mean, centre, *inner))
        return Normalization(_RMS, d, axes, epsilon, inner)
    return None


def _divisions_by_root(node: ir.Node) -> list[tuple[ir.Value, ir.Value | None, list[ir.Node]]]:
    """Each way to read the node as d / √v: d, v and the nodes between v and it."""
    if node.op_type == "Div":
        d, root = node.inputs[0], producer(node.inputs[1], "Sqrt")
        return [(d, root.inputs[0], [root])] if d and root else []
    found = []
    for d, factor in either_order(node) if node.op_type == "Mul" else []:
        if (power := producer(factor, "Pow")) and scalar(power.inputs[1]) == -0.5:
            found.append((d, power.inputs[0], [power]))
        inverse = producer(factor, "Reciprocal", "Div")
        if inverse is None or (inverse.op_type == "Div" and scalar(inverse.inputs[0]) != 1):
            continue
        if root := producer(inverse.inputs[-1], "Sqrt"):
            found.append((d, root.inputs[0], [root, inverse]))
    return found


def _squares(node: ir.Node, value: ir.Value) -> bool:
    base, other = node.inputs
    return base is value and (other is value if node.op_type == "Mul" else scalar(other) == 2)


def _reduced_axes(mean: ir.Node) -> tuple[int, ...]:
    """The axes of a ReduceMean that keeps them. Empty if it drops them or names none."""
    if not attribute(mean, "keepdims", 1):
        return ()
    given = constant_array(operand(mean, 1))
    return tuple(sorted(attribute(mean, "axes", ()) if given is None else given.ravel().tolist()))


def _row_shape(norm: Normalization, rewriter: Rewriter) -> tuple[int, ...]:
    if not (sizes := rewriter.shapes[norm.x].sizes):
        raise Decline(f"the shape of {norm.x.name} is unknown")
    first = len(sizes) - len(norm.axes)
    if sorted(axis % len(sizes) for axis in norm.axes) != list(range(first, len(sizes))):
        raise Decline(f"{norm.op_type} takes the last axes, not the axes {list(norm.axes)}")
    row = tuple(size.as_int() or 0 for size in sizes[first:])
    if not all(row):
        raise Decline(f"the axes that it normalizes have no fixed size for {norm.op_type}'s scale")
    return row


def _step_after(
    node: ir.Node, op_type: str, row: tuple[int, ...], rewriter: Rewriter
) -> tuple[ir.Node, ir.Value] | None:
    """The Mul or Add after a node, if its other operand has the shape of one row."""
    if (step := consumer(node.outputs[0], op_type)) is None:
        return None
    other = step.inputs[0] if step.inputs[1] is node.outputs[0] else step.inputs[1]
    if other is None or other is node.outputs[0] or rewriter.shapes[other].static_shape != row:
        return None
    return step, other
