"""A rewrite rule's text: a query, then `=>`, then what replaces the root's output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..support.text import without_invisibles
from .pattern import NodePattern, Query, Wire, literal_array
from .slips import is_unknown, no_such_operator
from .syntax import STRING, Call, Expression, Literal, Place, QueryError, Star, Variable


@dataclass(frozen=True)
class Rule:
    query: Query
    output: int  # which of the root's outputs is replaced
    replacement: Expression


def query_part(text: str) -> str:
    """A rule's text up to its `=>`, and all of any other. Quotes and comments hold no `=>`."""
    signs = re.finditer(rf"{STRING}?|#[^\r\n]*|=>", text)
    return next((text[: sign.start()] for sign in signs if sign[0] == "=>"), text)


def is_blank(text: str) -> bool:
    """Whether it holds only spaces and comments."""
    lines = without_invisibles(text).replace("\r", "\n").split("\n")
    return all(line.strip()[:1] in ("", "#") for line in lines)


def read_rule(text: str) -> Rule | None:
    """None for blank text. Raises QueryError."""
    if is_blank(text):
        return None
    from . import parser  # lark is slow to import

    definition, replacement = parser.read_rule(text)
    query = Query(definition)
    if query.root is None:
        raise QueryError(Place(1, 1), "expected a call to replace before '=>'.")
    for call in query.calls:
        for operator in call.operators:
            if is_unknown(operator) and not operator.quoted:
                raise no_such_operator(operator)
    named = [index for index, wire in enumerate(query.root.outputs) if wire is not None]
    if len(named) > 1:
        problem = "a rule replaces one output of its last statement. Write '_' for the others."
        raise QueryError(query.root.place, problem)
    available = _wires_before(query, query.root)
    for part in _parts(replacement):
        _check_part(part, query, available)
    return Rule(query, named[0] if named else 0, replacement)


def _wires_before(query: Query, root: NodePattern) -> set[Wire]:
    """The tensors that are certain to exist by the time that the root's node runs."""
    wires = set(root.read_wires)
    pending = list(wires)
    while pending:
        for call in query.makers.get(pending.pop(), ()):
            new = {*call.read_wires, *call.made_wires} - wires
            wires |= new
            pending += new
    return wires


def _parts(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Call):
        for argument in expression.arguments:
            yield from _parts(argument)


def _check_part(part: Expression, query: Query, available: set[Wire]) -> None:
    match part:
        case Star():
            raise QueryError(part.place, "a replacement must name each input, and cannot use '*'.")
        case Variable() if part.name not in query.variables:
            raise QueryError(part.place, f"%{part.name} does not appear before '=>'.")
        case Variable() if query.variables[part.name] not in available:
            problem = f"%{part.name} is not computed on the way to the replaced node."
            raise QueryError(part.place, problem)
        case Literal():
            literal_array(part)
        case Call() if len(part.operators) > 1:
            raise QueryError(part.operators[1].place, "a replacement must name one operator.")
        case Call() if is_unknown(part.operators[0]):
            raise no_such_operator(part.operators[0])
