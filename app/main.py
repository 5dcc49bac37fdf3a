"""The page. Streamlit runs this script from the top after every click."""

import importlib
from contextlib import nullcontext
from importlib.resources import files

import streamlit as st

from passlens.app.panels import (
    first_picture,
    header,
    lesson_bar,
    missing_files,
    model_editor,
    sidebar,
)
from passlens.app.panels.file_fields import take_in_uploads
from passlens.app.panels.pass_options import options_dialog
from passlens.app.panels.progress import PassProgress
from passlens.app.panels.queue_notice import QueueNotice, show_place
from passlens.app.panels.view_bar import view_bar
from passlens.app.state import cleanup
from passlens.app.state.page import Page
from passlens.app.state.visitor import Visitor, current_visitor, follow_history, write_address
from passlens.app.state.working_out import work_out
from passlens.components import messages
from passlens.components.mailbox import current_mailbox, deliver_events
from passlens.core.support.errors import PasslensError

POLL_SECONDS = 0.4


def main() -> None:
    st.set_page_config("Passlens", layout="wide", initial_sidebar_state=276)
    sheets = (files("passlens.app") / name for name in ("streamlit_internals.css", "page.css"))
    style = "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)
    st.html(f"<style>{style}</style>")
    visitor = current_visitor()
    with visitor.sources.turns.page(QueueNotice(visitor).show), visitor.jobs.page_first():
        show_page(visitor)


def show_page(visitor: Visitor) -> None:
    cleanup.before_run(visitor)
    take_in_uploads(visitor)
    deliver_events()
    follow_history(visitor)
    if (page := worked_out(visitor)) is None:
        return
    write_address(visitor, page.choices)
    with st.sidebar:
        sidebar.show(page)
    header.show(page)
    with st.container(key="lesson_place"):
        lesson_bar.show(page)
    show_view(page)
    if visitor.editing:
        options_dialog(page)
    else:
        model_editor.show(visitor)
    page.keep_checking()
    page.read_weights()
    current_mailbox().forget_undrawn()
    cleanup.after_run(visitor)
    if page.watched or visitor.jobs.place:
        with st.container(key="watcher"):
            watch(page)


def worked_out(visitor: Visitor) -> Page | None:
    """None if files must be brought first, which is then all that the screen asks for."""
    busy = st.container(key="busy")
    with busy, st.spinner("Opening the model"):
        early = first_picture.page_before_passes(visitor)
    if early:
        first_picture.show(early)
    with busy, nullcontext() if early else st.spinner("Running the passes"):
        bar = PassProgress(visitor)
        try:
            page = work_out(visitor, bar.show)
            return st.rerun() if early else page  # a run can draw its canvas only once
        except PasslensError as error:
            cause = str(error)
        finally:
            bar.clear()
    missing_files.show(visitor, cause)
    write_address(visitor, visitor.choices)
    return None


def show_view(page: Page) -> None:
    bar = view_bar()
    # Imported on demand: the tables need pandas, which would delay the first picture.
    view = importlib.import_module(f"passlens.app.views.{page.choices.view}")
    try:
        view.show(page, bar)
    except PasslensError as error:
        messages.error(error)


@st.fragment(run_every=POLL_SECONDS)
def watch(page: Page) -> None:
    if any(has_news() for has_news in page.watched):
        st.rerun()
    show_place(page.visitor.jobs.place)


main()
