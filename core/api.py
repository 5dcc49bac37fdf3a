"""The functions of the public API. Analyses that one of them needs are imported when it is called,
since `passlens optimize --no-verify` is mostly start-up time.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import onnx
import onnx_ir as ir

from .model import save
from .model.cloning import clone_model
from .model.given import Model, opened, title_of
from .model.history import History
from .model.origin import protect_files
from .report.display import Shown, in_a_frame, is_page, result_summary
from .rewrite import PassData, Pipeline, PipelineRun, Remark, Rewrite, Stage, run_pipeline
from .rewrite.notices import assumptions
from .rewrite.unlocks import Unlock, unlocks
from .shapes import Bounds, BoundShapes, bound_shapes, infer_shapes, stored_bounds
from .shapes.bounds.chosen import check_names, followed
from .support.cache import Cache
from .support.errors import InputError
from .support.files import PathLike, refuse_to_overwrite, write_whole
from .workspace.exporting import for_export

if TYPE_CHECKING:
    from .backends.execution import GroupRun
    from .check import Check, Checker
    from .diff.model_diff import ModelDiff
    from .query import Match
    from .timing.comparison import Timing

# A file or a folder; one batch of arrays; or any iterable of paths, of sentences or of batches.
Data = PathLike | Mapping[str, Any] | Iterable[Any]


@dataclass(frozen=True, repr=False)
class Optimized:
    """It prints as a summary, and in a notebook it shows the page of its report."""

    model: ir.Model
    check: "Check"
    _run: PipelineRun
    _page: Callable[[], str] = field(compare=False)

    def __repr__(self) -> str:
        return result_summary(self._run, self.check)

    def _repr_html_(self) -> str:
        return in_a_frame(self._page())

    def to_proto(self) -> onnx.ModelProto:
        """A new copy of `model`, for onnx and onnxruntime. It cannot hold more than 2 GB."""
        return save.to_proto(self.model)

    @property
    def rewrites(self) -> list[Rewrite]:
        return self._run.log

    @property
    def remarks(self) -> list[Remark]:
        """What each pass matched and declined, with the reason."""
        return [remark for row in self._run.rows for remark in row.remarks]

    @property
    def assumptions(self) -> list[str]:
        """What the result needs of its inputs that the original did not. The check obeys these."""
        return [notice.sentence for notice in assumptions(self._run)]

    @property
    def unlocks(self) -> list[Unlock]:
        """What one more step would allow, each with a `sentence` and the `pipeline` to run."""
        return unlocks(self._run)

    @property
    def errors(self) -> list[str]:
        """One for each pass that failed and was undone."""
        return [row.error for row in self._run.rows if row.error]

    @property
    def blocklists(self) -> dict[str, list[str]]:
        """For each pass with `min-cosine`, the blocklist that spares the same nodes unsearched."""
        if all(step.kept is None for step in self._run.steps):
            return {}  # without the import
        from .quantization.lowered import found_blocklists

        return found_blocklists(self._run)

    @property
    def objections(self) -> list[str]:
        """Why `optimize --strict` would refuse the result. Empty if it would not."""
        return [*self.errors, *filter(None, [self.check.objection])]


def optimize(
    model: Model,
    passes: str = "default",
    *,
    verify: bool = True,
    tolerance: float | None = None,
    inputs: Data | None = None,
    calibration: Data = (),
    bounds: Bounds | None = None,
    report: PathLike | None = None,
    title: str = "",
    tokenizer: PathLike | None = None,
    preprocessor: PathLike | Mapping[str, Any] | None = None,
    progress: Callable[[str, float], None] = lambda task, share: None,
) -> Optimized:
    """Run a pipeline on a copy of the model, and check that the outputs still match.

    Look at `errors`, `check.verdict` and `assumptions` before you use the result.

    `inputs` are tried beside generated ones, and a lossy pass's accuracy is measured on them.
    `tokenizer` and `preprocessor` prepare text and images: each is a file, its folder or a hub
    name, and is otherwise looked for with the model. `bounds` go into the result's metadata, and no
    pass of `default` reads them. `report` names an HTML file to write, headed by `title`.
    A slow pass tells `progress` what it is doing and the share done, and stops if that raises.
    """
    from .check import Check, Checker
    from .inputs.own import given_calibration, given_inputs
    from .inputs.preparation import Preparation

    model = opened(model)
    preparation = Preparation.named(tokenizer, preprocessor)
    own, input_files = given_inputs(model, inputs, preparation)
    samples, calibration_files = given_calibration(model, calibration, preparation)
    if report is not None:
        protect_files(model, report)
        refuse_to_overwrite(report, calibration_files, "a calibration file")
        refuse_to_overwrite(report, input_files, "the inputs")
    pipeline, original = Pipeline.parse(passes), Stage(model)
    bounds = _bounds_for(model, bounds, pipeline.new_symbols)
    data = PassData(
        own[0].inputs if own else None, samples, bounds=bounds, progress=progress, all_inputs=own
    )
    new_checker = partial(Checker, original, inputs=own, calibration=samples, tolerance=tolerance)
    checker = new_checker() if verify else None
    # The check needs only the two ends of a run of exact passes, and any other pass's own stages.
    running = [configured for _, configured, enabled in pipeline.slots() if enabled]
    looks_inside = verify and any(not p.exact or p.changes_interface for p in running)
    has_stages = looks_inside or report is not None
    run = run_pipeline(original, pipeline, data=data, keep_stages=has_stages)
    check = checker.check_run(run) if checker else Check("not checked", "The check was turned off.")
    page = partial(_run_page, title or title_of(model), run, has_stages, bounds)
    if report is not None:
        _write(report, page(lambda: checker).encode())
    result = run.final.model if run.facts else clone_model(run.final.model)[0]
    facts = run.facts or infer_shapes(result, may_differ=pipeline.aliases(pipeline.may_differ))
    bounds = followed(bounds, History.between(model, result))
    # A result keeps no checker, which holds the outputs of its runs.
    shown = partial(page, new_checker if verify else None)
    return Optimized(for_export(result, bounds, facts), check, run, shown)


def _run_page(
    name: str,
    run: PipelineRun,
    has_stages: bool,
    bounds: Bounds,
    checker: "Callable[[], Checker | None] | None",
) -> str:
    from .report.pages import run_page
    from .workspace.workspace import Workspace

    if not has_stages:
        run = run_pipeline(run.original, run.pipeline, data=run.data)
    workspace = Workspace(run.original, Cache())
    return run_page(name, workspace, run, bounds, checker() if checker else None)


def _write(path: PathLike, data: bytes) -> None:
    with write_whole(path) as stream:
        stream.write(data)


def _bounds_for(model: ir.Model, given: Bounds | None, later: Collection[str] = ()) -> Bounds:
    """The given bounds over the saved ones. Only the saved may name what a pass has removed.

    `later` are the symbols that passes have yet to add.
    """
    given, saved = given or Bounds(), stored_bounds(model)
    limits = [limit for limit in given.named if limit not in saved.named and limit[0] not in later]
    hints = "" if given.hints == saved.hints else given.hints
    if limits or hints:
        check_names(limits, hints, model, infer_shapes(model, given.hints or saved.hints))
    return given.over(saved)


def save_model(model: Model, path: PathLike) -> list[str]:
    """Write a model in the form that the suffix names, which is binary for any unknown one.

    Past 2 GB its weights go beside it. Returns a warning if the form leaves anything out.
    """
    return save.save_model(opened(model), path)


def infer_bounds(model: Model, bounds: Bounds | None = None) -> BoundShapes:
    """Every tensor's formula and maximum. Bounds saved in the model fill in for those not given."""
    model = opened(model, mapped=True)
    bounds = _bounds_for(model, bounds)
    return bound_shapes(model, infer_shapes(model, bounds.hints), bounds)


