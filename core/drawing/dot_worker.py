"""A script that lays out DOT graphs: a JSON list in, a JSON list out.

Graphviz holds the GIL and ignores interrupts, so it runs in this process, which can be killed.
It imports nothing of Passlens, so that it starts quickly.
"""

import json
import sys

import pygraphviz


def lay_out(source: str) -> dict[str, dict[str, str]]:
    graph = pygraphviz.AGraph(string=source)
    graph.layout("dot")
    clusters, pending = {}, graph.subgraphs()
    while pending:
        cluster = pending.pop()
        pending += cluster.subgraphs()
        if cluster.name and cluster.name.startswith("cluster"):
            clusters[cluster.name] = cluster.graph_attr["bb"]
    return {
        "nodes": {node.name: node.attr["pos"] for node in graph.nodes_iter()},
        "edges": {edge.attr["id"]: edge.attr["pos"] for edge in graph.edges_iter()},
        "clusters": clusters,
    }


if __name__ == "__main__":
    json.dump([lay_out(source) for source in json.load(sys.stdin)], sys.stdout)
