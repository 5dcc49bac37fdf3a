"""An expression's values at a few sizes, which refute most false claims about it."""

import zlib
from functools import lru_cache

from .expr import CACHE_SIZE, Atom, Expr, result_of

Floors = frozenset[tuple[str, int]]  # the least value of those symbols that are above 0

_SAMPLES = 4
_SPREAD = 1 << 16


def is_seen_negative(expr: Expr, floors: Floors) -> bool:
    for sample in range(_SAMPLES):
        if (value := _value(expr, floors, sample)) is not None and value < 0:
            return True
    return False


def _value(expr: Expr, floors: Floors, sample: int) -> int | None:
    """None where no run can have the sample's sizes."""
    result = 0
    for monomial, value in expr.terms:
        for atom in monomial:
            if (factor := _atom_value(atom, floors, sample)) is None:
                return None
            value *= factor
        result += value
    return result


@lru_cache(CACHE_SIZE)
def _atom_value(atom: Atom, floors: Floors, sample: int) -> int | None:
    operands = [v for part in atom.operands if (v := _value(part, floors, sample)) is not None]
    if len(operands) < len(atom.operands):
        return None
    if atom.name:
        least = dict(floors).get(atom.name, 0)
        size = min([least + _excess(atom.name, sample), *operands])  # its operand is its limit
        return size if size >= least else None
    try:
        return result_of(atom.form, operands)
    except ZeroDivisionError:
        return None


def _excess(name: str, sample: int) -> int:
    """The symbols are at their least, just above it, and far apart in two opposite orders."""
    scattered = zlib.crc32(name.encode(errors="replace")) % _SPREAD
    return (0, 1, scattered, _SPREAD - scattered)[sample]
