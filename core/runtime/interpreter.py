"""The loop that runs compiled steps.

All values of a run sit in one list, the frame, and a step knows them by position (cell).
Subgraphs and function calls use cells of the same frame, so reading an outer value is no work.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model import operator_name
from ..support.errors import LimitError, RunError
from .state import NodeRun, Run, Weights, current_run
from .values import Packed, as_value, describe

OMITTED = 0  # the cell of every omitted input; it always holds None


class _AtNode(Exception):
    def __init__(self, message: str, node_id: str | None = None, reason: str = "") -> None:
        super().__init__(message)
        self.node_id = node_id
        self.reason = reason  # the part of the message that does not name the node


class NodeError(_AtNode, RunError):
    """A node failed."""


class NodeLimitError(_AtNode, LimitError):
    """A limit was reached at a node."""


@dataclass(slots=True)
class Instruction:
    node: ir.Node
    function: Callable[..., Any]
    inputs: list[int]
    outputs: list[int]
    copies: int = 0
    is_constant: bool = False  # its output is in the frame from the start, so only a hook needs it
    frees: list[int] = field(default_factory=list)  # the cells that no later step reads


@dataclass
class Body:
    """A compiled graph. Control-flow kernels get their subgraphs as these, and call them."""

    inputs: list[int]
    outputs: list[int]
    steps: list[Instruction]
    captures: set[int]  # the outer cells that it reads
    leftovers: Sequence[int] = ()  # its own cells that are still filled after the last step
    depth: int = 0
    graph: ir.Graph | None = None

    def __post_init__(self) -> None:
        self._computing_steps = [step for step in self.steps if not step.is_constant]

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        if len(arguments) != len(self.inputs):
            raise ValueError(f"its body takes {len(self.inputs)} inputs, not {len(arguments)}")
        run = current_run()
        frame = run.frame
        for cell, value in zip(self.inputs, arguments, strict=True):
            frame[cell] = value
        for step in self._computing_steps if run.hook is None else self.steps:
            _run_step(step, frame, run, self.depth)
        results = tuple([frame[cell] for cell in self.outputs])
        for cell in self.leftovers:
            frame[cell] = None
        return results


@dataclass
class Program:
    """An outermost body, and the frame that it starts from."""

    body: Body
    tensors: list[ir.TensorProtocol | Packed | None]  # the constants, by cell

    @cached_property
    def weights(self) -> Weights:
        """Made on the first run, since unpacking 4-bit or string weights copies them."""
        return Weights(
            [t if t is None or isinstance(t, Packed) else as_value(t.numpy()) for t in self.tensors]
        )

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        run = current_run()
        outer, run.frame = run.frame, self.weights.arrays.copy()
        try:
            with run.holding(run.frame):
                return self.body(*arguments)
        finally:
            run.frame = outer


def _run_step(step: Instruction, frame: list[Any], run: Run, depth: int) -> None:
    inputs = [frame[cell] for cell in step.inputs]
    start, hook_seconds = perf_counter(), run.hook_seconds
    try:
        if start > run.deadline:
            run.check_time()
        if step.copies and inputs:
            run.reserve(step.copies * inputs[0].nbytes)
        outputs = _as_outputs(step.function(*inputs), len(step.outputs))
        for cell, value in zip(step.outputs, outputs, strict=True):
            frame[cell] = value
            run.room -= value.nbytes if type(value) is np.ndarray else _new_bytes(value)
        if run.room < 0:
            run.reserve(0)
    except Exception as error:
        if error is run.hook_error or isinstance(error, _AtNode):
            raise
        raise _blame(step.node, inputs, error) from error
    if run.hook is not None:
        end = perf_counter()
        seconds = end - start - (run.hook_seconds - hook_seconds)
        event = _call_hook(run, step.node, inputs, outputs, seconds, depth)
        for cell, value in zip(step.outputs, event.outputs, strict=False):
            frame[cell] = value
        run.hook_seconds += perf_counter() - end
    for cell in step.frees:
        frame[cell] = None


def _as_outputs(result: Any, count: int) -> list[Any]:
    if count == 1 and type(result) is np.ndarray:
        return [result]
    results = result if isinstance(result, tuple) else (result,)
    if len(results) < count:
        raise ValueError(f"it lists {count} outputs, but the operator gives {len(results)}")
    # NumPy returns a scalar where ONNX has a tensor of rank 0.
    return [np.asarray(r) if isinstance(r, np.generic) else r for r in results[:count]]


def _new_bytes(value: Any) -> int:
    """The size of a sequence's items. They may be old ones, which a recount finds out."""
    return sum([getattr(item, "nbytes", 0) for item in value]) if isinstance(value, list) else 0


def _call_hook(
    run: Run, node: ir.Node, inputs: list[Any], outputs: list[Any], seconds: float, depth: int
) -> NodeRun:
    assert run.hook is not None
    inputs = [as_value(x) if type(x) is Packed else x for x in inputs]
    inputs += [None] * (len(node.inputs) - len(inputs))
    outputs += [None] * (len(node.outputs) - len(outputs))
    event = NodeRun(node, inputs, outputs, seconds, depth)
    try:
        run.hook(event)
    except Exception as error:
        run.hook_error = error  # so that an enclosing If or Loop lets it through
        raise
    return event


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
