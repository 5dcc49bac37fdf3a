"""The bounds that a user chooses: reading them, and keeping them in a model."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from ...model import constant_tensor
from ...model.graphs import defined_values
from ...model.history import History
from ...support.errors import InputError, suggestion
from ...support.text import listing
from ...symbolic.expr import Expr, symbol
from ..inference.hints import parse_hints, renamed_hints
from ..inference.whole_model import Shapes, infer_shapes

METADATA_KEY = "passlens.bounds"
_FORMAT_VERSION = 1  # a later one may add fields, and must keep the meaning of these
_LARGEST = 2**63 - 1
_INPUT_AXIS = re.compile(r"(.+)\[(-?\d{1,9})\]")


@dataclass(frozen=True, init=False)
class Bounds:
    """B, S, limits for single dimensions (by symbol, or as `input[axis]`), and shape hints."""

    max_batch: int | None
    max_seq: int | None
    named: tuple[tuple[str, int], ...]
    hints: str

    def __init__(
        self,
        max_batch: int | None = None,
        max_seq: int | None = None,
        named: Mapping[str, int] | Iterable[tuple[str, int]] = (),
        hints: str = "",
    ) -> None:
        limits = {name: _size(f"The bound '{name}'", size) for name, size in dict(named).items()}
        fields = {
            "max_batch": None if max_batch is None else _size("The largest batch", max_batch),
            "max_seq": None if max_seq is None else _size("The longest sequence", max_seq),
            "named": tuple(sorted(limits.items())),
            "hints": hints,
        }
        parse_hints(hints)
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def __bool__(self) -> bool:
        return self != Bounds()

    def over(self, fallback: Bounds) -> Bounds:
        """These bounds, with those of `fallback` where they say nothing."""
        return Bounds(
            fallback.max_batch if self.max_batch is None else self.max_batch,
            fallback.max_seq if self.max_seq is None else self.max_seq,
            fallback.named + self.named,
            self.hints or fallback.hints,
        )

    def to_json(self) -> dict[str, Any]:
        fields = vars(self) | {"named": dict(self.named)}
        return {name: value for name, value in fields.items() if value or value == 0}

    @classmethod
    def from_json(cls, data: object) -> Bounds:
        """Raises `InputError` if the data is malformed. Unknown fields are ignored."""
        if isinstance(data, dict):
            named, hints = data.get("named", {}), data.get("hints", "")
            if isinstance(named, dict) and isinstance(hints, str):
                return cls(data.get("max_batch"), data.get("max_seq"), named, hints)
        raise InputError("The saved bounds are malformed.")


def _size(what: str, value: object) -> int:
    text = str(value).strip()
    if not text.isascii() or not text.isdecimal() or len(text) > 19 or int(text) > _LARGEST:
        raise InputError(f"{what} must be a whole number from 0 up, not '{value}'.")
    return int(text)


def followed(bounds: Bounds, history: History) -> Bounds:
    """The same bounds and hints, under the names that later passes gave."""
    if not history:
        return bounds
    named = [(history.axis(name), size) for name, size in bounds.named]
    return Bounds(
        bounds.max_batch, bounds.max_seq, named, renamed_hints(bounds.hints, history.tensor)
    )


def store_bounds(model: ir.Model, bounds: Bounds) -> None:
    """Record the bounds in the model's metadata, in place. Empty ones remove the record."""
    if bounds:
        stored = {"version": _FORMAT_VERSION, **bounds.to_json()}
        model.metadata_props[METADATA_KEY] = json.dumps(stored, separators=(",", ":"))
    else:
        model.metadata_props.pop(METADATA_KEY, None)


def stored_bounds(model: ir.Model) -> Bounds:
    """The bounds that the model was saved with. Empty if it has none, or they are mangled."""
    try:
        return Bounds.from_json(json.loads(model.metadata_props.get(METADATA_KEY, "{}")))
    except (InputError, ValueError, RecursionError):
        return Bounds()


def dimensions_named(name: str, shapes: Shapes) -> list[Expr]:
    """The size of a symbol or of an input's axis, or those of all the axes with a placeholder."""
    if name in shapes.symbols:
        return [symbol(name)]
    if name in shapes.solved:
        return [shapes.solved[name]]
    if (match := _INPUT_AXIS.fullmatch(name)) and match[1] in shapes.inputs:
        sizes, axis = shapes.inputs[match[1]].sizes or (), int(match[2])
        return [sizes[axis]] if -len(sizes) <= axis < len(sizes) else []
    return shapes.aliases.get(name, [])


