"""Lookups in which each row reads its own part: `mask[arange(batch)[:, None], positions]`.

An exporter spells out the number of each row in the indices, and a simplifier folds them. They
become a GatherND with `batch_dims`, whose indices count within a row. ScatterND has no such form,
so its indices get the numbers of the new rows.
"""

import numpy as np
import onnx_ir as ir

from ..symbolic.expr import ONE
from .constants import give_rows, known_array
from .mends import Become, CutOperand, NumberRows, RepeatOperand, ReshapeOperand, SetConstant
from .reshapes import plain_target
from .step import MIXES, Step, Track

_FIRST_OPSET = 12  # with `batch_dims`


def is_lookup_by_row(step: Step) -> bool:
    """Whether a Gather or GatherND picks from the axis of rows."""
    picked = step.op.attr("axis", 0) if step.node.op_type == "Gather" else 0
    data = step[0]
    return data.axis == 0 == picked % len(data.sizes) and not step.op.attr("batch_dims", 0)


def follow_lookup(step: Step) -> list[Track]:
    node, data, indices, resizing = step.node, step[0], step[1], step.resizing
    shape, is_flat = step.op[1].sizes or (), node.op_type == "Gather"
    depth = 1 if is_flat or len(shape) < 2 else shape[-1].offset
    # The indices must have a place in a row to name, and their own axis for the rows.
    has_place = data.length != resizing.count if is_flat else data.length == resizing.count
    has_rows = shape[:1] == (ONE * resizing.old,) and indices.axis in (0, None)
    if not (has_place and has_rows and data.outer == 1 and (is_flat or depth > 1)):
        raise step.lost("picks among the rows")
    if (
        indices.counts_rows
        or step.op.opset < _FIRST_OPSET
        or indices.info.dtype != ir.DataType.INT64
    ):
        raise step.lost("picks among the rows")
    if resizing.old > 1:
        step.mends.append(SetConstant(node, 1, _first_row(step, is_flat)))
    if is_flat:
        split = (resizing.count, data.length // resizing.count, *data.sizes[1:])
        step.mends.append(ReshapeOperand(node, 0, plain_target(step, split)))
        copies = (ONE * 0,) * len(shape)
        step.mends.append(ReshapeOperand(node, 1, (*copies, ONE)))
    else:
        step.mends.append(CutOperand(node, 1, len(shape) - 1, range(1, depth)))
    if indices.axis is None:
        step.mends.append(RepeatOperand(node, 1, 0, len(shape) + is_flat, resizing.count))
    step.mends.append(Become(node, "GatherND", {"batch_dims": 1}))
    return [step.rows(step.op.outputs[0], 0)]


def follow_scatter(step: Step) -> list[Track]:
    """The indices of a ScatterND get the number of each row as their first coordinate."""
    shape, resizing = step.op[1].sizes or (), step.resizing
    like = step.with_rows[0]
    is_by_row = all(track.axis == 0 and track.length == resizing.count for track in step.with_rows)
    has_rows = len(shape) > 1 and shape[0] == step.op.sizes(0)[0] == resizing.old
    if not (is_by_row and has_rows) or any(step[index].counts_rows for index in range(3)):
        raise step.lost("writes among the rows")
    if resizing.old > 1:
        step.mends.append(SetConstant(step.node, 1, _first_row(step, is_flat=False)))
    step.mends.append(NumberRows(step.node, 1, len(shape), shape[-1].offset, resizing.count))
    for index in (index for index in (0, 2) if step[index].axis is None):
        give_rows(step, index, 0, like)
    return [step.rows(step.op.outputs[0], 0)]


def _first_row(step: Step, is_flat: bool) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
    """The indices of the first row, if each other row has the same ones within itself."""
    indices, old = known_array(step.node.inputs[1], step.op.scope), step.resizing.old
    length = step.op.sizes(0)[0].as_int()
    if indices is None or length is None:
        raise step.lost("picks among the rows, with indices that `default` may be able to fold")
    within = indices.copy()
    first = within if is_flat else within[..., 0]
    first %= length
    first -= (np.arange(old) * (length // old)).reshape(-1, *[1] * (first.ndim - 1))
    if (within != within[:1]).any() or not (0 <= first.min() <= first.max() < length // old):
        raise step.lost(MIXES)
    return within[:1]
