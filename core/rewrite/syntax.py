"""The syntax of a pipeline string: `name,name{option=value option="a JSON string"}`."""

import json
import re
from typing import NoReturn

from ..support.errors import PipelineError
from ..support.text import as_typed
from .options import Written

_NAME = re.compile(r"[^\s{},=\"]+")
_KEY = re.compile(r"[^\s{}=\"]+")
_VALUE = re.compile(r"[^\s{}]*")
_SPACE = re.compile(r"\s*")


def split_pipeline(text: str) -> list[tuple[str, dict[str, Written]]]:
    """Each entry's name, with its options as written."""
    reader = _Reader(as_typed(text))
    entries: list[tuple[str, dict[str, Written]]] = []
    while not reader.at_end():
        if entries and not reader.take(","):
            reader.fail("a comma")
        entries.append((reader.word(_NAME, "a pass name").lower(), reader.options()))
    return entries


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def at_end(self) -> bool:
        self._match(_SPACE)
        return self._at == len(self._text)

    def take(self, sign: str) -> bool:
        found = not self.at_end() and self._text[self._at] == sign
        self._at += found
        return found

    def word(self, pattern: re.Pattern[str], expected: str) -> str:
        self._match(_SPACE)
        return self._match(pattern) or self.fail(expected)

    def options(self) -> dict[str, Written]:
        options: dict[str, Written] = {}
        if not self.take("{"):
            return options
        while not self.take("}"):
            name = str(self._json()) if self._next_is('"') else self.word(_KEY, "an option or '}'")
            if name in options:
                raise PipelineError(f"The pipeline gives the option '{name}' twice.")
            if not self.take("="):
                options[name] = "true"
            else:
                options[name] = self._json() if self._next_is('"', "[") else self._match(_VALUE)
        return options

    def fail(self, expected: str) -> NoReturn:
        rest = self._text[self._at : self._at + 20]
        found = f"'{rest}'" if rest else "the end"
        raise PipelineError(
            f"In the pipeline, at character {self._at + 1}: expected {expected}, found {found}."
        )

    def _next_is(self, *signs: str) -> bool:
        return self._text.startswith(signs, self._at)

    def _match(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self._text, self._at)
        self._at = match.end() if match else self._at
        return match.group() if match else ""

    def _json(self) -> Written:
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(self._text, self._at)
        except (ValueError, RecursionError):
            self.fail("a JSON string or list")
        self._at = end
        written: Written = value
        return written
