"""The list of lessons."""

from functools import partial
from html import escape
from pathlib import PurePosixPath

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import messages
from passlens.core.support.text import plural

from ..panels.lesson_bar import marked_up
from ..state import launch
from ..state.choices import Choices
from ..state.lessons import at_step
from ..state.page import Page

_COLUMNS = 3


def show(page: Page, bar: DeltaGenerator) -> None:
    bar.caption("Each step sets up the screen. Change anything: Reset brings it back.")
    lessons = list(launch.settings.library.lessons.items())
    for position, (name, lesson) in enumerate(lessons):
        if position % _COLUMNS == 0:
            columns = st.columns(_COLUMNS, gap="xsmall")
        place = page.choices if name == page.choices.lesson else Choices(lesson=name)
        number = lesson.number(place.step)
        with columns[position % _COLUMNS].container(border=True, height="stretch"):
            st.button(
                messages.plain(f"{position + 1}. {lesson.title}"),
                key=f"open_lesson_{position}",
                type="tertiary",
                on_click=page.visitor.follow_lesson,
                args=(at_step(lesson, place),),
            )
            length = plural(len(lesson.steps), "step")
            where = f"You are at step {number} of {len(lesson.steps)}" if number > 1 else length
            st.html(f'<div class="lesson-card"><p>{marked_up(lesson.summary)}</p></div>')
            row = st.container(horizontal=True, vertical_alignment="center")
            row.html(f'<div class="lesson-card"><span>{escape(where)}</span></div>')
            row.download_button(
                "As one file",
                page.visitor.sources.turns.as_job(partial(_as_one_file, name)),
                f"{PurePosixPath(name).name}.html",
                "text/html",
                key=f"lesson_file_{position}",
                type="tertiary",
                icon=":material/download:",
                on_click="ignore",
            )


def _as_one_file(name: str) -> bytes:
    from passlens.core.report.lesson_page import lesson_page  # nothing is paid until the click

    library = launch.settings.library
    lesson = library.lessons[name]
    return library.cache.get(
        ("lesson page", name), lambda: lesson_page(lesson, library.workspaces).encode(), len
    )
