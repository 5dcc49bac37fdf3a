"""A place for every tensor in one block of memory, at the bounds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import onnx_ir as ir

from ...model import tensor_keys
from ..inference.empty_inputs import widened_sizes
from ..inference.info import TensorInfo
from .memory import Schedule
from .packing import Buffer, Span, bytes_in_use, extent, pack

if TYPE_CHECKING:
    from .bounded import BoundShapes


class Box(NamedTuple):
    tensor: str  # a key of `BoundShapes.tensors`
    first: int  # positions in `Arena.steps`
    last: int
    offset: int
    size: int


@dataclass(frozen=True)
class Arena:
    """Tensors that are live together never overlap in it. Weights are not in it."""

    bytes: int
    offsets: dict[str, int]  # not of a function's tensors, which have a box for each call
    without_reuse: int  # the bytes if each tensor had a place of its own
    steps: list[str]  # the nodes' ids as they run. A node's bodies come just before it
    live: list[int]  # the bytes in use at each step
    boxes: list[Box]


def plan_arena(bound: BoundShapes) -> Arena:
    """Every tensor must be bounded."""
    run = _Run(bound)
    run.add(bound.schedule, {})
    buffers, keys = run.buffers, tensor_keys(bound.model)
    offsets = pack(buffers)
    return Arena(
        extent(buffers, offsets),
        {keys[use.value]: offsets[use.buffer] for use in run.uses if not use.in_function},
        sum(buffer.size for buffer in buffers),
        run.steps,
        bytes_in_use(buffers),
        [Box(keys[u.value], *u.span, offsets[u.buffer], buffers[u.buffer].size) for u in run.uses],
    )


class _Use(NamedTuple):
    value: ir.Value
    buffer: int
    span: Span
    in_function: bool


class _Run:
    """A model's steps in one row, with each body's before its node's, and the buffers they use.

    A branch or a function writes its results straight into its node's outputs. Until then it may
    use their room for other tensors, so an If's output is in use once for each branch.
    """

    def __init__(self, bound: BoundShapes) -> None:
        self._bound = bound
        self.steps: list[str] = []
        self.uses: list[_Use] = []
        self._sizes: list[int] = []
        self._spans: list[list[Span]] = []

    @property
    def buffers(self) -> list[Buffer]:
        return list(map(Buffer, self._sizes, self._spans))

    def add(self, schedule: Schedule, results: Mapping[ir.Value, int]) -> None:
        """Lay out one graph. `results` has the buffers that some of its outputs are to use."""
        sizes, buffers = schedule.sizes(self._bound.bytes_of), {}
        for value, shape, _, _ in schedule.lifetimes:
            size = sizes[shape] or 0
            if not schedule.in_function:
                size = max(size, self._size_when_an_input_is_empty(value))
            buffers[value] = self._reserve(size, results.get(value))
        starts, ends = [], []
        for step, node in enumerate(schedule.nodes):
            starts.append(len(self.steps))
            for body in schedule.bodies.get(step, ()):
                outputs = zip(body.graph.outputs, node.outputs, strict=False)
                shared = {result: buffers[own] for result, own in outputs if own in buffers}
                self.add(body, {} if step in schedule.loops else shared)
            ends.append(len(self.steps))
            self.steps.append(node.name or "")
        if not schedule.nodes:  # its inputs are its outputs, and are live together
            starts = ends = [len(self.steps)]
            self.steps.append("")
        for value, _, first, last in schedule.lifetimes:
            is_early = value.producer() is None or first in schedule.loops
            span = (starts if is_early else ends)[first], ends[last]
            self._spans[buffers[value]].append(span)
            self.uses.append(_Use(value, buffers[value], span, schedule.in_function))

    def _reserve(self, size: int, buffer: int | None) -> int:
        if buffer is None:
            buffer = len(self._sizes)
            self._sizes.append(0)
            self._spans.append([])
        self._sizes[buffer] = max(self._sizes[buffer], size)
        return buffer

    def _size_when_an_input_is_empty(self, value: ir.Value) -> int:
        """`x[:n-1]` is largest at n = 0. The peak leaves that out, but a place must hold it."""
        bound = self._bound
        if not bound.shapes.caveats(value).nonempty:
            return 0
        sizes = tuple(each.size for each in widened_sizes(bound.model, bound.shapes, value))
        return bound.bytes_of(TensorInfo(bound.shapes[value].dtype, sizes)) or 0 if sizes else 0
