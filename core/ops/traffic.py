"""The bytes that one node reads and writes, weights included. No cache spares it any."""

from collections.abc import Callable
from math import prod

from .costs import Cost, SizedNode


def whole_tensors(node: SizedNode) -> int:
    return sum(node.input_bytes) + node.output_bytes


def only_outputs(node: SizedNode) -> int:
    return node.output_bytes


def first_input(node: SizedNode) -> int:
    """The others only give a type or a shape."""
    return node.input_bytes[0] + node.output_bytes


def picked(node: SizedNode) -> int:
    """Of its first input it reads no more than it writes."""
    return whole_tensors(node) - max(node.input_bytes[0] - node.output_bytes, 0)


def rows_of(*tables: int, rows: Callable[[SizedNode], int]) -> Cost:
    """For an operator that looks up so many `rows` in the inputs at these positions."""

    def traffic(node: SizedNode) -> int:
        unread = 0
        for table in filter(node.has, tables):
            if length := node.input(table)[0]:
                unread += node.input_bytes[table] * max(length - rows(node), 0) // length
        return whole_tensors(node) - unread

    return traffic


def rotation(node: SizedNode) -> int | None:
    """With positions, it reads only their rows of the cosines and sines."""
    return rows_of(1, 2, rows=elements_at(3))(node) if node.has(3) else whole_tensors(node)


def elements_at(index: int) -> Callable[[SizedNode], int]:
    """As `rows`: one for each index in that input."""
    return lambda node: prod(node.input(index))
