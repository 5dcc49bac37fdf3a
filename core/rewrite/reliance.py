"""Noting when a pass relies on input axes being equal because they share a name.

Inference gives such axes one symbol, and records which of them each value's facts come from. A
pass that has seen facts from two axes of one name may have compared them, whatever its rules do.
"""

from collections import Counter
from collections.abc import Iterator
from operator import methodcaller
from typing import Any, cast

import onnx_ir as ir

from ..model.axes import NamedAxis
from ..shapes import Shapes, TensorInfo

Seen = set[frozenset[NamedAxis]]


def watched(facts: Shapes, seen: Seen) -> Shapes:
    """The same facts, which add their sources to `seen` as they are read."""
    return cast(Shapes, _WatchedShapes(facts, seen)) if facts.tied else facts


def names_relied_on(seen: Seen, facts: Shapes) -> tuple[str, ...]:
    counts = Counter(axis.name for axis in frozenset[NamedAxis]().union(*seen))
    return tuple(sorted(name for name in facts.tied if counts[name] > 1))


class _WatchedShapes:
    def __init__(self, facts: Shapes, seen: Seen) -> None:
        self._facts, self._seen = facts, seen

    def __getitem__(self, value: ir.Value | None) -> Any:
        info = self._facts[value]
        sources = None if value is None else self._facts.caveats(value).sources
        return _WatchedInfo(info, sources, self._seen) if sources else info

    def __getattr__(self, name: str) -> Any:
        if name in ("inputs", "constraints"):
            self._seen.update(map(frozenset, self._facts.tied.values()))
        return getattr(self._facts, name)


class _WatchedInfo:
    """Neither an element type nor the lack of a fact depends on sizes. All else may."""

    __slots__ = ("_info", "_seen", "_sources")

    def __init__(self, info: TensorInfo, sources: frozenset[NamedAxis], seen: Seen) -> None:
        self._info, self._sources, self._seen = info, sources, seen

    def _read(self) -> TensorInfo:
        self._seen.add(self._sources)
        return self._info

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._info, name)
        if found is not None and name != "dtype":
            self._read()
        return found

    def __eq__(self, other: object) -> bool:
        return self._read() == other

    def __hash__(self) -> int:
        return hash(self._read())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._read())

    def __str__(self) -> str:
        return str(self._read())


# Python finds a property several times as fast as it falls back on `__getattr__`.
for _name in filter(str.islower, dir(TensorInfo)):
    if not _name.startswith("_"):
        setattr(_WatchedInfo, _name, property(methodcaller("__getattr__", _name)))
