"""Integer expressions over sizes, in one canonical form.

An `Expr` is a polynomial with integer coefficients. Its variables are atoms: symbols, which are
never negative, and the few operations that a polynomial cannot express.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from functools import lru_cache, reduce
from operator import attrgetter

CACHE_SIZE = 1 << 14
_NO_NAMES: frozenset[str] = frozenset()


class Form(Enum):
    INPUT = "input"  # a dynamic axis of an input
    DATA = "data"  # a size that depends on values, such as NonZero's count
    HIDDEN = "hidden"  # a size without a formula, which is shown as its upper bound
    DIV = "//"
    MIN = "min"
    MAX = "max"
    BROADCAST = "broadcast"  # the largest operand, or 0 if one is 0


class Atom:
    """A symbol or an operation. Equal atoms are one object, so they compare by identity.

    A symbol has a `name`, and as its one operand the upper limit that is proven for it, if any.
    """

    __slots__ = (
        "__weakref__",
        "form",
        "magnitude",
        "name",
        "operands",
        "symbols",
        "text",
        "weight",
    )

    def __init__(self, form: Form, name: str, operands: tuple[Expr, ...]) -> None:
        self.form, self.name, self.operands = form, name, operands
        self.weight: int = 1 + sum(operand.weight for operand in operands)
        self.magnitude: int = 0 if name else max(each.magnitude for each in operands)
        self.symbols: frozenset[str] = (
            frozenset([name]) if name else frozenset().union(*(o.symbols for o in operands))
        )
        self.text: str = formula.atom_text(self)

    def __reduce__(self) -> tuple[Callable[..., Atom], tuple[object, ...]]:
        return make_atom, (self.form, self.name, self.operands)


_atoms: weakref.WeakValueDictionary[object, Atom] = weakref.WeakValueDictionary()
_atoms_lock = threading.Lock()


def make_atom(form: Form, name: str, operands: tuple[Expr, ...]) -> Atom:
    with _atoms_lock:
        if (atom := _atoms.get((form, name, operands))) is None:
            atom = _atoms[form, name, operands] = Atom(form, name, operands)
        return atom


Monomial = tuple[Atom, ...]
Term = tuple[Monomial, int]


class Expr:
    """An immutable expression. `==` compares formulas, and works against an `int` too."""

    __slots__ = ("_hash", "_int", "magnitude", "symbols", "terms", "weight")

    def __init__(self, terms: tuple[Term, ...]) -> None:
        """Use `const`, `symbol` and arithmetic instead: the terms must already be canonical."""
        self.terms = terms
        weight, magnitude, names = len(terms), 0, []
        for monomial, coefficient in terms:
            magnitude |= coefficient if coefficient >= 0 else ~coefficient
            for atom in monomial:
                weight += atom.weight
                magnitude |= atom.magnitude
                names.append(atom.symbols)
        self.weight: int = weight
        self.magnitude: int = magnitude  # has as many bits as its largest number, at any depth
        self.symbols: frozenset[str] = names[0] if len(names) == 1 else _NO_NAMES.union(*names)
        self._int = None if names else terms[0][1] if terms else 0
        self._hash = hash(terms if names else self._int)

    def as_int(self) -> int | None:
        return self._int

    def as_atom(self) -> Atom | None:
        """The atom that is the whole expression, if there is one."""
        if len(self.terms) != 1:
            return None
        monomial, coefficient = self.terms[0]
        return monomial[0] if coefficient == 1 and len(monomial) == 1 else None

    def as_symbol(self) -> str | None:
        atom = self.as_atom()
        return (atom.name or None) if atom else None

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms[-1][1] if self.terms and not self.terms[-1][0] else 0

    def atoms(self) -> list[Atom]:
        return list(dict.fromkeys(atom for monomial, _ in self.terms for atom in monomial))

    def evaluate(self, sizes: Mapping[str, int]) -> int:
        """The value at the given sizes. Raises `KeyError` for a symbol that has none."""
        result = 0
        for monomial, value in self.terms:
            for atom in monomial:
                value *= _evaluate_atom(atom, sizes)
            result += value
        return result

    def substitute(self, replacements: Mapping[str, Expr | int]) -> Expr:
        return algebra.substitute(self, replacements)

    def is_nonnegative(self, nonempty: Iterable[str] = ()) -> bool:
        """Whether this is proven for all sizes, given that the `nonempty` symbols are not 0."""
        if self._int is not None:
            return self._int >= 0
        floors = frozenset((name, 1) for name in nonempty) if nonempty else frozenset()
        return ranges.proves_nonnegative(self, floors)

    def at_least(self, other: Expr | int, nonempty: Iterable[str] = ()) -> bool:
        return (self - other).is_nonnegative(nonempty)

    def exact_div(self, divisor: Expr | int) -> Expr | None:
        """The `q` for which `q * divisor` is this very formula, if there is one."""
        return algebra.exact_div(self, as_expr(divisor))

    def __add__(self, other: Expr | int) -> Expr:
        other = as_expr(other)
        if other._int is not None and (self._int is not None or not other._int):
            return self if self._int is None else const(self._int + other._int)
        return _add(self, other)

    def __mul__(self, other: Expr | int) -> Expr:
        other = as_expr(other)
        if other._int is not None and (self._int is not None or other._int == 1):
            return self if self._int is None else const(self._int * other._int)
        return _multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr | int) -> Expr:
        return self + -other

    def __rsub__(self, other: int) -> Expr:
        return -self + other

    def __floordiv__(self, other: Expr | int) -> Expr:
        return algebra.floor_div(self, as_expr(other))

    def __rfloordiv__(self, other: int) -> Expr:
        return const(other) // self

    def __mod__(self, other: Expr | int) -> Expr:
        return self - self // other * other

    def __rmod__(self, other: int) -> Expr:
        return const(other) % self

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Expr):
            return self._hash == other._hash and self.terms == other.terms
        return self._int == other if self._int is not None else False

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Expr], tuple[object, ...]]:
        return Expr, (self.terms,)

    def __repr__(self) -> str:
        return formula.expr_text(self)


@lru_cache(CACHE_SIZE)
def const(value: int) -> Expr:
    return Expr((((), int(value)),) if value else ())


def as_expr(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else const(value)


def from_atom(atom: Atom) -> Expr:
    return Expr((((atom,), 1),))


def symbol(name: str, form: Form = Form.INPUT, limit: Expr | None = None) -> Expr:
    return from_atom(make_atom(form, name, () if limit is None else (limit,)))


def from_terms(terms: Iterable[Term]) -> Expr:
    """The sum of terms in any order, each with its atoms sorted."""
    merged: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        merged[monomial] = merged.get(monomial, 0) + coefficient
    return Expr(tuple(sorted((term for term in merged.items() if term[1]), key=_term_order)))


def product(factors: Iterable[Expr]) -> Expr:
    return reduce(_multiply, factors, ONE)


def total(parts: Iterable[Expr]) -> Expr:
    first, second, *rest = *parts, ZERO, ZERO
    if len(rest) <= 2:  # most sums are of two parts, and those are cached
        return _add(first, second)
    return from_terms(term for part in (first, second, *rest) for term in part.terms)


def _term_order(term: Term) -> tuple[int, list[str]]:
    # Highest degree first. Polynomial division relies on this order surviving multiplication.
    return -len(term[0]), [atom.text for atom in term[0]]


@lru_cache(CACHE_SIZE)
def _add(left: Expr, right: Expr) -> Expr:
    return from_terms(left.terms + right.terms)


@lru_cache(CACHE_SIZE)
def _multiply(left: Expr, right: Expr) -> Expr:
    if len(left.terms) * len(right.terms) > 4096:
        raise OverflowError("the formula grows too long")
    return from_terms(
        (tuple(sorted(first + second, key=attrgetter("text"))), a * b)
        for first, a in left.terms
        for second, b in right.terms
    )


def _evaluate_atom(atom: Atom, sizes: Mapping[str, int]) -> int:
    if atom.name:
        return sizes[atom.name]
    return result_of(atom.form, [operand.evaluate(sizes) for operand in atom.operands])


def result_of(form: Form, values: Sequence[int]) -> int:
    """Of an operation on numbers."""
    if form is Form.DIV:
        return values[0] // values[1]
    if form is Form.MIN or (form is Form.BROADCAST and 0 in values):
        return min(values)
    return max(values)


ZERO, ONE = const(0), const(1)

# These modules build on the classes above, whose methods in turn call them.
from . import algebra, formula, ranges  # noqa: E402
