"""How many trained numbers a weight stands for, to the operator that reads it."""

from collections.abc import Callable
from typing import NamedTuple

import onnx_ir as ir


class ReadWeight(NamedTuple):
    node: ir.Node
    position: int  # among the node's inputs
    elements: int  # as it is stored
    dtype: ir.DataType | None


Parameters = Callable[[ReadWeight], int]


def every_element(weight: ReadWeight) -> int:
    return weight.elements


def only_at(*positions: int) -> Parameters:
    """For an operator whose other inputs are not trained, such as scales or tables of angles."""
    return lambda weight: weight.elements if weight.position in positions else 0
