"""Which input takes the token ids, the mask, the token types and the positions."""

import bisect
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model import required_inputs
from ..runtime.values import Array
from ..shapes import Expr, Shapes
from ..support.errors import InputError
from .bind import input_names
from .tokenizing import Tokens
from .uses import Role, Use, trace_uses

_MOST_TYPES = 16  # rows; a longer table holds tokens or positions
_USUAL_LONGEST = 512  # tokens, where the graph shows no limit
_BEYOND_ANY_LIMIT = 1 << 24


class Part(Enum):
    IDS = auto()
    MASK = auto()
    TYPES = auto()
    POSITIONS = auto()
    LENGTHS = auto()
    EMPTY = auto()  # a decoder's cache, and the switch that says whether it has one


_NAME_HINTS = {"mask": Part.MASK, "type": Part.TYPES, "seg": Part.TYPES, "pos": Part.POSITIONS}


class TokenInputs:
    """The parts go by what the graph does with each input. A name only breaks a tie."""

    def __init__(self, model: ir.Model, shapes: Shapes) -> None:
        self._shapes, self._uses = shapes, trace_uses(model, shapes)
        self._inputs = [v for v in required_inputs(model) if isinstance(v.type, ir.TensorType)]
        lookups = [v for v in self._inputs if self._has(v, Role.INDEX) and self._rank(v) in (1, 2)]
        self.ids = max(lookups, key=self._likeness_to_ids, default=None)
        self.parts = {value: part for value in self._inputs if (part := self._part(value))}
        self.mask = next((v for v, part in self.parts.items() if part is Part.MASK), None)

    @property
    def length(self) -> Expr | None:
        """The size of the axis along which the tokens lie."""
        value = self.ids or self.mask
        return self._sizes(value)[-1] if value is not None and self._rank(value) == 2 else None

    @property
    def fixed_rows(self) -> int | None:
        return self._sizes(self.ids)[0].as_int() if self._rank(self.ids) == 2 else 1

    @property
    def can_pad(self) -> bool:
        """Whether the model is told of padding, or needs it anyway."""
        is_told = not {Part.MASK, Part.LENGTHS}.isdisjoint(self.parts.values())
        return is_told or self._sizes(self.ids)[-1].as_int() is not None

    def table_rows(self, value: ir.Value | None) -> int | None:
        uses: Sequence[Use] = self._uses[value] if value else ()
        sizes = (use.size.as_int() for use in uses if use.role is Role.INDEX and use.size)
        return min(filter(None, sizes), default=None)

    def require_text(self) -> None:
        if self.ids is None:
            raise InputError("The model takes no text: no input of it indexes a table of tokens.")
        if others := [value for value in self._inputs if value not in self.parts]:
            raise InputError(
                f"Text gives no value for {input_names(others)}. Give all the inputs as arrays."
            )

    def longest(self) -> int:
        """The most tokens that the model takes."""
        if fixed := self._sizes(self.ids)[-1].as_int():
            return fixed
        lengths = range(1, _BEYOND_ANY_LIMIT)
        most = bisect.bisect_left(lengths, True, key=lambda n: not self._takes(n, "at_most"))
        tables = [self.table_rows(v) for v, part in self.parts.items() if part is Part.POSITIONS]
        limits = filter(None, [most if most < len(lengths) else None, *tables])
        return min(limits, default=_USUAL_LONGEST)

    def arrange(self, rows: Sequence[Tokens], pad_id: int) -> tuple[dict[str, Any], Array]:
        """The inputs for these texts, padded on the right, and which places hold a token."""
        lengths = np.array([len(row.ids) for row in rows])
        width = self._width(int(lengths.max()))
        is_token = np.arange(width) < lengths[:, None]
        ids, types = np.full(is_token.shape, pad_id), np.zeros(is_token.shape, np.int64)
        ids[is_token] = np.concatenate([row.ids for row in rows])
        types[is_token] = np.concatenate([row.types for row in rows])
        values = {
            Part.IDS: ids,
            Part.MASK: is_token,
            Part.TYPES: types,
            Part.POSITIONS: np.broadcast_to(np.arange(width), ids.shape),
            Part.LENGTHS: lengths,
        }
        symbols = self._symbols(len(rows), width)
        inputs = {}
        for value, part in self.parts.items():
            # A size that the ids do not settle is another name for one of theirs.
            usual = values[part].shape[-self._rank(value) :] if part in values else ()
            shape = [
                size.evaluate(dict.fromkeys(size.symbols, otherwise) | symbols)
                for size, otherwise in zip(
                    self._sizes(value), usual or [len(rows)] * self._rank(value), strict=True
                )
            ]
            array = values[part] if part in values else np.zeros(shape)
            array = array[: shape[0]] if len(shape) == 2 else array  # one row may serve them all
            inputs[str(value.name)] = array.reshape(shape).astype(_dtype(value).numpy())
        return inputs, is_token

    def padding_mask(self, inputs: dict[str, Any]) -> Array | None:
        """Which places hold a token, if the inputs have a mask of ones and zeros that tells."""
        mask = inputs.get(str(self.mask.name)) if self.mask else None
        if not isinstance(mask, np.ndarray) or mask.ndim != 2:
            return None
        is_token: Array = mask == 1
        return is_token if (is_token | (mask == 0)).all() and is_token.any(axis=1).all() else None

    def _part(self, value: ir.Value) -> Part | None:
        decoder, rank = self._shapes.decoder, self._rank(value)
        if value is self.ids:
            return Part.IDS
        if decoder and any(value is cache.given for cache in decoder.caches):
            return Part.EMPTY
        if decoder and _dtype(value) is ir.DataType.BOOL and rank < 2:
            return Part.EMPTY
        if rank == 1 and self._has(value, Role.LENGTH):
            return Part.LENGTHS
        if not self._lies_along_tokens(value):
            return None
        if decoder and self._sizes(value)[-1].as_symbol() in decoder.totals:
            return Part.MASK
        if self._has(value, Role.INDEX):
            if (rows := self.table_rows(value)) is None:
                return _hinted(value) or Part.POSITIONS
            return Part.TYPES if rows <= _MOST_TYPES else _hinted(value) or Part.POSITIONS
        if self._has(value, Role.MASK) or (self.ids and self._has(value, Role.EQUALS)):
            return Part.MASK
        if self.ids is None or _dtype(value).is_floating_point():
            return Part.MASK if _hinted(value) is Part.MASK else None
        # What only arithmetic reads: a decoder's rotary positions, or a mask for pooling.
        return _hinted(value) or (Part.POSITIONS if decoder else Part.MASK)

    def _lies_along_tokens(self, value: ir.Value) -> bool:
        if self.ids is None:
            return self._rank(value) == 2
        if self._rank(value) != self._rank(self.ids):
            return False
        return self._sizes(value)[-1].as_int() == self._sizes(self.ids)[-1].as_int()

    def _likeness_to_ids(self, value: ir.Value) -> tuple[bool, bool, int]:
        """Of two long tables either may hold the tokens, as an alphabet can be short."""
        rows = self.table_rows(value)
        return rows is None or rows > _MOST_TYPES, _hinted(value) is None, rows or 0

    def _width(self, tokens: int) -> int:
        if fixed := self._sizes(self.ids)[-1].as_int():
            return fixed
        widths = range(tokens, tokens + _USUAL_LONGEST)
        kinds = ("at_most", "at_least", "multiple_of")
        return next((width for width in widths if self._takes(width, *kinds)), tokens)

    def _takes(self, width: int, *kinds: str) -> bool:
        symbols = self._symbols(1, width)
        own = {name for name, size in self._symbols(1, width + 1).items() if size != symbols[name]}
        return all(
            constraint.holds(symbols)
            for constraint in self._shapes.constraints
            if constraint.kind in kinds and constraint.symbols & own
            if constraint.symbols <= symbols.keys()
        )

    def _symbols(self, rows: int, width: int) -> dict[str, int]:
        decoder = self._shapes.decoder
        sizes = zip(reversed(self._sizes(self.ids)), (width, rows), strict=False)
        symbols = {name: count for size, count in sizes if (name := size.as_symbol())}
        return symbols | (decoder.step(0, width) if decoder else {})

    def _has(self, value: ir.Value, role: Role) -> bool:
        is_number = role is not Role.INDEX or _dtype(value).is_integer()
        return is_number and any(use.role is role for use in self._uses[value])

    def _sizes(self, value: ir.Value | None) -> tuple[Expr, ...]:
        return self._shapes[value].sizes or ()

    def _rank(self, value: ir.Value | None) -> int:
        return len(self._sizes(value))


def _hinted(value: ir.Value) -> Part | None:
    return next(
        (part for word, part in _NAME_HINTS.items() if word in str(value.name).lower()), None
    )


def _dtype(value: ir.Value) -> ir.DataType:
    return value.dtype or ir.DataType.FLOAT
