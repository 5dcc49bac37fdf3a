"""What goes on behind the page: reading the weights, and the check."""

import threading

import numpy as np
import onnx

from passlens.app.state.choices import Choices
from passlens.app.state.jobs import Jobs
from passlens.app.state.references import to_path
from passlens.app.state.turns import Turns
from passlens.app.state.visitor import Visitor
from passlens.app.state.working_out import work_out
from support import parse_proto


def test_an_open_model_outlives_a_new_export_to_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr("passlens.app.state.page._READ_AFTER_SECONDS", 0)
    model = parse_proto("g (float[600000] x) => (float[600000] y) { y = Add(x, w) }")
    weights = np.arange(600_000, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path := tmp_path / "model.onnx")
    visitor = Visitor(Choices(model=to_path(str(path)), passes="none"))
    page = work_out(visitor, lambda *_: None)
    page.read_weights()
    visitor.jobs.get("weights", page.run.original.key).wait(60)
    path.write_bytes(b"half of another model")
    saved = onnx.load_from_string(page.workspace.export(page.run.final, page.bounds))
    assert np.array_equal(onnx.numpy_helper.to_array(saved.graph.initializer[0]), weights)


def test_the_check_gives_way_to_the_page_but_not_for_ever(monkeypatch):
    jobs, done = Jobs(Turns()), threading.Event()

    def check(job):
        jobs.give_way(job)
        done.set()

    monkeypatch.setattr("passlens.app.state.jobs._PAGE_FIRST_SECONDS", 600)
    with jobs.page_first():
        jobs.start("checks", 1, check)
        assert not done.wait(0.1)
    assert done.wait(60)
    done.clear()
    monkeypatch.setattr("passlens.app.state.jobs._PAGE_FIRST_SECONDS", 0.05)
    with jobs.page_first():
        jobs.start("checks", 2, check)
        assert done.wait(60)
