"""Not computing again what depends only on constants and shapes.

Most nodes of an export are such arithmetic. A graph's second run notes their results, and the shape
that each Shape or Size node saw. Later runs leave those nodes out for as long as the same shapes
come up. This is no rewrite: every value is one that the node's own kernel gave for equal inputs.
"""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..ops import Trait, is_kind
from .state import Run
from .steps import OMITTED, Instruction, run_step
from .values import Array, buffers_of

_MOST_BYTES = 1 << 20  # of one result


@dataclass
class _Notes:
    values: dict[int, Array] = field(default_factory=dict)  # by cell
    # What is left to do, by position among all steps: run the step, or if it comes with a shape,
    # only see that its input has this shape again.
    agenda: list[tuple[int, Instruction, tuple[int, ...] | None]] = field(default_factory=list)


class Recall:
    """Runs one graph's steps without a hook. Threads may share it: notes are never changed."""

    def __init__(self, steps: list[Instruction], constants: Sequence[object]) -> None:
        self._steps, self._constants = steps, constants
        self._has_run = False  # most plans run once, and notes would only cost them
        self._notes: _Notes | None = None

    def run_steps(self, frame: list[Any], run: Run) -> None:
        if (notes := self._notes) is not None:
            done = _follow(notes, frame, run)
            if done is None:
                return
            self._notes = None
        elif self._has_run:
            self._notes = self._take_notes(frame, run)
            return
        else:
            done, self._has_run = 0, True
        for step in self._steps[done:]:
            run_step(step, frame, run)

    def _take_notes(self, frame: list[Any], run: Run) -> _Notes:
        notes, size, room = _Notes(), 0, run.weights.room()

        def is_known(cell: int) -> bool:
            return cell in notes.values or cell == OMITTED or self._constants[cell] is not None

        for position, step in enumerate(self._steps):
            shape, is_settled = None, False
            if step.is_plain_kernel and all(map(is_known, step.inputs)):
                is_settled = not is_kind(step.node, Trait.RANDOM)
            elif step.is_plain_kernel and is_kind(step.node, Trait.MEASURES):
                shape = getattr(frame[step.inputs[0]], "shape", None)
                is_settled = shape is not None
            run_step(step, frame, run)
            results = [frame[cell] for cell in step.outputs]
            cost = _own_bytes(results) if is_settled else None
            if cost is None or cost > min(_MOST_BYTES, room - size):
                notes.agenda.append((position, step, None))
                continue
            size += cost
            notes.values.update(zip(step.outputs, map(_frozen, results), strict=True))
            if shape is not None:
                notes.agenda.append((position, step, shape))
        run.weights.charge(size)
        weakref.finalize(notes, run.weights.charge, -size)
        return notes


def _follow(notes: _Notes, frame: list[Any], run: Run) -> int | None:
    """Run by the notes. If a shape is new, stop and give the position of the step that sees it."""
    for cell, value in notes.values.items():
        frame[cell] = value
    for position, step, shape in notes.agenda:
        if shape is None:
            run_step(step, frame, run)
        elif getattr(frame[step.inputs[0]], "shape", None) == shape:
            for cell in step.frees:
                frame[cell] = None
        else:
            return position
    return None


def _own_bytes(results: list[Any]) -> int | None:
    """None unless all are tensors. What is read-only is a view of something that is kept anyway."""
    if any(type(result) is not np.ndarray for result in results):
        return None
    return sum([b.nbytes for b in buffers_of([r for r in results if r.flags.writeable])])


def _frozen(array: Array) -> Array:
    """Read-only with its buffer, which a run then neither overwrites nor counts as its own."""
    if array.flags.writeable:
        for each in (array, *buffers_of([array])):
            each.flags.writeable = False
    return array
