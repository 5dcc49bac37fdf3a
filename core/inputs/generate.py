"""Searching for inputs on which a model really runs."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import Any, Literal

import numpy as np
import onnx_ir as ir

from ..model import required_inputs
from ..runtime import Hook, NodeError, Plan
from ..shapes import Bounds
from ..support.errors import LimitError, RunError
from ..support.limits import current_limits
from ..support.text import format_shape, listing, plural
from .bind import bind_inputs
from .forecast import Forecast, OverBudgetError
from .recipes import Fills, Maker, Recipe
from .sizes import Ladder, Sizes, evaluate
from .trace import Trace, held_bytes, run_traced
from .values import Style

# "usual" inputs stand for real ones. "edge" ones are valid but extreme, and "empty" ones have a
# size of 0.
Purpose = Literal["given", "usual", "edge", "empty"]

_MOST_ELEMENTS = 1 << 23  # the ladder is not climbed to inputs larger than this
_RANK_GUESSES = (2, 1, 3, 4, 0, 5)
_SWITCH_SETTINGS_TRIED = 4
_DRAWS = 4  # of values for one set of sizes, while they make the run too costly


@dataclass(frozen=True, eq=False)
class InputSet:
    """Inputs on which the model ran, and how that run went."""

    inputs: dict[str, Any]
    sizes: Sizes  # by symbol
    purpose: Purpose
    seed: int  # of the run's random operators
    trace: Trace
    # Where the usual choice would have cost too much to run: the sizes that it had, if others.
    instead_of: Sizes | None = None
    is_redrawn: bool = False  # its first values had led to large sizes inside the model

    @cached_property
    def key(self) -> str:
        """Stands for the inputs and the seed in caches."""
        return f"{digest(self.inputs)}/{self.seed}"

    @property
    def nbytes(self) -> int:
        return held_bytes(self.inputs) + self.trace.nbytes


def generate_inputs(
    model: ir.Model,
    *,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    bounds: Bounds | None = None,
    given: Mapping[str, Any] | None = None,
    on_node: Hook | None = None,
) -> dict[str, Any]:
    """Seeded, valid inputs on which the model runs.

    Args:
        sizes: Sizes to use, by symbol or by `input[axis]`. The others are kept small.
        bounds: Sizes stay within these, unless the model runs on none that do.
        given: Values for some of the inputs. The others are made to fit them.
        on_node: The hook of each trial run. It may raise to cancel.

    Raises:
        RunError: The model cannot be run, or failed on everything that was tried.
    """
    search, first = start_search(model, seed, sizes or {}, bounds, given or {}, on_node)
    return search.with_finite_outputs(first).inputs


def complete_inputs(model: ir.Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given inputs with generated ones for the rest, even if the model fails on them."""
    if any(value.name not in given for value in required_inputs(model)):
        try:
            return generate_inputs(model, given=given)
        except RunError:
            maker = next(_makers(model, 0, given, Bounds()))
            axes = [maker.axes(value) or () for value in maker.inputs]
            sizes = next(Ladder(model, maker.shapes, axes, {}).climb(maker.pinned_sizes({})))
            given = maker.make(Recipe(sizes))
    return bind_inputs(model, given)


def start_search(
    model: ir.Model,
    seed: int,
    sizes: Mapping[str, int],
    bounds: Bounds | None,
    given: Mapping[str, Any],
    on_node: Hook | None,
) -> tuple["Search", InputSet]:
    """A search that has found its first inputs, and those."""
    plan, failures = Plan(model), _Failures()
    for maker in _makers(model, seed, given, bounds or Bounds()):
        search = Search(model, maker, plan, maker.pinned_sizes(sizes), on_node, failures)
        switches = maker.switches()
        settings = itertools.islice(itertools.product(*switches.values()), _SWITCH_SETTINGS_TRIED)
        for values in settings:
            found = search.climb(dict(zip(switches, values, strict=True)))
            if found is not None:
                return search, found
    raise failures.error()


