"""Weights of 4 or 8 bits in blocks, with activations left in float."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnx_ir as ir

from ...model import constant_array
from ...quantization.blocks import in_blocks
from ...quantization.parameters import Array
from ...quantization.products import as_product, matrix_readers, products_among
from ...rewrite import Decline, Edit, Rewriter, option, register
from ...support.errors import PipelineError
from ..common.sizes import int64s
from ..interface.opset import raise_opset
from .dynamic import require_finite
from .lowering import Lowering
from .preparation import main_nodes

if TYPE_CHECKING:
    from ...quantization.channels import Channels

_DOMAIN = "com.microsoft"
_BITS, _BLOCKS = (4, 8), (16, 32, 64, 128, 256)
_INT8_ACCURACY = 4  # MatMulNBits's `accuracy_level`
_OLDEST_OPSET = 7
_CALIBRATION_SAMPLES, _SAMPLED_VECTORS = 96, 1024


@register
@dataclass(frozen=True)
class QuantizeWeights(Lowering):
    """Stores matrices and embedding tables in 4 or 8 bits, with a scale for each small block.

    A decoder reads all its weights for each token, so smaller weights make it faster too. The
    result uses onnxruntime's MatMulNBits and GatherBlockQuantized. A table that is also the last
    layer's matrix is stored once.

    Each block gets a zero point, and of several scales the one with the least squared error. As
    each weight is rounded, the others make up for its error on the product. That takes a run of
    the model: on calibration data, or else on generated tokens.
    """

    name = "quantize-weights"

    bits: int = option(4, "4 or 8.")
    block: int = option(32, "The weights that share a scale: 16, 32, 64, 128 or 256.")
    int8_inputs: bool = option(
        False, "Let onnxruntime round inputs to int8: faster, with an error that is not measured."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, allowed in (("bits", _BITS), ("block", _BLOCKS)):
            if (given := getattr(self, name)) not in allowed:
                choices = ", ".join(map(str, allowed))
                raise PipelineError(f"'{name}' is one of {choices}, not {given}.")

    def candidates(self, rewriter: Rewriter) -> list[ir.Node]:
        return matrix_readers(main_nodes(rewriter))

    def lower(self, rewriter: Rewriter, blocked: dict[str, str]) -> None:
        if not any(node.name not in blocked for node in self.candidates(rewriter)):
            return
        raise_opset(rewriter, _OLDEST_OPSET)
        packing = _Packing(self, blocked, _sampled_inputs(rewriter), rewriter)
        rewriter.apply_at(packing.pack_weight, self.candidates(rewriter))


def _sampled_inputs(rewriter: Rewriter) -> "Mapping[str, Channels]":
    """Which inputs are large, and move together, depends little on the data: generated will do."""
    from ...quantization.calibration import generated_tokens  # kept out of start-up
    from ...quantization.channels import input_channels

    model, data = rewriter.model, rewriter.data
    samples = data.calibration_for(model).at_most(_CALIBRATION_SAMPLES) or generated_tokens(model)
    products = products_among(main_nodes(rewriter)) if samples else []
    return input_channels(model, products, samples, data.progress, data.memo, _SAMPLED_VECTORS)


class _Packed(NamedTuple):
    steps: ir.Value
    scales: ir.Value
    zero_points: ir.Value


class _Packing:
    def __init__(
        self,
        options: QuantizeWeights,
        blocked: dict[str, str],
        channels: "Mapping[str, Channels]",
        rewriter: Rewriter,
    ) -> None:
        self._options, self._blocked, self._progress = options, blocked, rewriter.data.progress
        # By the weight, and whether it is stored with a row for each output, as a table is.
        self._inputs = {
            (product.stored, product.is_transposed): channels[name].samples
            for product in products_among(main_nodes(rewriter))
            if (name := str(product.node.name)) in channels
        }
        self._packed: dict[tuple[ir.Value, bool, ir.Graph], _Packed] = {}
        self._count, self._done = len(options.candidates(rewriter)), 0

    def pack_weight(self, node: ir.Node, rewriter: Rewriter) -> None:
        self._done += 1
        if reason := self._blocked.get(str(node.name)):
            raise Decline(reason)
        product, options = as_product(node), self._options
        stored = product.stored if product else node.inputs[0]
        rows = product.matrix.T if product else constant_array(stored)
        assert stored is not None and rows is not None
        require_finite(rows, stored.name)
        count, width = rows.shape
        if width < options.block or (product is None and width % options.block):
            raise Decline(f"its rows of {width} weights do not fill blocks of {options.block}")
        sentence = (
            f"Stored '{stored.name}' in {options.bits} bits, with a scale and a zero point for "
            f"each {options.block} weights."
        )
        settings = {"bits": options.bits, "block_size": options.block}
        with rewriter.rewrite(node, sentence, formula="w = (q − zero) · scale") as edit:
            edit.import_opsets({_DOMAIN: 1})
            steps, *grid = self._once(edit, stored, product is None or product.is_transposed, rows)
            if product is None:
                table = edit.op("Reshape", steps, int64s(edit, [count, -1], "rows"))
                inputs = [table, node.inputs[1], *grid]
                made = edit.node("GatherBlockQuantized", inputs, settings, domain=_DOMAIN)
            else:
                level = _INT8_ACCURACY if options.int8_inputs else None
                sizes = {"K": width, "N": count, "accuracy_level": level}
                inputs = [product.x, steps, *grid]
                made = edit.node("MatMulNBits", inputs, settings | sizes, domain=_DOMAIN)
            result = made.outputs[0]
            if product is not None and product.bias is not None:
                result = edit.op("Add", result, product.bias)
            edit.replace(node.outputs[0], result)

    def _once(self, edit: Edit, stored: ir.Value, by_rows: bool, rows: Array) -> _Packed:
        if (key := (stored, by_rows, edit.graph)) not in self._packed:

            def progress(share: float) -> None:
                self._progress("Packing the weights", (self._done - 1 + share) / self._count)

            inputs = self._inputs.get((stored, by_rows))
            made = in_blocks(rows, self._options.bits, self._options.block, inputs, progress)
            steps, scales, zeros = (
                edit.name_after(edit.constant(array), stored.name, suffix)
                for array, suffix in zip(made, ("q", "scales", "zeros"), strict=True)
            )
            if made.scales.dtype != np.float32:  # onnxruntime converts them once, as it loads
                scales = edit.op("Cast", scales, to=int(ir.DataType.FLOAT))
            self._packed[key] = _Packed(steps, scales, zeros)
        return self._packed[key]
