"""A run that is watched: the time of each node, the tensors it made, and where a NaN began."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..backends.execution import GroupRun, OffloadingPlan
from ..model import constant_array
from ..model.scopes import ModelIndex
from ..runtime import NodeError, NodeRun
from ..shapes import Bounds
from ..support.limits import current_limits


class _FoundError(Exception):
    """Ends a run early, once it has made the tensor that was wanted."""


class Trace:
    """`progress` gets the share of the main graph that has run, and cancels by raising."""

    def __init__(
        self,
        index: ModelIndex,
        inputs: Mapping[str, Any],
        progress: Callable[[float], None],
        bounds: Bounds | None = None,
    ) -> None:
        self.index, self.inputs = index, inputs
        self.key = uuid.uuid4().hex  # stands for this run in caches
        self.seconds: dict[str, float] = defaultdict(float)  # by node, summed over a Loop's trips
        self.total_seconds = 0.0
        self.first_nan: str | None = None
        self.first_infinity: str | None = None
        self.outputs: dict[str, Any] = {}
        self.failure: NodeError | None = None  # what ran before it can still be looked at
        self.groups: dict[str, GroupRun] = {}  # of a partitioned model, by the call's id
        self._plan = OffloadingPlan(
            index.model, bounds=bounds, on_group=lambda run: self.groups.setdefault(run.node, run)
        )
        self._values: dict[str, Any] = dict(inputs)
        self._room = current_limits().cache_bytes // 4
        self._progress = progress
        self._done = 0
        try:
            self.outputs = self._plan.run(inputs, hook=self._record)
        except NodeError as error:
            self.failure = error

    def _record(self, event: NodeRun) -> None:
        name = str(event.node.name)
        if name not in self.seconds:  # a node in a Loop keeps its first trip's tensors
            self._keep(event)
        # A group's own figure leaves out compiling it.
        seconds = self.groups[name].seconds if name in self.groups else event.seconds
        self.seconds[name] += seconds
        if self.first_nan is None and _any(event.outputs, _is_not_finite):
            if _any(event.outputs, np.isnan):
                self.first_nan = name
            elif self.first_infinity is None and event.node.op_type != "Constant":
                self.first_infinity = name
        if event.depth == 0:
            self._done += 1
            self.total_seconds += seconds
        self._progress(self._done / len(self.index.model.graph))

    def _keep(self, event: NodeRun) -> None:
        for value, result in self._named_values(event):
            size = getattr(result, "nbytes", 0)
            if value not in self._values and size <= self._room:
                self._values[value] = result
                self._room -= size

    def _named_values(self, event: NodeRun) -> list[tuple[str, Any]]:
        """Inputs too, since a subgraph's own inputs are no node's outputs."""
        values = (*event.node.outputs, *event.node.inputs)
        pairs = zip(values, (*event.outputs, *event.inputs), strict=False)
        keys = self.index.key_of
        return [(keys[v], result) for v, result in pairs if v in keys and not v.is_initializer()]

    def value(self, key: str) -> Any:
        """A tensor by its key, or None if it was never made. One not kept is made again."""
        if key in self._values:
            return self._values[key]
        value = self.index.tensors[key]
        if (constant := constant_array(value)) is not None:
            return constant
        if not any(n and n.name in self.seconds for n in (value.producer(), *value.consumers())):
            return None

        def catch(event: NodeRun) -> None:
            if key in (named := dict(self._named_values(event))):
                raise _FoundError(named[key])

        try:
            self._plan.run(self.inputs, hook=catch)
        except _FoundError as found:
            return found.args[0]
        return None


def _is_not_finite(array: np.ndarray) -> Any:
    return ~np.isfinite(array)


def _any(results: list[Any], test: Callable[[np.ndarray], Any]) -> bool:
    """Whether an element of a float tensor passes the test. Kind V is bfloat16 and its like."""
    arrays = (result for result in results if isinstance(result, np.ndarray))
    return any(test(array).any() for array in arrays if array.dtype.kind in "fV")
