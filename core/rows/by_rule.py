"""Following rows through a node by its shape rule and its row rule."""

from dataclasses import dataclass, field, replace
from typing import TypeVar

import onnx_ir as ir

from ..ops import is_random
from ..rewrite.edit import is_used
from ..shapes.inference.info import TensorInfo
from ..symbolic.expr import Expr
from .constants import give_rows
from .reshapes import align_merged_rows
from .rules import Rule, rule_for
from .step import MIXES, NO_SHAPE, Step, Track
from .view import Rows

View = TypeVar("View", bound=Rows)


@dataclass(frozen=True)
class _Wishing(Rows):
    """Takes a tensor of the old size for one with rows, and notes that it must become one."""

    old_length: Expr | None = None
    wishes: dict[int, tuple[int, bool]] = field(default_factory=dict)

    def carries(self, index: int, axis: int, or_one: bool = False) -> bool:
        if super().carries(index, axis, or_one):
            return True
        shape = self.shape(index) or ()
        self.wishes[index] = axis, or_one
        return self.is_same(index) and axis < len(shape) and shape[axis] == self.old_length


def follow_by_rule(step: Step) -> list[Track]:
    if is_random(step.node):
        raise step.lost("draws random numbers, which would not be those of a row alone")
    if (rule := rule_for(step.node)) is None:
        raise step.lost("is not known to keep rows apart")
    if any(track.sizes != track.info.sizes for track in filter(None, step.inputs)):
        raise step.lost("reads a tensor that " + NO_SHAPE)
    if step.with_rows:
        align_merged_rows(step)
    if len({(track.outer, track.length) for track in step.with_rows}) > 1:
        raise step.lost(MIXES)
    tracks = _proven(step, rule) or (_granted(step, rule) and _proven(step, rule))
    if tracks:
        return tracks
    if any(track and track.counts_rows for track in step.inputs):
        raise step.lost("computes with the number of rows")
    raise step.lost(NO_SHAPE if step.op.outputs[0].sizes is None else MIXES)


def _proven(step: Step, rule: Rule) -> list[Track] | None:
    """The outputs, if each has one axis of rows and the rule holds."""
    like = next(iter(step.with_rows), None)
    tracks: list[Track] = []
    for value, old, new in zip(step.node.outputs, step.op.outputs, step.infer(), strict=False):
        if tracks and not is_used(value):
            tracks.append(Track(old))
            continue
        if like and _is_last_list(step, value, new, like):
            return [Track(old)] if rule(_view(Rows, step, like)) else None
        axes = [axis for axis, size in enumerate(new.sizes or ()) if step.resizing.is_in(size)]
        if len(axes) != 1 or old.rank != new.rank or not _scales(step, old, new, axes[0]):
            return None
        tracks.append(step.rows(old, axes[0], like))
        if like is not None and tracks[-1].length != like.length:
            return None
    view = _view(Rows, step, tracks[0])
    return tracks if rule(view) else None


def _is_last_list(step: Step, value: ir.Value, new: TensorInfo, like: Track) -> bool:
    """Whether it is a sequence with an item for each row, which only the model's caller reads."""
    scope = step.op.scope
    is_last = not (value.uses() or scope.calls or scope.branch) and len(step.node.outputs) == 1
    is_by_row = new.contents is not None and new.contents.length == step.resizing.count
    return is_last and is_by_row and like.outer == 1


def _scales(step: Step, old: TensorInfo, new: TensorInfo, axis: int) -> bool:
    was, now = (old.sizes or ())[axis], (new.sizes or ())[axis]
    return was * step.resizing.count == now * step.resizing.old


def _granted(step: Step, rule: Rule) -> bool:
    """Give rows to the operands of the old size that the rule needs them in, if that will do."""
    if not step.with_rows:
        return False
    old, like = step.op.outputs[0], step.with_rows[0]
    for axis, size in enumerate(old.sizes or ()):
        if size.exact_div(step.resizing.old) is None:
            continue
        result = step.rows(old, axis, like)
        if result.length != like.length:
            continue
        view = replace(_view(_Wishing, step, result), old_length=size)
        if rule(view) and view.wishes:
            for index, (own, or_one) in view.wishes.items():
                give_rows(step, index, own, result, or_one)
            return True
    return False


def _view(kind: type[View], step: Step, result: Track) -> View:
    op = step.op
    given = {name: op.scope.resolve(each) for name, each in op.node.attributes.items()}
    attributes = {name: each for name, each in given.items() if each is not None}
    return kind(op.node, op.opset, attributes, step.inputs, (result.sizes, result.axis or 0))
