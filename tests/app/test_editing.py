"""Edits from the inspector, on a real server."""

import numpy as np
from tabs import Tab

from passlens.core.model import load_bytes
from passlens.core.shapes import stored_bounds
from passlens.core.workspace.examples import examples
from support import signed
from support.precision import npz
from support.screen_text import alerts, screen_text


def edit(tab, name, subject, part="", value=""):
    tab.send("inspector", type="edit", edit=name, subject=subject, part=part, value=value)


def test_inputs_bounds_and_the_selection_follow_a_rename(server):
    with Tab(server, model="control_flow", view="run", bound="batch=5") as tab:
        own = {"signal": signed(7, 12), "as_classes": np.array(False)}
        tab.upload("Your own inputs", "own.npz", npz(own))
        edit(tab, "rename", "signal", value="wave")
        edit(tab, "rename", "wave", "0", "rows")
        edit(tab, "fix-input", "as_classes", value="true")
        tab.press("Run")
        tab.settle()
        assert "wave float32 7×12" in screen_text(tab)
        assert stored_bounds(load_bytes(tab.download("Download model"))).named == (("rows", 5),)

        tab.send("canvas", type="select", kind="tensor", names=["wave"], pane=0)
        assert "≤5×12" in screen_text(tab)
        tab.pick("Model shown", "Before")
        assert screen_text(tab).startswith("Input signal")


def test_an_edit_that_needed_an_unticked_one_is_switched_off_and_kept(server):
    added, removed = "add-outputs{tensors=features}", "remove-outputs{tensors=result}"
    with Tab(server, model="control_flow") as tab:
        edit(tab, "add-outputs", "features")
        edit(tab, "remove-outputs", "result")
        assert tab.link["passes"] == (both := f"{added},{removed},default")
        tab.send("pass_list", type="switch", id=added, on=False)
        assert "passes" not in tab.link
        assert f"{removed} was switched off too" in alerts(tab)
        tab.send("pass_list", type="switch", id=removed, on=True)
        assert "passes" not in tab.link
        assert "would have no output" in alerts(tab)
        for each in (added, removed):
            tab.send("pass_list", type="switch", id=each, on=True)
        assert tab.link["passes"] == both

        tab.pick("Model", examples()["convnet"].title)
        assert "passes" not in tab.link
        assert "edits of the previous model were switched off" in alerts(tab)


def test_only_one_rewrite_and_then_all_again(server):
    place = {"entry": 0, "name": "fuse-conv-bn"}
    with Tab(server, model="convnet", passes="fuse-conv-bn") as tab:
        assert "Apply only this rewrite" in screen_text(tab)
        tab.send("inspector", type="only", item="bn1", **place)
        assert tab.link["passes"] == "fuse-conv-bn{only=bn1}"
        assert "21 → 20 operators" in screen_text(tab)
        tab.send("inspector", type="all", **place)
        assert tab.link["passes"] == "fuse-conv-bn"
