"""Making a scene of a graph, in two steps.

Rows and shapes are most of the work, and most cards end up inside closed blocks. So a scene is
first made without them, and they are filled in for what still shows after folding.
"""

from collections.abc import Callable, Mapping
from functools import cached_property

import onnx_ir as ir

from ..model import MapType, captured_values, constant_tensor, dtype_name, subgraphs_of
from ..model.scopes import ModelIndex
from ..model.tensors import describe_tensor
from ..ops import Trait, is_kind, operator_of
from ..ops.attributes import summary_of
from ..ops.schemas import input_name
from ..support.text import format_shape, plural
from .clutter import quantization_pairs, shape_arithmetic
from .scene import Card, Kind, Link, Row, Scene, spot_of, with_labels
from .style import elide

# A tensor's shape as it is drawn, and written the other way for hovering.
Label = Callable[[ir.Value], tuple[str, str]]

_MOST_ROWS = 6


class BareScene(Scene):
    """`changes` marks nodes by id; `twins` moves a card from its own spot to another."""

    def __init__(
        self,
        index: ModelIndex,
        scope: str,
        label: Label,
        parameters: Mapping[str, int],
        changes: Mapping[str, str],
        twins: Mapping[str, str],
        hide_shape_arithmetic: bool = False,
        quant_badges: bool = False,
    ) -> None:
        super().__init__()
        self._index, self._label, self._twins = index, label, twins
        self.nodes: dict[str, ir.Node] = {}  # by spot
        self._source: dict[ir.Value, str] = {}
        self._badges: dict[ir.Value, str] = {}
        self._quantized_weights: dict[ir.Value, ir.TensorProtocol] = {}
        if scope not in index.scopes:
            return
        self._graph = graph = index.scopes[scope].graph
        self._hidden = shape_arithmetic(graph) if hide_shape_arithmetic else set()
        badged = quantization_pairs(graph) if quant_badges else set()
        for value in graph.inputs:
            if not value.is_initializer():
                self._add_source("input", value)
        for node in graph:
            if node in badged:
                self._add_badge(node)
            elif node not in self._hidden and not _is_folded_into_readers(node):
                name = str(node.name)
                self._add_node(node, name, parameters.get(name, 0), changes.get(name, ""))
        for value in graph.outputs:
            if value not in self._source:
                self._add_source("input", value)
            self._link(value, self._add_end("output", value, _type_text(value)))

    def filled_in(self, folded: Scene | None = None) -> Scene:
        """All of this scene, or what `fold` has left of it, with its rows and shapes."""
        scene, tensors = folded or self, self._index.tensors
        cards = dict(scene.cards)
        for spot, card in cards.items():
            if card.kind == "node":
                cards[spot] = self._node_card(self.nodes[spot], card)
            elif card.kind in ("input", "capture"):
                cards[spot] = card._replace(
                    label=self._label(tensors[card.name])[0], tensor=card.name
                )
        links = []
        for link in scene.links:
            value = tensors[link.tensor]
            (label, aside), origin = self._label(value), self._origins.get(value, "")
            links.append(link._replace(label=label, aside=aside, origin=origin))
        return with_labels(Scene(cards, links))

    # The bare cards and links

    def _add_source(self, kind: Kind, value: ir.Value) -> None:
        note = "from the outer graph" if kind == "capture" else _type_text(value)
        self._source[value] = self._add_end(kind, value, note)

    def _add_end(self, kind: Kind, value: ir.Value, note: str) -> str:
        rows = ((note, ""),) if note else ()
        card = Card(kind, self._index.key_of[value], elide(str(value.name), 28), rows=rows)
        return self._place(spot_of(kind, value.name), card)

    def _add_badge(self, node: ir.Node) -> None:
        """Leave out a QuantizeLinear or DequantizeLinear: its readers show what it did."""
        operand, result = node.inputs[0], node.outputs[0]
        assert operand is not None
        zero_point = _stored(node.inputs[2]) if len(node.inputs) > 2 and node.inputs[2] else None
        weight = self._quantized_weights.get(operand) or _stored(operand)
        if weight is not None:
            self._quantized_weights[result] = weight
        else:
            if operand not in self._source:
                self._add_source("capture", operand)
            self._source[result] = self._source[operand]
        typed = zero_point or (weight if node.op_type == "DequantizeLinear" else None)
        grid = dtype_name(typed.dtype) if typed else "quantized"
        earlier = self._badges.get(operand, "")
        # A pair that follows another adds to its badge; the second half of a pair adds nothing.
        is_new = node.op_type == "QuantizeLinear" or not earlier
        self._badges[result] = ", ".join(filter(None, [earlier, grid * is_new]))

    def _add_node(self, node: ir.Node, name: str, parameters: int, change: str) -> None:
        source, weights = self._source, self._quantized_weights
        is_captured: dict[ir.Value, bool] = {}
        for value in node.inputs:
            if value is not None and not self._is_row(value):
                is_captured[value] = False
            elif value in weights:
                parameters += weights[value].size
        for value in captured_values(node) if node.attributes.data else ():
            if not self._is_row(value):
                is_captured.setdefault(value, True)
        for value in is_captured:
            if value not in source:
                self._add_source("capture", value)
        card = Card("node", name, "", change=change, nodes=(name,), parameters=parameters)
        spot = self._place(spot_of("node", name), card)
        self.nodes[spot] = node
        for value, captured in is_captured.items():
            self._link(value, spot, captured)
        for value in node.outputs:
            source[value] = spot

    def _is_row(self, value: ir.Value) -> bool:
        """Whether its readers show it on their cards, in place of a link."""
        return (
            _stored(value) is not None
            or value in self._quantized_weights
            or value.producer() in self._hidden
        )

    def _place(self, spot: str, card: Card) -> str:
        spot = self._twins.get(spot, spot)
        self.cards[spot] = card
        return spot

    def _link(self, value: ir.Value, target: str, captured: bool = False) -> None:
        source, key = self._source[value], self._index.key_of[value]
        captured = captured or self.cards[source].kind == "capture"
        badge = self._badges.get(value, "")
        self.links.append(Link(source, target, key, captured=captured, badge=badge))

    # What is filled in

    def _node_card(self, node: ir.Node, bare: Card) -> Card:
        rows = [(name, f"{figure:,}") for name, figure in summary_of(node).items()]
        rows += self._input_rows(node)
        if len(rows) > _MOST_ROWS:
            rows[_MOST_ROWS - 1 :] = [(f"{len(rows) - _MOST_ROWS + 1} more", "")]
        bodies, doors = self._index.entered_by(node), {}
        for (attribute, body), scope in zip(subgraphs_of(node), bodies, strict=False):
            role = elide(f"› {attribute}", 16)
            rows.append((role, plural(sum(n.op_type != "Constant" for n in body), "operator")))
            doors[role] = scope.key
        result = next((value for value in node.outputs if value.name), None)
        return bare._replace(
            title=elide(node.op_type, 28),
            family=operator_of(node).family,
            rows=((elide(bare.name, 22), ""), *((elide(role, 16), text) for role, text in rows)),
            label="" if result is None else self._label(result)[0],
            tensor="" if result is None else self._index.key_of[result],
            enters=bodies[0].key if bodies else "",
            doors=doors,
        )

    def _input_rows(self, node: ir.Node) -> list[Row]:
        rows = []
        for position, value in enumerate(node.inputs):
            if value is None:
                continue
            if (tensor := _stored(value)) is not None:
                text = describe_tensor(tensor)
            elif (tensor := self._quantized_weights.get(value)) is not None:
                text = f"{self._badges[value]} {format_shape(tensor.shape.numpy())}"
            elif value.producer() in self._hidden:
                text = "from shapes"
            else:
                continue
            opset = self._index.opset_of(node)
            rows.append((input_name(node.domain, node.op_type, opset, position), text))
        return rows

    @cached_property
    def _origins(self) -> dict[ir.Value, str]:
        """The tensors that are made of one input's values, as a mask is, among several inputs."""
        inputs = [value for value in self._graph.inputs if not value.is_initializer()]
        if len(inputs) < 2:
            return {}
        origins = {value: str(value.name) for value in inputs}  # "" for a mixture
        for node in self._graph:
            names = {origins[value] for value in node.inputs if value in origins}
            if names and not is_kind(node, Trait.MEASURES):
                origins.update(dict.fromkeys(node.outputs, names.pop() if len(names) == 1 else ""))
        return origins


def _stored(value: ir.Value) -> ir.TensorProtocol | None:
    """A constant, or the default of an input that can be overridden."""
    return value.const_value if value.is_initializer() else constant_tensor(value)


def _is_folded_into_readers(node: ir.Node) -> bool:
    if node.op_type != "Constant" or not node.outputs:
        return False
    value = node.outputs[0]
    return bool(value.uses()) and not value.is_graph_output() and _stored(value) is not None


def _type_text(value: ir.Value) -> str:
    if isinstance(value.type, ir.TensorType):
        return dtype_name(value.type.dtype)
    if isinstance(value.type, ir.SequenceType) and isinstance(value.type.elem_type, MapType):
        return "sequence of maps"
    return "" if value.type is None else type(value.type).__name__.removesuffix("Type").lower()
