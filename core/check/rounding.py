"""Telling a wrong rewrite from rounding that the model itself blows up.

A last-bit change can flip a step such as Round or QuantizeLinear, and a badly conditioned sum can
magnify it. So when the outputs differ, the later model runs again with each tensor that is within
rounding of its earlier twin replaced by that twin. Every rewritten region then gets exactly the
inputs that it had before. The difference is put down to rounding only if

1. the outputs of that run match, no region is off by more than the tolerance, and all that was
   replaced adds up to less than the tolerance;
2. and either replacing just the inputs of the steps is enough, or the earlier model moves as far
   when only the last bits of its own tensors are disturbed.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ..inputs import InputSet
from ..inputs.trace import is_step
from ..model import all_nodes
from ..ops import Trait, is_kind
from ..rewrite import Stage
from ..runtime import Hook, NodeRun
from ..runtime.comparing import (
    Difference,
    compare_outputs,
    default_tolerance,
    rounding_step,
)
from ..runtime.values import Array, is_float
from ..support.limits import current_limits
from .runs import Runs

_MOST_NAMESAKES = 4  # subgraphs and functions may reuse a name
_ROUNDING_STEPS = 4  # how far, in last bits, a region's result may move without being drift
_REGION_SHARE = 0.1  # of the tolerance: the most that one region may be off
# A tensor further than this from its twin is taken for another one, as when a factor has moved.
_UNRELATED = 0.1
_SENSITIVITY_MARGIN = 4
_DISTURBANCES = 3  # one may happen to cancel out

_Place = tuple[str, int]  # a node's id, and one of its outputs
Cut = Callable[[Array, Array], Array]  # the part of a tensor that stands for a smaller twin


@dataclass(frozen=True)
class Explanation:
    cause: str
    differences: list[Difference]  # of the outputs, once that cause is taken out


def explain_by_rounding(
    runs: Runs, before: Stage, after: Stage, case: InputSet, tolerance: float | None
) -> Explanation | None:
    twins = _twins(before.model, after.model)
    record = _Record({place for places in twins.values() for place in places})
    expected = runs.run(before, case, record)
    if isinstance(expected, str):
        return None

    def differences(stage: Stage, hook: Hook) -> list[Difference]:
        result = runs.run(stage, case, hook)
        return compare_outputs(
            expected.outputs, {} if isinstance(result, str) else result.outputs, tolerance
        )

    everywhere = _RegionReplacer(record, twins, tolerance)
    alone = differences(after, everywhere)
    if not all(entry.matches for entry in alone) or everywhere.drift > 1:
        return None

    def at_steps(places: dict[_Place, list[_Place]]) -> _Replacer:
        before_steps = {p: t for p, t in places.items() if not record.step_inputs.isdisjoint(t)}
        return _Replacer(record, before_steps, tolerance)

    unflipped = differences(after, at_steps(twins))
    if all(entry.matches for entry in unflipped):
        return Explanation("rounding flips a step", unflipped)
    unexplained = [entry for entry in unflipped if not entry.matches]
    for seed in range(_DISTURBANCES):
        own_steps = at_steps({place: [place] for place in record.step_inputs})
        moved = {entry.name: entry for entry in differences(before, _disturbing(seed, own_steps))}
        unexplained = [entry for entry in unexplained if not _as_far(moved[entry.name], entry)]
        if not unexplained:
            return Explanation("the model magnifies rounding", alone)
    return None


def steadying(runs: Runs, stage: Stage, case: InputSet) -> Callable[[Cut], Hook]:
    """Makes hooks that give another run this one's tensors, where its own are within rounding.

    Only those that make much of a last bit are replaced: the operands of steps, and short floats.
    """
    places: set[_Place] = set()

    def find(event: NodeRun) -> None:
        if is_step(event):
            places.update(filter(None, map(_place, event.node.inputs)))
        short = (i for i, v in enumerate(event.outputs) if is_float(v) and v.itemsize <= 2)
        places.update((str(event.node.name), index) for index in short)

    runs.run(stage, case, find)
    runs.run(stage, case, record := _Record(places))
    return lambda cut: _LastBitReplacer(record, {place: [place] for place in places}, None, cut)


def _as_far(disturbed: Difference, seen: Difference) -> bool:
    return disturbed.absolute > 0 and seen.absolute <= _SENSITIVITY_MARGIN * disturbed.absolute


def _place(value: ir.Value | None) -> _Place | None:
    node = None if value is None else value.producer()
    return None if value is None or node is None else (str(node.name), value.index() or 0)


def _twins(before: ir.Model, after: ir.Model) -> dict[_Place, list[_Place]]:
    """For each later tensor, the earlier ones that may hold the same values.

    These are guesses, from a shared name or a shared reader. A wrong guess does no harm, since
    only values within rounding of each other are ever exchanged.
    """
    named: dict[str | None, list[ir.Value | None]] = defaultdict(list)
    nodes = {node.name: node for node in all_nodes(before)}
    for node in nodes.values():
        for value in node.outputs:
            named[value.name].append(value)
    twins = {}
    for node in all_nodes(after):
        for index, value in enumerate(node.outputs):
            guesses = named[value.name][:_MOST_NAMESAKES]
            for reader, position in value.uses():
                if reader.name in nodes:
                    guesses += nodes[reader.name].inputs[position : position + 1]
            twins[str(node.name), index] = list(dict.fromkeys(filter(None, map(_place, guesses))))
    return twins


class _Record:
    """A hook that keeps the float tensors at some places, each time their node runs."""

    def __init__(self, wanted: set[_Place]) -> None:
        self.tensors: dict[tuple[_Place, int], Array] = {}
        self.step_inputs: set[_Place] = set()
        self._wanted = wanted
        self._turns: Counter[str] = Counter()
        self._room = current_limits().run_bytes // 2

    def __call__(self, event: NodeRun) -> None:
        name = str(event.node.name)
        self._turns[name] += 1
        for index, value in enumerate(event.outputs):
            if (name, index) in self._wanted and is_float(value):
                self._room -= value.nbytes
                if self._room >= 0:
                    self.tensors[(name, index), self._turns[name]] = value
        if is_step(event):
            self.step_inputs.update(filter(None, map(_place, event.node.inputs)))


class _Gap:
    """How far a tensor is from its twin."""

    def __init__(self, twin: Array, value: Array) -> None:
        self.twin = twin
        self._changed = (twin != value) & ~(np.isnan(twin) & np.isnan(value))
        old, new = (array[self._changed].astype(np.float64) for array in (twin, value))
        self._gaps = np.abs(old - new)
        # Measured on the changed values alone, as a huge masking value would hide any error.
        error = self._gaps.max() / np.maximum(np.abs(old), np.abs(new)).max() if old.size else 0
        self.error = math.inf if math.isnan(error) else float(error)

    @property
    def overall_error(self) -> float:
        return float(self._gaps.max() / _largest(self.twin))

    def is_cancellation(self, event: NodeRun, rounding: float) -> bool:
        """Whether it is within the last bits of a sum's terms, which are left when those cancel."""
        if not is_kind(event.node, Trait.SUMS):
            return False
        operands = list(filter(is_float, event.inputs))
        terms: Any
        if is_kind(event.node, Trait.ELEMENTWISE):
            alike = (np.broadcast_to(operand, self.twin.shape) for operand in operands)
            terms = np.max([np.abs(each[self._changed].astype(np.float64)) for each in alike], 0)
        else:
            terms = math.prod(map(_largest, operands[:2]))
        return self.error < math.inf and bool((self._gaps <= rounding * terms).all())


