"""Marking the tensors that quantization will round."""

from dataclasses import dataclass
from functools import partial

import onnx_ir as ir

from ...model import constant_tensor, subgraphs_of
from ...model.graphs import defined_values
from ...ops import OWN_DOMAIN, is_kind
from ...quantization import fragile, operators
from ...quantization.operators import is_observer
from ...quantization.placement import Observation, Placement, Skip, is_int8_product, is_lookup
from ...quantization.products import behind_detour
from ...rewrite.functions import define_function
from ...rewrite.options import option
from ...rewrite.registry import Pass, Phase, register
from ...rewrite.rewriter import Rewriter
from ..cleanup.folding import FoldConstants
from .preparation import (
    BLOCKLIST_HELP,
    inline_unless_blocked,
    main_nodes,
)


@register
@dataclass(frozen=True)
class InsertObservers(Pass):
    """Marks each tensor that quantize would round, with a node that passes it on unchanged.

    A value needs observing when it is a float tensor, and its producer or a reader is quantizable:
    Conv, ConvTranspose, Gemm, MatMul, Add, Mul or Relu. Weights and embedding tables get a
    WeightObserver, and Reshape, Transpose, Flatten and MaxPool share their input's observer.

    Biases are skipped, and so is the inner value of Conv, Gemm or Add → Relu and of MatMul → bias
    Add, since a backend runs each pair as one. Attention masks, divisors and arithmetic on sizes
    stay in float, because rounding would break them. A remark gives the reason for each value.
    """

    name = "insert-observers"
    phase = Phase.OBSERVE

    blocklist: tuple[str, ...] = option((), BLOCKLIST_HELP)

    def run(self, rewriter: Rewriter) -> None:
        blocked = inline_unless_blocked(rewriter, self.blocklist)
        if not observers_in(rewriter):
            insert_observers(rewriter, blocked, explain_all=True)


def observers_in(rewriter: Rewriter) -> list[ir.Node]:
    return list(filter(is_observer, main_nodes(rewriter)))


def placement_for(rewriter: Rewriter, blocked: dict[str, str]) -> Placement:
    nodes = main_nodes(rewriter)
    broken = fragile.under_int8(nodes)
    reasons = {str(node.name): why for node, why in broken.items()}
    return Placement(nodes, rewriter.shapes, reasons | blocked)


def insert_observers(rewriter: Rewriter, blocked: dict[str, str], explain_all: bool) -> Placement:
    """Without `explain_all`, only the values that one would expect an observer on get a remark."""
    _expose_weights(rewriter)
    nodes, placement = main_nodes(rewriter), placement_for(rewriter, blocked)
    owners = {body: node for node in nodes for _, body in subgraphs_of(node)}
    values = [v for graph in (rewriter.model.graph, *owners) for v in defined_values(graph)]
    # All is decided first, since an observer changes who reads a value.
    decisions = [(v, placement.decide(v), placement.uses(v)) for v in values]
    for value, decision, uses in decisions:
        if isinstance(decision, list):
            for wanted in decision:
                anchor = value.producer() if wanted.uses is None else wanted.uses[0][0]
                while anchor is not None and anchor.graph is not value.graph:
                    anchor = owners[anchor.graph]  # type: ignore[index]
                assert anchor is not None
                rewriter.apply_at(partial(_observe, value, wanted), [anchor], name="observe")
        elif explain_all or decision.is_notable:
            _explain(rewriter, value, decision, [node for node, _ in uses])
    return placement


def _explain(rewriter: Rewriter, value: ir.Value, skip: Skip, readers: list[ir.Node]) -> None:
    """At the node on whose card the value shows."""
    maker = [] if constant_tensor(value) is not None else [value.producer()]
    places = [node for node in (*maker, *readers) if node is not None]

    def observe(node: ir.Node, rewriter: Rewriter) -> None:
        rewriter.remark(node, f"No observer for '{value.name}': {skip.why}.")

    rewriter.apply_at(observe, places[:1])


def _observe(value: ir.Value, wanted: Observation, anchor: ir.Node, rewriter: Rewriter) -> None:
    each = "" if wanted.axis is None else f", with a range for each index of axis {wanted.axis}"
    with rewriter.rewrite(anchor, f"Observing '{value.name}'{each}: {wanted.why}.") as edit:
        definition = operators.observer(wanted.kind, rewriter.opset(anchor))
        function = ir.serde.deserialize_function(definition)
        if function.identifier() not in rewriter.model.functions:
            define_function(rewriter, edit, function)

        def observed(source: ir.Value) -> ir.Value:
            return edit.node(
                wanted.kind, [source], {"axis": wanted.axis}, domain=OWN_DOMAIN
            ).outputs[0]

        if wanted.uses is None:
            edit.route_through(value, observed)
        else:
            edit.reroute(wanted.uses, edit.name_after(observed(value), value.name, "rounded"))


def _expose_weights(rewriter: Rewriter) -> None:
    """Fold what stands between a weight and its product, even where that copies a shared one."""
    detours: dict[ir.Node, None] = {}
    for node in main_nodes(rewriter):
        if not (is_int8_product(node) or is_kind(node, "Add", "Gather")) or is_lookup(node):
            continue
        for value, detour in map(behind_detour, node.inputs):
            if (tensor := constant_tensor(value)) is not None and tensor.dtype.is_floating_point():
                detours.update(dict.fromkeys(detour))
    FoldConstants(max_growth=2**62).fold_at(detours, rewriter)
