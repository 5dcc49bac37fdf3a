"""Operators that make a tensor from a shape, or a shape from a tensor."""

import math

import onnx_ir as ir

from ...symbolic.algebra import ceil_div, maximum
from ...symbolic.expr import Expr, const, product
from ..inference.info import (
    MOST_ELEMENTS,
    WIDE_FLOATS,
    WIDE_INTEGERS,
    Sizes,
    Span,
    TensorInfo,
    info_of_floats,
    info_of_tensor,
    is_manageable,
    span_of,
)
from ..inference.op import NotKnownError, Op, ShapeError
from ..inference.registry import shape_rule

_T = ir.DataType


def operand_sizes(op: Op, index: int) -> Sizes:
    """An input that lists sizes. Each that only a run can tell becomes a symbol."""
    limit = span_of(op[index]).high if None in op.elements(index) else None
    sizes = tuple(
        size or op.fresh(f"size{axis}", limit and maximum(limit, 0))
        for axis, size in enumerate(op.elements(index))
    )
    for size in sizes:
        op.need(size, 0, f"it is asked for a size of {size}")
    return sizes


def operand_size(op: Op, index: int, limit: Expr | None = None) -> Expr:
    """An input that is one size."""
    if (size := op.scalar(index)) is not None:
        op.need(size, 0, f"it is asked for a size of {size}")
        return size
    high = span_of(op[index]).high
    return op.fresh(f"size{index}", maximum(high, 0) if high and not limit else limit)


@shape_rule("Constant")
def constant(op: Op) -> TensorInfo:
    if (tensor := op.attr("value")) is not None:
        return info_of_tensor(tensor)
    for kind, dtype in (("int", _T.INT64), ("float", _T.FLOAT), ("string", _T.STRING)):
        one, many = op.attr(f"value_{kind}"), op.attr(f"value_{kind}s")
        if one is None and many is None:
            continue
        values, sizes = ([one], ()) if many is None else (list(many), (const(len(many)),))
        if len(values) > MOST_ELEMENTS or dtype is _T.STRING:
            return TensorInfo(dtype, sizes)
        if dtype is _T.FLOAT:
            return info_of_floats(dtype, sizes, [float(dtype.numpy().type(v)) for v in values])
        return TensorInfo(dtype, sizes, tuple(map(const, values)))
    raise NotKnownError


@shape_rule("Shape")
def shape(op: Op) -> TensorInfo:
    if (sizes := op[0].sizes) is None:
        return op.tensor([op.fresh("rank")], _T.INT64)
    sizes = sizes[op.attr("start", 0) : op.attr("end")]
    for size in sizes:
        op.learn(size)
    return TensorInfo(_T.INT64, (const(len(sizes)),), sizes)


@shape_rule("Size")
def size_of(op: Op) -> TensorInfo:
    count = None if op[0].sizes is None else product(op[0].sizes)
    return TensorInfo(_T.INT64, (), (count if count and is_manageable(count) else None,))


@shape_rule("ConstantOfShape")
def constant_of_shape(op: Op) -> TensorInfo:
    tensor = op.attr("value")
    filler = info_of_floats(_T.FLOAT, (), [0.0]) if tensor is None else info_of_tensor(tensor)
    try:
        result = op.tensor(operand_sizes(op, 0), filler.dtype)
    except NotKnownError:
        return TensorInfo(filler.dtype)
    static = result.static_shape
    if static is None or math.prod(static) > MOST_ELEMENTS or len(filler.numbers or ()) != 1:
        return result._replace(span=span_of(filler) if filler.dtype in WIDE_INTEGERS else None)
    numbers = (filler.numbers or ()) * math.prod(static)
    return result._replace(numbers=numbers, denominator=filler.denominator)


@shape_rule("Range")
def range_of(op: Op) -> TensorInfo:
    start, stop, step = op.scalar(0), op.scalar(1), op.scalar(2)
    if step == 0:
        raise ShapeError("its step is 0")
    if start is None or stop is None or step is None:
        return op.tensor([op.fresh("length", _longest_range(op))])
    length = maximum(ceil_div(stop - start, step), 0)
    if op.knows(stop - start) and step == 1:
        length = stop - start
    result, count = op.tensor([length]), length.as_int()
    if result.dtype not in WIDE_INTEGERS:
        return result
    if count is not None and count <= MOST_ELEMENTS:
        return result._replace(numbers=tuple(start + step * index for index in range(count)))
    last = start + step * (length - 1)
    return result._replace(span=Span(start, last, reached=True)) if step.at_least(1) else result


def _longest_range(op: Op) -> Expr | None:
    """A bound on the length, for operands that are fractions or known only within limits."""
    infos = [op[index] for index in range(3)]
    if infos[0].dtype in WIDE_FLOATS:
        numbers = [info.numbers[0] for info in infos if info.numbers]
        if len(known := [number for number in numbers if number is not None]) < 3:
            return None
        scale = math.lcm(*(info.denominator for info in infos))
        start, stop, step = (
            n * (scale // i.denominator) for n, i in zip(known, infos, strict=True)
        )
        # With a step such as 0.1, rounding in a runtime's own division may add an element.
        return maximum(ceil_div(stop - start, step) + int(scale > 2**8), 0)
    first, end, stride = span_of(infos[0]), span_of(infos[1]), op.scalar(2)
    if stride and stride.at_least(1) and first.low and end.high:
        return maximum(ceil_div(end.high - first.low, stride), 0)
    if stride and (-stride).at_least(1) and first.high and end.low:
        return maximum(ceil_div(first.high - end.low, -stride), 0)
    return None


@shape_rule("RandomNormal RandomUniform")
def random(op: Op) -> TensorInfo:
    return op.tensor(op.required("shape"), _T(op.attr("dtype", _T.FLOAT)))


@shape_rule("Multinomial")
def multinomial(op: Op) -> TensorInfo:
    return op.tensor([op.sizes(0, 2)[0], op.attr("sample_size", 1)], _T(op.attr("dtype", _T.INT32)))


@shape_rule("BlackmanWindow HammingWindow HannWindow")
def window(op: Op) -> TensorInfo:
    return op.tensor([operand_size(op, 0)], _T(op.attr("output_datatype", _T.FLOAT)))


@shape_rule("MelWeightMatrix")
def mel_weight_matrix(op: Op) -> TensorInfo:
    sizes = [operand_size(op, 1) // 2 + 1, operand_size(op, 0)]
    return op.tensor(sizes, _T(op.attr("output_datatype", _T.FLOAT)))


@shape_rule("OneHot")
def one_hot(op: Op) -> TensorInfo:
    sizes = list(op.sizes(0))
    sizes.insert(op.axis(op.attr("axis", -1), len(sizes) + 1), operand_size(op, 1))
    return TensorInfo(op[2].dtype, tuple(sizes))
