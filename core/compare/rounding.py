"""Telling a wrong rewrite from rounding that the model itself blows up.

A last-bit change can flip a step such as Round or QuantizeLinear, and a badly conditioned sum can
magnify it. So when the outputs differ, the later model runs again with each tensor that is within
rounding of its earlier twin replaced by that twin. Every rewritten region then gets exactly the
inputs that it had before. The difference is put down to rounding only if

1. the outputs of that run match, and all that was replaced adds up to less than the tolerance;
2. and either replacing just the inputs of the steps is enough, or the earlier model moves as far
   when only the last bits of its own tensors are disturbed.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ..inputs import InputSet
from ..inputs.trace import is_float
from ..limits import current_limits
from ..model import all_nodes
from ..passes import Stage
from ..runtime import Hook, NodeRun
from ..runtime.values import Array
from .outputs import Difference, compare_outputs, default_tolerance, rounding_step
from .runs import Runs

# Beside these, any node that turns floats into integers or truth values is a step.
_STEPS = {"Ceil", "Floor", "Hardmax", "Mod", "QuantizeLinear", "Round", "Shrink", "Sign"}
_STEPS |= {"ThresholdedRelu"}
# Their results are rounded, unlike those of operators that move or pick values.
_ROUNDING_OPERATORS = {"Add", "Sub", "Mul", "Div", "Pow", "Sum", "Conv", "ConvTranspose", "Gemm"}
_ROUNDING_OPERATORS |= {"MatMul", "Einsum", "BatchNormalization", "ReduceMean", "ReduceSum"}
_MOST_NAMESAKES = 4  # subgraphs and functions may reuse a name
_ROUNDING_STEPS = 4  # how far, in last bits, a region's result may move without being drift
_REGION_SHARE = 0.1  # of the tolerance: the most that one region may be off
_SENSITIVITY_MARGIN = 4
_DISTURBANCES = 3  # one may happen to cancel out

_Place = tuple[str, int]  # a node's id, and one of its outputs


@dataclass(frozen=True)
class Excuse:
    cause: str
    differences: list[Difference]  # of the outputs, once that cause is taken out


def excuse_as_rounding(
    runs: Runs, before: Stage, after: Stage, case: InputSet, tolerance: float | None
) -> Excuse | None:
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

    everywhere = _Replacer(record, twins, tolerance, is_one_region=True)
    alone = differences(after, everywhere)
    if not all(entry.matches for entry in alone) or everywhere.drift > 1:
        return None

    def at_steps(places: dict[_Place, list[_Place]]) -> _Replacer:
        before_steps = {p: t for p, t in places.items() if not record.step_inputs.isdisjoint(t)}
        return _Replacer(record, before_steps, tolerance, is_one_region=False)

    unflipped = differences(after, at_steps(twins))
    if all(entry.matches for entry in unflipped):
        return Excuse("rounding flips a step", unflipped)
    unexplained = [entry for entry in unflipped if not entry.matches]
    for seed in range(_DISTURBANCES):
        own_steps = at_steps({place: [place] for place in record.step_inputs})
        moved = {entry.name: entry for entry in differences(before, _disturbing(seed, own_steps))}
        unexplained = [entry for entry in unexplained if not _as_far(moved[entry.name], entry)]
        if not unexplained:
            return Excuse("the model magnifies rounding", alone)
    return None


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


def _is_float_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray) and is_float(value)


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
            if (name, index) in self._wanted and _is_float_tensor(value):
                self._room -= value.nbytes
                if self._room >= 0:
                    self.tensors[(name, index), self._turns[name]] = value
        if _is_step(event):
            self.step_inputs.update(filter(None, map(_place, event.node.inputs)))


def _is_step(event: NodeRun) -> bool:
    op = event.node.op_type
    if op in ("Cast", "CastLike"):
        source, result = event.inputs[0], event.outputs[0]
        return not is_float(result) or result.dtype.itemsize < source.dtype.itemsize
    if op in ("Shape", "Size"):
        return False
    results = (value for value in event.outputs if isinstance(value, np.ndarray))
    return op in _STEPS or not all(map(is_float, results))


class _Replacer:
    """A hook that replaces a tensor by its earlier twin, if the two are close enough.

    With `is_one_region`, each error has arisen since the last replacement, so it must be smaller.
    """

    def __init__(
        self,
        record: _Record,
        twins: dict[_Place, list[_Place]],
        tolerance: float | None,
        is_one_region: bool,
    ) -> None:
        self.drift = 0.0  # the errors beyond rounding that were taken out, in tolerances
        self._record, self._twins, self._tolerance = record, twins, tolerance
        self._is_one_region = is_one_region
        self._turns: Counter[str] = Counter()

    def __call__(self, event: NodeRun) -> None:
        name = str(event.node.name)
        self._turns[name] += 1
        for index, value in enumerate(event.outputs):
            for place in self._twins.get((name, index), ()) if _is_float_tensor(value) else ():
                twin = self._record.tensors.get((place, self._turns[name]))
                if twin is not None and self._accepts(twin, value, event.inputs):
                    event.outputs[index] = twin
                    break

    def _accepts(self, twin: Array, value: Array, operands: list[Any]) -> bool:
        if (twin.dtype, twin.shape) != (value.dtype, value.shape):
            return False
        changed = (twin != value) & ~(np.isnan(twin) & np.isnan(value))
        if not changed.any():
            return True
        old, new = twin[changed].astype(np.float64), value[changed].astype(np.float64)
        # Measured on the changed values alone, as a huge masking value would hide any error.
        gap = np.abs(old - new).max()
        error = gap / np.maximum(np.abs(old), np.abs(new)).max()
        tolerance = default_tolerance(twin) if self._tolerance is None else self._tolerance
        rounding = _ROUNDING_STEPS * rounding_step(twin)
        if not self._is_one_region:
            return bool(error <= tolerance)
        if error <= min(tolerance, max(rounding, _REGION_SHARE * tolerance)):
            self.drift += max(error - rounding, 0) / tolerance
            return True
        # Where large operands cancel, their last bits are all that is left.
        return bool(gap <= min(rounding, tolerance) * _largest(operands))


def _largest(values: list[Any]) -> float:
    tensors = filter(_is_float_tensor, values)
    return max((float(np.abs(t[np.isfinite(t)]).max(initial=0)) for t in tensors), default=0)


def _disturbing(seed: int, then: Hook) -> Hook:
    """A hook that moves each computed float by about its last bit."""
    rng = np.random.default_rng(seed)

    def disturb(event: NodeRun) -> None:
        for index, value in enumerate(event.outputs):
            if _is_float_tensor(value) and event.node.op_type in _ROUNDING_OPERATORS:
                noise = rng.choice([-1, 1], value.shape) * rounding_step(value)
                event.outputs[index] = np.asarray(value * (1 + noise)).astype(value.dtype)
        then(event)

    return disturb
