"""The recommender operators of the domain `passlens`: sums of table rows, and one-hot codes."""

from math import prod

import numpy as np
import onnx_ir as ir

from ..ops import OWN_DOMAIN, Trait, declare
from ..ops.costs import SizedNode
from ..ops.traffic import elements_at, rows_of
from ..runtime.kernels.creation import one_hot
from ..runtime.registry import kernel, widened
from ..runtime.state import allocate, reserve
from ..runtime.values import Array
from ..shapes import Expr, TensorInfo, shape_rule
from ..shapes.inference.op import Op
from ..shapes.rules import generators
from ..shapes.rules.bags import note_bag_indices


def _sum_flops(node: SizedNode) -> int:
    return prod(node.input(1)) * prod(node.input(0)[1:])


declare(
    "SparseLengthsSum SparseLengthsSumSparse",
    "other",
    Trait.HALF_KERNEL,
    domain=OWN_DOMAIN,
    flops=_sum_flops,
    traffic=rows_of(0, 3, rows=elements_at(1)),
)
declare(
    "SparseLengthsWeightedSum SparseLengthsWeightedSumSparse",
    "other",
    Trait.HALF_KERNEL,
    domain=OWN_DOMAIN,
    flops=lambda node: 2 * _sum_flops(node),
    traffic=rows_of(0, 4, rows=elements_at(2)),
)
declare(
    "SparseLengthsSumSparseLookup SparseLengthsWeightedSumSparseLookup",
    "other",
    domain=OWN_DOMAIN,
    traffic=rows_of(2, rows=elements_at(0)),
)
declare("BatchOneHot CastedBatchOneHot CastedOneHot", "other", domain=OWN_DOMAIN)


def _runs(op: Op, indices: int, weights: int | None) -> tuple[Expr, Expr]:
    """How many indices and runs there are. The lengths are the input after the indices."""
    (count,), (bags,) = op.sizes(indices, 1), op.sizes(indices + 1, 1)
    note_bag_indices(op, count, bags)
    if weights is not None:
        (factors,) = op.sizes(weights, 1)
        note_bag_indices(op, factors, bags)
        op.equal(count, factors, "numbers of indices and weights")
    return count, bags


@shape_rule("SparseLengthsSum SparseLengthsSumSparse", domain=OWN_DOMAIN)
def _sum_shape(op: Op) -> TensorInfo:
    return op.tensor([_runs(op, 1, None)[1], *op.sizes(0)[1:]])


@shape_rule("SparseLengthsWeightedSum SparseLengthsWeightedSumSparse", domain=OWN_DOMAIN)
def _weighted_sum_shape(op: Op) -> TensorInfo:
    return op.tensor([_runs(op, 2, 1)[1], *op.sizes(0)[1:]])


@shape_rule("SparseLengthsSumSparseLookup SparseLengthsWeightedSumSparseLookup", domain=OWN_DOMAIN)
def _lookup_shapes(op: Op) -> list[TensorInfo]:
    count, bags = _runs(op, 0, 3 if op.has(3) else None)
    kept = op.at_most("kept", count)
    numbers = [op.tensor([size], ir.DataType.INT64) for size in (kept, bags)]
    return [*numbers, TensorInfo(op[3].dtype, (kept,))]


@shape_rule("BatchOneHot CastedBatchOneHot", domain=OWN_DOMAIN)
def _batch_one_hot_shape(op: Op) -> TensorInfo:
    rows, columns = op.sizes(0, 2)
    op.equal(columns, op.sizes(1, 1)[0], "numbers of columns and lengths")
    dtype = None if op.type == "BatchOneHot" else ir.DataType.FLOAT
    return op.tensor([rows, *op.sizes(2, 1)], dtype)


shape_rule("CastedOneHot", domain=OWN_DOMAIN)(generators.one_hot)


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


@kernel("SparseLengthsWeightedSum", domain=OWN_DOMAIN, copies=0)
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


@kernel("SparseLengthsSum", domain=OWN_DOMAIN, copies=0)
def plain_sum(table: Array, indices: Array, lengths: Array) -> Array:
    return weighted_sum(table, None, indices, lengths)


@kernel("SparseLengthsSumSparseLookup SparseLengthsWeightedSumSparseLookup", domain=OWN_DOMAIN)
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


@kernel("SparseLengthsWeightedSumSparse", domain=OWN_DOMAIN, copies=0)
def pruned_weighted_sum(
    table: Array, weights: Array | None, indices: Array, lengths: Array, mapping: Array
) -> Array:
    indices, lengths, weights = lookup(indices, lengths, mapping, weights)
    return weighted_sum(table, weights, indices, lengths)


@kernel("SparseLengthsSumSparse", domain=OWN_DOMAIN, copies=0)
def pruned_sum(table: Array, indices: Array, lengths: Array, mapping: Array) -> Array:
    return pruned_weighted_sum(table, None, indices, lengths, mapping)


@kernel("BatchOneHot", domain=OWN_DOMAIN, copies=0)
def batch_one_hot(x: Array, lengths: Array, values: Array) -> Array:
    lengths = _checked_lengths(lengths, values, "values")
    if x.ndim != 2 or x.shape[1] != len(lengths):
        raise ValueError(f"its input must be a matrix of {len(lengths)} columns, one a length")
    reserve((len(x), len(values)), x.dtype, copies=2)
    hits: Array = np.repeat(x, lengths, axis=1) == values
    return hits.astype(x.dtype)


@kernel("CastedBatchOneHot", domain=OWN_DOMAIN, copies=2)
def casted_batch_one_hot(x: Array, lengths: Array, values: Array) -> Array:
    return batch_one_hot(x.astype(np.int64), lengths, values).astype(np.float32)


@kernel("CastedOneHot", domain=OWN_DOMAIN, copies=2)
def casted_one_hot(x: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    return one_hot(x.astype(np.int64), depth, values, axis=axis)
