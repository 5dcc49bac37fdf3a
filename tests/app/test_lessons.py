"""Every bundled lesson, replayed on a real server."""

import re

import numpy as np
import pytest
from tabs import Tab

from passlens.app.panels.lesson_bar import marked_up
from passlens.app.state.library import load_library
from support.screen_text import screen_text

LESSONS = load_library().lessons
QUOTE = re.compile(r"\*\*(.+?)\*\*")


def test_there_is_a_lesson_for_each_idea():
    assert [lesson.order for lesson in LESSONS.values()] == list(range(1, 14))


@pytest.mark.parametrize("name", LESSONS)
def test_each_step_shows_what_it_quotes(server, name):
    steps = LESSONS[name].steps
    with Tab(server, lesson=name) as tab:
        for number, step in enumerate(steps, start=1):
            tab.settle()
            assert not tab.find("alert")
            assert any(marked_up(step.look) in element.body for element in tab.find("html"))
            shown, quotes = screen_text(tab), QUOTE.findall(step.look)
            missing = [q for q in quotes if not re.search(rf"(?<!\d){re.escape(q)}(?!\d)", shown)]
            assert (number, missing) == (number, []), shown
            assert quotes and step.experiment
            tab.press("Next step" if number < len(steps) else "Finish")
        assert (tab.link["view"], "lesson" in tab.link) == ("lessons", False)


@pytest.mark.parametrize("name", LESSONS)
def test_no_figure_escapes_the_replay(name):
    for step in LESSONS[name].steps:
        prose = re.sub(r"`.+?`", "", QUOTE.sub("", step.look))
        assert not re.search(r"\b\d", prose), step.look


def test_half_precision_loses_both_ones(server):
    for stage, result in (("optimised", "2048"), ("original", "2050")):
        with Tab(server, lesson="fake-fp16", stage=stage) as tab:
            tab.press("Run")
            tab.settle()
            assert re.search(rf"Outputs \| y float32 1, \[?{result}", screen_text(tab))


def test_keeping_the_worst_in_float_trades_size_for_accuracy(server):
    def figures(tab):
        tab.settle()
        shown = screen_text(tab).replace("\\", "")
        (ratio,) = set(re.findall(r"SNR ([\d.]+) dB", shown))  # the header's and the inspector's
        return float(ratio), float(re.search(r"→ ([\d.]+) KiB", shown)[1])

    with Tab(server, lesson="observers", step=3) as tab:
        seen = [figures(tab)]
        for _ in range(3):
            tab.send("inspector", type="find-worst")
            seen.append(figures(tab))
    ratios, sizes = zip(*seen, strict=True)
    assert list(ratios) == sorted(set(ratios))
    assert sizes[-1] > sizes[0]


def test_example_inputs_pin_the_types(server, tmp_path):
    np.savez(tmp_path / "inputs.npz", tokens=np.ones((3, 7), np.int64))
    with Tab(server, lesson="types-from-examples", step=4) as tab:
        tab.upload("Your own inputs", "inputs.npz", (tmp_path / "inputs.npz").read_bytes())
        tab.type("Pipeline string", "set-input-types{complete=true}")
        assert "tokens int64 3×7" in screen_text(tab)


def test_a_link_keeps_what_the_student_changed_and_reset_undoes_it(server):
    with Tab(server, lesson="activation-fusion", step=3) as tab:
        tab.type("Pipeline string", "default")
        link = tab.link
    with Tab(server, **link) as tab:
        assert (tab.link["step"], "passes" in tab.link) == ("3", False)
        tab.press("Reset")
        assert tab.link["passes"] == "fuse-activation"
        tab.press("Leave lesson")
        assert ("lesson" in tab.link, tab.link["passes"]) == (False, "fuse-activation")


def test_a_lesson_is_text_and_two_marks():
    assert marked_up("**<b>** `a*b**` [x](y)") == "<mark>&lt;b&gt;</mark> <code>a*b**</code> [x](y)"
