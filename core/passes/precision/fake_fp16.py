"""Half precision, simulated in float32."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx_ir as ir

from ...model import constant_array
from ...ops import Trait, is_kind
from ...quantization import fragile
from ...quantization.half import float32_regions
from ...quantization.parameters import HALF_MAX, to_half
from ...rewrite.edit import Edit, is_used
from ...rewrite.log import Decline
from ...rewrite.matching import attribute, operand
from ...rewrite.options import option
from ...rewrite.registry import register
from ...rewrite.rewriter import Rewriter
from ..interface.opset import raise_opset
from .lowering import Lowering
from .preparation import (
    is_float32,
    main_nodes,
)

_HALF, _FLOAT = int(ir.DataType.FLOAT16), int(ir.DataType.FLOAT)
_ACCUMULATED = ("Gemm", "MatMul")  # the two that `_accumulated` can spell out
_CLIP_WITH_INPUTS = 11
_ACCUMULATION_OPSET = 13  # from which axes are inputs


@register
@dataclass(frozen=True)
class FakeFp16(Lowering):
    """Rounds to half precision around each mapped operator, while storage stays float32.

    Inputs and results go through a Cast to float16 and back, and weights are stored rounded, so any
    runtime shows what a half-precision backend would compute. The mapped operators are Conv, Gemm,
    MatMul, Add, Sub, Mul, Div, Sum, Relu, Sigmoid, Tanh, LayerNormalization, BatchNormalization
    and SparseLengthsSum. What convert-fp16 keeps in float32, such as a tiny epsilon, stays exact.

    float16 has 11 significant bits, so 2049 becomes 2048, and it ends at 65504. Most hardware sums
    a matrix product in float32. With accumulate, a Scan rounds each product and each partial sum
    instead: 2048 + 1 + 1 is then 2048, not 2050.
    """

    name = "fake-fp16"
    needs_weights = False

    clamp: bool = option(True, "Clip to ±65504. Otherwise a larger value becomes infinite.")
    accumulate: bool = option(False, "Sum Gemm and MatMul in half precision too. This is slow.")

    def candidates(self, rewriter: Rewriter) -> list[ir.Node]:
        return [node for node in main_nodes(rewriter) if is_kind(node, Trait.HALF_KERNEL)]

    def lower(self, rewriter: Rewriter, blocked: dict[str, str]) -> None:
        if self.accumulate and rewriter.nodes(*_ACCUMULATED):
            raise_opset(rewriter, _ACCUMULATION_OPSET)
        nodes = main_nodes(rewriter)
        broken = float32_regions(nodes, rewriter.shapes) | fragile.under_fake_fp16(nodes)
        rounding = _Rounding(self, {str(node.name): why for node, why in broken.items()} | blocked)
        rewriter.apply_at(rounding.round_to_half, self.candidates(rewriter))


class _Rounding:
    def __init__(self, options: FakeFp16, spared: dict[str, str]) -> None:
        self._options, self._spared = options, spared
        self._results: set[ir.Value] = set()  # which need no second rounding
        self._copies: dict[tuple[ir.Value, ir.Graph], ir.Value] = {}
        self._limits: dict[ir.Graph, list[ir.Value]] = {}

    def round_to_half(self, node: ir.Node, rewriter: Rewriter) -> None:
        result = node.outputs[0]
        dtype = rewriter.shapes[result].dtype
        if not is_used(result) or dtype not in (None, ir.DataType.FLOAT, ir.DataType.DOUBLE):
            return
        if reason := self._spared.get(str(node.name)):
            raise Decline(reason)
        if dtype is not ir.DataType.FLOAT:
            raise Decline("its result is not known to be float32")
        accumulates = self._options.accumulate and is_kind(node, *_ACCUMULATED)
        if accumulates and not all(rewriter.shapes[value].rank for value in node.inputs[:2]):
            raise Decline("summing in half precision needs the ranks of its operands")
        sentence = f"Rounded the inputs and the result of {node.name} to half precision."
        if accumulates:
            sentence += " A Scan now sums it in index order, and rounds every step."
        formula = "half(x) = float32(float16(x))"
        if self._options.clamp:
            formula = "half(x) = float32(float16(clip(x, −65504, 65504)))"
        with rewriter.rewrite(node, sentence, formula=formula) as edit:
            for index, value in enumerate(node.inputs):
                if value is not None and is_float32(value, rewriter) and value not in self._results:
                    edit.set_input(node, index, self._rounded_copy(edit, rewriter, value))
            rounded = partial(self._rounded_result, edit, rewriter)
            if accumulates:
                edit.replace(result, rounded(self._accumulated(edit, rewriter, node)))
            else:
                edit.route_through(result, rounded)
                edit.alter(node)

    def _rounded_copy(self, edit: Edit, rewriter: Rewriter, value: ir.Value) -> ir.Value:
        """For the mapped operators alone. Other readers keep the value as it is."""
        if (value, edit.graph) not in self._copies:
            if (weight := constant_array(value)) is not None:
                copy = edit.constant(to_half(weight, self._options.clamp).astype(np.float32))
            else:
                copy = self._rounded(edit, rewriter, value)
            self._copies[value, edit.graph] = edit.name_after(copy, value.name, "rounded")
        return self._copies[value, edit.graph]

    def _rounded_result(self, edit: Edit, rewriter: Rewriter, value: ir.Value) -> ir.Value:
        self._results.add(rounded := self._rounded(edit, rewriter, value))
        return rounded

    def _rounded(self, edit: Edit, rewriter: Rewriter, value: ir.Value) -> ir.Value:
        if self._options.clamp and rewriter.model.opset_imports[""] < _CLIP_WITH_INPUTS:
            value = edit.op("Clip", value, min=-HALF_MAX, max=HALF_MAX)
        elif self._options.clamp:
            value = edit.op("Clip", value, *self._clip_limits(edit))
        return edit.op("Cast", edit.op("Cast", value, to=_HALF), to=_FLOAT)

    def _clip_limits(self, edit: Edit) -> list[ir.Value]:
        if edit.graph not in self._limits:
            ends = {"half_min": -HALF_MAX, "half_max": HALF_MAX}
            self._limits[edit.graph] = [edit.constant(np.float32(v), n) for n, v in ends.items()]
        return self._limits[edit.graph]

    def _accumulated(self, edit: Edit, rewriter: Rewriter, node: ir.Node) -> ir.Value:
        a, b = node.inputs[:2]
        ranks = [rewriter.shapes[value].rank or 0 for value in (a, b)]
        if attribute(node, "transA", 0):
            last = ranks[0] - 1
            a = edit.op("Transpose", a, perm=[*range(last - 1), last, last - 1]) if last else a
        if attribute(node, "transB", 0):
            b = edit.op("Transpose", b, perm=[1, 0])
        axes = [ranks[0] - 1, max(ranks[1] - 2, 0)]
        sizes = rewriter.shapes[b].sizes
        if not (sizes and sizes[axes[1]].at_least(1)):
            # onnxruntime cannot scan an empty axis, and one more product of zeros adds nothing.
            a, b = (_padded(edit, *each) for each in zip((a, b), ranks, axes, strict=True))
        if min(ranks) > 1:
            # So that a column of a and a row of b broadcast to the result's shape.
            a = edit.op("Unsqueeze", a, edit.constant(np.array([-1], np.int64)))
            b = edit.op("Unsqueeze", b, edit.constant(np.array([-2], np.int64)))
        slices = [
            edit.op("ReduceSum", value, edit.constant(np.array([axis], np.int64)), keepdims=0)
            for value, axis in zip((a, b), axes, strict=True)
        ]
        zeros = edit.op("ConstantOfShape", edit.op("Shape", edit.op("Mul", *slices)))
        body = self._step(edit, rewriter, str(node.name), max(ranks) - (min(ranks) == 1))
        total = edit.op("Scan", zeros, a, b, body=body, num_scan_inputs=2, scan_input_axes=axes)

        def scaled(value: ir.Value | None, factor: str) -> ir.Value | None:
            if (number := attribute(node, factor, 1.0)) == 1:
                return value
            product = edit.op("Mul", value, edit.constant(np.float32(number), factor))
            return self._rounded(edit, rewriter, product)

        total = scaled(total, "alpha") or total
        if (bias := operand(node, 2)) is not None and attribute(node, "beta", 1.0):
            total = edit.op("Add", total, scaled(bias, "beta"))
        return total

    def _step(self, edit: Edit, rewriter: Rewriter, owner: str, rank: int) -> ir.Graph:
        """The Scan's body: total = half(total + half(a * b))."""
        names, nodes = rewriter.names, []

        def value(name: str) -> ir.Value:
            return ir.val(names.tensor(f"{owner}/{name}"))

        def op(op_type: str, *inputs: ir.Value, **attributes: int) -> ir.Value:
            output, name = value(op_type.lower()), names.node(f"{owner}/{op_type}")
            nodes.append(ir.node(op_type, inputs, attributes, outputs=[output], name=name))
            return output

        def half(x: ir.Value) -> ir.Value:
            x = op("Clip", x, *self._clip_limits(edit)) if self._options.clamp else x
            return op("Cast", op("Cast", x, to=_HALF), to=_FLOAT)

        total, a, b = inputs = [value(name) for name in ("total", "a", "b")]
        result = half(op("Add", total, half(op("Mul", a, b))))
        for border in (*inputs, result):
            border.type = ir.TensorType(ir.DataType.FLOAT)
        result.shape = ir.Shape([None] * rank)  # onnxruntime demands it
        return ir.Graph(inputs, [result], nodes=nodes, name="half_step")


def _padded(edit: Edit, value: ir.Value | None, rank: int, axis: int) -> ir.Value:
    pads = np.zeros(2 * rank, np.int64)
    pads[rank + axis] = 1
    return edit.op("Pad", value, edit.constant(pads, "pads"))
