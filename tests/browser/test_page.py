"""The HTML page, from the disk with the network off, and in a notebook."""

import random
from itertools import combinations
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from playwright.sync_api import expect

from passlens import core
from passlens.core.drawing.style import THEMES
from passlens.core.drawing.view import ViewOptions, build_view
from passlens.core.rewrite import Stage
from passlens.core.support.cache import Cache
from passlens.core.workspace.examples import examples
from passlens.core.workspace.workspace import Workspace
from support import real_model
from support.browser import READY
from support.nasty import NAMES, SCRIPT, nasty_model
from support.pages import OpenFile, layered_network

# Opens exactly these blocks, and gives the cards and links that the canvas then has.
WITH_OPEN = """([blocks, open]) => {
  const viewer = passlensViewer;
  for (const block of blocks) viewer.send({ type: open.includes(block) ? "open" : "close", block });
  const { cards, links } = viewer.panes[0].graph;
  const ends = ({ source, target, x, y, curves }) =>
    [source.spot, target.spot, x + curves[0][0], y + curves[0][1], x, y];
  const boxes = cards.map((card) => [card.spot, [card.left, card.top, card.right, card.bottom]]);
  return [Object.fromEntries(boxes), links.map(ends)];
}"""
FRAME_TITLE = """(block) => {
  const { frames, camera, panes: [pane] } = passlensViewer;
  const { x, y } = frames.find((frame) => frame.name === block);
  const box = pane.root.getBoundingClientRect();
  const from = (place, centre) => (place + 10 - centre) * camera.zoom;
  return [box.x + box.width / 2 + from(x, camera.x), box.y + box.height / 2 + from(y, camera.y)];
}"""


