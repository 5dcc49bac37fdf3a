"""Writing an expression as a person would. The text follows Python's precedence."""

import re
from functools import lru_cache

from .expr import CACHE_SIZE, Atom, Expr, Form, Monomial

_PLAIN_NAME = re.compile(r"[^\W\d][\w.]*(\[\d+\])?")


def atom_text(atom: Atom) -> str:
    if atom.name:
        # Exporters write names such as `batch size` and `past + 1`.
        return atom.name if _PLAIN_NAME.fullmatch(atom.name) else f"`{atom.name}`"
    if atom.form is Form.DIV:
        dividend, divisor = atom.operands
        left = str(dividend) if len(dividend.terms) == 1 else f"({dividend})"
        is_simple = divisor.as_int() is not None or divisor.as_symbol()
        return f"{left}//{divisor}" if is_simple else f"{left}//({divisor})"
    return f"{atom.form.value}({','.join(map(_sum_text, atom.operands))})"


def expr_text(expr: Expr) -> str:
    return expr.as_symbol() or _sum_text(expr)


@lru_cache(CACHE_SIZE)  # operands are sorted by their text
def _sum_text(expr: Expr) -> str:
    text = ""
    for monomial, coefficient in sorted(expr.terms, key=lambda term: term[1] < 0):
        sign = "-" if coefficient < 0 else "+" if text else ""
        text += sign + _term_text(monomial, abs(coefficient), negated=sign == "-" and not text)
    return text or "0"


def _term_text(monomial: Monomial, coefficient: int, negated: bool) -> str:
    factors = [] if monomial and coefficient == 1 else [str(coefficient)]
    stands_alone = len(monomial) + len(factors) == 1 and not negated
    for atom in sorted(monomial, key=lambda atom: not atom.name):
        needs_brackets = atom.form is Form.DIV and not stands_alone
        factors.append(f"({atom.text})" if needs_brackets else atom.text)
    return "*".join(factors)
