"""From the visitor's choices to a page, losing as little of them as can be when they fail."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from passlens.core.rewrite import Pass, Pipeline
from passlens.core.rewrite.pipeline import Entry
from passlens.core.rewrite.registry import Phase
from passlens.core.support.errors import PasslensError

from .choices import Choices
from .mending import mended
from .opening import note_run
from .page import Page
from .visitor import Visitor

Progress = Callable[[str, float], None]


def work_out(visitor: Visitor, progress: Progress) -> Page:
    """What has gone stale is dropped with a notice. A new mistake is undone, with its error.

    Raises PasslensError if the model or its data cannot be opened.
    """
    chosen, working = visitor.choices, visitor.working
    workspace, data = visitor.sources.workspace(chosen), visitor.sources.data(chosen)
    choices = replace(chosen, mistyped="") if chosen.mistyped == chosen.passes else chosen
    page_for = partial(_page_for, visitor, progress=progress)
    page, notices, mistake = None, [], None
    while page is None:
        try:
            page = page_for(choices)
        except PasslensError as error:
            if better := mended(choices, working, workspace, replace(data, progress=progress)):
                choices = better[0]
                notices.append(better[1])
                continue
            page, mistake = (
                _undone(replace(choices, mistyped=chosen.mistyped), working, page_for),
                str(error),
            )
    # A later click starts a run beside this one, and its choices must not be overwritten.
    if visitor.choices is chosen:
        visitor.choices = page.choices
        visitor.notices += () if mistake and working else tuple(notices)
        visitor.was_shown(page.choices, is_as_asked=not (mistake or visitor.error))
    visitor.error = visitor.error or mistake
    return page


def cancel(visitor: Visitor) -> None:
    """Back to the choices last shown. Those of a link get their slow passes switched off."""
    if visitor.working is not None and visitor.working != visitor.choices:
        visitor.choices = visitor.working
    else:
        board = visitor.choices.switchboard()
        for switch in reversed(board.switches()):
            if switch.on and _may_be_slow(switch.held):
                board = board.switched(switch.id, False)
        visitor.choices = visitor.choices.with_switchboard(board)
    visitor.drafts.pop(visitor.typed_into, None)
    visitor.choose()


def _may_be_slow(entry: Entry) -> bool:
    return isinstance(entry, Pass) and (entry.needs_data or entry.phase is not Phase.SIMPLIFY)


def _undone(chosen: Choices, working: Choices | None, page_for: Callable[[Choices], Page]) -> Page:
    if page := _without_refused_passes(chosen, working, page_for):
        return page
    # A link's pipeline is kept for mending, as a typed one is.
    is_replaced = working is None and chosen.passes != Choices.passes
    mistyped = chosen.passes if is_replaced else chosen.mistyped
    fitting = replace(chosen, passes=Choices.passes)
    with suppress(PasslensError):
        return page_for(replace(working or fitting, mistyped=mistyped))
    plain = replace(chosen, passes="none", bound=(), hint="", max_batch=None, max_seq=None)
    return page_for(replace(plain, mistyped=mistyped))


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
    workspace, data = visitor.sources.workspace(choices), visitor.sources.data(choices)
    bounds = workspace.with_defaults(choices.bounds(), data.inputs)
    run = workspace.run(
        Pipeline.parse(choices.passes), replace(data, bounds=bounds, progress=progress)
    )
    chosen = workspace.bounds(run, choices.max_batch, choices.max_seq, choices.bound, choices.hint)
    page = Page(
        visitor, choices, workspace, run, workspace.with_defaults(chosen, data.inputs), chosen
    )
    note_run(choices, workspace)
    page.load_checks()
    return page
