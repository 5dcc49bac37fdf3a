"""The error that lowering the precision causes, tensor by tensor.

The lowered model keeps the tensors' names, and its nodes' ids. It is run twice beside the float
model. Run as it is, it shows the error accumulated up to each tensor. Run with every result
replaced by the float model's as soon as it is made, it shows the error that each node adds itself.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from ..inputs import Batch
from ..model import constant_tensor
from ..model.graphs import nested_nodes
from ..model.scopes import ModelIndex
from ..runtime import NodeRun, Plan
from ..support.errors import LimitError
from ..support.limits import current_limits
from ..support.text import format_bytes
from .accuracy import Accuracy, AccuracyMeter
from .figures import TensorNoise
from .parameters import Array

RUNS_PER_BATCH = 3


@dataclass
class NoiseReport:
    """Tensors are keyed as in the float model, in the order in which they were met."""

    results: dict[str, TensorNoise] = field(default_factory=dict)
    # Weights, inputs and unrounded results, as a node reads them through a rounding.
    operands: dict[str, TensorNoise] = field(default_factory=dict)
    accuracy: Accuracy = field(default_factory=lambda: Accuracy((), 0))
    batches: int = 0

    def ranked(self) -> list[TensorNoise]:
        """The results, first the one whose node adds the most error."""
        return sorted(self.results.values(), key=lambda tensor: tensor.own.decibels)


def measure_noise(
    exact: ir.Model,
    lowered: ir.Model,
    batches: Iterable[Batch],
    *,
    half: bool,
    on_node: Callable[[], None] = lambda: None,
) -> NoiseReport:
    """`half` says that the model was lowered to fp16. `on_node` may raise to cancel."""
    measurement = _Measurement(ModelIndex(exact), ModelIndex(lowered), half, on_node)
    meter = AccuracyMeter.for_model(exact)
    for batch in batches:
        meter.add(batch, *measurement.add(batch))
    measurement.report.accuracy = meter.result()
    return measurement.report


class _Measurement:
    def __init__(
        self, exact: ModelIndex, lowered: ModelIndex, half: bool, on_node: Callable[[], None]
    ) -> None:
        self.report = NoiseReport()
        self._exact, self._lowered, self._half, self._on_node = exact, lowered, half, on_node
        self._plans = Plan(exact.model), Plan(lowered.model)
        self._nodes = set(nested_nodes(exact.model.graph))
        # Of the batch at hand. A tensor in a Loop has a value for each trip.
        self._results: dict[str, list[Array]] = {}
        self._inputs: dict[str, list[Any]] = {}  # by node, from its first trip
        self._trips: Counter[str] = Counter()
        self._read: set[str] = set()
        self._room = 0
        self._mask: Array | None = None

    def add(self, batch: Batch) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the outputs of both models."""
        self._results, self._inputs, self._read = defaultdict(list), {}, set()
        self._room = current_limits().run_bytes // 2
        self._mask = batch.mask
        exact_plan, lowered_plan = self._plans
        wanted = exact_plan.run(batch.inputs, hook=self._keep)
        self._trips.clear()
        outputs = lowered_plan.run(batch.inputs, hook=self._compare)
        self._trips.clear()
        lowered_plan.run(batch.inputs, hook=self._compare_and_correct)
        self.report.batches += 1
        return wanted, outputs

    def _keep(self, event: NodeRun) -> None:
        self._on_node()
        if event.node not in self._nodes or event.node.op_type == "Constant":
            return
        floats = [value if _is_float(value) else None for value in event.inputs]
        self._inputs.setdefault(str(event.node.name), floats)
        for value, result in zip(event.node.outputs, event.outputs, strict=True):
            if value.name and _is_float(result):
                self._results[self._exact.key_of[value]].append(result)
                self._room -= result.nbytes
        if self._room < 0:
            raise LimitError(
                "Comparing holds all the tensors of one batch, and these take over "
                f"{format_bytes(current_limits().run_bytes // 2)}. Use smaller batches."
            )

    def _pairs(self, event: NodeRun) -> Iterator[tuple[int, TensorNoise, Array]]:
        """For each output that the float model has too: its position, record and exact value."""
        self._on_node()
        for position, value in enumerate(event.node.outputs):
            key = self._lowered.key_of.get(value)
            if key is None or self._trips[key] >= len(self._results.get(key, ())):
                continue
            if key not in self.report.results:
                maker = self._exact.tensors[key].producer()
                assert maker is not None
                record = self.report.results[key] = TensorNoise(key, str(maker.name))
                record.find_grid(value)
                if self._half and _makes_half(event, position):
                    record.mark_half()
            self._trips[key] += 1
            yield position, self.report.results[key], self._results[key][self._trips[key] - 1]

    def _unpadded(self, exact: Array, rounded: Any) -> tuple[Array, Any]:
        """Where there is a vector for each token. Padding's can be far off, and do no harm."""
        mask = self._mask
        if mask is None or exact.shape[:-1] != mask.shape or np.shape(rounded) != exact.shape:
            return exact, rounded
        return exact[mask], rounded[mask]

    def _compare(self, event: NodeRun) -> None:
        for position, record, exact in self._pairs(event):
            record.accumulated.add(*self._unpadded(exact, event.outputs[position]))

    def _compare_and_correct(self, event: NodeRun) -> None:
        self._compare_operands(event)
        for position, record, exact in self._pairs(event):
            record.own.add(*self._unpadded(exact, event.outputs[position]))
            record.count(exact)
            event.outputs[position] = exact.astype(event.outputs[position].dtype, copy=False)

    def _compare_operands(self, event: NodeRun) -> None:
        name = str(event.node.name)
        if (exact_inputs := self._inputs.pop(name, None)) is None:
            return
        values = self._exact.nodes[name].inputs, event.node.inputs
        for old, new, exact, rounded in zip(*values, exact_inputs, event.inputs, strict=False):
            if old is None or new is None or exact is None or old.name == new.name:
                continue
            key = self._exact.key_of[old]
            result = self.report.results.get(key)
            is_same_again = key in self.report.operands and constant_tensor(old) is not None
            if key in self._read or is_same_again or (result and result.span):
                continue
            self._read.add(key)
            record = self.report.operands.setdefault(key, TensorNoise(key, name))
            record.find_grid(new)
            if self._half:
                record.mark_half()
            record.own.add(*self._unpadded(exact, rounded))
            record.count(exact)


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _makes_half(event: NodeRun, position: int) -> bool:
    """Whether the output is float16, or is cast back from that."""
    arrays = [event.outputs[position], *(event.inputs if event.node.op_type == "Cast" else ())]
    return any(array.dtype == np.float16 for array in arrays)
