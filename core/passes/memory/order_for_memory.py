"""Reordering nodes to lower the peak of live bytes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import onnx_ir as ir

from ...model.scopes import ModelIndex
from ...rewrite import Pass, Rewriter, register
from ...rewrite.registry import Phase
from ...support.text import format_bytes, listing

if TYPE_CHECKING:
    from .planning import Reordering

_LONGEST_FORMULA = 160


@register
@dataclass(frozen=True)
class OrderForMemory(Pass):
    """Reorders nodes to lower the peak of live bytes, at the bounds.

    A tensor takes memory from the node that makes it to the last that reads it, so it pays to
    finish one branch before starting the next, and to make a tensor only when it is needed. Small
    graphs get the best order there is, and no graph gets a worse one than it had.

    Every tensor needs a bound. Subgraphs are reordered too, and functions are not. Nodes that draw
    random numbers keep their order. The saved file holds the new order, but a runtime that sorts
    the nodes itself may not follow it.
    """

    name = "order-for-memory"
    needs_bounds = True
    keeps_tensors = True
    phase = Phase.ORDER

    def run(self, rewriter: Rewriter) -> None:
        from .planning import plan_order  # kept out of start-up

        model, bounds = rewriter.model, rewriter.data.bounds
        plan = rewriter.kept_for_replay(lambda: plan_order(model, bounds, self.skip))
        nodes, by_peak = ModelIndex(model).nodes, {each.peak: each for each in plan.reorderings}

        def reorder(node: ir.Node, rewriter: Rewriter) -> None:
            change = by_peak[str(node.name)]
            sentence = f"{_sentence(change)} {plan.outcome}"
            with rewriter.rewrite(node, sentence, formula=_formula(change)) as edit:
                stretch = [nodes[name] for name in (*change.constants, *change.new)]
                edit.reorder(stretch, moved=(nodes[name] for name in change.moved))

        rewriter.apply_at(reorder, [nodes[name] for name in by_peak])
        if plan.node is not None and not plan.reorderings:
            rewriter.remark(nodes[plan.node], plan.outcome, warn=not plan.is_bounded)


def _sentence(change: "Reordering") -> str:
    old, new = ({name: step for step, name in enumerate(o)} for o in (change.old, change.new))
    moves = {
        "earlier": [name for name in change.moved if new[name] < old[name]],
        "later": [name for name in change.moved if new[name] >= old[name]],
    }
    clauses = (f"{listing(names, 3)} {when}" for when, names in moves.items() if names)
    return (
        f"Runs {', and '.join(clauses)}, so that {format_bytes(change.saved)} less is live "
        f"than the {format_bytes(change.height)} at {change.peak}."
    )


def _formula(change: "Reordering") -> str:
    both = f"was: {', '.join(change.old)};  now: {', '.join(change.new)}"
    return both if len(both) <= _LONGEST_FORMULA else ""
