"""Failures and assumptions, as the command line and the report show them."""

import json

import onnx
import pytest

from passlens.app.cli import main
from passlens.core.passes import all_passes
from support import parse_proto

TEXT = """g (float[n] a, float[n] b) => (int64[1] y) {
    p = Shape(a) q = Shape(b) y = Add(p, q) }"""


@pytest.fixture
def optimize(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    onnx.save(parse_proto(TEXT), "in.onnx")

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(["optimize", "in.onnx", "-o", "out.onnx", *words])
        assert stop.value.code == 0
        return capsys.readouterr().out

    return run


def test_a_failed_pass_leads(optimize, monkeypatch, tmp_path):
    monkeypatch.setattr(all_passes()["fuse-gelu"], "run", lambda self, rewriter: 1 / 0)
    out = optimize("--report", "r.html")
    assert out.startswith("FAILED: fuse-gelu failed and was undone.")
    assert "Check: match" not in out and "Check of the other passes: match" in out
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.index("fuse-gelu failed") < page.index("Output check of the other passes")
    assert json.loads(optimize("--json"))["errors"][0].startswith("fuse-gelu failed")


def test_an_order_that_undoes_a_pass_is_in_the_json_and_the_report(optimize, tmp_path):
    words = "--passes", "partition,inline-functions", "--bound", "n=4", "--report", "r.html"
    (warning,) = json.loads(optimize(*words, "--json"))["warnings"]
    assert warning.endswith("Put partition after inline-functions.")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.index(warning) < page.index("Summary")


def test_an_assumption_comes_with_the_option_that_declines_it(optimize, tmp_path):
    advice = "to be equally long; if they can differ, use default{may-differ=n}."
    assert advice in optimize("--report", "r.html")
    assert advice in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert json.loads(optimize("--json"))["assumes_equal"] == ["n"]
    assert "equally long" not in optimize("--passes", "default{may-differ=n}")
