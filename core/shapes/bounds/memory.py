"""Live memory along the execution order.

A tensor is live from the node that makes it to the last that reads it, and an output to the end.
Weights are left out, and nothing is computed in place. A decoder's cache is live to the end too:
its caller holds it, and it is most of the memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import onnx_ir as ir

from ...model import captured_values
from ..inference.info import TensorInfo

if TYPE_CHECKING:
    from ..inference.scope import Scope

ByteCount = Callable[[TensorInfo], int | None]


def is_weight(value: ir.Value) -> bool:
    node = value.producer()
    return (
        value.is_initializer() if node is None else (node.op_type, node.domain) == ("Constant", "")
    )


class _Buffer(NamedTuple):
    value: ir.Value
    shape: int  # a position in `Schedule._shapes`
    first: int
    last: int


class Schedule:
    """When each tensor of one graph is live. It is the same for all bounds."""

    def __init__(
        self, scope: Scope, owns_inputs: bool = True, held: Iterable[ir.Value] = ()
    ) -> None:
        assert scope.graph is not None
        ops = [op for op in scope.ops if (op.type, op.node.domain) != ("Constant", "")]
        self.nodes = [op.node.name or "" for op in ops]
        inputs = [value for value in scope.graph.inputs if owns_inputs and not is_weight(value)]
        first, last = dict.fromkeys(inputs, 0), {}
        for step, op in enumerate(ops):
            for value in (
                *op.node.inputs,
                *(captured_values(op.node) if op.node.attributes else ()),
            ):
                last[value] = step
            first.update((value, step) for value in op.node.outputs if value.name)
        last.update(dict.fromkeys([*scope.graph.outputs, *held], max(len(ops) - 1, 0)))
        # Thousands of tensors share a few dozen shapes, and each shape is measured once.
        shapes: dict[TensorInfo, int] = {}
        self._buffers = []
        for value, step in first.items():
            info = scope.info(value)
            shape = shapes.setdefault(info if info.contents else info.without_values(), len(shapes))
            self._buffers.append(_Buffer(value, shape, step, last.get(value, step)))
        self._shapes = list(shapes)
        # A fused operator stands for one kernel, which keeps no tensor between its parts.
        self._bodies = {
            step: [
                Schedule(body, op.repeats is not None) for body in op.bodies if not body.never_runs
            ]
            for step, op in enumerate(ops)
            if op.bodies and op.node.domain != "passlens"
        }
        self._loops = {step for step, op in enumerate(ops) if op.repeats is not None}

    def timeline(self, byte_count: ByteCount) -> list[int | None]:
        """The bytes that are live while each node runs. None where some tensor is unbounded."""
        sizes = [byte_count(info) for info in self._shapes]
        steps = max(len(self.nodes), 1)
        changes, unknown, made = [0] * (steps + 1), [0] * (steps + 1), [0] * steps
        for value, shape, first, last in self._buffers:
            size = sizes[shape]
            tally, amount = (unknown, 1) if size is None else (changes, size)
            tally[first] += amount
            tally[last + 1] -= amount
            if first in self._bodies and value.producer() is not None:
                made[first] += size or 0
        live = zip(accumulate(changes[:-1]), accumulate(unknown), strict=False)
        timeline = [None if missing else size for size, missing in live]
        for step, bodies in self._bodies.items():
            outside, inside = timeline[step], _peak_of([b.peak(byte_count) for b in bodies])
            # A branch's or a function's outputs are the node's own. A loop gathers its outputs.
            shared = 0 if step in self._loops else made[step]
            is_known = outside is not None and inside is not None
            timeline[step] = (outside or 0) + max((inside or 0) - shared, 0) if is_known else None
        return timeline

    def peak(self, byte_count: ByteCount) -> int | None:
        return _peak_of(self.timeline(byte_count))

    def live_at(self, step: int) -> list[ir.Value]:
        return [buffer.value for buffer in self._buffers if buffer.first <= step <= buffer.last]


def _peak_of(amounts: list[int | None]) -> int | None:
    return None if None in amounts else max((amount or 0 for amount in amounts), default=0)
