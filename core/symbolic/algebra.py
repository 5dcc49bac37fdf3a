"""Division, minimum, maximum and substitution, each simplified as far as is proven."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache

from .expr import (
    CACHE_SIZE,
    ONE,
    ZERO,
    Atom,
    Expr,
    Form,
    as_expr,
    from_atom,
    from_terms,
    make_atom,
    product,
    total,
)

_MOST_DIVISION_STEPS = 64
_MOST_COMPARED = 64  # operands of a minimum or maximum, of which each pair takes a proof


def operation(form: Form, *operands: Expr) -> Expr:
    """An operation as it stands, with no simplification."""
    if form is not Form.DIV:
        operands = tuple(sorted(operands, key=lambda e: (e.as_int() is not None, str(e))))
    return from_atom(make_atom(form, "", operands))


@lru_cache(CACHE_SIZE)
def exact_div(dividend: Expr, divisor: Expr) -> Expr | None:
    if not divisor.terms:
        return None
    leading, scale = divisor.terms[0]
    quotient = ZERO
    for _ in range(_MOST_DIVISION_STEPS):
        if not dividend.terms:
            return quotient
        monomial, coefficient = dividend.terms[0]
        if coefficient % scale or Counter(leading) - Counter(monomial):
            break
        rest = tuple((Counter(monomial) - Counter(leading)).elements())
        step = Expr(((rest, coefficient // scale),))
        quotient, dividend = quotient + step, dividend - step * divisor
    return None


@lru_cache(CACHE_SIZE)
def floor_div(dividend: Expr, divisor: Expr) -> Expr:
    """Wherever the divisor is not 0, the result equals `dividend // divisor`."""
    if (number := divisor.as_int()) is not None:
        if number == 0:
            raise ZeroDivisionError("division by zero")
        return _div_by_int(dividend, number) if number > 0 else _div_by_int(-dividend, -number)
    if (quotient := exact_div(dividend, divisor)) is not None:
        return quotient
    scale = math.gcd(*(coefficient for _, coefficient in dividend.terms + divisor.terms))
    for factor in [*map(from_atom, divisor.atoms()), *([as_expr(scale)] if scale > 1 else [])]:
        top, bottom = exact_div(dividend, factor), exact_div(divisor, factor)
        if top is not None and bottom is not None:
            return floor_div(top, bottom)
    if (top := exact_div(dividend, factor := _without_scale(divisor))) is not None:
        return floor_div(top, divisor // factor)
    return operation(Form.DIV, dividend, divisor)


def _without_scale(expr: Expr) -> Expr:
    scale = math.gcd(*(coefficient for _, coefficient in expr.terms))
    return Expr(tuple((monomial, coefficient // scale) for monomial, coefficient in expr.terms))


def _div_by_int(dividend: Expr, divisor: int) -> Expr:
    # Whole multiples move out, which makes `(h-1)//2+1` and `(h+1)//2` one formula.
    whole = from_terms((m, c // divisor) for m, c in dividend.terms if not m or c % divisor == 0)
    rest = dividend - whole * divisor
    if rest.as_int() is not None:
        return whole
    if rest.terms[0][1] < 0:
        return whole - _div_by_int(divisor - 1 - rest, divisor)
    common = math.gcd(divisor, *(c for m, c in rest.terms if m))
    if common > 1:
        reduced = from_terms((m, c // common) for m, c in rest.terms)
        return whole + _div_by_int(reduced, divisor // common)
    for atom, others in _lone_atoms(rest, Form.DIV):
        if inner := atom.operands[1].as_int():
            return whole + _div_by_int(atom.operands[0] + others * inner, inner * divisor)
    for form in (Form.MIN, Form.MAX):
        for atom, others in _lone_atoms(rest, form):
            parts = tuple((part + others) // divisor for part in atom.operands)
            return whole + _extreme(form, parts)
    if rest.is_nonnegative() and (divisor - 1 - rest).is_nonnegative():
        return whole
    return whole + operation(Form.DIV, rest, as_expr(divisor))


def _lone_atoms(expr: Expr, form: Form) -> list[tuple[Atom, Expr]]:
    """Each way to write the expression as an atom of this form plus something."""
    atoms = [m[0] for m, c in expr.terms if c == 1 and len(m) == 1 and m[0].form is form]
    return [(atom, expr - from_atom(atom)) for atom in atoms]


@lru_cache(CACHE_SIZE)
def shortest(expr: Expr) -> Expr:
    """Use `n//2 + (n+1)//2 == n` where that shortens a formula. Arithmetic alone does not."""
    for atom in expr.atoms():
        divisor = atom.operands[1].as_int() if atom.form is Form.DIV else None
        if divisor and divisor % 2 == 0:
            dividend, half = atom.operands[0], divisor // 2
            candidate = _with_atom(expr, atom, dividend // half - (dividend + half) // divisor)
            if candidate.weight < expr.weight:
                return shortest(candidate)
    return expr


def _with_atom(expr: Expr, old: Atom, new: Expr) -> Expr:
    return map_atoms(expr, lambda atom: new if atom is old else from_atom(atom))


def ceil_div(dividend: Expr, divisor: Expr | int) -> Expr:
    return -(-dividend // divisor)


def truncating_div(dividend: Expr, divisor: Expr) -> Expr | None:
    """Division that rounds towards zero, as ONNX's does. None if the divisor's sign is open."""
    if not divisor.is_nonnegative():
        flipped = truncating_div(dividend, -divisor) if (-divisor).is_nonnegative() else None
        return None if flipped is None else -flipped
    if (quotient := exact_div(dividend, divisor)) is not None:
        return quotient
    return maximum(dividend, 0) // divisor - maximum(-dividend, 0) // divisor


def minimum(*operands: Expr | int) -> Expr:
    return _extreme(Form.MIN, tuple(map(as_expr, operands)))


def maximum(*operands: Expr | int) -> Expr:
    return _extreme(Form.MAX, tuple(map(as_expr, operands)))


@lru_cache(CACHE_SIZE)
def _extreme(form: Form, operands: tuple[Expr, ...]) -> Expr:
    flat: dict[Expr, None] = {}
    for operand in operands:
        nested = _lone_atoms(operand, form)
        parts = [part + nested[0][1] for part in nested[0][0].operands] if nested else [operand]
        flat.update(dict.fromkeys(parts))

    if numbers := [number for expr in flat if (number := expr.as_int()) is not None]:
        winner = max(numbers) if form is Form.MAX else min(numbers)
        flat = {expr: None for expr in flat if expr.as_int() in (None, winner)}
    if len(flat) > _MOST_COMPARED:
        return operation(form, *flat)
    free = {expr for expr in flat if expr.weight == 2 and expr.as_symbol()}  # with no limit

    def beats(winner: Expr, loser: Expr) -> bool:
        if winner in free and loser in free:
            return False
        return winner.at_least(loser) if form is Form.MAX else loser.at_least(winner)

    kept: list[Expr] = []
    for candidate in sorted(flat, key=lambda expr: (expr.weight, str(expr))):
        if not any(beats(other, candidate) for other in kept):
            kept = [other for other in kept if not beats(candidate, other)] + [candidate]
    return kept[0] if len(kept) == 1 else operation(form, *kept)


def maximum_parts(expr: Expr) -> list[Expr]:
    """The expressions whose maximum this is: itself alone, if it is no maximum."""
    for atom, others in _lone_atoms(expr, Form.MAX):
        return [operand + others for operand in atom.operands]
    return [expr]


def given_at_least(expr: Expr, floor: int) -> Expr:
    """The same value, without the cases of a maximum that `expr >= floor` rules out."""
    parts = maximum_parts(expr)
    possible = [part for part in parts if not (floor - 1 - part).is_nonnegative()]
    if len(parts) == 1 or not possible:
        return expr
    # A part that never passes the floor can only be the largest by being the floor itself.
    return maximum(*(floor if (floor - part).is_nonnegative() else part for part in possible))


def broadcast_of(*operands: Expr) -> Expr:
    """The size that these sizes broadcast to, given that they can."""
    parts = {part for operand in operands for part in broadcast_parts(operand)} - {ONE}
    if fixed := [number for part in parts if (number := part.as_int()) is not None]:
        return as_expr(max(fixed) if 0 not in fixed else 0)
    return operation(Form.BROADCAST, *parts) if len(parts) > 1 else next(iter(parts), ONE)


def broadcast_parts(expr: Expr) -> tuple[Expr, ...]:
    atom = expr.as_atom()
    return atom.operands if atom and atom.form is Form.BROADCAST else (expr,)


_BUILDERS: dict[Form, Callable[..., Expr]] = {
    Form.DIV: floor_div,
    Form.MIN: minimum,
    Form.MAX: maximum,
    Form.BROADCAST: broadcast_of,
}


def map_atoms(expr: Expr, replace: Callable[[Atom], Expr]) -> Expr:
    return total(product(map(replace, monomial)) * scale for monomial, scale in expr.terms)


def substitute(expr: Expr, replacements: Mapping[str, Expr | int]) -> Expr:
    names = replacements.keys()

    def replace(atom: Atom) -> Expr:
        if names.isdisjoint(atom.symbols):
            return from_atom(atom)
        if atom.name:
            return as_expr(replacements[atom.name])
        return _BUILDERS[atom.form](*(substitute(part, replacements) for part in atom.operands))

    return expr if names.isdisjoint(expr.symbols) else map_atoms(expr, replace)


def contains(expr: Expr, wanted: Callable[[Atom], bool]) -> bool:
    """Whether any atom, at any depth, is wanted. A symbol's limit is no part of the formula."""
    return any(
        wanted(atom) or (not atom.name and any(contains(part, wanted) for part in atom.operands))
        for atom in expr.atoms()
    )


