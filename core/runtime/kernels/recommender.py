"""The recommender operators of the domain `passlens`: sums of table rows, and one-hot codes."""

import numpy as np

from ..registry import kernel, widened
from ..state import allocate, reserve
from ..values import Array
from .creation import one_hot

_DOMAIN = "passlens"


def _checked_lengths(lengths: Array, items: Array, what: str) -> Array:
    if lengths.ndim != 1 or items.ndim != 1 or lengths.dtype.kind not in "iu":
        raise ValueError(f"its lengths and {what} must have rank 1, and the lengths be integers")
    if lengths.size and lengths.min() < 0:
        raise ValueError(f"the length {lengths.min()} is negative")
    if (total := sum(lengths.tolist())) != len(items):
        raise ValueError(f"the lengths add up to {total}, but there are {len(items)} {what}")
    return lengths.astype(np.int64)


def _look_up(table: Array, indices: Array, what: str) -> Array:
    """As in Gather, a negative index counts from the end."""
    if indices.dtype.kind != "i":
        raise ValueError("its indices must be signed integers")
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not -len(table) <= index < len(table):
            raise ValueError(f"the index {index} is outside its {what} of {len(table)} rows")
    reserve((len(indices), *table.shape[1:]), table.dtype, copies=2)
    return table.take(indices, axis=0)


def _check_weights(weights: Array | None, indices: Array) -> None:
    if weights is not None and weights.shape != indices.shape:
        raise ValueError(f"there are {weights.size} weights for {indices.size} indices")


@kernel("SparseLengthsWeightedSum", domain=_DOMAIN, copies=0)
def weighted_sum(table: Array, weights: Array | None, indices: Array, lengths: Array) -> Array:
    lengths = _checked_lengths(lengths, indices, "indices")
    _check_weights(weights, indices)
    rows = widened(_look_up(table, indices, "table"))
    if weights is not None:
        rows *= weights.reshape(-1, *[1] * (table.ndim - 1))
    sums = allocate((len(lengths), *table.shape[1:]), table.dtype, 0)
    if len(indices):
        # `reduceat` would give an empty run the next row.
        filled = lengths > 0
        sums[filled] = np.add.reduceat(rows, (lengths.cumsum() - lengths)[filled])
    return sums


@kernel("SparseLengthsSum", domain=_DOMAIN, copies=0)
def plain_sum(table: Array, indices: Array, lengths: Array) -> Array:
    return weighted_sum(table, None, indices, lengths)


@kernel("SparseLengthsSumSparseLookup", domain=_DOMAIN)
@kernel("SparseLengthsWeightedSumSparseLookup", domain=_DOMAIN)
def lookup(
    indices: Array, lengths: Array, mapping: Array, weights: Array | None = None
) -> tuple[Array, Array, Array | None]:
    lengths = _checked_lengths(lengths, indices, "indices")
    _check_weights(weights, indices)
    if mapping.ndim != 1:
        raise ValueError("its mapping must have rank 1")
    if len(mapping) == 1 and mapping[0] == 0:  # the table is not pruned
        return indices.astype(np.int64), lengths, weights
    rows = _look_up(mapping, indices, "mapping").astype(np.int64)
    kept = rows != -1
    kept_before = np.concatenate([[0], kept.cumsum()])
    kept_lengths = np.diff(kept_before[lengths.cumsum()], prepend=0)
    return rows[kept], kept_lengths, None if weights is None else weights[kept]


@kernel("SparseLengthsWeightedSumSparse", domain=_DOMAIN, copies=0)
def pruned_weighted_sum(
    table: Array, weights: Array | None, indices: Array, lengths: Array, mapping: Array
) -> Array:
    indices, lengths, weights = lookup(indices, lengths, mapping, weights)
    return weighted_sum(table, weights, indices, lengths)


@kernel("SparseLengthsSumSparse", domain=_DOMAIN, copies=0)
def pruned_sum(table: Array, indices: Array, lengths: Array, mapping: Array) -> Array:
    return pruned_weighted_sum(table, None, indices, lengths, mapping)


@kernel("BatchOneHot", domain=_DOMAIN, copies=0)
def batch_one_hot(x: Array, lengths: Array, values: Array) -> Array:
    lengths = _checked_lengths(lengths, values, "values")
    if x.ndim != 2 or x.shape[1] != len(lengths):
        raise ValueError(f"its input must be a matrix of {len(lengths)} columns, one a length")
    reserve((len(x), len(values)), x.dtype, copies=2)
    hits: Array = np.repeat(x, lengths, axis=1) == values
    return hits.astype(x.dtype)


@kernel("CastedBatchOneHot", domain=_DOMAIN, copies=2)
def casted_batch_one_hot(x: Array, lengths: Array, values: Array) -> Array:
    return batch_one_hot(x.astype(np.int64), lengths, values).astype(np.float32)


@kernel("CastedOneHot", domain=_DOMAIN, copies=2)
def casted_one_hot(x: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    return one_hot(x.astype(np.int64), depth, values, axis=axis)
