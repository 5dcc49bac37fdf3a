"""What is known of one value before a run."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...model import MapType, MissingTensor, dtype_name
from ...symbolic.algebra import contains, loosen, maximum, minimum
from ...symbolic.expr import CACHE_SIZE, Atom, Expr, Form, const

Sizes = tuple[Expr, ...]
Elements = tuple[Expr | None, ...]

MOST_ELEMENTS = 64  # of a tensor whose elements are followed
MOST_FLOATS = 8
_MOST_WEIGHT = 160

_T = ir.DataType
INTEGER_TYPES = frozenset(
    {_T.INT8, _T.INT16, _T.INT32, _T.INT64, _T.UINT8, _T.UINT16, _T.UINT32, _T.UINT64, _T.BOOL}
)
WIDE_INTEGERS = frozenset({_T.INT32, _T.INT64})
WIDE_FLOATS = frozenset({_T.FLOAT, _T.DOUBLE})


@dataclass(frozen=True, slots=True)
class Dim:
    """The size of an axis equals `expr` if `exact`, and otherwise is at most `expr`."""

    expr: Expr
    exact: bool = True

    def __str__(self) -> str:
        return str(self.expr) if self.exact else f"≤{self.expr}"


def _has_no_formula(atom: Atom) -> bool:
    return atom.form is Form.BROADCAST or atom.form is Form.HIDDEN


@lru_cache(CACHE_SIZE)
def dim_of(size: Expr) -> Dim:
    if not contains(size, _has_no_formula):
        return Dim(size)
    return Dim(loosen(size, _has_no_formula) or size, exact=False)


class Span(NamedTuple):
    """Limits on the elements of an integer tensor of any size. None is no limit."""

    low: Expr | None
    high: Expr | None
    reached: bool = False  # some element equals `high`, unless the tensor is empty


class Contents(NamedTuple):
    """The items of a sequence, the one or none in an optional, or the values of a map."""

    length: Expr
    item: TensorInfo  # on the `ragged` axes, its sizes are only upper bounds
    ragged: frozenset[int] = frozenset()
    items: tuple[TensorInfo, ...] | None = None  # each one, where that is known
    is_optional: bool = False
    key: ir.DataType | None = None  # set for a map


class TensorInfo(NamedTuple):
    """The facts about a value. Each is None where it is unknown.

    Rules work on `sizes`, which are always exact: a size that has no formula is a symbol of its
    own, so two sizes that compare equal are equal in every run. `dims` presents them to a reader.
    """

    dtype: ir.DataType | None = None
    sizes: Sizes | None = None
    numbers: Elements | None = None  # a small tensor's elements, flat, times `denominator`
    denominator: int = 1  # above 1 only for floats
    span: Span | None = None
    contents: Contents | None = None  # set for a sequence, an optional or a map, with no sizes
    shaped_like: str | None = None  # the input of unknown rank whose shape this shares

    @property
    def dims(self) -> tuple[Dim, ...] | None:
        return None if self.sizes is None else tuple(map(dim_of, self.sizes))

    @property
    def rank(self) -> int | None:
        return None if self.sizes is None else len(self.sizes)

    @property
    def elements(self) -> Elements | None:
        """The elements of a small integer or bool tensor in row-major order, each exact or None."""
        return self.numbers if self.dtype in INTEGER_TYPES else None

    @property
    def has_all_numbers(self) -> bool:
        """Whether it has elements, and each is followed."""
        return bool(self.numbers) and None not in (self.numbers or ())

    @property
    def holds_strings(self) -> bool:
        if self.contents is None:
            return self.dtype is _T.STRING
        return self.contents.key is _T.STRING or self.contents.item.holds_strings

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        return None if self.sizes is None else as_ints(self.sizes)

    def without_values(self, dtype: ir.DataType | None = None) -> TensorInfo:
        """Another tensor of the same shape."""
        return TensorInfo(dtype or self.dtype, self.sizes, shaped_like=self.shaped_like)

    def __str__(self) -> str:
        if self.contents is not None:
            return f"{dim_of(self.contents.length)} of {self.contents.item}"
        shape = "[...]" if self.dims is None else f"[{', '.join(map(str, self.dims))}]"
        return f"{dtype_name(self.dtype) if self.dtype else '?'}{shape}"


UNKNOWN = TensorInfo()


def map_info(length: Expr, key: ir.DataType, value: ir.DataType | None) -> TensorInfo:
    return TensorInfo(contents=Contents(length, TensorInfo(value, () if value else None), key=key))


def declarable_type(info: TensorInfo) -> ir.TypeProtocol | None:
    """The type as a file would declare it, if all of it is known."""
    contents = info.contents
    if contents is None:
        return None if info.dtype is None else ir.TensorType(info.dtype)
    if contents.key is not None:
        return MapType.of(contents.key, contents.item.dtype) if contents.item.dtype else None
    item = declarable_type(contents.item)
    container = ir.OptionalType if contents.is_optional else ir.SequenceType
    return None if item is None else container(item)


@lru_cache(CACHE_SIZE)
def is_manageable(expr: Expr) -> bool:
    """Whether a formula is short enough to carry on with, and its numbers fit in 64 bits."""
    return expr.weight <= _MOST_WEIGHT and expr.magnitude < 2**63


def as_ints(exprs: Iterable[Expr | None]) -> tuple[int, ...] | None:
    """The values, if every one is a constant."""
    values = []
    for expr in exprs:
        if expr is None or (value := expr.as_int()) is None:
            return None
        values.append(value)
    return tuple(values)


def info_of_tensor(tensor: ir.TensorProtocol) -> TensorInfo:
    dtype, shape = tensor.dtype, tensor.shape.numpy()
    sizes, count = tuple(map(const, shape)), math.prod(shape)
    if count > MOST_ELEMENTS or isinstance(tensor, MissingTensor):
        return TensorInfo(dtype, sizes)
    if dtype in INTEGER_TYPES:
        return TensorInfo(dtype, sizes, tuple(map(const, tensor.numpy().ravel().tolist())))
    if dtype in WIDE_FLOATS and count <= MOST_FLOATS:
        return info_of_floats(dtype, sizes, tensor.numpy().ravel().tolist())
    return TensorInfo(dtype, sizes)


def info_of_floats(dtype: ir.DataType, sizes: Sizes, values: list[float]) -> TensorInfo:
    """Every finite float is a fraction over a power of two, so it is kept without rounding."""
    if not all(map(math.isfinite, values)):
        return TensorInfo(dtype, sizes)
    ratios = [value.as_integer_ratio() for value in values]
    denominator = max((bottom for _, bottom in ratios), default=1)
    numbers = tuple(const(top * (denominator // bottom)) for top, bottom in ratios)
    return TensorInfo(dtype, sizes, numbers, denominator)


def element_grid(info: TensorInfo) -> np.ndarray[tuple[int, ...], np.dtype[np.object_]] | None:
    """The numbers as an array of the tensor's shape, so that NumPy can move them about."""
    shape = info.static_shape
    if info.numbers is None or shape is None:
        return None
    return np.fromiter(info.numbers, object, len(info.numbers)).reshape(shape)


def span_of(info: TensorInfo) -> Span:
    if info.span is not None:
        return info.span
    elements = info.elements
    if elements and len(elements) == 1 and elements[0] is not None:
        return Span(elements[0], elements[0], reached=True)
    if elements and (values := as_ints(elements)):
        return Span(const(min(values)), const(max(values)), reached=True)
    return Span(const(0), const(1)) if info.dtype is _T.BOOL else Span(None, None)


def span_of_any(infos: Iterable[TensorInfo]) -> Span:
    """Limits on an element of whichever of these tensors."""
    spans: list[Span] = []
    for info in infos:
        is_known = info.elements is not None and None not in info.elements
        spans += [Span(e, e) for e in info.elements or ()] if is_known else [span_of(info)]
    lows = [span.low for span in spans if span.low is not None]
    highs = [span.high for span in spans if span.high is not None]
    return Span(
        minimum(*lows) if lows and len(lows) == len(spans) else None,
        maximum(*highs) if highs and len(highs) == len(spans) else None,
    )
