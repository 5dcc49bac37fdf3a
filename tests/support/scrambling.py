"""Copies of a model that differ in every name and in node order, and seeded random graphs."""

import heapq
import random

import numpy as np
import onnx
import onnx_ir as ir

from passlens.core.model import all_graphs, all_nodes, captured_values, from_proto
from passlens.core.model.graphs import defined_values
from passlens.core.rewrite.names import rename


def scrambled(model, seed=0):
    """The copy, and each of its nodes by the id that it had."""
    chance = random.Random(seed)
    copy = model.clone()
    nodes = {node.name: node for node in all_nodes(copy)}
    for graph in list(all_graphs(copy)):
        for value in defined_values(graph):
            rename(value, f"t{chance.getrandbits(64):x}")
        _shuffle(graph, chance)
    for node in nodes.values():
        node.name = f"n{chance.getrandbits(64):x}"
    return copy, nodes


def _shuffle(graph, chance):
    nodes = list(graph)
    waiting, readers = {}, {node: [] for node in nodes}
    for node in nodes:
        values = [value for value in (*node.inputs, *captured_values(node)) if value is not None]
        sources = [v.producer() for v in values if v.producer() in readers]
        waiting[node] = len(sources)
        for source in sources:
            readers[source].append(node)
    ready = sorted((chance.random(), node) for node in nodes if not waiting[node])
    while ready:
        _, node = heapq.heappop(ready)
        graph.append(node)
        for reader in readers[node]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, (chance.random(), reader))


def model_of(nodes, inputs, outputs, weights=(), domains=()):
    def declared(names):
        return [onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [4]) for n in names]

    graph = onnx.helper.make_graph(nodes, "g", declared(inputs), declared(outputs), weights)
    opsets = [onnx.helper.make_opsetid(d, 1 if d else 17) for d in {"", *domains}]
    return from_proto(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10))


def random_model(size, seed, reach=6):
    """Few operators and few constants, so that many nodes look alike. Every node is used."""
    chance = random.Random(seed)
    tensors, nodes, read = ["x", "y"], [], set()
    for index in range(size):
        op_type = chance.choice(["Relu", "Neg", "Add", "Mul"])
        inputs = [chance.choice(tensors[-reach:])]
        if op_type in ("Add", "Mul"):
            inputs.append(chance.choice([*tensors[-reach:], "w0", "w1"]))
        nodes.append(onnx.helper.make_node(op_type, inputs, [f"v{index}"]))
        tensors.append(f"v{index}")
        read.update(inputs)
    weights = [onnx.numpy_helper.from_array(np.float32([i]), f"w{i}") for i in range(2)]
    return model_of(nodes, ["x", "y"], [name for name in tensors[2:] if name not in read], weights)


def chain(size, op_type="Relu"):
    nodes = [onnx.helper.make_node(op_type, [f"v{i}"], [f"v{i + 1}"]) for i in range(size)]
    return model_of(nodes, ["v0"], [f"v{size}"])


def fan(size, op_type="Relu"):
    nodes = [onnx.helper.make_node(op_type, ["x"], [f"v{i}"]) for i in range(size)]
    return model_of(nodes, ["x"], [f"v{i}" for i in range(size)])


def swap_operator(node: ir.Node):
    node.op_type = "Sub" if len(node.inputs) == 2 and node.op_type != "Sub" else "Softsign"
