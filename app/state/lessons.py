"""A lesson's screens as choices. Where a student is in it is in the choices too."""

import typing
from dataclasses import replace

from passlens.core.lessons.lesson import Lesson, Question, Screen
from passlens.core.lessons.parsing import in_step, refuse_unknown
from passlens.core.lessons.staging import require
from passlens.core.support.errors import PasslensError

from ..views import VIEWS
from .choices import TYPED, Choices

_STUDENTS_OWN = {"lesson", "step", "answered", "guess", "projector"}


def open_question(lesson: Lesson, place: Choices) -> Question | None:
    """That of the step that `place` is at, until it is answered."""
    number = lesson.number(place.step)
    return None if str(number) in place.answered else lesson.step(number).question


def at_step(lesson: Lesson, place: Choices) -> Choices:
    """The screen as the lesson sets it up at `place`: the question's, and then the step's."""
    screen = (open_question(lesson, place) or lesson.step(place.step)).screen
    choices, _ = Choices(model=screen.model or TYPED).with_url(screen.link)
    return replace(
        choices, lesson=place.lesson, step=lesson.number(place.step), answered=place.answered
    )


def check_choices(lesson: Lesson) -> None:
    """Their keys and values must be those of a link."""
    for number, step in enumerate(lesson.steps, start=1):
        with in_step(number):
            for screen in step.screens:
                _check(screen)


def _check(screen: Screen) -> None:
    types = typing.get_type_hints(Choices)
    refuse_unknown(screen.choices, types.keys() - _STUDENTS_OWN)
    lists = [key for key, value in screen.choices.items() if isinstance(value, list)]
    unread = [key for key in lists if types[key] != tuple[str, ...]]
    for key in unread or Choices().with_url(screen.link)[1]:
        raise PasslensError(f"'{key}' cannot be {screen.choices[key]!r}.")
    require("view", screen.get("view", Choices.view), VIEWS)
