"""What the page holds. tests/browser/test_page.py uses it."""

import json

import numpy as np
import pytest

from passlens import core
from passlens.core.drawing.workers import LayoutError
from passlens.core.report import atlas, exhibits
from passlens.core.workspace.tensor_summary import sample_of
from support import parse, real_model, signed
from support.pages import pieces_of

NET = """net (float[N, 30] x) => (float[N, 30] y) {
    a = Identity(x)  b = MatMul(a, w)  c = Add(b, bias)  y = Relu(c) }"""


def page_of(folder, model, passes="default"):
    core.optimize(model, passes, verify=False, report=folder / "page.html")
    return (folder / "page.html").read_text(encoding="utf-8")


@pytest.fixture
def net():
    return parse(NET, w=signed(30, 30), bias=np.arange(30, dtype=np.float32) + 7001)


def test_it_holds_summaries_of_weights_and_not_their_values(tmp_path, net):
    html = page_of(tmp_path, net)
    data = json.dumps(pieces_of(html))
    assert "7001 to 7030" in data
    assert '"histogram"' in data
    assert "heatMap" not in data
    assert not [value for value in range(7002, 7015) if f"{value}," in data]


def test_a_large_weights_sample_has_its_extremes_and_meets_every_column():
    weight = np.tile(np.arange(512, dtype=np.float32), (2048, 1))
    weight[5, 1], weight[9, 3] = -9, 9000
    sample = sample_of(weight)
    assert sample.size < weight.size / 10
    assert set(sample.tolist()) == {-9, *range(512), 9000}
    weight[7, 7] = np.nan
    assert np.isnan(sample_of(weight)).any()


def test_a_pass_whose_diff_is_left_out_says_so_and_keeps_its_rewrites(tmp_path, net, monkeypatch):
    monkeypatch.setattr(exhibits, "MOST_NODES_IN_PASSES", 4)
    pieces = pieces_of(page_of(tmp_path, net, "remove-passthrough,fuse-gemm"))
    whole, *views = pieces[-1]["exhibit"]["views"]
    drawn, left_out = (view for view in views if view["stops"])
    assert "lacks" not in drawn
    assert "left out" in left_out["lacks"]
    assert pieces[left_out["stops"][0]]["drawing"] == whole["drawing"]
    assert pieces[drawn["stops"][0]]["drawing"] != whole["drawing"]


def test_without_a_layout_it_is_still_a_report(tmp_path, net, monkeypatch):
    def fail(sketches):
        raise LayoutError("Graphviz gave up.")

    monkeypatch.setattr(atlas, "lay_out", fail)
    html = page_of(tmp_path, net)
    assert "This page has no canvas. Graphviz gave up." in html
    assert "Every rewrite" in html
    assert "<script" not in html


@pytest.mark.real_models
@pytest.mark.parametrize("name", ["bert", "resnet50", "minilm", "silero_vad"])
def test_a_real_models_page_is_whole_and_under_5_mb(tmp_path, name):
    html = page_of(tmp_path, real_model(name))
    assert len(html.encode()) < 5_000_000
    assert not any("lacks" in view for view in pieces_of(html)[-1]["exhibit"]["views"])
