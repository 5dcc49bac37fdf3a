"""The bounds that the app shows where its user has chosen none.

A default makes room for the user's own inputs, and for the least that the model needs.
"""

from collections.abc import Mapping, Set
from functools import cache, partial
from typing import Any

import onnx_ir as ir

from ..model import all_nodes
from ..ops import Trait, is_kind
from ..shapes import Bounds, BoundShapes, Shapes
from ..shapes.bounds.maxima import Basis, Maxima, own_bounds

DEFAULT_BATCH, DEFAULT_SEQUENCE, DEFAULT_IMAGE_SIDE = 8, 128, 512
_IMAGE_RANK = 4


def with_defaults(
    chosen: Bounds, model: ir.Model, shapes: Shapes, inputs: Mapping[str, Any] | None = None
) -> Bounds:
    """A chosen longest sequence bounds the sides of an image too, as it does everywhere else."""
    symbols = Maxima(shapes, chosen, {}).symbols
    wanted = _least_sizes(shapes, inputs or {})

    def on(basis: Basis) -> dict[str, int]:
        return {name: size for name, size in wanted.items() if symbols[name].basis == basis}

    lengths = on(Basis.S)
    sides = _image_sides(model, shapes, lengths.keys()) if chosen.max_seq is None else set()
    named = {name: max(DEFAULT_IMAGE_SIDE, lengths.pop(name)) for name in sides}
    batch = max([DEFAULT_BATCH, *on(Basis.B).values()])
    # The indices of an embedding bag are bounded by the product of the two.
    per_item = [-(-size // (chosen.max_batch or batch)) for size in on(Basis.B | Basis.S).values()]
    return chosen.over(Bounds(batch, max([DEFAULT_SEQUENCE, *lengths.values(), *per_item]), named))


def describe_bound(name: str, bound: BoundShapes, chosen: Bounds) -> str:
    """Where an input symbol's bound comes from, given what the user chose of `bound.bounds`."""
    limit = bound.symbols[name]
    if name in own_bounds(bound.shapes, bound.bounds).keys() - own_bounds(bound.shapes, chosen):
        return "the default for an image's side"
    is_default = {Basis.B: chosen.max_batch is None, Basis.S: chosen.max_seq is None}
    return limit.source + (" by default" if is_default.get(limit.basis) else "")


def _least_sizes(shapes: Shapes, inputs: Mapping[str, Any]) -> dict[str, int]:
    least = dict.fromkeys(shapes.input_symbols, 0)
    for constraint in shapes.constraints:
        name, size = constraint.left.as_symbol(), constraint.right.as_int()
        if constraint.kind == "at_least" and name in least and size and not constraint.advised:
            least[name] = max(least[name], 1 << (size - 1).bit_length())
    for name in least:
        for value, axis in shapes.symbols[name].axes:
            least[name] = max([least[name], *getattr(inputs.get(value), "shape", ())[axis:][:1]])
    return least


def _image_sides(model: ir.Model, shapes: Shapes, lengths: Set[str]) -> set[str]:
    """Those of `lengths` that reach the last two axes of what is convolved, pooled or resized."""
    sides: set[str] = set()
    spatial = cache(partial(_spatial_symbols, model, shapes))  # most models have no candidate
    for info in shapes.inputs.values():
        own = lengths & {size.as_symbol() for size in info.sizes or ()}
        # Speech gets there too, as a spectrogram, but by one axis of an input that has fewer.
        least = 1 if info.rank == _IMAGE_RANK else 2
        if len(own) >= least and len(own := own & spatial()) >= least:
            sides |= own
    return sides


def _spatial_symbols(model: ir.Model, shapes: Shapes) -> set[str]:
    spatial: set[str] = set()
    for node in all_nodes(model):
        if is_kind(node, Trait.PER_IMAGE, Trait.SIZED_BY_FLOATS) and node.inputs and node.inputs[0]:
            sizes = shapes[node.inputs[0]].sizes or ()
            if len(sizes) == _IMAGE_RANK:
                spatial.update(*(size.symbols for size in sizes[2:]))
    return spatial
