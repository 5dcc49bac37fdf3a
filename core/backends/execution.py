"""Running groups on their backends, and on NumPy where a backend cannot."""

import threading
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import perf_counter
from typing import Any

import cachetools
import numpy as np
import onnx_ir as ir

from ..domains.groups import group_calls
from ..runtime import Plan
from ..runtime.comparing import compare_outputs
from ..runtime.state import current_run
from ..runtime.values import Array, describe
from ..shapes import Bounds, BoundShapes, Kind, bound_shapes, infer_shapes, stored_bounds
from ..support.errors import InputError, LimitError, PasslensError, RunError
from ..support.text import format_seconds
from .base import Backend, Executable, find_backend, is_predicted
from .slicing import BorderSizes, check_bound

_COMPILATIONS_KEPT = 4  # for each group; each holds a copy of its weights

Body = Callable[..., tuple[Any, ...]]


class FallbackWarning(UserWarning):
    """A group ran on NumPy, and not on the backend that it names."""


@dataclass(frozen=True)
class GroupRun:
    """How one group ran."""

    node: str
    backend: str
    ran_on: str = "NumPy"
    seconds: float = 0.0  # without compiling
    compile_seconds: float = 0.0  # 0 when an earlier compilation served
    padded: dict[str, tuple[int, int]] = field(default_factory=dict)  # by size: from and to
    fallback: str | None = None  # why it did not run on its backend

    @property
    def is_predicted(self) -> bool:
        """Its backend is a device's, which is only predicted to take it."""
        return is_predicted(self.backend)

    @property
    def padding(self) -> str:
        return ", ".join(f"{name} from {old} to {new}" for name, (old, new) in self.padded.items())

    def __str__(self) -> str:
        if self.fallback:
            return f"{self.node} fell back from {self.backend} to NumPy: {self.fallback}."
        padding = f", padding {self.padding}" if self.padded else ""
        who = f"{self.node}, predicted for {self.backend}," if self.is_predicted else self.node
        return f"{who} ran on {self.ran_on} in {format_seconds(self.seconds)}{padding}."


def warn_of_fallback(outcome: GroupRun) -> None:
    if outcome.fallback:
        warnings.warn(str(outcome), FallbackWarning, stacklevel=2)


class OffloadingPlan(Plan):
    """A plan in which the groups of a partitioned model run on the backends that they name.

    Args:
        bounds: For the groups, in place of those that the model was saved with.
        on_group: Told how each group ran. Without it, a fall back to NumPy is a Python warning.
    """

    def __init__(
        self,
        model: ir.Model,
        bounds: Bounds | None = None,
        on_group: Callable[[GroupRun], object] | None = None,
    ) -> None:
        self._bound: BoundShapes | None = None
        runners = {}
        if calls := group_calls(model):
            bounds = (bounds or Bounds()).over(stored_bounds(model))
            self._bound = bound = bound_shapes(model, infer_shapes(model, bounds.hints), bounds)
            report = on_group or warn_of_fallback
            runners = {call: GroupRunner(call, name, bound, report) for call, name in calls.items()}
        super().__init__(model, runners)

    def _checked(self, inputs: Mapping[str, Any]) -> list[Any]:
        values = super()._checked(inputs)
        if self._bound is None:
            return values
        for declared, array in zip(self._graph.inputs, values, strict=True):
            dims = self._bound[declared].dims or ()
            for dim, size in zip(dims, getattr(array, "shape", ()), strict=False):
                if dim.kind is not Kind.CONSTANT:
                    check_bound(f"In the input '{declared.name}', {dim.expr}", size, dim.max)
        return values


@dataclass
class _Compiled:
    executable: Executable
    peak_bytes: int
    results: list[tuple[ir.DataType | None, tuple[int, ...] | None]]  # as inferred
    is_on_trial: bool


