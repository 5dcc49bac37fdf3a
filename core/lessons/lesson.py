"""What a lesson file holds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ..workspace.examples import DEFAULT_EXAMPLE

QuestionType = Literal["number", "shape", "choice", "node"]

# A lesson's only marks are `what to type` and **what the screen shows**.
MARKS = re.compile(r"`([^`]+)`|\*\*(.+?)\*\*")


@dataclass(frozen=True)
class Screen:
    """The parameters of a link. It has the `text` of a model, or a `model`, or neither."""

    choices: Mapping[str, Any]  # as TOML has them

    @property
    def link(self) -> dict[str, list[str]]:
        return {key: self.all(key) for key in self.choices}

    def all(self, key: str) -> list[str]:
        value = self.choices.get(key, [])
        parts = value if isinstance(value, list) else [value]
        return [str(int(part) if isinstance(part, bool) else part) for part in parts]

    def get(self, key: str, default: str = "") -> str:
        return [default, *self.all(key)][-1]

    @property
    def model(self) -> str | None:
        """None for a typed one."""
        return None if "text" in self.choices else self.get("model", DEFAULT_EXAMPLE)

    @property
    def passes(self) -> str:
        return self.get("passes", "default")

    def changed(self, choices: Mapping[str, Any]) -> "Screen":
        replaced = ("model", "text") if choices.keys() & {"model", "text"} else ()
        kept = {key: value for key, value in self.choices.items() if key not in replaced}
        return Screen(kept | dict(choices))


@dataclass(frozen=True)
class Question:
    """It is asked on a screen of its own. The step's screen then shows the answer."""

    ask: str
    type: QuestionType
    quantity: str  # a key of QUANTITIES, which is computed on the step's screen
    subject: str  # the tensor, node, operator, pass or query that the quantity is of
    stage: str  # "original" or "optimised"; empty for that of the step's screen
    screen: Screen
    hint: str
    options: Mapping[str, str]  # of a choice: each answer, and its label
    unit: str  # of a number that is typed without one
    tolerance: float  # in that unit


@dataclass(frozen=True)
class LessonStep:
    look: str
    experiment: str  # something to try
    screen: Screen
    question: Question | None = None

    @property
    def screens(self) -> tuple[Screen, ...]:
        """In the order in which a student sees them."""
        return (self.question.screen, self.screen) if self.question else (self.screen,)

    @property
    def quotes(self) -> list[str]:
        """What `look` says that the screen shows."""
        return [quote for _, quote in MARKS.findall(self.look) if quote]


@dataclass(frozen=True)
class Lesson:
    title: str
    summary: str
    order: int
    screen: Screen  # from which each step's starts
    steps: tuple[LessonStep, ...]

    def number(self, wanted: int) -> int:
        """The nearest step that exists, counted from 1."""
        return min(max(wanted, 1), len(self.steps))

    def step(self, wanted: int) -> LessonStep:
        return self.steps[self.number(wanted) - 1]
