"""Binding example values to a model's inputs, by name or by position."""

import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model import MapType, required_inputs
from ..runtime.feeds import checked_inputs
from ..support.errors import InputError, suggestion
from ..support.text import listing, plural
from .literals import from_literal, literal_rank


def bind_inputs(model: ir.Model, examples: Any) -> dict[str, Any]:
    """The examples by input name, checked against the inputs' types and fixed sizes.

    `examples` is a mapping by name, one value, or a tuple or list in the order of the inputs.
    Nested tuples and lists are flattened, except where an input is itself a sequence. Arrays must
    have the input's type, while Python numbers and lists of them take it. An input that has an
    initializer needs no example, nor does an optional one.
    """
    named = examples if isinstance(examples, Mapping) else by_position(model, examples)
    values = as_inputs(model, named)
    checked = checked_inputs(model.graph, values)
    names = (str(value.name) for value in model.graph.inputs)
    return {name: value for name, value in zip(names, checked, strict=True) if name in values}


def as_inputs(model: ir.Model, named: Mapping[str, Any]) -> dict[str, Any]:
    inputs = find_inputs(model, named)
    return {name: as_input(inputs[name], value) for name, value in named.items()}


def find_inputs(model: ir.Model, names: Iterable[str] = ()) -> dict[str, ir.Value]:
    """All the model's inputs by name. Raises InputError unless these names are among them."""
    inputs = {str(value.name): value for value in model.graph.inputs}
    for name in names:
        if name not in inputs:
            hint = suggestion(str(name), inputs)
            hint = hint or f" It takes {input_names(required_inputs(model))}."
            raise InputError(f"The model has no input '{name}'.{hint}")
    return inputs


def input_names(inputs: Sequence[ir.Value]) -> str:
    return listing([f"'{value.name}'" for value in inputs]) or "none"


def by_position(model: ir.Model, examples: Any) -> dict[str, Any]:
    inputs = required_inputs(model)
    is_whole = len(inputs) == 1 and _is_whole_value(inputs[0], examples)
    pending = deque(examples if isinstance(examples, list | tuple) and not is_whole else [examples])
    named = {}
    for declared in inputs:
        while pending and _is_group(declared, pending[0]):
            pending.extendleft(reversed(pending.popleft()))
        if pending:
            named[str(declared.name)] = pending.popleft()
    if pending:
        raise InputError(
            f"There are too many values: the model takes {plural(len(inputs), 'input')} "
            f"({input_names(inputs)}), and at least {len(inputs) + len(pending)} were given."
        )
    return named


def as_input(declared: ir.Value, example: Any) -> Any:
    """The example as the runtime takes it: an array, a list or a dict, or None."""
    return _converted(str(declared.name), declared.type, example)


def _converted(name: str, kind: Any, example: Any) -> Any:
    if example is None:
        return None
    if isinstance(kind, ir.OptionalType):
        return _converted(name, kind.elem_type, example)
    if isinstance(kind, ir.SequenceType):
        if not isinstance(example, list | tuple):
            return example  # the check that follows says what is wrong with it
        return [_converted(f"{name}[{i}]", kind.elem_type, item) for i, item in enumerate(example)]
    if isinstance(kind, MapType):
        return _with_keys_of(kind, example) if isinstance(example, Mapping) else example
    if hasattr(example, "__array__"):
        return np.asarray(example)
    return from_literal(name, example, kind.dtype if kind else None)


def _with_keys_of(kind: MapType, example: Mapping[Any, Any]) -> dict[Any, Any]:
    """JSON spells every key as a string."""

    def key_of(key: Any) -> Any:
        is_number = isinstance(key, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,19}", key)
        return int(key) if is_number and kind.key.is_integer() else key

    return {key_of(key): item for key, item in example.items()}


def _takes_sequence(declared: ir.Value) -> bool:
    kind: Any = declared.type
    return isinstance(
        kind.elem_type if isinstance(kind, ir.OptionalType) else kind, ir.SequenceType
    )


def _rank(declared: ir.Value) -> int | None:
    return None if declared.shape is None else len(declared.shape)


def _is_whole_value(declared: ir.Value, examples: Any) -> bool:
    """Whether a list is the value of a model's only input, and not a list of one input."""
    if not isinstance(examples, list):
        return False
    if _takes_sequence(declared):
        return not (len(examples) == 1 and isinstance(examples[0], list | tuple | None))
    rank = literal_rank(examples)
    return rank is not None and (rank == _rank(declared) or len(examples) > 1)


def _is_group(declared: ir.Value, example: Any) -> bool:
    """Whether a tuple or list holds the values of several inputs, starting with this one."""
    if not isinstance(example, list | tuple) or _takes_sequence(declared):
        return False
    rank = literal_rank(example)
    if rank is None or _rank(declared) == 0:
        return True
    return isinstance(example, tuple) and rank != _rank(declared)
