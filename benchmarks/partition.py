"""How cutting grows with the graph, and real models on each backend.

Run `python benchmarks/partition.py [growth|splits|schedules|phones]`.
It needs the extras `onnxruntime` and `tvm`.
"""

import gc
import random
import statistics
import sys
import time
from unittest import mock

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.tools.mobile_helpers import usability_checker

from models import model_path
from passlens import core
from passlens.core.backends import tvm_schedules
from passlens.core.backends.base import find_backend
from passlens.core.backends.execution import OffloadingPlan
from passlens.core.backends.predictions import predictions
from passlens.core.backends.report import measure
from passlens.core.domains.groups import group_calls
from passlens.core.inputs import generate_inputs
from passlens.core.model import from_proto, to_proto
from passlens.core.rewrite import PassData, Pipeline, Stage, run_pipeline
from passlens.core.runtime import Plan
from passlens.core.support.text import format_error, format_seconds

BOUNDS = core.Bounds(2, 128)
SPLITS = [
    ("resnet50", "onnxruntime", "MaxPool,GlobalAveragePool"),
    ("resnet50", "tvm", "MaxPool,GlobalAveragePool"),
    ("minilm", "onnxruntime", "Softmax,Erf"),
]
# The sizes of each model's first input.
FIXED = {"resnet50": (1, 3, 224, 224), "ocr_cls": (1, 3, 48, 192), "minilm": (1, 128)}
PHONES = {**FIXED, "minilm_int8": (1, 128), "gpt2": (1, 128)}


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


def fixed(name: str, sizes: tuple[int, ...], then: str = "none") -> core.Optimized:
    model = core.load_model(model_path(name))
    pins = " ".join(f"{model.graph.inputs[0].name}[{axis}]={n}" for axis, n in enumerate(sizes))
    return core.optimize(model, f"set-input-types{{{pins}}},default,{then}", verify=False)


def schedules() -> None:
    """TVM as it comes and with our schedules, and NumPy, run in turn."""
    print("| Model | Run on | Median | Least to most | Compiling |\n" + "| --- " * 5 + "|")
    unscheduled = {"scheduled": lambda module: module, "host_target": lambda: "llvm"}
    for name, sizes in FIXED.items():
        cut, runs = fixed(name, sizes, "partition{backend=tvm}").model, []
        inputs = generate_inputs(cut)
        plain, ours = (OffloadingPlan(cut, on_group=runs.append) for _ in range(2))
        with mock.patch.multiple(tvm_schedules, **unscheduled):
            plain.run(inputs)
        before = sum(run.compile_seconds for run in runs)
        ours.run(inputs)
        compiling = [before, sum(run.compile_seconds for run in runs) - before, 0]
        plans = {"TVM, plain loops": plain, "TVM, scheduled": ours, "NumPy": Plan(cut)}
        times = {label: [] for label in plans}
        for _ in range(5):
            for label, plan in plans.items():
                start = time.perf_counter()
                plan.run(inputs)
                times[label].append(time.perf_counter() - start)
        assert {run.ran_on for run in runs} == {"tvm"}, "a group fell back"
        for (label, each), compiled in zip(times.items(), compiling, strict=True):
            median, least, most = (format_seconds(f(each)) for f in (statistics.median, min, max))
            cost = format_seconds(compiled) if compiled else ""
            print(f"| {name} | {label} | {median} | {least} to {most} | {cost} |", flush=True)


def phones() -> None:
    """Our predictions beside those of onnxruntime's usability checker, which skips the caveats."""
    print("| Model | Operators | Backend | Ours | Its checker | Refused for a caveat |")
    print("| --- " * 6 + "|")
    for name, sizes in PHONES.items():
        model = fixed(name, sizes).model
        proto = onnx.shape_inference.infer_shapes(to_proto(model))
        for backend in ("coreml", "coreml-nn", "nnapi"):
            if backend == "nnapi":
                theirs = usability_checker.check_nnapi_partitions(proto, True)
            else:
                table = find_backend(backend).table
                theirs = usability_checker.check_coreml_partitions(proto, True, table)
            run = run_pipeline(Stage(model), Pipeline.parse(f"partition{{backend={backend}}}"))
            (ours,) = predictions(run)
            caveats = sum(count for why, count in ours.refusals.items() if "table says" in why)
            operators = ours.taken + sum(ours.refusals.values())
            print(
                f"| {name} | {operators} | {backend} | {ours.taken} in {ours.groups} "
                f"| {theirs.num_supported_nodes} in {theirs.num_partitions} | {caveats} |"
            )


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as the command line does
    parts = {part.__name__: part for part in (growth, splits, schedules, phones)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
        print()
