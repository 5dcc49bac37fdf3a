"""Comparisons and choices. A truth value is a formula that is 0 or 1."""

from collections.abc import Callable

import onnx_ir as ir

from ...symbolic.algebra import maximum, minimum
from ...symbolic.expr import ONE, ZERO, Expr
from ..inference.info import INTEGER_TYPES, WIDE_INTEGERS, TensorInfo, span_of_any
from ..inference.op import Op
from ..inference.registry import shape_rule
from .elements import combine, element_columns, with_numbers
from .elementwise import broadcast_inputs

_T = ir.DataType


def _is_at_least(op: Op, a: Expr, b: Expr) -> Expr:
    """1 if `a >= b` and otherwise 0, as a formula."""
    if op.knows(a - b):
        return ONE
    return ZERO if op.knows(b - a - 1) else minimum(maximum(a - b + 1, 0), 1)


@shape_rule("Equal Less LessOrEqual Greater GreaterOrEqual")
def compare(op: Op) -> TensorInfo:
    def truth(a: Expr, b: Expr) -> Expr:
        if op.type == "Equal":
            return minimum(_is_at_least(op, a, b), _is_at_least(op, b, a))
        larger, smaller = (a, b) if op.type.startswith("Greater") else (b, a)
        return _is_at_least(op, larger, smaller if op.type.endswith("Equal") else smaller + 1)

    return combine(op, truth, _T.BOOL)


_LOGIC: dict[str, Callable[[Expr, Expr], Expr]] = {
    "And": minimum,
    "Or": maximum,
    "Xor": lambda a, b: maximum(a - b, b - a),
}


@shape_rule("And Or Xor")
def logic(op: Op) -> TensorInfo:
    return combine(op, _LOGIC[op.type], _T.BOOL)


@shape_rule("Where")
def where(op: Op) -> TensorInfo:
    def chosen(condition: Expr | None, yes: Expr | None, no: Expr | None) -> Expr | None:
        if condition == 1 or yes == no:
            return yes
        if condition == 0:
            return no
        return condition and yes and no and no + condition * (yes - no)

    result = TensorInfo(op[1].dtype or op[2].dtype, broadcast_inputs(op))
    if result.dtype not in INTEGER_TYPES or (columns := element_columns(op, result)) is None:
        return result
    result = with_numbers(result, tuple(chosen(*column) for column in columns))
    if result.dtype in WIDE_INTEGERS and None in (result.numbers or ()):
        return result._replace(span=span_of_any([op[1], op[2]]))
    return result
