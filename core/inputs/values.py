"""Drawing an input's values, so that they are valid for what the graph does with them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import onnx_ir as ir

from ..runtime.values import Array
from .sizes import evaluate
from .uses import Role, Use

Shape = tuple[int, ...]

_WORDS = np.array(["graph", "Node", "a tensor", "42", "naïve", "pass"], dtype=object)
_WIDE_SCALE = 8
_INTEGER_SPREAD = 8


class Style(Enum):
    """How the values are drawn that no role decides."""

    USUAL = auto()
    WIDE = auto()  # large enough to reach the limits of a Clip, and with negative settings
    POSITIVE = auto()
    NEGATIVE = auto()
    ZEROS = auto()
    ONES = auto()


@dataclass(frozen=True)
class Draw:
    """One tensor to be drawn."""

    rng: "np.random.Generator"
    shape: Shape
    dtype: ir.DataType
    sizes: Mapping[str, int]
    is_setting: bool  # one number or a few separate ones, such as a temperature
    pads_left: bool = False  # if it is a mask

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def limit(self, uses: Sequence[Use], otherwise: int) -> int:
        """The least of the sizes that the uses name, within what the type can hold."""
        known = [size for use in uses if (size := evaluate(use.size, self.sizes)) is not None]
        return max(min(*known or [otherwise], _largest_whole_number(self.dtype)), 0)


def draw_tensor(draw: Draw, uses: Sequence[Use], style: Style) -> Array:
    if draw.dtype is ir.DataType.STRING:
        return np.asarray(_WORDS[draw.rng.integers(len(_WORDS), size=draw.shape)], dtype=object)
    if draw.count == 0:
        return np.zeros(draw.shape, draw.dtype.numpy())
    role = _deciding_role(draw, uses, style)
    if role is None:
        values = _free_values(draw, style)
    else:
        values = _DRAWERS[role](draw, [use for use in uses if use.role is role])
    if role in (None, Role.INDEX) and draw.count > 2 and style in (Style.USUAL, Style.WIDE):
        values = _with_compared_constants(draw, values, uses)
    return as_type(np.reshape(values, draw.shape), draw.dtype)


def as_type(values: Array, dtype: ir.DataType) -> Array:
    if dtype.is_integer():
        values = np.clip(values, max(dtype.min, -(2**62)), min(dtype.max, 2**62))
    return np.asarray(values).astype(dtype.numpy())


def both_sides(uses: Sequence[Use], dtype: ir.DataType) -> list[float]:
    """Values that make each comparison with a constant true once, and false once."""
    if dtype is ir.DataType.BOOL or any(use.role is Role.MASK for use in uses):
        return [1, 0]
    equal = [use.low for use in uses if use.role is Role.EQUALS]
    sides = list(equal)
    for threshold in (use.low for use in uses if use.role is Role.THRESHOLD):
        gap = 1 if dtype.is_integer() else abs(threshold) / 2 or 1
        sides += [threshold + gap, threshold - gap, threshold]
    if equal:
        # Half is likelier to make sense than one more, as with a sample rate.
        others = (equal[0] // 2, max(equal) + 1)
        sides.append(next(value for value in others if value not in equal))
    return list(dict.fromkeys(sides))


def _deciding_role(draw: Draw, uses: Sequence[Use], style: Style) -> Role | None:
    roles = {use.role for use in uses}
    if style in (Style.ZEROS, Style.ONES):
        # These are also the last resort when a model fails, so they trust only the firmest roles.
        roles &= {Role.EXACTLY, Role.PARTS, Role.OFFSETS, Role.AXES, Role.TARGET_SHAPE}
    elif draw.dtype is ir.DataType.BOOL or _is_tested_as_mask(draw, uses):
        roles.add(Role.MASK)
    if style is Style.WIDE and draw.dtype.is_floating_point():
        roles.discard(Role.BETWEEN)
    return next((role for role in Role if role in roles and role in _DRAWERS), None)


def _is_tested_as_mask(draw: Draw, uses: Sequence[Use]) -> bool:
    tested = {use.low for use in uses if use.role is Role.EQUALS}
    return draw.dtype.is_integer() and len(draw.shape) > 1 and bool(tested) and tested <= {0, 1}


def _largest_whole_number(dtype: ir.DataType) -> int:
    if dtype.is_floating_point():
        return int(2 ** (dtype.mantissa_bitwidth + 1))
    return int(dtype.max) if dtype.is_integer() else 1


def _free_values(draw: Draw, style: Style) -> Array:
    rng, dtype = draw.rng, draw.dtype
    if style in (Style.ZEROS, Style.ONES):
        return np.full(draw.shape, int(style is Style.ONES))
    values: Array
    if draw.is_setting:
        low, high = (2, 5) if dtype.is_integer() else (0.5, 1.25)
        values = rng.uniform(low, high, draw.shape) * (-1 if style is Style.WIDE else 1)
    elif dtype.is_integer():
        spread = 255 if dtype.bitwidth <= 8 or style is Style.WIDE else _INTEGER_SPREAD
        least, most = max(int(dtype.min), -spread), min(int(dtype.max), spread)
        values = rng.integers(least, most, draw.shape, endpoint=True)
    else:
        values = rng.standard_normal(draw.shape, np.float32)
        if dtype is ir.DataType.DOUBLE:  # with digits that a detour through float32 would lose
            values = rng.standard_normal(draw.shape)
        if draw.count > 1:  # even a small tensor has both signs
            values.flat[:2] = np.abs(values.flat[:2]) * rng.permutation([1, -1])
        values = values * (_WIDE_SCALE if style is Style.WIDE else 1)
    if style in (Style.POSITIVE, Style.NEGATIVE):
        values = np.abs(values) * (1 if style is Style.POSITIVE else -1)
    return values


def _with_compared_constants(draw: Draw, values: Array, uses: Sequence[Use]) -> Array:
    """Random values would never equal a constant, such as the id of a padding token."""
    constants = [use.low for use in uses if use.role is Role.EQUALS]
    if tables := [use for use in uses if use.role is Role.INDEX]:
        constants = [value for value in constants if 0 <= value < draw.limit(tables, 2)]
    flat = np.ravel(values)
    for position, value in enumerate(constants[: draw.count // 2], 1):
        flat[-position] = value
    return flat


def _indices(draw: Draw, uses: Sequence[Use]) -> Array:
    low = int(max(use.low for use in uses))
    return draw.rng.integers(low, max(draw.limit(uses, 2), low + 1), draw.shape)


def _cuts(draw: Draw, total: int) -> Array:
    """Where each of `draw.count` runs starts. A run is empty only when there is too little."""
    needed = draw.count - 1
    if total > needed:
        inner = 1 + draw.rng.choice(total - 1, needed, replace=False)
    else:
        inner = draw.rng.integers(0, total, needed, endpoint=True)
    return np.concatenate([[0], np.sort(inner)])


def _offsets(draw: Draw, uses: Sequence[Use]) -> Array:
    return _cuts(draw, draw.limit(uses, draw.count))


def _parts(draw: Draw, uses: Sequence[Use]) -> Array:
    total = draw.limit(uses, draw.count)
    return np.diff(_cuts(draw, total), append=total)


def _lengths_up_to(rng: "np.random.Generator", count: int, longest: int) -> Array:
    """As in a padded batch: the first fills it, and the others are shorter."""
    shortest = (longest + 1) // 2
    lengths = rng.integers(shortest, max(longest, shortest + 1), count)
    lengths[0] = longest
    return lengths


def _lengths(draw: Draw, uses: Sequence[Use]) -> Array:
    return _lengths_up_to(draw.rng, draw.count, draw.limit(uses, 1))


def _mask(draw: Draw, _: Sequence[Use]) -> Array:
    width = draw.shape[-1] if draw.shape else 1
    rows = draw.count // width
    lengths = _lengths_up_to(draw.rng, rows, width)
    if rows == 1 and width > 1:
        lengths -= 1
    if width == 1 and rows > 1:  # a column of flags
        lengths[-1] = 0
    return np.arange(width)[:: -1 if draw.pads_left else 1] < lengths[:, None]


def _between(draw: Draw, uses: Sequence[Use]) -> Array:
    high = min(use.high for use in uses)
    low = min(max(use.low for use in uses), high)
    if draw.dtype.is_integer():
        least = math.ceil(low)
        return draw.rng.integers(least, max(least, int(high)), draw.shape, endpoint=True)
    return draw.rng.uniform(low, high, draw.shape)


_DRAWERS: dict[Role, Callable[[Draw, Sequence[Use]], Array]] = {
    Role.EXACTLY: lambda draw, uses: np.full(draw.shape, draw.limit(uses, 1)),
    Role.PARTS: _parts,
    Role.OFFSETS: _offsets,
    Role.INDEX: _indices,
    Role.LENGTH: _lengths,
    Role.AXES: lambda draw, _: np.arange(draw.count),
    Role.TARGET_SHAPE: lambda draw, _: np.array([-1] + [1] * (draw.count - 1)),
    Role.MASK: _mask,
    Role.BETWEEN: _between,
}
