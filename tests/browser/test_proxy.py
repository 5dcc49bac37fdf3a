"""Two replicas behind Caddy, set up as the manual says."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import onnx
import pytest
from playwright.sync_api import expect
from tabs import Tab

from support import DATA
from support.browser import free_port, serving, wait_for_server

MANUAL = Path(__file__).parents[2] / "docs/hosting.md"


@contextmanager
def caddy(replicas, folder):
    if not (program := shutil.which("caddy")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no caddy on PATH")
    address = f"http://localhost:{free_port()}"
    site = re.search(r"```caddyfile\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.S)[1]
    site = site.replace("course.example.org {", f"{address} {{\n\tbind 127.0.0.1")
    site = site.replace("localhost:8501 localhost:8502", " ".join(replicas))
    (folder / "Caddyfile").write_text(f"{{\n\tadmin off\n}}\n{site}")
    homes = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(folder))
    command = [program, "run", "--config", "Caddyfile"]
    process = subprocess.Popen(command, cwd=folder, env=homes, stderr=subprocess.DEVNULL)
    try:
        wait_for_server(f"{address}/_stcore/health", process)
        yield address
    finally:
        process.kill()
        process.wait()


def test_two_replicas_are_shared_keep_a_browser_and_take_over(visit, tmp_path):
    with ExitStack() as stack:
        replicas = dict(stack.enter_context(serving()) for _ in range(2))  # without --shared
        address = stack.enter_context(caddy([urlsplit(url).netloc for url in replicas], tmp_path))
        screen = visit(address, view="graph", max_batch=3)
        expect(screen.field("Path of the model")).to_have_count(0)
        expect(screen.page.get_by_role("button", name="From the hub")).to_have_count(0)

        screen.upload(DATA / "qat_repeats.onnx")
        screen.page.reload()
        expect(screen.header).to_contain_text("qat_repeats.onnx")
        assert onnx.load_from_string(screen.download("Download model")).graph.node

        cookies = "; ".join(f"{each['name']}={each['value']}" for each in screen.context.cookies())
        link = parse_qs(urlsplit(screen.page.url).query)
        holders = []
        for url, process in replicas.items():
            with Tab(url, {"Cookie": cookies}, **link) as tab:
                holders += [] if tab.find("alert") else [process]
        assert len(holders) == 1

        with screen.page.expect_websocket():  # the page reconnects by itself
            holders[0].kill()
        expect(screen.field("Max sequence")).to_be_enabled()
        screen.view("Diff")
        expect(screen.alerts).to_contain_text("qat_repeats.onnx")
        expect(screen.field("Path of the file")).to_have_count(0)
        screen.upload(DATA / "qat_repeats.onnx", label="Upload the missing files")
        expect(screen.field("Max batch")).to_have_value("3")
