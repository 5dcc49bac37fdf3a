"""The graph gets the window, at any size."""

import re
import shutil
from xml.etree import ElementTree

import numpy as np
from playwright.sync_api import expect

from passlens.core.drawing.style import THEMES
from support import DATA

LAPTOP = {"width": 1366, "height": 768}


def resize(screen, **size):
    screen.page.set_viewport_size(size)
    screen.settle()


def test_the_graph_has_most_of_a_laptop_and_all_of_it_when_the_sides_fold(visit):
    screen = visit(model="transformer")
    resize(screen, **LAPTOP)
    stage, panes = screen.page.locator(".stage"), screen.page.locator(".pane")
    assert panes.bounding_box()["width"] >= 0.6 * LAPTOP["width"]
    expect(screen.sentence).to_be_in_viewport(ratio=1)
    expect(panes).to_have_count(1)
    screen.press("Hide the inspector")
    screen.page.get_by_test_id("stSidebarContent").hover()
    screen.page.get_by_test_id("stSidebarCollapseButton").get_by_role("button").click()
    screen.page.wait_for_function("stage => stage.clientWidth > 1300", arg=stage.element_handle())
    assert "inspector=0" in screen.page.url

    resize(screen, width=2200, height=768)
    expect(panes).to_have_count(2)
    screen.press("Display")
    screen.page.get_by_text("One graph").click()
    expect(panes).to_have_count(1)
    expect(screen.page).to_have_url(re.compile("diff=merged"))

    screen.page.emulate_media(color_scheme="dark")
    expect(stage).to_have_css("background-color", "rgb(18, 22, 30)")
    screen.settle()
    svg = ElementTree.fromstring(screen.download("SVG"))
    assert svg[0].get("fill") == THEMES["dark"]["background"]
    assert {"Before → After", "batch×seq×32"} <= set(svg.itertext())


def test_a_narrow_window_keeps_the_download_and_a_phone_the_diff(visit, tmp_path):
    path = tmp_path / f"{'a_very_long_name_' * 8}.onnx"
    shutil.copy(DATA / "ranker.onnx", path)
    screen = visit()
    screen.upload(path)
    download = screen.page.get_by_role("button", name="Download model")
    for width in (960, 390):
        resize(screen, width=width, height=780)
        expect(download).to_be_in_viewport(ratio=1)
        expect(screen.sentence).to_be_in_viewport()
    assert screen.page.locator(".stage").bounding_box()["width"] > 360


def test_a_row_enters_its_own_branch_and_an_edge_tells_its_bound(visit):
    screen = visit(model="control_flow", view="graph", passes="none")
    screen.find("If")
    card = screen.cards(kind="node").filter(has_text=re.compile("^If,"))
    box = card.bounding_box()
    screen.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] + 11)
    expect(screen.page.locator(".pane canvas")).to_have_attribute("title", re.compile("≤8×4"))
    screen.page.mouse.dblclick(box["x"] + 30, box["y"] + box["height"] - 10)
    expect(screen.page.get_by_role("navigation", name="Subgraph")).to_contain_text("else_branch")


def test_the_projector_switch_enlarges_text_and_graph_and_outlasts_a_step_and_a_reload(visit):
    screen = visit(lesson="conv-bn", window=tuple(LAPTOP.values()))

    def sizes():
        parts = screen.page.locator(".lesson b"), screen.inspector.locator("h3").first
        heights = [part.bounding_box()["height"] for part in (*parts, screen.cards(name="conv"))]
        return np.array([*heights, screen.page.evaluate("passlensViewer.look.lineScale")])

    usual = sizes()
    screen.page.get_by_text("Projector").click()
    expect(screen.page).to_have_url(re.compile("projector=1"))
    screen.settle()
    assert all(sizes() > 1.25 * usual)
    screen.press("Next step")
    screen.type("Your answer", -11.5)
    screen.page.reload()
    expect(screen.page.get_by_role("note")).to_contain_text("✓ Right")
    screen.settle()
    assert all(sizes()[[0, 1, 3]] > 1.25 * usual[[0, 1, 3]])
    for part in (screen.page.locator(".st-key-lesson"), screen.sentence):
        expect(part).to_be_in_viewport(ratio=1)
