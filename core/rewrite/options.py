"""A pass's options are its dataclass fields. This reads them from text and writes them back."""

import dataclasses
import functools
import json
import math
import re
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from ..support.errors import PipelineError, suggestion
from ..support.text import as_typed, listing

T = TypeVar("T")
# An option's value as written: text, or the items of a JSON list.
Written = str | list[Any]
Kind = Literal["flag", "integer", "number", "text", "choice", "list", "sizes"]

_KINDS: dict[object, Kind] = {
    bool: "flag",
    int: "integer",
    float: "number",
    str: "text",
    tuple[str, ...]: "list",
    # Takes every NAME=N that is no other option, as in `set-input-types{batch=1 seq=128}`.
    tuple[tuple[str, int], ...]: "sizes",
}
_FLAGS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


def option(default: T, explanation: str) -> T:
    """Declare an option. Its type is in `_KINDS` or is a Literal, with or without None."""
    return dataclasses.field(default=default, metadata={"help": explanation})


@dataclasses.dataclass(frozen=True)
class Option:
    name: str  # as written in a pipeline: `min-ops`
    kind: Kind
    default: Any
    help: str
    choices: tuple[str, ...] = ()
    field: str = ""  # of the dataclass: `min_ops`, or `from_` where the plain word is taken

    def parse(self, written: Written) -> Any:
        if self.kind == "list":
            items = written if isinstance(written, list) else written.split(",")
            if not all(isinstance(item, str) for item in items):
                raise PipelineError(f"'{self.name}' takes a JSON list of strings.")
            return tuple(item for item in items if item)
        if isinstance(written, list) and self.kind == "text":  # such as `value=[[1,2]]`
            return json.dumps(written, separators=(",", ":"))
        if isinstance(written, list):
            raise PipelineError(f"'{self.name}' takes one value, not a list.")
        if self.kind == "text" or written in self.choices:
            return written
        if self.kind == "flag" and written.lower() in _FLAGS:
            return _FLAGS[written.lower()]
        if self.kind == "integer" and re.fullmatch(r"[0-9]{1,18}", written):
            return int(written)
        if self.kind == "number" and (number := _finite(written)) is not None:
            return number
        wanted = {"flag": "true or false", "integer": "a whole number from 0", "number": "a number"}
        expected = wanted.get(self.kind) or "one of " + ", ".join(self.choices)
        raise PipelineError(f"'{self.name}' takes {expected}, not '{written}'.")

    def write(self, value: Any) -> str:
        if self.kind == "sizes":
            return " ".join(f"{quote(name)}={size}" for name, size in value)
        if self.kind == "list" and any("," in item for item in value):
            return f"{self.name}={json.dumps(value, separators=(',', ':'))}"
        if self.kind == "list":
            value = ",".join(value)
        return f"{self.name}={quote(value if isinstance(value, str) else json.dumps(value))}"


def _finite(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def quote(text: str) -> str:
    is_plain = re.fullmatch(r'[^\s{}="\[][^\s{}="]*', text) and as_typed(text) == text
    return text if is_plain else json.dumps(text)


def options_of(pass_type: type) -> Mapping[str, Option]:
    return _read_options(pass_type)


@functools.cache  # reading type hints is slow, and the page writes its pipeline on every click
def _read_options(pass_type: type) -> Mapping[str, Option]:
    hints = typing.get_type_hints(pass_type)
    options = {}
    for field in dataclasses.fields(pass_type):
        hint = hints[field.name]
        if typing.get_origin(hint) in (types.UnionType, typing.Union):
            hint = typing.get_args(hint)[0]
        choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
        name = field.name.rstrip("_").replace("_", "-")
        kind: Kind = "choice" if choices else _KINDS[hint]
        options[name] = Option(
            name, kind, field.default, field.metadata.get("help", ""), choices, field.name
        )
    return options


def parse_options(pass_type: type, written: Mapping[str, Written]) -> dict[str, Any]:
    """Field values for the options as written."""
    options = options_of(pass_type)
    sizes = next((entry for entry in options.values() if entry.kind == "sizes"), None)
    values: dict[str, Any] = {}
    for name, text in written.items():
        if name in options and options[name] is not sizes:
            values[options[name].field] = options[name].parse(text)
        elif sizes is not None:
            size = Option(name, "integer", None, "").parse(text)
            values[sizes.field] = (*values.get(sizes.field, ()), (name, size))
        else:
            raise PipelineError(
                f"It has no option '{name}'.{suggestion(name, options)} "
                f"Its options are {listing(list(options), most=12)}."
            )
    return values


def write_options(configured: object) -> list[str]:
    """`name=value` for each option that differs from its default."""
    return [
        entry.write(value)
        for entry in options_of(configured.__class__).values()
        if (value := getattr(configured, entry.field)) != entry.default
    ]
