"""A run that is watched: the time of each node, the tensors it made, and where a NaN began."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from ..backends.execution import GroupRun, OffloadingPlan
from ..inputs import bind_inputs
from ..model import constant_array
from ..model.scopes import ModelIndex
from ..runtime import NodeError, NodeRun
from ..shapes import Bounds
from ..support.limits import current_limits
from .non_finite import Origin, OriginSearch, holds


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
        self.visits: Counter[str] = Counter()  # by node: a loop or a function repeats its nodes
        self.visit_shown: dict[str, int] = {}  # by tensor, where it is not the first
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
        nan, infinity = (
            OriginSearch(index, "NaN", np.isnan),
            OriginSearch(index, "infinity", np.isinf),
        )
        self._searches = infinity, nan
        try:
            self.outputs = self._plan.run(inputs, hook=self._record)
        except NodeError as error:
            self.failure = error
        for search in self._searches:
            search.finish(self.outputs)
        self.first_nan, self.first_infinity = nan.origin, infinity.origin

    def _record(self, event: NodeRun) -> None:
        name = str(event.node.name)
        self.visits[name] += 1
        # A node in a Loop keeps its first trip's tensors, or those of the trip that went wrong.
        if self.visits[name] == 1:
            self._keep(event)
        for search in self._searches:
            if search.see(event, self.visits[name]) and self.visits[name] > 1:
                self._keep_visit(event)
        # A group's own figure leaves out compiling it.
        seconds = self.groups[name].seconds if name in self.groups else event.seconds
        self.seconds[name] += seconds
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

    def _keep_visit(self, event: NodeRun) -> None:
        for key, result in self._named_values(event):
            self._values[key] = result
            if self.index.tensors[key].graph is event.node.graph:
                self.visit_shown[key] = self.visits[str(event.node.name)]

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


def origins_in(
    outputs: Mapping[str, Any], model: ir.Model, inputs: Mapping[str, Any], bounds: Bounds
) -> list[Origin]:
    """If a plain run's outputs hold a NaN or an infinity, a watched one finds where it began."""
    if not holds(list(outputs.values()), lambda array: ~np.isfinite(array)):
        return []
    trace = Trace(ModelIndex(model), bind_inputs(model, inputs), lambda share: None, bounds)
    return [origin for origin in (trace.first_nan, trace.first_infinity) if origin]
