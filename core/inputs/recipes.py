"""Making all of a model's inputs from a recipe: sizes, a style, and values for the switches."""

import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model import MapType, required_inputs
from ..ops import Trait, is_kind
from ..shapes import Bounds, Expr, bound_shapes, infer_shapes
from ..shapes.bounds.chosen import dimensions_named
from ..support.errors import InputError, RunError, suggestion
from ..support.text import listing
from .bind import as_inputs, find_inputs
from .categories import known_values
from .decoders import StepValues
from .formats import Budget
from .known import draw_map, with_known
from .sizes import Sizes
from .uses import trace_uses
from .values import Draw, Style, as_type, both_sides, draw_tensor

Fills = Mapping[str, float | None]  # one value for a whole input; None leaves an optional one out

_SEQUENCE_LENGTH = 3
_MOST_SETTINGS = 8  # in a tensor that the graph takes apart into separate numbers


@dataclass(frozen=True)
class Recipe:
    sizes: Sizes
    style: Style = Style.USUAL
    fills: Fills = field(default_factory=dict)
    variant: int = 0  # another one gives other random values
    plain: Mapping[str, Style] = field(default_factory=dict)  # for inputs that `style` made fail
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # in place of the declared
    redraw: int = 0  # other random values again, where the first ones made the run too costly


