"""Holds an arena's JSON to a pretended run, with no code of the planner's."""

import math

import numpy as np
import onnx_ir as ir


def assert_nothing_is_overwritten(model, report):
    """Each node writes its outputs, and then all that it reads must still be there."""
    offsets = report["arena"]["offsets"]

    def place(key):
        tensor = report["tensors"][key]
        bits = ir.DataType.from_numpy(np.dtype(tensor["dtype"])).bitwidth
        size = -(-math.prod(dim["max"] for dim in tensor["dims"]) * bits // 8)
        assert offsets[key] % max(bits // 8, 1) == 0, key
        assert offsets[key] + size <= report["arena"]["bytes"], key
        return offsets[key], offsets[key] + size

    keys, intact = {}, {}

    def write(values, prefix):
        for value in values:
            if value.name and not value.is_initializer():
                start, end = place(keys.setdefault(value, prefix + value.name))
                for other, (low, high) in list(intact.items()):
                    if max(start, low) < min(end, high):
                        del intact[other]
                intact[value] = start, end

    def read(values):
        lost = [keys[value] for value in values if value in keys and value not in intact]
        assert not lost

    def run(graph, prefix):
        write(graph.inputs, prefix)
        read(graph.inputs)
        for node in graph:
            if node.op_type == "Constant":
                continue
            for name, attribute in node.attributes.items():
                if attribute.type is ir.AttributeType.GRAPH:
                    enter(node, attribute.value, prefix, f"{node.name}/{name}/")
            write(node.outputs, prefix)
            read([*node.inputs, *node.outputs])
        read(graph.outputs)

    def enter(node, body, prefix, inner):
        if not any(key.startswith(inner) for key in offsets):
            return None  # it never runs, or holds only constants
        if node.op_type == "If":
            return run(body, inner)
        write(node.outputs, prefix)
        for _ in range(2):
            run(body, inner)
        return read(node.outputs)

    run(model.graph, "")
