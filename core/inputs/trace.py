"""A run, with a record of what took part in it."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..ops import Trait, is_kind
from ..runtime import Hook, NodeRun, Plan
from ..runtime.values import Array, buffers_of, is_float, map_values

_NAME_BYTES = 64  # what a set spends on an id that the model already holds
_MOST_STEPS = 128
_LARGEST_OPERAND = 1 << 16


class StepRecord(NamedTuple):
    """What a step such as Ceil or ArgMax took and gave. The outputs cannot show what it took."""

    operands: dict[str, Array]  # by position
    checksums: tuple[int, ...]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [operand.shape for operand in self.operands.values()]


@dataclass(frozen=True)
class Trace:
    outputs: dict[str, Any]
    ran: frozenset[str]  # node ids
    draws: tuple[tuple[str, str], ...]  # the operator and id of each random node, as they ran
    steps: dict[str, StepRecord]  # of the first run of the first ones, by node id
    work: int  # the bytes that the nodes gave: a measure of cost that is the same on every machine

    @property
    def nbytes(self) -> int:
        arrays = [self.outputs, *(step.operands for step in self.steps.values())]
        return sum(map(held_bytes, arrays)) + _NAME_BYTES * (len(self.ran) + len(self.draws))

    @property
    def telling_outputs(self) -> set[str]:
        """Those with at least one value that is no NaN or infinity. The others prove nothing."""
        return {name for name, value in self.outputs.items() if _tells(value)}

    @property
    def is_finite(self) -> bool:
        return all(
            _finite(array).all() for value in self.outputs.values() for array in _arrays(value)
        )


def run_traced(plan: Plan, inputs: Mapping[str, Any], seed: int, *hooks: Hook | None) -> Trace:
    ran: set[str] = set()
    draws: list[tuple[str, str]] = []
    steps: dict[str, StepRecord] = {}
    work = 0
    others = [hook for hook in hooks if hook is not None]

    def record(event: NodeRun) -> None:
        nonlocal work
        node = event.node
        if node.name not in ran and len(steps) < _MOST_STEPS and is_step(event):
            steps[str(node.name)] = _step_record(event)
        ran.add(str(node.name))
        if is_kind(node, Trait.RANDOM) and _draws(event):
            draws.append((node.op_type, str(node.name)))
        for value in event.outputs:
            # What is read-only is a view of a weight or an input, and cost nothing.
            if isinstance(value, np.ndarray) and value.flags.writeable:
                work += value.nbytes
        for hook in others:
            hook(event)

    outputs = plan.run(inputs, hook=record, seed=seed)
    return Trace(outputs, frozenset(ran), tuple(draws), steps, work)


def held_bytes(values: Mapping[str, Any]) -> int:
    return sum(array.nbytes for array in buffers_of(values.values()))


def is_step(event: NodeRun) -> bool:
    """Whether the node's result jumps, or stays put, as a float operand moves a little."""
    node = event.node
    if not any(map(is_float, event.inputs)) or is_kind(node, Trait.MEASURES):
        return False
    if is_kind(node, Trait.CONVERTS) and event.outputs[0].itemsize < event.inputs[0].itemsize:
        return True
    results = (value for value in event.outputs if isinstance(value, np.ndarray))
    return is_kind(node, Trait.JUMPS) or not all(map(is_float, results))


def _step_record(event: NodeRun) -> StepRecord:
    floats = {str(i): value for i, value in enumerate(event.inputs) if is_float(value)}
    # A copy, since a view would keep a whole larger tensor alive.
    operands = {i: value.copy() for i, value in floats.items() if value.size <= _LARGEST_OPERAND}
    steps = [a for a in _arrays(event.outputs) if not is_float(a)] or _arrays(event.outputs)
    checksums = tuple(map(_checksum, steps))
    return StepRecord(operands, checksums)


def _checksum(array: Array) -> int:
    """The bytes of an array of strings are only their addresses."""
    return zlib.crc32(ascii(array.tolist()).encode() if array.dtype == object else array.tobytes())


def _draws(event: NodeRun) -> bool:
    if event.node.op_type != "Dropout":
        return True
    training = event.inputs[2] if len(event.inputs) > 2 else None
    return training is not None and bool(training.any())


def _arrays(value: Any) -> list[Array]:
    if isinstance(value, dict):
        return [map_values(value)]
    if isinstance(value, list):
        return [array for item in value for array in _arrays(item)]
    return [] if value is None else [value]


def _finite(array: Array) -> Array:
    has_nan = is_float(array) or array.dtype.kind == "c"
    return np.isfinite(array) if has_nan else np.ones(min(array.size, 1), bool)


def _tells(value: Any) -> bool:
    return any(_finite(array).any() for array in _arrays(value))
