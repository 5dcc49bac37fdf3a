"""Nodes whose operands may have the old size baked in: Expand, Resize and Slice."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ..shapes.inference.info import TensorInfo, as_ints
from ..symbolic.expr import ONE, Expr, Form, const
from .mends import Element, Kept, SetAttribute, SetConstant, SetSizes
from .step import NO_SHAPE, Step, Track

_INT32_MAX = 2**31 - 1  # as the end of a Slice, in either of its types: "to the end"


def element_for(step: Step, index: int, position: int, size: Expr) -> Element | None:
    """A way to have this size in an operand: from the inputs' shapes, or as it is there already."""
    if all(
        atom.form is Form.INPUT and atom.name in step.resizing.measurable for atom in size.atoms()
    ):
        return size
    is_there = (step[index].info.elements or ())[position : position + 1] == (size,)
    return Kept(position) if is_there else None


def _set_sizes(step: Step, index: int, sizes: Sequence[Expr]) -> None:
    elements = [element_for(step, index, position, size) for position, size in enumerate(sizes)]
    if None in elements:
        raise step.lost(NO_SHAPE)
    step.mends.append(SetSizes(step.node, index, tuple(e for e in elements if e is not None)))
    info = TensorInfo(ir.DataType.INT64, (const(len(sizes)),), tuple(sizes))
    step.inputs[index] = Track(info, counts_rows=any(map(step.resizing.is_in, sizes)))


def _old_elements(step: Step, index: int) -> list[Expr]:
    elements = step.op[index].elements
    if elements is None or None in elements or step[index].axis is not None:
        raise step.lost(NO_SHAPE)
    return [element for element in elements if element is not None]


def mend_expand(step: Step) -> None:
    """A 1 in the target keeps the rows as they are."""
    data, old = step[0], step.op.outputs[0]
    if data.axis is None or old.sizes is None:
        return
    from_end = data.axis - len(data.sizes)
    if step.infer()[0].sizes == step.rows(old, len(old.sizes) + from_end).sizes:
        return
    if old.sizes[from_end] != step.op.sizes(0)[from_end]:
        raise step.lost("repeats the rows")
    target = _old_elements(step, 1)
    if len(target) >= -from_end:
        target[from_end] = ONE
    _set_sizes(step, 1, target)


def mend_resize(step: Step) -> None:
    data = step[0]
    if data.axis != 0 or not step.op.has(3) or step.op[3].static_shape == (0,):
        return
    axes = step.op.axes(step.op.attr("axes") or range(len(data.sizes)), len(data.sizes))
    old = _old_elements(step, 3)
    if data.axis in axes and old[axes.index(data.axis)] == step.op.sizes(0)[data.axis]:
        old[axes.index(data.axis)] = data.length
        if step[3].info.elements != tuple(old):
            _set_sizes(step, 3, old)


def mend_slice(step: Step) -> None:
    """One that took all the rows by their number must take them all again."""
    data, old, op = step[0], step.op.outputs[0], step.op
    if data.axis is None or old.sizes is None or old.sizes[data.axis] != op.sizes(0)[data.axis]:
        return
    natural = step.infer()[0].sizes
    if natural and natural[data.axis] == data.length and not step[2].counts_rows:
        return
    starts, ends = (
        as_ints(op[index].elements or [None]) if op.has(index) else op.attr(name)
        for index, name in ((1, "starts"), (2, "ends"))
    )
    axes = op.axes(op.ints(3, "axes") or range(len(starts or ())), len(data.sizes))
    if starts is None or ends is None or data.axis not in axes or starts[axes.index(data.axis)]:
        return
    ends = [_INT32_MAX if axis == data.axis else end for axis, end in zip(axes, ends, strict=True)]
    if op.has(2):
        _set_constant(step, 2, ends)
    else:
        step.mends.append(SetAttribute(step.node, "ends", ends))
        step.node = ir.node("Slice", [None], {"starts": starts, "ends": ends, "axes": axes})


def keep_old_sizes(step: Step) -> None:
    """Give the node the numbers that it had, where they would now follow the number of rows."""
    for index, track in enumerate(step.inputs):
        if track is not None and track.counts_rows:
            old = step.op[index]
            if (numbers := as_ints(old.elements or [None])) is not None:
                _set_constant(step, index, numbers)
            elif old.has_all_numbers and (old.dtype, old.rank) == (ir.DataType.INT64, 1):
                _set_sizes(step, index, _old_elements(step, index))
            else:
                raise step.lost("computes with the number of rows")


def _set_constant(step: Step, index: int, numbers: Sequence[int]) -> None:
    old = step.op[index]
    assert old.dtype is not None
    values = np.array(numbers, old.dtype.numpy()).reshape(old.static_shape or ())
    step.mends.append(SetConstant(step.node, index, values))
    step.inputs[index] = Track(TensorInfo(old.dtype, old.sizes, tuple(map(const, numbers))))