@pytest.fixture(scope="module")
def layered(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "layered.html"
    return path, core.optimize(layered_network(), "remove-passthrough", report=path)


def test_a_reviewer_steps_searches_and_opens_blocks(browser, layered):
    path, result = layered
    with OpenFile(browser, path) as screen:
        page = screen.page
        screen.settle()
        expect(page.locator(".top")).to_contain_text("301 → 271 operators")
        expect(page.locator(".top")).to_contain_text("✓ outputs match")
        expect(page.locator(".limits")).to_contain_text("Toggling passes or rewrites needs the app")
        expect(screen.cards(name="/net/layer.0/Abs_3", change="removed")).to_have_count(1)

        page.get_by_role("button", name="Next").click(click_count=3)
        screen.press("Previous")
        expect(screen.sentence).to_contain_text(f"Rewrite 3 of 30 {result.rewrites[2].sentence}")
        expect(screen.inspector).to_contain_text(result.rewrites[2].sentence)
        expect(screen.inspector).not_to_contain_text("Switch this rewrite off")
        page.reload()
        screen.settle()
        screen.click("/net/layer.2/Abs_3")
        expect(screen.inspector).to_contain_text("/net/layer.2/Abs_3 (removed)")
        screen.press("remove-passthrough", inside=screen.inspector)
        expect(page.locator(".views [aria-current=true]")).to_contain_text("remove-passthrough")

        screen.press("Graph after")
        screen.click("net/layer.2", clicks=2)
        screen.click("net/layer.2/gate")
        expect(screen.inspector).to_contain_text("a block of 4 operators")
        page.mouse.click(*page.evaluate(FRAME_TITLE, "net/layer.2"))
        expect(screen.cards(name="net/layer.2", kind="block")).to_have_count(1)
        screen.find("layer.20 MatMul")
        expect(screen.inspector).to_contain_text("/net/layer.20/Erf_8")
        screen.press("w209", inside=screen.inspector)
        expect(screen.inspector).to_contain_text("Summary of its values")
        screen.click("/net/layer.20/Erf_8")
        screen.press("Collapse its block")
        expect(screen.cards(name="net/layer.20", kind="block")).to_have_count(1)

        before = screen.cards(name="net/layer.20").bounding_box()
        page.mouse.wheel(0, 40)
        screen.press("Zoom in")
        after = screen.cards(name="net/layer.20").bounding_box()
        assert after["y"] != before["y"]
        assert after["width"] == pytest.approx(1.25 * before["width"], abs=1)

        screen.press("Theme")
        page.wait_for_selector(f'.stage[style*="{THEMES["dark"]["background"]}"]')
        page.get_by_role("button", name="Report").click()
        expect(page.get_by_role("heading", name="Shapes of the result")).to_be_visible()


def test_any_open_blocks_give_the_apps_graph_with_no_overlap(browser, layered):
    path, result = layered
    stage = Stage(result.model)
    side = Workspace(stage, Cache()).side(stage, core.Bounds())
    blocks = sorted({b for each in build_view([side], ViewOptions()).blocks.values() for b in each})
    some = [block for block in blocks if block.startswith(("net/layer ×", "net/layer.1"))]
    with OpenFile(browser, path) as screen:
        screen.press("Graph after")
        for opened in ([], ["net/layer ×30", *random.Random(0).sample(some, 14)], some):
            closed = frozenset(blocks) - set(opened)
            (scene,) = build_view([side], ViewOptions(blocks="open", closed=closed)).scenes
            boxes, links = screen.page.evaluate(WITH_OPEN, [some, opened])
            assert {spot for spot in boxes if spot[0] != "("} == set(scene.cards)  # but for stubs
            assert {tuple(link[:2]) for link in links} == {link.edge for link in scene.links}
            for a, b in combinations(boxes.values(), 2):
                assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
            for source, target, from_x, from_y, x, y in links:
                assert boxes[source][0] <= from_x <= boxes[source][2]
                assert boxes[target][0] <= x <= boxes[target][2]
                assert (from_y, y) == pytest.approx((boxes[source][3], boxes[target][1]), abs=2)


def test_with_scripts_off_it_reads_as_a_report(browser, layered):
    with OpenFile(browser, layered[0], java_script_enabled=False) as screen:
        lines = screen.page.locator("body").inner_text().split("\n")
        assert [line for line in lines if line][2].startswith("Output check: match")
        expect(screen.page.locator("figure svg").first).to_be_visible()


def test_a_rewrite_in_a_subgraph_is_shown_there(browser, tmp_path):
    model = examples()["control_flow"].stage.model
    core.optimize(model, "remove-passthrough", verify=False, report=tmp_path / "page.html")
    with OpenFile(browser, tmp_path / "page.html", color_scheme="dark") as screen:
        screen.settle()
        expect(screen.page.locator(".top")).to_contain_text("not checked")
        screen.find("dropout")
        expect(screen.cards(name="dropout", change="removed")).to_have_count(1)
        screen.press("Main graph")
        expect(screen.cards(name="dropout")).to_have_count(0)
        (branch, *_) = (node.name for node in model.graph if node.op_type in ("If", "Loop"))
        screen.find(branch)
        screen.click(branch, clicks=2)
        expect(screen.page.get_by_role("navigation", name="Subgraph")).to_contain_text("Main graph")


def test_names_stay_text_in_the_file_and_in_a_notebooks_frame(browser, tmp_path):
    proto = nasty_model()
    names = ["<!--<script>", "a\u2028b\u2029", "'\"></iframe>&amp;&quot;", "__proto__", "toString"]
    for name in names:
        last = proto.graph.node[-1]
        proto.graph.node.add(op_type="Sin", name=name, input=[f"{name}!"], output=last.output)
        last.output[0] = f"{name}!"
    result = core.optimize(proto, "remove-passthrough", report=tmp_path / "page.html", title=SCRIPT)
    frame = result._repr_html_()
    (tmp_path / "cells.html").write_text(f'<meta charset="utf-8">{frame}<p>End</p>', "utf-8")
    for file, inside in (("page.html", 0), ("cells.html", 1)):
        with OpenFile(browser, tmp_path / file) as screen:
            page = screen.page.frames[inside]
            page.wait_for_selector(READY)
            assert page.locator(".top strong").text_content() == SCRIPT
            for name in (*names, *NAMES[:3]):
                page.evaluate(
                    "name => passlensViewer.send({type: 'find', kind: 'node', name})", name
                )
                assert page.locator(".panel header div").text_content().startswith(name)
            assert page.locator("img, iframe").count() == 0
            assert page.locator("script").count() == 2
            assert screen.page.locator("body > p").count() == inside
            assert not any(each.evaluate("window.hacked") for each in screen.page.frames)


def test_the_example_notebook_runs_and_shows_three_pages(browser, tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "docs/tour.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    texts = [output.get("text") or output.data["text/plain"] for output in outputs]
    assert [len(text) < 600 for text in texts] == [True] * 5
    frames = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    (tmp_path / "cells.html").write_text(f'<meta charset="utf-8">{frames}', encoding="utf-8")
    with OpenFile(browser, tmp_path / "cells.html", viewport={"width": 900, "height": 1900}) as tab:
        model, result, diff = tab.page.frames[1:]
        for frame in (model, result, diff):
            frame.wait_for_selector(READY)
        result.get_by_label("View", exact=True).select_option("diff:fuse-conv-bn")
        result.get_by_role("button", name="Next").click()
        expect(result.locator(".sentence")).to_contain_text("Rewrite 2 of 2")
        expect(diff.locator(".sentence")).to_contain_text("Change 1 of")
        expect(model.locator(".top")).to_contain_text("21 operators")
        result.get_by_role("button", name="Report").click()
        result.get_by_role("link", name="fuse-conv-bn").click()
        expect(result.get_by_role("heading", name="fuse-conv-bn")).to_be_in_viewport()


@pytest.mark.real_models
def test_berts_page_steps_through_every_rewrite(browser, tmp_path):
    result = core.optimize(real_model("bert"), verify=False, report=tmp_path / "bert.html")
    with OpenFile(browser, tmp_path / "bert.html") as screen:
        for number in range(1, len(result.rewrites) + 1):
            expect(screen.sentence).to_contain_text(f"Rewrite {number} of {len(result.rewrites)}")
            screen.page.get_by_role("button", name="Next").click()
