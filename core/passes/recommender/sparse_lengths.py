"""Taking the lookup of a pruned table out of its sum."""

from dataclasses import dataclass

import onnx_ir as ir

from ...model import constant_array
from ...rewrite.registry import Pass, register
from ...rewrite.rewriter import Rewriter
from ..cleanup.dead_code import remove_uncalled_functions
from ..common.fusing import require_opset
from .definitions import OLDEST_OPSET, call, calls_of

_INPUT_COUNTS = {"SparseLengthsSumSparse": 4, "SparseLengthsWeightedSumSparse": 5}


@register
@dataclass(frozen=True)
class SplitSparseLengthsSum(Pass):
    """Splits a sum over a pruned table into a lookup and a plain sum.

    A pruned table has lost rows, so a mapping gives each old index its new row, or -1. The lookup
    applies the mapping, drops the indices at -1 and shortens their runs. What is left is a plain
    SparseLengthsSum, which an accelerator may support. A mapping of exactly [0] means that the
    table is not pruned, and then no lookup is needed.
    """

    name = "split-sparse-lengths-sum"

    def run(self, rewriter: Rewriter) -> None:
        if nodes := calls_of(rewriter, *_INPUT_COUNTS):
            rewriter.apply_at(split_lookup, nodes)
            remove_uncalled_functions(rewriter)


def split_lookup(node: ir.Node, rewriter: Rewriter) -> None:
    if len(node.inputs) != _INPUT_COUNTS[node.op_type] or None in node.inputs:
        return
    require_opset("SparseLengthsSum", OLDEST_OPSET, node, rewriter)
    table, *weights, indices, lengths, mapping = node.inputs
    plain, known = node.op_type.removesuffix("Sparse"), constant_array(mapping)
    is_pruned = known is None or known.shape != (1,) or known[0] != 0
    sentence = (
        f"Split {node.name} into a lookup, which maps its indices and drops the pruned ones, "
        f"and a plain {plain}."
        if is_pruned
        else f"Made {node.name} a plain {plain}: its mapping is [0], so no row is pruned."
    )
    with rewriter.rewrite(node, sentence) as edit:
        if is_pruned:
            operands = [indices, lengths, mapping, *weights]
            lookup = call(rewriter, edit, f"{node.op_type}Lookup", operands)
            indices, lengths, weights = lookup.outputs[0], lookup.outputs[1], [*lookup.outputs[2:]]
        sums = call(rewriter, edit, plain, [table, *weights, indices, lengths])
        edit.replace(node.outputs[0], sums.outputs[0])
