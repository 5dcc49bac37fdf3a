"""The right answer to a question, as plain data, and whether a student's is that one."""

import math
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from ..support.errors import PasslensError
from ..support.text import format_bytes, format_number, format_shape, listing
from .lesson import LessonStep, Question
from .numbers import BYTE_UNITS, COUNT_UNITS, Units, plain_answer, read_number, unit_key
from .quantities import QUANTITIES, Kind
from .staging import Models, Staged, stage_screen

Judgement = Literal["right", "wrong", "unreadable"]

# The options of a choice that compares the step's screen with the question's.
_TRENDS = ("less", "same", "more")
MOST_ROUNDING = 0.05  # of the answer: the screen's `1.1 KiB` can be that far off
FLOAT_NOISE = 1e-6
# Around and between the sizes of a shape. JavaScript reads these patterns too.
_OPENING = r"(?:shape ?[=:]? ?|torch\.size|(?:b?float|u?int)\d+ ?)?[\[({ ]*"
_AT_MOST, _BETWEEN, _CLOSING = r"(?:≤ ?|<= ?)?", r"(?: ?(?:[x×✕*·,;]|by) ?| )", r"[\])}, .]*"


@dataclass(frozen=True)
class Answer:
    """It has a `number`, or a shape's `pattern`, or the `names` of options or nodes."""

    shown: str  # in words, for whoever has found it or given up
    number: float | None = None
    tolerance: float = 0
    may_round: bool = False
    units: Units = field(default_factory=dict)
    unit: str = ""  # of a number that is typed without one
    pattern: str = ""  # a regular expression for the whole of `plain_answer(guess)`
    names: tuple[str, ...] = ()  # any of which is right

    def judge(self, guess: str) -> Judgement:
        """`guess` is what was typed, the key of an option, or the id of a node."""
        if self.number is not None:
            readings = read_number(guess, self.units, self.unit)
            slack = self.tolerance + FLOAT_NOISE * abs(self.number) * self.may_round
            most = MOST_ROUNDING * abs(self.number) * self.may_round
            is_right = any(
                abs(value - self.number) <= slack + min(rounding, most)
                for value, rounding in readings
            )
            return "right" if is_right else "wrong" if readings else "unreadable"
        if self.pattern:
            return "right" if re.fullmatch(self.pattern, plain_answer(guess)) else "wrong"
        return "right" if guess in self.names else "wrong"


def solve(step: LessonStep, models: Models) -> Answer:
    """Of a step that has a question. Raises PasslensError if nobody could answer that."""
    question = step.question
    assert question is not None
    if own := step.screen.choices.keys() & {"inputs", "calibration", "weights"}:
        raise PasslensError(f"A step with a question cannot have '{min(own)}'.")
    staged = stage_screen(step.screen, models)
    value = _computed(question, staged.at(question.stage) if question.stage else staged)
    kind = QUANTITIES[question.quantity].kind
    if question.type == "node":
        return _node_answer(question, value, stage_screen(question.screen, models))
    if question.type != "choice":
        return _typed_answer(question, kind, value)
    if kind not in ("shape", "word") and set(question.options).issubset(_TRENDS):
        before = _computed(question, stage_screen(question.screen, models))
        kind, value = "word", _TRENDS[1 + (value > before) - (value < before)]
    typed = _typed_answer(question, kind, value)
    right = [option for option in question.options if typed.judge(option) == "right"]
    if len(right) != 1:
        found = f"{len(right)} of the options are" if right else "None of the options is"
        raise PasslensError(f"{found} right. Passlens computes {typed.shown}.")
    return Answer(question.options[right[0]], names=(right[0],))


def _computed(question: Question, staged: Staged) -> Any:
    value = QUANTITIES[question.quantity].compute(staged, question.subject)
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        raise PasslensError(f"Passlens finds no '{question.quantity}' on this step's screen.")
    return value


def _node_answer(question: Question, nodes: list[str], asked: Staged) -> Answer:
    is_diff = question.screen.get("view") == "diff"
    drawn = [asked.at("original"), asked.at("optimised")] if is_diff else [asked]
    # A Constant is a row of its reader's card, and cannot be clicked.
    names = tuple(
        name
        for name in dict.fromkeys(nodes)
        if any(getattr(each.index.node_showing("node", name), "name", "") == name for each in drawn)
    )
    if not names:
        found = f"finds {listing(nodes)}, not on the question's screen" if nodes else "finds none"
        raise PasslensError(f"There is no node to click: '{question.quantity}' {found}.")
    return Answer(listing(names), names=names)


def _typed_answer(question: Question, kind: Kind, value: Any) -> Answer:
    if kind == "word":
        return Answer(value, pattern=_literal(value))
    if kind == "shape":
        sizes = _BETWEEN.join(_AT_MOST + _size_pattern(size) for size in value)
        return Answer(format_shape(value), pattern=_OPENING + (sizes or "(?:scalar)?") + _CLOSING)
    number = len(set(value)) if kind == "nodes" else value
    units = BYTE_UNITS if kind == "bytes" else COUNT_UNITS
    factors = units.get(unit_key(question.unit))
    if kind == "bytes" and question.unit and not factors:
        raise PasslensError(f"'{question.unit}' is no unit of bytes, such as KiB or MiB.")
    shown = f"{number:,}" if isinstance(number, int) else format_number(number)
    if kind == "bytes":
        shown = format_bytes(number) + f" ({shown} bytes)" * (number >= 1024)
    elif question.unit and not factors:
        shown += f" {question.unit}"
    tolerance = question.tolerance * (factors[0] if factors else 1)
    return Answer(shown, number, tolerance, kind in ("bytes", "figure"), units, question.unit)


def _size_pattern(size: str) -> str:
    return f"{int(size):,}".replace(",", ",?") if size.isdecimal() else _literal(size)


def _literal(text: str) -> str:
    return re.escape(plain_answer(text)).replace("\\ ", " ")
