"""The least and greatest values of an expression while its symbols range over intervals.

Every answer errs outwards. Plain interval arithmetic is tried first. It forgets that two terms
share a symbol, so where it is not enough, atoms are replaced one by one with what bounds them.
"""

import bisect
import heapq
import math
from collections.abc import Mapping
from functools import lru_cache

from .expr import CACHE_SIZE, Atom, Expr, Form, from_atom, from_terms, product, total
from .samples import is_seen_negative

# An int, or an infinity. No other float occurs.
Number = int | float
Interval = tuple[Number, Number]

_ANY_SIZE = (0, math.inf)
_FAR = 2**40
_MOST_REPLACEMENTS = 48
_MOST_SPLITS = 1500


@lru_cache(CACHE_SIZE)
def proves_nonnegative(expr: Expr, floors: frozenset[tuple[str, int]]) -> bool:
    """`floors` holds the least value of those symbols that are known to be above 0."""
    if is_seen_negative(expr, floors):  # far cheaper than a proof that fails
        return False
    return Ranges({name: (low, math.inf) for name, low in floors}).least(expr, enough=0) >= 0


def rises(expr: Expr) -> bool:
    """Whether the expression never falls as a symbol grows."""
    for monomial, coefficient in expr.terms:
        if monomial and coefficient < 0:
            return False
        for atom in monomial:
            if atom.name:
                continue
            if len(monomial) > 1 and not all(part.is_nonnegative() for part in atom.operands):
                return False
            if atom.form is Form.BROADCAST or (atom.form is Form.DIV and atom.operands[1].symbols):
                return False
            if not all(map(rises, atom.operands)):
                return False
    return True


@lru_cache(CACHE_SIZE)
def threshold(expr: Expr) -> int | None:
    """For a rising expression of one symbol, the first size at which it is not negative."""
    if len(expr.symbols) != 1 or not rises(expr):
        return None
    (name,) = expr.symbols
    first = bisect.bisect_left(range(_FAR), 0, key=lambda size: expr.evaluate({name: size}))
    return first if first < _FAR else None


