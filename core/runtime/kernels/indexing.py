"""Gathering and scattering by index."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..registry import kernel
from ..state import current_run, reserve
from ..values import Array
from .common import along, check_choice, check_same_type, on_axis


@kernel("Gather", copies=0)
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    axis = normalize_axis_index(axis, x.ndim)
    if indices.size * (x.nbytes or 1) > current_run().room:  # a cheap bound on the result
        reserve([*x.shape[:axis], indices.size, *x.shape[axis + 1 :]], x.dtype)
    if x.flags.c_contiguous and indices.ndim:
        return x.take(indices, axis)
    return np.asarray(x[on_axis(axis, indices)])  # `take` would first copy all of x


def _element_index(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """Each index's own position, with the index in place of its coordinate on `axis`."""
    if indices.ndim != x.ndim:
        raise ValueError("the data and the indices must have one rank")
    if not indices.size:
        return (indices,) * x.ndim
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


@kernel("GatherElements", copies=0)
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    reserve(indices.shape, x.dtype)
    return x[_element_index(x, indices, axis)]


def _coordinates(indices: Array) -> tuple[Any, ...]:
    return tuple([indices[..., axis] for axis in range(indices.shape[-1])])


@kernel("GatherND", copies=0)
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    lookups, depth = indices.shape[:-1], indices.shape[-1]
    shape = (*lookups, *x.shape[batch_dims + depth :])
    reserve(shape, x.dtype)
    # A batch axis of size 1 in the data broadcasts.
    batch = [along(axis, len(lookups), np.arange(x.shape[axis])) for axis in range(batch_dims)]
    found = x[(*batch, *_coordinates(indices), ...)]
    return found if depth else np.broadcast_to(found, shape).copy()


_COMBINE: dict[str, np.ufunc] = {
    "add": np.add,
    "max": np.maximum,
    "mean": np.add,
    "min": np.minimum,
    "mul": np.multiply,
}


def _scatter(x: Array, index: tuple[Any, ...], updates: Array, reduction: str) -> Array:
    check_choice("reduction", reduction, "none", *_COMBINE)
    check_same_type(x, updates)
    if reduction == "mean":
        return _scatter_mean(x, index, updates)
    result = x.copy()
    if reduction == "none":
        result[index] = updates
    else:
        _COMBINE[reduction].at(result, index, updates)
    return result


def _scatter_mean(x: Array, index: tuple[Any, ...], updates: Array) -> Array:
    reserve(x.shape, np.int64, copies=3)
    # Sum in a type that cannot overflow: for integers, Python's own.
    is_integer = x.dtype.kind in "iu"
    totals, counts = x.astype(object if is_integer else np.float64), np.ones(x.shape, np.int64)
    np.add.at(totals, index, updates.astype(totals.dtype))
    np.add.at(counts, index, 1)
    return np.asarray(totals // counts if is_integer else totals / counts).astype(x.dtype)


@kernel("Scatter ScatterElements")
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    if indices.shape != updates.shape:
        raise ValueError("the indices and the updates must have one shape")
    return _scatter(x, _element_index(x, indices, axis), updates, reduction)


@kernel("ScatterND")
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    expected = (*indices.shape[:-1], *x.shape[indices.shape[-1] :])
    if updates.shape != expected:
        raise ValueError(f"the updates must have the shape {list(expected)}")
    if not indices.shape[-1]:  # each update addresses the whole tensor
        whole = np.zeros(indices.shape[:-1], np.intp)
        return _scatter(x[None], (whole,), updates, reduction)[0, ...]
    return _scatter(x, _coordinates(indices), updates, reduction)


@kernel("TensorScatter")
def tensor_scatter(
    cache: Array,
    update: Array,
    starts: Array | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Array:
    check_choice("mode", mode, "linear", "circular")
    check_same_type(cache, update)
    result = cache.copy()
    batch = np.arange(len(cache))[:, None]
    places = np.arange(update.shape[axis]) + (0 if starts is None else starts[:, None])
    if mode == "circular":
        places %= cache.shape[axis]
    np.moveaxis(result, axis, 1)[batch, places] = np.moveaxis(update, axis, 1)
    return result
