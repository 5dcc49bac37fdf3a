"""Making the scales and zero points of quantized operators constant."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...model import MissingTensor, constant_tensor, subgraphs_of
from ...ops import OWN_DOMAIN, why_unrepeatable
from ...ops.schemas import quantization_inputs
from ...quantization import operators
from ...quantization.distribution import Distribution
from ...quantization.parameters import Array, activation_grid
from ...rewrite.edit import Edit, is_used
from ...rewrite.functions import define_function
from ...rewrite.log import Decline
from ...rewrite.matching import operand, require_constant
from ...rewrite.registry import Pass, register
from ...rewrite.rewriter import Rewriter
from ...runtime import evaluate_node
from ...support.errors import LimitError, RunError
from ...support.text import format_number, listing
from ..cleanup.dead_code import remove_uncalled_functions
from ..interface.opset import raise_opset

# Each operator's definition, and how many inputs it has while its parameters are one of them.
_INT8_OPERATORS = {"Int8Quantize": (operators.int8_quantize, 2), "Int8FC": (operators.int8_fc, 4)}
_LONGEST_CHAIN = 64  # of nodes that compute a parameter


@register
@dataclass(frozen=True)
class FreezeQuantParams(Pass):
    """Makes the scale and zero point of each quantized operator constant.

    A backend that knows them in advance can fold them into its kernels. Int8Quantize and Int8FC
    absorb a constant last input as the attributes y_scale and y_zero_point, which is exact, and so
    is storing a parameter that was computed from constants.

    The rest is lossy. A parameter that a caller could override keeps its default, and is an input
    no more. Given calibration data, DynamicQuantizeLinear, which measures its input in every run,
    becomes a QuantizeLinear over the calibrated range, and any other scale that depends on the
    inputs takes its largest calibrated value.
    """

    name = "freeze-quant-params"
    exact = False
    exact_rules = ("absorb-parameters", "store-computed", "upgrade-opset", "remove-functions")
    needs_weights = True
    needs_data = True

    def run(self, rewriter: Rewriter) -> None:
        int8_nodes = [node for node in rewriter.nodes() if _takes_parameters(node)]
        if any(constant_tensor(node.inputs[-1]) is not None for node in int8_nodes):
            raise_opset(rewriter, operators.INT8_OPSET)
        rewriter.apply_at(absorb_parameters, int8_nodes)
        if int8_nodes:
            remove_uncalled_functions(rewriter)
        measured = _Measurements(rewriter)
        rewriter.apply(measured.freeze_dynamic, "DynamicQuantizeLinear")
        for rule in (store_computed, store_defaults, measured.store_calibrated):
            rewriter.apply_at(rule, _quantized_nodes(rewriter))


def _takes_parameters(node: ir.Node) -> bool:
    is_ours = node.domain == OWN_DOMAIN and node.op_type in _INT8_OPERATORS
    return is_ours and len(node.inputs) == _INT8_OPERATORS[node.op_type][1]


def absorb_parameters(node: ir.Node, rewriter: Rewriter) -> None:
    params = require_constant(node.inputs[-1], "its [scale, zero point]")
    if params.shape != (2,) or params.dtype != np.float32:
        raise Decline("its last input is not a float32 [scale, zero point]")
    if not (np.isfinite(params).all() and params[0] > 0):
        raise Decline("its scale must be above 0, and both parameters finite")
    scale, zero_point = float(params[0]), int(np.clip(np.rint(params[1]), 0, 255))
    define, _ = _INT8_OPERATORS[node.op_type]
    function = ir.serde.deserialize_function(define(rewriter.opset(node), frozen=True))
    sentence = (
        f"{node.name} now holds its output's scale, {format_number(scale)}, and zero point, "
        f"{zero_point}, as attributes: they were constant."
    )
    with rewriter.rewrite(node, sentence) as edit:
        edit.set_operator(node, define_function(rewriter, edit, function), operators.FROZEN)
        edit.drop_inputs(node, len(node.inputs) - 1)
        edit.set_attribute(node, "y_scale", scale)
        edit.set_attribute(node, "y_zero_point", zero_point)
        edit.infer_again(node)


def _quantized_nodes(rewriter: Rewriter) -> list[ir.Node]:
    """Without those that define an Int8 operator, whose parameters are the caller's business."""
    functions = rewriter.model.functions.values()
    defining = {node for f in functions if f.name in _INT8_OPERATORS for node in f.graph}
    return [node for node in rewriter.nodes() if quantization_inputs(node) and node not in defining]


def _open_parameters(node: ir.Node) -> list[ir.Value]:
    values = (
        operand(node, index) for group in quantization_inputs(node).values() for index in group
    )
    return [v for v in dict.fromkeys(values) if v is not None and constant_tensor(v) is None]


def store_computed(node: ir.Node, rewriter: Rewriter) -> None:
    if values := _known_parameters(node, rewriter, defaults=False):
        sentence = f"Stored {_names(values)} for {node.name}: computed from constants alone."
        with rewriter.rewrite(node, sentence) as edit:
            _store(edit, values)


def store_defaults(node: ir.Node, rewriter: Rewriter) -> None:
    if values := _known_parameters(node, rewriter, defaults=True):
        sentence = f"Froze {_names(values)} for {node.name} at the default: no caller can set it."
        inputs = rewriter.model.graph.inputs
        overridable = [value for value in inputs if value.is_initializer() and is_used(value)]
        with rewriter.rewrite(node, sentence) as edit:
            _store(edit, values)
            edit.finish()  # which shows the inputs that have lost their last reader
            for value in [value for value in overridable if not is_used(value)]:
                edit.drop_graph_input(value)


