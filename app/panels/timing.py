"""The header's button that times the original against the result, and what it found."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import streamlit as st

from passlens.components import messages
from passlens.core.timing.comparison import Timing, compare_times, time_stages

from ..state.jobs import Job
from ..state.page import Page
from ..state.timing import timed_inputs

T = TypeVar("T")

_COLOURS = {"faster": "green", "slower": "red", "same": "gray"}


def show(page: Page) -> None:
    run = page.run

    def compare(job: Job[Timing]) -> Timing:
        inputs = timed_inputs(page, job)
        return compare_times(run.original.model, run.final.model, inputs, progress=job.tick)

    job = page.visitor.jobs.get("time", _key(page))
    if job is None or job.running or job.cancelled:
        _button(page, "time", "Time", compare)
        return
    timing: Timing | None = job.result
    label = f":{_COLOURS[timing.verdict]}[{timing.change}, {timing.verdict}]" if timing else ""
    with st.popover(label or ":red[Not timed]", key="timed"):
        if timing is None:
            messages.error(job.error or "")
        else:
            st.markdown(messages.plain(f"{timing.change}, {timing.outcome}."))
            st.caption(messages.plain(f"{timing.setting} The sizes follow your bounds or inputs."))
        with st.container(horizontal=True):
            _button(page, "time", "Time again", compare)
            if timing is not None:
                st.button("Where the time goes", on_click=_show_profile, args=(page,))
                _stages(page)


def _key(page: Page) -> Hashable:
    return page.run.original.key, page.run.final.key, page.run.data.key, page.bounds


def _show_profile(page: Page) -> None:
    page.visitor.choose(view="graph", colour="time", select=(), inspector=True)


def _stages(page: Page) -> None:
    def work(job: Job[list[tuple[str, Timing]]]) -> list[tuple[str, Timing]]:
        return time_stages(page.run, timed_inputs(page, job), progress=job.tick)

    job = page.visitor.jobs.get("time stages", _key(page))
    if job is None or job.running or job.cancelled:
        if page.run.final is not page.run.original:
            _button(page, "time stages", "Time each pass", work)
    elif job.error:
        messages.error(job.error)
    else:
        lines = (
            f"{messages.plain(name)}: {each.change}, :{_COLOURS[each.verdict]}[{each.verdict}]"
            for name, each in job.result or ()
        )
        st.markdown("  \n".join(lines), width="stretch")


def _button(page: Page, name: str, label: str, work: Callable[[Job[T]], T]) -> None:
    """It starts the job, and while that runs it shows the progress and cancels."""
    jobs = page.visitor.jobs
    job: Job[Any] | None = jobs.get(name, _key(page))
    if job is None:
        jobs.drop(name)  # one for other choices would only disturb the next measurement
    if job is None or not job.running:
        if st.button(label, icon=":material/timer:", key=f"start {name}"):
            jobs.start(name, _key(page), work)
            st.rerun()
        return
    shown = int(10 * job.progress)
    text = f"Cancel ({shown}0%)" if shown else "Cancel"
    st.button(text, icon=":material/stop:", key=f"stop {name}", on_click=jobs.cancel, args=(name,))
    page.watched.append(lambda: not job.running or int(10 * job.progress) != shown)
