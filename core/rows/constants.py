"""Tensors that do not come from the rows, and yet have one part for each: a class token, say."""

import numpy as np
import onnx_ir as ir

from ..model import constant_array
from ..ops import Trait, is_kind
from ..runtime.values import Array
from ..shapes.inference.info import Sizes, TensorInfo, as_ints
from ..shapes.inference.scope import Scope
from ..symbolic.expr import ONE
from .mends import CutOperand, RepeatOperand, SetSizes
from .step import Step, Track

_MOST_NODES = 64  # looked at to prove one tensor's rows equal


def give_rows(step: Step, index: int, axis: int, like: Track, or_one: bool = False) -> None:
    """Mend an operand of the old size so that it has the rows of `like` on this axis.

    With `or_one` the node broadcasts, so one row for all is enough where it is one element long.
    """
    node, old, resizing = step.node, step[index].info, step.resizing
    value, sizes = node.inputs[index], old.sizes or ()
    assert value is not None
    rows = step.rows(old, axis, like)
    each = sizes[axis] // resizing.old
    is_alike = resizing.old == 1 or step.is_trial or _repeats(step, value, axis, each.as_int())
    if like.outer != 1 or not is_alike:
        raise step.lost(f"reads '{value.name}', which is not known to be the same for every row")
    step.inputs[index] = rows
    if or_one and each == 1:
        step.inputs[index] = Track(TensorInfo(old.dtype, (*sizes[:axis], ONE, *sizes[axis + 1 :])))
    if _mend_maker(step, value, axis, step[index].sizes):
        return
    if resizing.old > 1:
        step.mends.append(CutOperand(node, index, axis, range(each.offset)))
    if step[index] is rows:
        step.mends.append(RepeatOperand(node, index, axis, len(sizes), resizing.count))


def _mend_maker(step: Step, value: ir.Value, axis: int, sizes: Sizes) -> bool:
    """Where a node makes the operand for this reader alone, its constant is what is baked in."""
    maker, info = value.producer(), step.op.scope.info
    if not is_kind(maker, "ConstantOfShape", "Expand", "Tile") or value.is_graph_output():
        return False
    index = len(maker.inputs) - 1
    first, last = maker.inputs[0], maker.inputs[index]
    assert first is not None
    assert last is not None
    listed = as_ints(info(last).elements or [None])
    if len(value.uses()) > 1 or listed is None or len(listed) != len(sizes):
        return False
    if (source := info(first).sizes if index else ()) is None:
        return False
    own = axis - len(sizes) + len(source)
    if (own >= 0 and source[own] != 1) or sizes[axis].symbols - {step.resizing.name}:
        return False
    elements = tuple(sizes[axis] if at == axis else ONE * n for at, n in enumerate(listed))
    step.mends.append(SetSizes(maker, index, elements))
    return True


def _repeats(step: Step, value: ir.Value, axis: int, period: int | None) -> bool:
    """Whether the tensor is proven to repeat along the axis, every so many elements."""
    pending = [(value, axis)]
    for _ in range(_MOST_NODES):
        if not pending or not period:
            break
        value, axis = pending.pop()
        if (array := known_array(value, step.op.scope)) is not None:
            rolled = np.roll(array, period, axis)
            if not np.array_equal(array, rolled, equal_nan=array.dtype.kind == "f"):
                return False
        elif (sources := _sources(value, axis, period, step.op.scope)) is not None:
            pending += sources
        else:
            return False
    return not pending


def _sources(
    value: ir.Value, axis: int, period: int, scope: Scope
) -> list[tuple[ir.Value, int]] | None:
    """The tensors, each with an axis, whose repeating makes this one repeat."""
    node, sizes = value.producer(), scope.info(value).sizes
    if node is None or sizes is None or is_kind(node, Trait.RANDOM):
        return None
    if is_kind(node, "ConstantOfShape"):
        return []
    moves = is_kind(node, "Expand", "Tile", "Gather", "Transpose", Trait.RESHAPES)
    inputs = [v for v in node.inputs[: 1 if moves else None] if v is not None]
    shapes = [scope.info(v).sizes for v in inputs]
    if not inputs or (first := shapes[0]) is None or None in shapes:
        return None
    if is_kind(node, Trait.ELEMENTWISE, "Expand"):
        axes = [axis - len(sizes) + len(shape or ()) for shape in shapes]
        both = zip(inputs, axes, shapes, strict=True)
        return [(v, own) for v, own, shape in both if shape and own >= 0 and shape[own] != 1]
    if is_kind(node, "Transpose"):
        order = scope.resolve(node.attributes.get("perm"))
        return [(inputs[0], order.value[axis] if order else len(sizes) - 1 - axis)]
    if is_kind(node, "Tile"):
        length = first[axis].as_int()
        return [] if length and period % length == 0 else None
    if is_kind(node, "Gather"):
        indices, picked = node.inputs[1], scope.resolve(node.attributes.get("axis"))
        is_of_indices = not (picked and picked.value) and axis <= len(sizes) - len(first)
        return [(indices, axis)] if indices and is_of_indices else None
    if is_kind(node, Trait.RESHAPES) and first[: axis + 1] == sizes[: axis + 1]:
        return [(inputs[0], axis)]
    return None


def known_array(value: ir.Value | None, scope: Scope) -> Array | None:
    """The values of a constant, or of a small tensor whose elements inference has followed."""
    if value is None:
        return None
    if (array := constant_array(value)) is not None:
        return array
    info = scope.info(value)
    numbers, shape = as_ints(info.elements or [None]), info.static_shape
    if numbers is None or shape is None or info.dtype is None:
        return None
    return np.array(numbers, info.dtype.numpy()).reshape(shape)
