"""Start and cancel buttons for a job, with its progress."""

from collections.abc import Callable, Hashable
from typing import Any

import streamlit as st

from ..state.jobs import Job
from ..state.page import Page

_QUICK_SECONDS = 0.3  # a job that ends within this shows no progress at all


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
