"""All parts of the screen in their order, once the choices are worked out."""

import importlib

import streamlit as st

from passlens.components import messages
from passlens.components.mailbox import current_mailbox
from passlens.core.support.errors import PasslensError

from ..state import cleanup
from ..state.page import Page
from . import header, lesson_bar, model_editor, sidebar
from .pass_options import options_dialog
from .queue_notice import show_place
from .view_bar import view_bar

POLL_SECONDS = 0.4


def show(page: Page) -> None:
    visitor = page.visitor
    with st.sidebar:
        sidebar.show(page)
    header.show(page)
    with st.container(key="lesson_place"):
        lesson_bar.show(page)
    _show_view(page)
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
            _watch(page)


def _show_view(page: Page) -> None:
    bar = view_bar()
    # Imported on demand: the tables need pandas, which would delay the first picture.
    view = importlib.import_module(f"passlens.app.views.{page.choices.view}")
    try:
        view.show(page, bar)
    except PasslensError as error:
        messages.error(error)


@st.fragment(run_every=POLL_SECONDS)
def _watch(page: Page) -> None:
    if any(has_news() for has_news in page.watched):
        st.rerun()
    show_place(page.visitor.jobs.place)
