"""The page. Streamlit runs this script from the top after every click."""

from contextlib import nullcontext
from importlib.resources import files

import streamlit as st

from passlens.app.panels import first_picture, missing_files
from passlens.app.panels.file_fields import take_in_uploads
from passlens.app.panels.progress import PassProgress
from passlens.app.panels.queue_notice import QueueNotice
from passlens.app.state import cleanup
from passlens.app.state.page import Page
from passlens.app.state.visitor import Visitor, current_visitor, follow_history, write_address
from passlens.app.state.working_out import work_out
from passlens.components.mailbox import deliver_events
from passlens.core.support.errors import PasslensError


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
    # Imported only now, since its parts would delay the first picture.
    from passlens.app.panels import whole_page

    whole_page.show(page)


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


main()
