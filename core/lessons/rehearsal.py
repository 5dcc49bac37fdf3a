"""Going through a lesson once, so that its teacher, and not the class, finds what does not fit."""

from ..rewrite import all_passes
from .answers import solve
from .lesson import Lesson, Screen
from .parsing import in_step
from .staging import Models, Staged, require, stage_screen

_MAIN_GRAPH = "/"
Name = tuple[str, str]  # "node", "tensor" or "scope", and its name


def rehearse(lesson: Lesson, models: Models) -> None:
    """Runs each screen's passes and solves each question. An error names its step."""
    screens: list[tuple[int, Screen, dict[str, set[str]]]] = []
    for number, step in enumerate(lesson.steps, start=1):
        with in_step(number):
            for screen in reversed(step.screens):
                if shown := screen.get("show").partition("#")[0]:
                    require("pass", shown, all_passes())
                screens.append((number, screen, _known(stage_screen(screen, models))))
            if step.question:
                solve(step, models)
    # What the lesson's own `choices` select goes to every step, also to one with another model.
    used = {name for _, screen, known in screens for name in _named(screen) if _is_in(name, known)}
    shared = set(_named(lesson.screen))
    for number, screen, known in screens:
        for noun, name in _named(screen):
            if not _is_in((noun, name), known) and (noun, name) not in used & shared:
                with in_step(number):
                    require(noun, name, sorted(known[noun]))


def _named(screen: Screen) -> list[Name]:
    if screen.get("other") and screen.get("view") == "compare":
        return []  # they may be the other model's
    kind = screen.get("kind", "node")
    names = [(kind, name) for name in screen.all("select") if kind in ("node", "tensor")]
    names += [("node", screen.get("reveal")), ("node", screen.get("around"))]
    names += [("scope", scope) for scope in screen.all("scope") if scope != _MAIN_GRAPH]
    return [(noun, name) for noun, name in names if name]


def _known(staged: Staged) -> dict[str, set[str]]:
    """In any stage, since a diff shows those between two passes."""
    stages = {staged.run.original, *(step.after for step in staged.run.steps)}
    indexes = [staged.workspace.index(stage) for stage in stages]
    logged = {node for rewrite in staged.run.log for node in rewrite.touched}
    return {
        "node": logged.union(*(index.nodes for index in indexes)),
        "tensor": {name for index in indexes for name in index.tensors},
        "scope": {name for index in indexes for name in index.scopes if name},
    }


def _is_in(name: Name, known: dict[str, set[str]]) -> bool:
    """A tensor that is selected as a node only selects nothing, and older lessons may do so."""
    nouns = ("scope",) if name[0] == "scope" else ("node", "tensor")
    return any(name[1] in known[noun] for noun in nouns)
