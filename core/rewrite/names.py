"""Node ids and tensor names for what a rewrite makes."""

import copy
from collections import Counter
from functools import cached_property

import onnx_ir as ir

from ..model.graphs import defined_values, subgraphs_of
from .draft import Draft


class Names:
    """Hands out node ids and tensor names that clash with none, in any scope."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    @cached_property
    def _node_ids(self) -> Counter[str | None]:
        return Counter([node.name for node in self._draft.nodes()])

    @cached_property
    def _tensor_names(self) -> Counter[str | None]:
        names = Counter([value.name for node in self._draft.nodes() for value in node.outputs])
        for graph in self._draft.graphs():
            names.update({*graph.initializers, *(value.name for value in graph.inputs)})
        return names

    def node(self, wanted: str) -> str:
        return _claim(wanted, self._node_ids)

    def tensor(self, wanted: str) -> str:
        return _claim(wanted, self._tensor_names)

    def make_unique(self, value: ir.Value) -> None:
        """Rename a tensor if another scope uses its name too, so that it can move there."""
        if self._tensor_names[value.name] > 1:
            rename(value, self.tensor(str(value.name)))

    def unshadow(self, graph: ir.Graph, outer: frozenset[str | None] = frozenset()) -> None:
        """Rename each inner tensor that has an outer one's name.

        That is legal while the outer tensor is made later, but a rewrite can change the order.
        """
        visible = set(outer)
        for value in defined_values(graph):
            if value.name in visible:
                rename(value, self.tensor(f"{value.name}_"))
            visible.add(value.name)
        for node in graph:
            for _, body in subgraphs_of(node):
                self.unshadow(body, frozenset(visible))


def _claim(wanted: str, taken: Counter[str | None]) -> str:
    name = wanted
    while name in taken:
        # Counting on from the last attempt keeps a thousand equal wishes cheap.
        taken[wanted] += 1
        name = f"{wanted}_{taken[wanted]}"
    taken[name] = 1
    return name


def rename(value: ir.Value, name: str | None) -> None:
    if value.const_value is not None:
        # onnx-ir renames the tensor too, and earlier stages share it.
        value.const_value = copy.copy(value.const_value)
    value.name = name
