"""Choosing sizes for a model's dynamic axes: small, unlike each other, and within constraints."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import onnx_ir as ir

from ..model import all_nodes
from ..ops import Trait, is_kind
from ..shapes import Constraint, Expr, Shapes, const, symbol
from .decoders import as_one_step, step_constraints

Sizes = dict[str, int]

# Lengths to try for the axes that are no batch. The first is odd, so that no stride divides it.
LADDER = (7, 16, 32, 64, 128, 224, 256, 512, 1024, 4096, 16000)
# A model is not made larger than this just to exercise it.
_ROOMY = 512
_LEAST_LENGTH = 3  # to which a length is cut for a model that is costly to run
_NEARBY = 600  # how far from a wish a size is looked for
_MOST_TRIALS = 20_000
_UNLIKE = 4  # symbols of one kind that get different sizes, before these repeat


def fit_sizes(
    wishes: Mapping[str, int], pinned: Mapping[str, int], constraints: Iterable[Constraint]
) -> Sizes | None:
    """The sizes nearest to the wishes that meet the constraints, or None if none were found."""
    free = [name for name in wishes if name not in pinned]
    order = {name: index for index, name in enumerate(free)}
    # Each constraint is tested as soon as the last of its symbols has a size.
    due: dict[str, list[Constraint]] = {name: [] for name in free}
    for constraint in constraints:
        own = constraint.symbols - pinned.keys()
        if own and own <= order.keys():
            # Broadcasting would take a 1 too, but equal sizes are what the model is meant for.
            due[max(own, key=order.__getitem__)].append(replace(constraint, or_one=False))
    sizes, trials = dict(pinned), 0
    taken = dict.fromkeys(pinned.values())  # each size once, however many symbols have it
    choices: list[Iterator[int]] = []
    settled = 0
    while settled < len(free):
        name = free[settled]
        if len(choices) == settled:
            choices.append(_near(wishes[name], due[name], list(taken)))
        size, trials = next(choices[settled], None), trials + 1
        if trials > _MOST_TRIALS + _UNLIKE * len(free) or (size is None and settled == 0):
            return None
        if size is None:
            choices.pop()
            settled -= 1
            continue
        sizes[name] = size
        if all(constraint.holds(sizes) for constraint in due[name]):
            settled, taken[size] = settled + 1, None
    return sizes


def _near(wish: int, constraints: Sequence[Constraint], taken: Sequence[int]) -> Iterator[int]:
    yield wish
    if any(c.kind == "equal" and c.right.as_symbol() and c.left.as_symbol() for c in constraints):
        yield from taken
    limits = [limit for c in constraints if (limit := c.right.as_int()) is not None]
    starts = [wish, *(limit for limit in limits if limit > wish)]
    above = {size for start in starts for size in range(start, start + _NEARBY)}
    below = range(max(wish - _NEARBY, 1), wish)
    others = {*above, *below, *limits, *taken} - {wish}

    def distance(size: int) -> tuple[bool, int]:
        # A small size shrinks only as a last resort, as that would leave little to exercise.
        return size in taken or 2 * size < wish, abs(size - wish)

    yield from sorted((size for size in others if size > 0), key=distance)


class Ladder:
    """The sizes to try for one model, from the most wanted on."""

    def __init__(
        self, model: ir.Model, shapes: Shapes, inputs: Sequence[Sequence[Expr]], caps: Sizes
    ) -> None:
        """`inputs` holds each input's sizes, and `caps` the sizes not to pass without need."""
        self._constraints, self._caps = shapes.constraints, caps
        dynamic = [[name for size in sizes if (name := size.as_symbol())] for sizes in inputs]
        self.symbols = list(dict.fromkeys(itertools.chain(*dynamic)))
        self._decoder = shapes.decoder
        if self._decoder is not None:
            self._constraints = [*self._constraints, *step_constraints(self._decoder)]
        firsts = {sizes[0].as_symbol() for sizes in inputs if len(sizes) > 1}
        self.batches = [name for name in self.symbols if name in firsts]
        self._leading = {names[0] for names in dynamic if names}
        self._least = _least_sizes(model, shapes)

    def climb(self, pinned: Sizes, variant: int = 0) -> Iterator[Sizes]:
        """Variant 0 has a batch of 2. Variant 1 has a batch of 1, and other lengths."""
        seen: list[Sizes] = []
        limits = [self._caps, {}] if self._caps else [{}]  # within the caps, and then past them
        for caps, rung in itertools.product(limits, self._rungs):
            for wishes in self._wishes(rung, variant):
                for sizes in self.fit(wishes, pinned, caps):
                    if sizes not in seen:
                        seen.append(sizes)
                        yield sizes

    def descend(self, sizes: Sizes, pinned: Sizes, variant: int) -> Iterator[Sizes]:
        """Ever smaller sizes, by halves, that still give the model as much to work on.

        No size falls to 1 or to a batch's 2, at which faults hide.
        """
        floor, wishes, met = _LEAST_LENGTH + variant, sizes, self._met(sizes)
        while (half := {n: max(s // 2, min(s, floor)) for n, s in wishes.items()}) != wishes:
            wishes = half
            fitted = next(self.fit(wishes, pinned))
            is_smaller = fitted != sizes and all(fitted[name] <= sizes[name] for name in fitted)
            if is_smaller and self._met(fitted) >= met:
                yield (sizes := fitted)

    def fit(self, wishes: Sizes, pinned: Sizes, caps: Sizes | None = None) -> Iterator[Sizes]:
        """Sizes that suit every branch, then sizes that suit the main graph. Never none."""
        caps = self._caps if caps is None else caps
        wishes = {name: min(size, caps.get(name, size)) for name, size in wishes.items()}
        if self._decoder is not None:
            wishes = as_one_step(self._decoder, wishes, pinned)
        every = [Constraint("at_most", symbol(n), const(cap), "") for n, cap in caps.items()]
        every += self._constraints
        main = [c for c in every if c.branch is None]
        groups = (every, main) if len(main) < len(every) else (main,)
        fitted = None
        for constraints in groups:
            if (fitted := fit_sizes(wishes, pinned, constraints)) is not None:
                yield fitted
        if fitted is None:
            firm = [c for c in self._constraints if c.is_firm]
            yield fit_sizes(wishes, pinned, firm) or wishes | pinned

    def _wishes(self, rung: int, variant: int) -> Iterator[Sizes]:
        """All sizes unlike at first, and then ever more equal, as inference misses some ties."""
        batch, gap = 2 - variant, 3 if rung == LADDER[0] else min(rung, 32)
        lengths = [name for name in self.symbols if name not in self.batches]
        unlike = {name: batch + i % _UNLIKE for i, name in enumerate(self.batches)}
        for i, name in enumerate(lengths, variant):
            unlike[name] = rung + gap * (i % _UNLIKE)
        unlike = {name: unlike[name] for name in self.symbols}
        length = rung + gap * variant
        if self._decoder is not None:
            # Runtimes extend a cache by one token for a batch, or by several for a single item.
            step = self._decoder.step(length, 1 + 2 * variant)
            unlike |= {name: size for name, size in step.items() if name in unlike}
        yield unlike
        yield {name: batch if name in self._leading else size for name, size in unlike.items()}
        if len(lengths) == 3:  # as when a mask covers both the cached tokens and the new ones
            total = sum(unlike[name] for name in lengths)
            yield from (unlike | {name: total - unlike[name]} for name in lengths)
        yield {name: batch if name in self.batches else length for name in self.symbols}
        yield {name: 1 if name in self._leading else length for name in self.symbols}
        if rung <= _ROOMY:
            yield dict.fromkeys(self.symbols, length)

    def _met(self, sizes: Sizes) -> set[Expr]:
        """The sizes inside the model that are as large as they should be."""
        least = self._least
        return {size for size in least if (evaluate(size, sizes) or 0) >= least[size]}

    @cached_property
    def _rungs(self) -> list[int]:
        """From the first rung at which the model has something to work on."""

        def met(rung: int) -> set[Expr]:
            return self._met(next(self.fit(next(self._wishes(rung, 0)), {})))

        reachable = met(_ROOMY)
        start = next(i for i, rung in enumerate(LADDER) if met(rung) >= reachable)
        return [*LADDER[start:], *reversed(LADDER[:start])]


def evaluate(size: Expr | None, sizes: Mapping[str, int]) -> int | None:
    """None where the size is unknown, or is settled only during the run."""
    try:
        return None if size is None else size.evaluate(sizes)
    except (KeyError, ZeroDivisionError):
        return None


def _least_sizes(model: ir.Model, shapes: Shapes) -> dict[Expr, int]:
    """No output should be empty, and each window should take at least two positions."""
    least = {size: 1 for value in model.graph.outputs for size in shapes[value].sizes or ()}
    for node in all_nodes(model):
        if is_kind(node, Trait.WINDOWED):
            least.update(dict.fromkeys((shapes[node.outputs[0]].sizes or ())[2:], 2))
    return least
