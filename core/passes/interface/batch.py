"""Making a fixed axis of the inputs dynamic, or giving a fixed batch another size."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import onnx_ir as ir

from ...model import required_inputs
from ...model.axes import axes_by_name, is_placeholder
from ...model.history import Batched, record
from ...rewrite import Pass, Rewriter, option, register
from ...support.errors import PipelineError
from ...support.text import listing
from .declarations import first_node
from .input_types import SetInputTypes
from .naming import unknown_name
from .resizing import resize_axes

Axes = dict[ir.Value, int]

_AXIS = re.compile(r"(?P<input>.+?)\[(?P<axis>-?[0-9]{1,9})\](?::(?P<symbol>.*))?", re.DOTALL)
_BATCH = "batch"
_LARGEST_BATCH = 2**31 - 1


@register
@dataclass(frozen=True)
class MakeDynamic(Pass):
    """Turns a fixed axis of the inputs into a symbol, so that the model takes any number of rows.

    `make-dynamic{axes=ids[0]:batch,mask[0]:batch}` follows the axis through the graph, and mends
    the constants that had the old size baked in. Each row then gives what it gave alone. Where a
    node mixes the rows, or the axis cannot be followed, it names the node and changes nothing.
    """

    name = "make-dynamic"
    changes_interface = True
    is_edit = True
    before_default = True

    axes: tuple[str, ...] = option(
        (), "Axes, each INPUT[AXIS]:SYMBOL. Without any, the inputs' first axis becomes `batch`."
    )

    def run(self, rewriter: Rewriter) -> None:
        for symbol, axes in self._by_symbol(rewriter.model).items():
            resize_axes(rewriter, axes, symbol)

    def new_symbols(self) -> tuple[str, ...]:
        named = (text.rpartition("]:")[2] if "]:" in text else _BATCH for text in self.axes)
        return tuple(named) or (_BATCH,)

    def _by_symbol(self, model: ir.Model) -> dict[str, Axes]:
        groups: dict[str, Axes] = defaultdict(dict)
        for text in self.axes:
            value, axis, symbol = _parse_axis(self.name, text, model)
            symbol = _BATCH if symbol is None else symbol
            others = [name for name, axes in groups.items() if axes.get(value) == axis]
            if others and others != [symbol]:
                raise PipelineError(f"{self.name} names {value.name}[{axis}] twice.")
            _add(self.name, groups[symbol], value, axis)
        groups = groups or {_BATCH: _batch_axes(self.name, model)}
        for symbol, axes in groups.items():
            _require_fixed(self.name, axes)
            _require_free(symbol, model)
        return groups


@register
@dataclass(frozen=True)
class SetBatch(Pass):
    """Gives a model with a fixed batch another one.

    `set-batch{size=4}` follows the batch as `make-dynamic` does, and writes the new size where the
    old one stood. The batch is the first axis of the first input, and of each other input whose
    first axis is as long. A batch that is dynamic is simply pinned.
    """

    name = "set-batch"
    changes_interface = True
    is_edit = True
    before_default = True

    size: int = option(1, "The new batch size.")
    axes: tuple[str, ...] = option((), "Where the batch is, if not first: each INPUT[AXIS].")

    def run(self, rewriter: Rewriter) -> None:
        if not 1 <= self.size <= _LARGEST_BATCH:
            nearest = min(max(self.size, 1), _LARGEST_BATCH)
            raise PipelineError(
                f"{self.name} cannot make a batch of {self.size}. Try size={nearest}."
            )
        axes: Axes = {} if self.axes else _batch_axes(self.name, rewriter.model)
        for text in self.axes:
            _add(self.name, axes, *_parse_axis(self.name, text, rewriter.model)[:2])
        if not any(_is_fixed(_dim(*place)) for place in axes.items()):
            sizes = tuple((f"{value.name}[{axis}]", self.size) for value, axis in axes.items())
            SetInputTypes(sizes=sizes).run(rewriter)
        elif _require_fixed(self.name, axes) == self.size:
            rewriter.remark(first_node(rewriter), f"The batch is {self.size} already.")
        else:
            resize_axes(rewriter, axes, self.size)
        for value, axis in axes.items():
            if rewriter.rewrites and _dim(value, axis) == self.size:
                record(rewriter.model, Batched(str(value.name), axis, self.size))


def _tensor_inputs(model: ir.Model) -> dict[str, ir.Value]:
    inputs = required_inputs(model)
    return {str(v.name): v for v in inputs if isinstance(v.type, ir.TensorType | None)}


def _dim(value: ir.Value, axis: int) -> int | ir.SymbolicDim:
    assert value.shape is not None
    return value.shape[axis]


def _is_fixed(dim: int | ir.SymbolicDim) -> bool:
    return isinstance(dim, int) and dim >= 0


def _batch_axes(name: str, model: ir.Model) -> Axes:
    """The first axis of the first input that has several, and each first axis that is as long."""
    inputs = [value for value in _tensor_inputs(model).values() if value.shape]
    if not inputs:
        raise PipelineError(f"{name}: no input of the model declares an axis to be the batch.")
    first = next((value for value in inputs if len(value.shape or ()) > 1), inputs[0])
    return {value: 0 for value in inputs if str(_dim(value, 0)) == str(_dim(first, 0))}


def _parse_axis(name: str, text: str, model: ir.Model) -> tuple[ir.Value, int, str | None]:
    inputs = _tensor_inputs(model)
    # An input's own name may hold brackets and colons, so those of the model are tried first.
    own = max((each for each in inputs if text.startswith(f"{each}[")), key=len, default="")
    match = _AXIS.fullmatch("x" + text[len(own) :] if own else text.strip())
    if match is None:
        example = next(iter(inputs), "x")
        example = max((each for each in inputs if text.startswith(each)), key=len, default=example)
        ending = ":batch" if name == MakeDynamic.name else ""
        raise PipelineError(
            f"{name} cannot read the axis '{text}'. Write it as {example}[0]{ending}."
        )
    wanted = own + match["input"][1:] if own else match["input"]
    if (value := inputs.get(wanted)) is None:
        raise unknown_name(name, "tensor input", wanted, inputs, model)
    if value.shape is None:
        raise PipelineError(f"{name}: '{wanted}' declares no shape, so it takes any size already.")
    axis, rank = int(match["axis"]), len(value.shape)
    if not -rank <= axis < rank:
        nearest = f" Did you mean {wanted}[{rank - 1 if axis > 0 else 0}]?" if rank else ""
        raise PipelineError(f"{name}: '{wanted}' has rank {rank}, so no axis {axis}.{nearest}")
    return value, axis % rank, match["symbol"]


def _add(name: str, axes: Axes, value: ir.Value, axis: int) -> None:
    if axes.setdefault(value, axis) != axis:
        raise PipelineError(
            f"{name}: '{value.name}' cannot have its rows on two axes, {axes[value]} and {axis}."
        )


def _require_fixed(name: str, axes: Axes) -> int:
    """The one size that they all have."""
    dims = {f"{value.name}[{axis}]": _dim(value, axis) for value, axis in axes.items()}
    sizes: dict[int, str] = {}
    for place, dim in dims.items():
        if not isinstance(dim, int) or dim < 0:
            called = "" if isinstance(dim, int) or not dim.value else f", and is called '{dim}'"
            raise PipelineError(f"{name}: {place} is dynamic already{called}.")
        if dim == 0:
            raise PipelineError(f"{name}: {place} is 0. Try set-input-types{{unpin-zeros}}.")
        sizes.setdefault(dim, place)
    if len(sizes) > 1:
        both = listing([f"{place} is {size}" for size, place in sizes.items()])
        raise PipelineError(f"{name}: axes that change together must be equally long, but {both}.")
    return next(iter(sizes))


def _require_free(symbol: str, model: ir.Model) -> None:
    taken = axes_by_name(model.graph)
    if is_placeholder(symbol) or symbol.strip().lstrip("-").isdigit():
        problem, stem = f"'{symbol}' is no name for an axis", _BATCH
    elif symbol in taken:
        holder = taken[symbol][0]
        problem, stem = f"the symbol '{symbol}' is taken by {holder.input}[{holder.axis}]", symbol
    else:
        return
    free = next(n for i in count(1) if (n := f"{stem}_{i}" if i > 1 else stem) not in taken)
    advice = " Axes that change together go in one make-dynamic." if symbol in taken else ""
    raise PipelineError(f"{MakeDynamic.name}: {problem}. Did you mean '{free}'?{advice}")