def uneven_set(
    model: ir.Model, usual: InputSet, names: Sequence[str], on_node: Hook | None
) -> InputSet | None:
    """Inputs like `usual` in which axes that share one of these names differ, if such run."""
    maker = Maker(model, 0, {}, Bounds(), may_differ=names)
    search = Search(model, maker, Plan(model), {}, on_node, _Failures())
    wishes = dict.fromkeys(search.ladder.symbols, 1) | maker.sizes_of(usual.inputs)
    groups = [maker.shapes.aliases[name] for name in names]
    for group in groups:
        for position, size in enumerate(dict.fromkeys(group)):
            if (symbol := size.as_symbol()) in wishes:
                wishes[symbol or ""] += position
    sizes = next(search.ladder.fit(wishes, {}))
    if all(len({evaluate(size, sizes) for size in group}) == 1 for group in groups):
        return None  # the nodes hold them equal
    return search.attempt(Recipe(sizes, variant=5), "edge")


def _makers(
    model: ir.Model, seed: int, given: Mapping[str, Any], bounds: Bounds
) -> Iterator[Maker]:
    """One, unless an input has no known rank: then one for each guess at that."""
    maker = Maker(model, seed, given, bounds)
    shapeless = {value.name for value in maker.inputs if maker.axes(value) is None}
    if not shapeless:
        yield maker
        return
    for rank in _RANK_GUESSES:
        guess = model.clone()
        for value in guess.graph.inputs:
            if value.name in shapeless:
                value.shape = ir.Shape([None] * rank)
        yield Maker(guess, seed, given, bounds)


class _Failures:
    """The trial runs that have failed. They share the time limit of one run."""

    def __init__(self) -> None:
        self.tried: list[str] = []
        self.errors: list[Exception] = []
        self.seconds = 0.0
        self._most_seconds = current_limits().run_seconds

    @property
    def out_of_time(self) -> bool:
        return self.seconds > self._most_seconds

    @property
    def met_a_limit(self) -> bool:
        return self.out_of_time or isinstance(self.errors[-1], LimitError)

    def error(self) -> Exception:
        first, last = self.errors[0], self.errors[-1]
        if isinstance(first, LimitError):
            return first
        shapes = list(dict.fromkeys(self.tried))
        span = shapes[0] if len(shapes) == 1 else f"from {shapes[0]} to {shapes[-1]}"
        message = f"The model ran on none of {plural(len(self.tried), 'generated input set')}"
        message += f" ({span})."
        if str(first) != str(last):
            message += f" The first failure: {first}"
        message += f" The last failure: {last} Give inputs on which it runs."
        if isinstance(first, NodeError):
            return NodeError(message, first.node_id, first.reason)
        return RunError(message)


