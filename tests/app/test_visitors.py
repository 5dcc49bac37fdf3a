"""Several visitors on one server: what they may reach, and what they leave behind."""

import io
import os
import time

import numpy as np
import psutil
import pytest
from classroom import hold_class
from tabs import Tab

from passlens.app.state import launch
from passlens.app.state.choices import Choices
from passlens.app.state.visitor import Visitor, is_shared
from passlens.core.rewrite import Pipeline
from support import DATA, parse_proto
from support.browser import serving
from support.screen_text import screen_text


def ways_to_this_machine(address, headers=None):
    labels = set()
    for view in ("compare", "precision"):
        with Tab(address, headers, view=view) as tab:
            labels |= {field.label for field in tab.find("text_input") + tab.find("button")}
    return sorted(label for label in labels if {"Path", "hub", "machine"} & set(label.split()))


def test_a_forwarded_request_or_the_flag_takes_paths_and_the_hub_away(server):
    assert len(ways_to_this_machine(server)) == 4
    for header in (
        "X-Forwarded-For",
        "x-forwarded-host",
        "Forwarded",
        "X-Real-IP",
        "X-Forwarded-Proto",
    ):
        assert ways_to_this_machine(server, {header: "proxy"}) == []
    with serving("--shared") as (address, _):
        assert ways_to_this_machine(address) == []


@pytest.mark.parametrize(
    ("host", "shared"),
    [("localhost", False), ("::1", False), ("0.0.0.0", True), ("lab-7", True), (None, True)],
)
def test_any_host_but_loopback_is_shared(monkeypatch, host, shared):
    monkeypatch.setattr("streamlit.get_option", {"server.address": host}.get)
    assert is_shared() == shared


def test_an_upload_is_seen_by_its_owner_alone(server):
    with Tab(server) as owner, Tab(server) as other:
        owner.upload("Upload a model", "convnet", (DATA / "ranker.onnx").read_bytes())
        assert owner.link["model"].startswith("file:convnet@")
        other.type("Pipeline string", "none")
        assert "convnet 21 operators" in screen_text(other)
        assert (
            len(other.find("selectbox")[0].options) == len(owner.find("selectbox")[0].options) - 1
        )
        with Tab(server, **owner.link) as follower:
            assert "not on this server" in follower.find("alert")[0].body


@pytest.mark.parametrize("how", ["upload", "path"])
def test_the_first_click_after_opening_a_model_counts(server, how):
    path = DATA / "qat_repeats.onnx"
    with Tab(server) as tab:
        if how == "upload":
            tab.upload("Upload a model", path.name, path.read_bytes())
        else:
            tab.type("Path of the model", path)
        tab.send("pass_list", type="switch", id="fold-constants", on=False)
        assert "fold-constants" in tab.link.get("passes", "")


def test_private_inputs_put_nothing_in_the_shared_cache():
    shared = launch.settings.library.cache
    visitor, before = Visitor(Choices()), shared.used_bytes
    assert visitor.workspace().cache is shared
    np.save(image := io.BytesIO(), np.ones((3, 3, 32, 32), np.float32))
    visitor.choose(inputs=(visitor.sources.keep("image.npy", image.getvalue()),))
    run = visitor.workspace().run(Pipeline.parse("set-input-types{complete=true}"), visitor.data)
    assert (len(run.log), shared.used_bytes, visitor.cache.used_bytes > 0) == (1, before, True)


def test_a_class_clicks_at_once_without_crossed_state(server):
    visits = hold_class(server, visitors=8, clicks=3, pause=0)  # raises if any state is crossed
    assert len({(visit.model, visit.pipeline) for visit in visits}) > 6


def test_uploads_are_freed_when_replaced_and_when_the_visitor_leaves(tmp_path):
    size = 96 * 2**20
    text = "g (int64[1] i) => (float[1] y) { y = Gather(table, i) }"
    data = parse_proto(text, table=np.ones(size // 4, np.float32)).SerializeToString()
    settings = os.environ | {
        "STREAMLIT_SERVER_DISCONNECTED_SESSION_TTL": "1",
        "TMPDIR": str(tmp_path),
    }
    with serving(env=settings) as (address, server):

        def falls_below(limit):
            for _ in range(200):
                if psutil.Process(server.pid).memory_info().rss < limit:
                    return True
                time.sleep(0.1)
            return False

        with Tab(address, view="run") as tab:
            tab.settle()
            idle = psutil.Process(server.pid).memory_info().rss
            for number in range(3):
                tab.upload("Upload a model", f"big{number}.onnx", data)
            assert tab.link["model"].startswith("file:big2.onnx@")
            assert falls_below(idle + 1.5 * size)
        assert falls_below(idle + 0.5 * size)
