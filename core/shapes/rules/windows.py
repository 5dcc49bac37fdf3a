"""Convolution and pooling."""

from collections.abc import Sequence

import onnx_ir as ir

from ...symbolic.algebra import ceil_div, maximum, maximum_parts, minimum
from ...symbolic.expr import ZERO, Expr, const, product
from ..inference.info import Sizes, TensorInfo
from ..inference.op import Op, ShapeError
from ..inference.registry import shape_rule
from .generators import operand_sizes

_T = ir.DataType


def _geometry(op: Op, kernel: Sequence[Expr]) -> list[tuple[Expr, int, int, int]]:
    """For each spatial axis: the extent of the window, the stride, and the two pads."""
    rank = len(kernel)
    strides, dilations = op.attr("strides") or [1] * rank, op.attr("dilations") or [1] * rank
    is_explicit = op.attr("auto_pad", "NOTSET") in ("NOTSET", "")
    pads = (is_explicit and op.attr("pads")) or [0] * 2 * rank
    if (len(strides), len(dilations), len(pads)) != (rank, rank, 2 * rank) or min(strides) < 1:
        raise ShapeError(f"its strides, dilations or pads do not suit {rank} spatial axes")
    return [
        ((size - 1) * dilations[axis] + 1, strides[axis], pads[axis], pads[rank + axis])
        for axis, size in enumerate(kernel)
    ]


def _is_same_padded(op: Op) -> bool:
    return op.attr("auto_pad") in ("SAME_UPPER", "SAME_LOWER")


def _window_counts(op: Op, spatial: Sizes, kernel: Sequence[Expr], is_pool: bool) -> list[Expr]:
    counts: list[Expr] = []
    for size, (extent, stride, before, after) in zip(spatial, _geometry(op, kernel), strict=True):
        # No runtime slides a window over less, and knowing so keeps formulas from nesting.
        least = size - 1 if is_pool or _is_same_padded(op) else size + before + after - extent
        if least.symbols and op.may_assume():
            op.learn(least)
            size = op.simplest(size)
        room = size + before + after - extent
        too_small = f"a window of {extent} does not fit in {size + before + after}"
        if _is_same_padded(op):
            count = ceil_div(size, stride)
            # onnxruntime pads a pool as if it were not dilated, and so may give fewer.
            if is_pool and extent != kernel[len(counts)]:
                count = op.at_most(len(counts) + 2, count)
        elif is_pool:
            count = _pool_count(op, size, before, room, stride)
            op.need(count, 0, too_small)
            for slack in (room, size - 1):
                if not slack.is_nonnegative():
                    op.demand("at_least", slack, ZERO, advised=True)
        else:
            count = room // stride + 1
            op.need(room, 0, too_small)
            # Runtimes differ on an empty image, but all refuse one that is merely too small.
            if not count.at_least(1, count.symbols):
                op.learn(count - 1)
        counts.append(count)
    return counts


def _pool_count(op: Op, size: Expr, before: int, room: Expr, stride: int) -> Expr:
    """`room` is how far the window can slide. The axis is not empty, or onnxruntime refuses it."""
    if op.attr("ceil_mode", 0):
        # A window that would start in the padding after the input is dropped.
        count = ceil_div(room, stride) + 1
        return minimum(count, maximum(ceil_div(size + before, stride), count - 1))
    count, least_room = room // stride + 1, (room - size + 1).offset
    if stride == 1 or least_room >= 0 or op.knows(room):
        return count
    # onnxruntime rounds towards zero, so an input a little smaller than the window fills one.
    if least_room > -stride:
        return maximum(count, 1)
    return maximum(count, *(minimum(part + stride, 1) for part in maximum_parts(room)), 0)


def _data_and_weight(op: Op, weight_index: int) -> tuple[Sizes, Sizes]:
    kernel = op.attr("kernel_shape")
    rank = op[weight_index].rank or op[0].rank or (len(kernel) + 2 if kernel else None)
    data, weight = op.sizes(0, rank), op.sizes(weight_index, rank)
    if len(data) < 3:
        raise ShapeError("it needs a batch, channels and a spatial axis")
    return data, (*weight[:2], *map(const, kernel)) if kernel else weight


def _convolved(op: Op, weight_index: int = 1) -> Sizes:
    data, weight = _data_and_weight(op, weight_index)
    op.equal(data[1], weight[1] * op.attr("group", 1), "channel counts")
    return data[0], weight[0], *_window_counts(op, data[2:], weight[2:], is_pool=False)


@shape_rule("Conv DeformConv")
def conv(op: Op) -> TensorInfo:
    return op.tensor(_convolved(op), op[0].dtype or op[1].dtype)


@shape_rule("ConvInteger")
def conv_integer(op: Op) -> TensorInfo:
    return op.tensor(_convolved(op), _T.INT32)


@shape_rule("QLinearConv")
def qlinear_conv(op: Op) -> TensorInfo:
    return TensorInfo(op[7].dtype, _convolved(op, weight_index=3))


@shape_rule("ConvTranspose")
def conv_transpose(op: Op) -> TensorInfo:
    data, weight = _data_and_weight(op, 1)
    op.equal(data[1], weight[0], "channel counts")
    leading = [data[0], weight[1] * op.attr("group", 1)]
    if given := op.attr("output_shape"):
        return op.tensor([*leading, *given[2 - len(data) :]])
    extras = op.attr("output_padding") or [0] * (len(data) - 2)
    spatial = []
    for axis, (extent, stride, before, after) in enumerate(_geometry(op, weight[2:])):
        size = data[axis + 2]
        full = (size - 1) * stride + extent + extras[axis] - before - after
        if _is_same_padded(op):
            # Runtimes differ when this would take a negative pad.
            fits = full.at_least(size * stride)
            full = size * stride if fits else op.at_most(axis, maximum(full, size * stride))
        op.need(full, 0, f"the pads leave axis {axis + 2} with size {full}")
        spatial.append(full)
    return op.tensor([*leading, *spatial])


@shape_rule("AveragePool LpPool MaxPool")
def pool(op: Op) -> list[TensorInfo]:
    kernel = list(map(const, op.required("kernel_shape")))
    data = op.sizes(0, len(kernel) + 2)
    sizes = [*data[:2], *_window_counts(op, data[2:], kernel, is_pool=True)]
    return [op.tensor(sizes), op.tensor(sizes, _T.INT64)]


@shape_rule("MaxUnpool")
def max_unpool(op: Op) -> TensorInfo:
    if op.has(2):
        return op.tensor(operand_sizes(op, 2))
    kernel = list(map(const, op.required("kernel_shape")))
    data = op.sizes(0, len(kernel) + 2)
    spatial = [
        (size - 1) * stride + extent - before - after
        for size, (extent, stride, before, after) in zip(
            data[2:], _geometry(op, kernel), strict=True
        )
    ]
    return op.tensor([*data[:2], *spatial])


@shape_rule("Col2Im")
def col2im(op: Op) -> TensorInfo:
    batch, rows, _ = op.sizes(0, 3)
    image, block = op.elements(1), op.elements(2)
    known = [size for size in block if size is not None]
    channels = op.divide(rows, product(known)) if None not in block else op.fresh("channels", rows)
    return op.tensor([batch, channels, *(s or op.fresh(axis) for axis, s in enumerate(image))])


@shape_rule("CausalConvWithState")
def causal_conv_with_state(op: Op) -> list[TensorInfo]:
    batch, channels, _ = op.sizes(0, 3)
    history = (op.sizes(1, 3)[2] - 1) * op.attr("dilation", 1)
    return [op[0].without_values(), op.tensor([batch, channels, history])]
