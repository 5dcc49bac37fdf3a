"""int8 weights, with activations that are scaled anew in each run."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...model import constant_array
from ...quantization.parameters import WEIGHT_STEPS, Array, Grid, matrix_grid, weight_grid
from ...quantization.products import as_product, matrix_readers, products_among
from ...rewrite import Decline, Edit, Rewriter, option, register
from ..interface.opset import raise_opset
from .lowering import Lowering
from .outliers import SMOOTH_HELP, smooth_outliers
from .preparation import main_nodes

_DYNAMIC_OPSET = 11


@register
@dataclass(frozen=True)
class QuantizeDynamic(Lowering):
    """Stores matrices and embedding tables as int8, and rounds each product's input as it runs.

    DynamicQuantizeLinear takes each activation's range from the batch at hand, so no calibration is
    needed. onnxruntime fuses it with MatMulInteger and the rescaling into one kernel. A matrix gets
    a scale for each output, and a table one for each row. Convolutions stay in float: their dynamic
    form is slower than that.

    With calibration data, channels of an activation that are far larger than the others are scaled
    down first, and the weights up. That keeps transformers accurate.
    """

    name = "quantize-dynamic"

    smooth: bool = option(True, SMOOTH_HELP)

    def candidates(self, rewriter: Rewriter) -> list[ir.Node]:
        return matrix_readers(main_nodes(rewriter))

    def lower(self, rewriter: Rewriter, blocked: dict[str, str]) -> None:
        if not any(node.name not in blocked for node in self.candidates(rewriter)):
            return
        raise_opset(rewriter, _DYNAMIC_OPSET)
        nodes = self.candidates(rewriter)
        if self.smooth:
            smooth_outliers(rewriter, products_among(n for n in nodes if n.name not in blocked))
        rewriter.apply_at(_Conversion(blocked).quantize_dynamically, nodes)


def require_finite(weight: Array, name: str | None) -> None:
    if not np.isfinite(weight).all():
        raise Decline(f"'{name}' holds infinity or NaN, so it stays float")


def rows_as_float(edit: Edit, steps: ir.Value, scales: Array, indices: ir.Value | None) -> ir.Value:
    """Rows of an int8 table. Only those that are looked up are converted."""
    rows = edit.op("Cast", edit.op("Gather", steps, indices), to=int(ir.DataType.FLOAT))
    own = edit.op("Gather", edit.constant(scales.reshape(-1, 1), "scale"), indices)
    return edit.op("Mul", rows, own)


class _Conversion:
    def __init__(self, blocked: dict[str, str]) -> None:
        self._blocked = blocked
        # What several nodes of one graph share.
        self._rounded: dict[tuple[ir.Value, ir.Graph], ir.Node] = {}
        self._stored: dict[tuple[ir.Value, str, ir.Graph], ir.Value] = {}

    def quantize_dynamically(self, node: ir.Node, rewriter: Rewriter) -> None:
        if reason := self._blocked.get(str(node.name)):
            raise Decline(reason)
        if (product := as_product(node)) is None:
            return self._lookup(node, rewriter)
        matrix = product.matrix
        require_finite(matrix, product.stored.name)
        grid = matrix_grid(matrix)
        sentence = f"{node.name} multiplies integers: int8 weights, and its input rounded to uint8."
        formula = "y = (x_q − x_zero)·W_q · x_scale · W_scale"
        with rewriter.rewrite(node, sentence, formula=formula) as edit:
            if (product.x, edit.graph) not in self._rounded:
                rounding = edit.node("DynamicQuantizeLinear", [product.x], outputs=3)
                self._rounded[product.x, edit.graph] = rounding
            x, x_scale, x_zero = self._rounded[product.x, edit.graph].outputs
            use = "transposed" if product.is_transposed else "matrix"
            steps = self._once(edit, product.stored, use, grid, matrix)
            sums = edit.op(
                "MatMulInteger", x, steps, x_zero, edit.constant(grid.zero_point, "zero")
            )
            scale = edit.op("Mul", x_scale, edit.constant(grid.scale, "scale"))
            result = edit.op("Mul", edit.op("Cast", sums, to=int(ir.DataType.FLOAT)), scale)
            if product.bias is not None:
                result = edit.op("Add", result, product.bias)
            edit.replace(node.outputs[0], result)
        return None

    def _lookup(self, node: ir.Node, rewriter: Rewriter) -> None:
        stored, table = node.inputs[0], constant_array(node.inputs[0])
        assert stored is not None and table is not None
        require_finite(table, stored.name)
        grid = weight_grid(table, 0, WEIGHT_STEPS)
        sentence = f"Stored the table '{stored.name}' as int8, with a scale for each row."
        with rewriter.rewrite(node, sentence) as edit:
            steps = self._once(edit, stored, "table", grid, table)
            edit.replace(node.outputs[0], rows_as_float(edit, steps, grid.scale, node.inputs[1]))

    def _once(self, edit: Edit, stored: ir.Value, use: str, grid: Grid, weight: Array) -> ir.Value:
        if (key := (stored, use, edit.graph)) not in self._stored:
            constant = edit.constant(np.ascontiguousarray(grid.quantize(weight)))
            self._stored[key] = edit.name_after(constant, stored.name, "q")
        return self._stored[key]
