"""Removing what no output depends on."""

from dataclasses import dataclass

import onnx_ir as ir

from ...model import subgraphs_of
from ...model.extras import extras_of
from ...model.graphs import called_functions, function_key
from ...ops import Trait
from ...rewrite import Pass, Rewriter, register
from ...rewrite.edit import is_used
from ...support.text import listing, plural


@register
@dataclass(frozen=True)
class RemoveDeadCode(Pass):
    """Removes nodes, weights, functions and optional outputs that no output depends on.

    Nodes are visited from last to first, so a whole unused branch goes at once. A tensor that only
    the body of an If or a Loop reads is in use. The model's inputs stay, even unused ones, since
    callers pass them.
    """

    name = "remove-dead-code"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply_at(remove_dead_node, reversed(rewriter.nodes()))
        rewriter.apply_at(remove_unread_results, reversed(rewriter.nodes("If", "Loop")))
        rewriter.apply(remove_optional_outputs, Trait.SPARE_OUTPUTS)
        # The log ties each rewrite to a node. Here a body's first node stands in.
        graphs = rewriter.graphs()
        rewriter.apply_at(remove_unread_weights, [graph[0] for graph in graphs if len(graph)])
        remove_uncalled_functions(rewriter)


def remove_dead_node(node: ir.Node, rewriter: Rewriter) -> None:
    # An operator without outputs is there for its effect.
    if not node.outputs or any(map(is_used, node.outputs)):
        return
    with rewriter.rewrite(node, f"Removed {node.name}: nothing reads its result.") as edit:
        edit.drop_if_unused(*node.outputs)


def remove_unread_results(node: ir.Node, rewriter: Rewriter) -> None:
    """A Loop's carried values stay, as the next iteration reads them."""
    is_loop = node.op_type == "Loop"
    first = max(len(node.inputs) - 2, 0) if is_loop else 0
    unread = [i for i in range(first, len(node.outputs)) if not is_used(node.outputs[i])]
    bodies = [body for _, body in subgraphs_of(node)]
    if not unread or len(bodies) != (1 if is_loop else 2):
        return
    names = listing([str(node.outputs[position].name) for position in unread])
    sentence = f"{node.name} no longer gives {names}: nothing reads that."
    with rewriter.rewrite(node, sentence) as edit:
        for body in bodies:
            # A Loop's body gives its condition first.
            edit.drop_results(body, [position + is_loop for position in unread])
        edit.drop_outputs(node, unread)


def remove_optional_outputs(node: ir.Node, rewriter: Rewriter) -> None:
    kept = len(node.outputs)
    while kept > 1 and not is_used(node.outputs[kept - 1]):
        kept -= 1
    names = [value.name for value in node.outputs[kept:] if value.name]
    if not names:
        return
    sentence = f"{node.name} no longer gives {listing(names)}: that is optional, and unread."
    with rewriter.rewrite(node, sentence) as edit:
        edit.drop_outputs(node, range(kept, len(node.outputs)))


def remove_unread_weights(first: ir.Node, rewriter: Rewriter) -> None:
    assert first.graph is not None
    weights = first.graph.initializers.values()
    unread = [value for value in weights if not is_used(value) and not value.is_graph_input()]
    if not unread:
        return
    names = listing([str(value.name) for value in unread])
    sentence = f"Removed {plural(len(unread), 'weight')} that nothing reads: {names}."
    with rewriter.rewrite(first, sentence) as edit:
        edit.drop_if_unused(*unread)


def remove_uncalled_functions(rewriter: Rewriter) -> None:
    model = rewriter.model
    called = set(extras_of(model).training_functions & model.functions.keys())
    callers = [model.graph, *(model.functions[key].graph for key in called)]
    called.update(function.identifier() for function in called_functions(model, callers))
    if not (uncalled := [f for key, f in model.functions.items() if key not in called]):
        return

    def remove_functions(node: ir.Node, rewriter: Rewriter) -> None:
        names = listing([function_key(function) for function in uncalled])
        with rewriter.rewrite(node, f"Removed {names}, which nothing calls.") as edit:
            for function in uncalled:
                edit.drop_function(function)

    inside = [node for function in uncalled for node in function]
    rewriter.apply_at(remove_functions, [*inside, *model.graph][:1], anywhere=True)
