"""A class on one server, and many models in turn: latency, memory and crossed state.

    python benchmarks/classroom.py [--visitors 30] [--clicks 10] [--models 20]

It starts its own server on loopback. All visitors arrive at once, each with bounds of their own,
and toggle random passes. After each click the page must show that visitor's own pipeline, and at
the end the operator count that the Python API gives for it.
"""

import argparse
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

import psutil
from tabs import Tab

from models import MAIN, model_path
from passlens.core import optimize
from passlens.core.rewrite import Pipeline
from passlens.core.rewrite.counting import count_shown_operators
from passlens.core.rewrite.pipeline import Slot
from passlens.core.workspace.examples import examples

MIB = 2**20
GRACE_SECONDS = 2  # for which the server keeps a session whose browser has left


@dataclass
class Visit:
    model: str
    pipeline: str = "default"
    operators: int = 0
    arrival: float = 0
    clicks: list[float] = field(default_factory=list)


@contextmanager
def server() -> Iterator[tuple[str, psutil.Process]]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [str(Path(sys.executable).with_name("passlens")), "--no-browser", "--port", str(port)]
    settings = {"STREAMLIT_SERVER_DISCONNECTED_SESSION_TTL": str(GRACE_SECONDS)}
    settings["STREAMLIT_LOGGER_LEVEL"] = "warning"
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | settings)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("localhost", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://localhost:{port}", psutil.Process(process.pid)
    finally:
        process.kill()
        process.wait()


def visit(address: str, number: int, clicks: int, pause: float) -> Visit:
    """One visitor. Those of even number toggle passes that change their model, others any."""
    chance = random.Random(f"{number} {pause}")
    result = Visit(list(examples())[number % len(examples())])
    started = time.perf_counter()
    with Tab(address, model=result.model, max_batch=100 + number) as tab:
        result.arrival = time.perf_counter() - started
        rows = [row for row in tab.component("pass_list")["rows"] if "delta" in row]
        useful = [row["name"] for row in rows if "idle" not in row]
        names = useful if useful and number % 2 == 0 else [row["name"] for row in rows]
        for _ in range(clicks):
            time.sleep(chance.uniform(0, 2 * pause))
            name = chance.choice(names)
            on = name in result.pipeline  # it is named there only while it is left out
            result.pipeline = str(Pipeline.parse(result.pipeline).toggled(Slot(0, name)))
            started = time.perf_counter()
            tab.send("pass_list", type="switch", id=name, on=on)
            result.clicks.append(time.perf_counter() - started)
            _expect_own_state(tab, result, number)
            if pause:
                tab.settle()
        tab.settle()
        _expect_own_state(tab, result, number)
        summary = next(html.body for html in tab.find("html") if 'class="summary"' in html.body)
        result.operators = int(re.findall(r"(\d+) operators", summary)[0])
        if any("outputs differ" in badge.body for badge in tab.find("markdown")):
            raise RuntimeError(f"The outputs differ for {result}.")
    return result


def _expect_own_state(tab: Tab, expected: Visit, number: int) -> None:
    shown = tab.link["model"], tab.link.get("passes", "default"), tab.link["max_batch"]
    if shown != (expected.model, expected.pipeline, str(100 + number)):
        raise RuntimeError(f"Visitor {number} sees {shown}, having chosen {expected}.")
    if alerts := tab.find("alert"):
        raise RuntimeError(f"Visitor {number} got the message: {alerts[0].body}")


def hold_class(address: str, visitors: int, clicks: int, pause: float) -> list[Visit]:
    """Raises if anyone meets an error, or sees what is not theirs."""
    with ThreadPoolExecutor(visitors) as pool:
        visits = list(pool.map(lambda n: visit(address, n, clicks, pause), range(visitors)))
    for each in visits:
        alone = optimize(examples()[each.model].stage.model, each.pipeline, verify=False)
        if count_shown_operators(alone.model).total() != each.operators:
            raise RuntimeError(f"The page's operator count is not that of its pipeline: {each}.")
    return visits


def resident_once_freed(process: psutil.Process) -> float:
    time.sleep(GRACE_SECONDS + 2)
    return float(process.memory_info().rss / MIB)


def measure_classes(visitors: int, clicks: int) -> None:
    print("| Visitors | Pause | First page | Click, median | Click, 95% | CPU a click | Memory |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for count, pause in ((1, 0), (visitors, 5), (visitors, 0)):
        with server() as (address, process):
            hold_class(address, 1, 0, 0)  # the teacher has had a look
            busy = sum(process.cpu_times()[:4])
            visits = hold_class(address, count, clicks, pause)
            busy = sum(process.cpu_times()[:4]) - busy
            times = sorted(seconds for each in visits for seconds in each.clicks)
            cells = [
                str(count),
                f"{pause} s" if pause else "none",
                f"{statistics.median(each.arrival for each in visits):.2f} s",
                f"{statistics.median(times):.2f} s",
                f"{times[int(0.95 * len(times))]:.2f} s",
                f"{busy / (len(times) + count):.2f} s",
                f"{process.memory_info().rss / MIB:.0f} MiB",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


def measure_models(count: int) -> None:
    """One visitor uploads or names the models in turn, never waits for a check, and leaves."""
    print("\n| Opened | Model | File | Memory |\n| --- | --- | --- | --- |")
    with server() as (address, process):
        with Tab(address, view="shapes") as tab:
            print(f"| 0 | | | {resident_once_freed(process):.0f} MiB |")
            for number, name in enumerate(islice(cycle(MAIN), count), start=1):
                path = model_path(name)
                if path.stat().st_size < 200 * MIB:
                    tab.upload("Upload a model", path.name, path.read_bytes())
                else:
                    tab.type("Path of the model", path)
                if path.name not in tab.link["model"]:
                    raise RuntimeError(f"{path} did not open.")
                # The last of MAIN is tiny, so that what is left then is not the open model.
                if name == MAIN[-1] or number == count:
                    size, used = path.stat().st_size / MIB, resident_once_freed(process)
                    print(f"| {number} | {name} | {size:.0f} MiB | {used:.0f} MiB |", flush=True)
        print(f"| | the visitor has left | | {resident_once_freed(process):.0f} MiB |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visitors", type=int, default=30, help="0 skips the class; at most 100")
    parser.add_argument("--clicks", type=int, default=8, help="for each visitor; at most 100")
    parser.add_argument("--models", type=int, default=20, help="0 skips them; at most 100")
    arguments = parser.parse_args()
    if arguments.visitors > 0:
        measure_classes(min(arguments.visitors, 100), min(max(arguments.clicks, 1), 100))
    if arguments.models > 0:
        measure_models(min(arguments.models, 100))
