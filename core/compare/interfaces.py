"""Comparing what two models take and give."""

import onnx_ir as ir

from ..model import required_inputs
from ..model.graphs import defined_values
from ..passes import Stage
from ..text import listing
from .runs import CannotCheckError

InputTypes = tuple[tuple[str, str, str], ...]


def input_types(model: ir.Model) -> InputTypes:
    """Models that agree in this take the same inputs."""
    return tuple((str(v.name), str(v.type), str(v.shape)) for v in required_inputs(model))


def interface_change(before: ir.Model, after: ir.Model, ordered: bool) -> str | None:
    """A sentence on how the names of the inputs or outputs differ, if they do."""
    sides = {
        "inputs": (required_inputs(before), required_inputs(after)),
        "outputs": (before.graph.outputs, after.graph.outputs),
    }
    for side, both in sides.items():
        old, new = ([f"'{value.name}'" for value in values] for values in both)
        if old != new if ordered else set(old) != set(new):
            return f"The {side} are {listing(new) or 'none'}, not {listing(old) or 'none'}."
    return None


def showing_borders(before: Stage, after: ir.Model) -> Stage:
    """`before`, with the tensors at which `after` starts and ends as its outputs."""
    own_inputs = {value.name for value in before.model.graph.inputs}
    starts = [value for value in required_inputs(after) if value.name not in own_inputs]
    names = list(dict.fromkeys(str(value.name) for value in (*after.graph.outputs, *starts)))
    if names == [value.name for value in before.model.graph.outputs]:
        return before
    model = before.model.clone()
    tensors = {value.name: value for value in defined_values(model.graph)}
    if unknown := [f"'{name}'" for name in names if name not in tensors]:
        raise CannotCheckError(f"The model had no tensor {listing(unknown)} to compare with.")
    model.graph.outputs.clear()
    model.graph.outputs.extend(tensors[name] for name in names)
    return Stage(model, f"{before.key} showing {names}")
