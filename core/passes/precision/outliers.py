"""Smoothing the inputs of the products that are about to become int8."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import onnx_ir as ir

from ...quantization.products import SMOOTH_RULE, Product, products_among
from ...rewrite import Rewriter
from .preparation import main_nodes

if TYPE_CHECKING:
    from ...quantization.channels import Channels
    from ...quantization.smoothing import Smoothing

SMOOTH_HELP = "With calibration data, move activations' outliers into the weights where it helps."


class Span(NamedTuple):
    low: float
    high: float


def measured_channels(rewriter: Rewriter) -> "Mapping[str, Channels]":
    """Of each product's input, by the product's id. Generated data would only mislead."""
    from ...quantization.channels import input_channels  # kept out of start-up

    model, data = rewriter.model, rewriter.data
    if not (samples := data.calibration_for(model)):
        return {}
    products = products_among(main_nodes(rewriter))
    return input_channels(model, products, samples, data.progress, data.memo)


def smooth_outliers(rewriter: Rewriter, products: Sequence[Product]) -> dict[str, Span]:
    """Returns the range that each smoothed product's input then has, by the product's id."""
    from ...quantization.smoothing import best_smoothing

    channels = measured_channels(rewriter) if products else {}
    readers: dict[tuple[ir.Value, ir.Graph | None], list[Product]] = {}
    for product in products:
        if product.node.name in channels:
            readers.setdefault((product.x, product.node.graph), []).append(product)
    spans: dict[str, Span] = {}
    for group in readers.values():
        seen = channels[str(group[0].node.name)]
        if (found := best_smoothing(seen, [product.matrix for product in group])) is None:
            continue
        rewriter.apply_at(partial(_smooth, group, found), [group[0].node], name=SMOOTH_RULE)
        if group[0].node.inputs[0] is not group[0].x:
            low, high = seen.low / found.divisors, seen.high / found.divisors
            spans |= {str(p.node.name): Span(float(low.min()), float(high.max())) for p in group}
    return spans


def _smooth(group: list[Product], found: "Smoothing", node: ir.Node, rewriter: Rewriter) -> None:
    x = group[0].x
    sentence = (
        f"Scaled the large channels of '{x.name}' down, and the weights that meet them up. The "
        f"products stay the same, and rounding should hurt them {found.gain**0.5:.1f} times less."
    )
    with rewriter.rewrite(node, sentence, formula="x·W = (x / s)·(s·W)") as edit:
        smooth = edit.op("Mul", x, edit.constant(1 / found.divisors, "smoothing"))
        edit.name_after(smooth, x.name, "smooth")
        for product in group:
            weight = edit.constant(product.matrix * found.divisors[:, None])
            edit.set_input(product.node, 0, smooth)
            edit.set_input(product.node, 1, edit.name_after(weight, product.stored.name, "smooth"))
            edit.set_attribute(product.node, "transB", None)
