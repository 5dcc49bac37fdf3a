"""What a question computes, and which answers count as that."""

import json
import re
from pathlib import Path

import pytest

from passlens.core import PasslensError
from passlens.core.lessons.answers import solve
from passlens.core.lessons.parsing import is_meant_as_lesson, parse_lesson
from passlens.core.lessons.quantities import QUANTITIES
from passlens.core.lessons.rehearsal import rehearse
from passlens.core.lessons.staging import example_models

MODELS = example_models()
LESSON = '''
title = "Net"
[choices]
passes = "remove-dead-code"
max_batch = 1024
text = """
net (float[batch, 2] x) => (float[batch, 3] y)
<float[2, 3] w = {1, 2, 3, 4, -11.5, 0.25}>
{
    [product] p = MatMul(x, w)
    [unread] u = Sin(p)
    [squash] y = Tanh(p)
}
"""
[[step]]
look = "First."
[[step]]
look = "Second."
'''
WRONG_RULE = """choices.passes = 'rewrite-rule{rule="Tanh(%x) => Abs(%x)"}'\n"""


def lesson_asking(kind, answer, more="", step=""):
    question = f'ask = "?"\ntype = {json.dumps(kind)}\nanswer = {json.dumps(answer)}\n{more}'
    return parse_lesson(f"{LESSON}{step}\n[step.question]\n{question}")


def answer_to(*question):
    return solve(lesson_asking(*question).steps[1], MODELS)


@pytest.mark.parametrize(
    ("question", "right", "wrong"),
    [
        (("number", "operators"), ["2", " 2 Operators.", "2.0", "+2", "２"], ["3", "2.04", "2k"]),
        (("Number", "operators", 'stage = "original"'), ["3"], ["2"]),
        (("number", "operators", 'of = "Sin"'), ["0"], ["1"]),
        (("number", "weight-bytes"), ["24", "24 B", "24bytes", "192 bits"], ["6", "25", "24 KiB"]),
        (("number", "parameters"), ["6"], ["7"]),
        (
            ("number", "bytes", 'of = "p"'),
            ["12288", "12,288", "12 288", "12.288", "12'288", "12 KiB", "12kb", "12.3 kB", "≤12K"],
            ["12", "12289", "13 KiB", "12 MiB", "1,2288", "0 MiB", "0.01 MiB"],
        ),
        (("number", "bytes", 'of = "p"\nunit = "KiB"'), ["12", "12288 B"], ["12288"]),
        (("number", "bytes", 'of = "p"\nunit = "KiB"\ntolerance = 2'), ["10", "14"], ["9"]),
        (("number", "flops", 'of = "product"'), ["12288", "12.3k", "1.2e4 FLOPs"], ["12000"]),
        (
            ("number", "value", 'of = "w[1, 1]"'),
            ["-11.5", "−11,5", "- 11.50", "B = -11.5", "[-11.5]", "-23/2"],
            ["11.5", "-11", "-12", "-11.4", "-115"],
        ),
        (("number", "value", 'of = "w[5]"'), [".25", "0,25", "1/4", "0.250"], ["0", "0.3", "25"]),
        (("number", "matches", 'of = "Sin|Tanh(%x)"\nstage = "original"'), ["2"], ["1"]),
        (("number", "live-bytes", 'of = "product"'), ["20 KiB"], ["24 KiB"]),
        (("number", "arena-bytes"), ["24 KiB"], ["32 KiB"]),
        (("number", "bytes-moved", 'of = "product"'), ["20504"], ["20480"]),
        (("number", "flops-per-byte", 'of = "squash"'), ["1/8"], ["1/4"]),
        (("number", "modelled-time", 'of = "squash"', "choices.bandwidth = 1"), ["24.6"], ["0.5"]),
        (("number", "rewrites"), ["1"], ["0"]),
        (("number", "removed"), ["1 node"], ["2"]),
        (
            ("shape", "bound", 'of = "y"'),
            ["1024x3", "[1024, 3]", "1,024 × 3", "(1024,3,)", "1024 3", "≤1024X3", "1024*3"],
            ["3x1024", "1024", "10243", "1024x3x1", "1024x30", "batch x 3", ""],
        ),
        (("shape", "shape", 'of = "y"'), ["batchx3", "[Batch, 3]", "float32[batch,3]"], ["1024x3"]),
        (("choice", "dtype", 'of = "y"\noptions = ["int8", "Float32"]'), ["Float32"], ["int8"]),
        (("choice", "operators", "options = [1, 2, 3]"), ["2"], ["1", "3"]),
        (("choice", "flops", 'options = { less = "Fewer", more = "More" }'), ["less"], ["more"]),
        (("choice", "weight-bytes", 'options = ["less", "same"]'), ["same"], ["less"]),
        (("choice", "verdict", 'options = ["match", "differs"]'), ["match"], ["differs"]),
        (("choice", "verdict", 'options = ["match", "differs"]', WRONG_RULE), ["differs"], []),
        (("node", "first-wrong", "", WRONG_RULE), ["squash"], ["product"]),
        (("node", "removed"), ["unread"], ["squash"]),
        (("node", "matched", 'of = "Tanh(MatMul(*))"'), ["squash"], ["product"]),
    ],
)
def test_answers_are_computed_and_read_as_people_type_them(question, right, wrong):
    answer = answer_to(*question)
    expected = dict.fromkeys(right, "right") | dict.fromkeys(wrong, "wrong")
    assert {guess: answer.judge(guess) for guess in expected} == expected


