"""Recognising a decoder by its cache: inputs that it extends along one axis, and returns.

Only sizes and edges are read, so it takes any spelling of the extension and any names.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import onnx_ir as ir

from ...model.graphs import read_values
from ...ops import Trait, is_kind
from ...symbolic.expr import Expr, Form, const, symbol
from .findings import Constraint
from .info import TensorInfo, dim_of

_LEAST_RANK = 3  # a mask or a list of tokens may be extended too
_MOST_STEPS = 6  # from a cache to its extended copy

Facts = Callable[[ir.Value], TensorInfo]


class Cache(NamedTuple):
    given: ir.Value
    returned: ir.Value
    axis: int  # of the tokens
    past: str  # the symbol on that axis


@dataclass(frozen=True)
class Decoder:
    caches: tuple[Cache, ...]
    new: Expr  # the tokens of one step: an input symbol, or a number
    totals: tuple[str, ...]  # the input symbols that count both old and new tokens, as a mask's

    @property
    def pasts(self) -> list[str]:
        return list(dict.fromkeys(cache.past for cache in self.caches))

    @property
    def length(self) -> Expr:
        """Of the cache after a step."""
        return symbol(self.caches[0].past) + self.new

    def step(self, past: int, new: int) -> dict[str, int]:
        """The input symbols' sizes when a cache of `past` tokens gets `new` more, if it can."""
        name = self.new.as_symbol()
        total = past + (self.new.as_int() or new)
        sizes = dict.fromkeys(self.pasts, past) | dict.fromkeys(self.totals, total)
        return sizes | ({name: new} if name else {})


def find_decoder(graph: ir.Graph, facts: Facts, demands: Iterable[Constraint]) -> Decoder | None:
    free = {v for v in graph.inputs if (facts(v).rank or 0) >= _LEAST_RANK}
    if not free or len(graph.inputs) < 2:
        return None
    found: dict[ir.Value, Cache] = {}
    for returned in graph.outputs:
        if cache := _cache_behind(returned, free, facts):
            free.remove(cache.given)
            found[cache.given] = cache
    caches = tuple(found[value] for value in graph.inputs if value in found)
    if not caches:
        return None
    pasts = {cache.past for cache in caches}
    # Each group of sizes is tied to a cache's length: by being its new length, or by a constraint.
    groups: list[Sequence[Expr]] = [[_loose(facts(c.returned))[c.axis]] for c in caches]
    groups += [(c.left, c.right) for c in demands if c.symbols & pasts]
    inputs = {name for value in graph.inputs for name in _symbols(facts(value))}
    inputs -= {name for cache in caches for name in _symbols(facts(cache.given))}
    if (new := _growth([size for group in groups for size in group], pasts, inputs)) is None:
        return None
    related = {name for group in groups for size in group for name in size.symbols}
    return Decoder(caches, new, tuple(sorted(related & inputs - new.symbols)))


def _symbols(info: TensorInfo) -> list[str]:
    return [name for size in info.sizes or () if (name := size.as_symbol())]


def _loose(info: TensorInfo) -> list[Expr]:
    """The sizes, with a bound for one that has no formula, as after an If."""
    return [dim_of(size).expr for size in info.sizes or ()]


def _cache_behind(returned: ir.Value, inputs: set[ir.Value], facts: Facts) -> Cache | None:
    """Of the inputs that this output extends, the nearest. One node may extend two, in order."""
    level, seen = [returned], {returned}
    for _ in range(_MOST_STEPS):
        nodes = filter(None, (value.producer() for value in level))
        read = (_before_moves(value) for node in nodes for value in read_values(node))
        level = [value for value in dict.fromkeys(read) if value not in seen]
        seen.update(level)
        for given in (value for value in level if value in inputs):
            if (axis := _grown_axis(facts(given), facts(returned))) is not None:
                return Cache(
                    given, returned, axis, str((facts(given).sizes or ())[axis].as_symbol())
                )
    return None


def _before_moves(value: ir.Value) -> ir.Value:
    """Moving data is no step, so of a Concat's operands the first, the older one, is met first."""
    while is_kind(node := value.producer(), Trait.MOVES, Trait.CONVERTS) and any(node.inputs[:1]):
        value = node.inputs[0] or value
    return value


def _grown_axis(given: TensorInfo, returned: TensorInfo) -> int | None:
    if (given.dtype, given.rank) != (returned.dtype, returned.rank):
        return None
    grown = None
    for axis, (before, after) in enumerate(zip(given.sizes or (), _loose(returned), strict=True)):
        atom = before.as_atom()
        if atom and atom.form is Form.INPUT and before != after and atom.name in after.symbols:
            grown = axis
        elif before != after and not (before.symbols or after.symbols):
            return None
    return grown


def _growth(sizes: Sequence[Expr], pasts: set[str], others: set[str]) -> Expr | None:
    """What some size adds to a cache's length: another input's size, or a single token."""
    for size in sizes:
        for past in size.symbols & pasts:
            added = size - symbol(past)
            if added.as_symbol() in others or added == const(1):
                return added
    return None
