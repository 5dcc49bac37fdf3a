"""Synthetic graphs of any size."""

import onnx
from onnx import TensorProto, helper


def deep_network(nodes, scoped=False):
    """Residual layers of ten nodes that all read one mask, as a transformer's layers do."""
    made, current = [helper.make_node("Neg", ["x"], ["mask"], "mask")], "x"
    for layer in range(nodes // 10):
        steps = [
            ("Relu", [current]),
            ("Tanh", [0]),
            ("Sigmoid", [0]),
            ("Abs", [0]),
            ("Mul", [1, 2]),
            ("Add", [4, "mask"]),
            ("Softmax", [5]),
            ("Mul", [6, 3]),
            ("Erf", [7]),
            ("Add", [8, current]),
        ]
        for number, (op, reads) in enumerate(steps):
            inputs = [read if isinstance(read, str) else f"t{layer}_{read}" for read in reads]
            name = f"/net/layer.{layer}/{op}_{number}" if scoped else f"n{layer}_{number}"
            made.append(helper.make_node(op, inputs, [f"t{layer}_{number}"], name))
        current = f"t{layer}_9"
    x, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", 8]) for n in ("x", current)
    )
    graph = helper.make_graph(made, "deep", [x], [y])
    return helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 17)])
