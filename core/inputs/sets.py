"""The input sets that a check uses: two sizes, every branch, and the edges of what is valid."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model.tensors import tensor_bytes
from ..runtime import Hook, Plan
from ..shapes import Bounds
from ..support.errors import LimitError, RunError
from .bind import bind_inputs
from .branches import Branches
from .generate import InputSet, Search, start_search
from .recipes import Fills, Maker, Recipe
from .sizes import LADDER, Sizes
from .trace import run_traced
from .values import Style

_SIZES_TRIED = 12  # for each set after the first
_MOST_SWITCH_SETTINGS = 8
_MOST_PROBES = 64
_LARGEST_PROBED_SIZE = 4096
# Counted in the bytes that the nodes give. Sets that are only nice to have stay within it.
_SPARE_WORK = 64 << 20
_PROBING_WORK = 2 << 30
_MOST_OVERRIDDEN_BYTES = 16 << 20


def input_sets(
    model: ir.Model,
    *,
    seed: int = 0,
    bounds: Bounds | None = None,
    examples: Mapping[str, Any] | None = None,
    on_node: Hook | None = None,
) -> list[InputSet]:
    """Inputs that between them exercise the model, each with the trace of its run.

    `examples` is a whole set of the caller's own. It comes first, and stands alone if no others
    can be generated. Raises RunError or LimitError when the model runs on nothing.
    """
    sets = [] if examples is None else [example_set(model, examples, on_node)]
    try:
        search, first = start_search(model, seed, {}, bounds, {}, on_node)
    except (RunError, LimitError):
        if sets:
            return sets
        raise
    return _Collector(model, search, [*sets, first]).collect()


def example_set(model: ir.Model, examples: Mapping[str, Any], on_node: Hook | None) -> InputSet:
    inputs = bind_inputs(model, examples)
    trace = run_traced(Plan(model), inputs, 1, on_node)
    return InputSet(inputs, Maker(model, 0, inputs, Bounds()).pinned_sizes({}), "given", 1, trace)


class _Collector:
    def __init__(self, model: ir.Model, search: Search, sets: list[InputSet]) -> None:
        self._model, self._search, self._sets = model, search, sets
        self._first, self._recipe = sets[-1], search.recipe
        self._branches = Branches(model)

    def collect(self) -> list[InputSet]:
        if not self._search.maker.inputs and not self._first.trace.draws:
            self._add_overridden_weights()
            return self._sets
        self._add_second_size(self._first, self._recipe.fills)
        for fills in self._other_switch_settings():
            if found := self._add(self._search.climb(fills, most=_SIZES_TRIED)):
                self._add_second_size(found, fills)
        self._add_smallest()
        self._add_empty()
        self._add_wide()
        self._add_overridden_weights()
        self._probe()
        return self._sets

    def _add(self, found: InputSet | None) -> InputSet | None:
        if found is not None and all(found.key != known.key for known in self._sets):
            self._sets.append(found)
        return found

    def _add_second_size(self, first: InputSet, fills: Fills) -> None:
        """Or just other values, where the model runs at one size only."""
        same_size = replace(self._search.recipe, variant=1)
        other_size = self._search.climb(fills, 1, avoid=[first.sizes], most=_SIZES_TRIED)
        self._add(other_size or self._search.attempt(same_size))

    def _other_switch_settings(self) -> Iterator[Fills]:
        """Each switch changed alone."""
        maker, usual = self._search.maker, self._recipe.fills
        changes: list[Fills] = [{name: None} for name in maker.optional_inputs()]
        # The second side of every switch comes before the third of any.
        sides = [[{name: side} for side in sides] for name, sides in maker.switches().items()]
        changes += filter(None, itertools.chain(*itertools.zip_longest(*sides)))
        settings = ({**usual, **change} for change in changes)
        return itertools.islice((s for s in settings if s != usual), _MOST_SWITCH_SETTINGS)

    def _fitted(self, pinned: Sizes) -> Sizes:
        return next(self._search.ladder.fit(self._recipe.sizes, pinned))

    def _add_smallest(self) -> None:
        """Sizes of 1 are where Squeeze and broadcasting behave differently."""
        ladder = self._search.ladder
        sizes = next(ladder.fit(dict.fromkeys(ladder.symbols, 1), {}))
        if all(sizes != known.sizes for known in self._sets):
            self._add(self._search.attempt(replace(self._recipe, sizes=sizes, variant=2), "edge"))

    def _add_empty(self) -> None:
        """A decoder's first step is a prompt with an empty cache. Any input that gets concatenated
        may be empty too.
        """
        empty = self._search.maker.shapes.may_be_empty & self._recipe.sizes.keys()
        if (decoder := self._search.maker.shapes.decoder) is not None:
            three_items = self._recipe.sizes | dict.fromkeys(self._search.ladder.batches, 3)
            sizes = next(self._search.ladder.fit(three_items, decoder.step(0, LADDER[0])))
            first_step = replace(self._recipe, sizes=sizes, variant=3)
            if self._add(self._search.attempt(first_step, "empty")):
                empty -= {*decoder.pasts}
        # All at once, as for the caches of each layer. Failing that, each alone.
        groups = [sorted(empty), *([name] for name in sorted(empty)[:2])]
        for names in groups[: len(groups) if len(empty) > 1 else len(empty)]:
            recipe = replace(self._recipe, sizes=self._fitted(dict.fromkeys(names, 0)), variant=3)
            found = self._add(self._search.attempt(recipe, "empty"))
            if found is not None and found.trace.telling_outputs:
                return

    def _add_wide(self) -> None:
        """Not where it ends in NaN or infinity: such values are no valid input."""
        if self._first.trace.work <= _SPARE_WORK and self._recipe.style is Style.USUAL:
            found = self._search.attempt(replace(self._recipe, style=Style.WIDE, variant=4), "edge")
            if found is not None and found.trace.is_finite:
                self._add(found)

    def _add_overridden_weights(self) -> None:
        """A weight that is also an input is no constant, and only another value shows that."""
        others, room = {}, _MOST_OVERRIDDEN_BYTES
        defaults = {
            str(value.name): value.const_value
            for value in self._model.graph.inputs
            if value.const_value is not None and value.const_value.dtype.is_floating_point()
        }
        for name, tensor in sorted(defaults.items(), key=lambda entry: tensor_bytes(entry[1])):
            if (room := room - tensor_bytes(tensor)) >= 0:
                array = tensor.numpy()
                changed = np.where(array == 0, 0.125, array.astype(np.float64) * 0.75)
                others[name] = changed.astype(array.dtype)
        if others:
            self._add(self._search.attempt(self._recipe, "edge", others))

    def _probe(self) -> None:
        """Look for inputs that enter the branches, and fill the outputs, that none has so far."""
        ran = set().union(*(known.trace.ran for known in self._sets))
        blank = set(self._first.trace.outputs)
        blank.difference_update(*(known.trace.telling_outputs for known in self._sets))
        affordable = min(_MOST_PROBES, _PROBING_WORK // max(self._first.trace.work, 1))
        tried: list[Recipe] = []
        # A probe that enters a branch is where the search for the branches inside it starts.
        starts = [self._recipe]
        while starts:
            for recipe in self._probes(starts.pop(), ran):
                if len(tried) >= affordable or not (blank or self._branches.missed(ran)):
                    return
                if recipe in tried:
                    continue
                tried.append(recipe)
                found = self._search.attempt(recipe, "edge")
                if found and (found.trace.ran - ran or found.trace.telling_outputs & blank):
                    self._add(found)
                    ran |= found.trace.ran
                    blank -= found.trace.telling_outputs
                    starts.append(recipe)

    def _probes(self, start: Recipe, ran: set[str]) -> Iterator[Recipe]:
        maker, missed = self._search.maker, self._branches.missed(ran)
        for style in (Style.POSITIVE, Style.NEGATIVE, Style.WIDE, Style.ZEROS, Style.ONES):
            yield replace(start, style=style)
        constants = [c for branch in missed for c in self._branches.compared_constants(branch)]
        sides = list(dict.fromkeys(c + step for c in constants for step in (0, 1, -1)))
        for side, symbol in itertools.product(sides, start.sizes):
            if side == int(side) and 0 <= side <= _LARGEST_PROBED_SIZE:
                sizes = next(self._search.ladder.fit(start.sizes, {symbol: int(side)}))
                yield replace(start, sizes=sizes)
        switches = maker.switches() if missed else {}
        for values in itertools.islice(itertools.product(*switches.values()), _MOST_PROBES // 2):
            yield replace(start, fills=dict(zip(switches, values, strict=True)))
        for side, declared in itertools.product(sides, maker.inputs):
            yield replace(start, fills={**start.fills, str(declared.name): side})
        for sizes in itertools.islice(self._search.ladder.climb({}), 1, 4):
            yield replace(start, sizes=sizes)
        for variant in range(5, 9):
            yield replace(start, variant=variant)
