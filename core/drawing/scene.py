"""The visible graph of one scope: a card for each operator, with constants as rows inside it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import onnx_ir as ir

from ..model import MapType, captured_values, constant_tensor, dtype_name, subgraphs_of
from ..model.scopes import ModelIndex
from ..model.tensors import describe_tensor
from ..ops import Trait, is_kind, operator_of
from ..ops.attributes import summary_of
from ..ops.schemas import input_name
from ..support.text import format_shape, plural
from .clutter import quantization_pairs, shape_arithmetic
from .style import elide

Kind = Literal["node", "input", "output", "capture", "block", "gap", "port"]
# A tensor's shape as it is drawn, and written the other way for hovering.
Label = Callable[[ir.Value], tuple[str, str]]
Row = tuple[str, str]

_MOST_ROWS = 6


@dataclass(frozen=True)
class Card:
    kind: Kind
    name: str  # what a click selects: a node's id, a tensor's key or a block's path
    title: str
    family: str = ""
    rows: tuple[Row, ...] = ()
    label: str = ""  # the shape of what leaves it
    tensor: str = ""  # and its key, if that is one tensor
    change: str = ""  # removed, added or altered
    nodes: tuple[str, ...] = ()  # the nodes that it stands for
    parameters: int = 0
    enters: str = ""  # the scope that a double click opens
    doors: Mapping[str, str] = field(default_factory=dict)  # or, on one of these rows, this scope
    colour: str = ""  # in place of the family's
    tally: Mapping[str, int] = field(default_factory=dict)  # a block's nodes, by their change
    sides: tuple[int, ...] = ()  # in a merged diff, those that have it


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    tensor: str
    label: str
    aside: str = ""  # the shape written the other way
    origin: str = ""  # of several inputs, the only one whose values reach the tensor
    captured: bool = False  # crosses the border of a subgraph
    badge: str = ""  # stands for a Quantize/Dequantize pair on the way
    change: str = ""  # in a merged diff: removed or added

    @property
    def edge(self) -> tuple[str, str]:
        return self.source, self.target


@dataclass
class Scene:
    """Cards by spot, the key of a place in the layout. Both sides of a diff share the spots."""

    cards: dict[str, Card] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)


def build_scene(
    index: ModelIndex,
    scope: str,
    label: Label,
    parameters: Mapping[str, int],
    changes: Mapping[str, str],
    twins: Mapping[str, str],
    hide_shape_arithmetic: bool = False,
    quant_badges: bool = False,
) -> Scene:
    """`changes` marks nodes by id; `twins` moves a card from its own spot to another."""
    if scope not in index.scopes:
        return Scene()
    graph = index.scopes[scope].graph
    builder = _Builder(index, label, twins, _origins(graph))
    for value in graph.inputs:
        if not value.is_initializer():
            builder.add_source("input", value)
    hidden = shape_arithmetic(graph) if hide_shape_arithmetic else set()
    badged = quantization_pairs(graph) if quant_badges else set()
    for node in graph:
        if node in badged:
            builder.add_badge(node)
        elif node not in hidden and not _is_folded_into_readers(node):
            name = str(node.name)
            builder.add_node(node, parameters.get(name, 0), changes.get(name, ""), hidden)
    for value in graph.outputs:
        builder.add_output(value)
    return builder.scene


def with_labels(scene: Scene) -> Scene:
    """Under each card, the shape of what its links carry. A block or a Split can give several."""
    leaving: dict[str, dict[str, str]] = defaultdict(dict)
    for link in scene.links:
        leaving[link.source][link.tensor] = link.label
    cards = dict(scene.cards)
    for spot, labels in leaving.items():
        if labels == {cards[spot].tensor: cards[spot].label}:
            continue
        (first, label), *others = labels.items()
        if any(other != label for _, other in others):
            label = plural(len(labels), "tensor")
        cards[spot] = replace(cards[spot], label=label, tensor="" if others else first)
    return Scene(cards, scene.links)


def _origins(graph: ir.Graph) -> dict[ir.Value, str]:
    """The tensors that are made of one input's values, as a mask is, in a graph with several."""
    inputs = [value for value in graph.inputs if not value.is_initializer()]
    if len(inputs) < 2:
        return {}
    origins = {value: str(value.name) for value in inputs}  # "" for a mixture
    for node in graph:
        names = {origins[value] for value in node.inputs if value in origins}
        if names and not is_kind(node, Trait.MEASURES):
            origins.update(dict.fromkeys(node.outputs, names.pop() if len(names) == 1 else ""))
    return origins


def spot_of(kind: Kind, name: str | None) -> str:
    return f"{kind}:{name}"


