"""Starting the app, and driving it in Chromium as a visitor does."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

READY = '[data-passlens-graph="ready"]'
PASSLENS = str(Path(sys.executable).with_name("passlens"))
CHROMIUMS = ("chromium-headless-shell", "chromium", "chromium-browser")  # the lightest first
PATIENCE = 60_000  # milliseconds

expect.set_options(timeout=PATIENCE)


def chromium_path():
    path = next(filter(None, map(shutil.which, CHROMIUMS)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    return path


def launch_chromium(playwright):
    # A tab lives for seconds, too short for the optimising compilers to repay their work.
    args = ["--disable-gpu", "--js-flags=--no-opt --no-maglev"]
    return playwright.chromium.launch(executable_path=chromium_path(), args=args)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(
    *arguments, command=(PASSLENS, "--no-browser", "--port"), ping="/_stcore/health", **popen
):
    """Yields the app's address and its process. The command's last word takes the port."""
    port = free_port()
    program, *flags = command
    words = [program, *map(str, arguments), *flags, str(port)]
    server = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **popen)
    try:
        address = f"http://localhost:{port}"
        wait_for_server(address + ping, server)
        yield address, server
    finally:
        server.kill()
        server.wait()


@contextmanager
def serving_cold(*arguments, settings=None, **how):
    """With an empty layout store, for benchmarks. `settings` are more environment variables."""
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, **(settings or {}), "PASSLENS_CACHE_DIR": cache}
        with serving(*arguments, env=env, **how) as served:
            yield served


def wait_for_server(url, process):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + PATIENCE / 1000
    while True:
        try:
            return direct.open(url, timeout=5).close()
        except OSError:
            assert process.poll() is None, "the server has exited"
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.02)


class Screen:
    """One visitor's tab."""

    def __init__(self, browser, address, dark=False, headers=None, window=(1440, 900), **choices):
        self.context = browser.new_context(
            viewport={"width": window[0], "height": window[1]},
            color_scheme="dark" if dark else "light",
            extra_http_headers=headers,
        )
        self.page = page = self.context.new_page()
        page.set_default_timeout(PATIENCE)
        self.script_errors, self.hosts = [], set()
        page.on("pageerror", lambda error: self.script_errors.append(error.stack))
        page.on("request", lambda request: self.hosts.add(urlsplit(request.url).hostname))
        page.goto(f"{address}/?{urlencode(choices, doseq=True)}")
        self.header = page.locator(".st-key-header")
        self.inspector = page.get_by_role("region", name="Inspector")
        self.sentence = page.locator(".sentence")
        self.alerts = page.get_by_test_id("stAlert")
        page.wait_for_selector(".st-key-view, [data-testid=stException]")
        self.settle()

    def settle(self):
        """Until the script has finished, the checks are in and every widget's code has loaded."""
        idle = """() => document.querySelector('[data-test-script-state="notRunning"]')
            && !document.querySelector(".st-key-watcher, [data-testid=stSkeleton]")"""
        for _ in range(2):
            self.page.wait_for_timeout(150)
            self.page.wait_for_function(idle)
        expect(self.page.locator(":is(.node-list, .pass-list)[aria-busy=true]")).to_have_count(0)
        faults = self.page.get_by_test_id("stException").all_inner_texts()
        assert not faults, faults

    def close(self):
        faults = self.page.get_by_test_id("stException").all_inner_texts()
        self.context.close()
        assert not (faults or self.script_errors), (faults, self.script_errors)

    def cards(self, pane=0, **data):
        """The cards in view, by `name`, `kind` or `change`. In a diff, `pane` is the side."""
        tests = "".join(f'[data-{key}="{value}"]' for key, value in data.items())
        return self.page.locator(f'.node-list li[data-sides~="{pane}"]{tests}')

    def click(self, name, pane=0, clicks=1, on_edge=False):
        """A real click on the canvas: on a card, or on the shape label under it."""
        box = self.cards(pane, name=name).first.bounding_box()
        y = box["y"] + (box["height"] + 11 if on_edge else 9)
        self.page.mouse.click(box["x"] + box["width"] / 2, y, click_count=clicks)
        self.settle()

    def press(self, label, inside=None):
        (inside or self.page).get_by_role("button", name=label).first.click()
        self.settle()

    def view(self, name):
        self.page.locator(".st-key-view").get_by_text(name, exact=True).click()
        self.settle()

    def toggle(self, pass_name):
        search = self.page.get_by_label("Find a pass")
        search.fill(pass_name)
        self.page.locator(".found").get_by_role("checkbox", name=pass_name, exact=True).click()
        search.fill("")
        self.settle()

    def field(self, label, inside=None):
        """Streamlit keeps a replaced field in the page, hidden, until the run ends."""
        return (inside or self.page).get_by_label(label, exact=True).filter(visible=True)

    def type(self, label, text, key="Enter"):
        field = self.field(label)
        field.fill(str(text))
        field.press(key)
        self.settle()

    def find(self, text):
        self.type("Search the graph", text)

    def upload(self, *paths, label="Upload a model"):
        field = self.page.locator(f'[aria-label="{label}"] input[type=file]').element_handle()
        field.set_input_files(list(paths))
        # The app puts an empty field in its place once it has the files.
        self.page.wait_for_function("field => !field.isConnected", arg=field)
        self.settle()

    def download(self, label):
        with self.page.expect_download() as started:
            self.page.get_by_role("button", name=label).first.click()
        return Path(started.value.path()).read_bytes()
