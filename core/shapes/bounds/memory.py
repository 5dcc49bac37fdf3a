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

from ...model.graphs import read_values
from ...ops import is_fused
from ..inference.info import TensorInfo

if TYPE_CHECKING:
    from ..inference.scope import Scope

ByteCount = Callable[[TensorInfo], int | None]


def is_weight(value: ir.Value) -> bool:
    node = value.producer()
    return (
        value.is_initializer() if node is None else (node.op_type, node.domain) == ("Constant", "")
    )


class Lifetime(NamedTuple):
    value: ir.Value
    shape: int  # a position in what `Schedule.sizes` returns
    first: int
    last: int


class Schedule:
    """When each tensor of one graph is live. It is the same for all bounds.

    Each node but the Constants is a step.
    """

    def __init__(
        self, scope: Scope, owns_inputs: bool = True, held: Iterable[ir.Value] = ()
    ) -> None:
        assert scope.graph is not None
        ops = [op for op in scope.ops if (op.type, op.node.domain) != ("Constant", "")]
        self.graph, self.nodes = scope.graph, [op.node for op in ops]
        self.in_function = bool(scope.calls)  # so other calls have schedules of the same graph
        self.kept = {*scope.graph.outputs, *held}  # to the end
        inputs = [value for value in scope.graph.inputs if owns_inputs and not is_weight(value)]
        first, last = dict.fromkeys(inputs, 0), {}
        for step, node in enumerate(self.nodes):
            last.update(dict.fromkeys(read_values(node), step))
            first.update((value, step) for value in node.outputs if value.name)
        last.update(dict.fromkeys(self.kept, max(len(ops) - 1, 0)))
        # Thousands of tensors share a few dozen shapes, and each shape is measured once.
        shapes: dict[TensorInfo, int] = {}
        self.lifetimes = []
        for value, step in first.items():
            info = scope.info(value)
            shape = shapes.setdefault(info if info.contents else info.without_values(), len(shapes))
            self.lifetimes.append(Lifetime(value, shape, step, last.get(value, step)))
        self._shapes = list(shapes)
        self.bodies = {
            step: [
                Schedule(body, op.repeats is not None) for body in op.bodies if not body.never_runs
            ]
            for step, op in enumerate(ops)
            if op.bodies and not is_fused(op.node)
        }
        self.loops = {step for step, op in enumerate(ops) if op.repeats is not None}

    def sizes(self, byte_count: ByteCount) -> list[int | None]:
        return [byte_count(info) for info in self._shapes]

    def timeline(self, byte_count: ByteCount) -> list[int | None]:
        """The bytes that are live while each node runs. None where some tensor is unbounded."""
        sizes = self.sizes(byte_count)
        steps = max(len(self.nodes), 1)
        changes, unknown, made = [0] * (steps + 1), [0] * (steps + 1), [0] * steps
        for value, shape, first, last in self.lifetimes:
            size = sizes[shape]
            tally, amount = (unknown, 1) if size is None else (changes, size)
            tally[first] += amount
            tally[last + 1] -= amount
            if first in self.bodies and value.producer() is not None:
                made[first] += size or 0
        live = zip(accumulate(changes[:-1]), accumulate(unknown), strict=False)
        timeline = [None if missing else size for size, missing in live]
        for step, bodies in self.bodies.items():
            outside, inside = timeline[step], _peak_of([b.peak(byte_count) for b in bodies])
            is_known = outside is not None and inside is not None
            more = self.room_for_body(step, inside or 0, made[step])
            timeline[step] = (outside or 0) + more if is_known else None
        return timeline

    def room_for_body(self, step: int, peak: int, made: int) -> int:
        """What a body with this peak needs beyond the `made` bytes of its node's outputs.

        A branch's or a function's outputs are the node's own. A loop gathers its outputs.
        """
        return peak if step in self.loops else max(peak - made, 0)

    def peak(self, byte_count: ByteCount) -> int | None:
        return _peak_of(self.timeline(byte_count))

    def live_at(self, step: int) -> list[ir.Value]:
        return [each.value for each in self.lifetimes if each.first <= step <= each.last]


def _peak_of(amounts: list[int | None]) -> int | None:
    return None if None in amounts else max((amount or 0 for amount in amounts), default=0)
