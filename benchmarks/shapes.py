"""How many tensors get a bound, how tight it is, and how long inference takes beside the peers.

    python benchmarks/shapes.py [NAME ...]

Needs the `benchmarks` extra. Prints Markdown tables.
"""

import gc
import logging
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from models import MAIN, model_path
from passlens.core.model import from_proto, load_model, required_inputs
from passlens.core.runtime import NodeRun, Plan
from passlens.core.shapes import Bounds, Shapes, bound_shapes, infer_shapes

LARGEST = {
    "silero_vad": Bounds(2, 576),
    "ocr_cls": Bounds(2, named={"x[2]": 48, "x[3]": 192}),
    "piper": Bounds(1, 20),
}
USUAL = Bounds(2, 128)
CONTROLS = {"sr": np.array(16000), "scales": np.float32([0, 1, 0])}


def seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    """The least CPU time of several runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    print()


def share_that_is_tight(model: ir.Model, shapes: Shapes, bounds: Bounds) -> float:
    """Of the main graph's node outputs, those whose maxima are the real shape at the bounds."""
    bound, matches = bound_shapes(model, shapes, bounds), []

    def compare(step: NodeRun) -> None:
        for value, real in zip(step.node.outputs, step.outputs, strict=False):
            if value.graph is model.graph and value.name:
                dims = bound[value].dims
                matches.append(dims is not None and tuple(d.max for d in dims) == real.shape)

    inputs = {}
    for value in required_inputs(model):
        assert value.name and value.dtype
        ones = np.ones([dim.max or 0 for dim in bound[value].dims or ()], value.dtype.numpy())
        inputs[value.name] = CONTROLS.get(value.name, ones)
    Plan(model).run(inputs, hook=compare)
    return sum(matches) / len(matches)


def coverage_row(name: str) -> list[str]:
    model, bounds = load_model(model_path(name)), LARGEST.get(name, USUAL)
    shapes = infer_shapes(model)
    tensors = bound_shapes(model, shapes, bounds).tensors.values()

    def change_a_bound() -> object:
        bound = bound_shapes(model, shapes, Bounds(3, 77))
        return bound.tensors, bound.peak_bytes, bound.flops

    return [
        name,
        f"{len(tensors):,}",
        f"{sum(tensor.is_bounded for tensor in tensors) / len(tensors):.1%}",
        f"{share_that_is_tight(model, shapes, bounds):.1%}",
        f"{seconds(lambda: infer_shapes(model)) * 1e3:.0f} ms",
        f"{seconds(change_a_bound) * 1e3:.0f} ms",
    ]


def peer_rows() -> list[list[str]]:
    """Each tool gets bert already in memory, in the form that it works on."""
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
    from onnxsim import shape_cost

    logging.disable(logging.WARNING)
    model, proto = load_model(model_path("bert")), onnx.load(model_path("bert"))

    def infer_and_bound() -> object:
        bound = bound_shapes(model, infer_shapes(model), Bounds(8, 512))
        return bound.tensors, bound.peak_bytes, bound.flops

    ranges = {"batch": (1, 8), "seq": (1, 512)}
    times = {
        "Passlens: inference, bounds, memory and FLOPs": seconds(infer_and_bound),
        "onnxruntime symbolic inference": seconds(
            lambda: SymbolicShapeInference.infer_shapes(proto, auto_merge=True), repeats=2
        ),
        "onnxsim `shape_cost.bounds`": seconds(
            lambda: shape_cost.bounds(proto, ranges, plan_arena=False), repeats=1
        ),
    }
    ours = next(iter(times.values()))
    return [[tool, f"{spent:.3f} s", f"{spent / ours:.0f}"] for tool, spent in times.items()]


def chain(blocks: int) -> ir.Model:
    """Blocks of five nodes: a layer, and a Reshape whose target is computed."""
    nodes = []
    for i in range(blocks):
        nodes += [
            helper.make_node("MatMul", [f"x{i}", "w"], [f"product{i}"]),
            helper.make_node("Shape", [f"product{i}"], [f"sizes{i}"], end=2),
            helper.make_node("Concat", [f"sizes{i}", "rest"], [f"target{i}"], axis=0),
            helper.make_node("Reshape", [f"product{i}", f"target{i}"], [f"same{i}"]),
            helper.make_node("Add", [f"same{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
    weights = {"w": np.ones((8, 8), np.float32), "rest": np.array([-1])}
    graph = helper.make_graph(
        nodes,
        "chain",
        [helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, ["batch", "seq", 8])],
        [helper.make_empty_tensor_value_info(f"x{blocks}")],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return from_proto(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]))


def scaling_row(nodes: int) -> list[str]:
    model = chain(nodes // 5)
    spent = seconds(lambda: bound_shapes(model, infer_shapes(model), USUAL).peak_bytes, repeats=3)
    return [f"{nodes:,}", f"{spent * 1e3:.0f} ms", f"{spent / nodes * 1e6:.0f} µs"]


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as the `passlens` command does
    print_table(
        ["Model", "Tensors", "Bounded", "Equal to the real shape", "Inference", "A new bound"],
        [coverage_row(name) for name in sys.argv[1:] or MAIN],
    )
    print_table(["Nodes", "Time", "For each node"], [scaling_row(10**n) for n in (3, 4, 5)])
    print_table(["On bert", "CPU time", "Times ours"], peer_rows())
