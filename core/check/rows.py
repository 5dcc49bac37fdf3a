"""Checking a model that takes another number of rows: each must give what it gave alone.

Which axes hold rows is read from the two models' inputs and results, so no claim of the pass that
made the change is believed.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from ..inputs import InputSet, describe_inputs
from ..inputs.formats import Budget
from ..inputs.recipes import Maker, Recipe
from ..inputs.trace import Trace
from ..model import required_inputs
from ..rewrite import Rewrite, Stage
from ..runtime import borrowed_note
from ..runtime.comparing import Difference, compare_outputs
from ..shapes import Bounds
from ..support.errors import LimitError, RunError
from .coverage import unseen_nodes, unseen_rewrites
from .pair import Comparer, Comparison
from .rounding import steadying
from .runs import CannotCheckError
from .verdict import Check

Inputs = dict[str, Any]

_FIRST_SIZE = 3
_MOST_UNLIKE_ROWS = 17  # a larger batch repeats them. A prime, so that no stride hides a mix-up


@dataclass(frozen=True)
class Resized:
    """Input axes that were `old` long, and are tried at `size`."""

    axes: Mapping[str, int]  # by the input's name
    old: int
    size: int
    symbol: str | None  # None if the new size is fixed

    def take(self, inputs: Inputs, rows: ArrayLike) -> Inputs:
        return inputs | {name: inputs[name].take(rows, axis) for name, axis in self.axes.items()}


def resized_axes(before: ir.Model, after: ir.Model) -> list[Resized]:
    """The fixed axes of the inputs that now have a symbol or another size."""
    shapes = {value.name: value.shape for value in required_inputs(after)}
    groups: dict[tuple[int, int | str], dict[str, int]] = {}
    for value in required_inputs(before):
        dims = zip(value.shape or (), shapes.get(value.name) or (), strict=False)
        for axis, (old, new) in enumerate(dims):
            if isinstance(old, int) and old > 0 and old != new:
                size = new if isinstance(new, int) else str(new)
                groups.setdefault((old, size), {})[str(value.name)] = axis
    found: list[Resized] = []
    for (old, size), axes in groups.items():
        taken = {old, *(each.size for each in found)}
        free = next(n for n in itertools.count(_FIRST_SIZE) if n not in taken)
        found.append(
            Resized(axes, old, size, None)
            if isinstance(size, int)
            else Resized(axes, old, free, size)
        )
    return found


def check_rows(
    comparer: Comparer,
    before: Stage,
    after: Stage,
    cases: Sequence[InputSet],
    resized: Sequence[Resized],
    rewrites: Sequence[Rewrite],
) -> Check:
    """`cases` are those of `before`. Each gives the first row, and the inputs that have none."""
    rows = _RowComparer(comparer, before, after)
    trials = [(case, resized) for case in cases]
    if all(each.symbol for each in resized):  # Squeeze and broadcasting treat a 1 differently
        trials += [(case, [replace(each, size=1)]) for each in resized for case in cases[:1]]
    try:
        for case, changes in trials:
            if not rows.add(case, changes):
                break
    except (LimitError, RunError) as error:
        raise CannotCheckError(str(error)) from error
    comparison = rows.comparison
    if not comparison.cases:
        raise CannotCheckError(f"No rows were found on which the model runs. {rows.unfit}")
    if comparison.failure is not None:
        return comparison.conclusion()
    sizes = " and ".join(
        f"{r.symbol} = {r.size}" if r.symbol else f"a batch of {r.size}" for r in resized
    )
    check = comparison.conclusion(
        unseen_rewrites(rewrites, unseen_nodes(before.model, comparison.traces))
    )
    if check.verdict != "match":
        return check
    note = f"At {sizes}, each row gives what the original gives for that row alone."
    return replace(check, reason=f"{check.reason} {note}", rows=note)


class _RowComparer:
    def __init__(self, comparer: Comparer, before: Stage, after: Stage) -> None:
        self._runs, self._tolerance = comparer.runs, comparer.tolerance
        self._before, self._after = before, after
        self._maker = Maker(before.model, 0, {}, Bounds())
        self._variants = itertools.count(1)
        self.comparison = Comparison(borrowed=borrowed_note(before.model, after.model))
        self.unfit = ""  # why the original failed on a row

    def add(self, case: InputSet, changes: Sequence[Resized]) -> bool:
        """Whether all is well. A second axis is held to the results that the first has proven."""
        reference, largest = self._before, self._grown(case, changes)
        for position, change in enumerate(changes):
            inputs = largest
            for later in changes[position + 1 :]:
                inputs = later.take(inputs, [0] * later.old)
            case = replace(case, inputs=inputs, sizes=case.sizes | _size_of(change))
            if failure := self._compare(reference, case, change):
                self.comparison.failure = failure
                return False
            reference = self._after
        return True

    def _grown(self, case: InputSet, changes: Sequence[Resized]) -> Inputs:
        """The case at the new sizes, with new values in all rows but the first."""
        shapes = {name: list(case.inputs[name].shape) for each in changes for name in each.axes}
        first = {name: [slice(None)] * len(shape) for name, shape in shapes.items()}
        for change in changes:
            for name, axis in change.axes.items():
                shapes[name][axis] = min(change.size, _MOST_UNLIKE_ROWS)
                first[name][axis] = slice(1)
        sizes = dict.fromkeys(self._maker.shapes.input_symbols, 1) | case.sizes
        wanted = {name: tuple(shape) for name, shape in shapes.items()}
        drawn = self._maker.make(Recipe(sizes, variant=next(self._variants), shapes=wanted))
        inputs = case.inputs | {name: drawn[name].copy() for name in shapes}
        for name, part in first.items():
            inputs[name][*part] = case.inputs[name][*part]
        for change in (each for each in changes if each.size > _MOST_UNLIKE_ROWS):
            for name in change.axes:
                size = inputs[name].nbytes // _MOST_UNLIKE_ROWS * change.size
                Budget().spend(f"The input '{name}'", size)
            inputs = change.take(inputs, np.arange(change.size) % _MOST_UNLIKE_ROWS)
        return inputs

    def _compare(self, reference: Stage, batch: InputSet, change: Resized) -> str | None:
        """Tells what is wrong, if anything."""
        # Where the original needs several rows, they are all copies of one.
        singles = [
            replace(batch, inputs=change.take(batch.inputs, [row] * change.old))
            for row in range(min(change.size, _MOST_UNLIKE_ROWS))
        ]
        alone = []
        for single in singles:
            if isinstance(result := self._runs.result(reference, single), str):
                self.unfit = result
                return None
            alone.append(result)
        self.comparison.cases.append(batch)
        self.comparison.traces += alone
        where = f"On {describe_inputs(batch.inputs)}"
        if isinstance(together := self._runs.result(self._after, batch), str):
            return f"{where}, the changed model fails. {together}"
        steady = cache(partial(steadying, self._runs, self._after, batch))
        for row in range(change.size):
            cut, own = partial(_row_of, row=row, change=change), row % len(singles)
            differences = self._differences(alone[own], together, cut)
            if (wrong := _first_wrong(differences)) is not None:
                # A product of more rows rounds in another order, and the model may magnify that.
                again = self._runs.run(reference, singles[own], steady()(cut))
                if isinstance(again, str) or _first_wrong(self._differences(again, together, cut)):
                    self.comparison.differences += differences
                    return f"{where}, row {row} is not what it is alone: {wrong}."
                differences = self._differences(again, together, cut)
                self.comparison.explanation = (
                    "That is with the last bits of inner tensors made equal. End to end they "
                    f"grow, and {wrong}."
                )
            self.comparison.differences += differences
        return None

    def _differences(
        self, alone: Trace, together: Trace, cut: Callable[[Any, Any], Any]
    ) -> list[Difference]:
        own = {
            name: cut(value, alone.outputs.get(name)) for name, value in together.outputs.items()
        }
        return compare_outputs(alone.outputs, own, self._tolerance)


def _first_wrong(differences: Sequence[Difference]) -> Difference | None:
    return next((entry for entry in differences if not entry.matches), None)


def _size_of(change: Resized) -> dict[str, int]:
    return {change.symbol: change.size} if change.symbol else {}


def _row_of(together: Any, alone: Any, row: int, change: Resized) -> Any:
    """One row of an output, as often as the original has rows. An output with none stays whole."""
    if isinstance(together, list) and isinstance(alone, list) and len(together) == change.size:
        return [together[row]] * change.old if len(alone) == change.old else together
    if not (isinstance(together, np.ndarray) and isinstance(alone, np.ndarray)):
        return together
    for axis, (now, was) in enumerate(zip(together.shape, alone.shape, strict=False)):
        if now != was and now * change.old == was * change.size and was % change.old == 0:
            each = was // change.old
            return together.take([*range(row * each, (row + 1) * each)] * change.old, axis)
    return together
