"""Recognising the input that holds a batch's bags, for the rules of loops and lookups."""

from ...symbolic.expr import Expr
from ..inference.findings import Bags
from ..inference.op import Op


def note_bag_indices(op: Op, count: Expr, bags: Expr | None) -> None:
    """These are the indices of all the bags in a batch, laid end to end, or some of them."""
    symbols, name = op.scope.findings.symbols, count.as_symbol()
    while name in symbols and (limit := symbols[name].limit) is not None:
        name = limit.as_symbol()
    if name and name in op.scope.run.inputs:
        op.scope.findings.bags.setdefault(name, Bags(op.scope.blame(op.node), bags))
