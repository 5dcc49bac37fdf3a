"""What one run of the script shows: the visitor's choices, worked out."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from passlens.core.check import Check, Checker, compare_models
from passlens.core.drawing.view import Side
from passlens.core.model.save import INLINE_LIMIT
from passlens.core.model.tensors import stored_array, stored_tensors
from passlens.core.rewrite import PassData, PipelineRun, Stage, all_passes
from passlens.core.rewrite.pipeline import UNUSED, Slot
from passlens.core.shapes import Bounds
from passlens.core.workspace.examples import DEFAULT_EXAMPLE
from passlens.core.workspace.workspace import Workspace

from .choices import Choices
from .jobs import Job
from .opening import is_large
from .references import name_of
from .visitor import Visitor

# By pass, and under None for the whole pipeline. A pass that is absent is still being checked.
Checks = dict[Slot | None, Check]
_CHECK_BYTES = 1024
_DRAW_SECONDS_PER_NODE = 0.001
_READ_AFTER_SECONDS = 1


@dataclass
class Page:
    visitor: Visitor
    choices: Choices
    workspace: Workspace
    run: PipelineRun
    bounds: Bounds  # with defaults
    chosen_bounds: Bounds
    is_waiting: bool = False  # for the chosen passes; `run` has none of them
    checks: Checks = field(default_factory=dict)
    # While there is one of these, the page polls them, and is drawn again when one says True.
    watched: list[Callable[[], bool]] = field(default_factory=list)
    made_at: float = field(default_factory=time.monotonic)

    @property
    def model_name(self) -> str:
        return name_of(self.choices.model or DEFAULT_EXAMPLE)

    @property
    def stage(self) -> Stage:
        """The one that the views of a single model show."""
        return self.run.original if self.choices.stage == "original" else self.run.final

    def side(self) -> Side:
        return self.workspace.side(self.stage, self.bounds)

    def data_at(self, stage: Stage) -> PassData:
        """The visitor's inputs and bounds, under the names that this stage has."""
        return replace(self.run.data, bounds=self.bounds).followed(self.workspace.history(stage))

    def name_of(self, slot: Slot) -> str:
        return self.run.pipeline.name_of(slot)

    def shown_slot(self) -> Slot | None:
        """The pass whose diff is chosen, or None for the whole pipeline."""
        slots = [slot for slot, _, _ in self.run.pipeline.slots()]
        slots += [Slot(UNUSED, name) for name in all_passes()]
        named = (slot for slot in slots if self.choices.show.partition("#")[0] == slot.name)
        return next((slot for slot in named if self.name_of(slot) == self.choices.show), None)

    def _checks_key(self) -> object:
        return "checks", str(self.run.pipeline), self.run.final.key, self.run.data.key

    def load_checks(self) -> None:
        # Finished ones are cached, so that going back to a pipeline draws the page only once.
        if finished := self.workspace.cache.peek(self._checks_key()):
            self.checks = finished
            self.visitor.jobs.drop("checks")
        elif job := self.visitor.jobs.get("checks", self._checks_key()):
            self.checks = dict(job.result or {})
            if job.error:
                failed = Check("not checked", job.error)
                slots = [None, *(row.slot for row in self.run.rows)]
                self.checks = dict.fromkeys(slots, failed) | self.checks

    def checker_maker(self) -> Callable[..., Checker]:
        """For use in another thread, by when the visitor may have chosen other inputs."""
        data, cache = self.run.data, self.workspace.cache
        return partial(
            Checker,
            self.run.original,
            inputs=data.all_inputs,
            calibration=data.calibration,
            cache=cache,
        )

    def other_model(self) -> Stage | None:
        """That of the Compare view. Raises PasslensError if it cannot be opened."""
        other, weights = self.choices.other, self.choices.other_weights
        return self.visitor.sources.model("other", other, weights).original if other else None

    def check_against(self, other: Stage) -> Check | None:
        """Of the original model. None while it is still running."""
        original, visitor = self.run.original, self.visitor
        inputs, cache = visitor.data.inputs, visitor.cache

        def work(job: Job[Check]) -> Check:
            return compare_models(
                original, other, inputs=inputs, cache=cache, on_node=lambda _: job.tick()
            )

        job = visitor.jobs.ensure("compare", (original.key, other.key, visitor.data.key), work)
        if job.running:
            self.watched.append(lambda: not job.running)
        return Check("not checked", job.error) if job.error else job.result

    def read_weights(self) -> None:
        """In the background, so that the page still works after its file is exported anew."""
        original, jobs = self.run.original, self.visitor.jobs
        size = self.workspace.totals(original).weight_bytes

        def read(job: Job[None]) -> None:
            for tensor in stored_tensors(original.model):
                if (stored := stored_array(tensor)) is not None:
                    jobs.give_way(job)
                    np.asarray(stored)

        if is_large(self.workspace) and size <= INLINE_LIMIT:  # more might not fit in memory
            jobs.ensure("weights", original.key, read, _READ_AFTER_SECONDS)

    def keep_checking(self) -> None:
        """Called last, so that the checks never hold up the picture."""
        run, make_checker = self.run, self.checker_maker()
        if len(self.checks) > len(run.rows):
            return
        key, cache, jobs = self._checks_key(), self.workspace.cache, self.visitor.jobs

        # The check's matrix products take every core, and the browser has yet to draw the graph.
        head_start = min(len(run.original.model.graph) * _DRAW_SECONDS_PER_NODE, 1)

        def check_all(job: Job[Checks]) -> Checks:
            checker = make_checker(on_node=lambda _: jobs.give_way(job))
            checks: Checks = {None: checker.check_run(run)}
            job.result = checks
            for row in run.rows:
                checks[row.slot] = checker.check_row(row)
            return cache.get(key, lambda: checks, lambda _: _CHECK_BYTES * len(checks))

        job = jobs.ensure("checks", key, check_all, head_start)
        self.watched.append(lambda: len(job.result or {}) > len(self.checks) or not job.running)
