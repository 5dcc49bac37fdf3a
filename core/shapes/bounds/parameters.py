"""Counting a model's parameters: its trained numbers, however they are stored."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ...model import all_nodes, constant_array
from ...ops import Trait, is_kind, operator_of
from ...ops.parameters import ReadWeight
from ..inference.whole_model import Shapes
from .memory import is_weight

# Scalars, shapes, indices and masks are constants too, but nobody trained them.
_NOT_PARAMETERS = (ir.DataType.INT64, ir.DataType.BOOL, ir.DataType.STRING)
_PLACES_COMPARED = 4096  # of two matrices that may be one


def count_parameters(model: ir.Model, shapes: Shapes) -> tuple[dict[str, int], dict[ir.Value, int]]:
    """The parameters of the weights that each node reads, and of each weight that any does."""
    by_node: dict[str, int] = {}
    by_weight: dict[ir.Value, int] = {}
    for node in all_nodes(model):
        own: dict[ir.Value, int] = {}
        for position, value in enumerate(node.inputs):
            if value is not None and is_weight(value):
                own[value] = max(own.get(value, 0), _count(value, node, position, shapes))
                by_weight[value] = max(own[value], by_weight.get(value, 0))
        by_node[node.name or ""] = sum(own.values())
    return by_node, by_weight


def total_parameters(by_weight: Mapping[ir.Value, int], shapes: Shapes) -> int:
    """Unlike the counts by node, this reads some of the weights."""
    repeated = sum(by_weight[value] for value in _tied_copies(by_weight, shapes))
    return sum(by_weight.values()) - repeated


def _count(weight: ir.Value, node: ir.Node, position: int, shapes: Shapes) -> int:
    dtype = (info := shapes[weight]).dtype
    if dtype in _NOT_PARAMETERS or not (shape := info.static_shape):
        return 0
    return max(
        operator_of(reader).parameters(ReadWeight(reader, at, math.prod(shape), dtype))
        for reader, at in _final_readers(node, position)
    )


def _final_readers(node: ir.Node, position: int) -> Iterator[tuple[ir.Node, int]]:
    """Who uses an input of this node, past the nodes that only rearrange or convert it."""
    waiting = [(node, position)]
    while waiting:
        node, position = waiting.pop()
        passes_on = is_kind(node, Trait.MOVES, Trait.CONVERTS) and not is_kind(node, Trait.PICKS)
        if passes_on and position == 0 and node.outputs and node.outputs[0].uses():
            waiting += node.outputs[0].uses()
        else:
            yield node, position


def _tied_copies(counts: Mapping[ir.Value, int], shapes: Shapes) -> Iterator[ir.Value]:
    """The tables that repeat a product's weight, as an embedding does that is tied to the head."""
    factors: dict[Hashable, list[ir.Value]] = defaultdict(list)
    tables: dict[Hashable, list[ir.Value]] = defaultdict(list)
    for value, count in counts.items():
        if count and (shapes[value].rank or 0) > 1:
            readers = (reader for use in value.uses() for reader in _final_readers(*use))
            is_factor = any(operator_of(node).weight == position for node, position in readers)
            (factors if is_factor else tables)[count, shapes[value].dtype].append(value)
    for kind in tables.keys() & factors.keys():
        arrays = (array for array in map(constant_array, factors[kind]) if array is not None)
        samples = {_sample(each) for array in arrays for each in (array, array.T)}
        for table in tables[kind]:
            if (array := constant_array(table)) is not None and _sample(array) in samples:
                yield table


def _sample(array: NDArray[Any]) -> tuple[int, bytes]:
    """Of trained numbers, a sample tells whether one matrix is another, reshaped."""
    places = np.linspace(0, array.size - 1, min(array.size, _PLACES_COMPARED)).astype(np.intp)
    return array.size, array.flat[places].tobytes()
