"""Adapters and expansions for the operators that make, measure, cut and reshape tensors."""

import numpy as np
import onnx_ir as ir

from ....model import constant_tensor
from ...common.sizes import INT64_MAX, needed_nonempty
from .axes import from_the_front
from .lowering import Down, adapter, expansion
from .sketch import Operands

_T = ir.DataType


@adapter(12, "Constant")
def _value_as_tensor(down: Down) -> None:
    if "value" not in down.node.attributes:
        tensor = constant_tensor(down.node.outputs[0])
        if tensor is None:
            down.refuse("its value is sparse")
        down.node.attributes.clear()
        down.set("value", tensor)


@adapter(9, "Constant")
def _store_as_weight(down: Down) -> ir.Value | None:
    """The node could hold only floats."""
    tensor = down.get("value")
    is_float = tensor.dtype in (_T.FLOAT16, _T.FLOAT, _T.DOUBLE)
    return None if is_float else ir.Value(name="const", const_value=tensor)


@expansion("ConstantOfShape")
def _expand_one_value(down: Down) -> ir.Value:
    fill = np.float32(0) if down.get("value") is None else down.get("value").numpy().reshape(())
    return down.op("Expand", down.sketch.constant(fill), down.input(0))


@expansion("Range")
def _count_by_positions(down: Down) -> ir.Value | None:
    """The positions of the elements of a tensor of ones are 0, 1, 2 and so on."""
    start, limit, _ = down.node.inputs
    if down.sketch.to >= 11 or down.dtype() not in (_T.INT32, _T.INT64) or down.known(2) != 1:
        return None
    count = down.op(
        "Reshape", down.cast(down.op("Sub", limit, start), _T.INT64), down.constant([1])
    )
    count = down.op("Max", count, down.constant(0))
    ones = down.op("Expand", down.constant(1, np.float32), count)
    positions = down.op("Squeeze", down.op("NonZero", ones), down.constant([0]))
    return down.op("Add", down.cast(positions, down.dtype()), start)


@adapter(15, "Shape")
def _slice_the_shape(down: Down) -> ir.Value | None:
    start, end = down.take("start", 0), down.take("end", INT64_MAX)
    if (start, end) == (0, INT64_MAX):
        return None
    whole = down.op("Shape", down.input(0))
    return down.op("Slice", whole, down.constant([start]), down.constant([end]))


@adapter(14, "Reshape")
def _zero_copies_a_size(down: Down) -> None:
    """A 0 in the target copies the input's size there, and so that must be 0 too."""
    if not down.take("allowzero") or _zeros_are_copies(down):
        return
    if not (rank := down.size(0, 1)):
        down.refuse("its target may hold a 0, and is of unknown length")
    column = down.op("Reshape", down.input(0), down.constant([-1] + [1] * (rank - 1)))
    kept = down.cast(down.cast(down.input(1), _T.BOOL), _T.INT64)
    down.set_input(0, down.op("Tile", column, kept))


def _zeros_are_copies(down: Down) -> bool:
    sketch, (x, target) = down.sketch, down.node.inputs
    if (known := down.known(1)) is not None and known.all():
        return True
    wanted, sizes = sketch[target].elements, sketch[x].sizes or ()
    if wanted is None or None in wanted:
        return False
    others = [
        size
        for axis, size in enumerate(wanted)
        if size is not None and size != -1 and sizes[axis : axis + 1] != (size,)
    ]
    needed = needed_nonempty(others, sketch.rewriter)
    if needed is None or needed & sketch.rewriter.shapes.may_be_empty:
        return False
    sketch.rely_on(x, target)
    sketch.nonempty |= needed
    return True


@adapter(18, "Split")
def _spell_out_parts(down: Down) -> None:
    """The last part could not be shorter."""
    parts, axis = down.take("num_outputs"), down.get("axis", 0)
    if parts is None or ((size := down.size(axis)) is not None and size % parts == 0):
        return
    whole, others = down.length(axis), down.constant([parts - 1])
    part = down.op("Div", down.op("Add", whole, others), down.constant([parts]))
    last = down.op("Sub", whole, down.op("Mul", part, others))
    down.set_input(1, down.op("Concat", *[part] * (parts - 1), last, axis=0))