def parse_bounds(
    max_batch: int | str | None,
    max_seq: int | str | None,
    named: Iterable[str],
    hint: str | None,
    model: ir.Model,
    shapes: Shapes | None = None,
    later: Collection[str] = (),
) -> Bounds:
    """Bounds from the command line's options, checked against a model.

    Each of `named` reads `NAME=N`. Pass `shapes` if they are already inferred, with these hints.
    `later` are the symbols that passes have yet to add.
    """
    hints, named = hint or "", list(named)
    try:
        limits = dict(map(_parse_named, named))
        batch = None if max_batch is None else _size("--max-batch", max_batch)
        seq = None if max_seq is None else _size("--max-seq", max_seq)
    except InputError as error:
        raise InputError(f"{error} {_symbol_list(shapes or infer_shapes(model))}") from None
    if limits or hints:
        shapes = shapes or infer_shapes(model, hints)
        check_names(
            [b for b in map(_parse_named, named) if b[0] not in later], hints, model, shapes
        )
        limits = {n if n in later else _declared_name(n, shapes): b for n, b in limits.items()}
    return Bounds(batch, seq, limits, hints)


def _declared_name(name: str, shapes: Shapes) -> str:
    """`seq` for `x[1]`, so that a bound replaces a saved one however each is spelled."""
    record = shapes.symbols.get(dimensions_named(name, shapes)[0].as_symbol() or "")
    return record.name if record and record.named and name not in shapes.aliases else name


def _parse_named(text: str) -> tuple[str, int]:
    name, sign, size = text.rpartition("=")
    if not sign or not name.strip():
        raise InputError(f"A bound reads NAME=N, such as seq=128 or x[2]=48, not '{text}'.")
    return name.strip(), _size(f"The bound '{name.strip()}'", size)


def _boundable(shapes: Shapes) -> list[str]:
    return [name for name, s in shapes.symbols.items() if s.is_input or s.is_data_dependent]


def _symbol_list(shapes: Shapes) -> str:
    # Those that lack a proven limit come first, since they are the ones to bound.
    names = sorted(_boundable(shapes), key=lambda name: shapes.symbols[name].limit is not None)
    if not names:
        return "The model has no symbols: it has no dynamic dimension."
    quoted = [f"'{name}'" for name in names]
    return f"The model's symbols are {listing(quoted, max(12, len(shapes.input_symbols)))}."


def check_names(
    limits: Iterable[tuple[str, int]], hints: str, model: ir.Model, shapes: Shapes
) -> None:
    """Raises `InputError` if a bound or a hint names nothing in the model, or cannot hold."""
    _check_limits(limits, shapes)
    _check_hints(hints, model, shapes)


def _check_limits(limits: Iterable[tuple[str, int]], shapes: Shapes) -> None:
    chosen: dict[Expr, tuple[str, int]] = {}
    for name, limit in limits:
        if not (sizes := dimensions_named(name, shapes)):
            near = suggestion(name, _boundable(shapes))
            raise InputError(f"The bound '{name}' names no dimension.{near} {_symbol_list(shapes)}")
        if (fixed := max(size.as_int() or 0 for size in sizes)) > limit:
            raise InputError(
                f"'{name}' is always {fixed}, so it cannot be bounded by {limit}. "
                + _symbol_list(shapes)
            )
        if name in shapes.aliases or not sizes[0].symbols:
            continue
        if (first := chosen.setdefault(sizes[0], (name, limit)))[1] != limit:
            raise InputError(
                f"The bounds {first[0]}={first[1]} and {name}={limit} are on the same dimension."
            )


def _check_hints(text: str, model: ir.Model, shapes: Shapes) -> None:
    values = {value.name or "": value for value in defined_values(model.graph)}
    for name, hint in parse_hints(text).items():
        if name not in values:
            raise InputError(f"The hint for '{name}' names no tensor.{suggestion(name, values)}")
        is_weight = values[name].is_initializer() or constant_tensor(values[name]) is not None
        if not is_weight and (problem := hint.clash(shapes[values[name]], None)):
            raise InputError(problem.message)
