"""Which values get an observer, and why the others get none."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import onnx_ir as ir

from ..model import constant_tensor, dtype_name
from ..ops import Trait, is_kind, operator_of
from ..shapes import Shapes
from .operators import OBSERVER, WEIGHT_OBSERVER
from .streams import float_stream, token_products

Use = tuple[ir.Node, int]


class Observation(NamedTuple):
    kind: str  # OBSERVER or WEIGHT_OBSERVER
    why: str
    uses: Sequence[Use] | None = None  # those that read it through the observer; None is all
    axis: int | None = None


class Skip(NamedTuple):
    why: str
    is_notable: bool = True  # one might have expected an observer here


class Placement:
    """`spared` gives the reason for each node, by id, that stays in float."""

    def __init__(self, nodes: Sequence[ir.Node], shapes: Shapes, spared: Mapping[str, str]) -> None:
        self._order = {node: position for position, node in enumerate(nodes)}
        self._shapes, self._spared = shapes, spared
        self._decided: dict[ir.Value, list[Observation] | Skip] = {}
        self.token_products = token_products(nodes, shapes)
        self._stream = float_stream(self.token_products, shapes)

    def is_quantizable(self, node: ir.Node | None) -> bool:
        is_free = node is not None and node.name not in self._spared and node not in self._stream
        return is_free and is_kind(node, Trait.INT8_KERNEL)

    def uses(self, value: ir.Value) -> list[Use]:
        """In the order of the nodes."""
        return sorted(value.uses(), key=lambda use: (self._order.get(use[0], -1), use[1]))

    def decide(self, value: ir.Value) -> list[Observation] | Skip:
        """The one predicate. A weight gets an observer for each axis along which it is read."""
        if value not in self._decided:
            self._decided[value] = self._decide(value)
        return self._decided[value]

    def _decide(self, value: ir.Value) -> list[Observation] | Skip:
        maker, dtype = value.producer(), self._shapes[value].dtype
        if dtype is not None and not dtype.is_floating_point():
            return Skip(f"it is {dtype_name(dtype)}, not a float tensor", is_notable=False)
        gives_float = maker in self.token_products or maker in self._stream
        if maker and not gives_float and (reason := self._spared.get(str(maker.name))):
            expected = is_kind(maker, Trait.INT8_KERNEL) or self._quantizable_uses(value)
            return Skip(f"{maker.name} stays in float: {reason}", bool(expected))
        uses = self._quantizable_uses(value)
        if not uses and gives_float and is_kind(maker, Trait.INT8_KERNEL):
            return Skip("float nodes read it, between a transformer's products", is_notable=False)
        if not uses and not self.is_quantizable(maker):
            return Skip("neither its producer nor any reader is quantizable", is_notable=False)
        if dtype is not ir.DataType.FLOAT:
            return Skip(f"its type is {dtype_name(dtype) if dtype else 'unknown'}, not float32")
        if skip := self._why_needless(value):
            return skip
        if maker is not None and self.is_quantizable(maker) and not gives_float:
            return [Observation(OBSERVER, f"{maker.op_type} {maker.name} makes it")]
        if not (uses := [use for use in uses if not self._is_bias(value, *use)]):
            return Skip("it is a bias, whose scale follows from those of the input and the weight")
        if constant_tensor(value) is not None:
            return self._weight_observers(value, uses)
        shared = None if gives_float else self._sharing(value)
        return shared or [Observation(OBSERVER, _read_by(uses), uses)]

    def _quantizable_uses(self, value: ir.Value) -> list[Use]:
        return [
            (node, index)
            for node, index in self.uses(value)
            if self.is_quantizable(node)
            or (index == 0 and is_lookup(node) and node.name not in self._spared)
        ]

    def _why_needless(self, value: ir.Value) -> Skip | None:
        maker, readers = value.producer(), value.consumers()
        if not readers and not value.is_graph_output():
            return Skip("nothing reads it", is_notable=False)
        is_rounded = readers and all(is_kind(node, "QuantizeLinear") for node in readers)
        if is_kind(maker, "DequantizeLinear") or (is_rounded and not value.is_graph_output()):
            return Skip("it is quantized already", is_notable=False)
        if maker is None or len(readers) != 1 or value.is_graph_output():
            return None
        (reader,) = readers
        if reader.graph is not maker.graph or not self.is_quantizable(maker):
            return None
        is_activated = is_kind(maker, Trait.FUSES_RELU) and is_kind(reader, "Relu")
        if is_activated or (maker.op_type == "MatMul" and bias_of(maker) is not None):
            return Skip(f"only {reader.name} reads it, and a backend runs it with {maker.name}")
        return None

    def _is_bias(self, value: ir.Value, node: ir.Node, index: int) -> bool:
        if node.op_type != "Add":
            return index == 2
        other = node.inputs[1 - index]
        maker = None if other is None else other.producer()
        return is_kind(maker, "MatMul") and _is_vector(value)

    def _weight_observers(self, value: ir.Value, uses: list[Use]) -> list[Observation]:
        groups: dict[tuple[str, int | None], list[Use]] = {}
        rank = self._shapes[value].rank or 0
        for node, index in uses:
            # Integer kernels want the operands that are not their weight in uint8.
            is_weight = is_lookup(node) or index == operator_of(node).weight
            key = (WEIGHT_OBSERVER, channel_axis(node, rank)) if is_weight else (OBSERVER, None)
            groups.setdefault(key, []).append((node, index))
        return [
            Observation(kind, _read_by(used), used, axis) for (kind, axis), used in groups.items()
        ]

    def _sharing(self, value: ir.Value) -> Skip | None:
        for source in shared_sources(value):
            decision = self.decide(source)
            if isinstance(decision, list) and decision[0].kind == OBSERVER:
                return Skip(f"it shares the observer of '{source.name}'")
            maker = source.producer()
            if is_kind(maker, Trait.INT8_KERNEL) and maker.name in self._spared:
                return Skip(f"it only rearranges the float result of {maker.name}")
        return None


def is_int8_product(node: ir.Node) -> bool:
    return {Trait.PRODUCT, Trait.INT8_KERNEL} <= operator_of(node).traits


def is_lookup(node: ir.Node) -> bool:
    """Whether the node reads from an embedding table."""
    table = constant_tensor(node.inputs[0]) if is_kind(node, "Gather") else None
    return table is not None and len(table.shape) >= 2


def shared_sources(value: ir.Value) -> list[ir.Value]:
    """The values of which this one is a rearrangement, the nearest first."""
    sources = []
    while is_kind(maker := value.producer(), Trait.KEEPS_INT8_SCALE):
        if maker.inputs[0] is None:
            break
        sources.append(value := maker.inputs[0])
    return sources


def channel_axis(node: ir.Node, rank: int) -> int | None:
    """The axis of a node's weight that its output channels, or its table's rows, lie along."""
    match node.op_type:
        case "Conv":
            return 0
        case "ConvTranspose":
            return 1
        case "Gemm":
            return 0 if node.attributes.get_int("transB", 0) else 1
        case "Gather":
            return node.attributes.get_int("axis", 0) % rank
    return 1 if rank == 2 else None  # integer kernels take no scales for a stack of matrices


def bias_of(node: ir.Node) -> Use | None:
    """Where a product's bias is read: its third input, or for MatMul in the one Add after it."""
    if node.op_type != "MatMul":
        return (node, 2) if len(node.inputs) > 2 and node.inputs[2] is not None else None
    result = node.outputs[0]
    if len(result.uses()) != 1 or result.is_graph_output():
        return None
    ((adder, index),) = result.uses()
    is_bias = is_kind(adder, "Add") and _is_vector(adder.inputs[1 - index])
    return (adder, 1 - index) if is_bias else None


def _is_vector(value: ir.Value | None) -> bool:
    """A constant that varies along the last axis alone, whether or not it is quantized."""
    if value is not None and is_kind(maker := value.producer(), "DequantizeLinear"):
        value = maker.inputs[0]
    tensor = constant_tensor(value)
    return tensor is not None and len(tensor.shape) > 0 and tensor.size == tensor.shape[-1]


def _read_by(uses: list[Use]) -> str:
    node, _ = uses[0]
    return f"{node.op_type} {node.name} reads it"
