"""A lesson as one file."""

import onnx
import pytest
from playwright.sync_api import expect

from passlens import core
from passlens.core.lessons.answers import solve
from passlens.core.lessons.opening import open_lesson
from passlens.core.report.bundle import script
from support import parse_proto
from support.pages import OpenFile, pieces_of

NET = """net (float[batch, 2] x) => (float[batch, 3] y) <float[2, 3] w = {1, 2, 3, 4, -11.5, 0.25}>
{ [product] p = MatMul(x, w)  [unread] u = Sin(p)  [squash] y = Tanh(p) }"""
LESSON = """
title = "A </script> net"
choices = { model = "net.onnx", passes = "remove-dead-code", max_batch = 1024 }
[[step]]
look = "The Sin is gone: **3 → 2 operators**."
try = "Untick the pass."
question = { ask = "Which goes?", type = "node", answer = "removed", hint = "Who reads `u`?" }
[[step]]
look = "It is <b>12 KiB</b>."
try = "Click the Tanh."
choices = { view = "graph" }
question = { ask = "How large?", type = "number", answer = "bytes", of = "p" }
[[step]]
look = "Here it is."
choices = { view = "shapes", select = "y", kind = "tensor" }
question = { ask = "Which shape?", type = "shape", answer = "bound", of = "y" }
[[step]]
look = "One match."
choices = { view = "query", query = "Tanh(MatMul(*))" }
question = { ask = "How many?", type = "choice", answer = "operators", options = [1, 2, 3] }
[[step]]
look = "A weight."
question = { ask = "Which?", type = "number", answer = "value", of = "w[1, 1]" }
"""
GUESSES = [
    *("12288", "12,288", "12 288", "12.288", "12'288", "12 KiB", "12kb", "12.3 kB", "≤12K", "12"),
    *("12289", "1,2288", "0.01 MiB", "0.0117 MiB", "1.2288e4", "98304 bits", "１２２８８", "1.2.3"),
    *("-11.5", "−11,5", "- 11.50", "B = -11.5", "[-11.5]", "-23/2", "-11", "-12", "-1\u200b1.5"),
    *("1024x3", "[1024, 3]", "1,024 × 3", "(1024,3,)", "≤1024X3", "3x1024", "10243", "1024x3x1"),
    *("many", "1+1", "1/0", "nan", ".5", "2", "unread", "12 constructors", "12288 constructor"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    onnx.save(parse_proto(NET), folder / "net.onnx")
    (folder / "net.toml").write_text(LESSON, encoding="utf-8")
    core.render_lesson(folder / "net.toml", folder / "net.html")
    return folder


def test_a_student_answers_each_kind_of_question(browser, folder):
    with OpenFile(browser, folder / "net.html") as screen:
        lesson = screen.page.get_by_role("region", name="Lesson")
        expect(lesson).to_contain_text("A </script> net")
        screen.settle()
        screen.click("squash")
        screen.press("Check squash")
        expect(lesson).to_contain_text("✕ Not “squash”. Who reads u?")
        screen.click("unread")
        screen.press("Check unread")
        expect(lesson).to_contain_text("✓ Right: unread")
        expect(lesson).to_contain_text("Untick the pass. This needs the app.")
        expect(screen.cards(name="unread", change="removed")).to_have_count(1)

        screen.press("Next step")
        screen.type("Your answer", "lots")
        expect(lesson).to_contain_text("“lots” is not a number.")
        screen.type("Your answer", "12 kB")
        expect(lesson).to_contain_text("It is <b>12 KiB</b>.")
        expect(lesson).not_to_contain_text("needs the app")

        screen.press("Next step")
        expect(screen.inspector).to_be_hidden()
        screen.type("Your answer", "3x1024")
        screen.press("Show the answer")
        expect(lesson).to_contain_text("The answer: 1024×3")
        expect(lesson).to_contain_text("table and charts need the app.")
        expect(screen.inspector).to_contain_text("≤1024×3")

        screen.press("Next step")
        screen.page.reload()
        screen.press("2", inside=lesson)
        expect(screen.sentence).to_have_text("Match 1 of 1 product, squash")
        small = screen.cards(name="squash").bounding_box()["width"]
        screen.press("Projector")
        assert screen.cards(name="squash").bounding_box()["width"] > 1.2 * small


def test_the_arena_and_the_rooflines_figures_travel_with_their_lessons(browser, tmp_path):
    for name in ("memory-planning", "roofline"):
        core.render_lesson(name, tmp_path / f"{name}.html")
    with OpenFile(browser, tmp_path / "memory-planning.html") as screen:
        arena = screen.page.get_by_role("region", name="Arena")
        expect(arena).to_be_hidden()  # it would give the answer away
        screen.type("Your answer", "56")
        expect(screen.inspector).to_contain_text("56.0 KiB")
        arena.locator('[data-tensor="weights_b"]').click()
        expect(screen.inspector).to_contain_text("from soft_b to mix_b")
        screen.find("score_a")
        expect(arena.locator(".lit")).to_have_text("scores_a")
    with OpenFile(browser, tmp_path / "roofline.html") as screen:
        expect(screen.inspector).to_be_hidden()
        screen.type("Your answer", "1/8")
        expect(screen.inspector).to_contain_text("0.125")


def test_the_app_gives_a_lesson_as_a_file(visit):
    html = visit(view="lessons").download("As one file").decode()
    assert pieces_of(html)[-1]["lesson"]["title"] == "Constant folding"


def test_the_page_judges_guesses_as_the_app_does(browser, folder):
    lesson, models = open_lesson(folder / "net.toml")
    packed = pieces_of((folder / "net.html").read_text(encoding="utf-8"))[-1]["lesson"]
    judge_all = """([{ steps, numberRules }, guesses]) =>
        steps.map(({ question }) => guesses.map((g) => judged(g, question.answer, numberRules)))"""
    with browser.new_page() as page:
        code = script("page/answers.js").replace("export ", "")
        page.add_script_tag(content=code)
        judged = page.evaluate(judge_all, [packed, GUESSES])
    for step, judgements in zip(lesson.steps, judged, strict=True):
        expected = {guess: solve(step, models).judge(guess) for guess in GUESSES}
        assert dict(zip(GUESSES, judgements, strict=True)) == expected
        assert "right" in judgements


def test_with_scripts_off_each_answer_is_folded_away(browser, folder):
    with OpenFile(browser, folder / "net.html", java_script_enabled=False) as screen:
        expect(screen.page.get_by_text("Which shape?")).to_be_visible()
        expect(screen.page.get_by_text("Here it is.")).to_be_hidden()
        assert screen.page.locator("figure:visible").count() == 5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('of = "p"', 'of = "q"', "bad.toml. Step 2: There is no tensor 'q'"),
        ("net.onnx", "../net.onnx", "bad.toml. Step 1: There is no model '../net.onnx'"),
    ],
)
def test_a_faulty_lesson_is_refused_with_its_file_and_step(folder, old, new, message):
    (inner := folder / "inner").mkdir(exist_ok=True)
    (inner / "bad.toml").write_text(LESSON.replace(old, new), encoding="utf-8")
    with pytest.raises(core.PasslensError, match=message):
        library = None if ".." in new else folder
        core.render_lesson(inner / "bad.toml", inner / "bad.html", library=library)
    assert not (inner / "bad.html").exists()
