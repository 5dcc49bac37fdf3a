"""What one run of the script shows: the visitor's choices, worked out."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from passlens.core.check import Check, Checker
from passlens.core.drawing.view import Side
from passlens.core.rewrite import Pipeline, PipelineRun, Stage, all_passes
from passlens.core.rewrite.pipeline import UNUSED, Slot
from passlens.core.shapes import Bounds
from passlens.core.support.errors import PasslensError
from passlens.core.workspace.examples import DEFAULT_EXAMPLE
from passlens.core.workspace.workspace import Workspace

from .choices import OWN, Choices
from .jobs import Job
from .visitor import Visitor

# By pass, and under None for the whole pipeline. A pass that is absent is still being checked.
Checks = dict[Slot | None, Check]
Progress = Callable[[str, float], None]
_CHECK_BYTES = 1024
_DRAW_SECONDS_PER_NODE = 0.001


@dataclass
class Page:
    visitor: Visitor
    choices: Choices
    workspace: Workspace
    run: PipelineRun
    bounds: Bounds  # with defaults
    chosen_bounds: Bounds
    checks: Checks = field(default_factory=dict)
    notices: int = 0  # how many messages stand above the view
    banner: int = 0  # pixels that a lesson's step takes there
    # While there is one of these, the page polls them, and is drawn again when one says True.
    watched: list[Callable[[], bool]] = field(default_factory=list)
    made_at: float = field(default_factory=time.monotonic)

    @property
    def model_name(self) -> str:
        return (self.choices.model or DEFAULT_EXAMPLE).removeprefix(OWN)

    @property
    def stage(self) -> Stage:
        """The one that the views of a single model show."""
        return self.run.original if self.choices.stage == "original" else self.run.final

    def side(self) -> Side:
        return self.workspace.side(self.stage, self.bounds)

    def name_of(self, slot: Slot) -> str:
        return self.run.pipeline.name_of(slot)

    def shown_slot(self) -> Slot | None:
        """The pass whose diff is chosen, or None for the whole pipeline."""
        slots = [slot for slot, _, _ in self.run.pipeline.slots()]
        slots += [Slot(UNUSED, name) for name in all_passes()]
        named = (slot for slot in slots if self.choices.show.partition("#")[0] == slot.name)
        return next((slot for slot in named if self.name_of(slot) == self.choices.show), None)

    def fault_position(self, check: Check | None) -> dict[str, Any] | None:
        """The choices that show the first wrong rewrite, if the check found one."""
        if check is None or (fault := check.fault) is None:
            return None
        steps = [step for step in self.run.steps if step.slot == fault.step.slot]
        earlier = sum(len(step.report.rewrites) for step in steps if step.round < fault.step.round)
        show = self.name_of(fault.step.slot)
        return {"view": "diff", "show": show, "rewrite": earlier + fault.index + 1}

    def _checks_key(self) -> object:
        return "checks", str(self.run.pipeline), self.run.final.key, self.visitor.data.key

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
        data, cache = self.visitor.data, self.workspace.cache
        return partial(
            Checker,
            self.run.original,
            inputs=data.inputs,
            calibration=data.calibration,
            cache=cache,
        )

    def keep_checking(self) -> None:
        """Called last, so that the checks never hold up the picture."""
        run, make_checker = self.run, self.checker_maker()
        if len(self.checks) > len(run.rows):
            return
        key, cache = self._checks_key(), self.workspace.cache

        # The check's matrix products take every core, and the browser has yet to draw the graph.
        head_start = min(len(run.original.model.graph) * _DRAW_SECONDS_PER_NODE, 1)

        def check_all(job: Job[Checks]) -> Checks:
            time.sleep(head_start)
            checker = make_checker(on_node=lambda _: job.tick())
            checks: Checks = {None: checker.check_run(run)}
            job.result = checks
            for row in run.rows:
                checks[row.slot] = checker.check_row(row)
            return cache.get(key, lambda: checks, lambda _: _CHECK_BYTES * len(checks))

        job = self.visitor.jobs.ensure("checks", key, check_all)
        self.watched.append(lambda: len(job.result or {}) > len(self.checks) or not job.running)


def work_out(visitor: Visitor, progress: Progress) -> Page:
    """The page for the visitor's choices; if they fail, the last that worked, with the error."""
    chosen = visitor.choices
    plain = replace(chosen, passes="default", bound=(), hint="", max_batch=None, max_seq=None)
    page: Page | None
    page_for = partial(_page_for, visitor, progress=progress)
    try:
        page = page_for(
            replace(chosen, mistyped="") if chosen.mistyped == chosen.passes else chosen
        )
    except PasslensError as error:
        visitor.error = visitor.error or str(error)
        page = _without_refused_passes(chosen, visitor.working, page_for)
    if page is None:
        # A link's pipeline is kept for mending, as a typed one is.
        is_replaced = visitor.working is None and chosen.passes != plain.passes
        mistyped = chosen.passes if is_replaced else chosen.mistyped
        try:
            page = page_for(replace(visitor.working or plain, mistyped=mistyped))
        except PasslensError:
            page = page_for(replace(plain, passes="none", mistyped=mistyped))
    # A later click starts a run beside this one, and its choices must not be overwritten.
    if visitor.choices is chosen:
        visitor.choices = page.choices
    return page


def _without_refused_passes(
    chosen: Choices, working: Choices | None, page_for: Callable[[Choices], Page]
) -> Page | None:
    """Several clicks can come at once, and one that is refused must not undo the others."""
    if working is None or chosen.mistyped:
        return None
    page = None
    with suppress(PasslensError):
        board = chosen.switchboard()
        ticked = board.ticked_since(working.switchboard())
        for switch_id in ticked:
            board = board.switched(switch_id, False)
        page = page_for(chosen.with_switchboard(board)) if ticked else None
        for switch_id in ticked if len(ticked) > 1 else ():
            with suppress(PasslensError):
                page = page_for(chosen.with_switchboard(board.switched(switch_id, True)))
                board = page.choices.switchboard()
    return page


def _page_for(visitor: Visitor, choices: Choices, progress: Progress) -> Page:
    workspace = visitor.workspace()
    assert workspace is not None
    bounds = workspace.with_defaults(choices.bounds(), visitor.data.inputs)
    data = replace(visitor.data, bounds=bounds, progress=progress)
    run = workspace.run(Pipeline.parse(choices.passes), data)
    chosen = workspace.bounds(run, choices.max_batch, choices.max_seq, choices.bound, choices.hint)
    visitor.working = choices
    page = Page(
        visitor, choices, workspace, run, workspace.with_defaults(chosen, data.inputs), chosen
    )
    page.load_checks()
    return page