class Search:
    """Tries recipes on one model."""

    def __init__(
        self,
        model: ir.Model,
        maker: Maker,
        plan: Plan,
        pinned: Sizes,
        on_node: Hook | None,
        failures: _Failures,
    ) -> None:
        self.maker, self.pinned = maker, pinned
        axes = [maker.axes(value) or () for value in maker.inputs]
        self.ladder = Ladder(model, maker.shapes, axes, maker.caps)
        self._forecast = Forecast(model, maker.shapes)
        self.recipe = Recipe({})  # the last one that ran
        self._plan, self._on_node, self._failures = plan, on_node, failures

    def climb(
        self, fills: Fills, variant: int = 0, avoid: Iterable[Sizes] = (), most: int | None = None
    ) -> InputSet | None:
        """The first usual inputs up the ladder that run, out of at most `most` sizes."""
        avoided = list(avoid)
        candidates = (s for s in self.ladder.climb(self.pinned, variant) if s not in avoided)
        plainness = [{}, *self.maker.fallbacks()]
        for count, sizes in enumerate(itertools.islice(candidates, most)):
            if count and self.maker.elements(sizes) > _MOST_ELEMENTS:
                continue
            for plain in plainness:
                found = self._affordable(Recipe(sizes, Style.USUAL, fills, variant, plain), avoided)
                if found is not None:
                    return found
                if self._failures.met_a_limit:
                    return None
        return None

    def _affordable(self, usual: Recipe, avoided: Sequence[Sizes]) -> InputSet | None:
        """At the largest sizes that are within the budget. Failing that, at the least that run."""
        smaller = self.ladder.descend(usual.sizes, self.pinned, usual.variant)
        costly: list[Recipe] = []
        for sizes in itertools.chain([usual.sizes], (s for s in smaller if s not in avoided)):
            outcome = self._run_within_budget(replace(usual, sizes=sizes))
            if not isinstance(outcome, Recipe):
                found = outcome
                break
            costly.append(outcome)
        else:
            found = self._run(costly.pop())
        while found is None and costly and not self._failures.met_a_limit:
            found = self._run(costly.pop())
        if found is None or found.sizes == usual.sizes:
            return found
        return replace(found, instead_of=usual.sizes)

    def attempt(
        self, recipe: Recipe, purpose: Purpose = "usual", extra: Mapping[str, Any] | None = None
    ) -> InputSet | None:
        """At the recipe's sizes, whatever they cost."""
        outcome = self._run_within_budget(recipe, purpose, extra)
        return self._run(outcome, purpose, extra) if isinstance(outcome, Recipe) else outcome

    def _run_within_budget(
        self, recipe: Recipe, purpose: Purpose = "usual", extra: Mapping[str, Any] | None = None
    ) -> InputSet | Recipe | None:
        """If each draw of values costs too much, the result is the recipe of the cheapest.

        Sizes inside a model can depend on those values, as the length of speech does.
        """
        costs: list[int] = []
        for redraw in range(_DRAWS):
            try:
                watcher = self._forecast.watcher(self.pinned | recipe.sizes)
                return self._run(replace(recipe, redraw=redraw), purpose, extra, watcher)
            except OverBudgetError as error:
                costs.append(error.cost)
        return replace(recipe, redraw=costs.index(min(costs)))

    def _run(
        self,
        recipe: Recipe,
        purpose: Purpose = "usual",
        extra: Mapping[str, Any] | None = None,
        watcher: Hook | None = None,
    ) -> InputSet | None:
        if self._failures.out_of_time:
            return None
        start, inputs = perf_counter(), {}
        # Not 0, the seed with which a pass that wrongly folds a random node would draw.
        seed = recipe.variant + 1
        try:
            inputs = self.maker.make(recipe) | dict(extra or {})
            trace = run_traced(self._plan, inputs, seed, self._on_node, watcher)
        except (NodeError, LimitError) as error:
            self._failures.tried.append(describe_inputs(inputs))
            self._failures.errors.append(error.with_traceback(None))
            self._failures.seconds += perf_counter() - start
            return None
        self.recipe = recipe
        return InputSet(inputs, recipe.sizes, purpose, seed, trace, is_redrawn=recipe.redraw > 0)

    def with_finite_outputs(self, found: InputSet) -> InputSet:
        """Where signed values end in NaN, as under a distant Log, positive ones may not."""
        if found.trace.is_finite:
            return found
        positive = self.attempt(replace(self.recipe, style=Style.POSITIVE))
        return positive if positive is not None and positive.trace.is_finite else found


def savings_note(sets: Sequence[InputSet]) -> str | None:
    """Tells of the sets that are smaller than usual, since those would have cost too much."""
    cuts = dict.fromkeys(
        f"{name} = {each.sizes[name]} in place of {usual}"
        for each in sets
        for name, usual in (each.instead_of or {}).items()
        if each.sizes[name] != usual
    )
    savings = [f"have {listing(list(cuts), 4)}"] if cuts else []
    if any(each.is_redrawn for each in sets):
        savings.append("were drawn again until the sizes that depend on their values were smaller")
    if not savings:
        return None
    return f"As the model is costly to run, generated inputs {', and '.join(savings)}."


def describe_inputs(inputs: Mapping[str, Any]) -> str:
    """Each input with its shape, or with its value if it is one integer, for a message."""
    return (
        listing([f"{name} {_describe(value)}" for name, value in inputs.items()], 4) or "no input"
    )


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if value.size == 1 and value.dtype.kind in "biu":
            return f"= {value.item()}"
        return format_shape(value.shape)
    return "absent" if value is None else f"of {plural(len(value), 'item')}"


def digest(value: Any) -> str:
    """A hash of the contents of named inputs."""
    if isinstance(value, Mapping):
        contents = repr([(name, digest(item)) for name, item in value.items()]).encode()
    elif isinstance(value, list):
        contents = repr([digest(item) for item in value]).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        contents = f"{value.dtype}{value.shape}".encode() + value.tobytes()
    else:
        contents = ascii(np.asarray(value).tolist()).encode()
    return hashlib.blake2s(contents, digest_size=16).hexdigest()
