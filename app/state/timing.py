"""What the jobs that measure time share."""

import time
from typing import Any

from passlens.core.timing import workload
from passlens.core.timing.profile import Profile, profile_model

from .jobs import Job
from .page import Page

_POLL_SECONDS = 0.1


def timed_inputs(page: Page, job: Job[Any]) -> dict[str, Any]:
    """For the original. It first waits for the check, which takes every core."""
    while page.visitor.jobs.is_at_work("checks"):
        job.tick()
        time.sleep(_POLL_SECONDS)
    run = page.run
    models = run.original.model, run.final.model
    return workload.timed_inputs(*models, run.data.inputs, page.bounds, lambda _: job.tick())


def profile_job(page: Page) -> Job[Profile]:
    """Of the stage that is shown. It starts by itself, and the page is drawn again when it ends."""
    side = page.side()

    def work(job: Job[Profile]) -> Profile:
        model = side.index.model
        inputs = workload.inputs_like(model, timed_inputs(page, job), page.run.original.model)
        return profile_model(model, inputs, side.bound.node_flops, progress=job.tick)

    job = page.visitor.jobs.ensure("profile", (side.key, page.run.data.key), work)
    if job.running:
        page.watched.append(lambda: not job.running)
    return job