class Ranges:
    """An interval for each symbol. One that is not listed is any size up to its proven limit."""

    def __init__(self, intervals: Mapping[str, Interval]) -> None:
        self._intervals = intervals
        self._atoms: dict[Atom, Interval] = {}
        self._replacements_left = 0

    def interval(self, expr: Expr) -> Interval:
        low: Number = 0
        high: Number = 0
        for monomial, coefficient in expr.terms:
            term: Interval = (coefficient, coefficient)
            for atom in monomial:
                if atom not in self._atoms:
                    self._atoms[atom] = self._atom_interval(atom)
                corners = [_times(a, b) for a in term for b in self._atoms[atom]]
                term = min(corners), max(corners)
            low, high = _plus(low, term[0]), _plus(high, term[1])
        return low, high

    def _atom_interval(self, atom: Atom) -> Interval:
        parts = [self.interval(operand) for operand in atom.operands]
        lows, highs = [low for low, _ in parts], [high for _, high in parts]
        if atom.name:
            low, high = self._intervals.get(atom.name, _ANY_SIZE)
            return low, max(low, min([high, *highs]))
        if atom.form is Form.DIV:
            return _quotient_interval(*parts)
        if atom.form is Form.MIN:
            return min(lows), min(highs)
        may_be_empty = atom.form is Form.BROADCAST and min(lows) < 1
        return (0, max(0, *highs)) if may_be_empty else (max(lows), max(highs))

    def least(self, expr: Expr, enough: Number = math.inf) -> Number:
        """A lower bound. The search for a better one stops on reaching `enough`."""
        self._replacements_left = _MOST_REPLACEMENTS
        return self._least(expr, enough)

    def _least(self, expr: Expr, enough: Number) -> Number:
        low, high = self.interval(expr)
        if low >= enough or low == high or self._replacements_left <= 0:
            return low
        self._replacements_left -= 1
        splits = [split for atom in expr.atoms() if (split := self._split(expr, atom))]
        if not splits:
            return max(low, self._least_polynomial(expr))
        # A case distinction loses nothing, so it goes first. Then the outermost atom does.
        _, _, scale, every, cases = max(splits, key=lambda split: split[:2])
        bounds = [self._least(case, _times(enough, scale)) for case in cases]
        bound = min(bounds) if every else max(bounds)
        return max(low, bound if isinstance(bound, float) else -(-bound // scale))

    def _split(self, expr: Expr, atom: Atom) -> tuple[bool, int, int, bool, list[Expr]] | None:
        """Expressions without the atom, of which every one (or some one) bounds `scale*expr`."""
        if not atom.operands or any(monomial.count(atom) > 1 for monomial, _ in expr.terms):
            return None
        factor = from_terms(
            (tuple(other for other in monomial if other is not atom), coefficient)
            for monomial, coefficient in expr.terms
            if atom in monomial
        )
        rest = expr - factor * from_atom(atom)
        low, high = self.interval(factor)
        rising, falling = low >= 0, high <= 0
        if atom.form is Form.DIV:
            dividend, divisor = atom.operands[0], atom.operands[1].as_int()
            if not divisor or not (rising or falling):
                return None
            nearest = dividend - (divisor - 1) if rising else dividend
            return False, atom.weight, divisor, True, [factor * nearest + rest * divisor]
        cases = [factor * operand + rest for operand in atom.operands]
        if atom.name:
            return (False, atom.weight, 1, True, cases) if falling else None
        any_will_do = (atom.form is Form.MAX and rising) or (atom.form is Form.MIN and falling)
        return not any_will_do, atom.weight, 1, not any_will_do, cases

    def _least_polynomial(self, expr: Expr) -> Number:
        """Measure each symbol from its lowest value, which shows that `n*n-n >= 0` from 1 on."""
        shifts = {
            atom: int(self._atoms[atom][0])
            for atom in expr.atoms()
            if atom.name and not atom.operands
        }
        if len(shifts) < len(expr.atoms()) or not any(shifts.values()) or expr.weight > 40:
            return -math.inf
        shifted = total(
            product(from_atom(atom) + shifts[atom] for atom in monomial) * coefficient
            for monomial, coefficient in expr.terms
        )
        return Ranges({}).interval(shifted)[0]

    def greatest(self, expr: Expr) -> int | None:
        """The maximum over the whole range of every symbol, or None if none is proven."""
        bound = self.interval(expr)[1]
        box = {name: self._intervals.get(name, _ANY_SIZE) for name in expr.symbols}
        finite = {
            name: (int(low), high) for name, (low, high) in box.items() if isinstance(high, int)
        }
        reached: Number = -math.inf
        if len(finite) == len(box):
            reached = _value_at(expr, {name: high for name, (_, high) in finite.items()})
        if bound > reached:
            bound = min(bound, -self.least(-expr, enough=-reached))
        if bound > reached and finite and len(finite) == len(box):
            bound = _search(expr, finite, bound)
        return None if isinstance(bound, float) else bound


def _search(expr: Expr, box: dict[str, tuple[int, int]], bound: Number) -> Number:
    """Branch and bound: halve the most promising box until a point reaches its bound."""
    reached: Number = -math.inf
    queue = [(-bound, 0, box)]
    for step in range(_MOST_SPLITS):
        bound, box = -queue[0][0], heapq.heappop(queue)[2]
        for end in (0, 1):
            reached = max(reached, _value_at(expr, {name: box[name][end] for name in box}))
        name = max(sorted(box), key=lambda name: box[name][1] - box[name][0])
        low, high = box[name]
        if reached >= bound or low == high:
            return bound
        middle = (low + high) // 2
        for side, half in enumerate([(low, middle), (middle + 1, high)]):
            part = box | {name: half}
            ceiling = min(bound, Ranges(part).interval(expr)[1])
            heapq.heappush(queue, (-ceiling, -2 * step - side - 1, part))
    return -queue[0][0]


def _value_at(expr: Expr, sizes: Mapping[str, int]) -> Number:
    try:
        return expr.evaluate(sizes)
    except ZeroDivisionError:
        return -math.inf


def _plus(a: Number, b: Number) -> Number:
    # Mixing the two kinds would turn a large int into a float, which can overflow.
    return a if isinstance(a, float) else b if isinstance(b, float) else a + b


def _times(a: Number, b: Number) -> Number:
    if a == 0 or b == 0:
        return 0
    if isinstance(a, float) or isinstance(b, float):
        return math.inf if (a > 0) == (b > 0) else -math.inf
    return a * b


def _quotient_interval(dividend: Interval, divisor: Interval) -> Interval:
    if divisor[0] < 0:
        largest = max(map(abs, dividend))
        return -largest, largest
    # A run that divides by zero fails, so it has no sizes to bound.
    corners = [_floor_div(a, max(b, 1)) for a in dividend for b in divisor]
    return min(corners), max(corners)


def _floor_div(a: Number, b: Number) -> Number:
    if isinstance(a, float):
        return a
    return (-1 if a < 0 else 0) if isinstance(b, float) else a // b
