"""Turning observers into QuantizeLinear and DequantizeLinear."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir

from ...model import all_nodes, constant_array, constant_tensor
from ...ops import OWN_DOMAIN, Trait, is_kind
from ...quantization.distribution import Distribution
from ...quantization.operators import OBSERVER, WEIGHT_OBSERVER, is_observer
from ...quantization.parameters import (
    BIAS_STEPS,
    REDUCED_WEIGHT_STEPS,
    SMALLEST_SCALE,
    WEIGHT_STEPS,
    Array,
    Grid,
    activation_grid,
    pair_safe_scale,
    weight_grid,
)
from ...quantization.placement import (
    Placement,
    Use,
    bias_of,
    is_int8_product,
    is_lookup,
    shared_sources,
)
from ...quantization.products import products_among
from ...rewrite.edit import Edit
from ...rewrite.log import Decline
from ...rewrite.matching import attribute, operand, producer
from ...rewrite.notices import NO_CALIBRATION
from ...rewrite.options import option
from ...rewrite.registry import Pass, register
from ...rewrite.rewriter import Rewriter
from ...support.errors import PipelineError
from ...support.text import format_number
from ..interface.opset import raise_opset
from .dynamic import require_finite, rows_as_float
from .lowering import Lowering
from .observers import insert_observers, observers_in, placement_for
from .outliers import SMOOTH_HELP, Span, smooth_outliers
from .preparation import main_nodes

_PER_CHANNEL_OPSET = 13
_LARGE_TABLE = 1 << 16  # weights


@register
@dataclass(frozen=True)
class Quantize(Lowering):
    """Stores weights as int8 and rounds activations to uint8, over ranges from calibration data.

    It runs the model on each calibration batch, and replaces each observer (inserting them if the
    model has none) by a QuantizeLinear and DequantizeLinear pair, which a runtime fuses into
    integer kernels. An activation's range always includes 0. A weight gets a symmetric scale for
    each output channel, and a bias becomes int32. Per-channel scales need opset 13, so an older
    model is raised to it.

    In a transformer only the inputs of the products with weights are rounded, after their outliers
    have been moved into the weights. All that lies between the products stays in float.

    A blocklisted node keeps its weights and its result in float. Without calibration data the
    ranges come from generated inputs, and mean little.
    """

    name = "quantize"

    method: Literal["minmax", "percentile"] = option("minmax", "How a range is chosen.")
    percentile: float = option(99.99, "With method=percentile, the percent of values in the range.")
    smooth: bool = option(True, SMOOTH_HELP)
    reduce_range: bool = option(False, "Keep weights within ±64, for x86 processors without VNNI.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.percentile <= 100:
            raise PipelineError(f"'percentile' is above 0 and at most 100, not {self.percentile}.")

    def candidates(self, rewriter: Rewriter) -> list[ir.Node]:
        is_quantizable = placement_for(rewriter, {}).is_quantizable
        return [node for node in main_nodes(rewriter) if is_quantizable(node) or is_lookup(node)]

    def lower(self, rewriter: Rewriter, blocked: dict[str, str]) -> None:
        placement, spans = placement_for(rewriter, blocked), {}
        if observers_in(rewriter):
            _withdraw_observers(rewriter, blocked)
        else:
            if self.smooth:
                nodes = (n for n in main_nodes(rewriter) if n in placement.token_products)
                spans = smooth_outliers(
                    rewriter, products_among(filter(placement.is_quantizable, nodes))
                )
            placement = insert_observers(rewriter, blocked, explain_all=False)
        if observers := observers_in(rewriter):
            _warn_and_raise_opset(rewriter)
            constant = [node for node in observers if constant_tensor(node.inputs[0]) is not None]
            varying = [node for node in observers if constant_tensor(node.inputs[0]) is None]
            conversion = _Conversion(
                self, _calibrated(rewriter, varying, spans), placement, rewriter
            )
            rewriter.apply_at(conversion.quantize_activation, varying)
            rewriter.apply_at(conversion.share_grid, main_nodes(rewriter))
            rewriter.apply_at(conversion.quantize_weight, constant)
            rewriter.apply_at(conversion.quantize_bias, main_nodes(rewriter))
            rewriter.apply(_look_up_integers, "Gather")
        _remove_observers(rewriter, self)


def _calibrated(
    rewriter: Rewriter, observers: list[ir.Node], spans: dict[str, Span]
) -> dict[ir.Node, Distribution]:
    """What each observer sees. A smoothed tensor's range follows from those of its channels."""
    from ...quantization.calibration import input_distributions  # kept out of start-up

    seen: dict[ir.Node, Distribution] = {}
    for node in observers:
        if span := next(filter(None, (spans.get(str(n.name)) for n in node.successors())), None):
            seen[node] = Distribution()
            seen[node].add(np.array(span))
    model, data = rewriter.model, rewriter.data
    others, samples = [n for n in observers if n not in seen], data.calibration_for(model)
    return seen | input_distributions(model, others, samples, data.progress, data.memo)


