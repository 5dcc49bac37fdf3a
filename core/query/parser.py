"""Text to syntax tree. Importing this module imports lark, so others import it on first use."""

import functools
import json
import re
from collections.abc import Iterable
from typing import Any

import lark

from ..support.errors import LimitError
from ..support.limits import current_limits
from ..support.text import as_typed
from .syntax import (
    PLAIN_NAME,
    PLAIN_VARIABLE,
    STRING,
    Call,
    Definition,
    Expression,
    Literal,
    Omitted,
    Operator,
    Place,
    QueryError,
    Star,
    Statement,
    Variable,
)

MAX_DEPTH = 64
# A query may be as long as the largest graph's print, with this much room for each node.
_CHARACTERS_PER_NODE = 500
_SIGNS_PER_CALL = 40

_GRAMMAR = rf"""
?query: statement+ -> bare_query
      | "def" [word] [DISTINCT] "{{" statement* "}}" -> definition
rule: query "=>" (variable | call | constant)

statement: (output ("," output)* "=")? (variable | call | star)
?output: variable | omitted
call: operators [attributes] "(" (argument ("," argument)*)? ")"
?argument: variable | call | star | omitted | constant

operators: operator ("|" operator)*
operator: word ("." word)*
attributes: "<" (attribute ("," attribute)*)? ">"
attribute: word "=" setting
?setting: scalar | LSQB (scalar ("," scalar)*)? "]" -> items
?scalar: number | word -> text
?constant: number | LSQB (constant ("," constant)*)? "]" -> items
number: NUMBER | TRUE | FALSE | INF | NAN

variable: VARIABLE
star: STAR
omitted: UNDERSCORE
?word: NAME | STRING

VARIABLE: /%(?:{PLAIN_VARIABLE}|{STRING})/
NAME: /{PLAIN_NAME}/
STRING: /{STRING}/
NUMBER: /[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]inf/
DISTINCT: "distinct"
TRUE: "true"
FALSE: "false"
INF: "inf"
NAN: "nan"
STAR: "*"
UNDERSCORE: "_"
LSQB: "["
%ignore /\s+/
%ignore /#[^\n]*/
"""
_IN_WORDS = {"VARIABLE": "a %variable", "NAME": "a name", "NUMBER": "a number", "$END": "the end"}
_NOT_WORTH_LISTING = {"STRING", "TRUE", "FALSE", "INF", "NAN", "DOT"}
_BRACKETS = re.compile(rf"{STRING}?|#[^\n]*|(?P<opens>[(\[])|(?P<closes>[)\]])")


def read_query(text: str) -> Definition:
    definition: Definition = _parse(text, "query")
    return definition


def read_rule(text: str) -> tuple[Definition, Expression]:
    rule: tuple[Definition, Expression] = _parse(text, "rule")
    return rule


def _parse(text: str, start: str) -> Any:
    text = as_typed(text.replace("\r\n", "\n").replace("\r", "\n"))
    _check_size(text)
    try:
        return _parser(start).parse(text)
    except lark.UnexpectedInput as error:
        raise _explain(error, text, _parser(start)) from None


@functools.cache
def _parser(start: str) -> lark.Lark:
    # With LALR the builder runs as the text is read, so neither time nor stack grows with depth.
    return lark.Lark(_GRAMMAR, parser="lalr", lexer="basic", start=start, transformer=_Builder())


def _check_size(text: str) -> None:
    """Refuse before parsing, which is many times slower than this scan."""
    most = current_limits().max_nodes
    too_long = LimitError(
        f"The query is longer than a graph of {most:,} nodes would be (PASSLENS_MAX_NODES)."
    )
    if len(text) > most * _CHARACTERS_PER_NODE:
        raise too_long
    # One call may also read the outputs of all the others, with a comma and a % for each.
    if sum(map(text.count, ",%*|#")) > _SIGNS_PER_CALL * min(text.count("("), most) + 2 * most:
        raise too_long
    depth = calls = 0
    for found in _BRACKETS.finditer(text):
        depth += (found.lastgroup == "opens") - (found.lastgroup == "closes")
        calls += found.group() == "("
        if depth < 0:
            return  # the parser stops here at the latest, and says why
        if calls > most:
            raise too_long
        if depth > MAX_DEPTH:
            raise QueryError(
                _place_at(text, found.start()),
                f"brackets nest more than {MAX_DEPTH} deep. Name inner calls with variables.",
            )


