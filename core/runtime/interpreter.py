"""Running a compiled graph, step by step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import onnx_ir as ir

from .recall import Recall
from .state import Weights, current_run
from .steps import Instruction, run_watched_step
from .values import Packed, as_value


@dataclass
class Body:
    """A compiled graph. Control-flow kernels get their subgraphs as these, and call them."""

    inputs: list[int]
    outputs: list[int]
    steps: list[Instruction]
    captures: set[int]  # the outer cells that it reads
    constants: Sequence[object]  # by cell, with None for the cells that a run fills
    leftovers: Sequence[int] = ()  # its own cells that are still filled after the last step
    depth: int = 0
    graph: ir.Graph | None = None

    def __post_init__(self) -> None:
        self._recall = Recall([step for step in self.steps if not step.is_constant], self.constants)

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        if len(arguments) != len(self.inputs):
            raise ValueError(f"its body takes {len(self.inputs)} inputs, not {len(arguments)}")
        run = current_run()
        frame = run.frame
        for cell, value in zip(self.inputs, arguments, strict=True):
            frame[cell] = value
        if run.hook is None:
            self._recall.run_steps(frame, run)
        else:
            for step in self.steps:
                run_watched_step(step, frame, run, self.depth)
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
