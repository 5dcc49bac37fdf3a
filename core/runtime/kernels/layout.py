"""Operators that rearrange a tensor without computing on it. Most return a view."""

import itertools
import math
from operator import add
from typing import Any, Literal, get_args

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..registry import kernel
from ..state import allocate, current_run, reserve
from ..values import Array
from .common import (
    Ints,
    as_matrix,
    check_choice,
    check_same_type,
    ints,
    on_axis,
    region,
    scalar,
    zero_of,
)

PadMode = Literal["constant", "reflect", "edge", "wrap"]
_PAD_MODES = get_args(PadMode)
_WHOLE = slice(None)


@kernel("Identity", copies=0)
def identity(x: Any) -> Any:
    return x


@kernel("Shape", copies=0)
def shape_of(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@kernel("Size", copies=0)
def size_of(x: Array) -> Array:
    return np.array(x.size, np.int64)


def _reserve_unless_view(x: Array) -> None:
    if not x.flags.c_contiguous:
        current_run().reserve(x.nbytes)


@kernel("Reshape", copies=0)
def reshape(x: Array, shape: Ints, *, allowzero: int = 0) -> Array:
    sizes = ints(shape)
    if sizes and min(sizes) < -1:
        raise ValueError(f"the shape {sizes} has a size below -1")
    if 0 in sizes:
        sizes = _with_zeros_settled(x, sizes, allowzero)
    _reserve_unless_view(x)
    return x.reshape(sizes)


def _with_zeros_settled(x: Array, sizes: list[int], allowzero: int) -> list[int]:
    if not allowzero:
        if 0 in sizes[x.ndim :]:
            raise ValueError(f"the shape {sizes} copies an axis that the input lacks")
        return [size or x.shape[axis] for axis, size in enumerate(sizes)]
    if -1 in sizes:
        # The standard leaves this -1 open, yet exports meet it with an empty key/value cache.
        # onnxruntime works it out from the axes that are not empty.
        have, others = (math.prod(n for n in dims if n > 0) for dims in (x.shape, sizes))
        if have % others == 0:
            sizes[sizes.index(-1)] = have // others
    return sizes


@kernel("Flatten", copies=0)
def flatten(x: Array, *, axis: int = 1) -> Array:
    _reserve_unless_view(x)
    return as_matrix(x, axis)


@kernel("Squeeze", copies=0)
def squeeze(x: Array, axes: Ints | None = None) -> Array:
    # As in onnxruntime, an empty list of axes is like none: every axis of size 1 goes.
    return x.squeeze(None if axes is None else tuple(ints(axes)) or None)


@kernel("Unsqueeze", copies=0)
def unsqueeze(x: Array, axes: Ints) -> Array:
    added = ints(axes)
    if len(added) == 1:  # the usual case, and exports hold hundreds of them
        result: Array = x[on_axis(normalize_axis_index(added[0], x.ndim + 1), None)]
        return result
    return np.expand_dims(x, added)


@kernel("Transpose", copies=0)
def transpose(x: Array, *, perm: tuple[int, ...] | None = None) -> Array:
    return x.transpose(perm)


@kernel("Concat", copies=0)
def concat(*parts: Array, axis: int) -> Array:
    check_same_type(*parts)
    current_run().reserve(sum([part.nbytes for part in parts]))
    return np.concatenate(parts, axis)


def cut(x: Array, sizes: list[int], axis: int) -> list[Array]:
    """Consecutive pieces of these sizes."""
    axis = normalize_axis_index(axis, x.ndim)
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise ValueError(f"an axis of size {x.shape[axis]} cannot be split into {sizes}")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[on_axis(axis, slice(start, end))] for start, end in edges]


