"""The sidebar: the model, the bounds and the passes."""

from functools import partial

import streamlit as st

from passlens.components.messages import plain
from passlens.components.pass_list import pass_list

from ..state.events import on_pass_event
from ..state.page import Page
from ..state.widgets import choosing, showing
from . import command, model_picker
from .bound_controls import batch_and_sequence_fields
from .headings import show_brand


def show(page: Page) -> None:
    show_brand(page).toggle("Projector", **choosing("projector"))
    model_picker.show(page)
    batch_and_sequence_fields(page)
    with st.container(horizontal=True, vertical_alignment="center", gap="small", key="goal_bar"):
        st.html('<div class="sidebar-heading">Goal</div>')
        with st.popover("Pipeline", type="tertiary"):
            _pipeline_menu(page)
    shown = page.shown_slot() if page.choices.view == "diff" else None
    board = page.choices.switchboard()
    pass_list(board, page.run, page.checks, shown, partial(on_pass_event, page))


def _pipeline_menu(page: Page) -> None:
    choices = page.choices

    def typed(text: str) -> None:
        # It counts as mistyped until it has run.
        page.visitor.choose(passes=text, mistyped=text, rewrite=0)

    field = showing("passes", choices.mistyped or choices.passes, typed, typed=True)
    st.text_input("Pipeline string", width=460, **field)
    if choices.mistyped:
        st.caption(
            plain(f"This could not be run, so the page shows {page.run.pipeline}."), width=460
        )
    command.show(page, width=460)
