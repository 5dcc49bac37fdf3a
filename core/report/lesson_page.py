"""A lesson as one HTML page. assets/web/page/lesson.js leads a student through it."""

import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, Literal

from ..check import Checker
from ..drawing.view import ViewOptions, build_view
from ..facts import panel
from ..lessons import numbers
from ..lessons.answers import FLOAT_NOISE, MOST_ROUNDING, Answer, solve
from ..lessons.lesson import MARKS, Lesson, LessonStep, Screen
from ..lessons.parsing import in_step
from ..lessons.staging import Models, Staged, stage_screen
from ..model.given import title_of
from ..model.scopes import MAIN
from ..query import find_matches, parse_query
from ..query.rules import is_blank, query_part
from ..support.text import plural
from .atlas import Atlas
from .contents import CheckedRun, figure
from .document import document
from .exhibits import Exhibit, PageView, run_exhibit
from .markup import Html, folded, tag
from .shapes_view import with_shapes

# How a "try" names the app's controls that a page lacks.
_APP_CONTROLS = re.compile(
    r"\b(Pipeline|Options|Display|Edit the text|Max (batch|sequence)|Run|Time|Apply|Download"
    r"|Focus here|Only this rewrite|[A-Z][a-z]+ view"
    r"|(?i:(un)?tick|toggle|switch|sidebar|query|rule))\b"
)
_OWN_FILES = {"inputs", "calibration", "weights", "other"}
_WHOLE_VIEWS = ("graph", "diff")  # of the app's, those that a page has


def lesson_page(lesson: Lesson, models: Models) -> str:
    screens = _Screens(models)
    steps, parts = [], [tag("h1", lesson.title), tag("p", *_marked_up(lesson.summary))]
    for number, step in enumerate(lesson.steps, start=1):
        with in_step(number):
            answer = solve(step, models) if step.question else None
            steps.append(_step(step, answer, screens))
            parts += [tag("h2", f"Step {number}"), *_as_text(step, answer, screens)]
    rules = {"mostRounding": MOST_ROUNDING, "floatNoise": FLOAT_NOISE, **numbers.for_scripts()}
    contents = {"title": lesson.title, "steps": steps, "numberRules": rules}
    return document(f"{lesson.title}: a Passlens lesson", parts, screens.atlas, lesson=contents)


def needs_the_app(step: LessonStep) -> bool:
    """Whether its "try" does: on a view that only the app has, or with one of its controls."""
    view, chart = step.screen.get("view", "diff"), step.screen.get("chart")
    is_apps_view = view not in _WHOLE_VIEWS and (view, chart) != ("shapes", "arena")
    return is_apps_view or bool(_APP_CONTROLS.search(step.experiment))


def _step(step: LessonStep, answer: Answer | None, screens: "_Screens") -> dict[str, Any]:
    data = {
        "look": _marked(step.look),
        "quotes": step.quotes,
        "experiment": _marked(step.experiment),
        "needsTheApp": needs_the_app(step),
        "screen": screens.add(step.screen),
    }
    if (question := step.question) is not None and answer is not None:
        data["question"] = {
            "ask": _marked(question.ask),
            "type": question.type,
            "hint": _marked(question.hint),
            "options": list(question.options.items()),
            "answer": asdict(answer) | {"units": list(answer.units.items())},
            "screen": screens.add(question.screen),
        }
    return data


def _marked(text: str) -> list[tuple[str, str]]:
    """Each stretch of it, with the element that it stands in, if any."""
    parts = MARKS.split(text)
    return [(("", "code", "b")[n % 3], part) for n, part in enumerate(parts) if part]


def _marked_up(text: str) -> list[str]:
    return [tag(name, part) if name else part for name, part in _marked(text)]


def _as_text(step: LessonStep, answer: Answer | None, screens: "_Screens") -> Iterator[Html]:
    shown = [tag("p", *_marked_up(step.look)), screens.picture(step.screen)]
    if step.experiment:
        where = " (in the app)" * needs_the_app(step)
        shown.append(tag("p", tag("b", f"Try{where}: "), *_marked_up(step.experiment)))
    if step.question is None or answer is None:
        yield from shown
        return
    yield tag("p", tag("b", "Predict: "), *_marked_up(step.question.ask))
    yield tag("ul", *(tag("li", label) for label in step.question.options.values()))
    yield screens.picture(step.question.screen)
    if step.question.hint:
        yield folded("A hint", tag("p", *_marked_up(step.question.hint)))
    yield folded("The answer", tag("p", tag("b", answer.shown)), *shown)


