"""Slice and Split."""

import operator
from collections.abc import Callable

import numpy as np

from ...symbolic.algebra import ceil_div, maximum, minimum, shortest
from ...symbolic.expr import ONE, ZERO, Expr, const, total
from ..inference.info import Elements, TensorInfo, as_ints, span_of
from ..inference.op import NotKnownError, Op, ShapeError
from ..inference.registry import shape_rule
from .layout import moved, part_of

# Exporters write "to the end" as the largest int32 or int64.
_ENDLESS = (2**31 - 1, 2**63 - 1)
_FAR = 2**62


@shape_rule("Slice")
def slice_of(op: Op) -> TensorInfo:
    sizes = list(op.sizes(0))
    try:
        starts, ends, axes, steps = _slice_operands(op)
    except NotKnownError:
        return op.tensor(op.fresh(axis, size) for axis, size in enumerate(sizes))
    axes = op.axes(axes, len(sizes))
    cuts = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step == 0:
            raise ShapeError("a step is 0")
        stride = None if step is None else step.as_int()
        # Stepping back to the largest integer is empty by the specification, and is the whole
        # axis in onnxruntime.
        if not (start and end and stride) or (stride < 0 and end in _ENDLESS):
            sizes[axis] = op.fresh(axis, _longest_slice(op, sizes[axis], start, stride))
            continue
        if constants := as_ints([start, end, sizes[axis]]):
            cuts[axis] = _positions(stride, *constants)
        sizes[axis] = (
            const(len(cuts[axis])) if constants else _length(op, sizes[axis], start, end, stride)
        )
    result = op.tensor(sizes)
    if op[0].numbers and len(cuts) == len(axes):
        shape = op[0].static_shape or ()
        index = [np.array(cuts.get(axis, range(size)), int) for axis, size in enumerate(shape)]
        result = moved(op[0], result, lambda grid: grid[np.ix_(*index)])
    return part_of(op[0], result)


def _slice_operands(op: Op) -> tuple[Elements, Elements, list[int], Elements]:
    if op.has(1):
        starts, ends = op.elements(1), op.elements(2)
    else:
        starts, ends = (tuple(map(const, op.required(name))) for name in ("starts", "ends"))
    axes = op.ints(3, "axes")
    steps = op.elements(4) if op.has(4) else (ONE,) * len(starts)
    return starts, ends, list(range(len(starts)) if axes is None else axes), steps


def _positions(step: int, start: int, end: int, size: int) -> range:
    start, end = start + size * (start < 0), end + size * (end < 0)
    if step > 0:
        return range(max(start, 0), min(end, size), step)
    return range(min(max(start, 0), size - 1), max(end, -1), step)


def _longest_slice(op: Op, size: Expr, start: Expr | None, stride: int | None) -> Expr:
    if stride is None or stride < 0:
        return ceil_div(size, abs(stride or 1))
    ends = span_of(op[2])
    if ends.low and ends.high and ends.low.is_nonnegative():
        size = minimum(size, ends.high)
    if start is not None and start.is_nonnegative():
        size = maximum(size - start, 0)
    return ceil_div(size, stride)


def _length(op: Op, size: Expr, start: Expr, end: Expr, step: int) -> Expr:
    """The exact length, or a simpler formula that holds while no input is empty."""

    def length(knows: Callable[[Expr], bool]) -> Expr:
        first, last = _from_front(start, size, knows), _from_front(end, size, knows)
        if step > 0:
            highs, lows = [size, last], [ZERO, first]
        else:
            highs, lows = [size - 1, maximum(first, 0)], [-ONE, last]
        gaps = list(dict.fromkeys(high - low for high in highs for low in lows))
        gap = next((g for g in gaps if all(knows(other - g) for other in gaps)), None)
        gap = gap or minimum(*gaps)
        return shortest(ceil_div(gap if all(map(knows, gaps)) else maximum(gap, 0), abs(step)))

    op.learn(size)
    exact = length(op.knows)
    if all(op.knows(index) or op.knows(-index - 1) for index in (start, end)):
        return exact
    nonempty = op.assumable(start) | op.assumable(end)
    simple = length(lambda expr: op.knows(expr, nonempty))
    for candidate in (simple, maximum(simple, 0)):
        if all(exact.substitute({n: 0}) == candidate.substitute({n: 0}) for n in nonempty):
            return candidate
    op.assume_nonempty(nonempty)
    return simple


def _is_endless(index: Expr, size: Expr) -> bool:
    number = index.as_int() or 0
    return number >= _FAR or (number in (2**31 - 1, 2**31) and bool(size.symbols))


def _from_front(index: Expr, size: Expr, knows: Callable[[Expr], bool]) -> Expr:
    """A negative index counts from the back."""
    if _is_endless(index, size):
        return size
    if _is_endless(-index, size):
        return -ONE
    if knows(index):
        return index
    return index + size * (1 if knows(-index - 1) else minimum(maximum(-index, 0), 1))


@shape_rule("Split")
def split(op: Op) -> list[TensorInfo]:
    sizes, count = op.sizes(0), len(op.node.outputs)
    axis = op.axis(op.attr("axis", 0), len(sizes))
    lengths = _split_lengths(op, sizes[axis], count)
    results, start = [], ZERO
    for length in lengths:
        result = op.tensor([*sizes[:axis], length, *sizes[axis + 1 :]])
        if op[0].numbers is not None and (ends := as_ints([start, start + length])):
            index = (*[slice(None)] * axis, slice(*ends))
            result = moved(op[0], result, operator.itemgetter(index))
        results.append(result)
        start += length
    return results


def _split_lengths(op: Op, size: Expr, count: int) -> list[Expr]:
    given: Elements = tuple(map(const, op.attr("split", ())))
    if op.has(1):
        given = op.elements(1) if op[1].static_shape else (None,) * count
    if not given:
        if op.opset < 18:
            return [op.divide(size, count)] * count
        chunk = ceil_div(size, count)
        return [maximum(minimum(chunk, size - chunk * index), 0) for index in range(count)]
    if len(given) != count:
        raise ShapeError(f"it has {count} outputs and {len(given)} lengths")
    rest = size - total(length for length in given if length is not None)
    if None not in given:
        op.equal(size, size - rest, "whole and summed sizes")
    if given.count(None) == 1:
        return [length or rest for length in given]
    return [length or op.fresh(index, rest) for index, length in enumerate(given)]
