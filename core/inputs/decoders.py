"""Sizes and values that make a decoder's inputs one step of a real conversation."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from ..runtime.values import Array
from ..shapes import Constraint, Shapes, symbol
from ..shapes.inference.caches import Decoder
from .uses import Role, Use

Sizes = dict[str, int]


def step_constraints(decoder: Decoder) -> list[Constraint]:
    """The graph may take a longer mask, or caches of unlike lengths, but no caller gives those."""
    first, *others = map(symbol, decoder.pasts)
    same = [Constraint("equal", other, first, "") for other in others]
    return same + [Constraint("equal", symbol(n), decoder.length, "") for n in decoder.totals]


def as_one_step(decoder: Decoder, wishes: Sizes, pinned: Mapping[str, int]) -> Sizes:
    """The wishes, with the lengths of the cache and the mask in line with each other."""
    new = decoder.new.evaluate(dict.fromkeys(decoder.new.symbols, 1) | wishes | dict(pinned))
    pasts = [pinned[name] for name in decoder.pasts if name in pinned]
    totals = [pinned[name] for name in decoder.totals if name in pinned]
    if totals and pasts and not decoder.new.symbols & pinned.keys():
        new = max(totals[0] - pasts[0], 0)
    past = next(
        iter([*pasts, *(max(total - new, 0) for total in totals)]), wishes.get(decoder.pasts[0], 0)
    )
    return wishes | {name: n for name, n in decoder.step(past, new).items() if name in wishes}


class StepValues:
    """The mask and the positions. Both are integers, and are told apart by their last axis."""

    def __init__(
        self, decoder: Decoder, shapes: Shapes, uses: Mapping[ir.Value, Sequence[Use]]
    ) -> None:
        self._decoder = decoder
        lasts = {
            value: sizes[-1]
            for value in uses
            if value.dtype and not value.dtype.is_floating_point() and not value.is_initializer()
            if (sizes := shapes[value].sizes) and len(sizes) > 1
        }
        self._masks = {value for value, size in lasts.items() if size.as_symbol() in decoder.totals}
        # Token ids index the longest table. Positions index a shorter one, or none.
        self._rows = {
            value: min((u.size.as_int() or 0 for u in uses[value] if u.size), default=0)
            for value, size in lasts.items()
            if size == decoder.new and all(use.role is Role.INDEX for use in uses[value])
        }
        if self._rows:
            del self._rows[max(self._rows, key=self._rows.__getitem__)]

    def draw(self, declared: ir.Value, shape: tuple[int, ...], sizes: Sizes) -> Array | None:
        """None for an input that is neither."""
        past, total = sizes[self._decoder.pasts[0]], self._decoder.length.evaluate(sizes)
        if declared in self._masks:
            mask = np.ones(shape, bool)
            if total > 1:
                mask[1::3, ..., 0] = False  # padded on the left, as for generation
            if total > 1 and not past:
                mask[2::3, ..., -1] = False  # and a prompt on the right too
            return mask
        if declared in self._rows and total <= (self._rows[declared] or total):
            return np.broadcast_to(np.arange(past, total), shape)
        return None
