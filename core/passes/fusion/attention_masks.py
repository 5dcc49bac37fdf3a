"""The masks of attention scores, and the rows that they hide altogether.

Attention gives zeros for a row of minus infinity, and onnxruntime does for a row of the lowest
float too. Softmax gives NaN for the first, and equal weights for the second.
"""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...model import constant_array, constant_tensor
from ...ops import Trait, is_kind
from ...rewrite import Decline, Edit
from ...rewrite.matching import producer
from ...shapes import Shapes
from ..common.fusing import EPSILON, either_order, scalar
from ..common.sizes import int64s

# A score added to this is lost in rounding, just as if it had been replaced.
_HIGHEST_FILL = -1e30
# Up to here, adding a mask rounds a float16 score about as much as it is rounded already.
_HARMLESS_IN_HALF = 8


class Mask(NamedTuple):
    """A tensor that is added to the scores, or the condition on which a Where keeps them."""

    value: ir.Value
    choices: tuple[float, float] | None = None  # to add where the condition holds, and elsewhere


def scores_and_masks(node: ir.Node) -> list[tuple[ir.Value, Mask]]:
    """Each way to read an Add or a Where as a masking of scores."""
    if node.op_type == "Add":
        return [(scores, Mask(mask)) for scores, mask in either_order(node)]
    condition, if_true, if_false = node.inputs
    assert condition and if_true and if_false
    if (fill := _hiding_fill(if_false)) is not None:
        return [(if_true, Mask(condition, (0, fill)))]
    if (fill := _hiding_fill(if_true)) is not None:
        return [(if_false, Mask(condition, (fill, 0)))]
    return []


def _hiding_fill(value: ir.Value) -> float | None:
    fill, tensor = scalar(value), constant_tensor(value)
    if fill is None or tensor is None or len(tensor.shape) > 4:
        return None
    return fill if fill <= _HIGHEST_FILL else None


def require_harmless_in_half(mask: Mask) -> None:
    """In float16, scores + mask loses the scores' digits in a row that is masked throughout.

    That row's result then rests on the rounding of the sum, and Attention may compute in float32.
    """
    if mask.choices is not None:  # the only float16 fill that hides is minus infinity
        return
    choice = producer(mask.value, "Where")
    # Either side of a Where may fill a whole row.
    sources = choice.inputs[1:] if choice else [mask.value]
    for source in sources:
        numbers = constant_array(source)
        if numbers is not None:
            peaks = numbers if choice else np.atleast_1d(numbers).max(axis=-1, initial=-np.inf)
            if np.all((np.abs(peaks) <= _HARMLESS_IN_HALF) | (peaks == -np.inf)):
                continue
        raise Decline(
            "its float16 mask may hide a whole row by a finite number. Adding that rounds the "
            "row's scores away, which Attention need not do. Fuse in float32, then convert"
        )


def additive_mask(
    edit: Edit, mask: Mask, dtype: ir.DataType, zeroes_nan: bool, shapes: Shapes
) -> ir.Value:
    """A mask with which Attention gives what the Softmax gave."""
    value = mask.value
    if mask.choices is not None:
        choices = (edit.constant(np.array(number, dtype.numpy())) for number in mask.choices)
        value = edit.op("Where", value, *choices)
    return _keeping_hidden_rows(edit, value, dtype, zeroes_nan, shapes)


def _keeping_hidden_rows(
    edit: Edit, mask: ir.Value, dtype: ir.DataType, zeroes_nan: bool, shapes: Shapes
) -> ir.Value:
    known, step = constant_array(mask), EPSILON[dtype] / 2
    if known is not None:
        peaks = np.atleast_1d(known).max(axis=-1, initial=-np.inf)
        if np.all(peaks > np.finfo(dtype.numpy()).min):
            return mask
    if zeroes_nan or _is_finite(mask, shapes):
        # One step towards 0 lifts the lowest float, and is only rounding to any other.
        return edit.op("Mul", mask, edit.constant(np.array(1 - step, dtype.numpy()), "below_one"))
    # Softmax ignores a shift of a whole row. This one lifts the lowest float, and -inf + inf = NaN.
    peak = edit.op("ReduceMax", mask, int64s(edit, [-1], "axes")) if shapes[mask].rank else mask
    shift = edit.op("Mul", peak, edit.constant(np.array(step, dtype.numpy()), "last_bit"))
    return edit.op("Sub", mask, shift)


def _is_finite(mask: ir.Value, shapes: Shapes) -> bool:
    """Whether it is built from integers, booleans and finite constants alone."""
    seen, pending = set(), [mask]
    while pending:
        value = pending.pop()
        dtype, maker = shapes[value].dtype, value.producer()
        if value in seen or (dtype is not None and not dtype.is_floating_point()):
            continue
        seen.add(value)
        if (numbers := constant_array(value)) is not None:
            if not np.isfinite(numbers).all():
                return False
        elif maker is None or maker.domain:
            return False
        elif maker.op_type == "ConstantOfShape":
            fill = maker.attributes.get("value")
            if fill is not None and (fill.is_ref() or not np.isfinite(fill.value.numpy()).all()):
                return False
        elif is_kind(maker, Trait.MOVES, Trait.ASSEMBLES, Trait.CONVERTS, Trait.KEEPS_WHOLE):
            pending += filter(None, maker.inputs)
        else:
            return False
    return True
