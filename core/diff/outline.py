"""A model reduced to what a diff compares: one flat graph of items, with no use of names.

Constants are operands of their readers. A subgraph's nodes are items like any other: its inputs
and outputs are further operands of the If, Loop or Scan that holds it.
"""

import zlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ..model import MissingTensor, constant_tensor, operator_name, subgraphs_of
from ..model.graphs import function_key
from ..model.tensors import borrowed
from ..ops.attributes import LONG_LIST, Defaults, plain_value

# Where an operand goes: ("", 0) is the first input, and ("body output", 0) a subgraph's result.
Port = tuple[str, int]
INPUT, OUTPUT = "an input", "an output"  # no operator is named like these
_BODIES = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)


class Edge(NamedTuple):
    item: "Item"
    output: int


Operand = Edge | ir.TensorProtocol


@dataclass(eq=False, slots=True)
class Item:
    """A node, or an input or output of a graph."""

    operator: str
    scope: tuple[str, ...]  # the function, then the attributes that lead to its subgraph
    parent: "Item | None"  # the node whose subgraph it is in
    values: tuple[ir.Value, ...]  # a node's outputs, or the input or output itself
    node: ir.Node | None = None
    defaults: Defaults | None = None
    position: int = 0  # in reading order, where a node comes before its subgraphs
    settings: dict[str, Any] = field(default_factory=dict)  # attributes that are not the default
    operands: dict[Port, Operand] = field(default_factory=dict)
    edges: list[tuple[Port, Edge]] = field(default_factory=list)  # the operands but constants
    readers: list[tuple[int, Port, "Item"]] = field(default_factory=list)  # by output

    @property
    def name(self) -> str:
        return str((self.values[0] if self.node is None else self.node).name)

    @property
    def constants(self) -> list[tuple[Port, ir.TensorProtocol]]:
        return [(port, t) for port, t in self.operands.items() if not isinstance(t, Edge)]


class Border(NamedTuple):
    inputs: list[Item]
    outputs: list[Item]


class Outline:
    """`aliases` gives a function the key of its counterpart in the other model."""

    def __init__(self, model: ir.Model, aliases: Mapping[str, str]) -> None:
        self.model = model
        self.items: list[Item] = []  # each after all that it reads
        self.borders: dict[str, Border] = {}  # of the main graph, "", and of each function
        self._keys = {
            identifier: aliases.get(function_key(function), function_key(function))
            for identifier, function in model.functions.items()
        }
        self._sources: dict[ir.Value, Operand] = {}
        self._positions = 0
        self._add_top("", model.graph)
        for identifier, function in model.functions.items():
            self._add_top(self._keys[identifier], function.graph)

    def _add_top(self, key: str, graph: ir.Graph) -> None:
        self._defaults = Defaults(self.model, graph.opset_imports)
        inputs = self._add_graph(graph, (key,), None)
        outputs = [self._new_item(OUTPUT, (key,), None, (value,)) for value in graph.outputs]
        for item in outputs:
            self._finish(item, {("", 0): item.values[0]})
        self.borders[key] = Border(inputs, outputs)

    def _add_graph(
        self, graph: ir.Graph, scope: tuple[str, ...], parent: Item | None
    ) -> list[Item]:
        """Add a graph's inputs, which are returned, and its nodes."""
        given = [value for value in graph.inputs if not value.is_initializer()]
        inputs = [self._new_item(INPUT, scope, parent, (value,)) for value in given]
        for item in inputs:
            self._finish(item, {})
        for value in graph.initializers.values():
            if value.const_value is not None:
                self._sources[value] = value.const_value
        for node in graph:
            tensor = constant_tensor(node.outputs[0]) if node.outputs else None
            if tensor is None:
                self._add_node(node, scope, parent)
            else:
                self._sources.update(dict.fromkeys(node.outputs, tensor))
        return inputs

    def _add_node(self, node: ir.Node, scope: tuple[str, ...], parent: Item | None) -> None:
        operator = self._keys.get(node.op_identifier()) or operator_name(node)
        item = self._new_item(operator, scope, parent, tuple(node.outputs))
        item.node, item.defaults = node, self._defaults
        if node.attributes:
            item.settings = _settings(node, self._defaults.of(node))
        reads = {("", i): value for i, value in enumerate(node.inputs) if value is not None}
        for name, body in subgraphs_of(node):
            for index, formal in enumerate(self._add_graph(body, (*scope, name), item)):
                reads[f"{name} input", index] = formal.values[0]
            reads.update({(f"{name} output", i): value for i, value in enumerate(body.outputs)})
        self._finish(item, reads)

    def _new_item(
        self,
        operator: str,
        scope: tuple[str, ...],
        parent: Item | None,
        values: tuple[ir.Value, ...],
    ) -> Item:
        self._positions += 1
        return Item(operator, scope, parent, values, position=self._positions)

    def _finish(self, item: Item, reads: Mapping[Port, ir.Value]) -> None:
        item.operands = {port: self._sources[value] for port, value in reads.items()}
        item.edges = [(port, e) for port, e in item.operands.items() if isinstance(e, Edge)]
        for port, edge in item.edges:
            edge.item.readers.append((edge.output, port, item))
        if item.operator != OUTPUT:
            self._sources.update({value: Edge(item, i) for i, value in enumerate(item.values)})
        self.items.append(item)


def _settings(node: ir.Node, defaults: Mapping[str, Any]) -> dict[str, Any]:
    given = {
        name: plain_value(attribute)
        for name, attribute in sorted(node.attributes.items())
        if attribute.type not in _BODIES or attribute.is_ref()
    }
    return {name: value for name, value in given.items() if value != defaults.get(name)}


def fingerprint(value: Any) -> Hashable:
    """Equal for equal attribute values or tensors. Unequal tensors rarely share one."""
    if isinstance(value, int | float | str | bytes | None):
        return repr(value)  # as numbers, NaN would differ from itself and -1 would hash like -2
    if isinstance(value, tuple) and len(value) > LONG_LIST:  # a forest's have millions of items
        if isinstance(value[0], int | float):
            return type(value[0]).__name__, np.array(value).tobytes()
        if isinstance(value[0], str | bytes):
            return value
    if isinstance(value, tuple):
        return tuple(map(fingerprint, value))
    if not hasattr(value, "tobytes"):
        return repr(value)
    checksum = None if isinstance(value, MissingTensor) else zlib.crc32(raw_bytes(value))
    return int(value.dtype), value.shape.numpy(), checksum


def raw_bytes(tensor: ir.TensorProtocol) -> memoryview:
    """The elements as bytes, without keeping in memory a weight that is in a file."""
    if isinstance(tensor, ir.StringTensor):
        return memoryview(repr(list(tensor.string_data())).encode())
    return np.ascontiguousarray(borrowed(tensor)).reshape(-1).view(np.uint8).data
