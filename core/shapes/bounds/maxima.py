"""The bound that each symbol takes from a user's choices, and the maxima that follow."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Flag, StrEnum, auto
from functools import reduce
from operator import or_

import onnx_ir as ir

from ...symbolic.expr import Expr, symbol
from ...symbolic.ranges import Interval, Ranges
from ..inference.findings import Symbol
from ..inference.info import TensorInfo
from ..inference.whole_model import Shapes
from .chosen import Bounds, dimensions_named

_LARGEST_SIZE = 2**40


class Kind(StrEnum):
    CONSTANT = "CONSTANT"
    BATCH = "BATCH"
    FEATURE_MAX_DEFAULT = "FEATURE_MAX_DEFAULT"
    FEATURE_MAX = "FEATURE_MAX"
    BATCH_OF_FEATURE_MAX_DEFAULT = "BATCH_OF_FEATURE_MAX_DEFAULT"
    BATCH_OF_FEATURE_MAX = "BATCH_OF_FEATURE_MAX"
    UNKNOWN = "UNKNOWN"

    @property
    def words(self) -> str:
        """What sets the size, for a reader. JSON has the value."""
        return {
            Kind.CONSTANT: "fixed",
            Kind.BATCH: "batch",
            Kind.FEATURE_MAX_DEFAULT: "sequence",
            Kind.FEATURE_MAX: "own limit",
            Kind.BATCH_OF_FEATURE_MAX_DEFAULT: "batch and sequence",
            Kind.BATCH_OF_FEATURE_MAX: "batch and own limit",
            Kind.UNKNOWN: "unbounded",
        }[self]


class Basis(Flag):
    """What a maximum depends on."""

    NOTHING = 0
    B = auto()
    S = auto()
    OWN = auto()  # a limit of its own
    UNPROVEN = auto()

    @property
    def kind(self) -> Kind:
        if Basis.UNPROVEN in self:
            return Kind.UNKNOWN
        if Basis.OWN in self:
            return Kind.BATCH_OF_FEATURE_MAX if Basis.B in self else Kind.FEATURE_MAX
        if Basis.S in self:
            return (
                Kind.BATCH_OF_FEATURE_MAX_DEFAULT if Basis.B in self else Kind.FEATURE_MAX_DEFAULT
            )
        return Kind.BATCH if Basis.B in self else Kind.CONSTANT


@dataclass(frozen=True)
class SymbolBound:
    max: int | None
    basis: Basis
    source: str  # where the bound came from, for a reader
    assumed: bool = False
    lost_at: str | None = None  # the node whose data-dependent size leaves this one unbounded

    @property
    def kind(self) -> Kind:
        return self.basis.kind


class Maxima:
    """The maxima of any expression over a model's symbols, under one choice of bounds.

    `hinted` holds the facts of each tensor that has a hint, by name.
    """

    def __init__(self, shapes: Shapes, bounds: Bounds, hinted: Mapping[str, TensorInfo]) -> None:
        self._shapes, self._bounds = shapes, bounds
        self.symbols: dict[str, SymbolBound] = {}
        self._intervals: dict[str, Interval] = {}
        self._ranges = Ranges(self._intervals)
        self._maxima: dict[Expr, int | None] = {}
        self._own = own_bounds(shapes, bounds)
        self._offers = self._hint_offers(hinted)
        self._bound_inputs()
        for record in shapes.symbols.values():
            if not record.is_input:
                self._set(record.name, self._bound_fresh(record))
        self.symbols = {name: self.symbols[name] for name in shapes.symbols}

    def of(self, expr: Expr) -> int | None:
        if (number := expr.as_int()) is not None:
            return number
        if expr not in self._maxima:
            greatest = self._ranges.greatest(expr)
            self._maxima[expr] = greatest and max(greatest, 0)
        return self._maxima[expr]

    def shape(self, info: TensorInfo) -> list[int] | None:
        sizes = [size for expr in info.sizes or () if (size := self.of(expr)) is not None]
        return sizes if len(sizes) == info.rank else None

    def bytes(self, info: TensorInfo) -> int | None:
        if info.contents is not None:
            length = self.of(info.contents.length)
            each = length and self.bytes(info.contents.item)
            if each and info.contents.key:
                each += _bits(info.contents.key) // 8
            return each and length and each * length
        dtype, shape = info.dtype, self.shape(info)
        if not dtype or shape is None:
            return None
        return (math.prod(shape) * _bits(dtype) + 7) // 8

    def derive(self, expr: Expr, source: str = "") -> SymbolBound:
        """An expression's maximum, with what it depends on."""
        parts = [self.symbols[name] for name in sorted(expr.symbols) if name in self.symbols]
        basis = reduce(or_, (part.basis for part in parts), Basis.NOTHING)
        assumed, most = any(part.assumed for part in parts), self.of(expr)
        if most is None:
            lost_at = next((part.lost_at for part in parts if part.lost_at), None)
            return SymbolBound(None, basis, source, assumed, lost_at)
        if Basis.UNPROVEN in basis:  # and yet bounded, as min(count, 5) is
            basis = (basis & ~Basis.UNPROVEN) | Basis.OWN
        return SymbolBound(most, basis, source, assumed)

    def _set(self, name: str, bound: SymbolBound) -> None:
        if bound.max is None:
            bound = self._offers.get(name, bound)
        self.symbols[name] = bound
        if bound.max is not None:
            self._intervals[name] = (0, bound.max)

    def _hint_offers(self, hinted: Mapping[str, TensorInfo]) -> dict[str, SymbolBound]:
        """A known kind beats UNKNOWN: a hint bounds the axes that nothing else does."""
        offers: dict[str, SymbolBound] = {}
        for name, info in hinted.items():
            pairs = zip(info.sizes or (), self._shapes.hints[name].sizes, strict=False)
            for axis, (expr, size) in enumerate(pairs):
                if own := expr.as_symbol():
                    basis = Basis.NOTHING if axis else Basis.B
                    offers.setdefault(own, SymbolBound(size, basis, f"the hint for {name}", True))
        return offers

    def _bound_inputs(self) -> None:
        formulas = _defining_formulas(self._shapes)
        firm = equal_groups(self._shapes, firm_only=True)
        firm_group = {s.name: number for number, group in enumerate(firm) for s in group}
        for group in equal_groups(self._shapes):
            default = self._default(group)
            direct = {s.name: bound for s in group if (bound := self._direct(s.name))}
            # A limit of one's own beats one that comes from B and S.
            leader = min(
                direct, key=lambda n: (direct[n].assumed, direct[n].max or 0), default=None
            )
            for record in group:
                if record.name in direct and (record.name in self._own or leader == record.name):
                    self._set(record.name, direct[record.name])
                elif leader is not None:
                    must_equal = firm_group[record.name] == firm_group[leader]
                    self._set(record.name, _following(leader, direct[leader], must_equal, default))
                elif len(group) > 1 or record.name not in formulas:
                    self._set(record.name, default)
        for name, formula in formulas.items():
            if name not in self.symbols:
                self._set(name, self.derive(formula, f"equals {formula}"))
        if (decoder := self._shapes.decoder) is not None:
            for name in decoder.totals:
                self._make_room(name, self.derive(decoder.length, "the cache and the new tokens"))

    def _make_room(self, name: str, length: SymbolBound) -> None:
        """A decoder's mask covers a full cache and a full step, as far as the model allows."""
        old = self.symbols[name].max
        if name not in self._own and length.max is not None:
            most = min(length.max, longest_context(self._shapes) or length.max)
            if old is None or most > old:
                self._set(name, replace(length, max=most, assumed=length.assumed or old is None))

    def _direct(self, name: str) -> SymbolBound | None:
        if name in self._own:
            return SymbolBound(self._own[name], Basis.OWN, "its own bound")
        if (bags := self._shapes.bags.get(name)) is None:
            return None
        batch, seq, basis = self._bounds.max_batch, self._bounds.max_seq, Basis.B | Basis.S
        if bags.number is not None and (counter := bags.number.as_symbol()) in self._own:
            batch, basis = self._own[counter or ""], Basis.OWN | Basis.S
        elif batch is None and bags.number is not None:
            batch = bags.number.as_int()
        most = None if batch is None or seq is None else batch * seq
        return SymbolBound(most, basis, f"batch × sequence, as the indices of {bags.node}", True)

    def _default(self, group: list[Symbol]) -> SymbolBound:
        if is_batch(group, self._shapes):
            return SymbolBound(self._bounds.max_batch, Basis.B, "the largest batch")
        return SymbolBound(self._bounds.max_seq, Basis.S, "the longest sequence")

    def _bound_fresh(self, record: Symbol) -> SymbolBound:
        if record.limit is None:
            bound = SymbolBound(None, Basis.UNPROVEN, "unbounded", lost_at=record.node)
        else:
            bound = self.derive(record.limit, f"at most {record.limit}")
            bound = replace(bound, basis=bound.basis or Basis.OWN)
        own = self._own.get(record.name)
        if own is None and record.assumed_limit is not None:
            return SymbolBound(record.assumed_limit, Basis.OWN, "its reader's limit", True)
        if own is not None and (bound.max is None or own < bound.max):
            return SymbolBound(own, Basis.OWN, "its own bound", assumed=True)
        return bound


