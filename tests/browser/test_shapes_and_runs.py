import csv
import io
import re

import numpy as np
import onnx
from playwright.sync_api import expect

from passlens.core.workspace.examples import examples
from support import assert_same_outputs, ort_run, parse_proto, signed


def open_text(screen, tmp_path, text, **weights):
    onnx.save(parse_proto(text, **weights), tmp_path / "typed.onnx")
    screen.upload(tmp_path / "typed.onnx")


def test_the_table_follows_the_bounds_and_links_to_the_graph(visit):
    screen = visit(model="transformer", view="shapes", stage="original")
    screen.press("Bounds")
    screen.type("seq", 600)
    expect(screen.inspector).to_contain_text("needs seq ≤ 512, but the bounds allow 600")
    screen.press("Bounds")
    screen.type("Filter the tensors", "raw_scores")
    (row,) = csv.DictReader(io.StringIO(screen.download("CSV").decode("utf-8-sig")))
    assert (row["Formula"], row["Bytes"]) == ("[batch, 4, seq, seq]", str(8 * 4 * 600 * 600 * 4))
    table = screen.page.get_by_test_id("stDataFrame")
    table.hover(position={"x": 50, "y": 50})  # the grid takes a click only on a hovered cell
    screen.settle()
    table.click(position={"x": 40, "y": 48})
    expect(screen.cards(name="scores")).to_have_count(1)
    expect(screen.inspector).to_contain_text(re.compile("axis 2.*at most 600.*from tokens", re.S))


def test_memory_charts_and_the_largest_batch(visit):
    screen = visit(view="shapes", colour="flops")
    screen.page.get_by_role("tab", name="Memory while it runs").click()
    expect(screen.page.get_by_test_id("stVegaLiteChart")).to_have_count(1)
    screen.page.get_by_role("tab", name="Memory against size").click()
    screen.type("Memory for tensors (MiB)", 2)
    # A Relu's input and output, each 8×32×32 floats, are the peak: 64 KiB an image.
    expect(screen.page.get_by_test_id("stMetricValue")).to_have_text("32")


def test_a_shape_error_is_shown_on_its_node(visit, tmp_path):
    screen = visit(view="graph")
    text = "g (float[N,3] x) => (float[N,5] y, float[N,3] z) { [bad] y = MatMul(x, w) z = Neg(x) }"
    open_text(screen, tmp_path, text, w=signed(4, 5))
    screen.click("bad")
    expect(screen.inspector.locator(".bad")).to_contain_text(re.compile(r"N, 3.*4, 5"))
    expect(screen.cards(kind="node").filter(has_text="Neg")).to_contain_text("N×3")


def test_a_run_on_the_visitors_inputs_shows_any_tensor(visit, tmp_path):
    inputs = {"image": signed(3, 3, 32, 32)}
    np.savez(tmp_path / "mine.npz", **inputs)
    screen = visit(view="run")
    screen.press("Inputs")
    screen.upload(tmp_path / "mine.npz", label="Your own inputs")
    screen.page.keyboard.press("Escape")
    screen.press("Run")
    expect(screen.inspector).to_contain_text("Slowest nodes")
    outputs = dict(np.load(io.BytesIO(screen.download("Outputs"))))
    assert_same_outputs(outputs, ort_run(examples()["convnet"].stage.model, inputs))
    screen.click("relu1", on_edge=True)
    expect(screen.inspector).to_contain_text("float32 3×8×32×32, from 0 to")
    screen.press("Next slice")
    expect(screen.inspector).to_contain_text("Slice [0, 1, :, :]")
    assert np.load(io.BytesIO(screen.download("Selected tensor")))["r1"].shape == (3, 8, 32, 32)


def test_the_first_nan_is_pointed_out_and_a_long_run_cancelled(visit, tmp_path):
    screen = visit(view="run", passes="none")
    text = "g (float[4] x) => (float[4] y) { a = Exp(x) b = Neg(a) [root] c = Sqrt(b) y = Neg(c) }"
    open_text(screen, tmp_path, text)
    screen.press("Run")
    expect(screen.inspector).to_contain_text("The first NaN is made by root")
    endless = """g (float[1] x) => (float[1] y) { y = Loop(trips, "", x) <body = b
        (int64 i, bool go, float[1] v) => (bool on, float[1] w) { on = Or(go, go) w = Neg(v) }> }"""
    open_text(screen, tmp_path, endless, trips=np.array(10**12))
    screen.press("Run")
    screen.press("Cancel")
    expect(screen.page.get_by_text("Cancelled.")).to_be_visible()