def _warn_and_raise_opset(rewriter: Rewriter) -> None:
    opset = rewriter.model.opset_imports.get("", _PER_CHANNEL_OPSET)
    raise_opset(rewriter, _PER_CHANNEL_OPSET)

    def calibrate(node: ir.Node, rewriter: Rewriter) -> None:
        if opset < _PER_CHANNEL_OPSET:
            why = f"per-channel scales need opset {_PER_CHANNEL_OPSET}"
            rewriter.remark(
                node, f"quantize raised the model from opset {opset}: {why}.", warn=True
            )
        if not rewriter.data.calibration:
            rewriter.remark(node, NO_CALIBRATION, warn=True)

    rewriter.apply_at(calibrate, [n for n in main_nodes(rewriter) if not is_observer(n)][:1])


def _withdraw_observers(rewriter: Rewriter, blocked: dict[str, str]) -> None:
    """Apply this pass's blocklist to the observers that an earlier pass has placed."""

    def keep_in_float(node: ir.Node, rewriter: Rewriter) -> None:
        behind = [n for value in node.outputs for n in value.consumers() if is_observer(n)]
        before = {}
        for index, value in enumerate(node.inputs):
            observer = None if value is None else value.producer()
            source = observer.inputs[0] if observer and is_observer(observer) else None
            # The rounding of a quantizable node's result is that node's own.
            if source is not None and not is_kind(source.producer(), Trait.INT8_KERNEL):
                before[index] = source
        if not (behind or before):
            return
        sentence = f"{node.name} stays in float: {blocked[str(node.name)]}."
        with rewriter.rewrite(node, sentence) as edit:
            for index, source in before.items():
                edit.set_input(node, index, source)
            for observer in behind:
                _bypass(edit, observer)

    rewriter.apply_at(keep_in_float, [n for n in main_nodes(rewriter) if n.name in blocked])


def _bypass(edit: Edit, observer: ir.Node) -> None:
    assert observer.inputs[0] is not None
    edit.replace(observer.outputs[0], observer.inputs[0])


def _remove_observers(rewriter: Rewriter, running: Pass) -> None:
    """Those that were declined, and their definitions."""
    model = rewriter.model
    definitions = [
        function
        for function in model.functions.values()
        if function.domain == OWN_DOMAIN and function.name in (OBSERVER, WEIGHT_OBSERVER)
    ]

    def remove_observers(node: ir.Node, rewriter: Rewriter) -> None:
        sentence = "Removed the observers' definitions: the model is calibrated."
        with rewriter.rewrite(node, sentence) as edit:
            for observer in observers_in(rewriter):
                _bypass(edit, observer)
            for function in definitions:
                edit.drop_function(function)
            edit.finish()  # which removes the observers
            if not any(other.domain == OWN_DOMAIN for other in all_nodes(model)):
                edit.drop_opset(OWN_DOMAIN)

    if definitions:
        anchors = [node for node in model.graph if not running.spares(node)]
        rewriter.apply_at(remove_observers, anchors[-1:])


