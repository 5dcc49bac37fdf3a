"""The screen while a large model's passes first run: the model as it is, where its diff will be."""

import time
from contextlib import suppress

import streamlit as st

from passlens.components import messages, stepper
from passlens.core.facts import panel
from passlens.core.support.errors import PasslensError

from ..state.opening import opens_with_first_picture, run_of_no_pass
from ..state.page import Page
from ..state.visitor import Visitor
from .colouring import by_cost
from .graph_area import GraphArea, known_window, show_graph
from .headings import show_brand, show_summary, warnings_of
from .view_bar import view_bar

_PATIENCE_SECONDS = 1


def page_before_passes(visitor: Visitor) -> Page | None:
    """None if there is no need of one. Or if it fails, since the whole page will say why."""
    choices, sources = visitor.choices, visitor.sources
    with suppress(PasslensError):
        if visitor.working is None and opens_with_first_picture(choices, visitor.workspace()):
            workspace, run = visitor.workspace(), run_of_no_pass(choices, sources)
            bounds = workspace.with_defaults(choices.bounds(), run.data.inputs)
            workspace.side(run.original, bounds)
            return Page(visitor, choices, workspace, run, bounds, choices.bounds(), is_waiting=True)
    return None


def show(page: Page) -> None:
    """Each part stands where it will on the whole page, so that the canvas stays put."""
    with st.sidebar:
        show_brand(page)
    with (
        st.container(horizontal=True, key="header", wrap=False),
        st.container(horizontal=True, vertical_alignment="center", key="facts"),
    ):
        show_summary(page)
    with st.container(key="notices"):
        for sentence in warnings_of(page):
            messages.warning(sentence)
    st.container(key="lesson_place")
    title = panel.title(page.model_name, "Click a node or an edge to inspect it")
    area = GraphArea([page.side()], [title])
    if page.choices.view == "graph":  # which can then keep this drawing, if no pass changes it
        area = by_cost(area, page.choices.colour)
    with suppress(PasslensError):
        show_graph(page, view_bar(), area)
    if page.choices.view == "diff":
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            stepper.stepper("Rewrite", 0, 0, "This is the model before the passes.", lambda _: None)
    _wait_until_drawn()


def _wait_until_drawn() -> None:
    """Or a browser that is still loading would get the whole page, and build its controls first.

    The canvas reports its window when it draws, and that starts a new run.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while known_window() is None and time.monotonic() < deadline:
        time.sleep(0.02)
