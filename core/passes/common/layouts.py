"""What a chain of reshapes, transposes and repeats does to a tensor's axes.

Exporters spell one rearrangement in many ways. A rule that asks for the layout takes them all.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir

from ...ops import Trait, is_kind
from ...rewrite.matching import attribute, producer
from ...shapes import Expr, Shapes
from ...shapes.inference.info import Sizes
from ...symbolic.expr import product

_LONGEST_CHAIN = 8


class Factor(NamedTuple):
    """A whole axis of the source, or with None, a number of copies."""

    axis: int | None
    size: Expr


# For each axis of the result, the factors that it runs through, the slowest first.
Layout = list[list[Factor]]


def unchanged(sizes: Sizes) -> Layout:
    return [[] if size == 1 else [Factor(axis, size)] for axis, size in enumerate(sizes)]


def sources_of(value: ir.Value, shapes: Shapes) -> Iterator[tuple[ir.Value, Layout]]:
    """The value itself, and then each earlier tensor that it only rearranges, with how."""
    chain: list[ir.Node] = []
    for _ in range(_LONGEST_CHAIN):
        sizes = shapes[value].sizes
        if sizes is not None and (layout := _through(chain, unchanged(sizes), shapes)) is not None:
            yield value, layout
        node = producer(value, Trait.RESHAPES, "Transpose", "Expand", "Tile")
        if node is None or node.inputs[0] is None:
            return
        chain.insert(0, node)
        value = node.inputs[0]


def _through(chain: Sequence[ir.Node], layout: Layout, shapes: Shapes) -> Layout | None:
    for node in chain:
        if (sizes := shapes[node.outputs[0]].sizes) is None:
            return None
        if is_kind(node, "Transpose"):
            after = [layout[axis] for axis in attribute(node, "perm", range(len(layout))[::-1])]
        else:
            step = _regrouped if is_kind(node, Trait.RESHAPES) else _repeated
            after = step(layout, sizes)
        if len(after) != len(sizes):
            return None
        layout = after
    return layout


def _size(factors: Sequence[Factor]) -> Expr:
    return product(factor.size for factor in factors)


def _regrouped(layout: Layout, sizes: Sizes) -> Layout:
    """Empty if the new sizes cut through a factor."""
    left = [factor for factors in layout for factor in factors]
    result: Layout = []
    for size in sizes:
        count = next((n for n in range(len(left) + 1) if _size(left[:n]) == size), None)
        if count is None:
            return []
        result.append(left[:count])
        left = left[count:]
    return [] if left else result


def _repeated(layout: Layout, sizes: Sizes) -> Layout:
    """Expand and Tile both lay copies of an axis end to end. Empty if it is not known how many."""
    padded: Layout = [*([] for _ in range(len(sizes) - len(layout))), *layout]
    result: Layout = []
    for factors, size in zip(padded, sizes, strict=True):
        if (copies := size.exact_div(_size(factors))) is None:
            return []
        result.append(factors if copies == 1 else [Factor(None, copies), *factors])
    return result