@kernel("Split", copies=0)
def split(
    x: Array, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> tuple[Array, ...]:
    sizes = [] if split is None else list(map(int, ints(split)))  # floats in opset 1
    if not sizes and num_outputs:
        size = -(-x.shape[axis] // num_outputs)
        sizes = [size] * (num_outputs - 1) + [x.shape[axis] - size * (num_outputs - 1)]
    return tuple(cut(x, sizes or [x.shape[axis] // outputs] * outputs, axis))


@kernel("Slice", copies=0)
def slice_of(
    x: Array, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Array:
    begins, stops = ints(starts), ints(ends)
    chosen = range(len(begins)) if axes is None else ints(axes)
    strides = [1] * len(begins) if steps is None else ints(steps)
    if not len(begins) == len(stops) == len(chosen) == len(strides):
        raise ValueError("its starts, ends, axes and steps differ in length")
    index: list[Any] = [_WHOLE] * x.ndim
    for i, given in enumerate(chosen):
        axis = normalize_axis_index(given, x.ndim)
        if index[axis] is not _WHOLE:
            raise ValueError(f"it names axis {axis} twice")
        # Going backwards from before the axis, ONNX starts at 0 where Python takes nothing.
        index[axis] = slice(max(begins[i], -x.shape[axis]), stops[i], strides[i])
    return x[tuple(index) or ...]


@kernel("Expand", copies=0)
def expand(x: Array, shape: Array) -> Array:
    wanted = ints(shape)
    rank = max(x.ndim, len(wanted))
    pairs = zip(([1] * rank + list(x.shape))[-rank:], ([1] * rank + wanted)[-rank:], strict=True)
    sizes = [have if want == 1 else want for have, want in pairs]
    if tuple(sizes) == x.shape:
        return x
    result = allocate(sizes, x.dtype)
    result[...] = x
    return result


@kernel("Tile", copies=0)
def tile(x: Array, repeats: Array) -> Array:
    counts = ints(repeats)
    if len(counts) != x.ndim or min(counts, default=0) < 0:
        raise ValueError(f"the repeats {counts} do not give a count for each axis")
    sizes = [size * count for size, count in zip(x.shape, counts, strict=True)]
    if 0 in sizes:
        return np.empty(sizes, x.dtype)
    reserve(sizes, x.dtype)
    return np.tile(x, counts)


@kernel("Pad", copies=0)
def pad(
    x: Array,
    pads: Ints,
    value: Any = None,
    axes: Array | None = None,
    *,
    mode: PadMode = "constant",
) -> Array:
    check_choice("mode", mode, *_PAD_MODES)
    amounts = ints(pads)
    count = x.ndim if axes is None else axes.size
    if len(amounts) != 2 * count:
        raise ValueError(f"it needs {2 * count} pads, and has {len(amounts)}")
    before, after = amounts[:count], amounts[count:]
    if axes is not None:
        before, after = [0] * x.ndim, [0] * x.ndim
        for i, axis in enumerate(normalize_axis_tuple(ints(axes), x.ndim)):
            before[axis], after[axis] = amounts[i], amounts[count + i]
    sizes = list(map(add, x.shape, map(add, before, after)))
    if amounts and min(amounts) < 0:  # a negative amount crops
        ends = [amount if amount < 0 else None for amount in after]
        x = x[tuple(map(slice, [max(-amount, 0) for amount in before], ends))]
        before, after = ([max(amount, 0) for amount in side] for side in (before, after))
    if mode == "constant" or not x.ndim or 0 in sizes:
        result = allocate(sizes, x.dtype, scalar(value, zero_of(x.dtype)))
        result[region(before, x.shape)] = x
        return result
    reserve(sizes, x.dtype)
    return np.pad(x, list(zip(before, after, strict=True)), mode)


@kernel("DepthToSpace")
def depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    check_choice("mode", mode, "DCR", "CRD")
    batch, depth, height, width = x.shape
    channels = depth // blocksize**2
    if mode == "DCR":
        blocks = x.reshape(batch, blocksize, blocksize, channels, height, width)
        blocks = blocks.transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, channels, blocksize, blocksize, height, width)
        blocks = blocks.transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, channels, height * blocksize, width * blocksize)


@kernel("SpaceToDepth")
def space_to_depth(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    check_choice("mode", mode, "DCR", "CRD")
    batch, channels = x.shape[:2]
    height, width = (size // blocksize for size in x.shape[2:])
    blocks = x.reshape(batch, channels, height, blocksize, width, blocksize)
    blocks = blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return blocks.reshape(batch, channels * blocksize**2, height, width)


@kernel("Trilu", copies=2)
def trilu(x: Array, k: Array | None = None, *, upper: int = 1) -> Array:
    if not x.size:
        return x
    rows, columns = x.shape[-2:]
    diagonal = 0 if k is None else min(max(k.item(), -rows), columns)
    below = np.tri(rows, columns, diagonal - bool(upper), dtype=bool)
    return np.where(~below if upper else below, x, np.array(zero_of(x.dtype), x.dtype))


@kernel("ReverseSequence")
def reverse_sequence(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Array:
    result = x.copy()
    rows = np.moveaxis(result, (batch_axis, time_axis), (0, 1))
    for row, length in zip(rows, ints(lengths), strict=True):
        if not 0 <= length <= len(row):
            raise ValueError(f"the length {length} does not fit a sequence of {len(row)}")
        row[:length] = row[:length][::-1]
    return result
