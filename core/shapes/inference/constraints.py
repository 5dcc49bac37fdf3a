"""Turning what the nodes demand into the few constraints that a person would state."""

import math
from collections.abc import Iterable
from dataclasses import replace

from ...symbolic.expr import Expr, Form, const, from_atom, from_terms, symbol
from ...symbolic.ranges import rises, threshold
from .findings import Constraint

_MULTIPLES_TRIED = 12


def tidy_constraints(demands: Iterable[Constraint]) -> list[Constraint]:
    """Solve for the symbol where there is just one, and keep only the strongest of a kind."""
    kept: dict[object, Constraint] = {}
    for demand in demands:
        for constraint in (each for each in _solved(demand) if each.symbols):
            bound = constraint.right.as_int()
            if bound is None or constraint.kind == "equal":
                sides = (constraint.left, constraint.right)
                pair = frozenset(sides) if constraint.kind == "equal" else sides
                kept.setdefault(
                    (
                        constraint.kind,
                        pair,
                        constraint.or_one,
                        constraint.branch,
                        constraint.advised,
                    ),
                    constraint,
                )
                continue
            key = (constraint.kind, constraint.left, constraint.branch, constraint.advised)
            kept[key] = _stronger(kept.get(key, constraint), constraint)
    return [constraint for constraint in kept.values() if not _is_implied(constraint, kept)]


def _is_implied(constraint: Constraint, kept: dict[object, Constraint]) -> bool:
    """Whether it is advice that a firm constraint of the same kind already gives."""
    firm = kept.get((constraint.kind, constraint.left, constraint.branch, False))
    is_advice = constraint.advised and constraint.right.as_int() is not None
    return is_advice and firm is not None and _stronger(firm, constraint) is firm


def _stronger(old: Constraint, new: Constraint) -> Constraint:
    before, now = old.right.offset, new.right.offset
    if old.kind == "multiple_of":
        return old if before % now == 0 else replace(new, right=const(math.lcm(before, now)))
    return new if (now > before if old.kind == "at_least" else now < before) else old


def _solved(demand: Constraint) -> list[Constraint]:
    if demand.kind == "multiple_of":
        return [_reduced_multiple(demand)]
    if demand.kind == "equal":
        demand = demand if demand.or_one else _without_common_factors(demand)
        if demand.left.as_int() is not None:
            demand = replace(demand, left=demand.right, right=demand.left)
        return [demand, *_advised_multiple(demand)]
    slack = demand.left - demand.right
    slack = slack if demand.kind == "at_least" else -slack
    if slack.is_nonnegative():
        return []
    if (first := threshold(slack)) is not None:
        (name,) = slack.symbols
        solved = replace(demand, kind="at_least", left=symbol(name), right=const(first))
        return [solved] if first else []
    if too_many := threshold(-slack - 1):
        (name,) = slack.symbols
        return [replace(demand, kind="at_most", left=symbol(name), right=const(too_many - 1))]
    if rises(-slack):
        edge = slack.offset
        return [replace(demand, kind="at_most", left=edge - slack, right=const(edge))]
    larger = from_terms(term for term in slack.terms if term[1] > 0)
    return [replace(demand, kind="at_least", left=larger, right=larger - slack)]


def _without_common_factors(demand: Constraint) -> Constraint:
    """`8*batch*seq = 40*batch` comes down to `seq = 5`, unless the batch is empty."""
    left, right = demand.left, demand.right
    scale = math.gcd(*(coefficient for _, coefficient in left.terms + right.terms))
    for factor in [const(scale), *map(from_atom, left.atoms())]:
        smaller, other = left.exact_div(factor), right.exact_div(factor)
        if smaller is not None and other is not None:
            left, right = smaller, other
            demand = replace(
                demand, left=left, right=right, advised=demand.advised or bool(factor.symbols)
            )
    return demand


def _reduced_multiple(demand: Constraint) -> Constraint:
    """`6*n` is a multiple of 4 when `n` is one of 2."""
    left, right = demand.left, demand.right
    if right.as_int() is None:
        return demand
    common = math.gcd(right.offset, *(coefficient for _, coefficient in left.terms))
    left = from_terms((monomial, scale // common) for monomial, scale in left.terms)
    if len(left.terms) == 1:
        left = from_terms([(left.terms[0][0], 1)])
    return replace(demand, left=left, right=right // common)


def _advised_multiple(demand: Constraint) -> list[Constraint]:
    """Halving and doubling a size again agree at the multiples of the whole stride."""
    stride = math.lcm(*_divisors(demand.left), *_divisors(demand.right))
    if len(demand.symbols) != 1 or stride == 1:
        return []
    (name,) = demand.symbols
    strict = replace(demand, or_one=False)
    if not all(strict.holds({name: stride * n}) for n in range(1, _MULTIPLES_TRIED)):
        return []
    advice = Constraint("multiple_of", symbol(name), const(stride), demand.node)
    return [replace(advice, branch=demand.branch, advised=True)]


def _divisors(expr: Expr) -> list[int]:
    found = []
    for atom in expr.atoms():
        if atom.form is Form.DIV:
            found.append(atom.operands[1].as_int() or 1)
        for operand in atom.operands:
            found += _divisors(operand)
    return found