class _Screens:
    """Those with the same model, passes and bounds share an exhibit."""

    def __init__(self, models: Models) -> None:
        self.atlas, self._models = Atlas(), models
        self._staged: dict[str, Staged] = {}
        self._exhibits: dict[tuple[str, ViewOptions], Exhibit] = {}

    def add(self, screen: Screen) -> dict[str, Any]:
        """An exhibit's piece, what is chosen in it, and what it lacks of the app's screen."""
        exhibit, view = self._exhibit(screen), screen.get("view", "diff")
        graph = f"graph:{screen.get('stage', 'optimised')}"
        chosen: dict[str, Any] = {
            "view": f"diff:{screen.get('show')}" if view == "diff" else graph,
            "number": screen.get("match" if view == "query" else "rewrite"),
            "kind": screen.get("kind", "node"),
            "names": screen.all("select") or screen.all("around"),
            "reveal": screen.get("reveal") or screen.get("around"),
            "scope": _scope(screen),
            "opened": screen.all("opened"),
            "closed": screen.all("closed"),
            "inspector": screen.get("inspector") != "0",  # it would give a question's answer away
        }
        lacks = []
        if view == "query" and not is_blank(query := query_part(screen.get("query"))):
            views = {each["id"]: each for each in exhibit["views"]}
            found = self._matches(screen, query, views.get(graph, exhibit["views"][0]))
            exhibit, chosen["view"] = exhibit | {"views": [found, *views.values()]}, found["id"]
        elif view == "shapes":
            exhibit = exhibit | {"views": [self._shapes(screen, each) for each in exhibit["views"]]}
            if screen.get("chart") != "arena":
                lacks.append("The Shapes view's table and charts need the app.")
        elif view not in _WHOLE_VIEWS:
            lacks.append(f"The {view.capitalize()} view needs the app. This is its graph.")
        if screen.choices.keys() & _OWN_FILES:
            lacks.append("The step's own files need the app, and are left out here.")
        return {"exhibit": self.atlas.pieces.add(exhibit), "chosen": chosen, "lacks": lacks}

    def picture(self, screen: Screen) -> Html:
        staged = self._stage(screen)[1]
        workspace, run = staged.workspace, staged.run
        sides = [workspace.side(staged.stage, staged.bounds)]
        if screen.get("view", "diff") == "diff" and run.log:
            sides = workspace.diff_sides(run.original, run.final, run.log, staged.bounds)
        scope = _scope(screen) or MAIN
        options = ViewOptions(scope, changes_only=True, merged=True, sizes=_sizes(screen))
        return figure(workspace, build_view(sides, options))

    def _stage(self, screen: Screen) -> tuple[str, Staged]:
        deciding = "model", "text", "passes", "max_batch", "max_seq", "bound", "hint"
        key = repr([screen.all(name) for name in deciding])
        if key not in self._staged:
            self._staged[key] = stage_screen(screen, self._models)
        return key, self._staged[key].at(screen.get("stage"))

    def _exhibit(self, screen: Screen) -> Exhibit:
        (key, staged), options = self._stage(screen), ViewOptions(sizes=_sizes(screen))
        if (key, options) not in self._exhibits:
            workspace, run = staged.workspace, staged.run
            checker = Checker(run.original, cache=workspace.cache)
            checked = CheckedRun.of(workspace, run, staged.bounds, checker)
            name = screen.model or title_of(run.original.model)
            self._exhibits[key, options] = run_exhibit(self.atlas, name, checked, options)
        return self._exhibits[key, options]

    def _shapes(self, screen: Screen, view: PageView) -> PageView:
        kind, _, stage = view["id"].partition(":")
        staged = replace(self._stage(screen)[1], screen=screen).at(stage)
        return with_shapes(view, staged, self.atlas.pieces) if kind == "graph" else view

    def _matches(self, screen: Screen, query: str, graph: dict[str, Any]) -> dict[str, Any]:
        """The graph's view, with a stop at each match."""
        add, model = self.atlas.pieces.add, self._stage(screen)[1].stage.model
        stops = [
            add({"sentence": ", ".join(m.nodes), "spotlight": m.nodes, "drawing": graph["drawing"]})
            for m in find_matches(model, parse_query(query))
        ]
        about = add([panel.title(plural(len(stops), "match")), panel.code(query)])
        words = {"label": "Query", "noun": "Match", "sentence": "Nothing matches."}
        return graph | words | {"id": "query", "about": about, "stops": stops}


def _scope(screen: Screen) -> str | None:
    """None follows the rewrite that is shown."""
    return MAIN if screen.get("scope") == "/" else screen.get("scope") or None


def _sizes(screen: Screen) -> Literal["formulas", "bounds"]:
    return "bounds" if screen.get("sizes") == "bounds" else "formulas"
