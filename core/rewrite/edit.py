"""The edits that make up one rewrite. Each is applied at once, and recorded for the log."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike

from ..model import make_tensor, operator_name, subgraphs_of
from ..model.extras import PARAMETERS
from ..model.graphs import defined_values, put_in_order, top_graphs
from ..model.links import remove_node, replace_inputs, uses_of
from ..model.tensors import tensor_bytes
from .draft import Draft
from .names import Names, rename

_FIRST_IR_WITH_OVERLOADS = 10


class Edit:
    """New nodes go just before the node at which the rule matched, in that node's graph.

    When the rewrite ends, whatever it left without a reader is removed with it.
    """

    def __init__(self, draft: Draft, names: Names, anchor: ir.Node, rule: str) -> None:
        assert anchor.graph is not None
        self._draft, self._names, self._anchor, self._rule = draft, names, anchor, rule
        self.graph: ir.Graph = anchor.graph
        self.added: dict[ir.Node, None] = {}
        self.removed: dict[ir.Node, None] = {}
        self.altered: dict[ir.Node, None] = {}
        self.copies: dict[str, str] = {}  # as in Rewrite
        self.operator_delta: Counter[str] = Counter()
        self.new_weight_bytes = 0
        self._fresh: set[ir.Value] = set()  # made here, and free to take another's name
        self._maybe_dead: list[ir.Value | None] = []
        self._made = 0

    def op(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        """Add a standard operator with one output."""
        return self.node(op_type, inputs, attributes).outputs[0]

    def node(
        self,
        op_type: str,
        inputs: Sequence[ir.Value | None],
        attributes: Mapping[str, Any] | None = None,
        *,
        domain: str = "",
        outputs: int = 1,
        before: ir.Node | None = None,
    ) -> ir.Node:
        """Add a node. Attributes are plain Python values or `ir.Attr`; None leaves one out."""
        scope = str(self._anchor.name).rpartition("/")[0]
        label = f"{op_type}_{self._next_tag()}"
        node = ir.node(
            op_type,
            inputs,
            {name: value for name, value in (attributes or {}).items() if value is not None},
            domain=domain,
            num_outputs=outputs,
            name=self._names.node(f"{scope}/{label}" if scope else label),
        )
        for index, value in enumerate(node.outputs):
            value.name = self._names.tensor(f"{label}_{index}")
        self.insert(node, before)
        self._fresh.update(node.outputs)
        self._draft.facts.add_node(node)
        return node

    def insert(self, node: ir.Node, before: ir.Node | None = None) -> None:
        """Add a node that was built or cloned elsewhere, and already has unique names."""
        (before or self._anchor).prepend(node)
        self._record_added(node)
        self._maybe_dead += node.outputs

    def constant(self, values: ArrayLike, name: str = "const") -> ir.Value:
        """A fresh initializer; in a function body, which holds none, a Constant node."""
        return self.weight(make_tensor(np.asarray(values)), name)

    def weight(self, tensor: ir.TensorProtocol, name: str = "const") -> ir.Value:
        """The same, for a tensor that nothing else holds."""
        if self._is_in_function():
            return self._constant_node(tensor)
        tensor.name = self._names.tensor(f"{name}_{self._next_tag()}")
        kind, shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
        value = ir.Value(name=tensor.name, type=kind, shape=shape, const_value=tensor)
        self.graph.register_initializer(value)
        self.new_weight_bytes += tensor_bytes(tensor)
        self._fresh.add(value)
        self._maybe_dead.append(value)
        return value

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """Make every reader of `old`, subgraphs included, read `new`. They must hold equal values.

        A value made in this rewrite takes the old name. A graph output keeps its name: the producer
        takes it, or where it cannot (see `needs_identity`) an Identity does.
        """
        if needs_identity(old, new):
            new = self._as_node_output(new, before=old.producer())
        if (new in self._fresh or old.is_graph_output()) and not old.is_graph_input():
            self._hand_over_name(old, new)
        elif new.type is None and (maker := new.producer()) is not None and maker.domain:
            # After an unknown operator, the declaration is all that tells the type.
            new.type, new.shape = old.type, old.shape
        self._redirect(old, new)
        self._maybe_dead.append(old)

    def take_over(self, old: ir.Value, new: ir.Value) -> None:
        """Replace `old` by the output of a node altered to compute it, which takes its name too."""
        name = old.name
        self.replace(old, new)
        if new.name != name:
            rename(old, self._names.tensor(f"{name}_old"))
            rename(new, name)

    def route_through(
        self, value: ir.Value, build: Callable[[ir.Value], ir.Value], suffix: str = "raw"
    ) -> ir.Value:
        """Put the nodes that `build` makes between a node's output and all of its readers.

        Their result takes the output's name, which gets the suffix.
        """
        name, uses = value.name, set(value.uses())
        result = self.behind(value, build)
        own_uses = [use for use in value.uses() if use not in uses]
        self.replace(value, result)
        self.reroute(own_uses, value)
        self.name_after(value, name, suffix)
        return result

    def behind(self, value: ir.Value, build: Callable[[ir.Value], ir.Value]) -> ir.Value:
        """`build(value)`, with its nodes placed right after the value's producer."""
        maker, earlier = value.producer(), len(self.added)
        assert maker is not None
        result = build(value)
        maker.append(list(self.added)[earlier:])
        return result

    def reroute(self, uses: Iterable[tuple[ir.Node, int]], new: ir.Value) -> None:
        """As `replace`, for some of the readers. They do not count as altered."""
        for reader, alike in groupby(uses, itemgetter(0)):
            replace_inputs(reader, {index: new for _, index in alike})

    def name_after(self, value: ir.Value, source: str | None, suffix: str) -> ir.Value:
        rename(value, self._names.tensor(f"{source}_{suffix}"))
        return value

    def set_input(self, node: ir.Node, index: int, value: ir.Value | None) -> None:
        """Give a node another operand. Its outputs must keep their shapes."""
        self.set_inputs(node, {index: value})

    def set_inputs(self, node: ir.Node, operands: Mapping[int, ir.Value | None]) -> None:
        """The same for many positions, in time that does not grow with their square."""
        node.resize_inputs(max(max(operands, default=-1) + 1, len(node.inputs)))
        self._maybe_dead += [node.inputs[index] for index in operands]
        replace_inputs(node, operands)
        self.alter(node)

    def set_constant(self, node: ir.Node, index: int, values: ArrayLike, name: str) -> None:
        """Give a node a fresh constant operand."""
        value = self.constant(values, name)
        if (constant := value.producer()) is not None:
            node.prepend(constant)
        self.set_input(node, index, value)

    def set_attribute(self, node: ir.Node, name: str, value: Any) -> None:
        """Set an attribute, or with None remove it."""
        node.attributes.pop(name, None)
        if value is not None:
            node.attributes[name] = ir.convenience.convert_attribute(name, value)
        self.alter(node)

    def set_operator(self, node: ir.Node, op_type: str, overload: str = "") -> None:
        if overload:
            model = self._draft.model
            model.ir_version = max(model.ir_version, _FIRST_IR_WITH_OVERLOADS)
        self.operator_delta[operator_name(node)] -= 1
        node.op_type, node.overload = op_type, overload
        self.operator_delta[operator_name(node)] += 1
        self.alter(node)

    def set_note(self, node: ir.Node, key: str, text: str) -> None:
        node.metadata_props[key] = text
        self.alter(node)

    def set_type(
        self, value: ir.Value, kind: ir.TypeProtocol | None, shape: ir.Shape | None
    ) -> None:
        """Declare a tensor's type and shape."""
        value.type, value.shape = kind, shape

    def set_interface(self, inputs: Sequence[ir.Value], outputs: Sequence[ir.Value]) -> None:
        """Make these tensors the graph's ends. What does not lie between them goes."""
        self._maybe_dead += defined_values(self.graph)
        self.graph.outputs[:] = outputs
        self.graph.inputs[:] = [v if v.is_graph_input() else self._as_input(v) for v in inputs]

    def add_output(self, value: ir.Value) -> None:
        self._draft.model.graph.outputs.append(value)

    def set_outputs(self, outputs: Sequence[ir.Value]) -> None:
        """Of the main graph. What only the other outputs needed goes."""
        graph = self._draft.model.graph
        self._maybe_dead.extend(graph.outputs)
        graph.outputs[:] = outputs

    def fix_input(self, value: ir.Value, tensor: ir.TensorProtocol) -> None:
        """Make an input of the main graph a weight of the same name."""
        model = self._draft.model
        model.graph.inputs.remove(value)
        value.const_value, tensor.name = tensor, value.name
        self.set_type(value, ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy()))
        model.graph.initializers[str(value.name)] = value
        self.new_weight_bytes += tensor.nbytes
        self._maybe_dead.append(value)

    def compute_input(self, value: ir.Value, result: ir.Value) -> None:
        """Take an input off the main graph. Its readers get `result`, which takes its name."""
        self._draft.model.graph.inputs.remove(value)
        self._hand_over_name(value, result)
        self._redirect(value, result)
        self._maybe_dead.append(value)

    def import_opsets(self, opsets: Mapping[str, int]) -> None:
        """Let the graph use these domains. One that it has already keeps its version."""
        for domain, version in opsets.items():
            self._draft.top_of(self.graph).opset_imports.setdefault(domain, version)

    def raise_opset(self, to: int) -> None:
        """In the whole model. Nodes whose form has changed must be respelled in the same edit."""
        model = self._draft.model
        for graph in top_graphs(model):
            graph.opset_imports[""] = max(to, graph.opset_imports.get("", 0))
        needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", to)])
        model.ir_version = max(model.ir_version, needed)

    def lower_opset(self, to: int) -> None:
        """As `raise_opset`, the other way."""
        for graph in top_graphs(self._draft.model):
            if graph.opset_imports.get("", 0) > to:
                graph.opset_imports[""] = to

    def lower_ir_version(self, to: int) -> None:
        model = self._draft.model
        model.ir_version = min(model.ir_version, to)

    def reorder(self, stretch: Sequence[ir.Node], moved: Iterable[ir.Node]) -> None:
        """Put neighbouring nodes in this order. Those that were `moved` count as altered."""
        put_in_order(stretch)
        self.altered.update(dict.fromkeys(moved))

    def alter(self, node: ir.Node) -> None:
        """Record that a node has changed."""
        if node not in self.added:
            self.altered[node] = None

    def infer_again(self, node: ir.Node) -> None:
        """Bring the facts of a node's outputs up to date, now that more is known of its inputs."""
        self._draft.facts.add_node(node)

    def hoist(self, body: ir.Graph) -> list[ir.Value]:
        """Move a subgraph's contents to just before the matched node, and return its outputs."""
        for value in defined_values(body):
            self._names.make_unique(value)
        nodes, weights = list(body), list(body.initializers.values())
        results = list(body.outputs)
        body.outputs.clear()
        if self._is_in_function():
            for weight in weights:
                assert weight.const_value is not None
                constant = self._constant_node(weight.const_value)
                self._redirect(weight, constant)
                results = [constant if result is weight else result for result in results]
            weights = []
        body.initializers.clear()
        body.remove(nodes)
        for weight in weights:
            self.graph.register_initializer(weight)
        self._anchor.prepend(nodes)
        self.altered.update(dict.fromkeys(nodes))
        self._maybe_dead += results
        return results

    def drop_inputs(self, node: ir.Node, first: int) -> None:
        """Take a node's inputs off it, from this position on."""
        self._maybe_dead += node.inputs[first:]
        node.resize_inputs(first)
        self.alter(node)

    def drop_outputs(self, node: ir.Node, positions: Collection[int]) -> None:
        """Take unread outputs off a node. Later ones move up."""
        kept = [value for position, value in enumerate(node.outputs) if position not in positions]
        moves = [(old, new) for old, new in zip(kept, node.outputs, strict=False) if old is not new]
        for old, new in moves:
            self._hand_over_name(old, new)
            self._redirect(old, new)
        node.resize_outputs(len(kept))
        self.alter(node)
        if moves:
            self.infer_again(node)

    def drop_graph_input(self, value: ir.Value) -> None:
        """One that nothing reads. Its default goes with it."""
        self._draft.model.graph.inputs.remove(value)
        self._maybe_dead.append(value)

    def drop_opset(self, domain: str) -> None:
        """One of which the model has no node left."""
        self._draft.model.opset_imports.pop(domain, None)

    def drop_results(self, body: ir.Graph, positions: Collection[int]) -> None:
        """Take outputs off a subgraph."""
        self._maybe_dead += [body.outputs.pop(i) for i in sorted(positions, reverse=True)]

    def drop_function(self, function: ir.Function) -> None:
        function.outputs.clear()
        for node in reversed(function.graph):
            self._remove(node)
        del self._draft.model.functions[function.identifier()]

    def drop_if_unused(self, *values: ir.Value | None) -> None:
        self._maybe_dead += values

    def finish(self) -> None:
        """Remove what lost its last reader, and then whatever only that read."""
        while self._maybe_dead:
            value = self._maybe_dead.pop()
            if value is None or is_used(value) or value.graph is None:
                continue
            producer = value.producer()
            if producer is not None and not any(map(is_used, producer.outputs)):
                self._remove(producer)
            elif value.is_initializer() and not value.is_graph_input():
                del value.graph.initializers[str(value.name)]

    def _is_in_function(self) -> bool:
        return self._draft.top_of(self.graph) is not self._draft.model.graph

    def _redirect(self, old: ir.Value, new: ir.Value) -> None:
        while old.is_graph_output() and old is not new:
            self._draft.replace_output(old, new)
        self.reroute((use for use in old.uses() if use.node is not new.producer()), new)

    def _remove(self, node: ir.Node) -> None:
        for _, body in subgraphs_of(node):
            body.outputs.clear()
            for inner in reversed(body):
                self._remove(inner)
        self._maybe_dead += node.inputs
        remove_node(node)
        self.operator_delta[operator_name(node)] -= 1
        self.altered.pop(node, None)
        if node in self.added:
            del self.added[node]
        else:
            self.removed[node] = None

    def _record_added(self, node: ir.Node) -> None:
        self.added[node] = None
        self.operator_delta[operator_name(node)] += 1
        for _, body in subgraphs_of(node):
            self._draft.mark_edited([node], [])
            for inner in body:
                self._record_added(inner)

    def _next_tag(self) -> str:
        """Derived from the rule and the node that it matched, so the same in every process."""
        self._made += 1
        origin = f"{self._rule}\0{self._anchor.name}\0{self._made}"
        return hashlib.blake2s(origin.encode(), digest_size=3).hexdigest()

    def _constant_node(self, tensor: ir.TensorProtocol, before: ir.Node | None = None) -> ir.Value:
        return self.node("Constant", [], {"value": tensor}, before=before).outputs[0]

    def _as_node_output(self, value: ir.Value, before: ir.Node | None) -> ir.Value:
        # Before opset 9 a Constant node can hold only floats.
        opset = self._draft.top_of(self.graph).opset_imports.get("", 0)
        if value in self._fresh and value.const_value is not None and opset >= 9:
            return self._constant_node(make_tensor(value.const_value.numpy()), before)
        return self.node("Identity", [value], before=before).outputs[0]

    def _as_input(self, value: ir.Value) -> ir.Value:
        """An input in the value's place. Its maker may live on, for the sake of other results."""
        fresh = ir.Value(name=value.name, type=value.type, shape=value.shape)
        rename(value, self._names.tensor(f"{value.name}_old"))
        self._redirect(value, fresh)
        return fresh

    def _hand_over_name(self, old: ir.Value, new: ir.Value) -> None:
        name = old.name
        rename(old, self._names.tensor(f"{name}_old"))
        rename(new, name)
        new.doc_string = old.doc_string
        new.metadata_props.update(old.metadata_props)
        new.meta.update(old.meta)  # where onnx-ir keeps its quantization annotation
        if not new.is_initializer():
            new.type, new.shape = old.type, old.shape
            self._draft.facts.alias(new, old)
        self._fresh.discard(new)


def is_used(value: ir.Value) -> bool:
    """A capture by a subgraph counts, and so does a weight that an annotation names."""
    if uses_of(value) or value.is_graph_output():
        return True
    return value.is_initializer() and _is_quantization_parameter(value)


def _is_quantization_parameter(weight: ir.Value) -> bool:
    assert weight.graph is not None
    return weight.name in weight.graph.meta.get(PARAMETERS, ())


def needs_identity(old: ir.Value, new: ir.Value) -> bool:
    """Whether `old` is a graph output whose name `new` cannot take."""
    if not old.is_graph_output():
        return False
    producer = new.producer()
    return producer is None or producer.graph is not old.graph or new.is_graph_output()
