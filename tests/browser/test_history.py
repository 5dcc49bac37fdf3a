"""Reload, Back and Forward restore the screen, wherever its model came from."""

import pytest
from playwright.sync_api import expect

from passlens.core.workspace.examples import examples
from support import DATA


def open_example(screen):
    screen.page.get_by_role("combobox", name="Model").click()
    screen.page.get_by_role("option", name=examples()["transformer"].title).click()
    screen.settle()


def open_lesson(screen):
    screen.view("Lessons")
    screen.press("4. Bound shapes")
    screen.type("Your answer", "8x4x128x128")


WAYS_IN = {
    "example": open_example,
    "path": lambda screen: screen.type("Path of the model", DATA / "ranker.onnx"),
    "upload": lambda screen: screen.upload(DATA / "ranker.onnx"),
    "lesson": open_lesson,
}


def what_is_shown(screen):
    screen.page.wait_for_selector(".st-key-view")
    screen.settle()
    return {
        "address": screen.page.url,
        "header": screen.header.inner_text(),
        "inspector": screen.inspector.inner_text(),
        "batch": screen.field("Max batch").input_value(),
        "lesson": screen.page.get_by_role("note").all_inner_texts(),
    }


@pytest.mark.parametrize("way_in", WAYS_IN)
def test_reload_back_and_forward(visit, way_in):
    screen = visit()
    page, first = screen.page, what_is_shown(screen)
    start = page.evaluate("history.length")
    WAYS_IN[way_in](screen)
    screen.toggle("upgrade-opset")
    screen.type("Max batch", 3)
    screen.view("Graph")
    unselected = what_is_shown(screen)
    screen.find("Add" if way_in in ("example", "lesson") else "Gemm")
    selected = what_is_shown(screen)
    assert selected["inspector"] != unselected["inspector"]
    assert selected["header"] != first["header"]

    page.reload()
    assert what_is_shown(screen) == selected
    page.go_back()
    assert what_is_shown(screen) == unselected
    page.go_forward()
    assert what_is_shown(screen) == selected
    page.evaluate("start => history.go(start - history.length)", start)
    assert what_is_shown(screen) == first


def test_another_browser_is_asked_for_the_upload_and_keeps_the_pipeline(visit, browser):
    owner = visit(passes="fuse-activation")
    owner.upload(DATA / "ranker.onnx")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(owner.page.url)
        expect(page.get_by_test_id("stAlert")).to_contain_text("the model 'ranker.onnx'")
        page.locator("input[type=file]").set_input_files(DATA / "ranker.onnx")
        summary = owner.header.locator(".summary").text_content()
        expect(page.locator("div.summary")).to_have_text(summary)
        assert page.url == owner.page.url
