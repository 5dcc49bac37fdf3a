"""Making the choices fit a model, at the least loss, when they name what it does not have."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from passlens.core.quantization.lowered import with_changes
from passlens.core.rewrite import Pass, PassData, Pipeline, PipelineRun
from passlens.core.rewrite.pipeline import Entry, is_edit
from passlens.core.rewrite.stale import names_in, without_name, without_nodes
from passlens.core.rewrite.switchboard import Switchboard
from passlens.core.support.errors import PasslensError, UnknownNameError
from passlens.core.support.text import listing
from passlens.core.workspace.workspace import Workspace

from .choices import Choices

Mended = tuple[Choices, str]  # with the notice that says what was dropped


def without_node_ids(choices: Choices) -> tuple[Choices, tuple[str, ...]]:
    """An id belongs to its model: in another it names nothing, or worse, some other node."""
    with suppress(PasslensError):  # the page will say what is wrong with the pipeline
        edits = [entry.name for entry in choices.switchboard().pipeline.entries if is_edit(entry)]
        old = choices.switchboard().without_edits()
        pipelines = [_each(each, without_nodes) for each in (old.pipeline, *old.kept)]
        new = Switchboard(pipelines[0], tuple(pipelines[1:]))
        if new != old or edits:
            gone = sorted(names_in(old.pipeline.entries) - names_in(new.pipeline.entries))
            notices = {
                f"The pipeline no longer spares {listing(gone)}, of the previous model.": gone,
                f"The edits of the previous model were switched off: {listing(edits)}.": edits,
            }
            return choices.with_switchboard(new), tuple(text for text in notices if notices[text])
    return choices, ()


def _each(pipeline: Pipeline, change: Callable[[Entry], Entry]) -> Pipeline:
    return Pipeline(tuple(map(change, pipeline.entries)))


def mended(
    choices: Choices, working: Choices | None, workspace: Workspace, data: PassData
) -> Mended | None:
    """The choices without their first stale part. None if what fails is a mistake just made.

    With no `working` choices they came whole, from a link or another model, so any part may go.
    """
    try:
        bounds = workspace.with_defaults(choices.bounds(), data.inputs)
    except PasslensError as error:
        if working or not (choices.bound or choices.hint):
            return None
        return replace(choices, bound=(), hint=""), f"The bounds and hints were dropped. {error}"
    try:
        board = choices.switchboard()
    except PasslensError:
        return None
    for count in range(len(board.pipeline.entries) + 1):
        try:
            start = Pipeline(board.pipeline.entries[:count])
            run = workspace.run(start, replace(data, bounds=bounds))
        except PasslensError as error:
            return _without_cause(choices, working, count - 1, error)
    return _without_bound(choices, working, workspace, run)


def _without_cause(
    choices: Choices, working: Choices | None, index: int, error: PasslensError
) -> Mended | None:
    board = choices.switchboard()
    entries = list(board.pipeline.entries)
    failing = entries[index]
    if isinstance(error, UnknownNameError) and (not working or error.entry in _names(working)):
        entries[index] = without_name(failing, error.entry)
        if entries[index] != failing:
            board = replace(board, pipeline=Pipeline(tuple(entries)))
            notice = f"{failing.name} no longer names '{error.entry}': the model has no such part."
            return choices.with_switchboard(board), notice
    if working and not _has_lost_its_footing(failing, board.pipeline, working):
        return None
    if not working and isinstance(failing, Pass) and failing.cosine_budget() is not None:
        entries[index] = with_changes(failing, min_cosine=None)
        board = replace(board, pipeline=Pipeline(tuple(entries)))
        return choices.with_switchboard(board), f"{failing.name} runs without its budget. {error}"
    switch = next(each for each in board.switches() if each.on and each.held is failing)
    notice = f"{failing.name} was switched off. {error}"
    if working:
        notice = f"{Pipeline((failing,))} was switched off too, as it no longer fits. {error}"
    return choices.with_switchboard(board.switched(switch.id, False)), notice


def _has_lost_its_footing(failing: Entry, pipeline: Pipeline, working: Choices) -> bool:
    """Whether it ran before this click, and either is an edit or needed one that has gone."""
    before = working.switchboard().pipeline.entries
    is_undoing = any(is_edit(entry) and entry not in pipeline.entries for entry in before)
    is_old = pipeline.entries.count(failing) <= before.count(failing)
    return is_old and (is_edit(failing) or is_undoing)


def _names(choices: Choices) -> set[str]:
    board = choices.switchboard()
    return names_in(entry for each in (board.pipeline, *board.kept) for entry in each.entries)


def _without_bound(
    choices: Choices, working: Choices | None, workspace: Workspace, run: PipelineRun
) -> Mended | None:
    for count in range(len(choices.bound) + 1):
        try:
            workspace.bounds(run, None, None, choices.bound[:count], choices.hint)
        except PasslensError as error:
            if count and (
                not working or (working.bound, working.hint) == (choices.bound, choices.hint)
            ):
                rest = choices.bound[: count - 1] + choices.bound[count:]
                notice = f"The bound {choices.bound[count - 1]} was dropped. {error}"
                return replace(choices, bound=rest), notice
            if choices.hint and not working:
                return replace(choices, hint=""), f"The shape hints were dropped. {error}"
            break
    return None
