"""Open a model, toggle passes, and see the diff, the shapes and the check."""

import re
import sys
from pathlib import Path

import onnx
import psutil
import pytest
from playwright.sync_api import expect

from passlens.core.model import count_operators, load_bytes, to_bytes
from passlens.core.shapes import stored_bounds
from passlens.core.workspace.examples import examples
from support import DATA, assert_same_outputs, ort_run, parse_proto, real_model_path, signed
from support.browser import serving

ROOT = Path(__file__).parents[2]


def test_the_first_screen_shows_a_checked_diff_and_asks_nothing_outside(visit):
    screen = visit()
    expect(screen.header).to_contain_text("21 → 15 operators")
    expect(screen.header).to_contain_text("outputs match")
    expect(screen.cards(0, name="bn1", change="removed")).to_have_count(1)
    expect(screen.cards(1, name="conv1", change="altered")).to_have_count(1)
    expect(screen.cards(1, name="bn1")).to_have_count(0)
    expect(screen.page.locator('[data-pass="fuse-conv-bn"]')).to_contain_text("−2✓")
    for view in ("Graph", "Shapes", "Run", "Query"):
        screen.view(view)
    assert screen.hosts <= {"localhost", None}  # blob: and data: addresses have no host


def test_a_toggle_changes_the_picture_and_the_count(visit):
    screen = visit(diff="panes")
    after = screen.page.locator(".pane canvas").nth(1)
    picture = after.screenshot()
    screen.toggle("fuse-conv-bn")
    expect(screen.header).to_contain_text("21 → 17 operators")
    expect(screen.cards(1, name="bn1")).to_have_count(1)
    assert after.screenshot() != picture
    screen.toggle("fuse-conv-bn")
    screen.toggle("fuse-activation")
    expect(screen.cards(1, change="added").first).to_contain_text("ConvRelu")


def test_a_click_opens_a_node_or_a_tensor(visit):
    screen = visit()
    screen.click("bn1")
    expect(screen.inspector).to_contain_text(re.compile(r"BatchNormalization\s*bn1 \(removed\)"))
    screen.click("conv1", pane=1, on_edge=True)
    expect(screen.inspector).to_contain_text("[batch, 8, 32, 32]")


def test_the_panes_pan_and_zoom_together(visit):
    screen = visit(diff="panes")

    def places():
        return [screen.cards(pane, name="relu1").bounding_box() for pane in (0, 1)]

    start, _ = places()
    mouse = screen.page.mouse
    mouse.move(330, 600)
    mouse.down()
    mouse.move(330, 500, steps=3)
    mouse.up()
    screen.settle()
    assert [round(start["y"] - box["y"]) for box in places()] == [100, 100]
    screen.press("Zoom in")
    assert [round(box["width"] / start["width"], 2) for box in places()] == [1.25, 1.25]


def test_a_new_max_batch_changes_the_shapes(visit):
    screen = visit()
    expect(screen.cards(0, name="conv1")).to_contain_text("batch×8×32×32")
    screen.press("Display")
    screen.page.get_by_text("Bounds", exact=True).click()
    screen.page.keyboard.press("Escape")
    expect(screen.cards(0, name="conv1")).to_contain_text("≤8×8×32×32")
    screen.type("Max batch", 3)
    expect(screen.cards(0, name="conv1")).to_contain_text("≤3×8×32×32")


def test_stepping_through_one_pass(visit):
    screen = visit()
    screen.press("fuse-conv-bn")
    expect(screen.sentence).to_contain_text(re.compile("Rewrite 1 of 2.*bn1"))
    expect(screen.inspector).to_contain_text("also feeds skip")
    screen.press("Next")
    expect(screen.sentence).to_contain_text(re.compile("Rewrite 2 of 2.*bn2"))
    screen.page.get_by_text("Only this rewrite", exact=True).click()
    expect(screen.cards(0, change="removed")).to_have_text([re.compile("bn2")])
    screen.press("Switch this rewrite off")
    expect(screen.header).to_contain_text("21 → 16 operators")