def _following(
    leader: str, bound: SymbolBound, must_equal: bool, default: SymbolBound
) -> SymbolBound:
    """An axis that only broadcasts with the leader may be longer, so B or S go first."""
    if not must_equal and default.max is not None:
        return default
    return replace(bound, source=f"equals {leader}", assumed=bound.assumed or not must_equal)


def _bits(dtype: ir.DataType) -> int:
    """A tensor holds a reference to each string. No declaration limits their characters."""
    return 64 if dtype is ir.DataType.STRING else dtype.bitwidth


def own_bounds(shapes: Shapes, bounds: Bounds) -> dict[str, int]:
    """The named bounds, by symbol. One that names nothing here may be for another stage."""
    own: dict[str, int] = {}
    by_placeholder: dict[str, int] = {}  # which gives way to a bound on one of its axes
    for name, limit in bounds.named:
        found = by_placeholder if name in shapes.aliases else own
        for size in dimensions_named(name, shapes):
            if meant := size.as_symbol():
                found[meant] = max(limit, found.get(meant, 0))
    return by_placeholder | own


def longest_context(shapes: Shapes) -> int | None:
    """The most tokens, old and new, that the nodes of a decoder can take."""
    decoder = shapes.decoder
    lengths = [decoder.length, *map(symbol, decoder.totals)] if decoder else []
    limits = (c for c in shapes.constraints if c.kind == "at_most" and c.is_firm)
    return min(filter(None, (c.right.as_int() for c in limits if c.left in lengths)), default=None)


