"""How each command's time and memory grow on awkward graphs. Prints Markdown tables.

    python benchmarks/awkward.py [--graphs NAME...] [--commands NAME...] [--size NODES] [--all]

Each case runs at a size and at ten times that size, in a child forked after the imports, so that
start-up hides no growth. Time is processor time, with Graphviz's. Memory is the rise of the peak
resident size. It needs Linux.

Without arguments it runs every command on a few graphs and the main commands on all, in about five
minutes. `--all` runs every command on every graph.
"""

import argparse
import ctypes
import gc
import importlib
import itertools
import multiprocessing
import os
import pkgutil
import re
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle threads spin, and that would count as time

import onnx
import psutil
from awkward_graphs import GRAPHS

import passlens.core
from passlens.app.cli import main as passlens_main
from passlens.core.drawing.dot import Problem, solve

TARGET = 15
DOUBTFUL = 12  # a case that grows by more is run five times
TINY = 12  # nodes of the run that warms a child up
# Less than this is noise, so a smaller figure counts as this much.
LEAST_SECONDS, LEAST_MIB = 0.02, 4
FAIR_REFUSALS = "too large for a PNG|make-dynamic declined"
FORK = multiprocessing.get_context("fork")


def optimize(passes: str) -> str:
    return f"optimize MODEL -o out.onnx --no-verify --max-batch 2 --passes '{passes}'"


COMMANDS = {
    "svg": "render MODEL -o out.svg",
    "png": "render MODEL -o out.png --collapse",
    "html": "render MODEL -o out.html",
    "review": "render MODEL -o out.html --passes default",
    "render-diff": "render MODEL -o out.svg --passes default --diff --collapse",
    "shapes": "shapes MODEL --max-batch 8 --roofline",
    "query": "query MODEL 'Tanh|Add|Sum|Concat(Tanh|LeakyRelu(*), *)'",
    "diff": "diff MODEL OTHER --no-verify",
    "run": "run MODEL",
    "optimize": optimize("default"),
    "check": "optimize MODEL -o out.onnx",
    "smaller": optimize("smaller"),
    "fp16": optimize("convert-fp16"),
    "quantize": optimize("quantize"),
    "partition": optimize("partition{backend=onnxruntime blocklist=Tanh,Max}"),
    "unbounded": "optimize MODEL -o out.onnx --no-verify --passes 'partition{backend=nnapi}'",
    "memory": optimize("order-for-memory"),
    "batch": optimize("set-batch{size=2},make-dynamic"),
    "edits": optimize(
        "inline-functions,rename{from=x to=z},set-attribute{node=last name=alpha value=0.5},"
        "downgrade-opset,extract{outputs=y}"
    ),
}
MAIN_COMMANDS = ("svg", "shapes", "diff", "check")
MAIN_GRAPHS = ("wide-node", "inputs", "outputs", "skips", "symbols", "weights", "functions", "ifs")
# Some costs show only in a large graph.
LARGE_CASES = (("readers", "svg"), ("halving-slices", "shapes"), ("strided-slices", "shapes"))


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    mib: float = 0
    failure: str = ""


@dataclass
class Case:
    graph: str
    command: str
    size: int
    runs: list[tuple[Cost, Cost]]

    @property
    def failure(self) -> str:
        return next((cost.failure for run in self.runs for cost in run if cost.failure), "")

    @property
    def times(self) -> list[float]:
        return [large.seconds / max(small.seconds, LEAST_SECONDS) for small, large in self.runs]

    @property
    def memories(self) -> list[float]:
        return [large.mib / max(small.mib, LEAST_MIB) for small, large in self.runs]

    @property
    def growth(self) -> float:
        return max(statistics.median(self.times), statistics.median(self.memories))


def model_file(folder: Path, graph: str, size: int) -> Path:
    path = folder / f"{graph}-{size}.onnx"
    if not path.exists():
        model = GRAPHS[graph](size)
        onnx.save(model, path)
        # For `diff`: the same graph with no names to go by, and one node changed.
        for node in model.graph.node:
            node.name = ""
        model.graph.node[-1].op_type = "Elu"
        onnx.save(model, path.with_suffix(".other.onnx"))
    return path


def run_command(command: str, model: Path) -> int:
    files = {"MODEL": str(model), "OTHER": str(model.with_suffix(".other.onnx"))}
    try:
        passlens_main([files.get(word, word) for word in shlex.split(COMMANDS[command])])
    except SystemExit as leaving:
        return leaving.code
    return 0


def used_so_far() -> Cost:
    """By this process and its workers."""
    own = psutil.Process()
    seconds, kib = time.process_time() + sum(own.cpu_times()[2:4]), 0
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.Error, OSError, TypeError):  # it has just ended
            kib += int(
                re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
            )
            seconds += sum(process.cpu_times()[:4]) if process is not own else 0
    return Cost(seconds, kib / 1024)


def in_child(command: str, model: Path, tiny: Path, scratch: str, reply: Connection) -> None:
    os.setpgid(0, 0)
    os.chdir(scratch)
    os.environ["PASSLENS_CACHE_DIR"] = scratch  # so that no layout is found on disk
    with Path(os.devnull).open("w") as nowhere, Path("errors").open("w") as errors:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(errors.fileno(), 2)
    run_command(command, tiny)
    if COMMANDS[command].startswith("render"):  # a tiny graph starts only one of Graphviz's workers
        solve([Problem({"box": (width, 1)}) for width in range(1, 9)], lambda: None)
    # Memory that is free, or was used before, would hide what the small graph takes.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = used_so_far()
    code = run_command(command, model)
    after = used_so_far()
    errors = " ".join(Path("errors").read_text().split())
    is_answer = code in (0, int(command == "diff")) or re.search(FAIR_REFUSALS, errors)
    failure = "" if is_answer else f"exit {code}: {errors[-160:]}"
    reply.send(Cost(after.seconds - before.seconds, after.mib - before.mib, failure))


