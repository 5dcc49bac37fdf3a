"""What inference learns besides the shapes: symbols, constraints, problems and caveats."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from ...model.axes import NamedAxis
from ...symbolic.expr import Expr, Form

T = TypeVar("T")


@dataclass(frozen=True)
class Symbol:
    """A name in a formula: an input's dynamic axis, or a size that a node settles at run time."""

    name: str
    form: Form = Form.INPUT
    axes: tuple[tuple[str, int], ...] = ()  # the inputs that have it, and on which axis
    named: bool = True  # False for an axis that the file leaves empty or calls `?`, `None`...
    node: str | None = None  # the id of the node that settles it
    limit: Expr | None = None  # a proven upper bound
    assumed_limit: int | None = None  # one that a node's specification sets, and no runtime holds

    @property
    def is_input(self) -> bool:
        return self.form is Form.INPUT

    @property
    def is_data_dependent(self) -> bool:
        return self.form is Form.DATA


Relation = Literal["equal", "at_least", "at_most", "multiple_of"]
_SIGNS = {"equal": "=", "at_least": "≥", "at_most": "≤", "multiple_of": "is a multiple of"}


@dataclass(frozen=True)
class Constraint:
    """What a node demands of the input sizes: `left` is equal to (at least, ...) `right`."""

    kind: Relation
    left: Expr
    right: Expr
    node: str = field(compare=False)
    or_one: bool = False  # from broadcasting, which also accepts a 1 on either side
    branch: str | None = None  # `NODE_ID/ATTRIBUTE`, if demanded only when that subgraph runs
    advised: bool = False  # the safe way to suit the node, which may accept other sizes too

    @property
    def symbols(self) -> frozenset[str]:
        return self.left.symbols | self.right.symbols

    @property
    def is_firm(self) -> bool:
        """Whether every valid input meets it to the letter."""
        return not (self.or_one or self.branch or self.advised)

    def holds(self, sizes: Mapping[str, int]) -> bool:
        try:
            left, right = self.left.evaluate(sizes), self.right.evaluate(sizes)
        except ZeroDivisionError:
            return False
        if self.kind == "equal":
            return left == right or (self.or_one and 1 in (left, right))
        if self.kind == "multiple_of":
            return left % right == 0 if right else left == 0
        return left >= right if self.kind == "at_least" else left <= right

    def __str__(self) -> str:
        notes = [
            " (or one of them is 1)" * self.or_one,
            " (advised)" * self.advised,
            f" in {self.branch}" * bool(self.branch),
        ]
        return f"{self.left} {_SIGNS[self.kind]} {self.right}{''.join(notes)}"


@dataclass(frozen=True)
class Problem:
    """A shape error, a stale declaration, a hint or bound in conflict, or a bound out of reach."""

    kind: Literal["error", "stale", "conflict", "bound"]
    node: str | None  # None when it concerns an input or a weight
    message: str
    shapes: tuple[str, ...] = ()  # the shapes that disagree

    def __str__(self) -> str:
        return f"{self.node}: {self.message}" if self.node else self.message


class Caveats(NamedTuple):
    """What a value's facts rest on. They pass from a node's inputs to its outputs."""

    nonempty: frozenset[str] = frozenset()  # input symbols that are taken to be at least 1
    assumed: bool = False  # rests on a hint, or on a declaration after an unknown operator
    lost_at: str | None = None  # the node at which the rank became unknown
    sources: frozenset[NamedAxis] = frozenset()  # the input axes with shared names that they use

    def merge(self, other: Caveats) -> Caveats:
        if other is NO_CAVEATS:
            return self
        if self is NO_CAVEATS or self is other or self == other:
            return other
        return Caveats(
            _union(self.nonempty, other.nonempty),
            self.assumed or other.assumed,
            self.lost_at or other.lost_at,
            _union(self.sources, other.sources),
        )


NO_CAVEATS = Caveats()


def _union(first: frozenset[T], second: frozenset[T]) -> frozenset[T]:
    """One of the two where it holds the other, so that a graph's values share their sets."""
    if first is second or second <= first:
        return first
    return second if first <= second else first | second


class Least(NamedTuple):
    """A lower bound that earlier nodes have shown."""

    value: int
    caveats: Caveats


class Bags(NamedTuple):
    """A node that sums a run of table rows for each item in the batch."""

    node: str
    number: Expr | None


@dataclass
class Findings:
    symbols: dict[str, Symbol] = field(default_factory=dict)  # a limit uses earlier ones only
    constraints: dict[Constraint, None] = field(default_factory=dict)
    problems: dict[Problem, None] = field(default_factory=dict)
    ranks: dict[str, int] = field(default_factory=dict)  # of inputs that declare none
    bags: dict[str, Bags] = field(default_factory=dict)  # by the symbol that counts the indices
    without_rule: set[str] = field(default_factory=set)  # the ids of such nodes
    is_trial: bool = False  # of a visit to a loop's body that is thrown away
    concatenated: set[str] = field(default_factory=set)  # input symbols on a Concat's axis