def largest_that_fits(peak_at: Callable[[int], int | None], budget_bytes: int) -> int | None:
    """The largest size whose peak fits, or 0. None if the peak is unknown, or any size would."""

    def overflows(size: int) -> bool:
        peak = peak_at(size)
        return peak is None or peak > budget_bytes

    if peak_at(1) is None:
        return None
    high = 1
    while not overflows(high):
        if (high := high * 2) > _LARGEST_SIZE:
            return None
    return max(bisect.bisect_left(range(high), True, lo=high // 2, key=overflows) - 1, 0)


def equal_groups(shapes: Shapes, firm_only: bool = False) -> list[list[Symbol]]:
    """The input symbols that must be equal, and unless `firm_only`, those that likely are."""
    groups = {name: [name] for name in shapes.input_symbols}
    for constraint in shapes.constraints:
        left, right = constraint.left.as_symbol(), constraint.right.as_symbol()
        if constraint.kind != "equal" or not left or not right or groups[left] is groups[right]:
            continue
        if constraint.is_firm or (not firm_only and _look_alike(left, right, shapes)):
            smaller, larger = sorted((groups[left], groups[right]), key=len)
            larger += smaller
            groups.update(dict.fromkeys(smaller, larger))
    order = {name: position for position, name in enumerate(shapes.input_symbols)}
    return [
        [shapes.symbols[name] for name in sorted(group, key=order.__getitem__)]
        for name, group in groups.items()
        if name == group[0]
    ]


def _look_alike(left: str, right: str, shapes: Shapes) -> bool:
    """For two axes that broadcast: one has no name, and both or neither could be the batch."""

    def is_first_dynamic(record: Symbol) -> bool:
        return any(
            not any(size.symbols for size in (shapes.inputs[name].sizes or ())[:axis])
            for name, axis in record.axes
        )

    first, second = shapes.symbols[left], shapes.symbols[right]
    is_unnamed = not (first.named and second.named)
    return is_unnamed and is_first_dynamic(first) == is_first_dynamic(second)


def is_batch(group: Iterable[Symbol], shapes: Shapes) -> bool:
    """B bounds the first axis. A size that is first in only some inputs goes by its company."""
    records = list(group)
    axes = [place for record in records for place in record.axes]
    later = [name for name, axis in axes if axis > 0]
    if not later or len(later) == len(axes):
        return not later
    if any("batch" in record.name.lower() for record in records if record.named):
        return True
    # In [2, n, 128] nothing else could be the batch. In [m, n] or [1, n], the first axis is.
    names = {record.name for record in records}
    firsts = [sizes[0] for name in later if (sizes := shapes.inputs[name].sizes)]
    return not any(first == 1 or first.symbols - names for first in firsts) or axes[0][1] == 0


def _defining_formulas(shapes: Shapes) -> dict[str, Expr]:
    """Input symbols that must equal a formula over the others, as a mask's length may."""
    formulas: dict[str, Expr] = {}
    used: set[str] = set()
    for constraint in shapes.constraints:
        if constraint.kind != "equal" or not constraint.is_firm:
            continue
        for side, other in (
            (constraint.left, constraint.right),
            (constraint.right, constraint.left),
        ):
            name = side.as_symbol()
            if (
                name
                and not other.as_symbol()
                and not any(name in names for names in (used, other.symbols, formulas))
            ):
                formulas[name] = other
                used |= other.symbols
    return formulas
