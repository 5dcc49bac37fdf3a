"""Real half precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from ...model import constant_array, make_tensor, subgraphs_of
from ...model.links import uses_of
from ...ops import Trait, is_kind
from ...ops.schemas import find_schema, has_stash_type, input_named, quantization_inputs
from ...quantization import fragile
from ...quantization.half import float32_regions
from ...quantization.parameters import HALF_OVERFLOW, HALF_UNDERFLOW, Array, largest_finite, to_half
from ...rewrite.edit import Edit, is_used
from ...rewrite.log import Decline
from ...rewrite.matching import producer
from ...rewrite.registry import register
from ...rewrite.rewriter import Rewriter
from ...support.text import listing
from .lowering import Lowering
from .preparation import is_float32, main_nodes

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT


@register
@dataclass(frozen=True)
class ConvertFp16(Lowering):
    """Turns weights and operators into float16, which halves the file.

    The inputs and outputs stay float32, and a Cast stands wherever the two types meet. A result
    beyond ±65504 becomes infinite.

    Numbers that float16 would ruin stay float32 until they are mixed into other data: a tiny
    epsilon, a huge constant, integers that can pass 2048, and the angles of Sin and Cos. An
    attention mask's constant is clipped instead. A remark names each node that stays.

    It takes the same blocklist as fake-fp16, so what you spared there can be shipped. As there,
    the result of a blocklisted node stays float32 until an operator that fake-fp16 maps reads it.
    Arithmetic on sizes, and operators that do not run in float16, stay float32 too.
    """

    name = "convert-fp16"

    def candidates(self, rewriter: Rewriter) -> list[ir.Node]:
        nodes = (node for node in main_nodes(rewriter) if not is_kind(node, "Constant"))
        return [node for node in nodes if any(is_float32(v, rewriter) for v in node.outputs)]

    def lower(self, rewriter: Rewriter, blocked: dict[str, str]) -> None:
        nodes = main_nodes(rewriter)
        fragile_nodes = float32_regions(nodes, rewriter.shapes) | fragile.under_any_rounding(nodes)
        conversion = _Conversion(blocked, fragile_nodes)
        rewriter.apply_at(conversion.convert_to_half, nodes)
        rewriter.apply_at(conversion.make_half_directly, conversion.down_casts())


class _Conversion:
    """Each node is converted alone, between Casts. A Cast back goes when its readers follow."""

    def __init__(self, blocked: dict[str, str], fragile_nodes: dict[ir.Node, str]) -> None:
        self._blocked, self._fragile = blocked, fragile_nodes
        self._spared: dict[ir.Value | None, str] = {}  # with the blocklisted node that it is from
        self._half_of: dict[ir.Value, ir.Value] = {}  # for the results of the Casts back
        self._copies: dict[tuple[ir.Value, ir.Graph], ir.Value] = {}

    def convert_to_half(self, node: ir.Node, rewriter: Rewriter) -> None:
        floats = [v for v in (*node.inputs, *node.outputs) if v and is_float32(v, rewriter)]
        if not floats or node.op_type == "Constant" or not any(map(is_used, node.outputs)):
            return
        self._decline_if_spared(node, floats)
        if subgraphs_of(node) or node.op_type == "ConstantOfShape":
            return
        if node.domain and is_kind(node, Trait.HALF_KERNEL):
            self._store_table(node, rewriter)
            return
        inputs, outputs = _convertible(node, rewriter)
        if not outputs and not any(node.inputs[index] in self._half_of for index in inputs):
            return  # such as a comparison of float32 values, which a Cast would only blur
        sentence = f"{node.name} now {'computes in' if outputs else 'reads'} float16."
        with rewriter.rewrite(node, sentence + _weight_note(node)) as edit:
            edit.set_inputs(node, {i: self._half(edit, node.inputs[i]) for i in inputs})
            for value in outputs:
                self._cast_back(edit, value)
            edit.infer_again(node)

    def _decline_if_spared(self, node: ir.Node, floats: list[ir.Value]) -> None:
        origin = next((self._spared[value] for value in floats if value in self._spared), None)
        if reason := self._blocked.get(str(node.name)):
            self._spared.update(dict.fromkeys(node.outputs, str(node.name)))
            raise Decline(reason)
        if origin is not None and not is_kind(node, Trait.HALF_KERNEL):
            self._spared.update(dict.fromkeys(node.outputs, origin))
            raise Decline(f"it reads what {origin} computed in float32")
        if node in self._fragile and not is_kind(node, Trait.MEASURES):
            raise Decline(self._fragile[node])

    def _store_table(self, node: ir.Node, rewriter: Rewriter) -> None:
        """onnxruntime cannot run the definition of SparseLengthsSum in float16."""
        if constant_array(table := node.inputs[0]) is None:
            raise Decline("it sums in float32, and its table is not a constant")
        sentence = f"Stored the table of {node.name} as float16. Its sums stay float32."
        with rewriter.rewrite(node, sentence) as edit:
            half = self._half(edit, table)
            edit.set_input(node, 0, edit.op("Cast", half, to=int(_FLOAT)))

    def _half(self, edit: Edit, value: ir.Value | None) -> ir.Value:
        assert value is not None
        if value in self._half_of:
            return self._half_of[value]
        if (value, edit.graph) not in self._copies:
            if (weight := constant_array(value)) is not None:
                copy = edit.constant(_half_weight(weight))
            else:
                copy = edit.op("Cast", value, to=int(_HALF))
            self._copies[value, edit.graph] = edit.name_after(copy, value.name, "half")
        return self._copies[value, edit.graph]

    def _cast_back(self, edit: Edit, value: ir.Value) -> None:
        """The float16 tensor keeps its name, unless that is a graph output's."""
        widen, uses = partial(edit.op, "Cast", to=int(_FLOAT)), list(value.uses())
        if value.is_graph_output():
            self._half_of[edit.route_through(value, widen, "half")] = value
        elif uses:
            wide = edit.name_after(edit.behind(value, widen), value.name, "float")
            edit.reroute(uses, wide)
            self._half_of[wide] = value
        edit.set_type(value, ir.TensorType(_HALF), value.shape)

    def down_casts(self) -> list[ir.Node]:
        return [node for copy in self._copies.values() if (node := copy.producer()) is not None]

    def make_half_directly(self, cast: ir.Node, rewriter: Rewriter) -> None:
        value = cast.inputs[0]
        maker = producer(value, "Cast", "ConstantOfShape")  # an attribute sets their type
        if value is None or maker is None:
            return
        if len(uses_of(value)) > 1 or value.is_graph_output() or value in self._spared:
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
            edit.set_type(value, ir.TensorType(_HALF), value.shape)
            edit.infer_again(maker)
            edit.replace(cast.outputs[0], value)


