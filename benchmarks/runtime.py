"""Time the NumPy runtime beside onnxruntime and onnx.reference, and measure its peak memory.

    python benchmarks/runtime.py [NAME ...] [--profile]

All three run in this process with their default settings, on the same inputs. A time is the best of
several runs after a first one. `--profile` prints our time by operator instead.
"""

import argparse
import multiprocessing
import statistics
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable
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


def best_seconds(run: Callable[[], object], budget: float = 2.0) -> float:
    # After a run, the threads of BLAS and of onnxruntime spin for a while, slowing each other.
    time.sleep(0.3)
    run()
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def reference_seconds(path: Path, inputs: dict[str, Any]) -> float | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            evaluator = ReferenceEvaluator(onnx.load(path))
            return best_seconds(lambda: evaluator.run(None, inputs), budget=1.0)
    except Exception:
        return None


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return "fails"
    return f"{seconds * 1000:.2f} ms" if seconds < 0.01 else f"{seconds * 1000:,.0f} ms"


def compare(name: str) -> float:
    """Print the model's row, and return our time as a multiple of onnxruntime's."""
    path, inputs = model_path(name), example_inputs(name)
    plan, session = Plan(load_model(path)), onnxruntime.InferenceSession(path)
    pairs = zip(plan.run(inputs).values(), session.run(None, inputs), strict=True)
    error = max(np.abs(got - want).max() / np.abs(want).max() for got, want in pairs)
    ours = best_seconds(lambda: plan.run(inputs))
    theirs = best_seconds(lambda: session.run(None, inputs))
    times = " | ".join(map(milliseconds, (ours, theirs, reference_seconds(path, inputs))))
    print(f"| {name} | {times} | {ours / theirs:.2f} | {error:.0e} |", flush=True)
    return ours / theirs


def peak_bytes(name: str) -> int:
    """The most memory that this process holds, from its start until it has run the model."""
    process, peak, done = psutil.Process(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.001):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    Plan(load_model(model_path(name))).run(example_inputs(name))
    done.set()
    return peak[0]


def profile(name: str) -> None:
    plan, inputs = Plan(load_model(model_path(name))), example_inputs(name)
    best: dict[Any, float] = {}

    def record(event: NodeRun) -> None:
        best[event.node] = min(event.seconds, best.get(event.node, event.seconds))

    total = best_seconds(lambda: plan.run(inputs))
    best_seconds(lambda: plan.run(inputs, hook=record))
    by_operator: Counter[str] = Counter()
    for node, seconds in best.items():
        by_operator[node.op_type] += seconds
    parts = [f"{op} {milliseconds(seconds)}" for op, seconds in by_operator.most_common(10)]
    print(f"{name} {milliseconds(total)}: {', '.join(parts)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SOURCES))
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    names = options.names or MAIN
    if unknown := set(names) - set(SOURCES):
        parser.error(f"unknown model: {', '.join(sorted(unknown))}")
    if options.profile:
        for name in names:
            profile(name)
        return
    onnxruntime.set_default_logger_severity(3)
    print("| Model | Passlens | onnxruntime | onnx.reference | Ratio to onnxruntime | Error |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    ratios = {name: compare(name) for name in names}
    if ratios.keys() >= set(HEADLINE):
        mean = statistics.geometric_mean(ratios[name] for name in HEADLINE)
        print(f"\nGeometric mean of the ratio over {', '.join(HEADLINE)}: {mean:.2f}.")
    if "bert" in names:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            peak = fresh.apply(peak_bytes, ["bert"])
        size = model_path("bert").stat().st_size
        print(f"\nPeak memory on bert: {peak / 2**20:.0f} MiB, {peak / size:.2f} times the file.")


if __name__ == "__main__":
    main()
