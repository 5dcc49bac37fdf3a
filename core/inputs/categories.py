"""Which categories, words or keys the graph knows at each place of its inputs.

An encoder seldom reads an input whole: columns are joined and picked on the way. So each element
of an input gets a number, and the nodes that only move elements are run on those numbers.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ..model import all_nodes, constant_array, required_inputs
from ..ops import Trait, is_kind, operator_of
from ..ops.attributes import vocabulary_of
from ..runtime import evaluate_node
from ..runtime.values import Array
from ..shapes import Shapes
from ..support.errors import LimitError, RunError

_MOST_PLACES = 1 << 14  # a larger input is taken as one
_NO_PLACE = -1


class Known(NamedTuple):
    values: Sequence[Any]
    are_words: bool = False  # they are looked for inside a text


class _Places(NamedTuple):
    """For each element of a tensor, the number of the input's element that it is."""

    numbers: Array
    is_cut_up: bool = False  # into tokens


def known_values(model: ir.Model, shapes: Shapes) -> dict[ir.Value, Array]:
    """For each input of which anything is known: a `Known` or None for each of its elements.

    The arrays have size 1 on the dynamic axes, so they broadcast to the inputs.
    """
    nodes = list(all_nodes(model))
    readers = [node for node in nodes if operator_of(node).vocabulary and node.inputs]
    if not readers:
        return {}
    inputs = _numbered(required_inputs(model), shapes)
    places = {value: _Places(numbers) for value, numbers in inputs.items()}
    for node in nodes:
        if not operator_of(node).vocabulary and not places.keys().isdisjoint(node.inputs):
            places.update(_followed(node, places, model, shapes))
    offers: dict[int, list[Known]] = defaultdict(list)
    for node in readers:
        if (source := node.inputs[0]) in places and (values := _fitting(node, shapes)):
            assert source is not None
            for number in np.unique(places[source].numbers).tolist():
                offers[number].append(Known(values, places[source].is_cut_up))
    known = {}
    for value, numbers in inputs.items():
        if not offers.keys().isdisjoint(numbers.flat):
            agreed = (_agreed(offers.get(number, [])) for number in numbers.flat)
            known[value] = np.fromiter(agreed, object, numbers.size).reshape(numbers.shape)
    return known


def _numbered(inputs: Sequence[ir.Value], shapes: Shapes) -> dict[ir.Value, Array]:
    numbered, first = {}, 0
    for value in inputs:
        shape = [size.as_int() or 1 for size in shapes[value].sizes or ()]
        if math.prod(shape) > _MOST_PLACES:
            shape = [1] * len(shape)
        numbered[value] = np.arange(first, first + math.prod(shape)).reshape(shape)
        first += math.prod(shape)
    return numbered


def _followed(
    node: ir.Node, places: dict[ir.Value, _Places], model: ir.Model, shapes: Shapes
) -> dict[ir.Value, _Places]:
    """The places in a node's outputs, where those still stand for an input's elements."""
    operands = node.inputs[:1] if is_kind(node, Trait.MOVES, Trait.CONVERTS) else node.inputs
    sources = [places[value] for value in operands if value is not None and value in places]
    if not sources or not node.outputs:
        return {}
    is_cut_up = any(source.is_cut_up for source in sources)
    before, after = shapes[node.inputs[0]], shapes[node.outputs[0]]
    chooses = is_kind(node, Trait.ASSEMBLES) and is_kind(node, Trait.ELEMENTWISE)
    if is_kind(node, Trait.CONVERTS) or (chooses and len(sources) == 1):
        return {node.outputs[0]: sources[0]}
    if is_kind(node, Trait.MOVES, Trait.ASSEMBLES):
        if (moved := _moved(node, places, model)) is not None:
            pairs = zip(node.outputs, moved, strict=True)
            return {value: _Places(numbers, is_cut_up) for value, numbers in pairs}
    elif after.dtype is ir.DataType.STRING and before.dtype is ir.DataType.STRING:
        is_cut_up |= (after.rank or 0) > (before.rank or 0)
        if after.sizes == before.sizes and len(sources) == 1:
            return {node.outputs[0]: sources[0]}
    else:
        return (
            {node.outputs[0]: sources[0]} if _keeps(node, sources[0], model, before.dtype) else {}
        )
    anywhere = np.concatenate([source.numbers.ravel() for source in sources])
    return dict.fromkeys(node.outputs, _Places(np.unique(anywhere), is_cut_up))


def _moved(node: ir.Node, places: dict[ir.Value, _Places], model: ir.Model) -> list[Array] | None:
    """None if the node needs more than constants to tell where the elements go."""
    operands = []
    for index, value in enumerate(node.inputs):
        is_data = index == 0 or is_kind(node, "Concat")
        constant = constant_array(value)
        if is_data and value in places:
            operands.append(places[value].numbers)
        elif constant is not None:
            operands.append(np.full(constant.shape, _NO_PLACE) if is_data else constant)
        else:
            return None
    try:
        results = evaluate_node(node, operands, model.opset_imports)
    except (RunError, LimitError):
        return None
    return results if all(isinstance(result, np.ndarray) for result in results) else None


def _keeps(node: ir.Node, source: _Places, model: ir.Model, dtype: ir.DataType | None) -> bool:
    """Whether it hands ordinary numbers on as they are, as a node that fills gaps does."""
    if len(node.inputs) > 1 or operator_of(node).family != "data" or dtype is None:
        return False
    numbers = (source.numbers + 2).astype(dtype.numpy())  # 0, 1 and -1 may stand for a gap
    try:
        return np.array_equal(evaluate_node(node, [numbers], model.opset_imports)[0], numbers)
    except (RunError, LimitError):
        return False


def _fitting(node: ir.Node, shapes: Shapes) -> list[Any]:
    """An encoder that goes both ways knows strings and numbers, and reads one of the two."""
    info = shapes[node.inputs[0]]
    is_text = (info.contents.key if info.contents else info.dtype) is ir.DataType.STRING
    return [value for value in vocabulary_of(node) if isinstance(value, str) == is_text]


def _agreed(offers: list[Known]) -> Known | None:
    """What all the readers know, since one may fail on the rest. Failing that, what any does."""
    if len(offers) < 2:
        return offers[0] if offers else None
    common = set.intersection(*(set(offer.values) for offer in offers))
    values = [value for offer in offers for value in offer.values if value in common or not common]
    return Known(values, any(offer.are_words for offer in offers))
