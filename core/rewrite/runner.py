"""Running a pipeline: a step for each (round, pass), each on the stage that the last has left."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import onnx_ir as ir

from ..model import all_nodes
from ..model.axes import axes_by_name
from ..model.history import History
from ..shapes import Shapes
from ..shapes.bounds.chosen import followed
from ..support.cache import Cache
from ..support.errors import (
    InputError,
    LimitError,
    ModelError,
    PipelineError,
    UnknownNameError,
    UnreadableError,
    suggestion,
)
from ..support.text import listing
from .draft import Draft
from .log import Refusal, Remark, Report
from .pipeline import Default, Pipeline, Slot
from .registry import NO_DATA, Pass, PassData
from .rewriter import Place, Rewriter
from .schemas import new_faults
from .snapshots import MadeStage, Recipe, Snapshot, Stage, Start, snapshot_of, with_facts
from .stages import MAX_ROUNDS, NODE_BYTES, PipelineRun, Step
from .upkeep import (
    VersionLimits,
    Versions,
    import_note_writers,
    order_warnings,
    own_calls,
    refresh_notes,
)

# Declining one rewrite can uncover another that is unfit.
MAX_ATTEMPTS = 8
_MEMO_BYTES = 32_768  # for each node: about one histogram


def run_pipeline(
    original: Stage,
    pipeline: Pipeline,
    *,
    data: PassData = NO_DATA,
    cache: Cache | None = None,
    keep_stages: bool = True,
) -> PipelineRun:
    """Run the passes on a copy of the model.

    A pass that fails is undone and reported on its step. Without `keep_stages` one copy is edited
    in place, which is faster, and only the first and the final stage are what they say.
    """
    _check_axis_names(pipeline, original.model)
    runner = _Runner(original, data, cache if keep_stages else None, keep_stages)
    try:
        settled = [runner.run_entry(index, pipeline) for index in range(len(pipeline.entries))]
    except _NeedsStagesError:
        return run_pipeline(original, pipeline, data=data)
    facts = None if keep_stages else runner.final_facts()
    ends, steps = (original, runner.stage), tuple(runner.steps)
    run = PipelineRun(pipeline, *ends, steps, all(settled), data, facts, keep_stages)
    _check_node_ids(run)
    return run


class _NeedsStagesError(Exception):
    """A pass failed, and there is no stage to go back to."""


@dataclass(frozen=True)
class _Outcome:
    report: Report
    kept: object = None
    # The rest is for a step that changed something.
    stage: MadeStage | None = None
    start: Start | None = None
    versions: Versions | None = None
    size: int = NODE_BYTES
    unfit: Mapping[Place, str] = field(default_factory=dict)
    written: Mapping[str, str] = field(default_factory=dict)


class _Runner:
    """Shapes are inferred once a round; within it the rewriter keeps them up to date.

    Within an entry it never asks a stage for its model, which would have to be made for that.
    """

    def __init__(self, stage: Stage, data: PassData, cache: Cache | None, keep: bool) -> None:
        self.stage = self._original = stage
        self.steps: list[Step] = []
        # A later replay of a step has nobody to report to.
        self._data, self._progress = replace(data, progress=NO_DATA.progress), data.progress
        self._cache, self._keep_stages = cache, keep
        self._inferred_at = stage.key
        self._limits, self._versions = VersionLimits(), Versions.of(stage.model)
        self._history = History()  # from the original to the entry that is running
        self._is_in_default = False
        self._inferred_original: MadeStage | None = None
        self._draft: Draft | None = None  # equal to `stage`, made when a step must really run
        # The steps since the last change. On the same facts they would find nothing again.
        self._idle: dict[Slot, _Outcome] = {}
        self._kept_up: Shapes | None = None  # the draft's facts, before any fresh inference

    def run_entry(self, index: int, pipeline: Pipeline) -> bool:
        """Whether the entry has settled."""
        entry = pipeline.entries[index]
        passes = [(slot, p) for slot, p, on in pipeline.slots() if on and slot.entry == index]
        if names := pipeline.aliases(pipeline.may_differ):
            passes = [(slot, replace(running, may_differ=names)) for slot, running in passes]
        passes = [(slot, self._told_of_empty(running, pipeline)) for slot, running in passes]
        self._history = History.between(self._original.model, self.stage.model)
        self._is_in_default = isinstance(entry, Default)
        self._idle.clear()
        for round_number in range(1, MAX_ROUNDS + 1):
            start = self.stage
            self._start_round()
            for slot, running in passes:
                self._step(slot, round_number, running)
            if is_settled := self.stage is start or not self._is_in_default:
                break
        self._end_entry(is_last=index == len(pipeline.entries) - 1)
        return is_settled

    def _end_entry(self, is_last: bool) -> None:
        """The stage after an entry is always looked at. The last can have the draft itself."""
        stage, draft, facts = self.stage, self._draft, self._kept_up
        if not (draft and facts and isinstance(stage, MadeStage)) or stage.has_model:
            return
        if is_last:
            is_fresh = self._inferred_at == stage.key
            stage.adopt(Snapshot(draft.model, facts), draft.facts if is_fresh else None)
        else:
            stage.adopt(snapshot_of(draft.model, facts))

    def _told_of_empty(self, running: Pass, pipeline: Pipeline) -> Pass:
        """A downgrade must not assume away an empty axis that `default` was told of."""
        if running.opset_limit() is None or not hasattr(running, "may_be_empty"):
            return running
        axes = axes_by_name(self.stage.model.graph)
        told = (name for name in pipeline.aliases(pipeline.may_be_empty) if name in axes)
        merged: dict[str, Any] = {"may_be_empty": tuple(sorted({*running.may_be_empty, *told}))}
        return replace(running, **merged)

    def final_facts(self) -> Shapes | None:
        draft = self._draft
        return draft.facts if draft is not None and draft.model is self.stage.model else None

    def _start_round(self) -> None:
        if self._inferred_at == self.stage.key:
            return
        self._inferred_at = self.stage.key
        if (draft := self._draft) is not None:
            kept_up = draft.facts
            draft.infer_again()
            if self._idle and draft.has_facts_of(kept_up):
                return
        self._idle.clear()

    def _start(self, running: Pass) -> Start:
        if self.stage is not self._original:
            assert isinstance(self.stage, MadeStage)
            return Start(self.stage, infers=self._inferred_at == self.stage.key)
        if self._inferred_original is None:
            import_note_writers(self.stage.model)
            self._inferred_original = with_facts(self.stage, running.may_differ)
        return Start(self._inferred_original, infers=False)

    def _draft_at(self, start: Start) -> Draft:
        if self._draft is None:
            self._draft = start.stage.new_draft()
            self._kept_up = self._draft.facts
            if start.infers:
                self._draft.infer_again()
        return self._draft

    def _step(self, slot: Slot, round_number: int, running: Pass) -> None:
        before = self.stage
        data = self._data if running.needs_data else NO_DATA
        # Bounds were chosen in the original's names, which an edit may have changed.
        bounds = followed(self._data.bounds, self._history) if running.needs_bounds else None
        data = replace(data, bounds=NO_DATA.bounds if bounds is None else bounds)
        data = data.followed(self._history)
        history = f"{before.key} {self._inferred_at} {running!r} {data.key} {data.bounds}"
        key = hashlib.blake2s(history.encode(errors="replace"), digest_size=16).hexdigest()
        if running.needs_data and self._cache is not None:
            size = _MEMO_BYTES * len(before.model.graph)
            memo: dict[object, object] = self._cache.get(
                ("memo", before.key, data.key), dict, lambda _: size
            )
            data = replace(data, memo=memo)
        executed = False

        def execute() -> _Outcome:
            nonlocal executed
            executed = True
            reporting = replace(data, progress=self._progress)
            return self._idle.get(slot) or self._execute(running, reporting, key)

        outcome = (
            self._cache.get(key, execute, lambda made: made.size) if self._cache else execute()
        )
        if outcome.stage and outcome.versions:
            self.stage, self._versions = outcome.stage, outcome.versions
            if not executed:
                self._draft = None
            self._idle.clear()
        elif outcome.report.error is None:
            self._idle[slot] = outcome
        report = self._limits.hold(running, self._versions, outcome.report)
        for_replay = (outcome.start, data, outcome.unfit, outcome.kept)
        self.steps.append(
            Step(
                slot,
                round_number,
                running,
                before,
                self.stage,
                report,
                *for_replay,
                outcome.written,
            )
        )

    def _execute(self, running: Pass, data: PassData, key: str) -> _Outcome:
        try:
            return self._attempts(running, data, key)
        except (PipelineError, InputError, LimitError, UnreadableError):
            raise  # the user's to fix, not a fault of the pass
        except Exception as error:
            if not self._keep_stages:
                raise _NeedsStagesError from error
            self._draft = None
            if isinstance(error, Refusal):
                sentence = f"{running.name} declined: {error}."
                remark = Remark(running.name, running.name, error.node, sentence)
                return _Outcome(Report(remarks=(remark,), error=sentence, is_refusal=True))
            fault = "made an invalid graph" if isinstance(error, ModelError) else "failed"
            cause = error if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
            return _Outcome(Report(error=f"{running.name} {fault} and was undone. {cause}"))

    def _attempts(self, running: Pass, data: PassData, key: str) -> _Outcome:
        """Run the pass, and again without each rewrite that needed a type which the opset lacks.

        So no rule has to know which types its operators take in which opset.
        """
        unfit: dict[Place, str] = {}
        keeps_types = running.exact and not running.changes_interface
        start = self._start(running)
        for attempt in range(1, MAX_ATTEMPTS + 1):
            draft = self._draft_at(start)
            rewriter = Rewriter(draft, running, data, None, unfit)
            calls = own_calls(draft)
            report = rewriter.run()
            faults = new_faults(draft, rewriter.written, self._original.model, keeps_types)
            if not faults:
                break
            may_retry = keeps_types and self._keep_stages and attempt < MAX_ATTEMPTS
            for node, fault in faults.items():
                if not (may_retry and fault.lacks_type):
                    raise ModelError(f"{node.op_type} '{node.name}' {fault.text}.")
                unfit[rewriter.written[node]] = (
                    f"the rewrite needs {node.op_type}, which {fault.text}"
                )
            self._draft = None
        if not report.rewrites:
            return _Outcome(report, kept=rewriter.kept)
        refresh_notes(draft)
        log = (rewrite for step in self.steps for rewrite in step.report.rewrites)
        warnings = order_warnings(draft.model, report, calls, log)
        report = replace(report, remarks=(*warnings, *report.remarks))
        self._kept_up, kept = draft.facts, rewriter.kept
        state: Snapshot | Recipe
        if not self._keep_stages:
            state = Snapshot(draft.model, draft.facts)
        elif self._is_in_default:  # whose passes are all quick to run again
            state = Recipe(start, partial(_redo, running, report, unfit))
        else:
            state = snapshot_of(draft.model, draft.facts)
        size = NODE_BYTES * len(draft.nodes()) + rewriter.new_weight_bytes
        written = {
            str(node.name): node.op_type for node in rewriter.written if node.graph is not None
        }
        stage, versions = MadeStage(key, state), Versions.of(draft.model)
        return _Outcome(report, kept, stage, start, versions, size, unfit, written)


def _redo(running: Pass, report: Report, unfit: Mapping[Place, str], draft: Draft) -> None:
    if Rewriter(draft, running, NO_DATA, None, unfit).run().rewrites != report.rewrites:
        raise RuntimeError(f"{running.name} did something else when it was run again")
    refresh_notes(draft)


def _check_axis_names(pipeline: Pipeline, model: ir.Model) -> None:
    for name in pipeline.may_differ:
        if (known := axes_by_name(model.graph)).keys().isdisjoint(pipeline.aliases([name])):
            has = listing(list(known)) or "no named axes"
            raise UnknownNameError(
                f"may-differ names '{name}', which no axis of an input is called."
                f"{suggestion(name, known)} The inputs have {has}.",
                name,
            )


def _check_node_ids(run: PipelineRun) -> None:
    running = [held for _, held, on in run.pipeline.slots() if on]
    named = [(f"{p.name} cannot skip", node) for p in running for node in p.skip]
    named += [(f"{p.name} cannot rewrite only", node) for p in running for node in p.only]
    if not named:
        return
    known = {str(node.name) for node in all_nodes(run.original.model)}
    known.update(node for rewrite in run.log for node in rewrite.added)
    for refusal, node in named:
        if node not in known:
            raise UnknownNameError(
                f"{refusal} '{node}': no node has that id.{suggestion(node, known)}", node
            )
