"""Operators whose output sizes depend on the values of their inputs."""

import onnx_ir as ir

from ...symbolic.algebra import maximum, minimum
from ...symbolic.expr import ZERO, product
from ..inference.info import Span, TensorInfo, span_of
from ..inference.op import Op
from ..inference.registry import shape_rule
from .generators import operand_size

_INT64 = ir.DataType.INT64


@shape_rule("NonZero")
def non_zero(op: Op) -> TensorInfo:
    if (sizes := op[0].sizes) is None:
        return op.tensor([op.fresh("rank"), op.fresh("count")], _INT64)
    # For a scalar, the specification gives no rows and onnxruntime gives one.
    rows = len(sizes) or op.at_most("rank", ZERO + 1)
    result = op.tensor([rows, op.fresh("count", product(sizes))], _INT64)
    return result._replace(span=Span(ZERO, maximum(1, *sizes) - 1))


@shape_rule("Compress")
def compress(op: Op) -> TensorInfo:
    axis = op.attr("axis")
    limits = list(op[1].sizes or ())[:1]
    if axis is None:
        limits += [] if op[0].sizes is None else [product(op[0].sizes)]
        return op.tensor([op.fresh("count", minimum(*limits) if limits else None)])
    sizes = list(op.sizes(0))
    axis = op.axis(axis, len(sizes))
    sizes[axis] = op.fresh("count", minimum(sizes[axis], *limits))
    return op.tensor(sizes)


@shape_rule("Unique")
def unique(op: Op) -> list[TensorInfo]:
    axis = op.attr("axis")
    sizes = [product(op.sizes(0))] if axis is None else list(op.sizes(0))
    axis = op.axis(axis or 0, len(sizes))
    inverse = op.tensor([sizes[axis]], _INT64)
    sizes[axis] = op.fresh("count", sizes[axis])
    per_value = op.tensor([sizes[axis]], _INT64)
    return [op.tensor(sizes), per_value, inverse, per_value]


@shape_rule("TopK")
def top_k(op: Op) -> list[TensorInfo]:
    sizes = list(op.sizes(0))
    axis = op.axis(op.attr("axis", -1), len(sizes))
    size, most = sizes[axis], span_of(op[1]).high
    if op.has(1):
        sizes[axis] = operand_size(op, 1, minimum(size, maximum(most, 0)) if most else size)
    else:
        sizes[axis] = ZERO + op.required("k")
    op.need(size, sizes[axis], f"it cannot pick {sizes[axis]} of {size} elements")
    return [op.tensor(sizes), op.tensor(sizes, _INT64)._replace(span=Span(ZERO, size - 1))]


@shape_rule("NonMaxSuppression")
def non_max_suppression(op: Op) -> TensorInfo:
    batch, classes, boxes = op.sizes(1, 3)
    most = span_of(op[2]).high if op.has(2) else ZERO
    kept = minimum(boxes, maximum(most, 0)) if most else boxes
    return op.tensor([op.fresh("count", batch * classes * kept), 3], _INT64)


@shape_rule("StringSplit")
def string_split(op: Op) -> list[TensorInfo]:
    cuts = op.attr("maxsplit", -1)
    pieces = op.fresh("count", ZERO + cuts + 1 if cuts >= 0 else None)
    return [op.tensor([*op.sizes(0), pieces]), op.tensor(op.sizes(0), _INT64)]


@shape_rule("ImageDecoder")
def image_decoder(op: Op) -> TensorInfo:
    channels = 1 if op.attr("pixel_format") == "Grayscale" else 3
    return op.tensor([op.fresh("height"), op.fresh("width"), channels])
