"""A large model is drawn before its passes have run, and the diff arrives without moving it."""

import onnx
import pytest
from playwright.sync_api import expect

from support.big import deep_network
from support.browser import READY, Screen

# Notes what the page shows at the moment of each new picture.
WATCH = """
globalThis.pictures = [];
setInterval(() => {
  const viewer = globalThis.passlensViewer;
  if (viewer?.root.dataset.passlensGraph !== "ready") return;
  if (pictures.at(-1)?.id === viewer.data.id) return;
  const [pane] = viewer.panes, { x, y, zoom } = viewer.camera;
  const input = pane.graph.cards.find((card) => card.name === "x");
  pictures.push({
    id: viewer.data.id,
    header: document.querySelector(".st-key-header").innerText,
    input: [input.x + input.w / 2 - x, input.y - y, zoom],
    changed: pane.graph.cards.some((card) => card.change),
  });
}, 2);
"""


@pytest.fixture
def large_model(tmp_path):
    """Its only rewrite is at the far end."""
    model = deep_network(250, scoped=True)
    last = model.graph.node[-1]
    model.graph.node.insert(
        -1, onnx.helper.make_node("Identity", [last.input[0]], ["same"], "idle")
    )
    model.graph.node[-1].input[0] = "same"
    onnx.save(model, tmp_path / "large.onnx")
    return tmp_path / "large.onnx"


def test_the_model_is_drawn_first_and_its_diff_moves_nothing(visit, large_model):
    screen: Screen = visit()
    page = screen.page
    page.add_init_script(WATCH)
    page.goto(f"{page.url.partition('?')[0]}?model=path:{large_model}")
    expect(screen.sentence).to_contain_text("1 rewrite.")
    screen.settle()
    first, diff = page.evaluate("pictures")
    assert "before the passes" in first["header"] and "Download" not in first["header"]
    assert (first["changed"], diff["changed"]) == (False, True)
    assert diff["input"] == pytest.approx(first["input"])
    expect(screen.header).to_contain_text("252 → 251 operators")

    screen.press("Next")
    expect(screen.sentence).to_contain_text("Rewrite 1 of 1")
    expect(screen.cards(name="idle", change="removed")).to_have_count(1)

    page.reload()  # the passes have run, so there is nothing to wait for
    expect(screen.sentence).to_contain_text("Rewrite 1 of 1")
    screen.settle()
    assert [picture["changed"] for picture in page.evaluate("pictures")] == [True]


def test_a_link_whose_pipeline_fails_still_ends_on_a_whole_page(visit, large_model):
    screen = visit(model=f"path:{large_model}", passes="remove-passthrough{skip=absent}")
    expect(screen.alerts).to_contain_text("absent")
    expect(screen.page.get_by_role("button", name="Download model")).to_be_visible()


# As when Streamlit moves the canvas to a parent whose style has not arrived.
ARRIVE_WITHOUT_ROOM = """async (frames) => {
  const viewer = passlensViewer;
  viewer.paint();  // its list of nodes is now due
  viewer.zoom(1.1);  // and so is a frame
  viewer.root.style.display = "none";
  viewer.setPicture({ ...viewer.data, id: `id ${frames}`, subject: `subject ${frames}` });
  for (let frame = 0; frame < frames; frame++) await new Promise(requestAnimationFrame);
  viewer.root.style.display = "";
  const { x, y } = viewer.stage.getBoundingClientRect();
  return viewer.root.contains(viewer.root.getRootNode().elementFromPoint(x + 50, y + 50));
}"""


def test_a_picture_that_arrives_without_room_is_drawn_once_it_has_some(visit):
    screen = visit()
    for frames in (12, 0):
        takes_the_mouse = screen.page.evaluate(ARRIVE_WITHOUT_ROOM, frames)
        assert not screen.script_errors
        assert not takes_the_mouse
        screen.page.wait_for_selector(READY)