class _Builder:
    def __init__(
        self,
        index: ModelIndex,
        label: Label,
        twins: Mapping[str, str],
        origins: Mapping[ir.Value, str],
    ) -> None:
        self.scene = Scene()
        self._index, self._label, self._twins, self._origins = index, label, twins, origins
        self._source: dict[ir.Value, str] = {}
        self._badges: dict[ir.Value, str] = {}
        self._quantized_weights: dict[ir.Value, ir.TensorProtocol] = {}

    def add_source(self, kind: Kind, value: ir.Value) -> None:
        note = "from the outer graph" if kind == "capture" else _type_text(value)
        card = Card(
            kind,
            self._index.key_of[value],
            elide(str(value.name), 28),
            rows=((note, ""),) if note else (),
            label=self._label(value)[0],
            tensor=self._index.key_of[value],
        )
        self._source[value] = self._place(spot_of(kind, value.name), card)

    def add_badge(self, node: ir.Node) -> None:
        """Leave out a QuantizeLinear or DequantizeLinear: its readers show what it did."""
        operand, result = node.inputs[0], node.outputs[0]
        assert operand is not None
        zero_point = _stored(node.inputs[2]) if len(node.inputs) > 2 and node.inputs[2] else None
        weight = self._quantized_weights.get(operand) or _stored(operand)
        if weight is not None:
            self._quantized_weights[result] = weight
        else:
            if operand not in self._source:
                self.add_source("capture", operand)
            self._source[result] = self._source[operand]
        typed = zero_point or (weight if node.op_type == "DequantizeLinear" else None)
        grid = dtype_name(typed.dtype) if typed else "quantized"
        earlier = self._badges.get(operand, "")
        # A pair that follows another adds to its badge; the second half of a pair adds nothing.
        is_new = node.op_type == "QuantizeLinear" or not earlier
        self._badges[result] = ", ".join(filter(None, [earlier, grid * is_new]))

    def add_output(self, value: ir.Value) -> None:
        if value not in self._source:
            self.add_source("input", value)
        note = _type_text(value)
        card = Card(
            "output",
            self._index.key_of[value],
            elide(str(value.name), 28),
            rows=((note, ""),) if note else (),
        )
        self._link(value, self._place(spot_of("output", value.name), card))

    def add_node(
        self, node: ir.Node, parameters: int, change: str, hidden: Collection[ir.Node]
    ) -> None:
        opset = self._index.opset_of(node)
        rows = [(name, f"{figure:,}") for name, figure in summary_of(node).items()]
        linked = []
        for position, value in enumerate(node.inputs):
            if value is None:
                continue
            role = input_name(node.domain, node.op_type, opset, position)
            if (tensor := _stored(value)) is not None:
                rows.append((role, describe_tensor(tensor)))
            elif (tensor := self._quantized_weights.get(value)) is not None:
                rows.append((role, f"{self._badges[value]} {format_shape(tensor.shape.numpy())}"))
                parameters += tensor.size
            elif value.producer() in hidden:
                rows.append((role, "from shapes"))
            else:
                linked.append(value)
        captured = [v for v in captured_values(node) if _stored(v) is None]
        captured = [v for v in captured if v not in self._quantized_weights]
        captured = [v for v in captured if v.producer() not in hidden]
        for value in (*linked, *captured):
            if value not in self._source:
                self.add_source("capture", value)
        spot = self._place(spot_of("node", node.name), self._card(node, rows, parameters, change))
        for value in dict.fromkeys((*linked, *captured)):
            self._link(value, spot, captured=value not in linked)
        self._source.update(dict.fromkeys(node.outputs, spot))

    def _card(self, node: ir.Node, rows: list[Row], parameters: int, change: str) -> Card:
        if len(rows) > _MOST_ROWS:
            rows[_MOST_ROWS - 1 :] = [(f"{len(rows) - _MOST_ROWS + 1} more", "")]
        bodies, doors = self._index.entered_by(node), {}
        for (attribute, body), scope in zip(subgraphs_of(node), bodies, strict=False):
            role = elide(f"› {attribute}", 16)
            rows.append((role, plural(sum(n.op_type != "Constant" for n in body), "operator")))
            doors[role] = scope.key
        results = [value for value in node.outputs if value.name]
        name = str(node.name)
        return Card(
            "node",
            name,
            elide(node.op_type, 28),
            operator_of(node).family,
            ((elide(name, 22), ""), *((elide(role, 16), text) for role, text in rows)),
            label=self._label(results[0])[0] if results else "",
            tensor=self._index.key_of[results[0]] if results else "",
            change=change,
            nodes=(name,),
            parameters=parameters,
            enters=bodies[0].key if bodies else "",
            doors=doors,
        )

    def _place(self, spot: str, card: Card) -> str:
        spot = self._twins.get(spot, spot)
        self.scene.cards[spot] = card
        return spot

    def _link(self, value: ir.Value, target: str, captured: bool = False) -> None:
        source = self._source[value]
        captured = captured or self.scene.cards[source].kind == "capture"
        key = self._index.key_of[value]
        origin, badge = self._origins.get(value, ""), self._badges.get(value, "")
        link = Link(source, target, key, *self._label(value), origin, captured, badge)
        self.scene.links.append(link)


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