def run_model(
    model: Model,
    inputs: Any = None,
    *,
    bounds: Bounds | None = None,
    on_group: "Callable[[GroupRun], object] | None" = None,
) -> dict[str, Any]:
    """The outputs by name. Inputs go by name or by position, and are generated if left out.

    A partitioned model runs on the backends that it names, and `on_group` hears how each group ran.
    """
    from .backends.execution import OffloadingPlan
    from .inputs import bind_inputs, generate_inputs

    model = opened(model)
    bounds = _bounds_for(model, bounds)
    given = generate_inputs(model, bounds=bounds) if inputs is None else bind_inputs(model, inputs)
    return OffloadingPlan(model, bounds=bounds, on_group=on_group).run(given)


def time_model(
    before: Model,
    after: Model | Optimized,
    *,
    inputs: Any = None,
    bounds: Bounds | None = None,
    threads: int | None = None,
    stages: bool = False,
    profile: bool = False,
    precisions: bool = False,
) -> "Timing":
    """Time two models against each other on onnxruntime, or without that extra on NumPy.

    Without `inputs`, they are generated at the bounds, and at a batch of 1 if none is given.
    `stages` also times each pass of an `Optimized`, and `profile` each node of `after`.
    `precisions` also gives an `Optimized`'s accuracy, size and time in each lower precision.
    """
    from .timing.comparison import compare_times, time_stages
    from .timing.profile import profile_model
    from .timing.tradeoffs import choices_for, measure_tradeoffs
    from .timing.workload import inputs_like, timed_inputs
    from .workspace.workspace import Workspace

    if (stages or precisions) and not isinstance(after, Optimized):
        asked = "Stages" if stages else "Precisions"
        raise InputError(f"{asked} can be timed only for a result of `optimize`.")
    before = opened(before)
    workspace = Workspace(Stage(before), Cache())
    later = after._run.pipeline.new_symbols if isinstance(after, Optimized) else ()
    bounds = workspace.with_defaults(_bounds_for(before, bounds, later).over(Bounds(max_batch=1)))
    last = Stage(after.model if isinstance(after, Optimized) else opened(after))
    given = timed_inputs(before, last.model, inputs, bounds)
    timing = compare_times(before, last.model, given, threads)
    if stages and isinstance(after, Optimized):
        run = workspace.run(after._run.pipeline, after._run.data)
        timing = replace(timing, stages=tuple(time_stages(run, given, threads)))
    if precisions and isinstance(after, Optimized):
        run = after._run
        *_, table = measure_tradeoffs(run, choices_for(run), given, workspace.cache, threads)
        timing = replace(timing, precisions=table)
    if profile:
        flops = workspace.bound(last, bounds).node_flops
        found = profile_model(last.model, inputs_like(last.model, given, before), flops, threads)
        blocks = tuple(found.by_block(workspace.blocks(last, bounds)))
        timing = replace(timing, profile=found, blocks=blocks)
    return timing


