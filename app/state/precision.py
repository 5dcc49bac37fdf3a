"""What the Precision view's controls do to the choices."""

from collections.abc import Hashable, Sequence
from typing import Any

from passlens.core.passes.precision.worst import worst_entries
from passlens.core.quantization.lowered import Lowered, whole_blocklist, with_changes, with_lowering
from passlens.core.quantization.overflow import overflows
from passlens.core.rewrite.notices import Notice
from passlens.core.support.errors import PasslensError

from .events import use_passes
from .jobs import Job
from .page import Page

_WORST = "worst"
_QUICK_SECONDS = 0.5  # a search that ends within this shows no progress


def choose_precision(page: Page, name: str | None) -> None:
    use_passes(page, with_lowering(page.visitor.choices.switchboard(), name))


def set_options(page: Page, lowered: Lowered, **options: Any) -> None:
    """Nothing happens if a faster click has switched the pass off."""
    board = page.visitor.choices.switchboard()
    if (slot := board.pipeline.nearest(lowered.step.slot)) is not None:
        changed = with_changes(board.options_at(slot), **options)
        use_passes(page, board.edited(board.pipeline.configured(slot, changed)))


def set_budget(page: Page, lowered: Lowered, text: str) -> None:
    try:
        budget = float(text) if text.strip() else None
    except ValueError:
        raise PasslensError(f"Min cosine is a number such as 0.99, not '{text}'.") from None
    set_options(page, lowered, min_cosine=budget)


def keep_found_blocklist(page: Page, lowered: Lowered) -> None:
    set_options(page, lowered, blocklist=tuple(whole_blocklist(lowered.step)), min_cosine=None)


def overflow_notices(page: Page) -> list[Notice]:
    return page.workspace.remember("overflows", page.run.final, lambda: overflows(page.run))


class WorstSearch:
    """The job behind "Keep the worst in float"."""

    def __init__(self, page: Page, lowered: Lowered) -> None:
        self._page, self._lowered, self._jobs = page, lowered, page.visitor.jobs
        self._key: Hashable = lowered.step.after.key, lowered.step.pass_, page.run.data.key
        self.job: Job[Sequence[str]] | None = self._jobs.get(_WORST, self._key)
        if self.job is None:
            self.cancel()  # one for other choices would only take the processor
        # Read once, so that all parts of the page agree.
        self.is_running = self.job is not None and self.job.running

    def start(self) -> None:
        lowered, data = self._lowered, self._page.run.data

        def work(job: Job[Sequence[str]]) -> Sequence[str]:
            samples = lowered.samples(data)
            return worst_entries(lowered.step, samples, lambda _, share: job.tick(share))

        self._jobs.ensure(_WORST, self._key, work).wait(_QUICK_SECONDS)

    def cancel(self) -> None:
        self._jobs.drop(_WORST)

    def apply(self) -> bool:
        """Whether it has found something, which is then in the choices."""
        page, lowered = self._page, self._lowered
        if self.job is None or not self.job.result or page.visitor.choices is not page.choices:
            return False
        self.cancel()  # or Back would apply it again
        set_options(page, lowered, blocklist=(*lowered.blocklist, *self.job.result))
        return True
