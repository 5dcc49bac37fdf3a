"""The viewer beside Netron, and how it scales. Prints Markdown tables.

    python benchmarks/viewer.py [--repeats N]

Needs `netron`, `playwright` and a `chromium` on PATH.
"""

import argparse
import compileall
import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import onnx
from playwright.sync_api import Browser, Page, sync_playwright

from models import model_path

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))

from passlens.core import Bounds  # noqa: E402
from passlens.core.drawing.picture import draw  # noqa: E402
from passlens.core.drawing.view import ViewOptions, build_view  # noqa: E402
from passlens.core.model import from_proto  # noqa: E402
from passlens.core.rewrite import Stage  # noqa: E402
from passlens.core.support.cache import Cache  # noqa: E402
from passlens.core.workspace.workspace import Workspace  # noqa: E402
from support.big import deep_network  # noqa: E402
from support.browser import READY, serving  # noqa: E402

PATIENCE = 120_000  # milliseconds
# Netron sends statistics. With these the browser can reach nothing but this machine.
OFFLINE = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"]
NETRON = str(Path(sys.executable).with_name("netron"))

# Netron forbids the `eval` that Playwright's selectors need, so this script watches it instead.
WATCH_NETRON = """
const watch = setInterval(() => {
  if (document.body?.matches(".default") && document.querySelector("svg .node")) {
    clearInterval(watch);
    console.log("drawn");
  }
}, 20);
"""

# Scrolls on every frame. Gives the time of our drawing code, and the gaps between frames.
PAN = """async () => {
  const viewer = globalThis.passlensViewer;
  const { top, bottom } = viewer.extent;
  const work = [], gaps = [];
  let last = await new Promise(requestAnimationFrame);
  for (let frame = 0; frame < 180; frame++) {
    const y = (top + bottom) / 2 + (2 * frame) / viewer.camera.zoom;
    const start = performance.now();
    viewer.camera = { ...viewer.camera, y };
    viewer.paint();
    work.push(performance.now() - start);
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return [work, gaps];
}"""


def new_page(browser: Browser) -> Page:
    page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
    page.set_default_timeout(PATIENCE)
    return page


def time_passlens(browser: Browser, model: Path, *flags: str, link: str = "") -> float:
    page, start = new_page(browser), time.perf_counter()
    with serving(model, *flags) as (address, _):
        page.goto(f"{address}/?{link}")
        page.wait_for_selector(READY)
        seconds = time.perf_counter() - start
    page.context.close()
    return seconds


def time_netron(browser: Browser, model: Path) -> float:
    page = new_page(browser)
    page.add_init_script(WATCH_NETRON)
    page.context.add_cookies([{"name": "consent", "value": "1", "url": "http://localhost"}])
    start = time.perf_counter()
    command = NETRON, "--host", "localhost", "--port"
    with serving(model, command=command, ping="/", stderr=subprocess.DEVNULL) as (address, _):
        with page.expect_console_message(lambda message: message.text == "drawn"):
            page.goto(address)
        seconds = time.perf_counter() - start
    page.context.close()
    return seconds


def launch_table(browser: Browser, repeats: int) -> None:
    ways: dict[str, Callable[[Path], float]] = {
        "Netron": lambda model: time_netron(browser, model),
        "Passlens, with the diff of `default`": lambda model: time_passlens(browser, model),
        "Passlens, `--passes none`": lambda model: time_passlens(browser, model, "--passes=none"),
        "Passlens, `--passes none`, all blocks open": lambda model: time_passlens(
            browser, model, "--passes=none", link="blocks=open"
        ),
    }
    names = ("bert", "piper")
    print(f"| Launch to drawn graph | {' | '.join(names)} | Times sooner |\n|---|--:|--:|--:|")
    taken = defaultdict(list)
    # In turns, so that a slow spell of the machine falls on all of them.
    for _, name, title in itertools.product(range(repeats), names, ways):
        taken[title, name].append(ways[title](model_path(name)))
    peer: list[float] = []
    for title in ways:
        times = [statistics.median(taken[title, name]) for name in names]
        peer = peer or times
        sooner = statistics.geometric_mean(p / t for p, t in zip(peer, times, strict=True))
        print(f"| {title} | {' | '.join(f'{t:.1f} s' for t in times)} | {sooner:.2f} |", flush=True)


def toggle_table(browser: Browser) -> None:
    """Each toggle gives a pipeline that has not run before, so nothing after it is cached."""
    page = new_page(browser)
    print("\n| Switching off, on minilm | Until redrawn |\n|---|--:|")
    with serving(model_path("minilm")) as (address, _):
        page.goto(address)
        page.wait_for_selector(READY)
        for name in ("merge-reshapes", "fold-shape-operands", "simplify-shape-arithmetic"):
            page.wait_for_selector(".st-key-watcher", state="detached")
            page.wait_for_timeout(1000)
            picture = page.evaluate("passlensViewer.data.id")
            start = time.perf_counter()
            page.get_by_role("checkbox", name=name).click()
            page.wait_for_function("old => passlensViewer.data.id !== old", arg=picture)
            print(f"| `{name}` | {time.perf_counter() - start:.2f} s |", flush=True)
    page.context.close()


def layout_table() -> None:
    print("\n| Nodes, all open | Layout | Per 1,000 nodes |\n|--:|--:|--:|")
    for nodes in (2000, 5000, 10_000, 20_000):
        stage = Stage(from_proto(deep_network(nodes)))
        side = Workspace(stage, Cache()).side(stage, Bounds(8))
        view = build_view([side], ViewOptions(blocks="open"))
        start = time.perf_counter()
        draw(view)
        seconds = time.perf_counter() - start
        print(f"| {nodes:,} | {seconds:.2f} s | {1000 * seconds / nodes:.2f} s |", flush=True)


def pan_table(browser: Browser, folder: Path) -> None:
    onnx.save(deep_network(20_000), folder / "deep.onnx")
    page = new_page(browser)
    with serving(folder / "deep.onnx", "--passes=none") as (address, _):
        page.goto(f"{address}/?view=graph&blocks=open")
        page.wait_for_selector(READY)
        print("\n| Panning 20,000 nodes | Drawing, median | 95th percentile | Frames a second |")
        print("|---|--:|--:|--:|")
        for title, zoom in (("Reading size", 1), ("Zoom 0.15", 0.15), ("Furthest out", 0.002)):
            page.evaluate(f"passlensViewer.camera.zoom = {zoom}")
            work, gaps = page.evaluate(PAN)
            median, slow = statistics.median(work), statistics.quantiles(work, n=20)[-1]
            rate = 1000 / statistics.fmean(gaps)
            print(f"| {title} | {median:.1f} ms | {slow:.1f} ms | {rate:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    for folder in ("app", "components", "core"):
        compileall.compile_dir(ROOT / folder, quiet=1)  # as pip does for both of us
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        launch_table(browser, repeats)
        toggle_table(browser)
        layout_table()
        pan_table(browser, Path(scratch))


if __name__ == "__main__":
    main()