@adapter(13, "Split")
def _parts_to_attribute(down: Down) -> Operands | None:
    if down.input(1) is None:
        return None
    if (lengths := down.known(1)) is not None:
        down.set("split", lengths.tolist())
        down.drop_inputs(1)
        return None
    parts, start, axes = [], down.constant([0]), down.constant([down.get("axis", 0)])
    for index in range(len(down.node.outputs)):
        end = down.op("Add", start, down.op("Gather", down.input(1), down.constant([index])))
        parts.append(down.op("Slice", down.input(0), start, end, axes))
        start = end
    return parts


@adapter(11, "Slice")
def _slice_from_the_front(down: Down) -> None:
    if down.input(3) is not None and (axes := down.fixed(3, "axes")).min(initial=0) < 0:
        down.set_input(3, down.constant(from_the_front(down, axes.tolist()), axes.dtype))


@adapter(10, "Slice")
def _limits_to_attributes(down: Down) -> None:
    if down.input(4) is not None and (down.fixed(4, "steps") != 1).any():
        down.refuse("before opset 10 it has no steps")
    for index, name in enumerate(("starts", "ends", "axes"), start=1):
        if down.input(index) is not None:
            down.set(name, down.fixed(index, name).tolist())
    down.drop_inputs(1)


@adapter(19, "Pad")
def _no_wrapping(down: Down) -> None:
    if down.get("mode") == "wrap":
        down.refuse("before opset 19 it cannot have mode=wrap")


@adapter(18, "Pad")
def _pad_every_axis(down: Down) -> None:
    if down.input(3) is not None:
        axes = from_the_front(down, down.fixed(3, "axes").tolist())
        down.set_input(1, spread(down, down.input(1), axes, down.constant([0]), halves=2))
    down.drop_inputs(3)


def spread(
    down: Down, listed: ir.Value | None, axes: list[int], rest: ir.Value, halves: int = 1
) -> ir.Value:
    """From a number for each of these axes, one for every axis. The others take theirs from `rest`.

    That holds one number for them all, or one for each axis. Pads have two halves of such numbers.
    """
    count, is_shared = len(axes), down.sketch[rest].static_shape == (1,)
    places = [
        half * count + axes.index(axis) if axis in axes else halves * count + axis * (not is_shared)
        for half in range(halves)
        for axis in range(down.rank())
    ]
    return down.op("Gather", down.op("Concat", listed, rest, axis=0), down.constant(places))


@adapter(11, "Pad")
def _pads_to_attribute(down: Down) -> None:
    down.set("pads", down.fixed(1, "pads").tolist())
    if down.input(2) is not None:
        fill = down.fixed(2, "constant_value").item()
        if not fits_attribute(fill):
            down.refuse("before opset 11 its value must be a float32")
        down.set("value", float(fill))
    down.drop_inputs(1)


def fits_attribute(number: float) -> bool:
    with np.errstate(over="ignore"):
        return isinstance(number, int | float) and float(np.float32(number)) == number


@expansion("Trilu")
def _mask_by_position(down: Down) -> ir.Value:
    zero, one = down.constant(0), down.constant(1)
    rows, columns = (
        down.op("Range", zero, down.op("Squeeze", down.length(axis)), one) for axis in (-2, -1)
    )
    diagonal = down.op("Unsqueeze", rows, down.constant([1]))
    if down.input(1) is not None and down.known(1) != 0:
        diagonal = down.op("Add", diagonal, down.input(1))
    is_cut = down.op("Less" if down.get("upper", 1) else "Greater", columns, diagonal)
    if down.dtype() is _T.BOOL:
        return down.op("And", down.input(0), down.op("Not", is_cut))
    nothing = down.like_input("" if down.dtype() is _T.STRING else 0)
    return down.op("Where", is_cut, nothing, down.input(0))


@adapter(18, "ScatterElements ScatterND")
@adapter(29, "ScatterElements ScatterND")
def _older_reductions(down: Down) -> None:
    added = ("mean",) if down.opset == 29 else ("max", "min")
    if (reduction := down.get("reduction")) in added:
        down.refuse(f"before opset {down.opset} it cannot have reduction={reduction}")
    if down.opset == 29 and down.node.op_type == "ScatterND" and down.size(-1, 1) == 0:
        down.refuse("before opset 29 its indices must name an axis")


@adapter(11, "If")
def _branches_alike(down: Down) -> None:
    results = (down.get(branch).outputs for branch in ("then_branch", "else_branch"))
    for one, other in zip(*results, strict=True):
        if down.sketch[one].sizes is None or down.sketch[one].sizes != down.sketch[other].sizes:
            down.refuse("its branches may give different shapes, which needs opset 11")
        down.sketch.rely_on(one, other)
