"""Real half precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...model import constant_array, make_tensor, missing_weights, subgraphs_of
from ...ops.schemas import find_schema
from ...quantization import fragile
from ...quantization.half import is_mapped
from ...quantization.parameters import HALF_OVERFLOW, HALF_UNDERFLOW, Array, to_half
from ...rewrite.edit import Edit, is_used
from ...rewrite.log import Decline
from ...rewrite.options import option
from ...rewrite.registry import Pass, Phase, register
from ...rewrite.rewriter import Rewriter
from ...support.errors import InputError
from ...support.text import listing
from .preparation import BLOCKLIST_HELP, inline_unless_blocked, is_float32, main_nodes, name_after

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT
# An attribute decides the type of what these make.
_SOURCES = ("Cast", "ConstantOfShape")
_QUANTIZING = ("QuantizeLinear", "DequantizeLinear", "QLinearMatMul")
# A float32 result of these stays one whatever they read, by `to` or by `stash_type`.
_OWN_RESULT_TYPE = ("Cast", "LayerNormalization")
# By operator: an input that holds positions, which half precision would move.
_EXACT_INPUTS = {"Resize": 1}


@register
@dataclass(frozen=True)
class ConvertFp16(Pass):
    """Turns weights and operators into float16, which halves the file.

    The inputs and outputs stay float32, and a Cast stands wherever the two types meet. A result
    beyond ±65504 becomes infinite. A node with a weight beyond that stays float32, unless the
    weight is an attention mask's, which is clipped.

    It takes the same blocklist as fake-fp16, so what you spared there can be shipped. As there,
    the result of a blocklisted node stays float32 until an operator that fake-fp16 maps reads it.
    Arithmetic on sizes, and operators that have no float16 form, stay float32 too.
    """

    name = "convert-fp16"
    phase = Phase.LOWER
    exact = False
    needs_weights = True

    blocklist: tuple[str, ...] = option((), BLOCKLIST_HELP)

    def run(self, rewriter: Rewriter) -> None:
        if missing := missing_weights(rewriter.model):
            raise InputError(f"convert-fp16 needs the weights in '{missing[0].location}'.")
        blocked = inline_unless_blocked(rewriter, self.blocklist)
        nodes = main_nodes(rewriter)
        conversion = _Conversion(nodes, blocked)
        rewriter.apply_at(conversion.convert_to_half, nodes)
        rewriter.apply_at(conversion.make_half_directly, conversion.down_casts())


class _Conversion:
    """Each node is converted alone, between Casts. A Cast back goes when its readers follow."""

    def __init__(self, nodes: list[ir.Node], blocked: dict[str, str]) -> None:
        self._blocked = blocked
        self._fragile = fragile.under_any_rounding(nodes)
        self._masks = fragile.masks(nodes)
        self._spared: dict[ir.Value | None, str] = {}  # with the spared node that it is from
        self._half_of: dict[ir.Value, ir.Value] = {}  # for the results of the Casts back
        self._copies: dict[tuple[ir.Value, ir.Graph], ir.Value] = {}

    def convert_to_half(self, node: ir.Node, rewriter: Rewriter) -> None:
        floats = [v for v in (*node.inputs, *node.outputs) if v and is_float32(v, rewriter)]
        if not floats or node.op_type == "Constant" or not any(map(is_used, node.outputs)):
            return
        self._require_wanted(node, floats)
        if subgraphs_of(node) or node.op_type == "ConstantOfShape":
            return
        if node.domain and is_mapped(node):
            self._store_table(node, rewriter)
            return
        inputs, outputs = _convertible(node, rewriter)
        if not outputs and not any(node.inputs[index] in self._half_of for index in inputs):
            return  # such as a comparison of float32 values, which a Cast would only blur
        sentence = f"{node.name} now {'computes in' if outputs else 'reads'} float16."
        with rewriter.rewrite(node, sentence + _weight_note(node)) as edit:
            for index in inputs:
                edit.set_input(node, index, self._half(edit, rewriter, node.inputs[index]))
            for value in outputs:
                self._cast_back(edit, rewriter, node, value)
            edit.infer_again(node)

    def _require_wanted(self, node: ir.Node, floats: list[ir.Value]) -> None:
        origin = next((self._spared[value] for value in floats if value in self._spared), None)
        reason = self._blocked.get(str(node.name))
        if node not in self._masks and (huge := _weights_of(node, _is_too_large)):
            reason = reason or f"float16 cannot hold {huge}"
        if reason:
            self._spared.update(dict.fromkeys(node.outputs, str(node.name)))
            raise Decline(reason)
        if origin is not None and not is_mapped(node):
            self._spared.update(dict.fromkeys(node.outputs, origin))
            raise Decline(f"it reads what {origin} computed in float32")
        if node in self._fragile and node.op_type not in ("Shape", "Size"):
            raise Decline(self._fragile[node])

    def _store_table(self, node: ir.Node, rewriter: Rewriter) -> None:
        """onnxruntime cannot run the definition of SparseLengthsSum in float16."""
        if constant_array(table := node.inputs[0]) is None:
            raise Decline("it sums in float32, and its table is not a constant")
        sentence = f"Stored the table of {node.name} as float16. Its sums stay float32."
        with rewriter.rewrite(node, sentence) as edit:
            half = self._half(edit, rewriter, table)
            edit.set_input(node, 0, edit.op("Cast", half, to=int(_FLOAT)))

    def _half(self, edit: Edit, rewriter: Rewriter, value: ir.Value | None) -> ir.Value:
        assert value is not None
        if value in self._half_of:
            return self._half_of[value]
        if (value, edit.graph) not in self._copies:
            if (weight := constant_array(value)) is not None:
                copy = edit.constant(_half_weight(weight))
            else:
                copy = edit.op("Cast", value, to=int(_HALF))
            self._copies[value, edit.graph] = name_after(rewriter, copy, value.name, "half")
        return self._copies[value, edit.graph]

    def _cast_back(self, edit: Edit, rewriter: Rewriter, node: ir.Node, value: ir.Value) -> None:
        """The float16 tensor keeps its name, unless that is a graph output's."""
        if is_used(value):
            name, uses = value.name, list(value.uses())
            cast = edit.node("Cast", [value], {"to": int(_FLOAT)})
            node.append(cast)
            self._half_of[wide := cast.outputs[0]] = value
            if value.is_graph_output():
                edit.replace(value, wide)
                name_after(rewriter, value, name, "half")
            else:
                name_after(rewriter, wide, name, "float")
                for reader, index in uses:
                    reader.replace_input_with(index, wide)
        value.type = ir.TensorType(_HALF)

    def down_casts(self) -> list[ir.Node]:
        return [node for copy in self._copies.values() if (node := copy.producer()) is not None]

    def make_half_directly(self, cast: ir.Node, rewriter: Rewriter) -> None:
        value = cast.inputs[0]
        maker = None if value is None else value.producer()
        if value is None or maker is None or maker.domain or maker.op_type not in _SOURCES:
            return
        if len(value.uses()) > 1 or value.is_graph_output() or value in self._spared:
            return
        if maker.op_type == "Cast" and rewriter.shapes[maker.inputs[0]].dtype is ir.DataType.STRING:
            return
        with rewriter.rewrite(maker, f"{maker.name} now makes float16 itself.") as edit:
            if maker.op_type == "Cast":
                edit.set_attribute(maker, "to", int(_HALF))
            else:
                fill = maker.attributes.get_tensor("value")
                number = np.zeros(1) if fill is None else fill.numpy()
                edit.set_attribute(maker, "value", make_tensor(_half_weight(number)))
            value.type = ir.TensorType(_HALF)
            edit.infer_again(maker)
            edit.replace(cast.outputs[0], value)


