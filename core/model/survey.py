"""One walk over a ModelProto, for all who look for something rare in it."""

from collections.abc import Iterable, Sequence

import onnx

_GRAPH, _GRAPHS = onnx.AttributeProto.GRAPH, onnx.AttributeProto.GRAPHS
_PLAIN = frozenset(map(onnx.AttributeProto.AttributeType.Value, ("INT", "INTS", "FLOAT", "TENSOR")))


class Survey:
    """The graphs and nodes at any depth. Each node is followed by those of its subgraphs."""

    def __init__(
        self, tops: Iterable[onnx.GraphProto], functions: Iterable[onnx.FunctionProto] = ()
    ) -> None:
        self.graphs: list[onnx.GraphProto] = []
        self.nodes: list[onnx.NodeProto] = []
        # Each with its node. Those of the commonest types, which hold nothing rare, are left out.
        self.attributes: list[tuple[onnx.NodeProto, onnx.AttributeProto]] = []
        self.starts: list[int] = []  # in `nodes`, of each function's
        for graph in tops:
            self._add_graph(graph)
        for function in functions:
            self.starts.append(len(self.nodes))
            self._add_nodes(function.node)

    def _add_graph(self, graph: onnx.GraphProto) -> None:
        self.graphs.append(graph)
        self._add_nodes(graph.node)

    def _add_nodes(self, nodes: Sequence[onnx.NodeProto]) -> None:
        for node in nodes[:]:  # protobuf slices much faster than it iterates
            self.nodes.append(node)
            for attribute in node.attribute[:]:
                if (kind := attribute.type) in _PLAIN:
                    continue
                self.attributes.append((node, attribute))
                if kind in (_GRAPH, _GRAPHS):
                    for body in [attribute.g] if kind == _GRAPH else attribute.graphs:
                        self._add_graph(body)
