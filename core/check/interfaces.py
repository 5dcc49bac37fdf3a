"""Comparing what two models take and give."""

from collections.abc import Mapping
from typing import Any

import onnx_ir as ir

from ..diff.borders import declaration
from ..model import required_inputs
from ..model.axes import is_declared_empty
from ..model.graphs import defined_values
from ..model.history import History
from ..rewrite import Stage
from ..support.text import listing
from .runs import CannotCheckError

InputTypes = tuple[tuple[str, str, str], ...]


def input_types(model: ir.Model) -> InputTypes:
    """Models that agree in this take the same inputs."""
    return tuple((str(v.name), str(v.type), str(v.shape)) for v in required_inputs(model))


def empty_symbols(model: ir.Model, inputs: Mapping[str, Any]) -> set[str]:
    """The symbols that are 0 in these inputs, under each name that a rewrite may use."""
    names = set()
    for declared in model.graph.inputs:
        sizes = getattr(inputs.get(str(declared.name)), "shape", ())
        for axis, (dim, size) in enumerate(zip(declared.shape or (), sizes, strict=False)):
            if size == 0:
                names |= {str(dim), f"{declared.name}[{axis}]"}
    return names


def interface_change(before: ir.Model, after: ir.Model, strict: bool) -> str | None:
    """A sentence on how the names of the inputs or outputs differ, if they do.

    With `strict`, their order counts, as do the inputs' types and the weights listed among them.
    """
    sides = {
        "inputs": [m.graph.inputs if strict else required_inputs(m) for m in (before, after)],
        "outputs": [m.graph.outputs for m in (before, after)],
    }
    for side, both in sides.items():
        old, new = ([f"'{value.name}'" for value in values] for values in both)
        if old != new if strict else set(old) != set(new):
            return f"The {side} are {listing(new) or 'none'}, not {listing(old) or 'none'}."
    for was, now in zip(before.graph.inputs, after.graph.inputs, strict=True) if strict else ():
        if declaration(was) != declaration(now):
            return f"The input '{was.name}' is {declaration(now)}, not {declaration(was)}."
    return None


def with_zeros_unpinned(before: Stage, after: ir.Model) -> Stage:
    """`before`, taking what `after` takes for each input that it declares empty."""
    shapes = {value.name: value.shape for value in after.graph.inputs}
    if not any(map(is_declared_empty, before.model.graph.inputs)):
        return before
    model = before.model.clone()
    for value in filter(is_declared_empty, model.graph.inputs):
        value.shape = shapes.get(value.name, value.shape)
    return Stage(model, f"{before.key} taking {input_types(model)}")


def takes_inputs_of(before: ir.Model, after: ir.Model) -> bool:
    """Whether inputs made for `after` suit both: it has the same ones or fewer, by their names."""
    old, new = ([name for name, *_ in input_types(model)] for model in (before, after))
    history = History.between(before, after)
    return bool(history.fixed()) or (old == new and not history.backwards())


def showing_borders(before: Stage, after: ir.Model) -> Stage:
    """`before`, with the tensors at which `after` starts and ends as its outputs."""
    own_inputs = {value.name for value in before.model.graph.inputs}
    earlier_name = History.between(before.model, after).backwards().tensor
    ends, starts = (
        [earlier_name(str(value.name)) for value in values]
        for values in (after.graph.outputs, required_inputs(after))
    )
    names = list(dict.fromkeys([*ends, *(name for name in starts if name not in own_inputs)]))
    if names == [value.name for value in before.model.graph.outputs]:
        return before
    model = before.model.clone()
    tensors = {value.name: value for value in defined_values(model.graph)}
    if unknown := [f"'{name}'" for name in names if name not in tensors]:
        raise CannotCheckError(f"The model had no tensor {listing(unknown)} to compare with.")
    model.graph.outputs.clear()
    model.graph.outputs.extend(tensors[name] for name in names)
    return Stage(model, f"{before.key} showing {names}")
