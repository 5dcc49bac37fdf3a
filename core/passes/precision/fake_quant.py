"""Fake quantization that repeats the one before it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...model import dtype_name
from ...quantization.parameters import Array
from ...rewrite.edit import needs_identity
from ...rewrite.log import Decline
from ...rewrite.matching import attribute, operand, producer, require_constant
from ...rewrite.registry import Pass, register
from ...rewrite.rewriter import Rewriter
from ...support.text import format_number, format_shape, listing


@register
@dataclass(frozen=True)
class RemoveTrivialFakeQuant(Pass):
    """Removes a QuantizeLinear and DequantizeLinear pair that repeats the pair before it.

    Such a pair is fake quantization: it rounds a float tensor to a grid, and training leaves one
    on both sides of many an edge. Values that are on the grid already do not move, so the second
    pair does nothing. With another scale, zero point, type, axis or block size it is another grid,
    and the pair stays.
    """

    name = "remove-trivial-fake-quant"
    needs_weights = True

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(remove_repeated_pair, "DequantizeLinear")


def remove_repeated_pair(node: ir.Node, rewriter: Rewriter) -> None:
    quantize = producer(node.inputs[0], "QuantizeLinear")
    earlier = producer(quantize.inputs[0] if quantize else None, "DequantizeLinear")
    first = producer(earlier.inputs[0] if earlier else None, "QuantizeLinear")
    if quantize is None or earlier is None or first is None:
        return
    grid = _grid(earlier, rewriter)
    for other in (quantize, node, first):
        own = _grid(other, rewriter)
        differences = [
            f"{what} ({_shown(own[what])} against {_shown(grid[what])})"
            for what in grid
            if not _same(own[what], grid[what])
        ]
        if differences:
            raise Decline(f"{other.name} differs from {earlier.name} in {listing(differences)}")
    if attribute(quantize, "saturate", 1) != attribute(first, "saturate", 1):
        raise Decline(f"only one of {first.name} and {quantize.name} saturates")
    _require_round_trip(grid["scale"], quantize, earlier, rewriter)
    sentence = (
        f"Removed {quantize.name} and {node.name}: {earlier.name} has already put these values "
        "on the same grid."
    )
    if needs_identity(node.outputs[0], earlier.outputs[0]):
        sentence += " An Identity keeps the output's name."
    with rewriter.rewrite(node, sentence, formula="DQ(Q(DQ(q))) = DQ(q)") as edit:
        edit.replace(node.outputs[0], earlier.outputs[0])


def _grid(node: ir.Node, rewriter: Rewriter) -> dict[str, Any]:
    """What decides the values that a QuantizeLinear or DequantizeLinear can stand for."""
    sides = [rewriter.shapes[node.inputs[0]], rewriter.shapes[node.outputs[0]]]
    real, stored = sides if node.op_type == "QuantizeLinear" else reversed(sides)
    if real.dtype is None or stored.dtype is None:
        raise Decline(f"the types around {node.name} are not known")
    scale = require_constant(node.inputs[1], f"the scale of {node.name}")
    zero_point: Array = np.zeros(())
    if (given := operand(node, 2)) is not None:
        zero_point = require_constant(given, f"the zero point of {node.name}").astype(np.float64)
    axis, is_whole = attribute(node, "axis", 1), scale.size == 1
    return {
        "scale": scale.reshape(()) if is_whole else scale,
        "zero point": zero_point.flat[0] if len(np.unique(zero_point)) == 1 else zero_point,
        "type": dtype_name(stored.dtype),
        "float type": dtype_name(real.dtype),
        "axis": "none" if is_whole else axis % real.rank if real.rank else axis,
        "block size": 0 if is_whole else attribute(node, "block_size", 0),
    }


def _same(first: Any, second: Any) -> bool:
    return bool(np.array_equal(first, second))


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    return format_number(value) if np.size(value) == 1 else f"{format_shape(value.shape)} values"


def _require_round_trip(
    scale: Array, quantize: ir.Node, earlier: ir.Node, rewriter: Rewriter
) -> None:
    """Multiplying by the scale and dividing again must move no value by half a step."""
    stored, real = (rewriter.shapes[v].dtype for v in (earlier.inputs[0], earlier.outputs[0]))
    assert stored is not None and real is not None
    division = ir.DataType(attribute(quantize, "precision", 0) or real)
    if scale.itemsize == 2:  # without `precision`, the division is in the scale's type
        division = ir.DataType.from_numpy(scale.dtype)
    steps = float(stored.max) - float(stored.min)
    smallest_step = 1.0 if stored.is_integer() else float(stored.tiny) * float(stored.eps)
    spacing = 1 / steps if stored.is_integer() else float(stored.eps) / 2
    sizes = scale.astype(np.float64)
    for dtype in (real, division):
        if float(dtype.eps) >= spacing / 2:
            raise Decline(f"{dtype_name(dtype)} is too coarse to tell the grid's steps apart")
        is_normal = sizes * smallest_step >= float(dtype.tiny)
        if not (is_normal & (sizes * steps <= float(dtype.max))).all():
            raise Decline(
                f"its scale is not positive, or takes the grid beyond {dtype_name(dtype)}"
            )
