"""A large model is drawn as it is, before its passes have run."""

from contextlib import suppress
from dataclasses import replace

from passlens.core.model.scopes import MAIN
from passlens.core.rewrite import Pipeline, PipelineRun
from passlens.core.support.errors import PasslensError
from passlens.core.workspace.drawings import drawing_of
from passlens.core.workspace.workspace import Workspace

from .choices import Choices
from .sources import Sources

# Below both, the whole page is ready about as soon as its first picture could be.
_LARGE_NODES = 200
_LARGE_BYTES = 2**20


def is_large(workspace: Workspace) -> bool:
    totals = workspace.totals(workspace.original)
    return totals.nodes > _LARGE_NODES or totals.weight_bytes > _LARGE_BYTES


def opens_with_first_picture(choices: Choices, workspace: Workspace) -> bool:
    """Not if these passes have run already, as before a reload."""
    shows_graph = choices.view in ("diff", "graph") and not choices.lesson
    return (
        shows_graph and is_large(workspace) and _run_key(choices, workspace) not in workspace.cache
    )


def note_run(choices: Choices, workspace: Workspace) -> None:
    workspace.cache.get(_run_key(choices, workspace), lambda: True, lambda _: 64)


def _run_key(choices: Choices, workspace: Workspace) -> tuple[object, ...]:
    return "has run", workspace.original.key, choices.passes, choices.inputs, choices.calibration


def run_of_no_pass(choices: Choices, sources: Sources) -> PipelineRun:
    original = sources.workspace(choices).original
    return PipelineRun(Pipeline(()), original, original, (), True, sources.data(choices))


def prepare(choices: Choices, sources: Sources) -> None:
    """Work out what a page with these choices shows first.

    A large model's passes are left to the page, since here they would hold up its first picture.
    """
    with suppress(PasslensError):  # the page will say it
        workspace, data = sources.workspace(choices), sources.data(choices)
        bounds = workspace.with_defaults(choices.bounds(), data.inputs)
        if is_large(workspace):
            side = workspace.side(workspace.original, bounds)
            drawing_of([side], choices.view_options(MAIN, ()), workspace.cache)
        else:
            workspace.run(Pipeline.parse(choices.passes), replace(data, bounds=bounds))
