import numpy as np
import onnx
from playwright.sync_api import expect

from support import ort_run, parse_proto, signed

MODEL = """g (float[1,2,3] "input.1") => (float[1,4] y) {
    [flatten] flat = Reshape("input.1", shape)
    [layer] product = MatMul(flat, w)
    [softmax] y = Softmax(product) }"""


def test_a_model_is_edited_by_clicks_alone(visit, tmp_path):
    original = parse_proto(MODEL, shape=np.int64([1, 6]), w=signed(6, 4))
    onnx.save(original, tmp_path / "fixed.onnx")
    screen = visit(view="graph")
    screen.upload(tmp_path / "fixed.onnx")

    screen.click("input.1")
    screen.inspector.get_by_text("Edit", exact=True).click()
    screen.type("New name", "flat")
    expect(screen.alerts).to_contain_text("The nearest free name is 'flat_1'")
    expect(screen.field("New name")).to_have_value("flat")
    screen.type("New name", "image")
    screen.press("Make dynamic", screen.inspector)
    screen.click("layer", on_edge=True)
    screen.press("Add as an output", screen.inspector)

    screen.page.reload()
    expect(screen.header).to_contain_text("outputs match")
    edited = onnx.load_from_string(screen.download("Download model"))
    onnx.checker.check_model(edited, full_check=True)
    images = signed(3, 2, 3)
    got = ort_run(edited, {"image": images})
    rows = [ort_run(original, {"input.1": image[None]})["y"][0] for image in images]
    np.testing.assert_allclose(got["y"], rows, rtol=1e-5)
    np.testing.assert_allclose(got["product"], images.reshape(3, 6) @ signed(6, 4), rtol=1e-5)
