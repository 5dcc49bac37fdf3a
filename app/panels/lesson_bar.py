"""The current step of a lesson, above whichever view it shows."""

import re
from functools import partial
from html import escape

import streamlit as st

from ..state import launch
from ..state.page import Page


def show(page: Page) -> None:
    visitor, name = page.visitor, page.choices.lesson
    if not name or page.choices.view == "lessons":
        return
    lesson = launch.settings.library.lessons[name]
    number, count = lesson.number(page.choices.step), len(lesson.steps)
    step = lesson.step(number)
    title = f"<b>{escape(lesson.title)}</b> <span>Step {number} of {count}</span>"
    experiment = f"<p><i>Try</i> {marked_up(step.experiment)}</p>" if step.experiment else ""
    with st.container(horizontal=True, wrap=False, gap="small", key="lesson"):
        text = f"<p>{title}</p><p>{marked_up(step.look)}</p>{experiment}"
        st.html(f'<div class="lesson" role="note" tabindex="0">{text}</div>')
        with st.container(width=176, horizontal=True, gap="xsmall"):
            st.button(
                "Back",
                width=72,
                disabled=number == 1,
                on_click=visitor.follow_lesson,
                args=(lesson.step(number - 1).choices,),
            )
            if number < count:
                following = lesson.step(number + 1).choices
                st.button(
                    "Next step",
                    width=96,
                    type="primary",
                    on_click=visitor.follow_lesson,
                    args=[following],
                )
            else:
                start = launch.settings.first_choices(visitor.sources.is_shared)
                finish = partial(visitor.leave_lesson, start, view="lessons")
                st.button("Finish", width=96, type="primary", on_click=finish)
            st.button(
                "Reset",
                width=72,
                type="tertiary",
                on_click=visitor.follow_lesson,
                args=(step.choices,),
            )
            st.button(
                "Leave lesson",
                width=96,
                type="tertiary",
                on_click=lambda: visitor.leave_lesson(visitor.choices),
            )


def marked_up(text: str) -> str:
    """As HTML. A lesson's only marks are **what the screen shows** and `what to type`."""

    def mark(found: re.Match[str]) -> str:
        return f"<code>{found[1]}</code>" if found[1] else f"<mark>{found[2]}</mark>"

    return re.sub(r"`([^`]+)`|\*\*(.+?)\*\*", mark, escape(" ".join(text.split())))