def measure(command: str, model: Path, tiny: Path, patience: float) -> Cost:
    answer, reply = FORK.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as scratch:
        child = FORK.Process(target=in_child, args=(command, model, tiny, scratch, reply))
        child.start()
        reply.close()
        try:
            return answer.recv() if answer.poll(patience) else Cost(failure=f"over {patience:g} s")
        except EOFError:
            return Cost(failure="crashed")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.join()


def run_case(case: Case, folder: Path, options: argparse.Namespace) -> Case:
    tiny, *models = (model_file(folder, case.graph, n) for n in (TINY, case.size, 10 * case.size))
    while not case.runs or (case.growth > DOUBTFUL and len(case.runs) < options.repeats):
        case.runs.append(tuple(measure(case.command, m, tiny, options.timeout) for m in models))
        if case.failure:
            break
    print(row_of(case), file=sys.stderr, flush=True)
    return case


def with_spread(figures: list[float], digits: int = 1) -> str:
    spread = f" ({min(figures):.{digits}f} to {max(figures):.{digits}f})"
    return f"{statistics.median(figures):.{digits}f}{spread if len(figures) > 1 else ''}"


def row_of(case: Case) -> str:
    start = f"| {case.graph} | {case.command} | {10 * case.size:,} |"
    if case.failure:
        return f"{start} {case.failure} | | | |"
    seconds = statistics.median(large.seconds for _, large in case.runs)
    mib = statistics.median(large.mib for _, large in case.runs)
    return (
        f"{start} {seconds:.2f} s | {with_spread(case.times)} | {mib:.0f} MiB"
        f" | {with_spread(case.memories)} |"
    )


def print_growth(cases: list[Case]) -> None:
    over = [case for case in cases if case.failure or case.growth > TARGET]
    print(f"{len(cases) - len(over)} of {len(cases)} cases grow by at most {TARGET} times.")
    print("These are the others, the largest, and the worst of each command.\n")
    print("| Graph | Command | Nodes | Time | Times as much | Memory | Times as much |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for command in COMMANDS:
        own = [case for case in cases if case.command == command]
        worst = [case for case in own if case in over] or sorted(own, key=lambda c: c.growth)[-1:]
        large = [case for case in own if case.size > cases[-1].size and case not in worst]
        for case in (*worst, *large):
            print(row_of(case))


def over_the_limits() -> dict[str, onnx.ModelProto]:
    deep = GRAPHS["functions"](3 * 40)
    for outer, inner in itertools.pairwise(deep.functions):
        outer.node[0].op_type, outer.node[0].domain = inner.name, inner.domain
    return {
        "200,001 nodes": GRAPHS["chain"](200_000),
        "210,000 nodes, most in subgraphs": GRAPHS["ifs"](210_000),
        "A billion nodes once inlined": GRAPHS["nested-functions"](3 * 10**9),
        "Calls 40 deep": deep,
    }


def print_refusals(folder: Path, repeats: int) -> None:
    print("\n| A file over a limit | Seconds until refused, as a whole process |\n|---|--:|")
    command = [Path(sys.executable).with_name("passlens"), "shapes", folder / "over.onnx"]
    for title, model in over_the_limits().items():
        onnx.save(model, folder / "over.onnx")
        taken = []
        for _ in range(repeats):
            start = time.perf_counter()
            result = subprocess.run(command, capture_output=True, text=True)
            taken.append(time.perf_counter() - start)
            assert result.returncode == 2 and "PASSLENS_MAX" in result.stderr, result.stderr
        print(f"| {title} | {with_spread(taken, 2)} |", flush=True)


def import_everything() -> None:
    for module in pkgutil.walk_packages(passlens.core.__path__, "passlens.core."):
        if "tvm" not in module.name:
            with suppress(ImportError):  # of an extra
                importlib.import_module(module.name)
    importlib.import_module("passlens.app.cli.commands")
    gc.freeze()


def chosen_cases(options: argparse.Namespace) -> list[Case]:
    commands = [name for name in options.commands or COMMANDS if name in COMMANDS]
    pairs = itertools.product(options.graphs or GRAPHS, commands)
    cases = [Case(graph, command, options.size, []) for graph, command in pairs]
    if options.graphs or options.commands:
        return cases
    if not options.all:
        cases = [c for c in cases if c.graph in MAIN_GRAPHS or c.command in MAIN_COMMANDS]
    return [*(Case(*pair, 10 * options.size, []) for pair in LARGE_CASES), *cases]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS)
    parser.add_argument("--commands", nargs="+", choices=[*COMMANDS, "refusal"])
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--size", type=int, default=200, help="nodes of the smaller graph")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one run")
    parser.add_argument("--repeats", type=int, default=5, help="runs of a doubtful case")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    cases = chosen_cases(options)
    import_everything()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if cases:
            files = {(c.graph, size) for c in cases for size in (TINY, c.size, 10 * c.size)}
            # In other processes, or the children would reuse the memory that building has freed.
            with ProcessPoolExecutor(options.jobs, FORK) as pool:
                list(pool.map(model_file, itertools.repeat(folder), *zip(*files, strict=True)))
            with ProcessPoolExecutor(options.jobs, FORK) as pool:
                same = itertools.repeat(folder), itertools.repeat(options)
                print_growth(list(pool.map(run_case, cases, *same)))
        if "refusal" in options.commands if options.commands else not options.graphs:
            print_refusals(folder, options.repeats)


if __name__ == "__main__":
    main()
