"""A class on one server, and many models in turn: latency, memory and crossed state.

    python benchmarks/classroom.py [--visitors 100] [--pause 5] [--runs 3] [--models 20]

Each class gets a new server on loopback, in shared mode and with empty caches. After each click
the page must show that visitor's own state, and the operator count that the Python API gives.
"""

import argparse
import random
import re
import statistics
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

import psutil
from students import Student, check_counts
from tabs import Tab

from models import MAIN, model_path
from passlens.app.state.library import Library, load_library
from passlens.core import optimize
from passlens.core.rewrite import Pipeline
from passlens.core.rewrite.counting import count_shown_operators
from passlens.core.rewrite.pipeline import Slot
from passlens.core.workspace.examples import examples

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.browser import serving_cold

Figures = dict[str, float]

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
def server(*flags: str) -> Iterator[tuple[str, psutil.Process]]:
    settings = {"STREAMLIT_SERVER_DISCONNECTED_SESSION_TTL": str(GRACE_SECONDS)}
    settings["STREAMLIT_LOGGER_LEVEL"] = "warning"
    with serving_cold(*flags, settings=settings) as (address, process):
        yield address, psutil.Process(process.pid)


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


def hold_lessons(
    address: str, library: Library, lessons: Sequence[str], visitors: int, pause: float
) -> list[Student]:
    """The lessons are dealt out in turn. Raises as `hold_class` does."""
    dealt = enumerate(islice(cycle(lessons), visitors))
    students = [Student(address, library, lesson, number, pause) for number, lesson in dealt]
    with ThreadPoolExecutor(visitors) as pool:
        return list(pool.map(Student.work, students))


@contextmanager
def sampling_memory(process: psutil.Process) -> Iterator[list[float]]:
    """Resident MiB of the server and its children, ten times a second."""
    samples, done = [], threading.Event()

    def sample() -> None:
        while not done.wait(0.1):
            with suppress(psutil.NoSuchProcess):  # a layout has just ended
                # A child that has yet to exec shares the server's memory, and has its command.
                children = [c for c in process.children() if c.cmdline() != process.cmdline()]
                samples.append(sum(each.memory_info().rss for each in (process, *children)) / MIB)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def measure_class(library: Library, lessons: Sequence[str], visitors: int, pause: float) -> Figures:
    with server("--shared") as (address, process), sampling_memory(process) as memory:
        busy = sum(process.cpu_times()[:4])
        students = hold_lessons(address, library, lessons, visitors, pause)
        busy = sum(process.cpu_times()[:4]) - busy
    check_counts(students, library)
    times = sorted(seconds for each in students for seconds in each.clicks)
    return {
        "First page, s": statistics.median(each.arrival for each in students),
        "Click, median, s": statistics.median(times),
        "Click, 95%, s": times[int(0.95 * len(times))],
        "Under 1 s, %": 100 * sum(seconds < 1 for seconds in times) / len(times),
        "CPU a click, s": busy / (len(times) + visitors),
        "Peak memory, MiB": max(memory),
    }


def measure_classes(visitors: int, pause: float, runs: int, lesson: str) -> None:
    library = load_library()
    for title, lessons in (("all, mixed", list(library.lessons)), (lesson, [lesson])):
        for name in lessons:  # or the students would work the answers out while they are timed
            for step, content in enumerate(library.lessons[name].steps, start=1):
                if content.question:
                    library.answer(name, step)
        figures = [measure_class(library, lessons, visitors, pause) for _ in range(runs)]
        print(f"\n{visitors} visitors, mean pause {pause:g} s, lessons: {title}")
        for name in figures[0]:
            values = [each[name] for each in figures]
            spread = f"{min(values):.3g} to {max(values):.3g}"
            print(f"  {name}: {statistics.median(values):.3g} ({spread})", flush=True)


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
    parser.add_argument("--visitors", type=int, default=100, help="0 skips them; at most 200")
    parser.add_argument("--pause", type=float, default=5, help="mean seconds between two clicks")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--lesson", default="conv-bn", help="for the class that does only one")
    parser.add_argument("--models", type=int, default=20, help="0 skips them; at most 100")
    arguments = parser.parse_args()
    if arguments.visitors > 0:
        visitors, runs = min(arguments.visitors, 200), max(arguments.runs, 1)
        measure_classes(visitors, arguments.pause, runs, arguments.lesson)
    if arguments.models > 0:
        measure_models(min(arguments.models, 100))
