"""Time the NumPy runtime beside onnxruntime and onnx.reference, and measure its peak memory.

    python benchmarks/runtime.py [NAME ...] [--quick] [--profile]

All take turns in this process, with their default settings and the same inputs, for five rounds.
A round's time is the median of a few runs after a first one. The table gives the median round, with
the fastest and the slowest. Before each turn, the threads that the one before left spinning have
gone to sleep.

"Products alone" are the model's matrix products and convolutions as bare calls of `numpy.matmul`,
on operands that are ready: what NumPy would need if all else were free. A first run is that of a
new plan, with the making of it. The peak is that of a new process that opens the file and runs it
three times. `--quick` prints only the first table, and `--profile` our time by operator.
"""

import argparse
import functools
import multiprocessing
import statistics
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import psutil
from onnx.reference import ReferenceEvaluator

from models import MAIN, SOURCES, model_path
from passlens.core.model import load_model
from passlens.core.runtime import NodeRun, Plan

HEADLINE = ("minilm", "bert", "gpt2", "resnet50")
DECODERS = ("smollm_dynamo", "smollm_genai", "smollm_int4")
ROUNDS = 5
TURN_MILLISECONDS = 250

Run = Callable[[], object]


def decoder_inputs(name: str, ids: Any, cache: list[Any] | None = None) -> dict[str, Any]:
    """A step of SmolLM2 after the tokens in `cache`, which is each layer's key and then value."""
    names = [f"past_key_values.{n}.{part}" for n in range(30) for part in ("key", "value")]
    cache = cache or [np.zeros((len(ids), 3, 0, 64), np.float32)] * len(names)
    past, total = cache[0].shape[2], cache[0].shape[2] + ids.shape[1]
    inputs = {"input_ids": ids, "attention_mask": np.ones((len(ids), total), np.int64)}
    if name == "smollm_dynamo":
        inputs["position_ids"] = np.tile(np.arange(past, total), (len(ids), 1))
    return inputs | dict(zip(names, cache, strict=True))


def example_inputs(name: str) -> dict[str, Any]:
    """The inputs behind the figures: one item, of 128 tokens or 224 by 224 pixels."""
    rng = np.random.default_rng(0)

    def signed(*shape: int) -> Any:
        return rng.standard_normal(shape, np.float32)

    ids = {"input_ids": rng.integers(1000, 20000, (1, 128))}
    text = ids | {"attention_mask": np.ones((1, 128), np.int64)}
    match name:
        case "minilm" | "minilm_int8":
            return text | {"token_type_ids": np.zeros((1, 128), np.int64)}
        case "resnet50" | "vit":
            return {"pixel_values": signed(1, 3, 224, 224)}
        case "piper":
            phonemes = {"input": rng.integers(1, 100, (1, 20)), "input_lengths": np.array([20])}
            return phonemes | {"scales": np.array([0, 1, 0], np.float32)}  # no noise
        case "silero_vad":
            state = np.zeros((2, 1, 128), np.float32)
            return {"input": signed(1, 576) / 10, "state": state, "sr": np.array(16000)}
        case "ocr_cls":
            return {"x": signed(1, 3, 48, 192)}
        case "ocr_det":
            page = np.ones((1, 3, 192, 320), np.float32)
            page[..., 60:76, 40:280] = np.sign(signed(8, 120)).repeat(2, 0).repeat(2, 1)  # "text"
            return {"x": page}
        case "whisper_encoder":
            return {"input_features": signed(1, 80, 3000)}
        case "decoder_with_cache":
            parts = [f"past.{layer}.{part}" for layer in (0, 1) for part in ("key", "value")]
            return ids | {part: signed(1, 12, 16, 64) for part in parts}
    if name in DECODERS:
        return decoder_inputs(name, np.array([[1000]]), [signed(1, 3, 512, 64) for _ in range(60)])
    return text