class Maker:
    """What is known of one model's inputs, and the values that follow from a recipe."""

    def __init__(
        self,
        model: ir.Model,
        seed: int,
        given: Mapping[str, Any],
        bounds: Bounds,
        may_differ: Iterable[str] = (),
    ) -> None:
        self.shapes = infer_shapes(model, bounds.hints, may_differ=may_differ)
        maxima = bound_shapes(model, self.shapes, bounds).symbols if bounds else {}
        self.caps = {name: bound.max for name, bound in maxima.items() if bound.max is not None}
        self.given = as_inputs(model, given)
        self.inputs = [value for value in required_inputs(model) if value.name not in given]
        self._model, self._seed = model, seed
        self._uses = trace_uses(model, self.shapes)
        self._known = known_values(model, self.shapes)
        decoder = self.shapes.decoder
        self._step = decoder and StepValues(decoder, self.shapes, self._uses)

    def axes(self, declared: ir.Value) -> tuple[Expr, ...] | None:
        """The sizes of an input, or of the tensors in it."""
        info = self.shapes[declared]
        while info.contents is not None:
            if info.contents.key is not None:
                return ()
            info = info.contents.item
        return info.sizes

    def elements(self, sizes: Sizes) -> int:
        return sum(math.prod(self._shape(declared, sizes)) for declared in self.inputs)

    def pinned_sizes(self, asked: Mapping[str, int]) -> Sizes:
        """The sizes that the caller asks for, and those that the given inputs settle."""
        pinned: Sizes = {}
        for name, size in asked.items():
            if not isinstance(size, int | np.integer) or size < 0:
                raise InputError(f"The size of '{name}' must be a whole number, 0 or more.")
            for meaning in self._meanings(name):
                if (symbol := meaning.as_symbol()) is not None:
                    pinned[symbol] = int(size)
                elif meaning != size:
                    raise InputError(f"The size of '{name}' must be {meaning}, not {size}.")
        return pinned | self.sizes_of(self.given)

    def sizes_of(self, inputs: Mapping[str, Any]) -> Sizes:
        sizes: Sizes = {}
        declared = find_inputs(self._model, inputs)
        for name, value in inputs.items():
            axes = self.axes(declared[name]) or ()
            if isinstance(value, np.ndarray) and value.ndim == len(axes):
                symbols = (size.as_symbol() for size in axes)
                sizes |= {s: n for s, n in zip(symbols, value.shape, strict=True) if s}
        return sizes

    def switches(self) -> dict[str, list[float]]:
        """For each input that chooses between behaviours, a value for each of them."""
        choices = {
            str(declared.name): both_sides(self._uses[declared], _dtype(declared))
            for declared in self.inputs
            if self._static_count(declared) == 1
        }
        return {name: sides for name, sides in choices.items() if sides}

    def fallbacks(self) -> list[dict[str, Style]]:
        """Ones or zeros for ever more of the inputs whose values may be why a run fails.

        Large float inputs stay random, or a check on them would show little.
        """
        integers = [value for value in self.inputs if _dtype(value).is_integer()]
        unexplained = [value for value in integers if not self._uses[value]]
        small = [v for v in self.inputs if 0 < (self._static_count(v) or 0) <= _MOST_SETTINGS]
        groups = (unexplained, integers, integers + small)
        names = dict.fromkeys(frozenset(str(value.name) for value in group) for group in groups)
        styles = (Style.ONES, Style.ZEROS)
        return [dict.fromkeys(group, style) for group in names if group for style in styles]

    def optional_inputs(self) -> list[str]:
        return [str(v.name) for v in self.inputs if isinstance(v.type, ir.OptionalType)]

    def make(self, recipe: Recipe) -> dict[str, Any]:
        values, budget = dict(self.given), Budget()
        for declared in self.inputs:
            name = str(declared.name)
            shape = recipe.shapes.get(name) or self._shape(declared, recipe.sizes)
            budget.spend(f"The input '{name}'", 8 * math.prod(shape))  # as it is drawn
            identity = zlib.crc32(name.encode(errors="replace"))
            entropy = [self._seed % 2**64, recipe.variant, identity]
            rng = np.random.default_rng([*entropy, recipe.redraw] if recipe.redraw else entropy)
            is_setting, pads_left = self._is_setting(declared), recipe.variant == 1
            draw = Draw(rng, shape, _dtype(declared), recipe.sizes, is_setting, pads_left)
            values[name] = self._value(declared, declared.type, draw, recipe)
        order = (str(value.name) for value in self._model.graph.inputs)
        return {name: values[name] for name in order if name in values}

    def _value(self, declared: ir.Value, kind: Any, draw: Draw, recipe: Recipe) -> Any:
        name = str(declared.name)
        if isinstance(kind, ir.OptionalType):
            is_absent = recipe.fills.get(name, 0) is None
            return None if is_absent else self._value(declared, kind.elem_type, draw, recipe)
        if isinstance(kind, ir.SequenceType):
            length = _SEQUENCE_LENGTH + recipe.variant % 2
            return [self._value(declared, kind.elem_type, draw, recipe) for _ in range(length)]
        known, style = self._known.get(declared), recipe.plain.get(name, recipe.style)
        if isinstance(kind, MapType):
            return draw_map(kind, None if known is None else known.flat[0], draw.rng, style)
        if isinstance(kind, ir.OpaqueType):
            raise RunError(
                f"The input '{name}' has an opaque type, so no value can be made for it."
            )
        if name in recipe.fills and draw.dtype is not ir.DataType.STRING:
            return as_type(np.full(draw.shape, recipe.fills[name]), draw.dtype)
        if self._step and name not in recipe.plain:
            usual = self._step.draw(declared, draw.shape, recipe.sizes)
            if usual is not None:
                return as_type(usual, draw.dtype)
        drawn = draw_tensor(draw, self._uses[declared], style)
        if known is not None and name in recipe.shapes and known.ndim == drawn.ndim:
            for axis in (axis for axis, size in enumerate(known.shape) if size > 1):
                known = known.take(range(drawn.shape[axis]), axis, mode="wrap")
        return drawn if known is None else with_known(drawn, known, draw, style)

    def _shape(self, declared: ir.Value, sizes: Sizes) -> tuple[int, ...]:
        return tuple(size.evaluate(sizes) for size in self.axes(declared) or ())

    def _static_count(self, declared: ir.Value) -> int | None:
        shape = self.shapes[declared].static_shape
        return None if shape is None else math.prod(shape)

    def _is_setting(self, declared: ir.Value) -> bool:
        count = self._static_count(declared)
        if count is None or count > _MOST_SETTINGS:
            return False
        picks = (
            is_kind(node, Trait.PICKS) and index == 0 and self._static_count(node.outputs[0]) == 1
            for node, index in declared.uses()
        )
        return count == 1 or all(picks)

    def _meanings(self, name: str) -> list[Expr]:
        """The sizes that a symbol, a placeholder or an `input[axis]` stands for."""
        sizes = dimensions_named(name, self.shapes)
        if not sizes or not sizes[0].symbols <= set(self.shapes.input_symbols):
            symbols = listing([f"'{symbol}'" for symbol in self.shapes.input_symbols], 12)
            hint = suggestion(name, self.shapes.input_symbols)
            raise InputError(f"The model has no size '{name}'.{hint} It has {symbols or 'none'}.")
        return sizes


def _dtype(declared: ir.Value) -> ir.DataType:
    return declared.dtype or ir.DataType.FLOAT
