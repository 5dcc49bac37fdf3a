"""Run `passlens optimize` beside onnxsim, onnxslim and onnxscript, and print Markdown tables.

    python benchmarks/optimizer.py [NAME ...] [--repeats N]

Needs the `benchmarks` extra. With no name it takes the eight main models of models.py.
Each tool runs as a whole process with its default settings and its own output check off.
Each peer runs once. The fastest then takes turns with Passlens.
"""

import argparse
import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from optimizer_inputs import inputs_for

import passlens.app
import passlens.core
from models import MAIN, SOURCES, model_path
from passlens.core.model import count_operators, load_model
from passlens.core.rewrite import Pipeline, Stage, run_pipeline

# Each gets the model's path and the output's as arguments.
PEERS = {
    "onnxslim": "import onnxslim; onnxslim.slim(source, target)",
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(source)[0], target)",
    "onnxscript": (
        "import onnx_ir as ir, onnxscript.optimizer; model = ir.load(source); "
        "onnxscript.optimizer.optimize(model); ir.save(model, target)"
    ),
}
TIMED = ("minilm", "resnet50", "bert", "gpt2", "piper")
UPGRADES = (17, 20, 23)


@dataclass
class Result:
    operators: int
    times: list[float]

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    def __str__(self) -> str:
        runs = f"{min(self.times):.2f} to {max(self.times):.2f}" if self.times[1:] else "one run"
        return f"{self.seconds:.2f} s ({runs})"


def command(tool: str, source: Path, target: Path) -> list[str]:
    if tool == "passlens":
        script = Path(sys.executable).with_name("passlens")
        return [str(script), "optimize", str(source), "-o", str(target), "--no-verify"]
    code = f"import sys; source, target = sys.argv[1:]; {PEERS[tool]}"
    return [sys.executable, "-c", code, str(source), str(target)]


def run_tool(tool: str, source: Path, target: Path) -> float | None:
    """The seconds, or None if a peer fails on the model."""
    target.unlink(missing_ok=True)
    start = time.perf_counter()
    process = subprocess.run(command(tool, source, target), capture_output=True, text=True)
    if process.returncode and tool not in PEERS:
        sys.exit(process.stderr)
    return None if process.returncode else time.perf_counter() - start


def race(source: Path, target: Path, repeats: int) -> dict[str, Result]:
    """By tool, without the peers that fail. It leaves our output in `target`."""
    source.read_bytes()  # so that the first tool does not pay for the disk
    results = {}
    for tool in (*PEERS, "passlens"):
        if (seconds := run_tool(tool, source, target)) is not None:
            results[tool] = Result(operators_in(target), [seconds])
    fastest = min(results.keys() & PEERS, key=lambda tool: results[tool].seconds)
    for tool in [fastest, "passlens"] * (repeats - 1):
        if (seconds := run_tool(tool, source, target)) is not None:
            results[tool].times.append(seconds)
    return results


def operators_in(file: Path) -> int:
    return count_operators(load_model(file, mapped=True)).total()


def count_after_upgrade(source: Path, opset: int) -> str:
    model = load_model(source, mapped=True)
    if model.opset_imports[""] >= opset:
        return ""
    pipeline = Pipeline.parse(f"upgrade-opset{{to={opset}}},default")
    run = run_pipeline(Stage(model), pipeline, keep_stages=False)
    if any(row.error for row in run.rows):
        return "fails"
    return f"{count_operators(run.final.model).total():,}"


def compare_in_onnxruntime(name: str, source: Path, target: Path) -> str:
    """The largest error over several sizes."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    sessions = [onnxruntime.InferenceSession(path, options) for path in (source, target)]
    cases = inputs_for(name)
    error = 0.0
    for inputs in cases:
        for want, got in zip(*(session.run(None, inputs) for session in sessions), strict=True):
            same_shape = want.shape == got.shape
            error = np.maximum(
                error, np.abs(want - got).max() / np.abs(want).max() if same_shape else np.inf
            )
    return f"{error:.0e}"


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SOURCES))
    parser.add_argument("--repeats", type=int, default=5, help="take the median of N runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(SOURCES):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    # pip has compiled the peers, and does not compile an editable install.
    for package in (passlens.app, passlens.core):
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)
    counts, speeds, runs = [], [], []
    shares, speedups = {}, {}
    for name in arguments.names or MAIN:
        source = model_path(name)
        with tempfile.TemporaryDirectory() as folder:
            target = Path(folder) / "out.onnx"
            by_tool = race(source, target, arguments.repeats)
            peers, ours = [by_tool.get(tool) for tool in PEERS], by_tool["passlens"]
            growth = target.stat().st_size - source.stat().st_size
            runs.append([name, f"{growth:+,}", compare_in_onnxruntime(name, source, target)])
        shares[name] = ours.operators / min(peer.operators for peer in peers if peer)
        rival = min(filter(None, peers), key=lambda peer: (-len(peer.times), peer.seconds))
        speedups[name] = rival.seconds / ours.seconds
        results = [*peers, ours]
        counts.append(
            [
                name,
                f"{operators_in(source):,}",
                *(f"{result.operators:,}" if result else "fails" for result in results),
                f"{shares[name]:.2f}",
                *(count_after_upgrade(source, opset) for opset in UPGRADES),
            ]
        )
        times = (str(result or "fails") for result in results)
        speeds.append([name, *times, f"{speedups[name]:.2f}"])

    tools, upgrades = [*PEERS, "passlens"], [f"At opset {opset}" for opset in UPGRADES]
    print_table("Operators", ["Model", "Original", *tools, "Of best peer", *upgrades], counts)
    print(f"\nGeometric mean: {statistics.geometric_mean(shares.values()):.2f} of the best peer.")
    print_table("Whole process", ["Model", *tools, "Times faster"], speeds)
    print(
        f"\nThe median of {arguments.repeats} runs in turns, with the least and the most. "
        "Only the peer that was fastest in its first run was run again."
    )
    for timed in dict.fromkeys([tuple(name for name in TIMED if name in speedups), (*speedups,)]):
        if timed:
            mean = statistics.geometric_mean(speedups[name] for name in timed)
            print(f"\nGeometric mean over {', '.join(timed)}: {mean:.2f} times the fastest peer.")
    header = ["Model", "File, bytes", "Largest error"]
    print_table("Our output in onnxruntime", header, runs)


if __name__ == "__main__":
    main()