def wait_until_idle() -> None:
    """After a run, the threads of BLAS and of onnxruntime spin for a while, slowing each other."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.03)
        if time.process_time() - used < 0.003:
            return


def timed(run: Run) -> float:
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


def one_turn(run: Run) -> float:
    """Milliseconds."""
    wait_until_idle()
    run()
    times: list[float] = []
    while len(times) < 3 or sum(times) < TURN_MILLISECONDS:
        times.append(timed(run))
    return statistics.median(times)


def with_spread(values: Sequence[float], digits: int | None = None) -> str:
    middle = statistics.median(values)
    if digits is None:
        digits = 0 if middle >= 100 else 1 if middle >= 10 else 2 if middle >= 0.1 else 3
    return f"{middle:.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def product_operands(event: NodeRun) -> tuple[Any, Any] | None:
    """The two factors of the one matrix product that does a node's arithmetic."""
    node, op_type = event.node, event.node.op_type
    if op_type not in ("MatMul", "MatMulInteger", "Gemm", "Conv", "ConvTranspose"):
        return None
    x, w = (operand.astype(np.float32, copy=False) for operand in event.inputs[:2])
    group = node.attributes.get_int("group", 1)
    if op_type == "Conv":
        filters = w.reshape(group, len(w) // group, -1)
        return filters, ones(group, filters.shape[2], event.outputs[0].size // len(w))
    if op_type == "ConvTranspose":
        filters = w.reshape(group, len(w) // group, -1).mT
        return filters, ones(group, filters.shape[2], x.size // len(w))
    x = x.T if node.attributes.get_int("transA") else x
    w = w.T if node.attributes.get_int("transB") else w
    if w.ndim == 2:
        return ones(x.size // len(w), len(w)), w
    return ones(*x.shape), ones(*w.shape)


@functools.cache
def ones(*shape: int) -> Any:
    """Shared by shape, as a run finds its activations in the cache too."""
    return np.ones(shape, np.float32)


def products_alone(plan: Plan, inputs: dict[str, Any]) -> Run | None:
    found: list[tuple[Any, Any] | None] = []
    plan.run(inputs, hook=lambda event: found.append(product_operands(event)))
    pairs = list(filter(None, found))

    def run() -> None:
        for left, right in pairs:
            np.matmul(left, right)

    return run if pairs else None


def compare(name: str) -> float:
    """Print the model's row, and return our time as a multiple of onnxruntime's."""
    path, inputs = model_path(name), example_inputs(name)
    plan, session = Plan(load_model(path)), onnxruntime.InferenceSession(path)
    products = products_alone(plan, inputs)
    pairs = zip(plan.run(inputs).values(), session.run(None, inputs), strict=True)
    error = max(np.abs(got - want).max() / np.abs(want).max() for got, want in pairs)
    ours, theirs, floors = [], [], []
    for _ in range(ROUNDS):
        ours.append(one_turn(lambda: plan.run(inputs)))
        theirs.append(one_turn(lambda: session.run(None, inputs)))
        if products is not None:
            floors.append(one_turn(products) / theirs[-1])
    ratios = [own / other for own, other in zip(ours, theirs, strict=True)]
    cells = [name, with_spread(ours), with_spread(theirs), with_spread(ratios, 2)]
    print_row(*cells, with_spread(floors, 2) if floors else "none", f"{error:.0e}")
    return statistics.median(ratios)


def first_run_and_memory(name: str) -> None:
    path, inputs = model_path(name), example_inputs(name)
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        peak = fresh.apply(peak_bytes, [name])
    model = load_model(path)
    Plan(model).run(inputs)  # which reads the weights
    firsts = [timed(lambda: Plan(model).run(inputs)) for _ in range(ROUNDS)]
    sizes = (f"{size / 2**20:.0f}" for size in (path.stat().st_size, peak))
    print_row(name, with_spread(firsts), reference_time(path, inputs), *sizes)


def reference_time(path: Path, inputs: dict[str, Any]) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            run = functools.partial(ReferenceEvaluator(onnx.load(path)).run, None, inputs)
            run()
            return with_spread([timed(run) for _ in range(ROUNDS)])
    except Exception:
        return "fails"


def peak_bytes(name: str) -> int:
    """The most memory that this process holds, from its start until it has run the model."""
    process, peak, done = psutil.Process(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.001):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    plan, inputs = Plan(load_model(model_path(name))), example_inputs(name)
    for _ in range(3):
        plan.run(inputs)
    done.set()
    return peak[0]


def profile(name: str) -> None:
    """With a hook, so every node runs."""
    plan, inputs = Plan(load_model(model_path(name))), example_inputs(name)
    best: dict[Any, float] = {}

    def record(event: NodeRun) -> None:
        best[event.node] = min(event.seconds, best.get(event.node, event.seconds))

    one_turn(lambda: plan.run(inputs, hook=record))
    by_operator: Counter[str] = Counter()
    for node, seconds in best.items():
        by_operator[node.op_type] += seconds
    parts = [f"{op} {1000 * seconds:.2f}" for op, seconds in by_operator.most_common(10)]
    print(f"{name}, ms: {', '.join(parts)}")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*titles: str) -> None:
    print_row("Model", *titles)
    print_row("---", *["---:"] * len(titles))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SOURCES))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    names = options.names or (*MAIN, *DECODERS)
    if unknown := set(names) - set(SOURCES):
        parser.error(f"unknown model: {', '.join(sorted(unknown))}")
    if options.profile:
        for name in names:
            profile(name)
        return
    onnxruntime.set_default_logger_severity(3)
    print_head("Passlens, ms", "onnxruntime, ms", "Ratio", "Ratio of the products alone", "Error")
    ratios = {name: compare(name) for name in names}
    if ratios.keys() >= set(HEADLINE):
        mean = statistics.geometric_mean(ratios[name] for name in HEADLINE)
        print(f"\nGeometric mean of the ratio over {', '.join(HEADLINE)}: {mean:.2f}.")
    if not options.quick:
        print()
        print_head("First run, ms", "onnx.reference, ms", "File, MiB", "Peak, MiB")
        for name in names:
            first_run_and_memory(name)


if __name__ == "__main__":
    main()
