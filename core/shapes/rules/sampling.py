"""Operators that resample images and signals."""

import math
from fractions import Fraction

import numpy as np
import onnx_ir as ir

from ...symbolic.algebra import maximum
from ...symbolic.expr import Expr, const
from ..inference.info import TensorInfo, info_of_floats
from ..inference.op import Op, ShapeError
from ..inference.registry import shape_rule
from .generators import operand_size, operand_sizes
from .legacy import as_respelled


@shape_rule("Resize Upsample")
def resize(op: Op) -> TensorInfo:
    if op.opset < 7 and op.attr("height_scale"):
        return as_respelled(op)
    has_sizes = op.has(3) and op[3].static_shape != (0,)
    scales = op[1 if op.type == "Upsample" or op.opset < 11 else 2]
    if (listed := op.attr("scales")) is not None:
        scales = info_of_floats(ir.DataType.FLOAT, (const(len(listed)),), list(listed))
    given = op.attr("axes")
    counts = (op[3] if has_sizes else scales).static_shape
    sizes = list(op.sizes(0, counts[0] if counts and not given else None))
    axes = op.axes(given or range(len(sizes)), len(sizes))
    if has_sizes:
        wanted = _to_sizes(op, [sizes[axis] for axis in axes])
    else:
        numbers = scales.numbers or (None,) * len(axes)
        wanted = [
            _scaled(op, axis, sizes[axis], number, scales.denominator)
            for axis, number in zip(axes, numbers, strict=True)
        ]
    for axis, size in zip(axes, wanted, strict=True):
        sizes[axis] = size
    return op.tensor(sizes)


def _scaled(op: Op, axis: int, size: Expr, numerator: Expr | None, denominator: int) -> Expr:
    top = None if numerator is None else numerator.as_int()
    if top is None:
        return op.fresh(axis)
    if top <= 0:
        raise ShapeError("a scale is not above 0")
    scale = Fraction(top, denominator)
    if op.attr("coordinate_transformation_mode") == "tf_crop_and_resize":
        return op.fresh(axis)  # runtimes differ on whether the region scales the size too
    if scale.denominator.bit_count() == 1 and scale.numerator < 2**8:
        return size * scale.numerator // scale.denominator
    if (number := size.as_int()) is not None:
        # Runtimes multiply in single or in double precision, and 10*0.7 tells them apart.
        results = {math.floor(number * scale), int(np.float32(number) * np.float32(float(scale)))}
        return const(results.pop()) if len(results) == 1 else op.at_most(axis, const(max(results)))
    near = scale.limit_denominator(100)
    if abs(near - scale) > scale / 2**23:
        near = Fraction(math.ceil(scale * 1000 * (1 + Fraction(1, 2**22))), 1000)
    return op.at_most(axis, size * near.numerator // near.denominator)


def _to_sizes(op: Op, sizes: list[Expr]) -> list[Expr]:
    wanted, policy = list(operand_sizes(op, 3)), op.attr("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return wanted
    if policy == "not_larger":
        return [op.at_most(f"fit{axis}", size) for axis, size in enumerate(wanted)]
    # Each axis grows by the largest of the ratios, and is then rounded.
    pairs = list(zip(wanted, sizes, strict=True))
    return [
        op.at_most(f"fit{axis}", maximum(*(size * new // old + 1 for new, old in pairs)))
        for axis, size in enumerate(sizes)
    ]


@shape_rule("GridSample")
def grid_sample(op: Op) -> TensorInfo:
    data, grid = op.sizes(0, op[1].rank), op.sizes(1, op[0].rank)
    return op.tensor([op.equal(data[0], grid[0], "batch sizes"), data[1], *grid[1:-1]])


@shape_rule("AffineGrid")
def affine_grid(op: Op) -> TensorInfo:
    spatial = operand_sizes(op, 1)[2:]
    return op.tensor([op.sizes(0, 3)[0], *spatial, len(spatial)])


@shape_rule("RoiAlign")
def roi_align(op: Op) -> TensorInfo:
    cells = [op.attr("output_height", 1), op.attr("output_width", 1)]
    return op.tensor([op.sizes(1, 2)[0], op.sizes(0, 4)[1], *cells])


@shape_rule("MaxRoiPool")
def max_roi_pool(op: Op) -> TensorInfo:
    return op.tensor([op.sizes(1, 2)[0], op.sizes(0, 4)[1], *op.required("pooled_shape")])


@shape_rule("DFT")
def dft(op: Op) -> TensorInfo:
    sizes = list(op.sizes(0))
    to_real = op.attr("onesided", 0) and op.attr("inverse", 0)
    sizes[-1] = const(1 if to_real else 2)

    def transformed(size: Expr) -> Expr:
        length = operand_size(op, 1) if op.has(1) else 2 * (size - 1) if to_real else size
        return length // 2 + 1 if op.attr("onesided", 0) and not to_real else length

    if op.has(2) and None in op.elements(2):
        either = [maximum(size, transformed(size)) for size in sizes[:-1]]
        return op.tensor([*(op.fresh(axis, size) for axis, size in enumerate(either)), sizes[-1]])
    (axis,) = op.ints(2) or [op.attr("axis", 1 if op.opset < 20 else -2)]
    axis = op.axis(axis, len(sizes))
    sizes[axis] = transformed(sizes[axis])
    return op.tensor(sizes)


@shape_rule("STFT")
def stft(op: Op) -> TensorInfo:
    batch, samples = op.sizes(0)[:2]
    frame = (
        op.sizes(2, 1)[0] if op.has(2) else operand_size(op, 3, samples) if op.has(3) else samples
    )
    op.need(samples, frame, f"a frame of {frame} does not fit in {samples} samples")
    step = op.scalar(1)
    frames = (samples - frame) // step + 1 if step else op.fresh("frames", samples + 1)
    return op.tensor([batch, frames, frame // 2 + 1 if op.attr("onesided", 1) else frame, 2])
