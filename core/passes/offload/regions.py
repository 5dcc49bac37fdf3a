"""Where another tool's version of a model differs from ours, in regions that can change alone.

An optimiser leaves its name to a tensor that keeps its value. Such a tensor is *shared*, and is
where one region ends and the next begins. Nodes are known by their outputs, since it renames them.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from ...backends.cutting import is_constant
from ...backends.optimizer import are_equal
from ...model import constant_tensor, subgraphs_of
from ...model.graphs import defined_values, read_values
from ...ops.attributes import Defaults, plain_value
from ...ops.onnxruntime_schemas import onnxruntime_defaults
from ...rewrite.edit import is_used

if TYPE_CHECKING:
    from networkx.utils import UnionFind


@dataclass
class Region:
    removed: list[ir.Node] = field(default_factory=list)  # ours
    added: list[ir.Node] = field(default_factory=list)  # theirs, in order
    rewired: dict[ir.Node, ir.Node] = field(default_factory=dict)  # our node for each of theirs
    results: list[ir.Value] = field(default_factory=list)  # their shared tensors, made anew here


class Comparison:
    """Each map leads from a part of theirs to ours."""

    def __init__(self, ours: ir.Model, theirs: ir.Model) -> None:
        self.graphs: dict[ir.Graph, ir.Graph] = {}
        self.shared: dict[ir.Value, ir.Value] = {}
        self._twins: dict[ir.Node, ir.Node] = {}  # alike but for their inputs and bodies
        self._their_nodes: list[ir.Node] = []
        self._defaults = Defaults(ours, ours.opset_imports)
        self._pair(ours.graph, theirs.graph)
        self._their_twins = {our: their for their, our in self._twins.items()}

    def _pair(self, ours: ir.Graph, theirs: ir.Graph) -> None:
        self.graphs[theirs] = ours
        makers = {_output_names(node): node for node in ours}
        for node in theirs:
            self._their_nodes.append(node)
            twin = makers.get(_output_names(node))
            if twin is not None and self._are_alike(twin, node):
                self._twins[node] = twin
                self.shared.update(zip(node.outputs, twin.outputs, strict=False))
                for name, body in subgraphs_of(node):
                    self._pair(dict(subgraphs_of(twin))[name], body)
        named = {value.name: value for value in defined_values(ours)}
        for value in defined_values(theirs):
            if value.name in named and self._is_shared(named[value.name], value):
                self.shared[value] = named[value.name]

    def _is_shared(self, ours: ir.Value, theirs: ir.Value) -> bool:
        if ours.is_graph_input():
            return True
        tensor = constant_tensor(theirs)
        # A constant can keep its name while it is transposed or scaled for a new reader.
        if constant_tensor(ours) is not None:
            return are_equal(constant_tensor(ours), tensor)
        if tensor is not None and not theirs.is_graph_output():
            return any(reader in self._twins for reader in theirs.consumers())
        return is_used(theirs)

    def _are_alike(self, ours: ir.Node, theirs: ir.Node) -> bool:
        if ours.op_identifier() != theirs.op_identifier() or _ends(ours) != _ends(theirs):
            return False
        # onnxruntime writes out every attribute that has a default.
        opset = self._defaults.opsets.get(ours.domain)
        written = onnxruntime_defaults(ours.domain, ours.op_type, opset)
        defaults = {attribute.name: plain_value(attribute) for attribute in written}
        defaults |= self._defaults.of(ours)
        first, second = (defaults | _settings(node) for node in (ours, theirs))
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)

    def reads_same(self, ours: ir.Value | None, theirs: ir.Value | None) -> bool:
        """Equal constants count as one, so that merging them is no change."""
        if ours is None or theirs is None:
            return ours is theirs
        is_shared = self.shared.get(theirs) is ours
        return is_shared or are_equal(constant_tensor(ours), constant_tensor(theirs))

    def regions(self) -> list[Region]:
        """In the order of our nodes."""
        our_nodes = [node for graph in self.graphs.values() for node in graph]
        rewired = {our: their for their, our in self._twins.items() if self._is_rewired(our, their)}
        removed = {n for n in our_nodes if n not in self._their_twins and not is_constant(n)}
        added = [node for node in self._their_nodes if node not in self._twins]
        makers = {their: node for their, our in self.shared.items() if (node := our.producer())}
        results = [value for value, maker in makers.items() if maker in removed]

        from networkx.utils import UnionFind  # slow to import

        joined: UnionFind[ir.Node] = UnionFind()
        for our, their in rewired.items():
            joined.union(our, their)
        for value in results:
            joined.union(makers[value], *filter(None, [value.producer()]))
        lasting = {*self.shared, *self.shared.values()}
        for node in (*removed, *added, *rewired, *rewired.values()):
            inner = (v for v in self._reads(node) if v not in lasting and not constant_tensor(v))
            joined.union(node, *filter(None, (value.producer() for value in inner)))
        for readers in list(self._handovers(our_nodes, joined)):
            joined.union(*readers)

        found: dict[ir.Node, Region] = defaultdict(Region)
        for node in our_nodes:
            if node in rewired:
                found[joined[node]].rewired[rewired[node]] = node
            elif node in removed:
                found[joined[node]].removed.append(node)
        for node in added:
            found[joined[node]].added.append(node)
        for value in results:
            found[joined[makers[value]]].results.append(value)
        return [region for region in found.values() if region.removed or region.rewired]

    def _is_rewired(self, ours: ir.Node, theirs: ir.Node) -> bool:
        return not all(self.reads_same(*pair) for pair in paired_inputs(ours, theirs))

    def _reads(self, node: ir.Node) -> list[ir.Value]:
        """The bodies of twins are compared node by node, so what they capture is not counted."""
        is_twin = node in self._twins or node in self._their_twins
        return list(filter(None, node.inputs)) if is_twin else read_values(node)

    def _handovers(
        self, our_nodes: list[ir.Node], joined: "UnionFind[ir.Node]"
    ) -> Iterator[set[ir.Node]]:
        """The readers of each tensor that some regions stop reading, and only others start to.

        They must change together, or in between the tensor would be removed as dead.
        """
        before: dict[ir.Value, set[ir.Node]] = defaultdict(set)
        after: dict[ir.Value, set[ir.Node]] = defaultdict(set)
        for node in our_nodes:
            for value in self._reads(node):
                before[value].add(joined[node])
        for node in self._their_nodes:
            for value in filter(self.shared.__contains__, self._reads(node)):
                after[self.shared[value]].add(joined[self._twins.get(node, node)])
        for value, readers in after.items():
            is_computed = value.producer() is not None and constant_tensor(value) is None
            if is_computed and not value.is_graph_output() and readers.isdisjoint(before[value]):
                yield readers | before[value]


def paired_inputs(ours: ir.Node, theirs: ir.Node) -> list[tuple[ir.Value | None, ir.Value | None]]:
    return list(itertools.zip_longest(ours.inputs, theirs.inputs))


def _output_names(node: ir.Node) -> tuple[tuple[int, str], ...]:
    return tuple((index, value.name) for index, value in enumerate(node.outputs) if value.name)


def _ends(node: ir.Node) -> dict[str, list[str | None]]:
    """The names of each body's inputs and outputs."""
    return {key: [v.name for v in (*g.inputs, *g.outputs)] for key, g in subgraphs_of(node)}


def _settings(node: ir.Node) -> dict[str, Any]:
    bodies = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)
    return {name: plain_value(a) for name, a in node.attributes.items() if a.type not in bodies}


def _same(first: Any, second: Any) -> bool:
    if hasattr(first, "tobytes") and hasattr(second, "tobytes"):
        return are_equal(first, second)
    return bool(first == second or repr(first) == repr(second))  # NaN is unequal to itself
