"""If, Loop and Scan. Their bodies arrive compiled, as callables."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.lib.array_utils import normalize_axis_index

from ...model import constant_array
from ...shapes import TensorInfo, const, symbol
from ...shapes.inference.standalone import infer_alone
from ...support.errors import LimitError
from ..interpreter import Body
from ..registry import kernel
from ..state import allocate, check_time, current_run, is_weight
from ..steps import NodeLimitError
from ..values import Array
from .common import ints
from .windows import Sizes

_ARRAY_OVERHEAD = 128  # bytes, about; it outweighs the data when a long Loop collects scalars


@kernel("If", copies=0)
def if_else(condition: Array, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    return then_branch() if condition.item() else else_branch()


class _Collector:
    """The scan outputs of a body, gathered over its iterations."""

    def __init__(self, body: Body, carried: int, opset: int | None = None) -> None:
        assert body.graph is not None
        self._body, self._opset = body, opset
        self._declared = body.graph.outputs[carried:]
        self._bytes = 0
        self.columns: list[Any] = [[] for _ in self._declared]

    def add(self, values: tuple[Array, ...]) -> None:
        for column, value in zip(self.columns, values, strict=True):
            column.append(value)
            self._bytes += value.nbytes + _ARRAY_OVERHEAD
        current_run().reserve(self._bytes)  # for stacking them in the end

    def stacked(self) -> list[Array]:
        return [np.stack(c) if c else self._empty(i) for i, c in enumerate(self.columns)]

    def _empty(self, position: int) -> Array:
        """With no iteration, the declaration and the weights tell the type and the shape."""
        declared = self._declared[position]
        sizes = [max(dim, 0) if isinstance(dim, int) else 0 for dim in declared.shape or ()]
        if 0 in sizes and self._opset is not None:
            fixed = _fixed_sizes(self._body, declared, self._opset)
            if len(fixed) == len(sizes):
                sizes = [size or other for size, other in zip(sizes, fixed, strict=True)]
        return np.empty([0, *sizes], declared.dtype.numpy() if declared.dtype else np.float32)


def _fixed_sizes(body: Body, output: ir.Value, opset: int) -> list[int]:
    """The sizes of a Loop body's output that no input can change, with 0 for the others."""
    assert body.graph is not None
    run = current_run()
    known = {body.graph.inputs[0]: TensorInfo(ir.DataType.INT64, ())}
    for step in body.steps:
        for value, cell in zip(step.node.inputs, step.inputs, strict=False):
            array = run.frame[cell]
            if value is None or constant_array(value) is not None or type(array) is not np.ndarray:
                continue
            shape = enumerate(array.shape)
            sizes = tuple(
                const(n) if is_weight(array) else symbol(f"in{cell}_{axis}") for axis, n in shape
            )
            known[value] = TensorInfo(ir.DataType.from_numpy(array.dtype), sizes)
    info = infer_alone(body.graph, known, {"": opset})(output)
    return [size.as_int() or 0 for size in info.sizes or ()]


def _never_stops(body: Body) -> bool:
    """Whether the body's condition is the constant true, or only hands on the one that it got."""
    assert body.graph is not None
    condition = body.graph.outputs[0]
    while (node := condition.producer()) and node.op_identifier() == ("", "Identity", ""):
        assert node.inputs[0] is not None
        condition = node.inputs[0]
    constant = constant_array(condition)
    return condition is body.graph.inputs[1] or (constant is not None and bool(constant.all()))


@kernel("Loop", copies=0)
def loop(
    trips: Array | None = None,
    condition: Array | None = None,
    *initial: Any,
    body: Body,
    opset: int,
) -> tuple[Any, ...]:
    """As in onnxruntime, the body's condition counts even when the node is given none."""
    most = np.inf if trips is None else trips.item()
    keep_going = np.array(True) if condition is None else condition
    # Exporters write "no limit" as the largest int64.
    if most >= 2**62 and keep_going.item() and _never_stops(body):
        raise LimitError("It never ends: it has no trip count, and its condition stays true.")
    state = list(initial)
    collector = _Collector(body, 1 + len(state), opset)
    iteration = 0
    with current_run().holding([state, collector.columns]):
        try:
            while iteration < most and keep_going.item():
                check_time()
                results = body(np.array(iteration, np.int64), keep_going, *state)
                keep_going, state[:] = results[0], results[1 : 1 + len(initial)]
                collector.add(results[1 + len(initial) :])
                iteration += 1
        except LimitError as error:
            if error is current_run().hook_error or not iteration:
                raise
            reason = error.reason + "." if isinstance(error, NodeLimitError) else error
            raise LimitError(
                f"It had not ended after {iteration:,} iterations. {reason}"
            ) from error
        return (*state, *collector.stacked())


@kernel("Scan", since=9, copies=0)
def scan(
    *inputs: Array,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sizes = (),
    scan_input_directions: Sizes = (),
    scan_output_axes: Sizes = (),
    scan_output_directions: Sizes = (),
) -> tuple[Array, ...]:
    carried = len(inputs) - num_scan_inputs
    state, scanned = list(inputs[:carried]), list(inputs[carried:])
    for i, axis in enumerate(scan_input_axes):
        scanned[i] = np.moveaxis(scanned[i], axis, 0)
    for i in ints(np.flatnonzero(scan_input_directions)):
        scanned[i] = scanned[i][::-1]
    if len(set(map(len, scanned))) != 1:
        raise ValueError("its scan inputs differ in length")
    collector = _Collector(body, carried)
    with current_run().holding([state, collector.columns]):
        for step in range(len(scanned[0])):
            check_time()
            results = body(*state, *[sequence[step, ...] for sequence in scanned])
            state[:] = results[:carried]
            collector.add(results[carried:])
        stacked = collector.stacked()
    for i in ints(np.flatnonzero(scan_output_directions)):
        stacked[i] = stacked[i][::-1]
    for i, axis in enumerate(scan_output_axes):
        if stacked[i].size or stacked[i].ndim > 1:  # else its rank is not known
            stacked[i] = np.moveaxis(stacked[i], 0, normalize_axis_index(axis, stacked[i].ndim))
    return (*state, *stacked)


@kernel("Scan", copies=0)
def batched_scan(
    lengths: Array | None, *inputs: Array, body: Body, num_scan_inputs: int, directions: Sizes = ()
) -> tuple[Array, ...]:
    """Opset 8: every tensor has a batch axis, and each item may have its own length."""
    carried = len(inputs) - num_scan_inputs
    batch, longest = inputs[-1].shape[:2]
    results: list[Array] = []
    for item, length in enumerate([longest] * batch if lengths is None else ints(lengths)):
        outputs = scan(
            *[x[item, ...] for x in inputs[:carried]],
            *[x[item, :length] for x in inputs[carried:]],
            body=body,
            num_scan_inputs=num_scan_inputs,
            scan_input_directions=directions,
        )
        for i, output in enumerate(outputs):
            if item == 0:
                shape = output.shape if i < carried else (longest, *output.shape[1:])
                results.append(allocate((batch, *shape), output.dtype, 0))
            results[i][item if i < carried else (item, slice(length))] = output
    return tuple(results)
