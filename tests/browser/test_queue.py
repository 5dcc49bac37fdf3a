"""A shared server that is full: visitors wait where they can see it, and lose nothing."""

import os

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect
from tabs import Tab

from support import parse_proto
from support.browser import serving
from support.nasty import ENDLESS

MIB = 2**20


@pytest.fixture(scope="module")
def small_server(browser):
    limits = {"PASSLENS_MAX_JOBS": "1", "PASSLENS_MEMORY_BYTES": str(80 * MIB)}
    limits["STREAMLIT_SERVER_DISCONNECTED_SESSION_TTL"] = "1"
    with serving("--shared", env=os.environ | limits) as (address, _):
        yield address


def table_model(megabytes):
    text = "g (int64[1] i) => (float[1] y) { y = Gather(table, i) }"
    return parse_proto(text, table=np.ones(megabytes * MIB // 4, np.float32))


def test_a_check_waits_its_turn_while_clicks_go_on(visit, small_server):
    screen = visit(small_server, view="graph")
    with Tab(small_server, model="typed.onnxtxt", text=ENDLESS):
        screen.field("Model").click()
        screen.page.get_by_role("option", name="transformer").first.click()
        expect(screen.page.locator(".queue")).to_contain_text("You are next in line")
        screen.page.locator(".st-key-view").get_by_text("Diff", exact=True).click()
        expect(screen.sentence).to_be_visible()
        expect(screen.header).to_contain_text("checking")
    expect(screen.header).to_contain_text("outputs match")
    expect(screen.page.locator(".queue")).to_have_count(0)


def test_an_upload_waits_for_memory_and_opens_when_another_leaves(visit, small_server, tmp_path):
    onnx.save(table_model(4), path := tmp_path / "mine.onnx")
    screen = visit(small_server, passes="none")
    page, contents = screen.page, path.read_bytes()
    with Tab(small_server) as staying:
        staying.upload("Upload a model", "huge.onnx", table_model(6).SerializeToString())
        assert r"may open 10\.0 MiB" in staying.find("alert")[0].body
        assert staying.link["model"] == "convnet"
        staying.upload("Upload a model", "theirs.onnx", contents)
        with Tab(small_server) as leaving:
            leaving.upload("Upload a model", "theirs.onnx", contents)
            page.locator('[aria-label="Upload a model"] input[type=file]').set_input_files(path)
            expect(page.locator(".queue")).to_have_text("Waiting for memory. You are next in line.")
            screen.press("Stop waiting")
            expect(screen.header).to_contain_text("convnet")
            page.locator('[aria-label="Upload a model"] input[type=file]').set_input_files(path)
            expect(page.locator(".queue")).to_be_visible()
            page.locator(".st-key-view").get_by_text("Graph", exact=True).click()
        expect(screen.header).to_contain_text("mine.onnx")
    expect(page.locator(".queue")).to_have_count(0)
    assert "passes=none" in page.url
