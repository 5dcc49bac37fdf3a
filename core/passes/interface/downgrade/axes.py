"""Adapters for the operators whose axes or indices changed their form or their range."""

import numpy as np
import onnx_ir as ir

from ....shapes.inference.info import span_of
from .lowering import Down, adapter

_REDUCE_AT_18 = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSumSquare"
)


def from_the_front(down: Down, axes: list[int], added: int = 0) -> list[int]:
    """Before opset 11 no axis is negative. `added` is what the result has over the input."""
    return [axis + down.rank() + added if axis < 0 else axis for axis in axes]


@adapter(11, "ArgMax ArgMin Compress Concat Flatten Hardmax LogSoftmax Softmax Split")
def _positive_axis(down: Down) -> None:
    if (axis := down.get("axis", 0)) < 0:
        down.set("axis", axis + down.rank())


@adapter(11, f"{_REDUCE_AT_18} ReduceSum Squeeze Unsqueeze")
def _positive_axes(down: Down) -> None:
    if axes := list(down.get("axes", ())):
        added = len(axes) if down.node.op_type == "Unsqueeze" else 0
        down.set("axes", from_the_front(down, axes, added))


@adapter(13, "Squeeze Unsqueeze")
def _axes_to_attribute(down: Down) -> ir.Value | None:
    if down.input(1) is None:
        return None
    if not (axes := down.fixed(1, "axes").ravel().tolist()):
        if down.node.op_type == "Squeeze":
            down.refuse("runtimes differ on what its empty 'axes' means")
        return down.input(0)
    down.set("axes", axes)
    down.drop_inputs(1)
    return None


@adapter(13, "ReduceSum")
@adapter(18, _REDUCE_AT_18)
def _reduced_axes_to_attribute(down: Down) -> ir.Value | None:
    is_empty = down.input(1) is None or down.size(0, 1) == 0
    axes = [] if is_empty else down.fixed(1, "axes").ravel().tolist()
    if down.take("noop_with_empty_axes") and not axes:
        # Nothing is reduced, but ReduceL1 still takes absolute values, and so on.
        first = down.constant([0])
        alone = down.op("Unsqueeze", down.input(0), first)
        return down.op(down.node.op_type, alone, first, keepdims=0)
    down.set("axes", axes or None)
    down.drop_inputs(1)
    return None


@adapter(13, "Softmax LogSoftmax Hardmax")
def _along_the_last_axis(down: Down) -> ir.Value | None:
    """These took every axis from `axis` on as one."""
    axis = down.get("axis", -1)
    if axis == -1 or axis == down.rank() - 1:
        down.set("axis", axis)
        return None
    swap = list(range(down.rank()))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    rows = down.op(down.node.op_type, down.op("Transpose", down.input(0), perm=swap), axis=-1)
    return down.op("Transpose", rows, perm=swap)


@adapter(11, "TopK")
def _largest_and_sorted(down: Down) -> None:
    down.take("sorted")  # any order will do for an unsorted one
    down.set("axis", None if down.get("axis") == -1 else down.get("axis"))
    _positive_axis(down)


@adapter(10, "TopK")
def _k_to_attribute(down: Down) -> None:
    down.set("k", down.fixed(1, "K").item())
    down.drop_inputs(1)


@adapter(11, "Scan")
def _scan_forwards_axes(down: Down) -> None:
    if min((*down.get("scan_input_axes", ()), *down.get("scan_output_axes", ()), 0)) < 0:
        down.refuse("before opset 11 it cannot scan along a negative axis")


@adapter(20, "DFT")
def _signal_axis_to_attribute(down: Down) -> None:
    if down.get("inverse") and down.get("onesided"):
        down.refuse("before opset 20 an inverse transform cannot be one-sided")
    axis = -2 if down.input(2) is None else down.fixed(2, "axis").item()
    down.set("axis", *from_the_front(down, [axis]))
    down.drop_inputs(2)


def _is_never_negative(down: Down, index: int) -> bool:
    if (known := down.known(index)) is not None:
        return bool((known >= 0).all())
    low = span_of(down.sketch[down.input(index)]).low
    if low is None or not low.at_least(0, frozenset()):
        return False
    down.sketch.rely_on(down.input(index))
    return True


@adapter(11, "Gather Scatter ScatterElements")
def _positive_indices(down: Down) -> None:
    _positive_axis(down)
    if down.node.op_type == "ScatterElements":
        down.become("Scatter")
    if _is_never_negative(down, 1):
        return
    indices, length = down.cast(down.input(1), ir.DataType.INT64), down.length(down.get("axis", 0))
    # In floats, since Less takes no integers before opset 9.
    is_negative = down.op(
        "Less", down.cast(indices, ir.DataType.FLOAT), down.constant(0, np.float32)
    )
    shift = down.op("Mul", down.cast(is_negative, ir.DataType.INT64), down.op("Squeeze", length))
    down.set_input(1, down.op("Add", indices, shift))


@adapter(11, "OneHot")
def _one_hot_from_the_front(down: Down) -> None:
    if not _is_never_negative(down, 0):
        down.refuse("its indices may be negative, which means no class before opset 11")
    if (axis := down.get("axis", -1)) < -1:
        down.set("axis", axis + down.rank() + 1)
