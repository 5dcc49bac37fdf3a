"""A graph of 100,000 nodes in the app: how soon it opens, and how it pans. Prints Markdown tables.

    python benchmarks/scale.py [--graph NAME] [--nodes N] [--repeats N] [--screenshots FOLDER]

Needs `playwright`, and a `chromium-headless-shell` or `chromium` on PATH. It uses no GPU.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import onnx
import psutil
from awkward_graphs import GRAPHS
from playwright.sync_api import Browser, Page, sync_playwright

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.big import deep_network
from support.browser import READY, chromium_path, serving_cold

PATIENCE = 240_000  # milliseconds
LINKS = {"Blocks closed": "view=graph", "All blocks open": "view=graph&blocks=open"}
ZOOMS = {
    "Reading size": 1,
    "Zoom 0.4": 0.4,
    "Zoom 0.15": 0.15,
    "Zoom 0.02": 0.02,
    "Furthest out": 0,
}

# Scrolls by 8 pixels on every frame. Gives the frames a second, which include the rasterising.
PAN = """async (zoom) => {
  const viewer = globalThis.passlensViewer;
  const { top, bottom } = viewer.extent;
  const cards = viewer.panes[0].graph.cards;
  viewer.moveNear(cards[cards.length >> 1].x, (top + bottom) / 2);
  viewer.zoom(zoom / viewer.camera.zoom);
  const frames = 120;
  for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  const start = await new Promise(requestAnimationFrame);
  let now;
  for (let frame = 0; frame < frames; frame++) {
    viewer.move({ ...viewer.camera, y: viewer.camera.y + 8 / viewer.camera.zoom });
    now = await new Promise(requestAnimationFrame);
  }
  return (1000 * frames) / (now - start);
}"""


def with_spread(figures: list[float], digits: int = 0) -> str:
    return "{:,.{d}f} ({:,.{d}f} to {:,.{d}f})".format(
        statistics.median(figures), min(figures), max(figures), d=digits
    )


def open_and_pan(browser: Browser, model: Path, link: str, screenshots: Path | None) -> dict:
    page: Page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
    page.set_default_timeout(PATIENCE)
    start = time.perf_counter()
    with serving_cold(model, "--passes=none") as (address, server):
        page.goto(f"{address}/?{link}")
        page.wait_for_selector(READY)
        figures = {"seconds": time.perf_counter() - start}
        page.wait_for_selector('[data-test-script-state="notRunning"]')
        figures["MiB"] = psutil.Process(server.pid).memory_info().rss / 2**20
        for title, zoom in ZOOMS.items():
            figures[title] = page.evaluate(PAN, zoom)
            if screenshots:
                page.screenshot(path=screenshots / f"{link} {title}.png")
    page.context.close()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", choices=GRAPHS, help="in place of residual layers")
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--views", nargs="+", choices=LINKS, default=list(LINKS))
    parser.add_argument("--screenshots", type=Path)
    options = parser.parse_args()
    taken = defaultdict(list)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "deep.onnx"
        onnx.save(GRAPHS.get(options.graph, deep_network)(options.nodes), model)
        browser = playwright.chromium.launch(
            executable_path=chromium_path(), args=["--disable-gpu"]
        )
        for view in options.views * options.repeats:
            figures = open_and_pan(browser, model, LINKS[view], options.screenshots)
            for name, figure in figures.items():
                taken[name, view].append(figure)
    rows = {"seconds": "Launch to drawn, seconds", "MiB": "The server's memory, MiB"}
    rows |= {title: f"{title}, frames a second" for title in ZOOMS}
    print(f"| {options.nodes:,} nodes | {' | '.join(options.views)} |")
    print(f"|---|{'--:|' * len(options.views)}")
    for name, title in rows.items():
        cells = (with_spread(taken[name, view], int(name == "seconds")) for view in options.views)
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
