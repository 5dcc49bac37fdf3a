"""Cutting a graph into phases, given which of its nodes are supported."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ..model import constant_tensor
from ..model.graphs import nested_nodes, read_values


def is_constant(node: ir.Node) -> bool:
    return node.op_type == "Constant" and not node.domain


def phases(
    nodes: Iterable[ir.Node], is_supported: Callable[[ir.Node], bool]
) -> list[list[ir.Node]]:
    """Sorted nodes, dealt into phases that are in turn unsupported (the first) and supported.

    Kahn's algorithm takes all the ready nodes of one kind before it turns to the other. That puts a
    node in the first phase of its kind that is not before any of its producers', which one sweep
    finds. Edges never lead to an earlier phase, so merging a phase into one node makes no cycle.
    """
    number_of: dict[ir.Node | None, int] = {}
    result: list[list[ir.Node]] = []
    for node in nodes:
        number = max((number_of.get(value.producer(), 0) for value in read_values(node)), default=0)
        number_of[node] = number = number + (number % 2 != is_supported(node))
        while len(result) <= number:
            result.append([])
        result[number].append(node)
    return result


@dataclass(frozen=True)
class Border:
    """What crosses the edge of a set of nodes. Each value is listed once."""

    inputs: list[ir.Value]
    weights: list[ir.Value]
    outputs: list[ir.Value]


def own_constants(cut: Sequence[Sequence[ir.Node]]) -> list[list[ir.Node]]:
    """For each phase, the Constant nodes that no other needs."""
    owners: dict[ir.Node, int | None] = {}
    for number, nodes in enumerate(cut):
        for value in (value for node in nodes for value in read_values(node)):
            maker = value.producer()
            if maker is not None and is_constant(maker) and not value.is_graph_output():
                owners[maker] = number if owners.get(maker, number) == number else None
    result: list[list[ir.Node]] = [[] for _ in cut]
    for constant, owner in owners.items():
        if owner is not None:
            result[owner].append(constant)
    return result


def border_of(nodes: Sequence[ir.Node]) -> Border:
    inside = set(nested_nodes(nodes))
    read = dict.fromkeys(value for node in nodes for value in read_values(node))
    outer = [value for value in read if value.producer() not in inside]
    return Border(
        [value for value in outer if constant_tensor(value) is None],
        [value for value in outer if constant_tensor(value) is not None],
        [value for node in nodes for value in node.outputs if _leaves(value, inside)],
    )


def _leaves(value: ir.Value, inside: set[ir.Node]) -> bool:
    return value.is_graph_output() or any(use.node not in inside for use in value.uses())
