"""Checking the shapes that a file declares for its nodes' outputs. They are often stale."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import onnx_ir as ir

from ...model import all_graphs, all_nodes, dtype_name
from ...model.axes import is_placeholder
from ...symbolic.expr import Expr, const, symbol
from .findings import Problem
from .info import Sizes, TensorInfo

if TYPE_CHECKING:
    from .whole_model import Shapes

_DeclaredDim = int | ir.SymbolicDim


@dataclass
class _Verdict:
    value: ir.Value
    info: TensorInfo
    wrong_type: bool
    wrong_rank: bool
    wrong_axes: set[int]
    unproven_axes: set[int]


def stale_declarations(model: ir.Model, shapes: Shapes) -> list[Problem]:
    problems = []
    for verdict in _verdicts(model, shapes):
        if verdict.wrong_type or verdict.wrong_rank or verdict.wrong_axes:
            value, node = verdict.value, verdict.value.producer()
            dims = "..." if value.shape is None else ", ".join(map(str, value.shape))
            declared = f"{dtype_name(value.dtype) if value.dtype else '?'}[{dims}]"
            message = f"'{value.name}' is declared {declared}, but is {verdict.info}."
            both = (declared, str(verdict.info))
            problems.append(Problem("stale", node.name if node else None, message, both))
    return problems


def correct_declarations(model: ir.Model, shapes: Shapes) -> None:
    """Mend, in place, each declaration that is wrong. Use it on a copy that is to be exported.

    A runtime trusts `value_info`, so a size there that cannot be confirmed is dropped too. A
    graph's output keeps all that is not shown to be wrong, as does an unknown operator's.
    """
    # A loop that never runs takes its outputs' shapes from its body's, so those count too.
    interface = {v for graph in all_graphs(model) for v in (*graph.inputs, *graph.outputs)}
    for verdict in list(_verdicts(model, shapes)):
        value, info = verdict.value, verdict.info
        if verdict.wrong_type and info.dtype is not None:
            value.type = ir.TensorType(info.dtype)
        is_needed = value in interface or shapes.caveats(value).lost_at in shapes.without_rule
        if info.sizes is None and not is_needed:
            value.shape = None
        doubted = verdict.wrong_axes | (set() if is_needed else verdict.unproven_axes)
        if value.shape is None or info.sizes is None or not (doubted or verdict.wrong_rank):
            continue
        value.shape = ir.Shape(
            _declarable(size, shapes)
            if verdict.wrong_rank or axis in doubted
            else value.shape[axis]
            for axis, size in enumerate(info.sizes)
        )


def _declarable(size: Expr, shapes: Shapes) -> int | str | None:
    record = shapes.symbols.get(size.as_symbol() or "")
    return record.name if record and record.is_input and record.named else size.as_int()


def _verdicts(model: ir.Model, shapes: Shapes) -> Iterator[_Verdict]:
    judge = _Judge(shapes)
    # The outputs go first, so that a name which they share with `value_info` stays theirs.
    results = (value for node in all_nodes(model) for value in node.outputs)
    formals = (v for graph in all_graphs(model) if graph is not model.graph for v in graph.inputs)
    given = {*model.graph.inputs, *model.graph.initializers.values()}
    for value in dict.fromkeys([*model.graph.outputs, *results, *formals]):
        # `isinstance` is slow here, since onnx-ir's types derive from a Protocol.
        if type(value.type) is not ir.TensorType or value in given:
            continue
        if shapes.caveats(value).assumed:
            continue
        info = shapes[value]
        wrong_type = bool(value.dtype and info.dtype and value.dtype != info.dtype)
        verdict = _Verdict(value, info, wrong_type, False, set(), set())
        if value.shape is not None and info.sizes is not None:
            verdict.wrong_rank = len(value.shape) != len(info.sizes)
            if not verdict.wrong_rank:
                verdict.wrong_axes, verdict.unproven_axes = judge.doubts(value.shape, info.sizes)
        yield verdict


class _Judge:
    """Compares a declared size with a derived one, on input sizes that the model accepts."""

    def __init__(self, shapes: Shapes) -> None:
        self._shapes, self._inputs = shapes, set(shapes.input_symbols)
        self._meanings = {name: symbol(name) for name in shapes.input_symbols} | {**shapes.solved}
        self._samples: list[dict[str, int]] | None = None
        self._doubts: dict[Hashable, tuple[set[int], set[int]]] = {}

    def doubts(self, declared: ir.Shape, sizes: Sizes) -> tuple[set[int], set[int]]:
        """The axes that are declared wrongly, and those that cannot be confirmed."""
        if (found := self._doubts.get(key := (declared.dims, sizes))) is None:
            wrong, unproven = found = self._doubts[key] = set(), set()
            for axis, size in enumerate(sizes):
                if (claim := self.meaning(declared[axis], size)) != size:
                    (wrong if self.differ(claim, size) else unproven).add(axis)
        return found

    def meaning(self, dim: _DeclaredDim, size: Expr) -> Expr:
        """What a declaration claims. A name that no input has means the size it first stood for."""
        if isinstance(dim, int):
            return const(dim) if dim >= 0 else size
        if not dim.value or is_placeholder(dim.value) or dim.value in self._shapes.aliases:
            return size
        return self._meanings.setdefault(dim.value, size)

    def differ(self, claim: Expr, size: Expr) -> bool:
        if claim.at_least(size + 1) or size.at_least(claim + 1):
            return True
        if not (claim.symbols | size.symbols) <= self._inputs:
            return False
        try:
            return any(claim.evaluate(s) != size.evaluate(s) for s in self._valid_samples())
        except ZeroDivisionError:
            return False

    def _valid_samples(self) -> list[dict[str, int]]:
        if self._samples is None:
            names, constraints = self._shapes.input_symbols, self._shapes.constraints
            candidates = [
                {name: unit * (first + step * i) for i, name in enumerate(names)}
                for unit in (1, 32, 256)
                for first, step in ((2, 1), (3, 0), (1, 0))
            ]
            self._samples = [s for s in candidates if all(c.holds(s) for c in constraints)]
        return self._samples
