"""Operators that reduce or accumulate along axes."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..registry import kernel
from ..state import reserve
from ..values import Array
from .common import Ints, extremes, ints, on_axis

Axes = tuple[int, ...]  # distinct, and not negative
Reduction = Callable[[Array, Axes], Array]  # keeps the reduced axes, with size 1


def _reduction(op_type: str, copies: int = 0) -> Callable[[Reduction], Reduction]:
    def register(reduction: Reduction) -> Reduction:
        @kernel(op_type, copies=copies, widen=True)
        def run(
            x: Array, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
        ) -> Array:
            listed = () if axes is None else tuple(ints(axes))
            chosen = _chosen_axes(listed, x.ndim, noop_with_empty_axes)
            reserve([_split(x.shape, chosen).results], x.dtype)
            result = np.asarray(reduction(x, chosen), x.dtype)
            return result if keepdims else result.squeeze(chosen)

        return reduction

    return register


@lru_cache(maxsize=256)
def _chosen_axes(listed: Axes, rank: int, noop_with_empty_axes: int) -> Axes:
    chosen = tuple({normalize_axis_index(axis, rank) for axis in listed})
    return chosen if chosen or noop_with_empty_axes else tuple(range(rank))


class _Split(NamedTuple):
    kept_shape: tuple[int, ...]
    results: int
    length: int  # how many elements make one result
    has_short_rows: bool  # those are the last few, and there are many results


@lru_cache(maxsize=1024)
def _split(shape: tuple[int, ...], axes: Axes) -> _Split:
    kept_shape = tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    results, length = math.prod(kept_shape), math.prod([shape[axis] for axis in axes])
    are_last = min(axes, default=-1) == len(shape) - len(axes)
    return _Split(kept_shape, results, length, are_last and length <= 4096 <= results * length)


def _as_short_rows(x: Array, split: _Split) -> Array | None:
    """A row for each result, if the reduction is over the last few elements of a float array.

    NumPy's reductions have a high cost for each row, which BLAS and `argmax` do not.
    """
    suits = split.has_short_rows and x.dtype.char in "fd" and x.flags.c_contiguous
    return x.reshape(split.results, split.length) if suits else None


@lru_cache(maxsize=64)
def _ones(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(length, dtype)


@_reduction("ReduceSum")
def reduce_sum(x: Array, axes: Axes) -> Array:
    split = _split(x.shape, axes)
    if (rows := _as_short_rows(x, split)) is not None:
        sums: Array = np.vecdot(rows, _ones(split.length, x.dtype))
        return sums.reshape(split.kept_shape)
    return np.add.reduce(x, axes, keepdims=True)


@_reduction("ReduceMean")
def reduce_mean(x: Array, axes: Axes) -> Array:
    # The mean of nothing is undefined. It is 0 here, as in onnxruntime.
    return reduce_sum(x, axes) / (_split(x.shape, axes).length or 1)


@_reduction("ReduceProd")
def reduce_prod(x: Array, axes: Axes) -> Array:
    return np.multiply.reduce(x, axes, keepdims=True)


@_reduction("ReduceMax")
def reduce_max(x: Array, axes: Axes) -> Array:
    split = _split(x.shape, axes)
    # `argmax` would copy an array that is read-only.
    if x.flags.writeable and (rows := _as_short_rows(x, split)) is not None:
        return np.asarray(rows[np.arange(len(rows)), rows.argmax(1)].reshape(split.kept_shape))
    return np.maximum.reduce(x, axes, keepdims=True, initial=extremes(x.dtype)[0])


@_reduction("ReduceMin")
def reduce_min(x: Array, axes: Axes) -> Array:
    return np.minimum.reduce(x, axes, keepdims=True, initial=extremes(x.dtype)[1])


@_reduction("ReduceL1", copies=1)
def reduce_l1(x: Array, axes: Axes) -> Array:
    return reduce_sum(np.abs(x), axes)


@_reduction("ReduceSumSquare", copies=1)
def reduce_sum_square(x: Array, axes: Axes) -> Array:
    return reduce_sum(x * x, axes)


@_reduction("ReduceL2", copies=1)
def reduce_l2(x: Array, axes: Axes) -> Array:
    return np.sqrt(reduce_sum_square(x, axes))


@_reduction("ReduceLogSum")
def reduce_log_sum(x: Array, axes: Axes) -> Array:
    return np.log(reduce_sum(x, axes))


@_reduction("ReduceLogSumExp", copies=2)
def reduce_log_sum_exp(x: Array, axes: Axes) -> Array:
    peak = reduce_max(x, axes)
    shift = np.where(np.isfinite(peak), peak, 0)
    return reduce_log_sum(np.exp(x - shift), axes) + shift


def _position(find: Callable[..., Array]) -> Callable[..., Array]:
    def run(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        if select_last_index:
            found = x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=bool(keepdims))
        else:
            found = find(x, axis, keepdims=bool(keepdims))
        return np.asarray(found, np.int64)

    return run


kernel("ArgMax", widen=True)(_position(np.argmax))
kernel("ArgMin", widen=True)(_position(np.argmin))


def _cumulative(ufunc: np.ufunc) -> Callable[..., Array]:
    def run(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Array:
        along = normalize_axis_index(axis.item(), x.ndim)
        result = np.full_like(x, ufunc.identity)
        source, target = (np.flip(x, along), np.flip(result, along)) if reverse else (x, result)
        if exclusive:
            source = source[on_axis(along, slice(-1))]
            target = target[on_axis(along, slice(1, None))]
        ufunc.accumulate(source, along, x.dtype, target)
        return result

    return run


kernel("CumSum", widen=True)(_cumulative(np.add))
kernel("CumProd", widen=True)(_cumulative(np.multiply))
