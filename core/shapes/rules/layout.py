"""Operators that move, repeat, join and pad elements."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ...ops import Trait, is_kind
from ...symbolic.algebra import maximum, shortest
from ...symbolic.expr import ZERO, Expr, const, product, total
from ..inference.info import (
    MOST_ELEMENTS,
    WIDE_INTEGERS,
    Elements,
    Span,
    TensorInfo,
    element_grid,
    span_of,
    span_of_any,
)
from ..inference.op import NotKnownError, Op, ShapeError
from ..inference.registry import shape_rule
from .broadcasting import broadcast
from .generators import operand_sizes
from .legacy import as_respelled


def moved(source: TensorInfo, result: TensorInfo, move: Callable[[Any], Any]) -> TensorInfo:
    """The result with its elements, which `move` takes from an array of the source's."""
    if source.numbers is None:
        return result
    shape, grid = result.static_shape, element_grid(source)
    if grid is None or shape is None or math.prod(shape) > MOST_ELEMENTS:
        return result
    numbers = () if 0 in shape else tuple(np.asarray(move(grid), object).flat)
    return result._replace(numbers=numbers, denominator=source.denominator)


def part_of(source: TensorInfo, result: TensorInfo) -> TensorInfo:
    """A result whose elements are some of the source's, and so within the same limits."""
    if source.span is None and (not source.elements or result.has_all_numbers):
        return result
    return result._replace(span=Span(*span_of(source)[:2]))


@shape_rule("Transpose")
def transpose(op: Op) -> TensorInfo:
    order = op.attr("perm")
    sizes = op.sizes(0, None if order is None else len(order))
    order = range(len(sizes))[::-1] if order is None else op.axes(order, len(sizes))
    if len(set(order)) < len(sizes):
        raise ShapeError(f"{list(order)} is not a permutation")
    result = TensorInfo(op[0].dtype, tuple(sizes[axis] for axis in order), span=op[0].span)
    return moved(op[0], result, lambda grid: grid.transpose(order))


@shape_rule("Concat")
def concat(op: Op) -> TensorInfo:
    parts = [op[index] for index in range(len(op.inputs))]
    # Old PyTorch exports join an empty list of rank 1 to anything.
    rank = max((part.rank for part in parts if part.rank is not None), default=None)
    if rank is None:
        raise NotKnownError
    shapes = [
        op.sizes(i, rank) for i, part in enumerate(parts) if rank == 1 or part.sizes != (ZERO,)
    ]
    axis = op.axis(op.attr("axis", 1), rank)
    sizes = list(shapes[0])
    for index in range(rank):
        if index != axis:
            sizes[index] = reduce(op.equal, (shape[index] for shape in shapes))
    sizes[axis] = shortest(total(shape[axis] for shape in shapes))
    if sizes[axis].symbols and len(shapes) > 1:
        _note_caches(op, axis)
    result = op.tensor(sizes, next(filter(None, (part.dtype for part in parts)), None))
    result = _joined(parts, result, axis)
    if result.dtype in WIDE_INTEGERS and result.rank == 1 and any(part.span for part in parts):
        return result._replace(span=span_of_any(parts))  # a shape with a size that a run settles
    return result


def _note_caches(op: Op, axis: int) -> None:
    """An input that is concatenated may well be empty, as a decoder's cache is at first."""
    for value, info in zip(op.node.inputs, op.inputs, strict=True):
        while (
            value and is_kind(node := value.producer(), Trait.MOVES, Trait.CONVERTS) and node.inputs
        ):
            value = node.inputs[0]
        if value and value.producer() is None and info and info.sizes and axis < len(info.sizes):
            op.scope.findings.concatenated |= info.sizes[axis].symbols & op.scope.run.inputs.keys()


