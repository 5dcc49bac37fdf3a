"""The current step of a lesson, above whichever view it shows."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from html import escape
from typing import Literal

import streamlit as st

from passlens.components import messages
from passlens.core.lessons.answers import Answer
from passlens.core.lessons.lesson import MARKS, Lesson, LessonStep, Question

from ..state import launch
from ..state.choices import Choices
from ..state.lessons import at_step, open_question
from ..state.page import Page
from ..state.visitor import Visitor

_LONGEST_GUESS = 80


def show(page: Page) -> None:
    choices = page.choices
    if not choices.lesson or choices.view == "lessons":
        return
    lesson = launch.settings.library.lessons[choices.lesson]
    number = lesson.number(choices.step)
    title = f"<b>{escape(lesson.title)}</b> <span>Step {number} of {len(lesson.steps)}</span>"
    with st.container(horizontal=True, wrap=False, gap="small", key="lesson"):
        with st.container(key="lesson_text"):
            if question := open_question(lesson, choices):
                _note(title, f"<i>Predict</i> {marked_up(question.ask)}")
                _answer_row(page, question)
            else:
                step = lesson.step(number)
                experiment = step.experiment and f"<i>Try</i> {marked_up(step.experiment)}"
                _note(title + _outcome(step, choices), marked_up(step.look), experiment)
        with st.container(width=176, horizontal=True, gap="xsmall", key="lesson_buttons"):
            _buttons(page, lesson, number)


def marked_up(text: str) -> str:
    """As HTML."""

    def mark(found: re.Match[str]) -> str:
        return f"<code>{found[1]}</code>" if found[1] else f"<mark>{found[2]}</mark>"

    return MARKS.sub(mark, escape(text))


def _note(*paragraphs: str) -> None:
    text = "".join(f"<p>{each}</p>" for each in paragraphs if each)
    st.html(f'<div class="lesson" role="note" tabindex="0">{text}</div>')


def _answer(place: Choices) -> Answer:
    return launch.settings.library.answer(place.lesson, place.step)


def _miss(question: Question, choices: Choices) -> str:
    guess = escape(question.options.get(choices.guess, choices.guess[:_LONGEST_GUESS]))
    if _answer(choices).judge(choices.guess) == "unreadable":
        return f'<strong class="miss">“{guess}” is not a number.</strong>'
    return f'<strong class="miss">✕ Not “{guess}”.</strong> {marked_up(question.hint)}'


def _outcome(step: LessonStep, choices: Choices) -> str:
    if step.question is None:
        return ""
    answer = _answer(choices)
    if choices.guess and answer.judge(choices.guess) == "right":
        return f' <strong class="right">✓ Right: {escape(answer.shown)}</strong>'
    return f" <strong>The answer: {escape(answer.shown)}</strong>"


def _answer_row(page: Page, question: Question) -> None:
    visitor, choices = page.visitor, page.choices
    give = partial(_give, visitor, choices)
    key = f"answer {choices.lesson} {choices.step}"
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="answer"):
        if question.type == "choice":
            for position, (option, label) in enumerate(question.options.items()):
                st.button(messages.plain(label), f"{key} {position}", on_click=give, args=[option])
        elif question.type == "node":
            node = choices.select[-1] if choices.kind == "node" and choices.select else ""
            label = messages.plain(f"Check {node}") if node else "Click a node in the graph"
            st.button(label, key, on_click=give, args=[node], disabled=not node)
        else:
            _answer_field(question, key, lambda: give(st.session_state.get(key, "")))
        if choices.guess:
            st.button("Show the answer", type="tertiary", on_click=_reveal, args=[visitor, choices])
            # Last, so that no button moves from under the mouse.
            st.html(f'<div class="lesson" role="status">{_miss(question, choices)}</div>')


def _answer_field(question: Question, key: str, on_submit: Callable[[], None]) -> None:
    example = "A shape, as 1×3×8×8" if question.type == "shape" else "A number"
    unit = f", in {question.unit}" if question.unit else ""
    # In a form, only Enter and the button answer, and a click elsewhere does not.
    form = st.form(f"form {key}", border=False, width="content")
    with form.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
        st.text_input(
            "Your answer",
            key=key,
            max_chars=_LONGEST_GUESS,
            placeholder=example + unit,
            autocomplete="off",
            label_visibility="collapsed",
            width=160,
        )
        st.form_submit_button("Check", on_click=on_submit)


def _give(visitor: Visitor, asked: Choices, guess: str) -> None:
    if _answer(asked).judge(guess) == "right":
        _reveal(visitor, asked, guess)
    elif guess.strip():
        visitor.choose(guess=guess)


def _reveal(visitor: Visitor, asked: Choices, guess: str = "") -> None:
    lesson = launch.settings.library.lessons[asked.lesson]
    answered = (*asked.answered, str(lesson.number(asked.step)))
    visitor.follow_lesson(replace(at_step(lesson, replace(asked, answered=answered)), guess=guess))


def _buttons(page: Page, lesson: Lesson, number: int) -> None:
    visitor = page.visitor

    def go(to: int) -> None:
        visitor.follow_lesson(at_step(lesson, replace(page.choices, step=to)))

    # Until the question is answered, going on is only second best.
    look: Literal["primary", "secondary"]
    look = "secondary" if open_question(lesson, page.choices) else "primary"
    st.button("Back", width=72, disabled=number == 1, on_click=go, args=[number - 1])
    if number < len(lesson.steps):
        st.button("Next step", width=96, type=look, on_click=go, args=[number + 1])
    else:
        start = launch.settings.first_choices(visitor.sources.is_shared)
        finish = partial(visitor.leave_lesson, start, view="lessons")
        st.button("Finish", width=96, type=look, on_click=finish)
    st.button("Reset", width=72, type="tertiary", on_click=go, args=[number])
    st.button(
        "Leave lesson",
        width=96,
        type="tertiary",
        on_click=lambda: visitor.leave_lesson(replace(visitor.choices, inspector=True)),
    )
