import json
from contextlib import contextmanager

from passlens.core.drawing.canvas_data import canvas_json
from passlens.core.drawing.picture import draw
from passlens.core.drawing.style import FAMILY_COLOURS, THEMES
from passlens.core.drawing.view import ViewOptions, build_view
from passlens.core.model import from_proto
from passlens.core.report.bundle import script, stylesheet
from passlens.core.rewrite import Stage
from passlens.core.shapes import Bounds
from passlens.core.support.cache import Cache
from passlens.core.workspace.examples import examples
from passlens.core.workspace.workspace import Workspace
from support.big import deep_network
from support.browser import READY

HAS_COLOUR = """(colour) => {
  const canvas = document.querySelector(".pane canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const [red, green, blue] = colour.match(/\\w\\w/g).map((pair) => parseInt(pair, 16));
  const wanted = ((255 << 24) | (blue << 16) | (green << 8) | red) >>> 0;
  return new Uint32Array(data.buffer).includes(wanted);
}"""


@contextmanager
def showing(browser, stage, **options):
    view = build_view([Workspace(stage, Cache()).side(stage, Bounds())], ViewOptions(**options))
    data = {"id": "1", "json": canvas_json(view, draw(view)), "trail": [], "height": "600px"}
    start = "globalThis.viewer = new Viewer(); document.body.append(viewer.root);"
    start += f"viewer.setPicture({json.dumps(data)});"
    with browser.new_page() as page:
        page.set_content('<body style="--st-background-color: white">')
        page.add_style_tag(content=stylesheet("canvas"))
        page.add_script_tag(content=script("canvas/viewer.js") + start, type="module")
        page.wait_for_selector(READY)
        yield page


def test_the_canvas_draws_and_switches_theme_without_a_server(browser):
    with showing(browser, examples()["convnet"].stage) as page:
        assert page.locator('.node-list [data-name="conv1"]').count() == 1
        assert page.evaluate(HAS_COLOUR, THEMES["light"]["terminal"])
        page.evaluate('document.body.style.setProperty("--st-background-color", "black")')
        page.wait_for_function(HAS_COLOUR, arg=THEMES["dark"]["terminal"])


# In the third frame of a pan through the middle of the graph.
STROKES_WHILE_PANNING = """(zoom) => {
  const viewer = globalThis.viewer;
  const { cards } = viewer.panes[0].graph;
  const { x, y } = cards[cards.length >> 1];
  const frame = (down) => {
    viewer.camera = { x, y: y + down / zoom, zoom };
    viewer.paint();
  };
  frame(0);
  frame(1);
  const canvas = CanvasRenderingContext2D.prototype;
  const { beginPath } = canvas;
  let strokes = 0;
  canvas.beginPath = function () {
    strokes++;
    beginPath.call(this);
  };
  frame(20);
  canvas.beginPath = beginPath;
  return strokes;
}"""


def test_a_pan_paints_only_what_is_in_view_and_copies_a_crowded_view(browser):
    with showing(browser, Stage(from_proto(deep_network(2000))), blocks="open") as page:
        assert 0 < page.evaluate(STROKES_WHILE_PANNING, 1) < 150  # 100 cut links pass by
        assert page.evaluate(STROKES_WHILE_PANNING, 0.04) == 0
        assert page.evaluate(HAS_COLOUR, FAMILY_COLOURS["activation"])
