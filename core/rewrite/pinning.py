"""Keeping the tensors that only `training_info` or a `quantization_annotation` names."""

from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager

import onnx_ir as ir

from ..model.extras import extras_of
from ..model.graphs import defined_values


@contextmanager
def pinned(model: ir.Model, annotations: bool = False) -> Iterator[None]:
    """For the block, such a weight is an input of the model and any other such tensor an output.

    Every pass already leaves those their names and values, and folds no weight that is an input.
    """
    extras, graph = extras_of(model), model.graph
    names = extras.training_tensors
    if annotations:
        names |= extras.annotated | extras.parameters
    if not names:
        yield
        return
    values = [value for value in defined_values(graph) if value.name in names]
    inputs = [value for value in values if value.is_initializer() and not value.is_graph_input()]
    outputs = [value for value in values if value.producer() and not value.is_graph_output()]
    with _extended(graph.inputs, inputs), _extended(graph.outputs, outputs):
        yield


@contextmanager
def _extended(interface: MutableSequence[ir.Value], values: list[ir.Value]) -> Iterator[None]:
    names = {value.name for value in values}  # a replacement takes over the name
    interface.extend(values)
    try:
        yield
    finally:
        for position in reversed(range(len(interface))):
            if interface[position].name in names:
                interface.pop(position)


def training_needs(model: ir.Model) -> set[object]:
    """What `training_info` relies on. No pass edits it, so it is wrong once any of this is gone."""
    extras = extras_of(model)
    if not extras.training:
        return set()
    read = (value for value in defined_values(model.graph) if value.name in extras.training_tensors)
    return {
        model.opset_imports.get(""),
        *(extras.training_functions & model.functions.keys()),
        *((value.name, value.dtype if value.is_initializer() else None) for value in read),
    }
