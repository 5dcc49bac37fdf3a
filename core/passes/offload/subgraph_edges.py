"""Finding the values that cross the border of a subgraph."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ...model import subgraphs_of
from ...model.graphs import read_values
from ...rewrite import Pass, Rewriter, register
from ...support.text import plural

# On the node, as JSON: {ATTRIBUTE: {"inputs": [NAME], "captures": [NAME], "outputs": [NAME]}}.
METADATA_KEY = "passlens.subgraph_edges"


@register
@dataclass(frozen=True)
class MarkSubgraphEdges(Pass):
    """Records, on each If, Loop and Scan, the values that cross the border of its bodies.

    A body has formal inputs and outputs, but may also read any outer value by name. Such a capture
    is an edge that the node's own inputs do not show. This pass lists all three in the node's
    metadata, under `passlens.subgraph_edges`. Later passes keep the lists up to date.
    """

    name = "mark-subgraph-edges"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply_at(mark_edges, rewriter.nodes())

    @classmethod
    def refresh_notes(cls, nodes: Sequence[ir.Node]) -> None:
        for node in nodes:
            if METADATA_KEY in node.metadata_props:
                node.metadata_props[METADATA_KEY] = json.dumps(_edges(node))


def border_values(body: ir.Graph) -> dict[str, list[ir.Value]]:
    """A body's formal inputs, the outer values that it reads at any depth, and its outputs."""
    read = [value for node in body for value in read_values(node)]
    captures = dict.fromkeys(v for v in (*read, *body.outputs) if v.graph is not body)
    return {"inputs": list(body.inputs), "captures": list(captures), "outputs": list(body.outputs)}


def _edges(node: ir.Node) -> dict[str, dict[str, list[str | None]]]:
    return {
        name: {kind: [v.name for v in values] for kind, values in border_values(body).items()}
        for name, body in subgraphs_of(node)
    }


def mark_edges(node: ir.Node, rewriter: Rewriter) -> None:
    edges = _edges(node)
    if not edges or node.metadata_props.get(METADATA_KEY) == (marks := json.dumps(edges)):
        return
    accounts = (
        f"{name} takes {plural(len(border['inputs']), 'input')}, captures "
        f"{plural(len(border['captures']), 'outer value')} and gives "
        f"{plural(len(border['outputs']), 'output')}"
        for name, border in edges.items()
    )
    with rewriter.rewrite(node, f"Marked the edges of {node.name}: {'; '.join(accounts)}.") as edit:
        edit.set_note(node, METADATA_KEY, marks)