def _known_parameters(node: ir.Node, rewriter: Rewriter, defaults: bool) -> dict[ir.Value, Array]:
    known: dict[ir.Value, Array | None] = {}

    def evaluate(value: ir.Value, depth: int) -> Array | None:
        tensor = value.const_value if defaults and value.is_initializer() else None
        if (tensor := tensor or constant_tensor(value)) is not None:
            return None if isinstance(tensor, MissingTensor) else tensor.numpy()
        maker = value.producer()
        if value in known or maker is None or depth > _LONGEST_CHAIN:
            return known.get(value)
        known[value] = None
        inputs = {v: evaluate(v, depth + 1) for v in maker.inputs if v is not None}
        if any(array is None for array in inputs.values()):
            return None
        if subgraphs_of(maker) or why_unrepeatable(maker, rewriter.model):
            return None
        arrays = [None if v is None else inputs[v] for v in maker.inputs]
        try:
            results = evaluate_node(maker, arrays, rewriter.opsets(maker), rewriter.model)
        except (RunError, LimitError):
            return None
        known.update(zip(maker.outputs, results, strict=True))
        return known[value]

    found = {value: evaluate(value, 0) for value in _open_parameters(node)}
    return {value: array for value, array in found.items() if array is not None}


def _store(edit: Edit, values: dict[ir.Value, Array]) -> None:
    """All readers get the constant: a Mul that undoes a scale must use the same one."""
    for value, array in values.items():
        constant = edit.constant(array, "frozen")
        if value.graph is edit.graph and not value.is_graph_output():
            edit.replace(value, constant)
            continue
        for reader, index in value.uses():
            if reader.graph is edit.graph:
                edit.set_input(reader, index, constant)


def _names(values: dict[ir.Value, Array]) -> str:
    return listing([f"'{value.name}'" for value in values])


class _Measurements:
    """What the operators with parameters that depend on the inputs saw during calibration."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._inputs = {node: Distribution() for node in rewriter.nodes("DynamicQuantizeLinear")}
        self._open = {node for node in _quantized_nodes(rewriter) if _open_parameters(node)}
        self._largest: dict[ir.Value, Array] = {}
        self._varying: set[ir.Value] = set()
        self._data = ""  # what it was calibrated on
        if rewriter.data.calibration and (self._inputs or self._open):
            from ...quantization.calibration import calibrate  # kept out of start-up

            samples = rewriter.data.calibration_for(rewriter.model)
            calibrate(rewriter.model, samples, self._watch, rewriter.data.progress)
            self._data = samples.describe("calibration")

    def _watch(self, event: Any) -> None:
        node = event.node
        if node in self._inputs:
            self._inputs[node].add(event.inputs[0])
        for group in quantization_inputs(node).values() if node in self._open else ():
            given = [index for index in group if operand(node, index) is not None]
            self._keep_largest({node.inputs[index]: event.inputs[index] for index in given})

    def _keep_largest(self, group: dict[ir.Value, Array]) -> None:
        """The largest scale so far, with the zero point that came with it."""
        is_larger: Any = None
        for value, array in group.items():
            held = self._largest.setdefault(value, array)
            if held.shape != array.shape:
                self._varying.update(group)
                return
            if is_larger is None:
                is_larger = array > held
            self._largest[value] = np.where(is_larger, array, held).reshape(array.shape)

    def _require_data(self, what: str) -> None:
        if not self._data:
            raise Decline(f"{what} not constant, and there is no calibration data to choose from")

    def freeze_dynamic(self, node: ir.Node, rewriter: Rewriter) -> None:
        self._require_data("its scale and zero point are")
        seen = self._inputs[node]
        if seen.not_finite or not seen.finite:
            raise Decline("the calibration data gave its input no finite range")
        scale, zero_point, _ = activation_grid(seen.low, seen.high)
        sentence = (
            f"{node.name} measured its input in every run. It is now a QuantizeLinear over the "
            f"range seen in {self._data}, "
            f"{format_number(seen.low)} to {format_number(seen.high)}."
        )
        formula = f"scale = {format_number(scale)}, zero point = {zero_point}"
        with rewriter.rewrite(node, sentence, formula=formula) as edit:
            parameters = edit.constant(scale, "scale"), edit.constant(zero_point, "zero_point")
            results = edit.op("QuantizeLinear", node.inputs[0], *parameters), *parameters
            for old, new in zip(node.outputs, results, strict=False):
                if is_used(old):
                    edit.replace(old, new)

    def store_calibrated(self, node: ir.Node, rewriter: Rewriter) -> None:
        values = _open_parameters(node)
        makers = [value.producer() for value in values]
        if not values or any(maker in self._inputs for maker in makers):
            return  # a DynamicQuantizeLinear that stayed has its own remark
        for value, maker in zip(values, makers, strict=True):
            if maker is None:
                raise Decline(f"'{value.name}' is not constant: it is an input with no default")
            self._require_data(f"'{value.name}' is")
            if value not in self._largest or value in self._varying:
                raise Decline(f"'{value.name}' is not constant, and calibration gave it no value")
        chosen = {value: self._largest[value] for value in values}
        sentence = f"Froze {_names(chosen)} for {node.name} at the largest calibrated scale."
        with rewriter.rewrite(node, sentence) as edit:
            _store(edit, chosen)
