"""From a TOML file to a lesson. No model is opened here: `rehearsal.py` does that."""

import difflib
import math
import re
import tomllib
import typing
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from ..support.errors import PasslensError, suggestion
from ..support.text import listing
from .lesson import Lesson, LessonStep, Question, QuestionType, Screen
from .quantities import QUANTITIES

_LESSON_KEYS = ("title", "summary", "order", "choices", "step")
_STEP_KEYS = ("look", "try", "choices", "question")
_QUESTION_KEYS = ("ask", "type", "answer", "of", "stage", "hint", "choices")
_KEYS_OF_TYPE = {"number": ("unit", "tolerance"), "choice": ("options", "unit")}
# A question's screen has its step's model and bounds, and nothing that gives the answer away.
_OF_THE_MODEL = ("model", "text", "max_batch", "max_seq", "bound", "hint")
_WHILE_ASKING = {"passes": "none", "view": "graph", "inspector": False}
_STEP_LINE = re.compile(r"^\s*(\[+\s*steps?\s*\]|look\s*=)", re.IGNORECASE | re.MULTILINE)


def bundled_lessons() -> dict[str, Lesson]:
    return {
        file.name.removesuffix(".toml"): parse_lesson(file.read_text(encoding="utf-8"))
        for file in files("passlens.assets").joinpath("lessons").iterdir()
    }


def is_meant_as_lesson(text: str) -> bool:
    """True for a lesson with typos too, and False for a pyproject.toml or a site's settings."""
    try:
        table = _table(text)
    except PasslensError:
        return bool(_STEP_LINE.search(text))
    near = [difflib.get_close_matches(key.lower(), _LESSON_KEYS, 1, 0.8) for key in table]
    keys = {match[0] for match in near if match}
    parts = [part for each in table.values() for part in (each if type(each) is list else [each])]
    return (
        any(isinstance(part, dict) and "look" in part for part in [table, *parts])
        or len(keys & {"title", "step", "choices"}) > 1
        or ("title" in keys and all(near))
    )


def parse_lesson(text: str) -> Lesson:
    table = _table(text)
    refuse_unknown(table, _LESSON_KEYS)
    shared, steps = _changed(Screen({}), table), []
    for number, step in enumerate(_value(table, "step", list, []), start=1):
        with in_step(number):
            steps.append(_parse_step(step, shared))
    if not steps:
        raise PasslensError("A lesson needs at least one [[step]].")
    summary, order = _text(table, "summary", ""), _value(table, "order", int, 0)
    return Lesson(_text(table, "title"), summary, order, shared, tuple(steps))


@contextmanager
def in_step(number: int) -> Iterator[None]:
    try:
        yield
    except PasslensError as error:
        raise PasslensError(f"Step {number}: {error}") from error


def refuse_unknown(table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            near = suggestion(key, known) or f" The keys are {', '.join(sorted(known))}."
            raise PasslensError(f"'{key}' means nothing here.{near}")


def _table(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PasslensError(f"It is not valid TOML: {error}.") from error


def _parse_step(step: Any, shared: Screen) -> LessonStep:
    if not isinstance(step, dict):
        raise PasslensError("Each step is a table that starts with [[step]].")
    refuse_unknown(step, _STEP_KEYS)
    screen, question = _changed(shared, step), None
    if "question" in step:
        question = _parse_question(_value(step, "question", dict), screen)
    return LessonStep(_text(step, "look"), _text(step, "try", ""), screen, question)


def _parse_question(table: Mapping[str, Any], answered: Screen) -> Question:
    refuse_unknown(table, {*_QUESTION_KEYS, "options", "unit", "tolerance"})
    kind = _one_of(table, "type", typing.get_args(QuestionType))
    for key in table.keys() - {*_QUESTION_KEYS, *_KEYS_OF_TYPE.get(kind, ())}:
        raise PasslensError(f"A question of type '{kind}' has no '{key}'.")
    name, subject = _one_of(table, "answer", QUANTITIES), _value(table, "of", str, "")
    quantity = QUANTITIES[name]
    if kind not in quantity.types:
        fitting = " or ".join(f"'{each}'" for each in quantity.types)
        raise PasslensError(f"The answer '{name}' needs the type {fitting}, not '{kind}'.")
    if subject and not quantity.of:
        raise PasslensError(f"The answer '{name}' takes no 'of'.")
    if quantity.needs_subject and not subject:
        raise PasslensError(f"The answer '{name}' needs 'of': {quantity.of}.")
    tolerance = table.get("tolerance", 0)
    if type(tolerance) not in (int, float) or not 0 <= tolerance < math.inf:
        raise PasslensError("'tolerance' must be a number, and not negative.")
    model = {key: value for key, value in answered.choices.items() if key in _OF_THE_MODEL}
    return Question(
        _text(table, "ask"),
        kind,
        name,
        subject,
        _one_of(table, "stage", ("original", "optimised")) if "stage" in table else "",
        _changed(Screen(model | _WHILE_ASKING), table),
        _text(table, "hint", ""),
        _options(table.get("options")) if kind == "choice" else {},
        _value(table, "unit", str, ""),
        tolerance,
    )


def _options(written: Any) -> dict[str, str]:
    """A list of answers, or a table of answers and their labels."""
    if isinstance(written, list) and all(type(each) in (str, int, float) for each in written):
        written = {str(each): str(each) for each in written}
    if not isinstance(written, dict) or len(written) < 2:
        raise PasslensError("A choice needs 'options': a list or a table of two or more.")
    return {answer: _text(written, answer) for answer in written}


def _changed(screen: Screen, table: Mapping[str, Any]) -> Screen:
    choices = _value(table, "choices", dict, {})
    if "text" in choices and "model" in choices:
        raise PasslensError("Give a 'model' or the 'text' of one, not both.")
    for key, value in choices.items():
        if isinstance(value, dict):
            raise PasslensError(f"'{key}' cannot be {value!r}.")
    return screen.changed(choices)


def _one_of(table: Mapping[str, Any], key: str, known: Collection[str]) -> str:
    if key not in table:
        raise PasslensError(f"'{key}' is missing. It is one of {listing(list(known), 50)}.")
    word = str(table[key]).strip().lower()
    if word not in known:
        near = suggestion(word, known) or f" It is one of {listing(list(known), 50)}."
        raise PasslensError(f"'{key}' cannot be {table[key]!r}.{near}")
    return word


def _text(table: Mapping[str, Any], key: str, default: str | None = None) -> str:
    return " ".join(_value(table, key, str, default).split())


def _value(table: Mapping[str, Any], key: str, kind: type, default: Any = None) -> Any:
    value = table.get(key, default)
    if default is None and value in (None, ""):
        raise PasslensError(f"'{key}' is missing.")
    if not isinstance(value, kind):
        words = {str: "text", int: "a whole number", dict: "a table", list: f"written [[{key}]]"}
        raise PasslensError(f"'{key}' must be {words[kind]}.")
    return value
