"""What the passes that lower precision share."""

from collections.abc import Callable, Iterable

import onnx_ir as ir

from ...model.graphs import nested_nodes
from ...ops import OWN_DOMAIN
from ...rewrite import blocklist
from ...rewrite.edit import Edit
from ...rewrite.names import rename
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
        for call in calls:
            for inner in nested_nodes(model.functions[call.op_identifier()].graph):
                if why := reasons.get(str(inner.name)):
                    reasons[f"{call.name}/{str(inner.name).rpartition('/')[2]}"] = why
        rewriter.apply_at(inline_call, calls, name=INLINE_RULE)
    if tried:
        remove_uncalled_functions(rewriter)
        rewriter.infer_again()
    return reasons


def main_nodes(rewriter: Rewriter) -> list[ir.Node]:
    """Those of the main graph and its subgraphs."""
    return list(nested_nodes(rewriter.model.graph))


def is_float32(value: ir.Value | None, rewriter: Rewriter) -> bool:
    return rewriter.shapes[value].dtype is ir.DataType.FLOAT


def route_through(
    edit: Edit, rewriter: Rewriter, value: ir.Value, build: Callable[[ir.Value], ir.Value]
) -> None:
    """Put the nodes that `build` makes behind a node's output. Their result takes its name.

    So a tensor keeps its name through lowering, which is how its error is found.
    """
    maker, name, earlier = value.producer(), value.name, len(edit.added)
    assert maker is not None
    result = build(value)
    nodes = list(edit.added)[earlier:]
    own_uses = [(node, index) for node, index in value.uses() if node in nodes]
    maker.append(nodes)
    edit.replace(value, result)
    for node, index in own_uses:
        node.replace_input_with(index, value)
    name_after(rewriter, value, name, "raw")


def name_after(rewriter: Rewriter, value: ir.Value, source: str | None, suffix: str) -> ir.Value:
    rename(value, rewriter.names.tensor(f"{source}_{suffix}"))
    return value
