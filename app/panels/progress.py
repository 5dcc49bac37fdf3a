"""The progress of a job or of the passes, with buttons to start and cancel."""

import time
from collections.abc import Callable, Hashable
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import messages

from ..state.jobs import Job
from ..state.page import Page
from ..state.visitor import Visitor
from ..state.working_out import cancel

_QUICK_SECONDS = 0.3  # a job that ends within this shows no progress at all


class PassProgress:
    """For passes, which run in the script's own thread. A click stops that at its next `show`."""

    def __init__(self, visitor: Visitor) -> None:
        self._visitor, self._place = visitor, st.empty()
        self._bar: DeltaGenerator | None = None
        self._started = time.monotonic()

    def show(self, task: str, share: float) -> None:
        if self._bar is None:
            if time.monotonic() - self._started < _QUICK_SECONDS:
                return
            box = self._place.container(key="pass_progress", width=320)
            self._bar = box.empty()
            box.button(
                "Cancel",
                icon=":material/stop:",
                key="cancel_passes",
                on_click=cancel,
                args=(self._visitor,),
            )
        self._bar.progress(min(share, 1.0), messages.plain(task))

    def clear(self) -> None:
        self._place.empty()


def job_controls(
    page: Page, name: str, key: Hashable, work: Callable[[Job[Any]], Any], label: str
) -> None:
    """Fills a horizontal container. The page is drawn again when the job ends."""
    jobs = page.visitor.jobs
    job = jobs.get(name, key)
    if job is None or not job.running:
        if job is not None and job.ended_at > page.made_at:
            st.rerun()  # it ended after the view had looked for its result

        def start() -> None:
            jobs.start(name, key, work).wait(_QUICK_SECONDS)
            page.visitor.choose(select=())

        st.button(
            label, type="primary", icon=":material/play_arrow:", on_click=start, key=f"start_{name}"
        )
        if job is not None and job.cancelled:
            st.caption("Cancelled.")
        return
    st.button("Cancel", icon=":material/stop:", on_click=jobs.cancel, args=(name,))

    @st.fragment(run_every=0.3)
    def progress() -> None:
        st.progress(min(job.progress, 1.0))
        if not job.running:
            st.rerun()

    progress()
