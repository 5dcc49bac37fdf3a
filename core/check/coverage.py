"""The parts of a model that its runs say nothing about."""

from collections.abc import Callable, Iterable, Sequence

import onnx_ir as ir

from ..inputs.branches import Branches
from ..inputs.trace import Trace
from ..model import all_nodes, subgraphs_of
from ..model.graphs import nested_nodes
from ..rewrite import Rewrite
from ..runtime import how_it_runs
from ..runtime.comparing import compare_outputs
from ..support.text import listing


def unseen_nodes(model: ir.Model, traces: Sequence[Trace]) -> dict[str, str]:
    """The nodes that can affect an output, but did so in no run. Each id comes with the cause."""
    ran = frozenset[str]().union(*(trace.ran for trace in traces))
    telling = set[str]().union(*(trace.telling_outputs for trace in traces))
    outputs = list(model.graph.outputs)
    blank = [value for value in outputs if value.name not in telling]
    if not blank and all(node.name in ran for node in all_nodes(model)):
        return {}
    branches = Branches(model)
    impossible = {branch.graph for branch in branches.impossible(ran)}

    def is_possible(node: ir.Node) -> bool:
        return node.graph not in impossible

    seen = _sources(model, (v for v in outputs if v not in blank), lambda node: node.name in ran)
    causes: dict[str, str] = {}
    for value in blank:
        cause = f"it feeds only '{value.name}', which was always empty or without a finite value"
        causes |= dict.fromkeys(_sources(model, [value], is_possible), cause)
    for branch in branches.missed(ran):
        feeding = _sources(model, branch.graph.outputs, is_possible)
        causes |= dict.fromkeys(feeding, f"it feeds only {branch}, which no input reached")
        inside = (str(node.name) for node in nested_nodes(branch.graph))
        causes |= dict.fromkeys(inside, f"it is in {branch}, which no input reached")
    needed = _sources(model, outputs, is_possible)
    return {name: causes.get(name, "it never ran") for name in needed if name not in seen}


def unseen_rewrites(rewrites: Iterable[Rewrite], unseen: dict[str, str]) -> str | None:
    """A sentence that names the rewrites at such nodes, if there are any."""
    unseen, found = dict(unseen), []
    for rewrite in rewrites:
        node = next((name for name in (rewrite.node, *rewrite.altered) if name in unseen), None)
        if node is not None:
            found.append((rewrite, unseen[node]))
            unseen |= dict.fromkeys(rewrite.added, unseen[node])
    if not found:
        return None
    (first, cause), others = found[0], [f"'{rewrite.node}'" for rewrite, _ in found[1:]]
    sentence = f"The rewrite of '{first.node}' by {first.pass_name} was not checked: {cause}."
    return f"{sentence} Nor were those of {listing(others, 3)}." if others else sentence


def hidden_change(
    before: Trace, after: Trace, rewrites: Iterable[Rewrite], tolerance: float | None
) -> str | None:
    """A sentence on a step such as ArgMax whose operand has moved, although its result has not.

    Other inputs would probably move the result too, so equal outputs are no proof.
    """
    altered = {name for rewrite in rewrites for name in rewrite.altered}
    for name, old in before.steps.items():
        if (new := after.steps.get(name)) is None:
            continue
        is_same_node = name not in altered and old.shapes == new.shapes
        for entry in compare_outputs(old.operands, new.operands, tolerance):
            if is_same_node and not entry.matches:
                return f"The outputs match, but '{name}' hides a change: its operand {entry}."
        if old.checksums != new.checksums:
            break  # rounding has flipped it, which moves all that follows
    return None


def _sources(
    model: ir.Model, values: Iterable[ir.Value], counts: Callable[[ir.Node], bool]
) -> dict[str, None]:
    """The ids of the nodes that the values come from, by way of nodes that count."""
    found: dict[str, None] = {}
    pending: list[ir.Value | None] = list(values)
    while pending:
        value = pending.pop()
        node = None if value is None else value.producer()
        if node is None or node.name in found or not counts(node):
            continue
        found[str(node.name)] = None
        pending += node.inputs
        for _, body in subgraphs_of(node):
            pending.extend(body.outputs)
        function = model.functions.get(node.op_identifier())
        # Where a kernel stands in for the body, no rule may edit that.
        if function is not None and how_it_runs(node, model) == "function":
            pending.extend(function.outputs)
    return found