def _convertible(node: ir.Node, rewriter: Rewriter) -> tuple[list[int], list[ir.Value]]:
    """The positions of the float32 inputs, and the float32 outputs, that can become float16."""
    schema = None if node.domain else find_schema("", node.op_type, rewriter.opset(node))
    if schema is None:
        raise Decline("it is no standard operator, so it may have no float16 form")
    if node.op_type in _QUANTIZING:
        raise Decline("a quantization scale can be too small for float16")
    facts = [
        rewriter.shapes[value] for value in (*node.inputs, *node.outputs) if value and value.name
    ]
    if any(info.dtype is None or info.contents is not None for info in facts):
        raise Decline("it works on a sequence, or on a tensor whose type is not known")
    allowed = {
        constraint.type_param_str
        for constraint in schema.type_constraints
        if "tensor(float16)" in constraint.allowed_type_strs
    }

    def type_of(formals: Sequence[Any], index: int) -> str:
        return str(formals[min(index, len(formals) - 1)].type_str)

    inputs = {
        index: type_of(schema.inputs, index)
        for index, value in enumerate(node.inputs)
        if is_float32(value, rewriter) and index != _EXACT_INPUTS.get(node.op_type)
    }
    inputs = {index: kind for index, kind in inputs.items() if kind in allowed}
    results = [(i, value) for i, value in enumerate(node.outputs) if is_float32(value, rewriter)]
    outputs = [value for i, value in results if type_of(schema.outputs, i) in inputs.values()]
    if "dtype" in node.attributes and outputs:
        raise Decline("an attribute fixes the type of its result")
    if len(outputs) < len(results) and node.op_type not in _OWN_RESULT_TYPE:
        raise Decline(f"{node.op_type} has no float16 form that follows its inputs in this opset")
    return list(inputs), outputs


def _half_weight(weight: Array) -> Array:
    """An infinity, as in a mask, stays one."""
    is_infinite = np.isinf(weight)
    half = to_half(weight, clamp=True)
    return np.where(is_infinite, to_half(weight, clamp=False), half) if is_infinite.any() else half


def _weights_of(node: ir.Node, test: Callable[[float], bool]) -> str:
    """The names of the float32 weights whose largest finite magnitude passes the test."""
    names = []
    for value in filter(None, dict.fromkeys(node.inputs)):
        weight = constant_array(value)
        if weight is not None and weight.dtype == np.float32:
            largest = max(weight.max(initial=0), -weight.min(initial=0))
            if not np.isfinite(largest):
                largest = np.abs(weight[np.isfinite(weight)]).max(initial=0)
            names += [f"'{value.name}'"] * test(float(largest))
    return listing(names)


def _is_too_large(magnitude: float) -> bool:
    return magnitude >= HALF_OVERFLOW


def _weight_note(node: ir.Node) -> str:
    notes = {
        "Clipped to ±65504": _weights_of(node, _is_too_large),
        "Too small for it, and now 0": _weights_of(node, lambda size: 0 < size <= HALF_UNDERFLOW),
    }
    return "".join(f" {note}: {names}." for note, names in notes.items() if names)