class _Conversion:
    """Activations come first, since the scale of a bias depends on that of its layer's input."""

    def __init__(
        self,
        options: Quantize,
        seen: dict[ir.Node, Distribution],
        placement: Placement,
        rewriter: Rewriter,
    ) -> None:
        self._options, self._seen = options, seen
        samples = rewriter.data.calibration_for(rewriter.model)
        self._data = samples.describe("calibration") if samples else ""
        self._placement, self._token_products = placement, placement.token_products
        self._grids: dict[ir.Value | None, Grid] = {}  # of the values that are now quantized
        self._sources: dict[ir.Value | None, Grid] = {}  # of those that they were made from
        self._shared: dict[tuple[ir.Value, ir.Graph | None], ir.Value] = {}

    def quantize_activation(self, node: ir.Node, rewriter: Rewriter) -> None:
        seen, source, result = self._seen[node], node.inputs[0], node.outputs[0]
        assert source is not None
        if seen.not_finite:
            raise Decline(f"'{source.name}' held infinity or NaN in calibration, so it stays float")
        if not seen.finite:
            raise Decline(f"no calibration batch gave '{source.name}' a value, so it stays float")
        low, high = seen.low, seen.high
        if self._options.method == "percentile":
            low, high = seen.central_range(self._options.percentile)
        grid = activation_grid(low, high)
        sentence = (
            f"Rounded '{result.name}' to 256 steps from {format_number(grid.span()[0])} to "
            f"{format_number(grid.span()[1])}"
        )
        sentence += f", from {self._data}." if self._data else f". {NO_CALIBRATION}"
        with rewriter.rewrite(node, sentence, formula=_formula(grid)) as edit:
            rounded = _quantize_dequantize(edit, source, grid)
            edit.replace(result, rounded)
        self._grids[rounded] = self._sources[source] = grid

    def share_grid(self, node: ir.Node, rewriter: Rewriter) -> None:
        """An integer kernel is chosen only where a DequantizeLinear feeds the node directly."""
        shares = self._placement.is_quantizable(node) and node not in self._token_products
        for index, value in enumerate(node.inputs if shares else ()):
            sources = [] if value is None else shared_sources(value)
            grids = (self._grids.get(source) or self._sources.get(source) for source in sources)
            if value is None or (grid := next(filter(None, grids), None)) is None:
                continue
            sentence = f"'{value.name}' only rearranges a quantized tensor, so it shares its scale."
            with rewriter.rewrite(node, sentence, formula=_formula(grid)) as edit:
                if (value, node.graph) not in self._shared:
                    rounded = _quantize_dequantize(edit, value, grid)
                    self._grids[edit.name_after(rounded, value.name, "rounded")] = grid
                    self._shared[value, node.graph] = rounded
                edit.set_input(node, index, self._shared[value, node.graph])

    def quantize_weight(self, node: ir.Node, rewriter: Rewriter) -> None:
        source, result = node.inputs[0], node.outputs[0]
        weight = constant_array(source)
        assert source is not None and weight is not None
        require_finite(weight, source.name)
        if node.op_type == WEIGHT_OBSERVER:
            axis = node.attributes.get_int("axis")
            steps = REDUCED_WEIGHT_STEPS if self._options.reduce_range else WEIGHT_STEPS
            grid = weight_grid(weight, axis, steps)
            least = self._least_scale(result, grid)
            if axis == 1 and self._token_products.intersection(result.consumers()):
                least = np.maximum(least, pair_safe_scale(weight))
            grid = weight_grid(weight, axis, steps, least)
            scales = "one scale" if axis is None else f"a scale for each index of axis {axis}"
            sentence = f"Stored '{source.name}' as int8, with {scales}."
            formula = f"scale = max|w| / {steps}\nq = round(w / scale)"
        else:
            grid = activation_grid(float(weight.min(initial=0)), float(weight.max(initial=0)))
            sentence = f"Stored the constant '{source.name}' as uint8, like the other operand."
            formula = _formula(grid)
        with rewriter.rewrite(node, sentence, formula=formula) as edit:
            rounded = _stored_as_integers(edit, source, weight, grid)
            edit.replace(result, rounded)
        self._grids[rounded] = grid

    def _least_scale(self, weight: ir.Value, grid: Grid) -> Array:
        """A channel of tiny weights needs a larger scale, or its bias would overflow int32."""
        least = np.zeros(grid.scale.shape)
        for layer, index in weight.uses():
            if index == 1 and (found := self._bias(layer, grid)) is not None:
                _, bias, input_scale = found
                needed = np.abs(bias).reshape(-1, grid.scale.size).max(axis=0) / BIAS_STEPS
                floor = np.maximum(needed, 2 * SMALLEST_SCALE).reshape(least.shape)
                least = np.maximum(least, floor / input_scale)
        return least

    def _bias(self, layer: ir.Node, weights: Grid | None) -> tuple[Use, Array, float] | None:
        """A bias that an integer kernel can add to its sums, and the scale of the layer's input."""
        inputs = self._grids.get(layer.inputs[0]) if is_int8_product(layer) else None
        if inputs is None or weights is None or (use := bias_of(layer)) is None:
            return None
        bias = constant_array(use[0].inputs[use[1]])
        if bias is None or not (self._placement.is_quantizable(use[0]) and np.isfinite(bias).all()):
            return None
        if any(layer.attributes.get_float(factor, 1.0) != 1 for factor in ("alpha", "beta")):
            return None
        groups = layer.attributes.get_int("group", 1) if layer.op_type == "ConvTranspose" else 1
        if not bias.size or not bias.shape[-1:] == (bias.size,) == (groups * weights.scale.size,):
            return None
        return use, bias, float(inputs.scale)

    def quantize_bias(self, node: ir.Node, rewriter: Rewriter) -> None:
        weights = self._grids.get(node.inputs[1]) if is_int8_product(node) else None
        if weights is None or weights.zero_point.dtype != np.int8:
            return
        if (found := self._bias(node, weights)) is None:
            return
        (reader, index), bias, input_scale = found
        source = reader.inputs[index]
        assert source is not None
        with np.errstate(over="ignore"):
            scale = np.resize(weights.scale * np.float32(input_scale), bias.size)
        if not np.isfinite(scale).all():
            raise Decline("the scale of its bias would overflow, so the bias stays float")
        grid = Grid(scale, np.zeros(bias.size, np.int32), bias.ndim - 1)
        sentence = f"Stored the bias '{source.name}' as int32, in the units of {node.name}'s sums."
        with rewriter.rewrite(reader, sentence, formula="scale = x_scale · w_scale") as edit:
            rounded = _stored_as_integers(edit, source, bias, grid)
            edit.set_input(reader, index, edit.name_after(rounded, source.name, "rounded"))


