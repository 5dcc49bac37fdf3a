"""The syntax tree of a query or a rule. Each part knows where it was written."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..support.errors import PasslensError

# What may be written without quotes.
PLAIN_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
PLAIN_VARIABLE = r"[\w.]+"
STRING = r'"(?:[^"\\\n]|\\.)*+"'
KEYWORDS = frozenset({"_", "def", "distinct", "true", "false", "inf", "nan"})


class Place(NamedTuple):
    line: int
    column: int  # both count from 1


class QueryError(PasslensError):
    """The text of a query or a rule is malformed."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(place, problem)
        self.line, self.column = place
        self.problem = problem

    def __str__(self) -> str:
        return f"At line {self.line}, column {self.column}: {self.problem}"


@dataclass(frozen=True, slots=True)
class Variable:
    place: Place
    name: str


@dataclass(frozen=True, slots=True)
class Star:
    place: Place


@dataclass(frozen=True, slots=True)
class Omitted:
    place: Place


@dataclass(frozen=True, slots=True)
class Literal:
    place: Place
    value: Any  # a number, a string, or a list of values


@dataclass(frozen=True, slots=True)
class Operator:
    place: Place
    domain: str
    op_type: str
    quoted: bool  # and so meant as written, even if ONNX has no such operator

    def __str__(self) -> str:
        return f"{self.domain}.{self.op_type}" if self.domain else self.op_type


@dataclass(frozen=True, slots=True)
class Call:
    place: Place
    operators: tuple[Operator, ...]
    attributes: dict[str, Literal]
    arguments: tuple["Expression", ...]


Expression = Variable | Star | Omitted | Literal | Call


@dataclass(frozen=True, slots=True)
class Statement:
    outputs: tuple[Variable | Omitted, ...]
    expression: Variable | Star | Call


@dataclass(frozen=True, slots=True)
class Definition:
    statements: tuple[Statement, ...]
    name: str = ""
    distinct: bool = False
