"""Lessons: TOML files whose steps each set the choices, and say what to look at and to try."""

import tomllib
import typing
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from passlens.core.model import load_text
from passlens.core.rewrite import Pipeline, all_passes
from passlens.core.support.errors import PasslensError, suggestion
from passlens.core.support.text import listing
from passlens.core.workspace.examples import DEFAULT_EXAMPLE

from ..views import VIEWS
from .choices import TYPED, Choices

_LESSON_KEYS = ("title", "summary", "order", "choices", "step")
_STEP_KEYS = ("look", "try", "choices")


@dataclass(frozen=True)
class LessonStep:
    look: str
    experiment: str  # something to try
    choices: Choices


@dataclass(frozen=True)
class Lesson:
    title: str
    summary: str
    order: int
    steps: tuple[LessonStep, ...]

    def number(self, wanted: int) -> int:
        """The nearest step that exists, counted from 1."""
        return min(max(wanted, 1), len(self.steps))

    def step(self, wanted: int) -> LessonStep:
        return self.steps[self.number(wanted) - 1]


def parse_lesson(name: str, text: str, models: Collection[str]) -> Lesson:
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PasslensError(f"It is not valid TOML: {error}.") from error
    _refuse_unknown(table, _LESSON_KEYS)
    shared, steps = _value(table, "choices", dict, {}), []
    for number, step in enumerate(_value(table, "step", list, []), start=1):
        start = Choices(model=DEFAULT_EXAMPLE, lesson=name, step=number)
        try:
            steps.append(_parse_step(step, start, shared, models))
        except PasslensError as error:
            raise PasslensError(f"Step {number}: {error}") from error
    if not steps:
        raise PasslensError("A lesson needs at least one [[step]].")
    summary, order = _value(table, "summary", str, ""), _value(table, "order", int, 0)
    return Lesson(_value(table, "title", str), summary, order, tuple(steps))


def _parse_step(
    step: Any, start: Choices, shared: Mapping[str, Any], models: Collection[str]
) -> LessonStep:
    if not isinstance(step, dict):
        raise PasslensError("Each step is a table that starts with [[step]].")
    _refuse_unknown(step, _STEP_KEYS)
    choices = _with_table(_with_table(start, shared), _value(step, "choices", dict, {}))
    if choices.model == TYPED:
        load_text(choices.text)
    elif choices.model not in models:
        near = suggestion(choices.model, models) or f" There are {listing(list(models), 20)}."
        raise PasslensError(f"There is no model '{choices.model}'.{near}")
    if choices.view not in VIEWS:
        raise PasslensError(f"There is no view '{choices.view}'. There are {', '.join(VIEWS)}.")
    Pipeline.parse(choices.passes)
    if choices.show and (shown := choices.show.partition("#")[0]) not in all_passes():
        raise PasslensError(f"There is no pass '{shown}' to show.{suggestion(shown, all_passes())}")
    return LessonStep(_value(step, "look", str), _value(step, "try", str, ""), choices)


def _with_table(choices: Choices, table: Mapping[str, Any]) -> Choices:
    """The table's keys and values are those of a link."""
    types = typing.get_type_hints(Choices)
    _refuse_unknown(table, types.keys() - {"lesson", "step"})
    if "text" in table and "model" in table:
        raise PasslensError("Give a 'model' or the 'text' of one, not both.")
    for key, value in table.items():
        if isinstance(value, dict) or (isinstance(value, list) and types[key] != tuple[str, ...]):
            raise PasslensError(f"'{key}' cannot be {value!r}.")
    if "text" in table or "model" in table:
        choices = replace(choices, model=TYPED, text="")
    parameters = {
        key: [str(int(part) if isinstance(part, bool) else part) for part in parts]
        for key, value in table.items()
        for parts in [value if isinstance(value, list) else [value]]
    }
    choices, unread = choices.with_url(parameters)
    if unread:
        raise PasslensError(f"'{unread[0]}' cannot be {table[unread[0]]!r}.")
    return choices


def _refuse_unknown(table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            near = suggestion(key, known) or f" The keys are {', '.join(sorted(known))}."
            raise PasslensError(f"'{key}' means nothing here.{near}")


def _value(table: Mapping[str, Any], key: str, kind: type, default: Any = None) -> Any:
    value = table.get(key, default)
    if default is None and value in (None, ""):
        raise PasslensError(f"'{key}' is missing.")
    if not isinstance(value, kind):
        words = {str: "text", int: "a whole number", dict: "a table", list: f"written [[{key}]]"}
        raise PasslensError(f"'{key}' must be {words[kind]}.")
    return value
