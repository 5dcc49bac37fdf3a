"""One node on the way of an axis whose size is to change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import onnx_ir as ir

from ..model import operator_name
from ..shapes.inference.findings import NO_CAVEATS, Constraint, Findings
from ..shapes.inference.info import UNKNOWN, Sizes, TensorInfo
from ..shapes.inference.op import Op
from ..shapes.inference.scope import Scope
from ..symbolic.expr import ONE, Expr, symbol
from .mends import Mend
from .view import Operand

MIXES = "mixes the rows"
NO_SHAPE = "has a shape that only a run can tell"

_CHOICES_KEPT = 4


@dataclass(frozen=True)
class Resizing:
    """An axis of the inputs that was `old` long, and whose length is now the symbol `name`."""

    name: str
    old: int
    home: int  # its position in the first input, where a tensor is likeliest to have it too
    measurable: frozenset[str]  # the symbols that new nodes can read off an input's shape
    size: int | None  # what the symbol stands for, if the new length is fixed

    @property
    def count(self) -> Expr:
        return symbol(self.name)

    def is_in(self, size: Expr | None) -> bool:
        return size is not None and self.name in size.symbols

    def meets(self, demand: Constraint) -> bool:
        """Whether a demand holds for any number of rows, if it did for the old one."""
        is_least = demand.kind == "at_least" and demand.left.at_least(demand.right, [self.name])
        return is_least or self.name not in demand.symbols


@dataclass(frozen=True)
class Track(Operand):
    """A tensor at the new size. Its axis of rows may be merged, as in `outer * rows * inner`."""

    outer: Expr = ONE
    choices: tuple[int, ...] = ()  # the last open choices that put the rows on this axis
    squeezed_by: ir.Node | None = None  # took away the axis that the rows had to themselves

    @property
    def is_changed(self) -> bool:
        return self.axis is not None or self.counts_rows

    @property
    def sizes(self) -> Sizes:
        return self.info.sizes or ()

    @property
    def length(self) -> Expr:
        assert self.axis is not None
        return self.sizes[self.axis]


class LostError(Exception):
    """The rows cannot be followed. The reason continues the name of the node."""

    def __init__(self, node: ir.Node, reason: str, choices: tuple[int, ...] = ()) -> None:
        super().__init__(f"{node.name} ({operator_name(node)}) {reason}")
        self.node, self.choices = node, choices


@dataclass
class Step:
    op: Op  # the node with its facts at the old size
    node: ir.Node
    inputs: list[Track | None]  # a mend replaces an input here too
    resizing: Resizing
    scope: Scope  # for inference at the new size
    choose: Callable[[int], tuple[int, tuple[int, ...]]]  # one of so many options, and its number
    is_trial: bool  # of a loop's body, before it is known which carried tensors have rows
    mends: list[Mend] = field(default_factory=list)

    def __getitem__(self, index: int) -> Track:
        return (self.inputs[index] if index < len(self.inputs) else None) or Track(UNKNOWN)

    @property
    def with_rows(self) -> list[Track]:
        return [track for track in self.inputs if track and track.axis is not None]

    @cached_property  # a mend adds none, and a Loop asks once for each tensor that it carries
    def choices(self) -> tuple[int, ...]:
        return latest([choice for track in self.with_rows for choice in track.choices])

    def lost(self, reason: str) -> LostError:
        error = LostError(self.op.node, reason, self.choices)
        for squeeze in (track.squeezed_by for track in self.with_rows if track.squeezed_by):
            return LostError(squeeze, f"drops the axis, so that {error}", self.choices)
        return error

    def infer(self) -> list[TensorInfo]:
        """The outputs, as the node would now give them. Unknown if it needs a certain size."""
        infos = [None if track is None else track.info for track in self.inputs]
        scope = replace(self.scope, findings=Findings(), least={}, symbols_made={})
        found = scope.apply_rule(Op(self.node, scope, infos, NO_CAVEATS))
        if not all(map(self.resizing.meets, scope.findings.constraints)):
            found = []
        return [*found, *[UNKNOWN] * (len(self.node.outputs) - len(found))]

    def rows(self, old: TensorInfo, axis: int, like: Track | None = None) -> Track:
        """A tensor of the old size, with its rows on this axis and merged as those of `like`."""
        if old.sizes is None or (each := old.sizes[axis].exact_div(self.resizing.old)) is None:
            raise self.lost(NO_SHAPE)
        sizes = (*old.sizes[:axis], each * self.resizing.count, *old.sizes[axis + 1 :])
        info = TensorInfo(old.dtype, sizes)
        return replace(like or Track(info), info=info, axis=axis, choices=self.choices)


def latest(choices: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(set(choices))[-_CHOICES_KEPT:])
