"""Where a student is in a lesson. tests/browser/test_lessons.py does each bundled one."""

import re
import typing
from urllib.parse import urlencode

import pytest
from tabs import Tab

from passlens.app.panels.lesson_bar import marked_up
from passlens.app.state.lessons import check_choices
from passlens.core.lessons.lesson import MARKS, QuestionType
from passlens.core.lessons.parsing import bundled_lessons

LESSONS = bundled_lessons()


def bar(tab):
    parts = [each.body for each in tab.find("html") if each.body.startswith('<div class="lesson"')]
    return re.sub("<.*?>", "", " ".join(parts))


def answer(tab, text):
    tab.submit("Your answer", text, "Check")
    return bar(tab)


def test_the_lessons_have_an_order_and_ask_every_type_of_question():
    assert len({lesson.order for lesson in LESSONS.values()}) == len(LESSONS)
    types = [
        {step.question.type for step in each.steps if step.question} for each in LESSONS.values()
    ]
    assert all(types) and set().union(*types) == set(typing.get_args(QuestionType))


@pytest.mark.parametrize("name", LESSONS)
def test_every_figure_is_a_quote_and_so_is_held_against_the_screen(name):
    check_choices(LESSONS[name])
    for step in LESSONS[name].steps:
        assert step.quotes and step.experiment
        assert not re.search(r"\b\d", MARKS.sub("", step.look)), step.look


def test_an_answer_outlasts_reload_reset_and_other_steps_but_not_the_lesson(server):
    with Tab(server, lesson="conv-bn", step=2) as tab:
        assert "11.5" not in bar(tab) and not tab.find("button", "Show the answer")
        assert "“&lt;b&gt;” is not a number" in answer(tab, "<b>")
        assert "✕ Not “3”. The bias is" in answer(tab, "3")
        tab.reload()
        assert "✕ Not “3”" in bar(tab)
        asking = urlencode(tab.link)
        assert "✓ Right: -11.5" in answer(tab, " -11.50 ")
        tab.reload()
        assert "✓ Right" in bar(tab) and tab.link["passes"] == "fuse-conv-bn"
        for button in ("Next step", "Back", "Reset"):
            tab.press(button)
        assert "The answer: -11.5" in bar(tab)
        tab.go_back_to(asking)
        assert "11.5" not in bar(tab) and tab.link["passes"] == "none"
        tab.press("Show the answer")
        assert "The answer: -11.5" in bar(tab)
        tab.press("Leave lesson")
        assert not tab.link.keys() & {"lesson", "answered", "guess"}


@pytest.mark.parametrize(
    "mangled", [{"step": 99, "answered": "x"}, {"step": 0, "guess": "9" * 999}]
)
def test_a_mangled_link_opens_a_question(server, mangled):
    with Tab(server, lesson="constant-folding", **mangled) as tab:
        assert "Predict" in bar(tab) and not tab.find("exception")


def test_a_link_keeps_what_the_student_changed_and_reset_undoes_it(server):
    with Tab(server, lesson="activation-fusion", step=3, projector=1) as tab:
        tab.type("Pipeline string", "default")
        link = tab.link
    with Tab(server, **link) as tab:
        assert (tab.link["step"], "passes" in tab.link) == ("3", False)
        tab.press("Reset")
        assert tab.link["passes"] == "fuse-activation"
        tab.press("Leave lesson")
        assert ("lesson" in tab.link, tab.link["passes"]) == (False, "fuse-activation")
        assert tab.link["projector"] == "1"


def test_a_lesson_is_text_and_two_marks():
    assert marked_up("**<b>** `a*b**` [x](y)") == "<mark>&lt;b&gt;</mark> <code>a*b**</code> [x](y)"
