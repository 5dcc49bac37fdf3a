"""Typed models, the report, and a stranger's names."""

import csv
import io
from xml.etree import ElementTree

import onnx
from playwright.sync_api import expect

from support.browser import READY
from support.nasty import FORMULA, IMAGE, NAMES, SCRIPT, nasty_model


def test_a_typed_model_shows_its_errors_and_travels_in_the_link(visit):
    screen = visit(view="graph")
    screen.press("Type a model")
    dialog = screen.page.get_by_role("dialog")
    text = (
        "g (float[3] x) => (float[3] y) {\n  [mine] y = Sigmod(x)  # é & 100%"
        + " {}" * 3000
        + "\n}"
    )
    screen.field("Model text", dialog).fill(text)
    screen.press("Open", dialog)
    expect(dialog).to_contain_text("Line 2: There is no operator 'Sigmod'")
    text = text.replace("Sigmod", "Sigmoid")
    screen.field("Model text", dialog).fill(text)
    screen.press("Open", dialog)
    expect(screen.cards(name="mine")).to_contain_text("Sigmoid")
    screen.page.reload()
    expect(screen.cards(name="mine")).to_contain_text("Sigmoid")
    screen.press("Edit the text")
    expect(screen.field("Model text", dialog)).to_have_value(text)


def test_names_stay_text_in_the_page_the_pictures_the_csv_and_the_report(visit, tmp_path):
    path = tmp_path / "mes modèles" / "<b>*é*.onnx"
    path.parent.mkdir()
    onnx.save(nasty_model(), path)
    screen = visit()
    page = screen.page

    def is_untouched():
        markup = page.locator('img[src*="localhost:9"], .summary b').count()
        return (page.evaluate("window.hacked"), markup) == (None, 0)

    screen.type("Path of the model", path)
    expect(screen.header).to_contain_text(path.name)
    expect(screen.sentence).to_contain_text(IMAGE)
    assert is_untouched()
    screen.type("Path of the model", IMAGE)
    expect(screen.alerts).to_contain_text("<img src=http")
    for view in ("Graph", "Run", "Query", "Precision", "Backends", "Shapes"):
        screen.view(view)
        assert is_untouched(), view
    rows = csv.reader(io.StringIO(screen.download("CSV").decode("utf-8-sig")))
    assert {f"'{FORMULA}", SCRIPT} <= {row[0] for row in rows}
    screen.press("Bounds")
    expect(page.get_by_test_id("stPopoverBody")).to_contain_text("**b**")
    page.keyboard.press("Escape")
    screen.press("Display")
    picture = ElementTree.fromstring(screen.download("SVG"))
    assert any("script>" in text for text in picture.itertext())
    assert b"<script" not in screen.download("DOT")
    assert is_untouched()
    page.keyboard.press("Escape")

    (tmp_path / "report.html").write_bytes(screen.download("Report"))
    report, requests = screen.context.new_page(), []
    report.on("request", lambda request: requests.append(request.url))
    report.goto(address := (tmp_path / "report.html").as_uri())
    assert all(name in report.locator("body").text_content() for name in NAMES)
    report.wait_for_selector(READY)
    assert (report.locator("img").count(), requests) == (0, [address])
    assert report.evaluate("window.hacked") is None
