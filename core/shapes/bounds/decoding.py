"""What a decoder costs: its cache, reading a prompt, and making one more token."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..inference.caches import Decoder
from .chosen import Bounds
from .maxima import Basis, Maxima, equal_groups, largest_that_fits, longest_context

if TYPE_CHECKING:
    from .bounded import BoundShapes


@dataclass(frozen=True)
class Decoding:
    """A context is the prompt and all that has been made since. Memory leaves the weights out."""

    bound: BoundShapes
    decoder: Decoder

    @cached_property
    def limit(self) -> int | None:
        """The longest context that the model itself takes, as by its table of positions."""
        return longest_context(self.bound.shapes)

    @cached_property
    def context(self) -> int | None:
        """The longest sequence, unless the user has bounded the cache or the mask by name."""
        symbols, length = self.bound.symbols, self.bound.bounds.max_seq
        own = {name for name, bound in symbols.items() if bound.basis is Basis.OWN}
        if totals := [symbols[name].max or 0 for name in self.decoder.totals if name in own]:
            length = min(totals)
        elif own.issuperset(self.decoder.length.symbols):
            length = self.bound.maximum(self.decoder.length)
        elif self.decoder.pasts[0] in own:
            length = (symbols[self.decoder.pasts[0]].max or 0) + 1
        return min(length, self.limit or length) if length else None

    @property
    def batch(self) -> int:
        """That of the figures: the bound, or 1 where there is none."""
        batches = [self.bound.symbols[name].max for name in self.bound.axes_on(Basis.B)]
        return max(filter(None, batches), default=1)

    @cached_property
    def bytes_per_token(self) -> int | None:
        """For one item of the batch, in all layers."""
        named = dict.fromkeys(self.bound.axes_on(Basis.B), 1) | self.decoder.step(1, 1)
        maxima = Maxima(self.bound.shapes, self._with(named).bounds, {})
        sizes = [maxima.bytes(self.bound.shapes[cache.given]) for cache in self.decoder.caches]
        return None if None in sizes else sum(size or 0 for size in sizes)

    def prompt(self, context: int) -> BoundShapes | None:
        """The step that reads a whole context at once. None if the model takes single tokens."""
        return self._with(self.decoder.step(0, context)) if self.decoder.new.symbols else None

    def token(self, context: int) -> BoundShapes:
        """The step that reads the last token of a context."""
        return self._with(self.decoder.step(context - 1, 1))

    def longest_that_fits(self, budget_bytes: int, *, as_prompt: bool = False) -> int | None:
        """The longest context whose last step fits, or 0. None if the memory is not known."""

        def peak(context: int) -> int | None:
            step = self.prompt(context) if as_prompt else self.token(context)
            return None if step is None else step.peak_bytes

        longest = largest_that_fits(peak, budget_bytes)
        return longest and min(longest, self.limit or longest)

    def _with(self, sizes: dict[str, int]) -> BoundShapes:
        for group in equal_groups(self.bound.shapes):
            if size := next((sizes[s.name] for s in group if s.name in sizes), None):
                sizes = dict.fromkeys((s.name for s in group), size) | sizes
        known = {name: b.max for name, b in self.bound.symbols.items() if b.basis is Basis.OWN}
        named = {name: size for name, size in known.items() if size is not None} | sizes
        bounds = self.bound.bounds
        batch = 1 if bounds.max_batch is None else bounds.max_batch
        return self.bound.under(Bounds(batch, bounds.max_seq, named, bounds.hints))

    def steps(self) -> dict[str, BoundShapes]:
        """The prompt and one token, at the context."""
        return self._steps

    @cached_property
    def _steps(self) -> dict[str, BoundShapes]:
        if self.context is None:
            return {}
        steps = {"prompt": self.prompt(self.context), "token": self.token(self.context)}
        return {name: step for name, step in steps.items() if step is not None}

    def to_json(self) -> dict[str, Any]:
        costs = {n: {"peak_bytes": s.peak_bytes, "flops": s.flops} for n, s in self.steps().items()}
        return {
            "cache": {str(c.given.name): c.returned.name for c in self.decoder.caches},
            "cache_bytes_per_token": self.bytes_per_token,
            "context_limit": self.limit,
            "context": self.context,
            "batch": self.batch,
            "prompt": costs.get("prompt"),
            "token": costs.get("token"),
        }