def loosen(expr: Expr, unwanted: Callable[[Atom], bool], upward: bool = True) -> Expr | None:
    """An upper (or lower) bound that is free of the unwanted symbols and broadcasts, if any."""
    parts = []
    for monomial, scale in expr.terms:
        factors = [from_atom(atom) for atom in monomial]
        if any(contains(factor, unwanted) for factor in factors):
            if len(factors) > 1 and not all(factor.is_nonnegative() for factor in factors):
                return None
            loose = [_loosen_atom(atom, unwanted, upward == (scale > 0)) for atom in monomial]
            factors = [factor for factor in loose if factor is not None]
            if len(factors) < len(loose):
                return None
            if len(factors) > 1:
                factors = [maximum(factor, 0) for factor in factors]
        parts.append(product(factors) * scale)
    return total(parts)


def _loosen_atom(atom: Atom, unwanted: Callable[[Atom], bool], upward: bool) -> Expr | None:
    if not contains(from_atom(atom), unwanted):
        return from_atom(atom)
    if not upward and (atom.name or atom.form is Form.BROADCAST):
        return ZERO
    if atom.name:
        return loosen(atom.operands[0], unwanted) if atom.operands else None
    parts = [loosen(operand, unwanted, upward) for operand in atom.operands]
    known = [part for part in parts if part is not None]
    if atom.form is Form.DIV:
        divisor = atom.operands[1]
        if parts[0] is None or contains(divisor, unwanted) or not divisor.is_nonnegative():
            return None
        return parts[0] // divisor
    one_is_enough = (atom.form is Form.MIN) == upward
    if not known or (len(known) < len(parts) and not one_is_enough):
        return None
    return minimum(*known) if atom.form is Form.MIN else maximum(*known)
