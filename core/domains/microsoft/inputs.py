"""What these operators need of a graph input that reaches them, for it to be generated."""

import onnx_ir as ir

from ...inputs.uses import Role, Route, Use, index_below, input_rule, size_of
from ...shapes import Shapes
from . import DOMAIN


@input_rule("GatherBlockQuantized.1", DOMAIN)
def _row_of_packed_table(node: ir.Node, _: int, route: Route, shapes: Shapes) -> Use:
    return index_below(size_of(node, node.attributes.get_int("gather_axis", 0), shapes), route)


@input_rule("RotaryEmbedding.1 GroupQueryAttention.9", DOMAIN)
def _position(node: ir.Node, index: int, route: Route, shapes: Shapes) -> Use:
    table = 2 if index == 1 else 7
    return index_below(size_of(node, 0, shapes, table), route)


@input_rule("EmbedLayerNormalization.0 EmbedLayerNormalization.1 EmbedLayerNormalization.8", DOMAIN)
def _row_of_embedding(node: ir.Node, index: int, route: Route, shapes: Shapes) -> Use:
    table = {0: 2, 1: 4, 8: 3}[index]
    return index_below(size_of(node, 0, shapes, table), route)


@input_rule("EmbedLayerNormalization.7 Attention.3 QAttention.5 MultiHeadAttention.4", DOMAIN)
def _padding(node: ir.Node, index: int, _: Route, shapes: Shapes) -> Use:
    """A vector holds each item's length, and anything else a flag for each token."""
    is_vector = shapes[node.inputs[index]].rank == 1
    return Use(Role.LENGTH, size_of(node, 1, shapes)) if is_vector else Use(Role.MASK)


@input_rule("GroupQueryAttention.5 GroupQueryAttention.6", DOMAIN)
def _token_count(node: ir.Node, index: int, route: Route, shapes: Shapes) -> Use | None:
    """All the tokens, old and new. `seqlens_k` is one less."""
    new, past = size_of(node, 1, shapes), size_of(node, 2, shapes, 3)
    if new is None or route != Route():
        return None
    return Use(Role.EXACTLY, new + (past or 0) - (index == 5))