def _convertible(node: ir.Node, rewriter: Rewriter) -> tuple[list[int], list[ir.Value]]:
    """The positions of the float32 inputs, and the float32 outputs, that can become float16."""
    schema = None if node.domain else find_schema("", node.op_type, rewriter.opset(node))
    if schema is None:
        raise Decline("it is no standard operator, so it may have no float16 form")
    if quantization_inputs(node):
        raise Decline("a quantization scale can be too small for float16")
    if is_kind(node, Trait.NEEDS_FLOAT32):
        raise Decline(f"{node.op_type} does not run in float16")
    if is_kind(node, Trait.ASSEMBLES) and node.attributes.get_string("reduction", "none") != "none":
        raise Decline(f"onnxruntime cannot run {node.op_type} with a reduction in float16")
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
        if is_float32(value, rewriter) and index != input_named(node, "roi")  # rounding moves it
    }
    inputs = {index: kind for index, kind in inputs.items() if kind in allowed}
    results = [(i, value) for i, value in enumerate(node.outputs) if is_float32(value, rewriter)]
    outputs = [value for i, value in results if type_of(schema.outputs, i) in inputs.values()]
    if "dtype" in node.attributes and outputs:
        raise Decline("an attribute fixes the type of its result")
    if len(outputs) < len(results) and not (is_kind(node, "Cast") or has_stash_type(node)):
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
        if weight is not None and weight.dtype == np.float32 and test(largest_finite(weight)):
            names.append(f"'{value.name}'")
    return listing(names)


def _weight_note(node: ir.Node) -> str:
    notes = {
        "Clipped to ±65504": _weights_of(node, lambda size: size >= HALF_OVERFLOW),
        "Too small for it, and now 0": _weights_of(node, lambda size: 0 < size <= HALF_UNDERFLOW),
    }
    return "".join(f" {note}: {names}." for note, names in notes.items() if names)
