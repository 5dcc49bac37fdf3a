"""The float stream of a transformer: what lies between its products with weights.

Its integer kernels give floats, and what follows (a softmax, a normalization, a residual sum) runs
in float. Rounding those tensors would only add error, and time to round them and back.
"""

from collections.abc import Sequence

import onnx_ir as ir

from ..model import constant_tensor
from ..ops import Trait, is_kind
from ..shapes import Shapes
from .products import behind_detour, products_among

_TOKEN_RANK = 3  # batch, tokens, features


def token_products(nodes: Sequence[ir.Node], shapes: Shapes) -> set[ir.Node]:
    """The products of a sequence of vectors with a stored matrix."""
    products = products_among(nodes)
    return {each.node for each in products if (shapes[each.x].rank or 0) >= _TOKEN_RANK}


def float_stream(products: set[ir.Node], shapes: Shapes) -> set[ir.Node]:
    """The nodes that float activations join to these products, short of any other layer."""
    stream: set[ir.Node] = set()
    pending = list(products)
    while pending:
        node = pending.pop()
        for value in (*node.inputs, *node.outputs):
            if value is None or shapes[value].dtype is not ir.DataType.FLOAT or _is_weight(value):
                continue
            for other in filter(None, (value.producer(), *value.consumers())):
                is_layer = is_kind(other, Trait.PRODUCT) and any(map(_is_weight, other.inputs))
                if other not in stream and not is_layer:
                    stream.add(other)
                    pending.append(other)
    return stream


def _is_weight(value: ir.Value | None) -> bool:
    return constant_tensor(behind_detour(value)[0]) is not None
