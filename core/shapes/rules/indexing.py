"""Operators that look elements up by index."""

import numpy as np

from ...symbolic.expr import ONE, Expr
from ..inference.info import TensorInfo, as_ints
from ..inference.op import NotKnownError, Op, ShapeError
from ..inference.registry import shape_rule
from .layout import moved, part_of


@shape_rule("Gather")
def gather(op: Op) -> TensorInfo:
    data, indices = op.sizes(0), op.sizes(1)
    axis = op.axis(op.attr("axis", 0), len(data))
    result = op.tensor(data[:axis] + indices + data[axis + 1 :])
    positions = as_ints(op[1].elements or [None])
    if positions is None:
        _demand_within(op, op[1], data[axis])
        return part_of(op[0], result)
    for position in {min(positions), max(positions)}:
        reach = position + 1 if position >= 0 else -position
        op.need(data[axis], reach, f"index {position} is outside an axis of size {data[axis]}")
    if len(data) == 1 and (numbers := op[0].numbers) is not None:
        picked = tuple(numbers[position] for position in positions)
        result = TensorInfo(result.dtype, indices, picked, op[0].denominator)
    else:
        result = moved(op[0], result, lambda grid: np.take(grid, positions, axis))
    return part_of(op[0], result)


def _demand_within(op: Op, indices: TensorInfo, size: Expr) -> None:
    """Positions that count up with the input, as a Range does, must stay inside their table."""
    span = indices.span
    if span and span.high and span.reached and not size.at_least(span.high + 1):
        op.demand("at_most", span.high + 1, size)


@shape_rule("GatherElements")
def gather_elements(op: Op) -> TensorInfo:
    if data := op[0].sizes:
        _demand_within(op, op[1], data[op.axis(op.attr("axis", 0), len(data))])
    return part_of(op[0], op.tensor(op.sizes(1, op[0].rank)))


@shape_rule("GatherND")
def gather_nd(op: Op) -> TensorInfo:
    data, indices, batch_rank = op.sizes(0), op.sizes(1), op.attr("batch_dims", 0)
    if (depth := indices[-1].as_int()) is None:
        raise NotKnownError
    if batch_rank + depth > len(data):
        raise ShapeError(f"an index has {depth} coordinates, which is too many")
    joiner = source.producer() if (source := op.node.inputs[1]) else None
    if joiner and joiner.op_type == "Concat" and len(joiner.inputs) == depth:
        for value, size in zip(joiner.inputs, data[batch_rank:], strict=False):
            if value and (coordinate := op.scope.info(value)).sizes == (*indices[:-1], ONE):
                _demand_within(op, coordinate, size)
    return op.tensor(indices[:-1] + data[batch_rank + depth :])
