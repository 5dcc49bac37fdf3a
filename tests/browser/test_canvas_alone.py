import json

from passlens.core.drawing.canvas_data import canvas_json
from passlens.core.drawing.picture import draw
from passlens.core.drawing.style import THEMES
from passlens.core.drawing.view import ViewOptions, build_view
from passlens.core.report.bundle import script, stylesheet
from passlens.core.shapes import Bounds
from passlens.core.support.cache import Cache
from passlens.core.workspace.examples import examples
from passlens.core.workspace.workspace import Workspace
from support.browser import READY

HAS_COLOUR = """(colour) => {
  const canvas = document.querySelector(".pane canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const [red, green, blue] = colour.match(/\\w\\w/g).map((pair) => parseInt(pair, 16));
  const wanted = ((255 << 24) | (blue << 16) | (green << 8) | red) >>> 0;
  return new Uint32Array(data.buffer).includes(wanted);
}"""


def test_the_canvas_draws_and_switches_theme_without_a_server(browser):
    stage = examples()["convnet"].stage
    view = build_view([Workspace(stage, Cache()).side(stage, Bounds())], ViewOptions())
    data = {"id": "1", "json": canvas_json(view, draw(view)), "trail": [], "height": "600px"}
    start = "const viewer = new Viewer(); document.body.append(viewer.root);"
    start += f"viewer.setPicture({json.dumps(data)});"
    with browser.new_page() as page:
        page.set_content('<body style="--st-background-color: white">')
        page.add_style_tag(content=stylesheet("canvas"))
        page.add_script_tag(content=script("canvas/viewer.js") + start, type="module")
        page.wait_for_selector(READY)
        assert page.locator('.node-list [data-name="conv1"]').count() == 1
        assert page.evaluate(HAS_COLOUR, THEMES["light"]["terminal"])
        page.evaluate('document.body.style.setProperty("--st-background-color", "black")')
        page.wait_for_function(HAS_COLOUR, arg=THEMES["dark"]["terminal"])
