"""The Precision view's plot of accuracy against size and time, and the job that fills it."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import messages
from passlens.components.tradeoff_charts import tradeoff_charts
from passlens.core.rewrite import Pipeline
from passlens.core.timing.tradeoffs import Tradeoffs, choices_for, in_float, measure_tradeoffs

from ..state.events import use_passes
from ..state.jobs import Job
from ..state.page import Page
from ..state.timing import timed_inputs
from .progress import job_controls

_JOB = "tradeoffs"
_HEIGHT = 200
_HINT = "Your choice has a halo. Click a point to use it."
_INVITATION = (
    "Measure gives the accuracy, size and time of each precision, of your own choice, and of the "
    "steps of its search. A click on a point then sets the pipeline."
)


def show(page: Page, row: DeltaGenerator) -> None:
    """`row` takes the button. The points stay while only the precision changes."""
    run, jobs = page.run, page.visitor.jobs
    key = run.original.key, str(in_float(run.pipeline)), run.data.key, page.bounds
    if (job := jobs.get(_JOB, key)) is None:
        jobs.drop(_JOB)  # one for other choices would only take the processor
    table: Tradeoffs = (job and job.result) or Tradeoffs()
    choices, measured = choices_for(run), {point.passes for point in table.points}
    missing = [choice for choice in choices if choice.passes not in measured]

    def work(job: Job[Tradeoffs]) -> Tradeoffs:
        job.result = kept = table if missing else Tradeoffs()
        inputs, cache = timed_inputs(page, job), page.workspace.cache
        for grown in measure_tradeoffs(
            run, missing or choices, inputs, cache, progress=job.tick, earlier=kept.points
        ):
            job.result = grown
        return job.result

    def pick(passes: str) -> None:
        use_passes(page, page.visitor.choices.switchboard().replaced(Pipeline.parse(passes)))

    with row:
        more = f"Measure {len(missing)} more" if missing else "Measure again"
        job_controls(page, _JOB, key, work, more if table.points else "Measure")
    if job is not None and job.running:
        page.watched.append(lambda: (job.result or table) != table)
    if job is not None and job.error:
        messages.error(job.error)
    if not table.points:
        st.caption(_INVITATION)
        return
    tradeoff_charts(table.points, str(run.pipeline), _HEIGHT, pick)
    st.caption(messages.plain(" ".join([_HINT, table.setting, *table.notes()])))
