"""What becomes of a formula that takes an input symbol to be at least 1, when that symbol is 0.

Reshape reads a computed 0 as "copy this axis", and Slice a computed -1 as "the last". Formulas that
covered this would be unreadable, so the model is inferred once more with the symbol at 0.
"""

from functools import lru_cache
from typing import NamedTuple

import onnx_ir as ir

from ...symbolic.algebra import loosen, maximum
from ...symbolic.expr import ZERO, Expr, Form, product
from .interface import Refinements
from .op import Op
from .whole_model import Shapes, infer_from

_MOST_TRIED = 32  # symbols. Each costs an inference, so sizes that rest on others count as assumed


class Widened(NamedTuple):
    size: Expr
    exact: bool = True  # whether the formula stays right at 0
    assumed: bool = False  # whether the size at 0 could not be bounded


def widened_sizes(model: ir.Model, shapes: Shapes, value: ir.Value) -> list[Widened]:
    """The value's sizes, grown to cover each run in which one input symbol is 0."""
    sizes = shapes[value].sizes or ()
    result = [Widened(size) for size in sizes]
    if not (names := shapes.caveats(value).nonempty):
        return result
    if not names <= set(shapes.all_assumed_nonempty[:_MOST_TRIED]):
        return [Widened(size, exact=False, assumed=True) for size in sizes]
    for name in sorted(names):
        if name not in shapes.when_empty:
            shapes.when_empty[name] = _infer_at_zero(model, shapes, name)
        if (case := shapes.when_empty[name]) is None:
            continue
        others = case[value].sizes
        if others is None or len(others) != len(sizes):
            return [Widened(size, exact=False, assumed=True) for size in sizes]
        for axis, (size, other) in enumerate(zip(sizes, others, strict=True)):
            if not _agrees(size, name, other):
                result[axis] = _covering(result[axis], other)
    return result


def _infer_at_zero(model: ir.Model, shapes: Shapes, name: str) -> Shapes | None:
    """None if the model provably fails there."""
    sizes = {key: size.substitute({name: 0}) for key, size in shapes.solved.items()}
    known = Refinements(dict(shapes.solved_ranks), sizes | {name: ZERO}, shapes.may_differ)
    case = infer_from(model, shapes.hints, known, True, set(shapes.may_be_empty))
    assert case.visit is not None
    errors = {p.node for p in case.problems if p.kind == "error"}
    errors -= {p.node for p in shapes.problems if p.kind == "error"}
    fails = any(op.node.name in errors or _fills_from_nothing(op) for op in case.visit.ops)
    return None if fails else case


def _fills_from_nothing(op: Op) -> bool:
    """Whether this is a Reshape that can only run if a second input symbol is 0 too."""
    if op.type != "Reshape" or not op.outputs or (sizes := op.outputs[0].sizes) is None:
        return False
    is_filled = all(size.at_least(1, size.symbols & op.scope.run.inputs.keys()) for size in sizes)
    return is_filled and product(op[0].sizes or ()) == 0


@lru_cache(maxsize=1024)  # a model's tensors share a few sizes
def _agrees(size: Expr, name: str, other: Expr) -> bool:
    try:
        return size.substitute({name: 0}) == other
    except ZeroDivisionError:
        return False


def _covering(known: Widened, other: Expr) -> Widened:
    # The other inference has its own limits for the sizes that nodes settle.
    limit = loosen(other, lambda atom: atom.form in (Form.DATA, Form.HIDDEN, Form.BROADCAST))
    if limit is None:
        return Widened(known.size, exact=False, assumed=True)
    return Widened(maximum(known.size, limit), exact=False, assumed=known.assumed)