def _place_at(text: str, offset: int) -> Place:
    return Place(text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


def _explain(error: Any, text: str, parser: lark.Lark) -> QueryError:
    if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
        offset, found = error.token.end_pos or 0, "the end"
    elif isinstance(error, lark.UnexpectedToken):
        offset, found = error.token.start_pos or 0, repr(error.token.value[:20])
    else:
        offset, found = error.pos_in_stream, repr(error.char)
    place = _place_at(text, offset)
    if isinstance(error, lark.UnexpectedCharacters):
        if text.startswith(('"', '%"'), offset):
            return QueryError(place, "expected a closing '\"' on this line.")
        if error.char == "%":
            return QueryError(place, "expected a variable's name after '%'.")
    # The error's own list has signs that could follow only elsewhere, so ask the parser itself.
    stopped: Any = parser.parse_interactive("")
    stopped.parser_state = error.state
    wanted = stopped.accepts()
    is_bare_name = "LPAR" in wanted and text.startswith((")", ",", "="), offset)
    hint = " A variable starts with '%'." if is_bare_name else ""
    return QueryError(place, f"expected {_in_words(wanted, parser)}, found {found}.{hint}")


def _in_words(terminals: Iterable[str], parser: lark.Lark) -> str:
    wanted = set(terminals) - _NOT_WORTH_LISTING
    words = [word for name, word in _IN_WORDS.items() if name in wanted]
    if "VARIABLE" in wanted and "NAME" in wanted:
        words[1] = "an operator"
    signs = sorted(f"'{parser.get_terminal(t).pattern.value}'" for t in wanted - _IN_WORDS.keys())
    *others, last = words + signs
    return f"{', '.join(others)} or {last}" if others else last


def _place(token: lark.Token) -> Place:
    return Place(token.line or 1, token.column or 1)


def _unquoted(token: lark.Token, skip: int = 0) -> str:
    text = token[skip:]
    if not text.startswith('"'):
        return str(text)
    try:
        return str(json.loads(text, strict=False))
    except ValueError:
        problem = 'expected an escape such as \\\\, \\" or \\n after the backslash in these quotes.'
        raise QueryError(_place(token), problem) from None


class _Builder(lark.Transformer[lark.Token, Any]):
    """One method for each rule of the grammar, given that rule's parts."""

    def bare_query(self, statements: list[Statement]) -> Definition:
        return Definition(tuple(statements))

    def definition(self, parts: list[Any]) -> Definition:
        name, distinct, *statements = parts
        return Definition(tuple(statements), _unquoted(name) if name else "", bool(distinct))

    def rule(self, parts: list[Any]) -> tuple[Any, ...]:
        return tuple(parts)

    def statement(self, parts: list[Any]) -> Statement:
        return Statement(tuple(parts[:-1]), parts[-1])

    def call(self, parts: list[Any]) -> Call:
        operators, attributes, *arguments = parts
        return Call(operators[0].place, operators, attributes or {}, tuple(arguments))

    def operators(self, parts: list[Operator]) -> tuple[Operator, ...]:
        return tuple(parts)

    def operator(self, words: list[lark.Token]) -> Operator:
        domain = ".".join(map(_unquoted, words[:-1]))
        domain = "" if domain == "ai.onnx" else domain
        return Operator(_place(words[0]), domain, _unquoted(words[-1]), words[-1].type == "STRING")

    def attributes(self, pairs: list[tuple[lark.Token, Literal]]) -> dict[str, Literal]:
        settings: dict[str, Literal] = {}
        for word, setting in pairs:
            if (name := _unquoted(word)) in settings:
                raise QueryError(_place(word), f"the attribute '{name}' is given twice.")
            settings[name] = Literal(_place(word), setting.value)
        return settings

    def attribute(self, parts: list[Any]) -> tuple[Any, ...]:
        return tuple(parts)

    def items(self, parts: list[Any]) -> Literal:
        return Literal(_place(parts[0]), [item.value for item in parts[1:]])

    def text(self, parts: list[lark.Token]) -> Literal:
        return Literal(_place(parts[0]), _unquoted(parts[0]))

    def number(self, parts: list[lark.Token]) -> Literal:
        (token,) = parts
        if token.type in ("TRUE", "FALSE"):
            return Literal(_place(token), token.type == "TRUE")
        # No integer type holds more than 20 digits.
        is_integer = re.fullmatch(r"[-+]?[0-9]{1,20}", token)
        return Literal(_place(token), int(token) if is_integer else float(token))

    def variable(self, parts: list[lark.Token]) -> Variable:
        return Variable(_place(parts[0]), _unquoted(parts[0], skip=1))

    def star(self, parts: list[lark.Token]) -> Star:
        return Star(_place(parts[0]))

    def omitted(self, parts: list[lark.Token]) -> Omitted:
        return Omitted(_place(parts[0]))
