"""How cutting grows with the graph, and real models split between NumPy and each backend.

Run `python benchmarks/partition.py`. It needs the extras `onnxruntime` and `tvm`.
"""

import gc
import random
import time

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from models import model_path
from passlens import core
from passlens.core.backends.report import measure
from passlens.core.domains.groups import group_calls
from passlens.core.inputs import generate_inputs
from passlens.core.model import from_proto
from passlens.core.rewrite import PassData, Pipeline, Stage, run_pipeline
from passlens.core.support.text import format_error, format_seconds

BOUNDS = core.Bounds(2, 128)
SPLITS = [
    ("resnet50", "onnxruntime", "MaxPool,GlobalAveragePool"),
    ("resnet50", "tvm", "MaxPool,GlobalAveragePool"),
    ("minilm", "onnxruntime", "Softmax,Erf"),
]


def tangle(count: int) -> onnx.ModelProto:
    """Each node reads recent tensors, and one in ten is a Neg. A Constant is read all over."""
    draw = random.Random(0)
    half = numpy_helper.from_array(np.float32(0.5))
    nodes = [helper.make_node("Constant", [], ["half"], value=half)]
    for at in range(1, count + 1):
        last, recent = f"t{at - 1}", f"t{draw.randrange(max(at - 20, 0), at)}"
        kinds = [("Neg", [last]), ("Add", [last, recent]), ("Mul", [last, "half"])]
        op_type, inputs = draw.choices(kinds, [1, 5, 4])[0]
        nodes.append(helper.make_node(op_type, inputs, [f"t{at}"]))
    first, result = (
        helper.make_tensor_value_info(f"t{at}", TensorProto.FLOAT, ["batch", 4])
        for at in (0, count)
    )
    graph = helper.make_graph(nodes, "tangle", [first], [result])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def growth() -> None:
    print("| Nodes | Groups | CPU time | A node |\n| --- | --- | --- | --- |")
    pipeline, data = Pipeline.parse("partition{blocklist=Neg}"), PassData(bounds=BOUNDS)
    for count in (2_000, 6_000, 20_000):
        stage, times = Stage(from_proto(tangle(count))), []
        for _ in range(3):
            gc.collect()
            start = time.process_time()
            run = run_pipeline(stage, pipeline, data=data, keep_stages=False)
            times.append(time.process_time() - start)
        groups, best = len(group_calls(run.final.model)), min(times)
        print(
            f"| {count:,} | {groups:,} | {format_seconds(best)} | {format_seconds(best / count)} |"
        )


def splits() -> None:
    columns = "Model, Backend, Inputs, Groups run there, Padded, Compiling, Split, NumPy, Error"
    print("| " + columns.replace(", ", " | ") + " |\n" + "| --- " * 9 + "|")
    for name, backend, blocked in SPLITS:
        passes = f"default,partition{{backend={backend} blocklist={blocked}}}"
        model = core.load_model(model_path(name))
        cut = core.optimize(model, passes, verify=False, bounds=BOUNDS).model
        first = cut.graph.inputs[0].name
        for batch, length in ((2, 128), (1, 50)):
            sizes = {f"{first}[0]": batch} | ({f"{first}[1]": length} if name == "minilm" else {})
            inputs = generate_inputs(cut, sizes=sizes)
            result = measure(cut, inputs, BOUNDS, lambda share: None)
            runs = result.groups.values()
            cells = [
                name,
                backend,
                "×".join(map(str, inputs[first].shape)),
                f"{sum(run.ran_on == backend for run in runs)} of {len(runs)}",
                str(sum(bool(run.padded) for run in runs)),
                format_seconds(sum(run.compile_seconds for run in runs)),
                format_seconds(result.split_seconds),
                format_seconds(result.numpy_seconds),
                format_error(max(difference.relative for difference in result.differences)),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as the command line does
    growth()
    print()
    splits()
