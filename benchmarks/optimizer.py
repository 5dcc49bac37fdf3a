"""Run `passlens optimize` beside onnxsim, onnxslim and onnxscript, and print Markdown tables.

    python benchmarks/optimizer.py [NAME ...] [--repeats N]

Needs the `benchmarks` extra. With no name it takes the eight main models of models.py.
Each tool runs as a whole process with its default settings and its own output check off.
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
    seconds: float


def command(tool: str, source: Path, target: Path) -> list[str]:
    if tool == "passlens":
        script = Path(sys.executable).with_name("passlens")
        return [str(script), "optimize", str(source), "-o", str(target), "--no-verify"]
    code = f"import sys; source, target = sys.argv[1:]; {PEERS[tool]}"
    return [sys.executable, "-c", code, str(source), str(target)]


def run_tool(tool: str, source: Path, target: Path, repeats: int) -> Result | None:
    """None if a peer fails on the model."""
    times = []
    for _ in range(repeats):
        target.unlink(missing_ok=True)
        start = time.perf_counter()
        process = subprocess.run(command(tool, source, target), capture_output=True, text=True)
        times.append(time.perf_counter() - start)
        if process.returncode and tool in PEERS:
            return None
        if process.returncode:
            sys.exit(process.stderr)
    return Result(count_operators(load_model(target)).total(), min(times))


def count_after_upgrade(source: Path, opset: int) -> str:
    model = load_model(source)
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
    parser.add_argument("--repeats", type=int, default=1, help="take each tool's best of N runs")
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
            peers = [run_tool(tool, source, target, arguments.repeats) for tool in PEERS]
            ours = run_tool("passlens", source, target, arguments.repeats)
            growth = target.stat().st_size - source.stat().st_size
            runs.append([name, f"{growth:+,}", compare_in_onnxruntime(name, source, target)])
        shares[name] = ours.operators / min(peer.operators for peer in peers if peer)
        speedups[name] = min(peer.seconds for peer in peers if peer) / ours.seconds
        results = [*peers, ours]
        counts.append(
            [
                name,
                f"{count_operators(load_model(source)).total():,}",
                *(f"{result.operators:,}" if result else "fails" for result in results),
                f"{shares[name]:.2f}",
                *(count_after_upgrade(source, opset) for opset in UPGRADES),
            ]
        )
        times = (f"{result.seconds:.2f} s" if result else "fails" for result in results)
        speeds.append([name, *times, f"{speedups[name]:.2f}"])

    tools, upgrades = [*PEERS, "passlens"], [f"At opset {opset}" for opset in UPGRADES]
    print_table("Operators", ["Model", "Original", *tools, "Of best peer", *upgrades], counts)
    print(f"\nGeometric mean: {statistics.geometric_mean(shares.values()):.2f} of the best peer.")
    print_table("Whole process", ["Model", *tools, "Times faster"], speeds)
    if timed := [name for name in TIMED if name in speedups]:
        mean = statistics.geometric_mean(speedups[name] for name in timed)
        print(f"\nGeometric mean over {', '.join(timed)}: {mean:.2f} times the fastest peer.")
    header = ["Model", "File, bytes", "Largest error"]
    print_table("Our output in onnxruntime", header, runs)


if __name__ == "__main__":
    main()