def query_model(model: Model, query: str) -> "list[Match]":
    from .query import find_matches, parse_query

    return find_matches(opened(model, mapped=True), parse_query(query))


def diff_models(first: Model, second: Model) -> "ModelDiff":
    """What differs between two models, whose nodes are matched by structure.

    It prints as a summary, and in a notebook it shows both on the canvas.
    """
    from .diff import model_diff

    first, second = opened(first), opened(second)
    shown = show(second, before=first)
    return replace(model_diff.diff_models(first, second), to_html=shown._repr_html_)


def compare_outputs(
    first: Model,
    second: Model,
    *,
    inputs: Data | None = None,
    tolerance: float | None = None,
    min_cosine: float | None = None,
    tokenizer: PathLike | None = None,
    preprocessor: PathLike | Mapping[str, Any] | None = None,
) -> "Check":
    """How close the second model's outputs are to the first's, whatever their structure.

    The verdict is "lossy" if they do not match and keep `min_cosine`. `objection` is None for that
    and for a match. The other keywords are those of `optimize`.
    """
    from .check import measure_models
    from .inputs.own import given_inputs
    from .inputs.preparation import Preparation

    first, second = opened(first), opened(second)
    own, _ = given_inputs(first, inputs, Preparation.named(tokenizer, preprocessor))
    return measure_models(first, second, own, tolerance, min_cosine)


def show(model: Model, *, before: Model | None = None, bounds: Bounds | None = None) -> Shown:
    """For a notebook to display: a model on the canvas, or with `before` the diff from that."""
    model, before = opened(model), None if before is None else opened(before)
    return Shown(model, before, _bounds_for(model, bounds))


def render(
    model: Model,
    path: PathLike,
    *,
    before: Model | None = None,
    bounds: Bounds | None = None,
    collapse: bool = False,
    theme: Literal["light", "dark"] = "light",
) -> None:
    """Draw a model as .svg, .png, .dot or .html; with `before`, the diff from that.

    An .html page has the canvas. Its reader opens the blocks and chooses the theme.
    """
    from .drawing.export import export
    from .drawing.view import ViewOptions, build_view
    from .workspace.workspace import Workspace

    model = opened(model, mapped=True)
    before = None if before is None else opened(before, mapped=True)
    for drawn in (model, before or model):
        protect_files(drawn, path)
    if is_page(path):
        return _write(path, show(model, before=before, bounds=bounds).page().encode())
    stage, bounds = Stage(model), _bounds_for(model, bounds)
    workspace = Workspace(stage, Cache())
    if before is None:
        sides = [workspace.side(stage, bounds)]
    else:
        sides = workspace.comparison_sides(Stage(before), stage, ("Before", "After"), bounds)
    view = build_view(sides, ViewOptions(blocks="overview" if collapse else "open"))
    return _write(path, export(view, Path(path).suffix.lower().removeprefix("."), theme))


def render_lesson(lesson: PathLike, path: PathLike, *, library: PathLike | None = None) -> None:
    """Write a lesson as one .html page. `lesson` is a .toml file, or the name of a bundled one.

    The models that a file names are looked for in `library`, or else in the file's folder.
    """
    from .lessons.opening import open_lesson
    from .report.lesson_page import lesson_page

    if not is_page(path):
        raise InputError(
            f"A lesson's page must have a name that ends in .html, and {path} does not."
        )
    refuse_to_overwrite(path, [Path(lesson)], "the lesson")
    parsed, models = open_lesson(lesson, library)
    for workspace in models.values():
        protect_files(workspace.original.model, path)
    _write(path, lesson_page(parsed, models).encode())
