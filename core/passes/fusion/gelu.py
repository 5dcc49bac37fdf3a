"""Recognising Gelu."""

import math
from dataclasses import dataclass

import onnx_ir as ir

from ...rewrite.matching import producer, require_inner
from ...rewrite.registry import Pass, register
from ...rewrite.rewriter import Rewriter
from ..common.fusing import (
    is_about,
    require_opset,
    require_rank_kept,
    require_single_or_half,
    scalar,
)
from .affine import SCALINGS, products, uniform_before

# The coefficient of each power of x.
Polynomial = dict[int, float]

_ROOT = math.sqrt(2 / math.pi)
_ARGUMENTS = {"Erf": {1: math.sqrt(0.5)}, "Tanh": {1: _ROOT, 3: _ROOT * 0.044715}}
_FORMULAS = {
    "Erf": "y = ½·x·(1 + erf(x/√2))",
    "Tanh": "y = ½·x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))",
}
_MOST_DEPTH = 6


@register
@dataclass(frozen=True)
class FuseGelu(Pass):
    """Recognises Gelu, in its exact form with Erf and in its approximation with Tanh.

    Exporters spell Gelu with five to nine operators, each a sweep over the tensor. Opset 20 has it
    as one. The factors may be in any order, but the constants must be Gelu's to the last digit.
    """

    name = "fuse-gelu"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(recognise_gelu, *SCALINGS)


@dataclass(frozen=True)
class Gelu:
    x: ir.Value
    curve: str  # Erf or Tanh
    dtype: ir.DataType
    inner: tuple[ir.Node, ...]


def recognise_gelu(node: ir.Node, rewriter: Rewriter) -> None:
    if (gelu := match_gelu(node)) is None:
        return
    require_inner(*gelu.inner, node)
    require_rank_kept([*gelu.inner, node], gelu.x, rewriter)
    require_single_or_half("Gelu", gelu.dtype)
    require_opset("Gelu", 20, node, rewriter)
    sentence = f"Replaced {len(gelu.inner) + 1} nodes up to {node.name}: together they are Gelu."
    with rewriter.rewrite(node, sentence, formula=_FORMULAS[gelu.curve]) as edit:
        approximate = "tanh" if gelu.curve == "Tanh" else None
        edit.replace(node.outputs[0], edit.op("Gelu", gelu.x, approximate=approximate))


def match_gelu(node: ir.Node) -> Gelu | None:
    """The Gelu that ends in this Mul or Div: x times (1 + curve) times a half."""
    for product in products(node):
        if (plus := uniform_before(product.gate, ("Add",))) is None:
            continue
        inner, source, slope = [*product.inner, plus.node], plus.source, 1.0
        if (scaling := uniform_before(source, SCALINGS)) is not None:
            inner, source, slope = [*inner, scaling.node], scaling.source, scaling.scale.item()
        halves = [product.factor * slope, product.factor * plus.shift.item()]
        curve = producer(source, *_ARGUMENTS)
        if curve is None or not is_about(halves, 0.5, plus.dtype):
            continue
        found, wanted = _polynomial(curve.inputs[0], product.x, inner), _ARGUMENTS[curve.op_type]
        if found.keys() == wanted.keys() and all(
            is_about(found[power], wanted[power], plus.dtype) for power in wanted
        ):
            return Gelu(product.x, curve.op_type, plus.dtype, (*dict.fromkeys(inner), curve))
    return None


def _polynomial(
    value: ir.Value | None, x: ir.Value, nodes: list[ir.Node], depth: int = 0
) -> Polynomial:
    """The value as a polynomial in x, or an empty one. The nodes on the way join `nodes`."""
    if value is x:
        return {1: 1.0}
    if (number := scalar(value)) is not None:
        return {0: number}
    node = producer(value, "Add", "Mul", "Div", "Pow")
    if node is None or depth == _MOST_DEPTH:
        return {}
    nodes.append(node)
    left, right = (_polynomial(operand, x, nodes, depth + 1) for operand in node.inputs)
    if not left or not right:
        return {}
    if node.op_type == "Add":
        return {power: left.get(power, 0) + right.get(power, 0) for power in left | right}
    if node.op_type == "Mul":
        return _times(left, right)
    if node.op_type == "Div":
        return _times(left, {0: 1 / right[0]}) if right.keys() == {0} and right[0] else {}
    square = _times(left, left)
    return square if right == {0: 2} else _times(square, left) if right == {0: 3} else {}


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for i, a in left.items():
        for j, b in right.items():
            result[i + j] = result.get(i + j, 0) + a * b
    return result
