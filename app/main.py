"""The page. Streamlit runs this script from the top after every click."""

import importlib
from importlib.resources import files
from urllib.parse import urlencode

import streamlit as st

from passlens.app.panels import header, lesson_bar, model_editor, sidebar
from passlens.app.panels.pass_options import options_dialog
from passlens.app.state import cleanup
from passlens.app.state.page import Page, work_out
from passlens.app.state.visitor import current_visitor
from passlens.app.state.widgets import choosing
from passlens.app.views import VIEWS
from passlens.components import messages
from passlens.components.mailbox import current_mailbox, deliver_events
from passlens.core.support.errors import PasslensError

POLL_SECONDS = 0.4
LONGEST_PARAMETER = 32_000


def main() -> None:
    st.set_page_config("Passlens", layout="wide", initial_sidebar_state=292)
    sheets = (files("passlens.app") / name for name in ("streamlit_internals.css", "page.css"))
    style = "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)
    st.html(f"<style>{style}</style>")
    visitor = current_visitor()
    deliver_events()
    cleanup.before_run(visitor)
    if visitor.choices.view not in VIEWS:
        unknown = visitor.choices.view
        visitor.choose(view="diff")
        visitor.error = f"The link names a view, '{unknown}', that does not exist."
    with st.container(key="busy"), st.spinner("Running the passes"):
        bar = st.empty()

        def progress(task: str, share: float) -> None:
            bar.progress(min(share, 1.0), messages.plain(task), width=280)

        page = work_out(visitor, progress)
        bar.empty()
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
    remember_in_url(page)
    page.keep_checking()
    current_mailbox().forget_undrawn()
    cleanup.after_run(visitor)
    if page.watched:
        with st.container(key="watcher"):
            watch(page)


def show_view(page: Page) -> None:
    bar = st.container(horizontal=True, vertical_alignment="center", key="view_bar")
    bar.segmented_control(
        "View",
        list(VIEWS),
        format_func=VIEWS.__getitem__,
        required=True,
        label_visibility="collapsed",
        **choosing("view", scope=""),
    )
    bar.space("stretch")
    # Imported on demand: the tables need pandas, which would delay the first picture.
    view = importlib.import_module(f"passlens.app.views.{page.choices.view}")
    try:
        view.show(page, bar)
    except PasslensError as error:
        messages.error(error)


def remember_in_url(page: Page) -> None:
    # With a huge query, such as a whole printed graph, the server would refuse a reload.
    parameters = {
        name: values
        for name, values in page.choices.to_url().items()
        if len(urlencode({name: values}, doseq=True)) <= LONGEST_PARAMETER
    }
    if parameters != {name: st.query_params.get_all(name) for name in st.query_params}:
        st.query_params.from_dict(parameters)


@st.fragment(run_every=POLL_SECONDS)
def watch(page: Page) -> None:
    if any(has_news() for has_news in page.watched):
        st.rerun()


main()
