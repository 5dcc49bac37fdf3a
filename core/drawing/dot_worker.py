"""A script that lays out DOT graphs: for each line with a JSON list, a line with a JSON list.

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
    places = {
        "nodes": {node.name: node.attr["pos"] for node in graph.nodes_iter()},
        "edges": {edge.attr["id"]: edge.attr["pos"] for edge in graph.edges_iter()},
        "clusters": clusters,
    }
    graph.close()
    return places


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            reply = json.dumps([lay_out(source) for source in json.loads(line)])
        except Exception as error:
            reply = json.dumps(f"{type(error).__name__}: {error}")
        print(reply, flush=True)
