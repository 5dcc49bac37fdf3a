"""What a run of a pipeline leaves: its steps, each between two stages, and their sums."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..shapes import Shapes
from .log import Remark, Report, Rewrite, total_delta
from .pipeline import Pipeline, Slot
from .registry import NO_DATA, Pass, PassData
from .rewriter import Place, Rewriter
from .snapshots import Stage, Start
from .upkeep import ORDER_RULE, refresh_notes

# Passes that undo each other would never settle.
MAX_ROUNDS = 16
# What onnx-ir and the shape facts hold for a node, roughly.
NODE_BYTES = 4096


@dataclass(frozen=True, eq=False)
class Step:
    slot: Slot
    round: int
    pass_: Pass
    before: Stage
    after: Stage  # the same object as `before` when nothing changed
    report: Report
    _facts: Start | None  # the way to them, if the step changed anything
    _data: PassData
    _unfit: Mapping[Place, str] = field(default_factory=dict)
    kept: object = None  # by `Rewriter.kept_for_replay`
    # The operator of each node that the step added or altered, by its id.
    written: Mapping[str, str] = field(default_factory=dict)

    @property
    def exact(self) -> bool:
        rules = {rewrite.rule for rewrite in self.report.rewrites}
        return self.pass_.exact or rules.issubset(self.pass_.exact_rules)

    @property
    def data(self) -> PassData:
        """As the pass got it, with its memo."""
        return self._data

    def replay(self, count: int) -> Stage:
        """The model after only the first `count` rewrites of this step."""
        if count == 0 or count >= len(self.report.rewrites):
            return self.after if count else self.before
        assert self._facts is not None
        draft = self._facts.new_draft()
        Rewriter(draft, self.pass_, self._data, count, self._unfit, self.kept).run()
        refresh_notes(draft)
        return Stage(draft.model, f"{self.after.key}:{count}")


@dataclass(frozen=True)
class PassRow:
    """One pass of a pipeline, summed over its rounds."""

    slot: Slot
    pass_: Pass
    steps: tuple[Step, ...]

    @property
    def changed_steps(self) -> list[Step]:
        return [step for step in self.steps if step.report.rewrites]

    @property
    def rewrites(self) -> list[Rewrite]:
        return [rewrite for step in self.steps for rewrite in step.report.rewrites]

    @property
    def remarks(self) -> tuple[Remark, ...]:
        """Those of the last round: what an earlier one declined may since have been done.

        What an earlier one spoiled stays spoiled, so those warnings last.
        """
        earlier = (remark for step in self.steps[:-1] for remark in step.report.remarks)
        lasting = dict.fromkeys(remark for remark in earlier if remark.rule == ORDER_RULE)
        return (*lasting, *self.steps[-1].report.remarks)

    @property
    def operator_delta(self) -> Counter[str]:
        return total_delta(step.report.operator_delta for step in self.steps)

    @property
    def shown_delta(self) -> Counter[str]:
        return total_delta(step.report.shown_delta for step in self.steps)

    @property
    def error(self) -> str | None:
        return next((step.report.error for step in self.steps if step.report.error), None)

    @property
    def failure(self) -> str:
        """The word for its `error`."""
        return "declined" if any(step.report.is_refusal for step in self.steps) else "failed"


@dataclass(frozen=True, eq=False)
class PipelineRun:
    pipeline: Pipeline
    original: Stage
    final: Stage
    steps: tuple[Step, ...]
    settled: bool  # False when `default` was still changing the model after MAX_ROUNDS
    data: PassData = NO_DATA
    facts: Shapes | None = None  # of `final`, when it is a copy that no cache shares
    kept_stages: bool = True  # or else the inner ones are all one model, edited in place

    @property
    def rows(self) -> list[PassRow]:
        return [
            PassRow(slot, running, tuple(step for step in self.steps if step.slot == slot))
            for slot, running, enabled in self.pipeline.slots()
            if enabled
        ]

    @property
    def log(self) -> list[Rewrite]:
        return [rewrite for step in self.steps for rewrite in step.report.rewrites]

    @property
    def has_refusal(self) -> bool:
        """Whether the result lacks an edit that the pipeline asked for."""
        return any(step.report.is_refusal for step in self.steps)

    @property
    def order_warnings(self) -> list[str]:
        """Where a pass has undone or outdated the work of an earlier one."""
        return [r.sentence for row in self.rows for r in row.remarks if r.rule == ORDER_RULE]

    @property
    def assumes_nonempty(self) -> list[str]:
        return sorted({symbol for rewrite in self.log for symbol in rewrite.assumes_nonempty})

    @property
    def assumes_equal(self) -> list[str]:
        return sorted({name for rewrite in self.log for name in rewrite.assumes_equal})