def _look_up_integers(node: ir.Node, rewriter: Rewriter) -> None:
    """A runtime would convert the whole table in every run."""
    widening = producer(node.inputs[0], "DequantizeLinear")
    if widening is None or attribute(node, "axis", 0) or attribute(widening, "axis", 1):
        return
    steps, scales, zeros = (constant_array(operand(widening, index)) for index in range(3))
    if steps is None or scales is None or zeros is None or widening.inputs[0] is None:
        return
    if (
        steps.ndim == 2
        and steps.size >= _LARGE_TABLE
        and scales.shape == steps.shape[:1]
        and not zeros.any()
    ):
        sentence = f"{node.name} looks up the int8 rows, and only those are converted."
        with rewriter.rewrite(node, sentence) as edit:
            rows = rows_as_float(edit, widening.inputs[0], scales, node.inputs[1])
            edit.replace(node.outputs[0], rows)


def _formula(grid: Grid) -> str:
    return f"q = round(x / {format_number(grid.scale)}) + {grid.zero_point}"


def _parameters(edit: Edit, grid: Grid) -> tuple[ir.Value, ir.Value]:
    return edit.constant(grid.scale, "scale"), edit.constant(grid.zero_point, "zero_point")


def _quantize_dequantize(edit: Edit, source: ir.Value, grid: Grid) -> ir.Value:
    parameters = _parameters(edit, grid)
    steps = edit.name_after(edit.op("QuantizeLinear", source, *parameters), source.name, "q")
    return edit.op("DequantizeLinear", steps, *parameters)


def _stored_as_integers(edit: Edit, source: ir.Value, array: Array, grid: Grid) -> ir.Value:
    steps = edit.name_after(edit.constant(grid.quantize(array)), source.name, "q")
    return edit.op("DequantizeLinear", steps, *_parameters(edit, grid), axis=grid.axis)
