"""After any sequence of actions, the page, its address and its command describe one result."""

import contextlib
import random
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from tabs import Tab

from passlens.app.cli.commands import commands
from passlens.app.views import VIEWS
from passlens.core.model import load_model
from passlens.core.rewrite import Pipeline
from passlens.core.rewrite.counting import count_shown_operators
from passlens.core.rewrite.goals import GOALS
from passlens.core.workspace.examples import examples
from support import DATA, signed

STEPS = 24
PASSES = ["fold-constants", "fuse-conv-bn", "upgrade-opset", "fuse-activation", "quantize"]
PASSES += ["convert-fp16", "partition", "extract", "default"]


class Walker:
    """Each public method is one thing that a visitor does."""

    def __init__(self, tab, chance, folder):
        self._tab, self._chance, self._folder = tab, chance, folder
        self._history = []

    def _rows(self):
        return self._tab.component("pass_list")["rows"]

    def switch_a_pass(self):
        row = self._chance.choice([row for row in self._rows() if row["name"] in PASSES])
        self._tab.send("pass_list", type="switch", id=row["id"], on=not row["on"])

    switch_another_pass = switch_a_third_pass = switch_a_pass

    def choose_a_goal(self):
        self._tab.send("pass_list", type="goal", id=self._chance.choice(list(GOALS)))

    def move_a_pass(self):
        if rows := [row for row in self._rows() if row["on"]]:
            moved = self._chance.choice(rows)["id"]
            self._tab.send("pass_list", type="shift", id=moved, by=self._chance.choice([-1, 1]))

    def skip_a_rewrite(self):
        if rows := [row for row in self._rows() if row["on"] and row["name"] == "fuse-conv-bn"]:
            self._tab.send("pass_list", type="skip", id=rows[0]["id"], item="bn1")

    def type_a_pipeline(self):
        texts = ["none", "default,quantize{blocklist=Relu}", "fuse-conv-nb", "default{"]
        self._tab.type("Pipeline string", self._chance.choice(texts))

    def type_a_bound(self):
        label = self._chance.choice(["Max batch", "Max sequence"])
        self._tab.type(label, self._chance.choice(["", "2", "16", "many"]))

    def open_an_example(self):
        name = self._chance.choice(["convnet", "transformer", "overflow"])
        self._tab.pick("Model", examples()[name].title)

    def open_a_path(self):
        self._tab.type("Path of the model", DATA / "qat_repeats.onnx")

    def upload_a_model(self):
        data = (DATA / "ranker.onnx").read_bytes()
        (self._folder / "mine.onnx").write_bytes(data)
        self._tab.upload("Upload a model", "mine.onnx", data)

    def upload_a_batch(self):
        """It fits one model, and the others refuse it."""
        self._tab.pick("View", VIEWS["precision"])
        np.savez(path := self._folder / "batch.npz", image=signed(2, 3, 32, 32))
        self._tab.upload("Calibration batches", path.name, path.read_bytes())

    def choose_a_precision(self):
        self._tab.pick("View", VIEWS["precision"])
        self._tab.pick("Precision", self._chance.choice(["Float", "int8", "fp16"]))

    def change_the_view(self):
        self._tab.pick("View", self._chance.choice(list(VIEWS.values())))

    def start_or_leave_a_lesson(self):
        if self._tab.find("button", "Leave lesson"):
            self._tab.press("Leave lesson")
        else:
            self._tab.pick("View", VIEWS["lessons"])
            lessons = [each.label for each in self._tab.find("button") if each.label[0].isdigit()]
            self._tab.press(self._chance.choice(lessons))

    def reload(self):
        self._tab.reload()

    def go_back(self):
        self._tab.go_back_to(self._chance.choice(self._history))

    def _step(self):
        self._history.append(self._tab.query)
        action = self._chance.choice([name for name in vars(Walker) if name[0] != "_"])
        getattr(self, action)()
        return action


def described(tab):
    (summary,) = (each.body for each in tab.find("html") if 'class="summary"' in each.body)
    ticked = [row["id"] for row in tab.component("pass_list")["rows"] if row["on"]]
    return summary, ticked, tab.find("code")[0].code_text


@pytest.mark.parametrize("seed", range(3))
def test_the_page_the_address_and_the_command_agree(server, tmp_path, seed):
    with Tab(server) as tab, contextlib.chdir(tmp_path):
        walker, done = Walker(tab, random.Random(seed), tmp_path), []
        for _ in range(STEPS):
            done.append(walker._step())
            summary, _, command = described(tab)
            with Tab(server, tab.headers) as follower:
                follower.go_back_to(tab.query)
                assert (described(follower), follower.query) == (described(tab), tab.query), done

            ran = Pipeline.parse(tab.link.get("passes", "default"))
            rows = tab.component("pass_list")["rows"]
            ticked = sorted(row["name"] for row in rows if row["on"] and row["name"] != "default")
            assert ticked == sorted(slot.name for slot, _, on in ran.slots() if on), done

            if tab.find("download_button", "typed.onnxtxt"):
                (tmp_path / "typed.onnxtxt").write_text(tab.link["text"], encoding="utf-8")
            result = CliRunner().invoke(commands, [*shlex.split(command)[1:], "--no-verify"])
            assert result.exit_code == 0, (done, result.output)
            written = tmp_path / "optimized.onnx"
            assert written.read_bytes() == tab.download("Download model"), done
            assert f"{count_shown_operators(load_model(written)).total()} operator" in summary, done
