"""Adapters and expansions for the elementwise operators, and for types that old schemas lack."""

import functools

import numpy as np
import onnx_ir as ir

from ....ops.schemas import find_schema, parameters_of
from ...cleanup.casts import holds_all
from .layout import fits_attribute
from .lowering import Down, adapter, expansion
from .sketch import Operands

_T = ir.DataType
_FLOATS = (_T.FLOAT16, _T.FLOAT, _T.DOUBLE)


@adapter(24, "Cast CastLike")
def _no_rounding_mode(down: Down) -> None:
    down.take("round_mode")  # it applies only to a type that came with it
    to = down.get("to") or down.dtype(1)
    if down.get("saturate", 1) and to in (_T.FLOAT8E4M3FNUZ, _T.FLOAT8E5M2FNUZ):
        down.refuse("before opset 24 it turns an infinity into NaN, not into the largest number")


@adapter(19, "Cast CastLike QuantizeLinear")
def _no_saturation(down: Down) -> None:
    down.take("saturate")  # it applies only to float8, which came with it


@expansion("CastLike")
def _cast_to_known_type(down: Down) -> ir.Value:
    return down.op("Cast", down.input(0), to=int(down.dtype(1)), **down.node.attributes)


@expansion("Add Sub Mul Div Less Greater Flatten MaxPool Pad")
def _in_a_wider_type(down: Down) -> Operands | None:
    """For integers and bool. Casting back wraps around, as the narrow arithmetic does."""
    narrow, schema = (
        down.sketch.dtype(down.input(0)),
        find_schema("", down.node.op_type, down.sketch.to),
    )
    if schema is None or narrow is None or not (narrow.is_integer() or narrow is _T.BOOL):
        return None
    taken = parameters_of(schema)[0][0].types
    fitting = (
        wide
        for wide in (narrow, _T.INT32, _T.FLOAT, _T.DOUBLE)
        if f"tensor({wide.name.lower()})" in taken and holds_all(wide, narrow)
    )
    if (wide := next(fitting, narrow)) is narrow:
        return None
    # Pad's amounts are int64, which nothing here holds, so they are never taken for data.
    inputs = [down.cast(v, wide) if down.sketch.dtype(v) is narrow else v for v in down.node.inputs]
    first, *others = down.again(*inputs)
    return [down.cast(first, narrow) if down.sketch.dtype(first) is wide else first, *others]


@expansion("Celu")
def _scaled_elu(down: Down) -> ir.Value:
    """ONNX's body holds alpha in a vector, which would give a scalar an axis."""
    alpha = down.like_input(down.get("alpha", 1.0))
    return down.op("Mul", down.op("Elu", down.op("Div", down.input(0), alpha)), alpha)


@expansion("Equal")
def _neither_less_nor_greater(down: Down) -> ir.Value | Operands | None:
    a, b = down.node.inputs
    if down.sketch.dtype(a) not in _FLOATS:
        return _in_a_wider_type(down)
    reasons = [down.op("Less", a, b), down.op("Greater", a, b)]
    for index, value in enumerate((a, b)):
        if (known := down.known(index)) is None or np.isnan(known).any():
            reasons.append(down.op("IsNaN", value))
    return down.op("Not", functools.reduce(functools.partial(down.op, "Or"), reasons))


@expansion("Max Min")
def _choose_integers(down: Down) -> ir.Value | None:
    if not down.dtype().is_integer():
        return None
    best, *others = down.node.inputs
    for other in others:
        is_better = down.op("Greater" if down.node.op_type == "Max" else "Less", other, best)
        best = down.op("Where", is_better, other, best)
    return best


@expansion("ReduceMax ReduceMin")
def _any_or_all(down: Down) -> ir.Value | None:
    if down.sketch.dtype(down.input(0)) is not _T.BOOL:
        return None
    [counted] = down.again(down.cast(down.input(0), _T.INT32), *down.node.inputs[1:])
    return down.op("Greater", counted, down.constant(0, np.int32))


@adapter(8, "Max Mean Min Sum")
def _no_broadcasting(down: Down) -> None:
    sizes = [down.sketch[value].sizes for value in down.node.inputs]
    if len(sizes) > 1 and (None in sizes or len(set(sizes)) > 1):
        down.refuse("before opset 8 its inputs must have one shape")
    down.sketch.rely_on(*down.node.inputs)


@adapter(11, "Clip")
def _bounds_to_attributes(down: Down) -> None:
    low, high = (
        limit if down.input(index) is None else down.fixed(index, name).item()
        for index, name, limit in ((1, "min", down.dtype().min), (2, "max", down.dtype().max))
    )
    if not (fits_attribute(float(low)) and fits_attribute(float(high)) and low <= high):
        down.refuse("before opset 11 its bounds must be float32 numbers, in order")
    down.set("min", float(low))
    down.set("max", float(high))
    down.drop_inputs(1)


@expansion("Clip")
def _clip_by_max_and_min(down: Down) -> ir.Value | None:
    """A bound that is left out is the type's own limit, which cuts off an infinity."""
    x, dtype = down.input(0), down.dtype()
    for index, op_type, limit in ((1, "Max", dtype.min), (2, "Min", dtype.max)):
        if down.input(index) is not None or dtype in _FLOATS:
            x = down.op(op_type, x, down.input(index) or down.like_input(limit))
    return x


@adapter(12, "Pow")
def _exponent_like_base(down: Down) -> None:
    base, exponent = (down.sketch.dtype(value) for value in down.node.inputs)
    if base is None or exponent is None or base not in _FLOATS or base is exponent:
        return
    known = down.known(1)
    with np.errstate(over="ignore"):
        is_kept = (
            known is not None and (known.astype(base.numpy()).astype(known.dtype) == known).all()
        )
    if is_kept or holds_all(base, exponent):
        down.set_input(1, down.cast(down.input(1), base))


@adapter(28, "Mod")
def _floored_only_for_integers(down: Down) -> None:
    if not down.get("fmod") and not down.dtype().is_integer():
        down.refuse("before opset 28 it needs fmod=1 for floats")


@adapter(28, "BitShift")
def _shift_within_the_type(down: Down) -> None:
    if (amounts := down.known(1)) is None or (amounts >= down.dtype().bitwidth).any():
        down.refuse("it may shift by its type's width or more, which is undefined before opset 28")


@adapter(10, "Dropout")
@adapter(12, "Dropout")
def _inference_only(down: Down) -> Operands | None:
    if down.input(2) is not None and down.fixed(2, "training_mode").any():
        down.refuse("before opset 12 it has no training mode")
    if len(down.node.outputs) > 1:  # runtimes differ on what the old mask holds
        kept = down.op("Expand", down.constant(True, bool), down.op("Shape", down.input(0)))
        return [down.input(0), kept]
    down.take("seed")
    down.drop_inputs(1)
    return None
