"""What a page says with its scripts off: a report for a code review."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..check import Check, Checker
from ..diff.changes import group_rewrites
from ..diff.model_diff import ModelDiff
from ..drawing.export import export
from ..drawing.view import View, ViewOptions, build_view, folded_view, unfolded
from ..model import load_notices
from ..model.scopes import MAIN
from ..rewrite import PassRow, PipelineRun, Rewrite, Stage, Step, notices
from ..rewrite.pipeline import Slot
from ..shapes import Bounds, BoundShapes
from ..shapes.bounds.labels import formula_label
from ..shapes.bounds.table import shape_rows
from ..support.errors import PasslensError
from ..support.text import (
    format_bytes,
    format_change,
    format_count,
    format_delta,
    format_error,
    plural,
)
from ..workspace.workspace import Workspace
from .markup import Html, folded, table, tag

_CLOSE_UPS = 3  # for each pass: one rewrite of each of its commonest kinds
_LARGE_MODEL = 2000  # nodes; it gets one close-up, as each infers all its shapes twice
_SMALL_PICTURE = 16  # cards; with fewer, a pass needs no close-ups
_LARGEST_PICTURE = 120
_FEW_ROWS = 5
_MOST_ROWS = 2000
_SHAPE_COLUMNS = ("Tensor", "Type", "Formula", "Bound", "Note")


@dataclass(frozen=True)
class CheckedRun:
    workspace: Workspace
    run: PipelineRun  # which has kept its stages
    bounds: Bounds
    check: Check  # of the whole run
    checks: Mapping[Slot, Check]  # of each pass that changed, declined or failed

    @classmethod
    def of(
        cls, workspace: Workspace, run: PipelineRun, bounds: Bounds, checker: Checker | None
    ) -> "CheckedRun":
        """Without a checker, every verdict is "not checked"."""
        off = Check("not checked", "The check was turned off.")
        check = checker.check_run(run) if checker else off
        rows = [row for row in run.rows if row.rewrites or row.remarks or row.error]
        checks = {row.slot: checker.check_row(row) if checker else off for row in rows}
        return cls(workspace, run, bounds, check, checks)


def run_report(name: str, checked: CheckedRun) -> Iterator[Html]:
    return _Report(checked).parts(name)


def model_report(name: str, workspace: Workspace, bounds: Bounds) -> Iterator[Html]:
    stage = workspace.original
    yield tag("h1", name)
    yield from (tag("p", sentence) for sentence in load_notices(stage.model))
    yield table((), figures(workspace, bounds, stage, stage))
    yield figure(workspace, build_view([workspace.side(stage, bounds)], ViewOptions()))
    yield tag("h2", "Shapes")
    yield from _shapes(workspace.bound(stage, bounds))


def diff_report(name: str, diff: ModelDiff, text: str) -> Iterator[Html]:
    yield tag("h1", name)
    yield tag("p", tag("b", diff.headline), f": {diff.counts}. The outputs were not checked.")
    yield from (tag("p", each) for each in (*diff.opsets, *diff.interface, *diff.unchecked))
    yield table((), [(f"{group.count} ×", group.title) for group in diff.groups[:_MOST_ROWS]])
    yield _long_table("As text", (), [[line] for line in text.splitlines()])


def figures(workspace: Workspace, bounds: Bounds, *stages: Stage) -> list[tuple[str, str]]:
    old, new = (workspace.totals(stage) for stage in stages)
    before, after = (workspace.bound(stage, bounds) for stage in stages)
    peaks = format_change(before.peak_bytes, after.peak_bytes, format_bytes)
    return [
        ("Operators", format_change(old.operators, new.operators, "{:,}".format)),
        ("Weights", format_change(old.weight_bytes, new.weight_bytes, format_bytes)),
        ("Peak memory at the bounds", peaks),
        ("FLOPs at the bounds", format_change(before.flops, after.flops, format_count)),
    ]


def figure(workspace: Workspace, view: View) -> Html:
    try:
        return tag("figure", Html(export(view, "svg", cache=workspace.cache).decode()))
    except PasslensError as error:
        return tag("p", f"No picture. {error}", class_="muted")


class _Report:
    def __init__(self, checked: CheckedRun) -> None:
        self._workspace, self._run, self._bounds = checked.workspace, checked.run, checked.bounds
        self._check, self._checks = checked.check, checked.checks
        self._rows = [row for row in checked.run.rows if row.slot in checked.checks]

    def parts(self, name: str) -> Iterator[Html]:
        run = self._run
        yield tag("h1", name)
        for failure in notices.failures(run):
            yield tag("p", tag("b", failure.sentence, class_="differs"))
        yield from (tag("p", sentence) for sentence in load_notices(run.original.model))
        yield tag("pre", f"Pipeline: {run.pipeline}")
        yield from _check_parts(self._check, notices.check_title(run, "Output check"))
        yield from (tag("p", notice.sentence) for notice in notices.assumptions(run))
        yield from (tag("p", notice.sentence) for notice in notices.generated_ranges(run))
        yield from (tag("p", sentence) for sentence in notices.warnings(run))
        if fault := self._check.fault:
            yield from self._close_up("The first wrong rewrite", fault.step, fault.index)
        yield tag("h2", "Summary")
        yield table((), figures(self._workspace, self._bounds, run.original, run.final))
        yield from self._contents()
        yield tag("h2", "Shapes of the result")
        yield from _shapes(self._workspace.bound(run.final, self._bounds))
        for number, row in enumerate(self._rows):
            yield tag("h2", run.pipeline.name_of(row.slot), id=f"pass-{number}")
            yield from self._pass(row)

    def _contents(self) -> Iterator[Html]:
        name_of = self._run.pipeline.name_of
        rows = [
            (
                tag("a", name_of(row.slot), href=f"#pass-{number}"),
                format_delta(row.shown_delta.total()),
                f"{len(row.rewrites):,}",
                f"{len(row.remarks):,}",
                _verdict(self._checks[row.slot]) if row.rewrites or row.error else "",
            )
            for number, row in enumerate(self._rows)
        ]
        yield table(("Pass", "Operators", "Rewrites", "Declined", "Check"), rows)
        if idle := [name_of(row.slot) for row in self._run.rows if row.slot not in self._checks]:
            yield tag("p", f"Found nothing to do: {', '.join(idle)}.", class_="muted")

    def _pass(self, row: PassRow) -> Iterator[Html]:
        kind = "Exact" if row.pass_.exact else "Lossy"
        yield tag("p", f"{kind}. {row.pass_.summary()}", class_="muted")
        if row.rewrites or row.error:
            yield from _check_parts(self._checks[row.slot])
        for step in row.changed_steps:
            if len(row.changed_steps) > 1:
                yield tag("h3", f"Round {step.round}")
            delta = [f"{format_delta(n)} {op}" for op, n in step.report.shown_delta.items()]
            changes = [("Changes", ", ".join(delta))] if delta else []
            effect = figures(self._workspace, self._bounds, step.before, step.after)
            yield table((), [*changes, *effect])
            yield from self._pictures(step, close_ups=step is row.changed_steps[0])
            shapes = self._changed_shapes(step)
            yield _long_table("Shapes that changed", ("Tensor", "Before", "After"), shapes)
        rewrites = [[_account(rewrite)] for rewrite in row.rewrites]
        yield _long_table("Every rewrite", (), rewrites)
        remarks = [[remark.sentence] for remark in row.remarks]
        if len(remarks) > _FEW_ROWS:
            yield tag("p", f"Declined in {len(remarks):,} places. The first: {remarks[0][0]}")
        yield _long_table("Why not", (), remarks)

    def _changed_shapes(self, step: Step) -> list[list[str]]:
        old, new = (
            self._workspace.bound(s, self._bounds).tensors for s in (step.before, step.after)
        )
        rows = [
            [key, formula_label(old[key]), formula_label(new[key])] for key in new if key in old
        ]
        return [row for row in rows if row[1] != row[2]]

    def _pictures(self, step: Step, close_ups: bool) -> Iterator[Html]:
        log = step.report.rewrites
        view = self._diff(step.before, step.after, log, MAIN)
        if view is not None and _shows_each_change(view) and self._scopes(step) == {MAIN}:
            yield figure(self._workspace, view)
            return
        groups = group_rewrites(log, self._workspace.operators(self._run)) if close_ups else []
        is_large = self._workspace.totals(step.before).nodes > _LARGE_MODEL
        groups = groups[: 1 if is_large else _CLOSE_UPS]
        for title, count, first in groups:
            yield from self._close_up(
                f"{title} (one of {count})" if count > 1 else title, step, first
            )
        if view is not None and len(log) > len(groups):
            yield folded(
                "All changes to the main graph, as a picture", figure(self._workspace, view)
            )

    def _scopes(self, step: Step, rewrites: Sequence[Rewrite] = ()) -> set[str]:
        index = self._workspace.index(step.before)
        nodes = (index.nodes.get(rewrite.node) for rewrite in rewrites or step.report.rewrites)
        return {MAIN if node is None else index.scope_of(node) for node in nodes}

    def _close_up(self, title: str, step: Step, index: int) -> Iterator[Html]:
        rewrite = step.report.rewrites[index]
        before, after = (self._workspace.replay(step, count) for count in (index, index + 1))
        (scope,) = self._scopes(step, [rewrite])
        yield tag("h3", title)
        yield tag("div", _account(rewrite))
        if (view := self._diff(before, after, [rewrite], scope)) is not None:
            yield figure(self._workspace, view)

    def _diff(self, before: Stage, after: Stage, log: Sequence[Rewrite], scope: str) -> View | None:
        """The changes alone, folded until they fit. None if they do not, or none is visible."""
        sides = self._workspace.diff_sides(before, after, log, self._bounds)
        scenes, paths = unfolded(sides, ViewOptions(scope))
        for options in (
            ViewOptions(scope, "open", changes_only=True),
            ViewOptions(scope, "overview", changes_only=True),
            ViewOptions(scope, "overview"),
            ViewOptions(scope, "closed"),
        ):
            view = folded_view(sides, scenes, paths, options)
            if not any(card.change for scene in view.scenes for card in scene.cards.values()):
                return None
            if _cards(view) <= _LARGEST_PICTURE:
                return view
        return None


def _shapes(bound: BoundShapes) -> Iterator[Html]:
    graph = bound.model.graph
    rows = [[row[column] for column in _SHAPE_COLUMNS] for row in shape_rows(bound, False)]
    interface = {value.name for value in (*graph.inputs, *graph.outputs)}
    limits = [
        f"{name} ≤ {bound.symbols[name].max}"
        for name in bound.shapes.input_symbols
        if bound.symbols[name].max is not None
    ]
    if bound.shapes.input_symbols:
        unset = "none are set; --max-batch and --max-seq set them"
        yield tag("p", f"Bounds: {', '.join(limits) or unset}.")
    if bound.assumption:
        yield tag("p", bound.assumption)
    yield table(_SHAPE_COLUMNS, [row for row in rows if row[0] in interface])
    yield _long_table("Every tensor", _SHAPE_COLUMNS, rows)
    yield _long_table("Shape problems", (), [[problem.message] for problem in bound.problems])


def _cards(view: View) -> int:
    return max(len(scene.cards) for scene in view.scenes)


def _shows_each_change(view: View) -> bool:
    has_blocks = any(c.kind == "block" for scene in view.scenes for c in scene.cards.values())
    return _cards(view) <= _SMALL_PICTURE and not has_blocks


def _account(rewrite: Rewrite) -> Html:
    formula = tag("pre", rewrite.formula) if rewrite.formula else ""
    return tag("div", rewrite.sentence, formula)


def _verdict(check: Check) -> Html:
    error = "" if check.largest_error is None else f" ({format_error(check.largest_error)})"
    if check.accuracy is not None and check.accuracy.outputs:
        error = f" ({check.accuracy.headline})"
    return tag("b", check.verdict + error, class_=check.verdict.replace(" ", "-"))


def _check_parts(check: Check, title: str = "Output check") -> Iterator[Html]:
    yield tag("p", f"{title}: ", _verdict(check), f". {check.reason}")
    if check.accuracy is not None:
        head, *rows = check.accuracy.table()
        yield _long_table(f"Accuracy on {check.measured_on}", head, rows)
    errors = [[o.name, format_error(o.absolute), format_error(o.relative)] for o in check.outputs]
    yield _long_table("Largest error by output", ("Output", "Absolute", "Relative"), errors, few=0)


def _long_table(
    title: str, head: Sequence[str], rows: Sequence[Sequence[str]], few: int = _FEW_ROWS
) -> Html:
    """Folded, unless it has only a few rows."""
    if not rows:
        return Html()
    rest = len(rows) - _MOST_ROWS
    cut = tag("p", f"{plural(rest, 'more row')} left out.", class_="muted") if rest > 0 else ""
    shown = table(head, rows[:_MOST_ROWS])
    return folded(f"{title} ({len(rows):,})", shown, cut, is_open=len(rows) <= few)