def _joined(parts: list[TensorInfo], result: TensorInfo, axis: int) -> TensorInfo:
    shape = None if all(part.numbers is None for part in parts) else result.static_shape
    if shape is None or not 0 < math.prod(shape) <= MOST_ELEMENTS:
        return result
    denominator = max(part.denominator for part in parts)
    blocks: list[Elements] = []
    for part in parts:
        count = product(part.sizes or ()).as_int() if part.numbers is None else len(part.numbers)
        if part.sizes is None or count is None or part.denominator.bit_count() > 1:
            return result
        own = part.numbers or (None,) * count
        if part.denominator != denominator:
            own = tuple(number and number * (denominator // part.denominator) for number in own)
        blocks.append(own)
    rows = math.prod(shape[:axis])
    numbers: list[Expr | None] = []
    for row in range(rows):
        for own in blocks:
            numbers += own[row * len(own) // rows : (row + 1) * len(own) // rows]
    return TensorInfo(result.dtype, result.sizes, tuple(numbers), denominator)


@shape_rule("Expand")
def expand(op: Op) -> TensorInfo:
    sizes = broadcast(op, op.sizes(0), operand_sizes(op, 1))
    result = TensorInfo(op[0].dtype, sizes, span=op[0].span)
    return moved(op[0], result, lambda grid: np.broadcast_to(grid, result.static_shape or ()))


@shape_rule("Tile")
def tile(op: Op) -> TensorInfo:
    if op.opset < 6 and op.has(2):
        return as_respelled(op)
    repeats = operand_sizes(op, 1)
    sizes = [size * times for size, times in zip(op.sizes(0, len(repeats)), repeats, strict=True)]
    result = TensorInfo(op[0].dtype, tuple(sizes), span=op[0].span)
    if any(times.symbols for times in repeats):
        return result
    return moved(op[0], result, lambda grid: np.tile(grid, [times.offset for times in repeats]))


@shape_rule("Pad")
def pad(op: Op) -> TensorInfo:
    sizes = list(op.sizes(0))
    if op.has(1):
        pads = op.elements(1) if op[1].static_shape else None
    else:
        pads = tuple(map(const, op.attr("pads") or op.required("paddings")))
    most = span_of(op[1]).high
    if pads is None or (op.has(3) and None in op.elements(3)):
        extra = most and 2 * maximum(most, 0)
        return op.tensor(op.fresh(axis, extra and size + extra) for axis, size in enumerate(sizes))
    axes = op.axes(op.ints(3) or (), len(sizes)) if op.has(3) else range(len(sizes))
    if len(pads) != 2 * len(axes):
        raise ShapeError(f"it needs {2 * len(axes)} pads, not {len(pads)}")
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if before is None or after is None:
            sizes[axis] = op.fresh(axis, most and sizes[axis] + (before or most) + (after or most))
            continue
        if op.attr("mode") == "reflect" and (widest := maximum(before, after)).at_least(1):
            # The specification lets a reflection wrap round, but onnxruntime does not.
            op.demand("at_least", sizes[axis], widest + 1, advised=True)
        sizes[axis] = shortest(sizes[axis] + before + after)
        op.need(sizes[axis], 0, f"the pads leave axis {axis} with size {sizes[axis]}")
    return op.tensor(sizes)


@shape_rule("DepthToSpace")
def depth_to_space(op: Op) -> TensorInfo:
    (batch, channels, height, width), block = op.sizes(0, 4), op.required("blocksize")
    return op.tensor([batch, op.divide(channels, block * block), height * block, width * block])


@shape_rule("SpaceToDepth")
def space_to_depth(op: Op) -> TensorInfo:
    (batch, channels, *spatial), block = op.sizes(0, 4), op.required("blocksize")
    return op.tensor([batch, channels * block * block, *(op.divide(s, block) for s in spatial)])


@shape_rule("CenterCropPad")
def center_crop_pad(op: Op) -> TensorInfo:
    sizes = list(op.sizes(0))
    axes = op.axes(op.attr("axes", range(len(sizes))), len(sizes))
    for axis, size in zip(axes, operand_sizes(op, 1), strict=True):
        sizes[axis] = size
    return op.tensor(sizes)
