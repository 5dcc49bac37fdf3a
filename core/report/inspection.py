"""What the inspector would say about each node and tensor, worked out ahead of any click."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import onnx_ir as ir

from ..drawing.view import Side
from ..facts.graph_facts import node_blocks
from ..facts.panel import Block, link
from ..facts.tensor_facts import shape_blocks, stored_tensor, summary_blocks
from ..model.tensors import borrowed
from ..shapes.inference.trails import Trails
from .pieces import Pieces


class Inspection:
    """Of the stages of one run, or of the two models of a diff."""

    def __init__(self, pieces: Pieces, about_node: Callable[[str], Sequence[Block]]) -> None:
        self._pieces, self._about_node = pieces, about_node
        self._sides: dict[Hashable, int] = {}
        # By identity, since stages share their weights. Holding each keeps its identity its own.
        self._summaries: dict[int, tuple[ir.TensorProtocol, list[Block]]] = {}

    def of(self, side: Side) -> int:
        """The piece that lists the side's nodes and tensors, each with the piece of its facts."""
        index, plain = side.index, replace(side, changes={})
        if index not in self._sides:
            trails = Trails(side.bound.shapes.__getitem__)
            nodes = [(name, self._node(plain, name), n.op_type) for name, n in index.nodes.items()]
            tensors = [(key, self._tensor(plain, key, trails)) for key in index.tensors]
            self._sides[index] = self._pieces.add({"nodes": nodes, "tensors": tensors})
        return self._sides[index]

    def _node(self, side: Side, name: str) -> int:
        collapse = link("Collapse its block", "collapse", node=name)
        blocks = node_blocks(side, name, [collapse], self._about_node(name))
        return self._add(side, "node", name, blocks)

    def _tensor(self, side: Side, key: str, trails: Trails) -> int:
        blocks = shape_blocks(side, key, trails)
        if (stored := stored_tensor(side.index.tensors[key])) is not None:
            if id(stored) not in self._summaries:
                self._summaries[id(stored)] = stored, summary_blocks(borrowed(stored))
            blocks += self._summaries[id(stored)][1]
        return self._add(side, "tensor", key, blocks)

    def _add(self, side: Side, kind: str, name: str, blocks: Sequence[Block]) -> int:
        node = side.index.node_showing(kind, name)
        scope = side.index.scope_of(side.index.tensors[name] if node is None else node)
        # An operator's documentation is long, and the same for all its nodes.
        shared = [self._pieces.add(b) if b["type"] == "section" else b for b in blocks]
        return self._pieces.add({"blocks": shared, "scope": scope, "card": node and node.name})
