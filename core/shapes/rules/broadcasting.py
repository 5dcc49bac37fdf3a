"""NumPy's broadcasting, on symbolic sizes."""

import math
from itertools import zip_longest

from ...symbolic.algebra import broadcast_of, broadcast_parts
from ...symbolic.expr import ONE, Expr, Form
from ..inference.info import Sizes
from ..inference.op import Op, ShapeError


def broadcast(op: Op, *shapes: Sizes) -> Sizes:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape and shape != result:
            pairs = zip_longest(reversed(result), reversed(shape), fillvalue=ONE)
            result = tuple(reversed([_broadcast_sizes(op, a, b) for a, b in pairs]))
    return result


def stretch_to(op: Op, shape: Sizes, target: Sizes) -> None:
    """Demand that a shape broadcasts to a target, which itself stays as it is."""
    if len(shape) <= len(target):
        broadcast(op, target, shape)


def _broadcast_sizes(op: Op, a: Expr, b: Expr) -> Expr:
    if a == b or b == ONE:
        return a
    if a == ONE:
        return b
    if (a := op.simplest(a)) == (b := op.simplest(b)):
        return a
    for whole, part in ((a, b), (b, a)):
        if set(broadcast_parts(part)) <= set(broadcast_parts(whole)):
            return whole
        if (cap := _cap_of(part, whole)) is not None:
            # Exporters cut a table of positions to the length, and then add the two.
            if cap >= 2:
                op.demand("at_most", whole, ONE * cap)
            return whole
    if _is_never_one(a) and _is_never_one(b):
        if a.at_least(b + 1) or b.at_least(a + 1):
            raise ShapeError(f"the sizes {a} and {b} do not broadcast")
        return op.equal(a, b)
    op.demand("equal", broadcast_parts(a)[0], broadcast_parts(b)[0], or_one=True)
    for winner, other in ((a, b), (b, a)):
        if _is_never_one(winner) or _is_one_along_with(other, winner):
            return winner
    return broadcast_of(a, b)


def _cap_of(part: Expr, whole: Expr) -> int | None:
    """The `c` of at least 1 for which `part` is `min(whole, c)`."""
    atom = part.as_atom()
    if atom and atom.form is Form.MIN and len(atom.operands) == 2 and atom.operands[0] == whole:
        cap = atom.operands[1].as_int()
        return cap if cap is not None and cap >= 1 else None
    return None


def _is_never_one(size: Expr) -> bool:
    step = math.gcd(*(coefficient for monomial, coefficient in size.terms if monomial))
    return size == 0 or (step > 1 and size.offset % step != 1) or size.at_least(2)


def _is_one_along_with(other: Expr, size: Expr) -> bool:
    """Whether `other` is 1 whenever `size` is, so that `size` is never the one stretched."""
    if (name := size.as_symbol()) and other.symbols == {name}:
        try:
            return other.evaluate({name: 1}) == 1
        except ZeroDivisionError:
            return False
    return other.at_least(1) and size.at_least(other)
