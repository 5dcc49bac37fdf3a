"""What the passes that lower precision share."""

from collections.abc import Iterable

import onnx_ir as ir

from ...model.graphs import nested_nodes
from ...ops import OWN_DOMAIN
from ...rewrite import blocklist
from ...rewrite.log import originals_of_copies
from ...rewrite.rewriter import Rewriter
from ...rewrite.upkeep import INLINE_RULE
from ...runtime import KERNELS
from ..cleanup.dead_code import remove_uncalled_functions
from ..cleanup.inlining import inline_call

BLOCKLIST_HELP = f"The nodes that stay in float32. {blocklist.HELP}"


def inline_unless_blocked(rewriter: Rewriter, entries: Iterable[str]) -> dict[str, str]:
    """Inline the calls that are not blocklisted, and give the reason for each node id that is.

    A function's body serves all its callers, while each call has its own ranges and weights.
    """
    model = rewriter.model
    blocked = blocklist.Blocklist(entries, model)
    reasons = {str(n.name): why for n in rewriter.nodes() if (why := blocked.reason(n))}
    tried: set[ir.Node] = set()
    while calls := [
        node
        for node in nested_nodes(model.graph)
        if node.op_identifier() in model.functions
        and not (node.domain == OWN_DOMAIN and KERNELS.of(node))
        and not (node.name in reasons or node in tried)
    ]:
        tried.update(calls)
        rewriter.apply_at(inline_call, calls, name=INLINE_RULE)
        copies = originals_of_copies(rewriter.rewrites).items()
        reasons |= {copy: reasons[original] for copy, original in copies if original in reasons}
    if tried:
        remove_uncalled_functions(rewriter)
        rewriter.infer_again()
    return reasons


def main_nodes(rewriter: Rewriter) -> list[ir.Node]:
    """Those of the main graph and its subgraphs."""
    return list(nested_nodes(rewriter.model.graph))


def is_float32(value: ir.Value | None, rewriter: Rewriter) -> bool:
    return rewriter.shapes[value].dtype is ir.DataType.FLOAT
