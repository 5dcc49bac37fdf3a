"""What a reader can explore on a page: a run of passes, one model, or the diff of two.

An exhibit has views. A view has a drawing, and may have stops to step through, each with a
sentence, the nodes to show and a drawing of its own. assets/web/page/explorer.js shows them.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from ..drawing.view import ViewOptions
from ..facts import diff_facts, pass_facts
from ..facts.graph_facts import model_blocks
from ..facts.history import NodeHistory, Spotlights
from ..facts.panel import Block
from ..facts.verdicts import describe
from ..model import load_notices
from ..rewrite import PassRow, Stage, Step, notices
from ..rewrite.counting import describe_change
from ..shapes import Bounds
from ..support.text import format_bytes, format_change, listing, plural, with_short_names
from ..workspace.workspace import Workspace
from .atlas import Atlas
from .contents import CheckedRun
from .inspection import Inspection

Exhibit = dict[str, Any]
PageView = dict[str, Any]

# Over the diffs of all single passes, each counted by its larger side. It bounds size and time.
MOST_NODES_IN_PASSES = 60_000

_NO_VALUES = "This page holds summaries of the weights, not their values."
_NEEDS_APP = f"Toggling passes or rewrites needs the app: run “passlens MODEL”. {_NO_VALUES}"


def run_exhibit(atlas: Atlas, name: str, checked: CheckedRun, options: ViewOptions) -> Exhibit:
    run = checked.run
    alerts = [_note(failure.sentence, "bad") for failure in notices.failures(run)]
    alerts += [_note(sentence, "warn") for sentence in notices.warnings(run)]
    exhibit = _exhibit(name, checked.workspace, run.original, run.final)
    views = _RunViews(atlas, checked, options).all(name)
    return exhibit | {
        "badges": _badges(checked),
        "alerts": alerts + exhibit["alerts"],
        "views": views,
    }


def model_exhibit(atlas: Atlas, name: str, workspace: Workspace, bounds: Bounds) -> Exhibit:
    side = workspace.side(workspace.original, bounds)
    drawing = atlas.add([side], Inspection(atlas.pieces, lambda node: ()), ViewOptions())
    view = _view(atlas, "graph:original", "Graph", drawing, model_blocks(side, name))
    return _exhibit(name, workspace, workspace.original, workspace.original) | {"views": [view]}


def diff_exhibit(
    atlas: Atlas, name: str, workspace: Workspace, other: Stage, bounds: Bounds, text: str
) -> Exhibit:
    _, diff, has_primes = workspace.primed(workspace.original, other)
    sides = workspace.comparison_sides(workspace.original, other, ("Before", "After"), bounds)
    inspection = Inspection(atlas.pieces, partial(diff_facts.change_blocks, diff))
    drawing = atlas.add(sides, inspection, ViewOptions())
    about = [*diff_facts.summary_blocks(diff), *diff_facts.text_blocks(text, has_primes)]
    stops = [
        {"sentence": place.sentence(diff), "spotlight": place.nodes, "drawing": drawing}
        for place in diff_facts.places_of(diff)
    ]
    view = _view(atlas, "diff:", "Diff", drawing, about, stops)
    view |= {"noun": "Change", "sentence": diff_facts.no_places(diff)}
    badges = [
        _note(diff.headline, "muted", diff.counts),
        _note("? outputs not checked", "warn", "`passlens diff` and compare_outputs check them."),
    ]
    return _exhibit(name, workspace, workspace.original, other) | {
        "badges": badges,
        "views": [view],
    }


def _exhibit(name: str, workspace: Workspace, first: Stage, last: Stage) -> Exhibit:
    before, after = workspace.totals(first), workspace.totals(last)
    warnings = list(load_notices(first.model))
    if files := before.missing_files:
        warnings.append(f"The weights in {listing(files)} are missing.")
    return {
        "name": name,
        "figures": [
            describe_change(before.operators, after.operators),
            format_change(before.weight_bytes, after.weight_bytes, format_bytes),
        ],
        "badges": [],
        "alerts": [_note(sentence, "warn") for sentence in warnings],
        "limits": _NEEDS_APP,
    }


def _note(text: str, tone: str, title: str = "") -> dict[str, str]:
    return {"text": text, "tone": tone, "title": title}


def _badges(checked: CheckedRun) -> list[dict[str, str]]:
    run, check = checked.run, checked.check
    scope = "the other passes: " if notices.failures(run) else ""
    if run.final is run.original:
        return [_note(f"{scope}unchanged", "muted")]
    verdict = describe(check)
    return [
        _note(f"{scope}{verdict.sign} {verdict.words}", verdict.tone, verdict.reason),
        *([_note(f"on {check.measured_on}", "muted")] if check.accuracy is not None else []),
        *(_note(f"⚠ {label}", "warn", text) for label, text in notices.generated_ranges(run)),
        *(_note(label, "muted", text) for label, text in notices.assumptions(run)),
    ]


def _view(
    atlas: Atlas,
    key: str,
    label: str,
    drawing: int,
    about: Sequence[Block],
    stops: Sequence[dict[str, Any]] = (),
) -> PageView:
    """`about` is what the inspector says while nothing is selected."""
    return {
        "id": key,
        "label": label,
        "drawing": drawing,
        "about": atlas.pieces.add(about),
        "stops": [atlas.pieces.add(stop) for stop in stops],
        "noun": "Rewrite",
        "sentence": "",  # in place of a stop's, where there is none
    }


class _RunViews:
    def __init__(self, atlas: Atlas, checked: CheckedRun, options: ViewOptions) -> None:
        self._atlas, self._checked, self._options = atlas, checked, options
        self._workspace, self._run, self._bounds = checked.workspace, checked.run, checked.bounds
        self._operators = self._workspace.operators(self._run)
        history = NodeHistory(self._workspace, self._run)
        self._inspection = Inspection(atlas.pieces, cache(history.blocks))
        self._drawings: dict[tuple[Stage, ...], int] = {}
        self._nodes_left = MOST_NODES_IN_PASSES

    def all(self, name: str) -> list[PageView]:
        run = self._run
        if not run.rows:
            return [self._model(name, "graph:original", "Graph", run.original)]
        graphs = [
            self._model(name, "graph:optimised", "Graph after", run.final),
            self._model(name, "graph:original", "Graph before", run.original),
        ]
        rows = sorted(run.rows, key=pass_facts.smallness)
        idle = sum(not (row.rewrites or row.error) for row in rows)
        groups = "Changed this model", f"{plural(idle, 'pass')} changed nothing"
        whole, passes = self._whole(), [self._pass(row) for row in rows]
        return [whole, *graphs, *(view | {"group": groups["idle" in view]} for view in passes)]

    def _model(self, name: str, key: str, label: str, stage: Stage) -> PageView:
        about = model_blocks(self._workspace.side(stage, self._bounds), name)
        return _view(self._atlas, key, label, self._graph(stage), about)

    def _graph(self, stage: Stage) -> int:
        if (stage,) not in self._drawings:
            side = self._workspace.side(stage, self._bounds)
            self._drawings[stage,] = self._atlas.add([side], self._inspection, self._options)
        return self._drawings[stage,]

    def _diff(self, steps: Sequence[Step], what: str = "") -> int:
        """Of steps that follow one another."""
        ends = steps[0].before, steps[-1].after
        if ends not in self._drawings:
            log = [rewrite for step in steps for rewrite in step.report.rewrites]
            sides = self._workspace.diff_sides(*ends, log, self._bounds, what)
            self._drawings[ends] = self._atlas.add(sides, self._inspection, self._options)
        return self._drawings[ends]

    def _whole(self) -> PageView:
        run, check = self._run, self._checked.check
        drawing = self._diff(run.steps) if run.log else self._graph(run.final)
        fault, effect = pass_facts.fault_position(run, check), self._effect(run.original, run.final)
        about = pass_facts.pipeline_blocks(run, check, fault, effect, self._operators)
        stops = self._stops(run.steps, drawing)
        view = _view(self._atlas, "diff:", "Whole pipeline", drawing, about, stops)
        return view | {"sentence": "Nothing was changed."}

    def _pass(self, row: PassRow) -> PageView:
        run, steps = self._run, row.changed_steps
        name, check = run.pipeline.name_of(row.slot), self._checked.checks.get(row.slot)
        effect = self._effect(steps[0].before, steps[0].after) if steps else []
        fault = pass_facts.fault_position(run, check)
        about = pass_facts.pass_blocks(row.slot, row.pass_, run.pipeline)
        about += pass_facts.row_blocks(row, name, check, fault, effect, self._operators)
        size = sum(self._workspace.totals(step.before).nodes for step in steps)
        fits = size <= self._nodes_left
        self._nodes_left -= size * fits
        stops = []
        for step in steps:
            drawn = (
                self._diff([step], pass_facts.step_name(step)) if fits else self._diff(run.steps)
            )
            stops += self._stops([step], drawn)
        view = _view(self._atlas, f"diff:{name}", name, self._graph(run.final), about, stops)
        view |= pass_facts.row_outcome(row, check)
        view["sentence"] = "This pass changed nothing. The graph is the pipeline's result."
        if not fits:
            view["lacks"] = (
                "This pass's own diff is left out for its size. The pipeline's is shown."
            )
        return view

    def _effect(self, *stages: Stage) -> list[Block]:
        before, after = (self._workspace.bound(stage, self._bounds) for stage in stages)
        return pass_facts.cost_blocks(before, after)

    def _stops(self, steps: Sequence[Step], drawing: int) -> list[dict[str, Any]]:
        places = [(step, rewrite) for step in steps for rewrite in step.report.rewrites]
        spotlights, add = Spotlights([rewrite for _, rewrite in places]), self._atlas.pieces.add
        return [
            {
                "sentence": with_short_names(rewrite.sentence),
                "blocks": add(pass_facts.rewrite_blocks(rewrite, step, self._operators)),
                "spotlight": spotlights.at(position),
                "drawing": drawing,
            }
            for position, (step, rewrite) in enumerate(places)
        ]