def _largest(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)].astype(np.float64)).max(initial=0))


class _Replacer:
    """A hook that replaces a tensor by its earlier twin, if the two are within the tolerance."""

    def __init__(
        self,
        record: _Record,
        twins: dict[_Place, list[_Place]],
        tolerance: float | None,
        cut: Cut = lambda twin, _: twin,
    ) -> None:
        self._record, self._twins, self._tolerance, self._cut = record, twins, tolerance, cut
        self._turns: Counter[str] = Counter()

    def __call__(self, event: NodeRun) -> None:
        name = str(event.node.name)
        self._turns[name] += 1
        for index, value in enumerate(event.outputs):
            if not is_float(value):
                continue
            places = self._twins.get((name, index), ())
            kept = (self._record.tensors.get((place, self._turns[name])) for place in places)
            gaps = [
                _Gap(twin, value)
                for twin in (self._cut(whole, value) for whole in kept if whole is not None)
                if (twin.dtype, twin.shape) == (value.dtype, value.shape)
            ]
            if gaps:
                nearest = min(gaps, key=lambda gap: gap.error)
                tolerance = default_tolerance(value) if self._tolerance is None else self._tolerance
                if not nearest.error or self._accepts(nearest, tolerance, event):
                    event.outputs[index] = nearest.twin

    def _accepts(self, gap: _Gap, tolerance: float, event: NodeRun) -> bool:
        return gap.error <= tolerance


class _LastBitReplacer(_Replacer):
    def _accepts(self, gap: _Gap, tolerance: float, event: NodeRun) -> bool:
        rounding = min(_ROUNDING_STEPS * rounding_step(gap.twin), tolerance)
        is_close = gap.error <= max(rounding, _REGION_SHARE * tolerance)
        return is_close or gap.is_cancellation(event, rounding)


class _RegionReplacer(_Replacer):
    """Replaces after every region, so that each error is one region's own and must be small."""

    drift = 0.0  # the errors beyond rounding, added up and counted in tolerances

    def _accepts(self, gap: _Gap, tolerance: float, event: NodeRun) -> bool:
        rounding = min(_ROUNDING_STEPS * rounding_step(gap.twin), tolerance)
        if gap.error <= max(rounding, _REGION_SHARE * tolerance):
            self.drift += max(gap.error - rounding, 0) / tolerance
            return True
        if gap.is_cancellation(event, rounding):
            return True
        # It may fade on its way to the outputs, but the region itself is wrong.
        if tolerance < gap.overall_error <= _UNRELATED:
            self.drift = math.inf
        return False


def _disturbing(seed: int, then: Hook) -> Hook:
    """A hook that moves each computed float by about its last bit."""
    rng = np.random.default_rng(seed)

    def disturb(event: NodeRun) -> None:
        for index, value in enumerate(event.outputs):
            if is_float(value) and is_kind(event.node, Trait.ROUNDS):
                noise = rng.choice([-1, 1], value.shape) * rounding_step(value)
                event.outputs[index] = np.asarray(value * (1 + noise)).astype(value.dtype)
        then(event)

    return disturb
