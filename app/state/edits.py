"""What an edit in the inspector does to the visitor's choices."""

from collections.abc import Sequence
from dataclasses import replace

from passlens.core.drawing.view import Side
from passlens.core.rewrite import Pipeline, PipelineRun, Stage
from passlens.core.rewrite.pipeline import Slot
from passlens.core.rewrite.registry import NO_DATA
from passlens.core.workspace.editing import Request, only_at, with_edit

from .choices import Choices
from .page import Page


def apply_edit(page: Page, sides: Sequence[Side], request: Request) -> None:
    """Raises PasslensError, and then nothing has changed."""
    visitor, run = page.visitor, _latest_run(page)
    side = _side_with(request.subject, sides, page.choices.pane)
    edited = with_edit(page.workspace, run, Stage(side.index.model, side.stage), request)
    _use(page, edited.pipeline)
    visitor.choose(stage="optimised", pane=1, show="", rewrite=edited.rewrite, alone=False)
    if request.edit == "rename" and not request.part:
        scope = request.subject.removesuffix(str(side.index.tensors[request.subject].name))
        visitor.choose(select=(scope + request.value,))
    elif request.edit in ("fix-input", "remove-outputs", "bypass"):
        visitor.choose(select=())  # it has gone, and the inspector says how


def apply_only(page: Page, slot: Slot, node: str) -> None:
    _use(page, only_at(page.workspace, _latest_run(page), slot, node))
    page.visitor.go_to(show=page.name_of(slot), rewrite=0)


def _latest_run(page: Page) -> PipelineRun:
    """A second click can arrive before the page is drawn again."""
    data = replace(page.run.data, progress=NO_DATA.progress)  # that page's bar has gone
    return page.workspace.run(page.visitor.choices.switchboard().pipeline, data)


def _use(page: Page, pipeline: Pipeline) -> None:
    choices = page.visitor.choices
    page.visitor.choices = choices.with_switchboard(choices.switchboard().edited(pipeline))


def _side_with(subject: str, sides: Sequence[Side], pane: int) -> Side:
    """The one that was clicked, or else one that has this tensor or node."""
    clicked = sides[min(pane, len(sides) - 1)]
    having = (
        s for s in (clicked, *sides) if subject in s.index.tensors or subject in s.index.nodes
    )
    return next(having, clicked)


def with_selection_in(choices: Choices, sides: Sequence[Side]) -> Choices:
    """A selected tensor is found under its other name, on the far side of a rename."""

    def is_shown(name: str) -> bool:
        return any(name in side.index.tensors for side in sides)

    if choices.kind != "tensor" or not choices.select or is_shown(choices.select[-1]):
        return choices
    board = choices.switchboard()
    every = Pipeline((*board.pipeline.entries, *(kept.entries[0] for kept in board.kept)))
    others = tuple(filter(is_shown, every.aliases(choices.select)))
    return replace(choices, select=others[:1]) if others else choices