@pytest.mark.parametrize("guess", ["", "many", "1+1", "2 or 3", "1/0", "nan", "1e999", "2" * 5000])
def test_what_is_no_number_is_no_miss(guess):
    assert answer_to("number", "operators").judge(guess) == "unreadable"


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (("nmber", "operators"), "'type' cannot be 'nmber'. Did you mean 'number'"),
        (("shape", "operators"), "needs the type 'number' or 'choice', not 'shape'"),
        (("node", "bound", 'of = "y"'), "needs the type 'shape'"),
        (("number", 19), "'answer' cannot be 19. It is one of operators"),
        (("number", "__import__('os')"), "'answer' cannot be"),
        (("number", "bytes"), "needs 'of': a tensor"),
        (("number", "bytes-moved", "", "choices.gflops = 'fast'"), "must be numbers"),
        (("number", "peak-bytes", 'of = "y"'), "takes no 'of'"),
        (("number", "bytes", 'of = "yy"'), "no tensor 'yy'. Did you mean 'y'"),
        (("number", "bytes", 'of = "y"\nunit = "litres"'), "no unit of bytes"),
        (("number", "flops", 'of = "prodcut"'), "no node 'prodcut'"),
        (("number", "flops", "tolerance = -1"), "'tolerance' must be"),
        (("number", "flops", "options = [1, 2]"), "has no 'options'"),
        (("number", "operators", 'of = "Tan"'), "no operator 'Tan'"),
        (("number", "value", 'of = "w"'), r"not one number: 'w' is \[2, 3\]"),
        (("number", "value", 'of = "w[2, 0]"'), "not one number"),
        (("number", "value", 'of = "p"'), "no weight"),
        (("number", "rewrites", 'of = "fuse-conv-bn"'), "no running pass"),
        (("number", "snr"), "finds no 'snr'"),
        (("number", "cache-bytes-per-token"), "no decoder"),
        (("number", "matches", 'of = "Sin("'), ""),
        (("choice", "operators"), "needs 'options'"),
        (("choice", "operators", "options = [3, 4]"), "None of the options is right.*computes 2"),
        (("choice", "operators", 'options = [2, "2.0"]'), "2 of the options are right"),
        (("node", "declined"), "no node to click"),
        (("node", "removed", 'choices.passes = "default"'), "unread, not on the question's screen"),
        (("node", "removed", 'choices.select = "sqash"'), "no node 'sqash'. Did you mean 'squash'"),
        (("node", "removed", "", 'choices.scope = "squash/body"'), "no scope 'squash/body'"),
        (("node", "removed", "", 'choices.around = "gone"'), "no node 'gone'"),
    ],
)
def test_a_question_that_nobody_could_answer_is_refused_with_its_step(question, message):
    with pytest.raises(PasslensError, match=f"^Step 2: .*{message}"):
        rehearse(lesson_asking(*question), MODELS)


@pytest.mark.parametrize(
    ("shared", "step"),
    [
        ("", 'choices = { view = "graph", select = "unread" }'),  # which the pass has removed
        ("", 'choices = { select = "p", scope = "/", reveal = "" }'),  # a tensor, as a node
        ("", 'choices = { kind = "block", select = "part 1", opened = ["part 2"] }'),
        ('select = "squash"', 'choices.model = "convnet"'),  # meant for the other step
    ],
)
def test_what_only_selects_nothing_still_opens(shared, step):
    rehearse(parse_lesson(LESSON.replace("[choices]", f"[choices]\n{shared}") + step), MODELS)


@pytest.mark.parametrize(
    ("text", "is_lesson"),
    [
        ('[project]\nname = "x"\n[tool.ruff]\nline-length = 100', False),
        ('title = "My site"\ntheme = "plain"\n[params]\nx = 1', False),
        ('[[steps]]\nrun = "make"', False),
        ("name = {{ template }}", False),
        ("", False),
        ('title = "Unfinished"', True),
        ('titel = "T"\n[[Steps]]\nlok = "x"', True),
        ('[[stage]]\nlook = "x"', True),
        ('title = "T\n[[step]]', True),
    ],
)
def test_a_lesson_with_typos_is_told_from_other_toml(text, is_lesson):
    assert is_meant_as_lesson(text) == is_lesson


def test_the_manual_lists_every_quantity_and_its_lesson_can_be_used():
    manual = (Path(__file__).parents[3] / "docs" / "teaching.md").read_text(encoding="utf-8")
    assert [name for name in QUANTITIES if f"`{name}`" not in manual] == []
    lesson = parse_lesson("".join(re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)))
    rehearse(lesson, MODELS)
    assert solve(lesson.steps[-1], MODELS).names == ("bn3",)
