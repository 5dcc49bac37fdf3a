"""Keeping the tensors that only `training_info` or a `quantization_annotation` names."""

from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir as ir

from ..model.extras import extras_of
from ..model.graphs import defined_values
from ..support.errors import ModelError


@contextmanager
def pinned(model: ir.Model, annotations: bool = True) -> Iterator[None]:
    """For the block, such a weight is an input of the model and any other such tensor an output.

    Every pass already leaves those their names and values, and folds no weight that is an input.
    """
    extras, graph = extras_of(model), model.graph
    names = extras.training_tensors
    if annotations:
        names |= extras.annotated | extras.parameters
    values = [value for value in defined_values(graph) if value.name in names] if names else []
    inputs = [value for value in values if value.is_initializer() and not value.is_graph_input()]
    outputs = [value for value in values if value.producer() and not value.is_graph_output()]
    added = {value.name for value in (*inputs, *outputs)}
    opset, called = graph.opset_imports.get(""), extras.training_functions & model.functions.keys()
    graph.inputs.extend(inputs)
    graph.outputs.extend(outputs)
    try:
        yield
    finally:
        # By name, since a replacement takes over the name.
        for interface in (graph.inputs, graph.outputs) if added else ():
            count = len(interface) - len(inputs if interface is graph.inputs else outputs)
            for position in reversed(range(max(count, 0), len(interface))):
                if interface[position].name in added:
                    interface.pop(position)
    if extras.training and (
        opset != graph.opset_imports.get("") or called - model.functions.keys()
    ):
        raise ModelError("The model's training_info needs its opset and functions as they are.")
