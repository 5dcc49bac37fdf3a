"""What passes have renamed, fixed or resized in a model's interface.

The user's data and bounds are in the original's names, and reach a later stage through this. It
lives in the main graph's `meta`, so every copy has it and no file does.
"""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import onnx_ir as ir

# Each is a number, or the input and the axis that give it.
Sizes = tuple[int | tuple[str, int], ...]

_KEY = "history"
# How inference calls a size that the file leaves unnamed: after its input.
_SIZE_OF_INPUT = re.compile(r"(.+)(\[-?[0-9]+\]|\.length|\.present|\.entries)", re.DOTALL)


@dataclass(frozen=True)
class Renamed:
    kind: Literal["tensor", "axis"]  # a tensor is one of the main graph
    old: str
    new: str


@dataclass(frozen=True)
class Fixed:
    name: str
    value: ir.TensorProtocol = field(compare=False)
    sizes: Sizes = ()  # if one number fills a shape that varies


@dataclass(frozen=True)
class Batched:
    """An input's axis has got another fixed size."""

    name: str
    axis: int
    size: int


Change = Renamed | Fixed | Batched


def record(model: ir.Model, change: Change) -> None:
    model.graph.meta[_KEY] = (*_changes_of(model), change)


def _changes_of(model: ir.Model) -> tuple[Change, ...]:
    return tuple(model.graph.meta.get(_KEY, ()))


@dataclass(frozen=True)
class History:
    """The changes from one stage to a later one, in order."""

    changes: tuple[Change, ...] = ()

    @classmethod
    def of(cls, model: ir.Model) -> "History":
        return cls(_changes_of(model))

    @classmethod
    def between(cls, earlier: ir.Model, later: ir.Model) -> "History":
        """Empty for two models of which the second does not come from the first."""
        shared, whole = _changes_of(earlier), _changes_of(later)
        return cls(whole[len(shared) :] if whole[: len(shared)] == shared else ())

    def __bool__(self) -> bool:
        return bool(self.changes)

    def backwards(self) -> "History":
        """From the later names to the earlier ones."""
        renames = (each for each in reversed(self.changes) if isinstance(each, Renamed))
        return History(tuple(Renamed(each.kind, each.new, each.old) for each in renames))

    def tensor(self, name: str) -> str:
        for change in self.changes:
            if isinstance(change, Renamed) and (change.kind, change.old) == ("tensor", name):
                name = change.new
        return name

    def axis(self, name: str) -> str:
        """`name` is a symbol, or reads `input[axis]`."""
        for change in (each for each in self.changes if isinstance(each, Renamed)):
            if change.kind == "axis":
                name = change.new if name == change.old else name
            elif (parts := _SIZE_OF_INPUT.fullmatch(name)) and parts[1] == change.old:
                name = change.new + parts[2]
        return name

    def fixed(self) -> dict[str, Fixed]:
        """The inputs that have become constants, all in the earlier names."""
        found = {}
        for count, change in enumerate(self.changes):
            if isinstance(change, Fixed):
                earlier = History(self.changes[:count]).backwards().tensor
                sizes = (s if isinstance(s, int) else (earlier(s[0]), s[1]) for s in change.sizes)
                found[earlier(change.name)] = Fixed(earlier(change.name), change.value, (*sizes,))
        return found

    def inputs(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        """The earlier stage's inputs, as the later one takes them."""
        fixed = self.fixed()
        inputs = self.with_new_batch(earlier)
        return {self.tensor(name): value for name, value in inputs.items() if name not in fixed}

    def batched(self) -> list[Batched]:
        """In the earlier names."""
        return [
            replace(change, name=History(self.changes[:count]).backwards().tensor(change.name))
            for count, change in enumerate(self.changes)
            if isinstance(change, Batched)
        ]

    def with_new_batch(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        """The rows are repeated to fill a larger batch, and the first ones make a smaller one."""
        inputs = dict(earlier)
        for (name, axis), size in {(b.name, b.axis): b.size for b in self.batched()}.items():
            if isinstance(rows := inputs.get(name), np.ndarray) and rows.size and rows.ndim > axis:
                inputs[name] = rows.take(range(size), axis, mode="wrap")
        return inputs

    def with_fixed_values(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        """The earlier stage's inputs, with the values that the later one has fixed."""
        inputs = dict(earlier)
        for name, fixed in reversed(self.fixed().items()):  # a size may come from one fixed later
            sizes = [s if isinstance(s, int) else inputs[s[0]].shape[s[1]] for s in fixed.sizes]
            value = fixed.value.numpy()
            inputs[name] = np.full(sizes, value, value.dtype) if sizes else value
        return inputs


NO_HISTORY = History()


def with_earlier_inputs(later: ir.Model, earlier: ir.Model) -> ir.Model:
    """A copy of `later` that takes data which was meant for `earlier`. It is not for running.

    Its inputs have their earlier names, and a fixed one is back, with its value as its default.
    """
    history, model = History.between(earlier, later), later.clone()
    graph, backwards, fixed = model.graph, history.backwards(), history.fixed()
    graph.meta[_KEY] = _changes_of(earlier)
    for value in graph.inputs:
        value.const_value = copy.copy(value.const_value)  # onnx-ir renames the tensor too
    defaults = [graph.initializers.pop(str(v.name)) for v in graph.inputs if v.is_initializer()]
    for value in graph.inputs:
        value.name = backwards.tensor(str(value.name))
    for name, change in fixed.items():
        tensor = copy.copy(change.value)
        defaults.append(ir.Value(name=name, type=ir.TensorType(tensor.dtype), const_value=tensor))
        graph.inputs.append(defaults[-1])
    for value in defaults:
        graph.initializers[str(value.name)] = value
    return model
