"""The recommender operators of the domain `passlens`."""

import onnx_ir as ir

from ...symbolic.expr import Expr
from ..inference.findings import Bags
from ..inference.info import TensorInfo
from ..inference.op import Op
from ..inference.registry import rule
from .generators import one_hot

_DOMAIN = "passlens"


def note_bag_indices(op: Op, count: Expr, bags: Expr | None) -> None:
    """These are the indices of all the bags in a batch, laid end to end, or some of them."""
    symbols, name = op.scope.findings.symbols, count.as_symbol()
    while name in symbols and (limit := symbols[name].limit) is not None:
        name = limit.as_symbol()
    if name and name in op.scope.run.inputs:
        op.scope.findings.bags.setdefault(name, Bags(op.scope.blame(op.node), bags))


def _runs(op: Op, indices: int, weights: int | None) -> tuple[Expr, Expr]:
    """How many indices and runs there are. The lengths are the input after the indices."""
    (count,), (bags,) = op.sizes(indices, 1), op.sizes(indices + 1, 1)
    note_bag_indices(op, count, bags)
    if weights is not None:
        (factors,) = op.sizes(weights, 1)
        note_bag_indices(op, factors, bags)
        op.equal(count, factors, "numbers of indices and weights")
    return count, bags


@rule("SparseLengthsSum SparseLengthsSumSparse", domain=_DOMAIN)
def sparse_lengths_sum(op: Op) -> TensorInfo:
    return op.tensor([_runs(op, 1, None)[1], *op.sizes(0)[1:]])


@rule("SparseLengthsWeightedSum SparseLengthsWeightedSumSparse", domain=_DOMAIN)
def sparse_lengths_weighted_sum(op: Op) -> TensorInfo:
    return op.tensor([_runs(op, 2, 1)[1], *op.sizes(0)[1:]])


@rule("SparseLengthsSumSparseLookup SparseLengthsWeightedSumSparseLookup", domain=_DOMAIN)
def sparse_lookup(op: Op) -> list[TensorInfo]:
    count, bags = _runs(op, 0, 3 if op.has(3) else None)
    kept = op.at_most("kept", count)
    numbers = [op.tensor([size], ir.DataType.INT64) for size in (kept, bags)]
    return [*numbers, TensorInfo(op[3].dtype, (kept,))]


@rule("BatchOneHot CastedBatchOneHot", domain=_DOMAIN)
def batch_one_hot(op: Op) -> TensorInfo:
    rows, columns = op.sizes(0, 2)
    op.equal(columns, op.sizes(1, 1)[0], "numbers of columns and lengths")
    dtype = None if op.type == "BatchOneHot" else ir.DataType.FLOAT
    return op.tensor([rows, *op.sizes(2, 1)], dtype)


rule("CastedOneHot", domain=_DOMAIN)(one_hot)
