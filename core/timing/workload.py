"""The inputs on which a model is timed."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import onnx_ir as ir

from ..inputs import bind_inputs, complete_inputs, generate_inputs
from ..inputs.recipes import Maker, Recipe
from ..inputs.sizes import Ladder
from ..model import required_inputs
from ..model.history import History
from ..runtime import Hook
from ..shapes import Bounds, bound_shapes
from ..support.errors import InputError, LimitError, RunError


def timed_inputs(
    before: ir.Model, after: ir.Model, own: Any, bounds: Bounds, on_node: Hook | None = None
) -> dict[str, Any]:
    """For `before`. An input that `after` has fixed gets that value, so both do the same work."""
    history = History.between(before, after)
    if own is None:
        given = {name: f.value.numpy() for name, f in history.fixed().items() if not f.sizes}
        own = inputs_at_bounds(before, bounds, on_node, given)
    return history.with_fixed_values(bind_inputs(before, own))


def inputs_at_bounds(
    model: ir.Model,
    bounds: Bounds,
    on_node: Hook | None = None,
    given: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """As large as the bounds and the model allow. A decoder makes one token after a full cache."""
    maker = Maker(model, 0, given or {}, bounds)
    bound = bound_shapes(model, maker.shapes, bounds)
    ladder = Ladder(model, maker.shapes, [maker.axes(v) or () for v in maker.inputs], maker.caps)
    wishes = {name: bound.symbols[name].max or 1 for name in ladder.symbols}
    pinned: dict[str, int] = {}
    if (decoding := bound.decoding) is not None:
        decoder, own = decoding.decoder, dict(bounds.named)
        past = bound.symbols[decoder.pasts[0]].max or 0
        new = own.get(str(decoder.new), 1)
        pinned = decoder.step(max(min(past, (decoding.limit or past + new) - new), 0), new)
    sizes = next(ladder.fit(wishes, pinned))
    # Only a run shows which sizes and switches are valid, if our runtime can run the model at all.
    for wanted in (sizes, {}):
        with suppress(RunError, LimitError):
            return generate_inputs(model, sizes=wanted, given=given, on_node=on_node)
    return maker.make(Recipe(sizes))


def inputs_like(model: ir.Model, inputs: Mapping[str, Any], other: ir.Model) -> dict[str, Any]:
    """The other model's inputs for this one, with generated ones for any more that it takes."""
    inputs = History.between(other, model).inputs(inputs)
    names = [str(value.name) for value in required_inputs(model)]
    shared = {name: inputs[name] for name in names if name in inputs}
    try:
        if len(shared) < len(names) == len(inputs):  # they have only been renamed
            return bind_inputs(model, list(inputs.values()))
        if names and not shared:
            raise InputError("They share no input.")
        return complete_inputs(model, shared)
    except InputError as error:
        raise InputError(f"The two models cannot be timed on the same inputs. {error}") from None
