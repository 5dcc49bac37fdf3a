"""Where the first NaN, or the first infinity, of a run comes from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model import constant_tensor
from ..model.scopes import ModelIndex
from ..runtime import NodeRun
from ..runtime.values import map_values


@dataclass
class Origin:
    what: str  # "NaN" or "infinity"
    node: str | None  # the first that gives one; None if a tensor is itself an output of the model
    tensor: str | None = None  # the input or constant that held it already, so no node made it
    is_input: bool = False
    visit: int = 1  # which of the node's runs, in a loop or a function
    within: list[str] = field(default_factory=list)  # the nodes whose bodies it ran in, inner first

    def words(
        self, node: Callable[[str], Any] = str, tensor: Callable[[str], Any] = str
    ) -> list[Any]:
        """The parts of a sentence. `node` and `tensor` write the names."""
        parts = [f"The first {self.what} "]
        if self.tensor is not None:
            parts += [f"is already in the {'input' if self.is_input else 'constant'} "]
            parts += [tensor(self.tensor)]
            return [*parts, *([", and spreads from ", node(self.node)] if self.node else []), "."]
        parts += ["is made by ", node(str(self.node))]
        for outer in self.within:
            parts += [" in ", node(outer)]
        return [*parts, f", on its run number {self.visit:,}." if self.visit > 1 else "."]

    def __str__(self) -> str:
        return "".join(self.words())


class OriginSearch:
    """Sees each node of a run. One that only passes the value on is not taken for its maker."""

    def __init__(self, index: ModelIndex, what: str, test: Callable[[np.ndarray], Any]) -> None:
        self._index, self._what, self._test = index, what, test
        self.origin: Origin | None = None
        self._depth = 0  # of the last node seen around the origin
        self._is_handed_in = False  # the value came through the input of a body

    def see(self, event: NodeRun, visit: int) -> bool:
        """Whether this is the first node to give the value."""
        name = str(event.node.name)
        if self.origin is not None:
            if event.depth < self._depth:
                self._depth = event.depth
                self.origin.within.append(name)
                if self._is_handed_in:
                    self._trace_to(self._holders(event.node.inputs, event.inputs))
            return False
        if event.node.op_type == "Constant" or not self._holds(event.outputs):
            return False
        self.origin, self._depth = Origin(self._what, name, visit=visit), event.depth
        # A body may return a constant, which none of its nodes has then given.
        returned = [
            value
            for scope in self._index.entered_by(event.node)
            for value in scope.graph.outputs
            if (tensor := constant_tensor(value)) is not None and self._holds(tensor.numpy())
        ]
        self._trace_to(self._holders(event.node.inputs, event.inputs) or returned)
        return True

    def finish(self, outputs: Mapping[str, Any]) -> None:
        holders = self._holders(self._index.model.graph.outputs, outputs.values())
        if self.origin is None and holders:
            self.origin = Origin(self._what, None)
            self._trace_to(holders)

    def _trace_to(self, holders: list[ir.Value]) -> None:
        """No earlier node gave it, so each holder is an input or a constant."""
        assert self.origin is not None
        self._is_handed_in = False
        if holders:
            value = holders[0]
            self.origin.tensor = self._index.key_of[value]
            self.origin.is_input = value.is_graph_input() and not value.is_initializer()
            self._is_handed_in = self.origin.is_input and value.graph is not self._index.model.graph

    def _holders(self, values: Iterable[ir.Value | None], found: Iterable[Any]) -> list[ir.Value]:
        pairs = zip(values, found, strict=False)
        return [value for value, item in pairs if value is not None and self._holds(item)]

    def _holds(self, item: Any) -> bool:
        return holds(item, self._test)


def holds(item: Any, test: Callable[[np.ndarray], Any]) -> bool:
    """Whether a float of a tensor or container passes the test. Kind V is bfloat16 and the like."""
    if isinstance(item, dict):
        item = map_values(item)
    if isinstance(item, list):
        return any(holds(part, test) for part in item)
    return isinstance(item, np.ndarray) and item.dtype.kind in "fcV" and bool(test(item).any())
