"""Checking passes and pipelines, and finding the first rewrite at fault."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..inputs import NO_SAMPLES, InputSet, Samples, bind_inputs
from ..inputs.generate import digest
from ..inputs.own import own_inputs
from ..model.axes import axes_named, shared_names, why_no_data
from ..model.history import History
from ..quantization.measured import real_data, usual_data
from ..rewrite import PassRow, PipelineRun, Stage, Step, run_pipeline
from ..runtime import Hook
from ..runtime.comparing import worst_of_each
from ..support.cache import Cache
from ..support.errors import InputError, ModelError
from .budget import cosine_budget
from .coverage import hidden_change, unseen_nodes, unseen_rewrites
from .interfaces import (
    empty_symbols,
    input_types,
    interface_change,
    showing_borders,
    takes_inputs_of,
    with_zeros_unpinned,
)
from .measuring import measure
from .pair import Comparer, Comparison
from .rows import check_rows, resized_axes
from .runs import CannotCheckError, Runs
from .verdict import Check, Fault, Verdict

_GRAVEST_FIRST: tuple[Verdict, ...] = ("differs", "not checked", "lossy", "match")
_UNCHANGED = Check("match", "Nothing was changed.")

# Steps that are compared as one, from the stage before the first to the stage after the last.
Span = Sequence[Step]


class Checker:
    """Checks the passes run on one model. With a shared cache, making another costs nothing.

    Args:
        inputs: Inputs of the caller's own, used beside the generated ones. Of many batches, an
            exact pass gets the first and a lossy one all.
        calibration: Without `inputs`, a lossy pass's error is that on some of these.
        tolerance: For float outputs, as a share of each one's largest magnitude. If given, it
            holds for lossy passes too.
        on_node: Called after each node of each run. To cancel, raise what is no PasslensError.
    """

    def __init__(
        self,
        original: Stage,
        *,
        inputs: Samples | Mapping[str, Any] | None = None,
        calibration: Samples | tuple[()] = (),
        tolerance: float | None = None,
        cache: Cache | None = None,
        on_node: Hook | None = None,
    ) -> None:
        self._original = original
        self._inputs = own_inputs(original.model, inputs)
        self._examples = self._inputs[0].inputs if self._inputs else None
        self._calibration = calibration or NO_SAMPLES
        self._runs = Runs(cache or Cache(), on_node)
        self._comparer = Comparer(self._runs, tolerance)
        self._settings = (original.key, digest(self._examples), tolerance)
        self._sets: dict[object, list[InputSet]] = {}

    def check_row(self, row: PassRow) -> Check:
        """One pass, with each of its rounds compared against the stage just before.

        The row must be of a run that kept its stages.
        """
        if any(step.before.model is step.after.model for step in row.changed_steps):
            raise ValueError("A single pass can be checked only in a run that kept its stages.")
        checks = self._check_spans([[step] for step in row.changed_steps])
        if row.error is not None:
            checks.insert(0, Check("not checked", row.error))
        return _gravest(checks)

    def check_run(self, run: PipelineRun) -> Check:
        """A whole pipeline. Only a lossy pass or a new interface makes it look at inner stages."""
        spans = list(_spans(run))
        if not _has_stages(run):
            if len(spans) == 1 and (check := self._check_span(spans[0])).verdict != "differs":
                return check
            return self.check_run(run_pipeline(run.original, run.pipeline, data=run.data))
        check = _gravest(checks := self._check_spans(spans))
        if check.accuracy is not None and len(together := _measured_together(spans)) > 1:
            # The errors of several passes do not simply add up.
            whole = self._check_span([step for span in together for step in span])
            return whole if whole.accuracy is not None else check
        if check.verdict == "lossy" and (lossy := [c for c in checks if c.verdict == "lossy"]):
            return next((each for each in lossy if each.objection), check)
        return check

    def _check_spans(self, spans: Sequence[Span]) -> list[Check]:
        checks = []
        for span in spans:
            checks.append(check := self._check_span(span))
            # Past its tolerance, a lossy pass has no one rewrite at fault.
            if check.verdict == "differs" and check.accuracy is None:
                return [self._with_fault(check, span)]
        return checks

    def _key(self, kind: str, span: Span) -> tuple[object, ...]:
        data = () if _is_exact(span) else (self._inputs.key, self._calibration.key)
        return kind, *self._settings, data, span[0].before.key, span[-1].after.key

    def _check_span(self, span: Span) -> Check:
        def judge() -> Check:
            try:
                check = self._judge(span, span[-1].after, looks_deeper=True)
            except CannotCheckError as reason:
                return Check("not checked", str(reason))
            is_sound = check.verdict != "differs"
            if is_sound and (vacuous := why_no_data(span[-1].after.model)):
                return Check("not checked", vacuous, check.outputs, check.sizes)
            return check

        return self._runs.remember(self._key("check", span), judge)

    def _unchecked(self, span: Span, comparison: Comparison) -> str | None:
        """What the equal outputs say nothing about."""
        rewrites = [rewrite for step in span for rewrite in step.report.rewrites]
        for old, new in zip(comparison.traces, comparison.later_traces, strict=True):
            if hidden := hidden_change(old, new, rewrites, self._comparer.tolerance):
                return hidden
        return unseen_rewrites(rewrites, unseen_nodes(span[0].before.model, comparison.traces))

    def _judge(self, span: Span, after: Stage, looks_deeper: bool = False) -> Check:
        """The stage before the span against `after`, which is its last stage or an earlier one.

        With `looks_deeper`, equal outputs are not enough where they say nothing of a rewrite.
        """
        before = source = span[0].before
        if changes_interface := any(step.pass_.changes_interface for step in span):
            if len(span) == 1 and (resized := resized_axes(before.model, after.model)):
                cases, rewrites = self._cases(before, span), span[0].report.rewrites
                return check_rows(self._comparer, before, after, cases, resized, rewrites)
            # Inputs that fit narrower types fit the wider ones too.
            source = after if takes_inputs_of(before.model, after.model) else before
            before = showing_borders(with_zeros_unpinned(before, after.model), after.model)
        elif change := interface_change(before.model, after.model, strict=_is_exact(span)):
            return Check("differs", change)
        if not _is_exact(span):
            budget = cosine_budget(span)
            real = real_data(source.model, self._inputs, self._calibration, budget is not None)
            data = real or usual_data(source.model, self._sets_for(source))
            return measure(self._comparer, before, after, data, budget)
        comparison = self._comparer.compare(before, after, self._cases(source, span))
        looks_deeper &= comparison.failure is None and not changes_interface
        return comparison.conclusion(self._unchecked(span, comparison) if looks_deeper else None)

    def _cases(self, stage: Stage, span: Span) -> list[InputSet]:
        """The stage's input sets, without those that the span's passes need not hold for."""
        cases = self._sets_for(stage)
        if span[0].pass_.changes_interface:
            # A weight that was an input may be one no more.
            before, after = span[0].before.model, span[-1].after.model
            history = History.between(before, after)
            names = {history.backwards().tensor(str(value.name)) for value in after.graph.inputs}
            weights = before.graph.initializers.keys() - names
            cases = [case for case in cases if weights.isdisjoint(case.inputs)]
            if history.fixed():
                cases = [replace(c, inputs=history.with_fixed_values(c.inputs)) for c in cases]
        else:
            cases = [*cases, *self._uneven_cases(stage, span, cases)]
        nonempty = {s for step in span for r in step.report.rewrites for s in r.assumes_nonempty}
        return [
            case
            for case in cases
            if case.purpose == "given"
            or nonempty.isdisjoint(empty_symbols(stage.model, case.inputs))
        ]

    def _uneven_cases(self, stage: Stage, span: Span, cases: list[InputSet]) -> list[InputSet]:
        """Axes that share a name get different lengths, unless a rewrite says that it needs one."""
        equal = {name for step in span for r in step.report.rewrites for name in r.assumes_equal}
        names = sorted(shared_names(stage.model.graph).keys() - equal)
        usual = next((case for case in cases if case.purpose == "usual"), None)
        if input_types(stage.model) == input_types(self._original.model):
            stage = self._original
        return self._runs.uneven(stage, usual, names) if names and usual else []

    def _sets_for(self, stage: Stage) -> list[InputSet]:
        """Those of the original where they fit, so that all stages share them."""
        types = input_types(stage.model)
        history = History.between(self._original.model, stage.model)
        if types not in self._sets and types == input_types(self._original.model):
            try:
                self._sets[types] = self._runs.sets(self._original, self._examples)
            except CannotCheckError:
                # A pass may since have removed what could not run.
                if stage is self._original:
                    raise
        if types not in self._sets:
            examples = None
            with suppress(InputError):
                examples = self._examples and bind_inputs(
                    stage.model, history.inputs(self._examples)
                )
            self._sets[types] = self._runs.sets(stage, examples)
        return self._sets[types]

    def _with_fault(self, check: Check, span: Span) -> Check:
        position, index = self._runs.remember(self._key("fault", span), lambda: self._bisect(span))
        fault = Fault(span[position], index)
        rewrite = fault.rewrite
        blame = f"The first rewrite at fault is by {rewrite.pass_name}, at '{rewrite.node}'."
        if names := rewrite.assumes_equal:
            blame += f" It needs the {axes_named(names)} to be equally long."
        return replace(check, reason=f"{check.reason} {blame}", fault=fault)

    def _bisect(self, span: Span) -> tuple[int, int]:
        """The first step after which the outputs differ, and then the first of its rewrites."""

        def differs(step: Step, count: int) -> bool:
            try:
                check = self._judge(span, step.replay(count))
                return check.verdict == "differs" and check.accuracy is None
            except ModelError:
                return True
            except CannotCheckError:
                return False

        # The last one is known to differ.
        position = bisect.bisect_left(
            span[:-1], True, key=lambda step: differs(step, len(step.report.rewrites))
        )
        step = span[position]
        counts = range(1, len(step.report.rewrites))
        return position, bisect.bisect_left(counts, True, key=lambda count: differs(step, count))


def _is_exact(span: Span) -> bool:
    return all(step.exact for step in span)


def _spans(run: PipelineRun) -> Iterator[Span]:
    """Exact steps in a row make one span. Any other step is a span of its own."""
    span: list[Step] = []
    for step in (step for step in run.steps if step.report.rewrites):
        if step.exact and not step.pass_.changes_interface:
            span.append(step)
            continue
        if span:
            yield span
        yield [step]
        span = []
    if span:
        yield span


def _measured_together(spans: Sequence[Span]) -> Sequence[Span]:
    """All of them, or past a new interface the first lossy one to the last, if that can be done."""
    if not any(span[0].pass_.changes_interface for span in spans):
        return spans
    lossy = [position for position, span in enumerate(spans) if not _is_exact(span)]
    spans = spans[lossy[0] : lossy[-1] + 1]
    passes = (span[0].pass_ for span in spans)
    return spans if all(each.renames() or not each.changes_interface for each in passes) else ()


def _has_stages(run: PipelineRun) -> bool:
    """Without `keep_stages`, the inner stages are all one model that was edited in place."""
    return run.kept_stages or sum(bool(step.report.rewrites) for step in run.steps) <= 1


def _gravest(checks: Sequence[Check]) -> Check:
    """One check that stands for several."""
    if not checks:
        return _UNCHANGED
    gravest = min(checks, key=lambda c: (_GRAVEST_FIRST.index(c.verdict), -(c.largest_error or 0)))
    outputs = worst_of_each(output for check in checks for output in check.outputs)
    # Another pass's figures must not hide that the rows were checked.
    rows = [c.rows for c in checks if gravest.verdict == "match" and c.rows not in gravest.reason]
    return replace(gravest, outputs=outputs, reason=" ".join([gravest.reason, *rows]))
