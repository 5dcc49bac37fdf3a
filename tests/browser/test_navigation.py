"""Finding one's way in a big graph."""

import io
import re
from xml.etree import ElementTree

import onnx
import pytest
from PIL import Image
from playwright.sync_api import expect

from passlens.core.model import to_proto
from passlens.core.workspace.examples import examples
from support import DATA
from support.big import deep_network


@pytest.fixture
def deep(visit, tmp_path):
    onnx.save(deep_network(400, scoped=True), tmp_path / "deep.onnx")
    screen = visit(view="graph", passes="none")
    screen.type("Path of the model", tmp_path / "deep.onnx")
    return screen


def test_blocks_open_and_close_and_search_reaches_into_them(deep):
    expect(deep.cards(kind="block").first).to_contain_text("net/layer.0")
    deep.click("net/layer.0")
    expect(deep.inspector).to_contain_text("a block of 10 operators")
    deep.click("net/layer.0", clicks=2)
    deep.click("/net/layer.0/Relu_0")
    deep.press("Collapse its block")
    expect(deep.cards(name="net/layer.0", kind="block")).to_have_count(1)
    deep.find("layer.31 softmax")
    expect(deep.cards(name="/net/layer.31/Softmax_6")).to_have_count(1)
    deep.press("Focus here")
    expect(deep.cards(kind="gap").first).to_contain_text("hidden")


def test_a_stub_and_the_minimap_jump(deep):
    minimap = deep.page.locator(".minimap")
    minimap.click(position={"x": 18, "y": minimap.bounding_box()["height"] - 4})
    expect(deep.cards(name="net/layer.39")).to_have_count(1)
    stub = deep.cards(kind="stub").nth(1).bounding_box()
    deep.page.mouse.click(stub["x"] + 20, stub["y"] + 6)
    expect(deep.cards(name="mask")).to_have_count(1)
    expect(deep.inspector).to_contain_text("Neg")


def test_the_keyboard_walks_and_traces(visit):
    screen = visit(view="graph", stage="original")
    canvas = screen.page.locator(".pane canvas")
    canvas.focus()
    for _ in range(3):
        canvas.press("ArrowDown")
        screen.settle()
    expect(screen.inspector).to_contain_text("BatchNormalization")
    plain = canvas.screenshot()
    canvas.press("u")
    expect(screen.page.get_by_role("button", name="selection depends on")).to_have_attribute(
        "aria-pressed", "true"
    )
    assert canvas.screenshot() != plain
    screen.inspector.get_by_text("Documentation").click()
    expect(screen.inspector).to_contain_text("as defined in opset 15")


def test_a_loop_and_a_function_are_entered_and_left(visit):
    screen = visit(view="graph", passes="fuse-activation")
    screen.upload(DATA / "ranker.onnx")
    screen.find("Loop")
    screen.press("Enter Loop body")
    trail = screen.page.get_by_role("navigation", name="Subgraph")
    expect(trail).to_have_text("Main graph›Loop body")
    expect(screen.cards(kind="capture").first).to_be_attached()
    screen.press("Main graph")
    screen.find("GemmRelu")
    screen.press("Enter GemmRelu")
    expect(screen.cards(kind="node")).to_have_text([re.compile("^Gemm"), re.compile("^Relu")])


def test_shape_arithmetic_is_hidden_and_the_picture_exported(visit):
    screen = visit(model="transformer", view="graph", stage="original")
    expect(screen.cards(name="length")).to_have_count(1)
    screen.press("Display")
    screen.page.get_by_text("Hide shape arithmetic").click()
    expect(screen.cards(name="length")).to_have_count(0)
    texts = list(ElementTree.fromstring(screen.download("SVG")).itertext())
    assert ("Softmax" in texts, "Shape" in texts) == (True, False)
    assert Image.open(io.BytesIO(screen.download("PNG"))).height > 2000
    assert screen.download("DOT").startswith(b"digraph")


def test_queries_are_stepped_through_and_made_from_a_selection(visit):
    screen = visit(view="query", stage="original")
    screen.type("Query", "Relu(BatchNormalization(%c, *))", "Control+Enter")
    expect(screen.sentence).to_have_text(re.compile(r"Match 1 of 2\s+bn1, relu1"))
    screen.press("Next")
    expect(screen.cards(name="relu2")).to_have_count(1)
    screen.click("conv2")
    screen.page.keyboard.down("Shift")
    screen.click("bn2")
    screen.page.keyboard.up("Shift")
    screen.press("Make a query from this selection")
    expect(screen.sentence).to_contain_text("conv2, bn2")
    screen.press("Print the graph as a query")
    expect(screen.sentence).to_contain_text("Match 1 of 1")
    screen.type("Query", "Relu(Conv(*)", "Control+Enter")
    expect(screen.inspector).to_contain_text(re.compile("line 1, column 13", re.IGNORECASE))


def test_two_models_are_compared_whatever_their_names(visit, tmp_path):
    other = to_proto(examples()["convnet"].stage.model)
    for position, node in enumerate(other.graph.node):
        node.op_type = node.op_type.replace("Sigmoid", "Tanh")
        node.name = f"renamed{position}"
    onnx.save(other, tmp_path / "other.onnx")
    screen = visit(view="compare")
    screen.upload(tmp_path / "other.onnx", label="Upload another model")
    expect(screen.sentence).to_contain_text(re.compile("Change 1 of 1.*Sigmoid → Tanh"))
    expect(screen.inspector).to_contain_text("Outputs differ")
    expect(screen.header).to_contain_text(re.compile("two files: ✕.*passes: ✓", re.DOTALL))
    expect(screen.inspector.locator("pre .good").last).to_contain_text("Tanh")
    expect(screen.cards(1, change="altered")).to_have_text([re.compile("^Sigmoid → Tanh")])
    screen.press("Close it")
    expect(screen.page.get_by_text("Compare the open model")).to_be_visible()