def test_the_download_runs_in_onnxruntime_and_keeps_the_bounds(visit, tmp_path):
    screen = visit(passes="default,fuse-activation", max_batch=5)
    data = screen.download("Download model")
    inputs = {"image": signed(2, 3, 32, 32)}
    assert_same_outputs(ort_run(data, inputs), ort_run(examples()["convnet"].stage.model, inputs))
    assert count_operators(load_bytes(data))["passlens.ConvRelu"] == 2
    assert stored_bounds(load_bytes(data)).max_batch == 5
    (tmp_path / "saved.onnx").write_bytes(data)
    fresh = visit()
    fresh.upload(tmp_path / "saved.onnx")
    expect(fresh.field("Max batch")).to_have_value("5")


def test_an_upload_opens_and_a_bad_one_leaves_it_open(visit, tmp_path):
    screen = visit()
    screen.upload(DATA / "ranker.onnx")
    expect(screen.header).to_contain_text("ranker.onnx")
    bad_files = {
        "is empty": b"",
        "cut short": to_bytes(examples()["convnet"].stage.model)[:9000],
        "not an ONNX model": b"a letter, not a model",
        "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    }
    for cause, data in bad_files.items():
        (tmp_path / "bad.onnx").write_bytes(data)
        screen.upload(tmp_path / "bad.onnx")
        expect(screen.alerts).to_have_text([re.compile(f"Cannot open bad.onnx.*{cause}")])
        expect(screen.header).to_contain_text("ranker.onnx")
    screen.type("Path of the model", tmp_path / "absent.onnx")
    expect(screen.alerts).to_contain_text("No such file")


def test_external_weights_are_missed_and_then_uploaded(visit, tmp_path):
    proto = parse_proto(
        "g (float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }", w=signed(64, 64)
    )
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    screen = visit()
    screen.upload(tmp_path / "m.onnx")
    expect(screen.alerts).to_contain_text("m.data are missing")
    expect(screen.cards(kind="node")).to_contain_text("N×64")
    screen.upload(tmp_path / "m.data")
    expect(screen.alerts).to_have_count(0)


def test_streamlit_run_works_and_listens_on_loopback_only(visit):
    command = (sys.executable, "-m", "streamlit", "run", "app/main.py", "--server.headless=true")
    with serving(command=(*command, "--server.port"), cwd=ROOT) as (address, server):
        screen = visit(at=address)
        expect(screen.cards(0, name="bn1", change="removed")).to_have_count(1)
        sockets = psutil.Process(server.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} <= {"127.0.0.1", "::1"}
        assert screen.hosts <= {"localhost", None}


@pytest.mark.real_models
@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.parametrize(
    ("name", "toggled", "inputs"),
    [
        ("resnet50", "fuse-conv-bn", {"pixel_values": signed(2, 3, 224, 224)}),
        (
            "minilm",
            "fold-shape-operands",
            dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), signed(2, 9) > -1),
        ),
    ],
)
def test_the_same_path_on_a_real_model(visit, name, toggled, inputs, dark):
    path = real_model_path(name)
    screen = visit(dark=dark, sizes="bounds")
    screen.upload(path)
    expect(screen.header).to_contain_text(re.compile(f"{name}.*outputs match"))
    removed = screen.cards(0, kind="node", change="removed").first.get_attribute("data-name")
    screen.find(removed)
    screen.click(removed)
    expect(screen.inspector).to_contain_text(f"{removed} (removed)")
    screen.type("Max batch", 3)
    expect(screen.cards(0).filter(has_text="≤3×").first).to_be_attached()
    inputs = {key: x.astype("int64") if x.dtype == bool else x for key, x in inputs.items()}
    assert_same_outputs(ort_run(screen.download("Download model"), inputs), ort_run(path, inputs))
    summary = screen.header.locator(".summary").inner_text()
    screen.toggle(toggled)
    expect(screen.header.locator(".summary")).not_to_have_text(summary, use_inner_text=True)
    assert screen.hosts <= {"localhost", None}