class GroupRunner:
    """Stands in for one call. It compiles on first use, and again only for other fixed sizes."""

    def __init__(
        self, call: ir.Node, backend: str, bound: BoundShapes, report: Callable[[GroupRun], object]
    ) -> None:
        self._call, self._bound, self._report = call, bound, report
        self._on_numpy = GroupRun(str(call.name), backend)
        # A failure is kept too, as its reason.
        self._compiled: cachetools.LRUCache[Hashable, _Compiled | str]
        self._compiled = cachetools.LRUCache(_COMPILATIONS_KEPT)
        self._lock = threading.Lock()

    @cached_property
    def _sizes(self) -> BorderSizes:
        return BorderSizes(self._bound, self._call)

    def __call__(self, body: Body, *operands: Any) -> tuple[Any, ...]:
        """`body` runs the group on NumPy."""
        outcome, results = self._on_numpy, None
        try:
            if not outcome.is_predicted and (backend := find_backend(outcome.backend)).executes:
                outcome, results = self._offload(backend, body, operands)
        except (InputError, LimitError):
            raise
        except Exception as error:
            outcome = replace(outcome, fallback=_reason(error))
        if results is None:
            # If the inputs were at fault, this fails as well, and names the node.
            start = perf_counter()
            results = body(*operands)
            outcome = replace(outcome, seconds=perf_counter() - start)
        self._report(outcome)
        return results

    def _offload(
        self, backend: Backend, body: Body, operands: Sequence[Any]
    ) -> tuple[GroupRun, tuple[Any, ...]]:
        sizes, run = self._sizes, current_run()
        given = dict(zip(self._call.inputs, operands, strict=False))
        arrays = [given[value] for value in sizes.inputs]
        if not all(isinstance(array, np.ndarray) for array in arrays):
            raise RunError("one of its inputs is no tensor")
        real = sizes.measure(arrays) or {}
        target = sizes.target(real)
        try:
            padded = arrays if target == real else sizes.pad(arrays, target)
            key, compiled, compile_seconds = self._compiled_for(backend, padded)
        except LimitError:
            if target == real:
                raise
            target, padded = real, arrays  # there is no room for the padding
            key, compiled, compile_seconds = self._compiled_for(backend, padded)
        start = perf_counter()
        pairs = zip(padded, sizes.constant_inputs(), strict=True)
        feeds = [np.asarray(array, order="C") for array, is_constant in pairs if not is_constant]
        try:
            outputs = list(compiled.executable(feeds, max(run.deadline - start, 0)))
        except Exception as error:
            run.check_time()
            raise RunError(f"it failed to run ({_reason(error)})") from None
        _check_results(compiled, outputs, sizes.outputs)
        if target != real:
            outputs = sizes.cut(outputs, real)
        seconds = perf_counter() - start
        by_value = dict(zip(sizes.outputs, outputs, strict=True))
        results = tuple(by_value.get(value) for value in self._call.outputs)
        if compiled.is_on_trial:
            with run.unwatched():
                self._judge(key, compiled, results, body(*operands))
        grown = {name: (real[name], size) for name, size in target.items() if size != real[name]}
        name = backend.name
        return GroupRun(self._on_numpy.node, name, name, seconds, compile_seconds, grown), results

    def _compiled_for(
        self, backend: Backend, arrays: list[Array]
    ) -> tuple[Hashable, _Compiled, float]:
        pairs = zip(arrays, self._sizes.constant_inputs(), strict=True)
        key = tuple((a.dtype, a.shape, is_constant and a.tobytes()) for a, is_constant in pairs)
        seconds = 0.0
        with self._lock:
            if key not in self._compiled:
                start = perf_counter()
                self._compiled[key] = _compile(backend, self._sizes.static_model(arrays))
                seconds = perf_counter() - start
            compiled = self._compiled[key]
        if isinstance(compiled, str):
            raise RunError(compiled)
        current_run().reserve(compiled.peak_bytes)
        return key, compiled, seconds

    def _judge(
        self, key: Hashable, compiled: _Compiled, results: Sequence[Any], expected: Sequence[Any]
    ) -> None:
        def named(values: Sequence[Any]) -> dict[str, Any]:
            pairs = zip(self._call.outputs, values, strict=False)
            return {output.name: value for output, value in pairs if output.name}

        for difference in compare_outputs(named(expected), named(results)):
            if not difference.matches:
                with self._lock:
                    self._compiled[key] = reason = f"on its first run, {difference}"
                raise RunError(reason)
        compiled.is_on_trial = False


def _compile(backend: Backend, model: ir.Model) -> _Compiled | str:
    shapes = infer_shapes(model)
    # The backend allocates out of our sight, so the limit is held against the estimate.
    peak = bound_shapes(model, shapes, Bounds()).peak_bytes or 0
    current_run().reserve(peak)
    results = [(shapes[value].dtype, shapes[value].static_shape) for value in model.graph.outputs]
    try:
        return _Compiled(backend.compile(model), peak, results, backend.needs_trial)
    except Exception as error:
        return f"it failed to compile ({_reason(error)})"


def _check_results(compiled: _Compiled, outputs: list[Array], values: list[ir.Value]) -> None:
    for (dtype, shape), array, value in zip(compiled.results, outputs, values, strict=True):
        if dtype is None or not isinstance(array, np.ndarray):
            continue
        if array.dtype != dtype.numpy() or shape not in (None, array.shape):
            raise RunError(f"it gave {describe(array)} for {value.name}, against its inferred type")


def _reason(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return (lines[0] if isinstance(error, PasslensError) else lines[0][:200]).rstrip(". ")
