"""The HTML page of `default`: its size, and how soon it is written and drawn. Prints a table.

    python benchmarks/page.py [MODEL ...] [--repeats N]

Needs `playwright` and a Chromium on PATH. Exits 1 if bert's page misses its size or its time.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from models import model_path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.browser import CHROMIUMS, PASSLENS, PATIENCE, READY

BERT_BYTES, BERT_SECONDS = 5_000_000, 2

# Seconds from the start of the navigation until a frame after the ready mark.
WATCH = """globalThis.drawn = new Promise((done) => {
  const finish = () => done(performance.now() / 1000);
  const look = () => document.querySelector('%s') && setTimeout(finish);
  const eachFrame = () => requestAnimationFrame(() => look() || eachFrame());
  eachFrame();
});"""

# Presses Next through the whole pipeline. Gives each step's milliseconds.
STEP = """async () => {
  const next = document.querySelector("[aria-label=Next]");
  const count = Number(document.querySelector(".stepper input").max);
  const taken = [];
  for (let number = 2; number <= count; number++) {
    const start = performance.now();
    next.click();
    await new Promise(requestAnimationFrame);
    taken.push(performance.now() - start);
    const place = document.querySelector(".sentence b").textContent;
    if (!place.startsWith(`Rewrite ${number.toLocaleString("en")} `)) throw Error(place);
  }
  return taken;
}"""


def write_page(name: str, page: Path) -> float:
    """With the check of each pass."""
    command = [PASSLENS, "render", model_path(name), "--passes", "default", "-o", page]
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def open_page(browser: Browser, page: Path, steps: bool) -> tuple[float, list[float]]:
    with browser.new_context(offline=True, viewport={"width": 1366, "height": 768}) as context:
        tab, requests = context.new_page(), []
        tab.on("request", lambda request: requests.append(request.url))
        tab.add_init_script(WATCH % READY)
        tab.goto(page.as_uri())
        tab.wait_for_selector(READY, timeout=PATIENCE)
        measured = tab.evaluate("drawn"), tab.evaluate(STEP) if steps else []
        assert requests == [page.as_uri()], requests
        return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["minilm", "bert", "smollm_dynamo", "piper"])
    parser.add_argument("--repeats", type=int, default=5)
    arguments, is_missed = parser.parse_args(), False
    print("| Model | Rewrites | Size | Written in | Drawn in | A step, median and worst |")
    print("| --- | --: | --: | --: | --: | --: |")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        chromium = next(filter(None, map(shutil.which, CHROMIUMS)))
        browser = playwright.chromium.launch(executable_path=chromium)
        for name in arguments.models:
            page = Path(scratch, f"{name}.html")
            written, size = write_page(name, page), page.stat().st_size
            times = [open_page(browser, page, steps=False)[0] for _ in range(arguments.repeats)]
            drawn, steps = statistics.median(times), open_page(browser, page, steps=True)[1]
            print(
                f"| {name} | {len(steps) + 1:,} | {size / 1e6:.1f} MB | {written:.0f} s "
                f"| {drawn:.2f} s ({min(times):.2f} to {max(times):.2f}) "
                f"| {statistics.median(steps):.0f} ms, {max(steps):.0f} ms |",
                flush=True,
            )
            is_missed |= name == "bert" and (size >= BERT_BYTES or drawn >= BERT_SECONDS)
    sys.exit(is_missed)


if __name__ == "__main__":
    main()
