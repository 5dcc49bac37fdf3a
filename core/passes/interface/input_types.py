"""Pinning the types and sizes of a model's inputs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...model import dtype_name, required_inputs
from ...model.axes import axes_by_name, is_declared_empty, shared_names
from ...rewrite import Pass, Rewriter, option, register
from ...runtime.feeds import checked_inputs
from ...shapes import Shapes, infer_shapes
from ...support.errors import InputError, PipelineError, suggestion
from ...support.text import format_shape, listing
from ..common.fusing import Array
from .declarations import first_node, update_declarations

_Declaration = tuple[ir.TypeProtocol | None, ir.Shape | None]


@register
@dataclass(frozen=True)
class SetInputTypes(Pass):
    """Pins the sizes of the inputs, by symbol or from example inputs.

    `set-input-types{batch=1 seq=128}` fixes those symbols, and `x[2]=48` one axis of an input.
    Example inputs give each input its type and rank, and with `complete` its exact sizes too. The
    model then accepts nothing else, and in return `default` can fold its shape arithmetic away.
    """

    name = "set-input-types"
    needs_data = True
    changes_interface = True
    before_default = True

    sizes: tuple[tuple[str, int], ...] = option((), "Sizes, each SYMBOL=N or INPUT[AXIS]=N.")
    complete: bool = option(False, "Take exact sizes from the examples, not only type and rank.")
    unpin_zeros: bool = option(False, 'Make each axis dynamic that is declared 0, meaning "any".')

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply_at(self.pin_inputs, [first_node(rewriter)])

    def pin_inputs(self, anchor: ir.Node, rewriter: Rewriter) -> None:
        model, examples = rewriter.model, rewriter.data.inputs
        wanted: dict[ir.Value, _Declaration] = {
            value: (value.type, value.shape) for value in required_inputs(model)
        }
        if examples is not None:
            wanted |= _from_examples(model.graph, examples, self.complete)
        elif self.complete and not self.sizes:
            raise PipelineError("set-input-types{complete} needs example inputs.")
        for value in filter(is_declared_empty, wanted) if self.unpin_zeros else ():
            kind, shape = wanted[value]
            wanted[value] = kind, ir.Shape(None if dim == 0 else dim for dim in shape or ())
        _pin(self.sizes, wanted, rewriter)
        _check_constraints(wanted, rewriter)
        changed = {v: new for v, new in wanted.items() if _differs(v, new)}
        if not changed:
            hint = "Give it sizes such as batch=1, or `complete` and example inputs."
            rewriter.remark(anchor, f"The inputs are as declared already. {hint}")
            return
        pinned = listing([f"{value.name} to {_text(new)}" for value, new in changed.items()])
        sentence = f"Pinned {pinned}. The model now accepts no other inputs."
        if self.unpin_zeros:
            sentence = f"Set {pinned}."
        with rewriter.rewrite(anchor, sentence) as edit:
            for value, declaration in changed.items():
                edit.set_type(value, *declaration)
            for node in rewriter.nodes():
                if any(value in changed for value in node.inputs):
                    edit.alter(node)
            update_declarations(rewriter, edit)


def _from_examples(
    graph: ir.Graph, examples: Mapping[str, Any], complete: bool
) -> dict[ir.Value, _Declaration]:
    found: dict[ir.Value, _Declaration] = {}
    for value, example in zip(graph.inputs, checked_inputs(graph, examples), strict=True):
        tensors = list(_tensors_in(example))
        if value.is_initializer() or not tensors:
            continue
        if len({tensor.dtype for tensor in tensors}) > 1:
            raise InputError(f"The items of the input '{value.name}' differ in type.")
        shape = value.shape
        if len({tensor.ndim for tensor in tensors}) == 1:
            declared = [None] * tensors[0].ndim if shape is None else list(shape)
            axes = zip(*(tensor.shape for tensor in tensors), strict=True)
            shape = ir.Shape(
                sizes[0] if complete and len(set(sizes)) == 1 else dim
                for sizes, dim in zip(axes, declared, strict=True)
            )
        found[value] = _typed(value.type, example, tensors[0].dtype), shape
    return found


def _tensors_in(example: Any) -> Iterator[Array]:
    if isinstance(example, list | tuple):
        for item in example:
            yield from _tensors_in(item)
    elif not isinstance(example, dict | None):
        yield np.asarray(example)


def _typed(declared: ir.TypeProtocol | None, example: Any, dtype: np.dtype[Any]) -> ir.TypeProtocol:
    if declared is not None and declared.dtype is not ir.DataType.UNDEFINED:
        return declared
    kind: ir.TypeProtocol = ir.TensorType(ir.DataType.from_numpy(dtype))
    if isinstance(example, list | tuple):
        kind = ir.SequenceType(kind)
    return ir.OptionalType(kind) if isinstance(declared, ir.OptionalType) else kind


def _pin(
    sizes: Sequence[tuple[str, int]], wanted: dict[ir.Value, _Declaration], rewriter: Rewriter
) -> None:
    inputs = {str(value.name): value for value in wanted}
    axes = _Axes({name: wanted[value][1] for name, value in inputs.items()}, rewriter)
    pinned: dict[tuple[int, int], object] = {}
    for key, size in sizes:
        places = axes.named_by(key)
        if (id(places), size) in pinned:  # as when each of many inputs names the batch
            continue
        pinned[id(places), size] = places
        for name, axis in places:
            if (value := inputs.get(name)) is None:  # a weight keeps its type
                continue
            kind, shape = wanted[value]
            dims: list[int | ir.SymbolicDim] = list(shape or ())
            if isinstance(dim := dims[axis], int) and dim >= 0 and dim != size:
                raise PipelineError(
                    f"set-input-types cannot set {key} to {size}: axis {axis} of '{name}' is {dim}."
                )
            dims[axis] = size
            wanted[value] = kind, ir.Shape(dims)


class _Axes:
    def __init__(self, inputs: Mapping[str, ir.Shape | None], rewriter: Rewriter) -> None:
        shapes = rewriter.shapes
        self._inputs, self._aliases = inputs, shapes.aliases
        self._symbols = {name: shapes.symbols[name].axes for name in shapes.input_symbols}
        self._sharing = {at: axes for axes in reversed(self._symbols.values()) for at in axes}
        self._declared = axes_by_name(rewriter.model.graph)

    def named_by(self, key: str) -> tuple[tuple[str, int], ...]:
        """One axis stands for all that share its symbol."""
        if key in (symbols := self._symbols):
            return symbols[key]
        if key in self._aliases:
            return tuple((at.input, at.axis) for at in self._declared[key])
        if (match := re.fullmatch(r"(.+)\[(-?[0-9]{1,9})\]", key)) and match[1] in self._inputs:
            name, axis, shape = match[1], int(match[2]), self._inputs[match[1]]
            if shape is None or not -len(shape) <= axis < len(shape):
                has = "an unknown rank" if shape is None else f"rank {len(shape)}"
                raise PipelineError(f"set-input-types cannot set {key}: '{name}' has {has}.")
            place = (name, axis % len(shape))
            return self._sharing.get(place, (place,))
        known = f"Its symbols are {listing(list(symbols), most=20)}." if symbols else "It has none."
        raise PipelineError(
            f"set-input-types: the model has no symbol '{key}'.{suggestion(key, symbols)} {known}"
        )


def _check_constraints(wanted: dict[ir.Value, _Declaration], rewriter: Rewriter) -> None:
    declared = {value.name: shape for value, (_, shape) in wanted.items()}

    def pinned(shapes: Shapes) -> set[tuple[str, int]]:
        return {
            (symbol, dim)
            for symbol in shapes.input_symbols
            for name, axis in shapes.symbols[symbol].axes
            if (shape := declared.get(name)) and isinstance(dim := shape[axis], int) and dim >= 0
        }

    shapes = rewriter.shapes
    if len(dict(pinned(shapes))) < len(pinned(shapes)):  # examples gave one name two lengths
        shapes = infer_shapes(rewriter.model, may_differ=shared_names(rewriter.model.graph))
    sizes: dict[str, int] = {}
    for symbol, size in sorted(pinned(shapes)):
        if sizes.setdefault(symbol, size) != size:
            axes = listing([f"{name}[{axis}]" for name, axis in shapes.symbols[symbol].axes])
            raise PipelineError(
                f"set-input-types: the model's nodes need {axes} to be equally long, "
                f"not {sizes[symbol]} and {size}."
            )
    for demand in shapes.constraints:
        is_decided = demand.symbols <= sizes.keys() and not (demand.branch or demand.advised)
        if is_decided and not demand.holds(sizes):
            raise PipelineError(
                f"set-input-types: the model cannot take these sizes. {demand.node} needs {demand}."
            )


def _differs(value: ir.Value, new: _Declaration) -> bool:
    return _text((value.type, value.shape)) != _text(new)


def _text(declaration: _Declaration) -> str:
    kind, shape = declaration
    dims = (dim if isinstance(dim, int) else dim.value or "?" for dim in shape or ())
    sizes = "of any rank" if shape is None else format_shape(dims)
    return f"{dtype_name(kind.dtype) if kind and kind.dtype else 'any type'} {sizes}"
