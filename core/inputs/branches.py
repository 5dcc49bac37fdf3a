"""The bodies of If, Loop and Scan that no run has entered, and what might lead into them."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ..model import all_nodes, constant_array, subgraphs_of
from ..model.graphs import nested_nodes, read_values
from ..ops import Trait, is_kind
from ..shapes import Shapes, infer_shapes


class Branch(NamedTuple):
    owner: ir.Node
    attribute: str
    graph: ir.Graph

    def __str__(self) -> str:
        return f"{self.attribute} of '{self.owner.name}'"

    @property
    def deciders(self) -> list[ir.Value]:
        """The values that decide whether it runs."""
        count = {"If": 1, "Loop": 2}.get(self.owner.op_type)
        return [value for value in self.owner.inputs[:count] if value is not None]


class Branches:
    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._all = [
            Branch(node, attribute, graph)
            for node in all_nodes(model)
            for attribute, graph in subgraphs_of(node)
        ]

    def missed(self, ran: Collection[str]) -> list[Branch]:
        """The outermost ones that did not run, although other inputs might have run them."""
        return [branch for branch in self._skipped(ran) if not self._is_settled(branch)]

    def impossible(self, ran: Collection[str]) -> list[Branch]:
        """Those that did not run, and that no input can run."""
        return [branch for branch in self._skipped(ran) if self._is_settled(branch)]

    def _skipped(self, ran: Collection[str]) -> Iterator[Branch]:
        for branch in self._all:
            if branch.owner.name in ran and len(branch.graph) and branch.graph[0].name not in ran:
                yield branch

    def _is_settled(self, branch: Branch) -> bool:
        """Whether the choice is the same for all inputs, so that one run shows it."""
        return not any(self._is_source(value) for value in self._upstream(branch))

    @cached_property
    def _facts(self) -> Shapes:
        return infer_shapes(self._model, assume=False)

    def _varies(self, value: ir.Value) -> bool:
        elements = self._facts[value].elements
        is_known = elements is not None and all(e and e.as_int() is not None for e in elements)
        return not is_known or bool(self._facts.assumed_nonempty(value))

    def _is_source(self, value: ir.Value) -> bool:
        node = value.producer()
        if node is None:
            return value.is_graph_input()
        inner = (inner for _, body in subgraphs_of(node) for inner in nested_nodes(body))
        return any(
            # An operator of another domain, such as a function, may hold anything.
            each.domain
            or is_kind(each, Trait.RANDOM)
            or any(attribute.is_ref() for attribute in each.attributes.values())
            for each in (node, *inner)
        )

    def compared_constants(self, branch: Branch) -> list[float]:
        """The numbers that something is compared with on the way to the branch's condition."""
        nodes = (value.producer() for value in self._upstream(branch))
        numbers: dict[float, None] = {}
        for node in nodes:
            for operand in node.inputs if node and is_kind(node, Trait.COMPARES) else ():
                array = constant_array(operand)
                if array is not None and array.size == 1 and array.dtype.kind in "iuf":
                    numbers[array.item()] = None
        return [number for number in numbers if np.isfinite(number)]

    def _upstream(self, branch: Branch) -> Iterator[ir.Value]:
        """What the branch's deciders are computed from, back to values that never vary."""
        pending, seen = branch.deciders, set()
        while pending:
            value = pending.pop()
            if value in seen or not self._varies(value):
                continue
            seen.add(value)
            yield value
            if (node := value.producer()) is not None:
                pending += read_values(node)
