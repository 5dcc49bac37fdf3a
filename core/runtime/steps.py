"""Running one compiled node.

All values of a run sit in one list, the frame, and a step knows them by position (cell).
Subgraphs and function calls use cells of the same frame, so reading an outer value is no work.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from sys import getrefcount
from time import perf_counter
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy import ndarray

from ..model import operator_name
from ..support.errors import LimitError, RunError
from .state import NodeRun, Run
from .values import Array, Packed, as_value, describe

OMITTED = 0  # the cell of every omitted input; it always holds None

_LEAST_SPARE_BYTES = 64 << 10  # below this, a new array costs less than looking for an old one


class AtNode(Exception):
    def __init__(self, message: str, node_id: str | None = None, reason: str = "") -> None:
        super().__init__(message)
        self.node_id = node_id
        self.reason = reason  # the part of the message that does not name the node


class NodeError(AtNode, RunError):
    """A node failed."""


class NodeLimitError(AtNode, LimitError):
    """A limit was reached at a node."""


@dataclass(slots=True)
class Instruction:
    node: ir.Node
    function: Callable[..., Any]
    inputs: list[int]
    outputs: list[int]
    copies: int = 0
    is_plain_kernel: bool = False  # of a standard operator without subgraphs
    reuses: bool = False  # its kernel takes `spare`
    is_constant: bool = False  # its output is in the frame from the start, so only a hook needs it
    frees: list[int] = field(default_factory=list)  # the cells that no later step reads
    fetch: Callable[[list[Any]], Sequence[Any]] = field(init=False)  # its inputs, from the frame

    def __post_init__(self) -> None:
        cells = self.inputs
        if len(cells) > 1:
            self.fetch = itemgetter(*cells)
        else:  # for one index, `itemgetter` would give the item alone
            self.fetch = itemgetter(slice(cells[0], cells[0] + 1) if cells else slice(0))


def run_step(step: Instruction, frame: list[Any], run: Run) -> None:
    """Without a hook. The step may overwrite an input that nothing else can see any more."""
    _compute(step, frame, run, _spare_input(step, frame) if step.reuses else None)
    for cell in step.frees:
        frame[cell] = None


def run_watched_step(step: Instruction, frame: list[Any], run: Run, depth: int) -> None:
    """With a hook, which gets the inputs as they were."""
    given = step.fetch(frame)
    start, hook_seconds = perf_counter(), run.hook_seconds
    _compute(step, frame, run, None)
    end = perf_counter()
    node, outputs = step.node, [frame[cell] for cell in step.outputs]
    inputs = [as_value(x) if type(x) is Packed else x for x in given]
    inputs += [None] * (len(node.inputs) - len(inputs))
    outputs += [None] * (len(node.outputs) - len(outputs))
    event = NodeRun(node, inputs, outputs, end - start - (run.hook_seconds - hook_seconds), depth)
    assert run.hook is not None
    try:
        run.hook(event)
    except Exception as error:
        run.hook_error = error  # so that an enclosing If or Loop lets it through
        raise
    for cell, value in zip(step.outputs, event.outputs, strict=False):
        frame[cell] = value
    run.hook_seconds += perf_counter() - end
    for cell in step.frees:
        frame[cell] = None


def _compute(step: Instruction, frame: list[Any], run: Run, spare: Array | None) -> None:
    inputs = step.fetch(frame)
    try:
        if perf_counter() > run.deadline:
            run.check_time()
        if step.copies and inputs and (needed := step.copies * inputs[0].nbytes) > run.room:
            run.reserve(needed)
        result = step.function(*inputs) if spare is None else step.function(*inputs, spare=spare)
        if type(result) is ndarray and len(step.outputs) == 1:
            frame[step.outputs[0]] = result
            run.room -= result.nbytes
        else:
            _store(result, step.outputs, frame, run)
        if run.room < 0:
            run.reserve(0)
    except Exception as error:
        if error is run.hook_error or isinstance(error, AtNode):
            raise
        raise _blame(step.node, inputs, error) from error


def _store(result: Any, cells: list[int], frame: list[Any], run: Run) -> None:
    results = result if isinstance(result, tuple) else (result,)
    if len(results) < len(cells):
        raise ValueError(f"it lists {len(cells)} outputs, but the operator gives {len(results)}")
    for cell, value in zip(cells, results, strict=False):
        if isinstance(value, np.generic):  # NumPy's scalar, where ONNX has a tensor of rank 0
            value = np.asarray(value)
        frame[cell] = value
        run.room -= value.nbytes if type(value) is ndarray else _new_bytes(value)


def _new_bytes(value: Any) -> int:
    """The size of a sequence's items. They may be old ones, which a recount finds out."""
    return sum([getattr(item, "nbytes", 0) for item in value]) if isinstance(value, list) else 0


def _spare_input(step: Instruction, frame: list[Any]) -> Array | None:
    """A large input that is read here for the last time, and whose memory nothing else holds.

    The counts of references prove that, whatever views the kernels have made. Each count is 2 at
    the least, with the argument of `getrefcount` itself, so no variable may hold the array before.
    """
    for cell in step.frees:
        if (
            type(frame[cell]) is ndarray
            and frame[cell].nbytes >= _LEAST_SPARE_BYTES
            and getrefcount(frame[cell]) == 2
            and cell in step.inputs
        ):
            array: Array = frame[cell]
            flags = array.flags
            is_alone = flags.owndata or (
                type(array.base) is ndarray
                and array.base.flags.owndata
                and getrefcount(array.base) == 2
            )
            if is_alone and flags.writeable and flags.c_contiguous:
                return array
    return None


def _blame(node: ir.Node, inputs: Sequence[Any], error: Exception) -> Exception:
    subject = f"'{node.name}' ({operator_name(node)})"
    shown = [*map(describe, inputs[:8]), *(["..."] if len(inputs) > 8 else [])]
    given = f"inputs {', '.join(shown)}" if inputs else "no inputs"
    reason = str(error).strip().split("\n")[0][:300].rstrip(". ") or type(error).__name__
    if isinstance(error, TypeError) and "() missing" in reason:
        reason = f"it lacks the input or attribute {reason.rpartition(': ')[2]}"
    if isinstance(error, MemoryError):
        reason = "The machine is out of memory"
    if isinstance(error, LimitError | MemoryError):
        message = f"Stopped at node {subject}, with {given}. {reason}."
        return NodeLimitError(message, node.name, reason)
    return NodeError(f"Node {subject} failed on {given}: {reason}.", node.name, reason)
