"""The sizes of what a loop carries from one iteration to the next.

The body is visited with a free symbol for each size that may change, until no more do. How the
body changes each such symbol then gives its bound, and a last visit records the facts.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import onnx_ir as ir

from ...symbolic.algebra import loosen, maximum
from ...symbolic.expr import ONE, Atom, Expr, Form, symbol
from .findings import Findings
from .info import Contents, TensorInfo, is_manageable
from .op import Op, ShapeError

if TYPE_CHECKING:
    from .scope import Scope

# Which carried value, and which axis. A sequence's length counts as its axis -1.
CarriedAxis = tuple[int, int]
_LENGTH = -1
_MOST_STEPS = 32


def _sizes_by_axis(index: int, info: TensorInfo) -> dict[CarriedAxis, Expr]:
    if info.contents is not None:
        return {(index, _LENGTH): info.contents.length}
    return {(index, axis): size for axis, size in enumerate(info.sizes or ())}


def _with_sizes(index: int, info: TensorInfo, sizes: dict[CarriedAxis, Expr]) -> TensorInfo:
    own = [sizes.get(carried, size) for carried, size in _sizes_by_axis(index, info).items()]
    if info.contents is not None:
        return TensorInfo(contents=info.contents._replace(length=own[0]))
    return info if info.sizes is None else info._replace(sizes=tuple(own))


class Loop:
    """A body that runs `repeats` times, on the inputs `before`, the carried ones, and `after`."""

    def __init__(
        self,
        op: Op,
        body: ir.Graph,
        repeats: Expr,
        starts: Sequence[TensorInfo],
        before: Sequence[TensorInfo] = (),
        after: Sequence[TensorInfo] = (),
        varying: Iterable[str] = (),
    ) -> None:
        if len(body.inputs) != len(before) + len(starts) + len(after):
            raise ShapeError(f"its body takes {len(body.inputs)} inputs")
        if len(body.outputs) < len(starts):
            raise ShapeError(f"its body has only {len(body.outputs)} outputs")
        self._op, self._body, self._repeats = op, body, repeats
        self._before, self._after = list(before), list(after)
        # The symbols that may differ from one iteration to the next. The body adds its own.
        self._varying = set(varying)
        self._kept = list(starts)  # what holds at the start of every iteration
        self._free: dict[CarriedAxis, Expr] = {}
        self._results: list[TensorInfo] = []
        self._settle()

    def varies(self, expr: Expr) -> bool:
        return not expr.symbols.isdisjoint(self._varying)

    def bound(self, expr: Expr) -> Expr | None:
        """An upper bound that holds in every iteration."""

        def is_unwanted(atom: Atom) -> bool:
            return atom.name in self._varying

        return loosen(expr, is_unwanted)

    def keeps_true(self) -> bool:
        """Whether the first carried value, the condition, never turns false."""
        return self._kept[0].numbers == (ONE,)

    def _visit(self, sizes: dict[CarriedAxis, Expr], findings: Findings | None) -> Scope:
        op = self._op
        scope = op.scope.nested(f"{op.node.name}/body", findings)
        known = len(scope.findings.symbols)
        carried = [_with_sizes(index, info, sizes) for index, info in enumerate(self._kept)]
        inputs = [*self._before, *carried, *self._after]
        self._results = scope.infer_graph(self._body, inputs, op.caveats)
        symbols = scope.findings.symbols
        self._varying.update(islice(reversed(symbols), len(symbols) - known))
        # What the body assumes for one iteration's outputs, the next one's inputs rest on.
        op.caveats = op.caveats.merge(scope.output_caveats())
        return scope

    def _settle(self) -> None:
        run = self._op.scope.run
        while self._kept:
            if run.trial_credit < 0:
                self._kept, self._free = [TensorInfo()] * len(self._kept), {}
                return
            before = list(self._kept), len(self._free)
            self._visit(self._free, Findings(is_trial=True))
            for index, result in enumerate(self._results[: len(self._kept)]):
                self._widen(index, result)
            if before == (self._kept, len(self._free)):
                return

    def _widen(self, index: int, result: TensorInfo) -> None:
        """Give up whatever the body does not hand on unchanged."""
        kept = self._kept[index]
        if (
            kept.contents
            and result.contents
            and not (kept.contents.is_optional or result.contents.is_optional)
        ):
            kept = TensorInfo(contents=self._widen_items(kept.contents, result.contents))
        elif kept.contents or kept.sizes is None or kept.rank != result.rank:
            self._kept[index] = TensorInfo(kept.dtype if kept.dtype == result.dtype else None)
            self._free = {
                carried: size for carried, size in self._free.items() if carried[0] != index
            }
            return
        elif kept != result:
            kept = TensorInfo(kept.dtype, kept.sizes)
        self._kept[index] = kept
        for carried, size in _sizes_by_axis(index, kept).items():
            if carried not in self._free and _sizes_by_axis(index, result)[carried] != size:
                self._free[carried] = self._op.fresh(_role(carried))
                self._varying |= self._free[carried].symbols

    def _widen_items(self, kept: Contents, result: Contents) -> Contents:
        item, found = kept.item, result.item
        unknown = Contents(kept.length, TensorInfo(item.dtype))
        if found.sizes is None or any(self.bound(size) is None for size in found.sizes):
            return kept._replace(items=None) if result.length == 0 else unknown
        bounds = tuple(self.bound(size) or size for size in found.sizes)
        ragged = result.ragged | {a for a, size in enumerate(found.sizes) if self.varies(size)}
        if item.sizes is None and kept.length == 0 and kept.items is not None:
            return Contents(kept.length, TensorInfo(item.dtype, bounds), ragged)
        if item.sizes is None or len(item.sizes) != len(bounds):
            return unknown
        if not all(old.at_least(new) for old, new in zip(item.sizes, bounds, strict=True)):
            if kept.items is None:  # it has been widened once already
                return unknown
            item = TensorInfo(item.dtype, tuple(map(maximum, item.sizes, bounds)))
        pairs = zip(kept.item.sizes or (), bounds, strict=True)
        ragged |= kept.ragged | {axis for axis, (old, new) in enumerate(pairs) if old != new}
        return Contents(kept.length, item, ragged)

    def finish(self) -> tuple[list[TensorInfo], list[TensorInfo]]:
        """The carried values after the loop, and the body's other outputs in one iteration."""
        op, repeats = self._op, self._repeats
        during, after = {}, {}
        for carried, free in self._free.items():
            del op.scope.findings.symbols[free.as_symbol() or ""]
            start = _sizes_by_axis(carried[0], self._kept[carried[0]])[carried]
            result = _sizes_by_axis(carried[0], self._results[carried[0]])[carried]
            limit = self._limit(start, free, result, maximum(repeats - 1, 0))
            during[carried] = op.at_most(_role(carried), limit)
            if self.varies(result - free):
                limit = self._limit(start, free, result, repeats)
                after[carried] = op.at_most(f"{_role(carried)}_final", limit)
            else:
                after[carried] = start + repeats * (result - free)
        op.bodies, op.repeats = (self._visit(during, None),), repeats
        finals = [_with_sizes(index, info, after) for index, info in enumerate(self._kept)]
        return finals, self._results[len(self._kept) :]

    def _limit(self, start: Expr, free: Expr, result: Expr, steps: Expr) -> Expr | None:
        """A bound on a size after up to `steps` iterations, each turning `free` into `result`."""
        if free.at_least(result):
            return start
        if (ceiling := self.bound(result)) is not None:
            return maximum(start, ceiling)
        if (growth := self.bound(result - free)) is not None:
            return start + steps * maximum(growth, 0)
        return self._limit_by_stepping(start, free, result, steps)

    def _limit_by_stepping(self, start: Expr, free: Expr, result: Expr, steps: Expr) -> Expr | None:
        """For a size that doubles, say: follow a small fixed number of iterations one by one."""
        name, limit, count = free.as_symbol() or "", start, steps.as_int()
        if count is None or count > _MOST_STEPS:
            return None
        for _ in range(count):
            after = self.bound(result.substitute({name: symbol(name, Form.HIDDEN, limit)}))
            if after is None or not is_manageable(after):
                return None
            limit = maximum(limit, after)
        return limit

    def stack(self, index: int, info: TensorInfo, axis: int) -> TensorInfo:
        """The outputs of all iterations, along a new axis."""
        op = self._op
        # With no iteration, the other axes are whatever a runtime can guess. Bounds can ignore
        # that, since the tensor is empty. Passes cannot.
        if info.sizes is None or not (op.may_assume() or op.is_filled([self._repeats])):
            return TensorInfo(info.dtype)
        sizes = [
            op.at_most(f"scan{index}_axis{position}", self.bound(size))
            if self.varies(size)
            else size
            for position, size in enumerate(info.sizes)
        ]
        sizes.insert(op.axis(axis, len(sizes) + 1), self._repeats)
        return TensorInfo(info.dtype, tuple(sizes))


def _role(carried: CarriedAxis) -> str:
    index, axis = carried
    return f"carried{index}_length" if axis == _LENGTH else f"carried{index}_axis{axis}"
