"""From launch to a drawn graph, beside an empty Streamlit page and Netron. Prints Markdown tables.

    python benchmarks/viewer.py [--repeats N] [--only launch|toggles] [MODEL ...]

Needs `netron`, `playwright` and a Chromium on PATH. Each launch gets an empty layout cache.
"""

import argparse
import compileall
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from models import MAIN, model_path

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))

from support.browser import chromium_path, serving_cold  # noqa: E402

MODELS = (*MAIN, "smollm_dynamo", "smollm_genai", "smollm_int4")
BESIDE_NETRON = ("bert", "gpt2", "piper", "smollm_dynamo")
TOGGLED = ("bert", "smollm_dynamo")
PATIENCE = 180_000  # milliseconds
# Netron sends statistics. With these the browser can reach nothing but this machine.
OFFLINE = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"]
NETRON = (str(Path(sys.executable).with_name("netron")), "--host", "localhost", "--port")
STREAMLIT = (
    str(Path(sys.executable).with_name("streamlit")),
    *("--server.address=localhost", "--server.headless=true", "--server.fileWatcherType=none"),
    *("--browser.gatherUsageStats=false", "--server.port"),
)
EMPTY_PAGE = "import streamlit as st\nst.html('<p id=\"empty\">An empty page</p>')\n"

# Each is a test in the page. Playwright's own waiting looks only twice a second after a while.
EMPTY_DRAWN = 'document.getElementById("empty")'
NETRON_DRAWN = 'document.body?.matches(".default") && document.querySelector("svg .node")'
DRAWN = 'globalThis.passlensViewer?.root.matches("[data-passlens-graph=ready]")'
DIFF_DRAWN = f"""{DRAWN} && document.querySelector(".st-key-alone")"""

# Clicks a pass's box. Gives the seconds until the new diff is painted, which follows the counts.
# The box is found here, since the list makes its rows anew whenever the page is drawn.
TOGGLE = """async (list, name) => {
  const old = passlensViewer.data.id, start = performance.now();
  list.querySelector(`input[aria-label="${name}"]`).click();
  while (passlensViewer.data.id === old) {
    if (performance.now() - start > 60_000) throw new Error(`No diff came for ${name}.`);
    await new Promise((wake) => setTimeout(wake, 10));
  }
  await new Promise(requestAnimationFrame);
  return (performance.now() - start) / 1000;
}"""


@contextmanager
def tab(browser: Browser) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(PATIENCE)
        context.add_cookies([{"name": "consent", "value": "1", "url": "http://localhost"}])
        yield context.new_page()


def seconds_until(
    browser: Browser, tests: Sequence[str], *arguments: object, **how: object
) -> list[float]:
    """From starting a server until each test holds in its page."""
    moments: dict[str, float] = {}
    with tab(browser) as page:
        for test in tests:
            watch = f"if ({test}) {{ clearInterval(watch); console.log({test!r}); }}"
            page.add_init_script(f"{{ const watch = setInterval(() => {{ {watch} }}, 10); }}")
        page.on("console", lambda line: moments.setdefault(line.text, time.perf_counter()))
        start = time.perf_counter()
        with (
            serving_cold(*arguments, stderr=subprocess.DEVNULL, **how) as (address, _),
            page.expect_console_message(lambda _: moments.keys() >= set(tests)),
        ):
            page.goto(address, wait_until="commit")
    return [moments[test] - start for test in tests]


def spread(values: Sequence[float]) -> str:
    if not values:
        return ""
    return f"{statistics.median(values):.2f} ({min(values):.2f}–{max(values):.2f})"


def launch_table(browser: Browser, names: Sequence[str], repeats: int, empty_script: Path) -> None:
    columns = ("Empty page, s", "Drawn, s", "Times the empty page", "With its diff, s")
    columns += ("Netron, s", "Times sooner")
    taken = defaultdict(list)
    # In turns, so that a slow spell of the machine falls on both sides of a ratio.
    for _, name in itertools.product(range(repeats), names):
        model = model_path(name)
        [empty] = seconds_until(browser, [EMPTY_DRAWN], "run", empty_script, command=STREAMLIT)
        drawn, with_diff = seconds_until(browser, [DRAWN, DIFF_DRAWN], model)
        row = [empty, drawn, drawn / empty, with_diff]
        if name in BESIDE_NETRON:
            [netron] = seconds_until(browser, [NETRON_DRAWN], model, command=NETRON, ping="/")
            row += [netron, netron / drawn]
        for column, value in zip(columns, row, strict=False):
            taken[name, column].append(value)
    print(f"| Model | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in names:
        print(f"| {name} | {' | '.join(spread(taken[name, column]) for column in columns)} |")
    if leads := [statistics.median(t) for name in names if (t := taken[name, "Times sooner"])]:
        print(
            f"\nGeometric mean beside Netron: {statistics.geometric_mean(leads):.2f} times sooner."
        )


def toggle_times(browser: Browser, model: Path) -> Iterator[tuple[str, float]]:
    """The three passes that did most go off in turn, so no pipeline has run before."""
    with tab(browser) as page, serving_cold(model, stderr=subprocess.DEVNULL) as (address, _):
        page.goto(address)
        page.wait_for_selector(".st-key-alone")
        boxes = page.locator(".st-key-pass_list").get_by_role("checkbox")
        boxes.first.wait_for()
        for name in [box.get_attribute("aria-label") or "" for box in boxes.all()[:3]]:
            page.wait_for_timeout(2000)  # the check of the last pipeline is under way
            yield name, page.locator(".pass-list").evaluate(TOGGLE, name)


def toggle_table(browser: Browser, names: Sequence[str], repeats: int) -> None:
    taken = defaultdict(list)
    for _, name in itertools.product(range(repeats), names):
        for switched, seconds in toggle_times(browser, model_path(name)):
            taken[name, switched].append(seconds)
    print("\n| Model | Switching off | Until the counts and the diff show, s |\n|---|---|--:|")
    for (name, switched), times in taken.items():
        print(f"| {name} | `{switched}` | {spread(times)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", choices=("launch", "toggles"))
    given = parser.parse_args()
    for folder in ("app", "components", "core"):
        compileall.compile_dir(ROOT / folder, quiet=1)  # as pip does for both of us
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=OFFLINE)
        if given.only != "toggles":
            (script := Path(scratch, "empty.py")).write_text(EMPTY_PAGE)
            launch_table(browser, given.models or MODELS, given.repeats, script)
        if given.only != "launch":
            toggle_table(browser, given.models or TOGGLED, given.repeats)


if __name__ == "__main__":
    main()
