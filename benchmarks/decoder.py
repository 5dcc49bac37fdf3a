"""Time one decoding step beside onnxruntime, and measure its peak memory.

    python benchmarks/decoder.py [NAME ...] [--rounds N]

A step is one token on a cache of 512. The two runtimes take turns in this process, with their
default settings. A round's time is the best of a few steps, and the table gives the median round,
with the fastest and the slowest. The peak is that of a new process that opens the file and steps.
"""

import argparse
import multiprocessing
import statistics

import numpy as np
import onnxruntime
from runtime import DECODERS, best_seconds, example_inputs, peak_bytes

from models import model_path
from passlens.core.model import load_model
from passlens.core.runtime import Plan


def with_spread(values: list[float], digits: int) -> str:
    middle, low, high = (f"{pick(values):.{digits}f}" for pick in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def compare(name: str, rounds: int) -> list[str]:
    path, inputs = model_path(name), example_inputs(name)
    plan, session = Plan(load_model(path)), onnxruntime.InferenceSession(path)
    got, want = plan.run(inputs)["logits"], session.run(["logits"], inputs)[0]
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(1000 * best_seconds(lambda: plan.run(inputs), budget=0.5))
        theirs.append(1000 * best_seconds(lambda: session.run(None, inputs), budget=0.5))
    ratios = [own / other for own, other in zip(ours, theirs, strict=True)]
    error = np.abs(got - want).max() / np.abs(want).max()
    return [with_spread(ours, 1), with_spread(theirs, 1), with_spread(ratios, 2), f"{error:.0e}"]


def memory(name: str) -> list[str]:
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        peak = fresh.apply(peak_bytes, [name])
    return [f"{size / 2**20:.0f}" for size in (model_path(name).stat().st_size, peak)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(DECODERS))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if unknown := set(options.names) - set(DECODERS):
        parser.error(f"unknown model: {', '.join(sorted(unknown))}")
    onnxruntime.set_default_logger_severity(3)
    print("| Model | Passlens, ms | onnxruntime, ms | Ratio | Error | File, MiB | Peak, MiB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for name in options.names or DECODERS:
        print(
            f"| {' | '.join([name, *compare(name, options.rounds), *memory(name)])} |", flush=True
        )


if __name__ == "__main__":
    main()
