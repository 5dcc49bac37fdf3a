"""What the fusions share: constants that must match or fit, and opsets and types that must suit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray

from ...model import constant_array, constant_tensor, dtype_name
from ...rewrite import Decline, Rewriter
from ...rewrite.log import Postpone, Remedy

Array = NDArray[Any]

# For each float type that a fusion handles, the gap above 1 and the smallest normal number.
_FLOATS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.FLOAT, ir.DataType.DOUBLE)
EPSILON = {dtype: float(dtype.eps) for dtype in _FLOATS}
TINY = {dtype: float(dtype.tiny) for dtype in _FLOATS}


def is_about(found: ArrayLike, wanted: float, dtype: ir.DataType) -> bool:
    """Equal but for the rounding of a constant or two. Only 0 is about 0."""
    return bool(np.all(np.abs(np.asarray(found) - wanted) <= EPSILON[dtype] * abs(wanted)))


def scalar(value: ir.Value | None) -> float | None:
    """The number in a constant that holds just one, whatever its rank."""
    tensor = constant_tensor(value)
    array = constant_array(value) if tensor is not None and tensor.size == 1 else None
    return None if array is None or array.dtype.kind in "Oc" else float(array.item())


def narrowed(values: ArrayLike, dtype: ir.DataType, role: str) -> Array:
    """The values in the model's type. Declines where that type cannot hold them."""
    with np.errstate(all="ignore"):
        result = np.asarray(values).astype(dtype.numpy())
    if not np.isfinite(result).all():
        raise Decline(f"{role} would not be finite in {dtype_name(dtype)}")
    if 0 < np.abs(values).max(initial=0) < TINY[dtype]:
        raise Decline(f"{role} would be too small for {dtype_name(dtype)}")
    return result


def either_order(node: ir.Node) -> list[tuple[ir.Value, ir.Value]]:
    """The two operands of an Add or a Mul, both ways round."""
    first, second = node.inputs
    assert first is not None and second is not None
    return [(first, second), (second, first)]


def require_rank_kept(nodes: Sequence[ir.Node], x: ir.Value, rewriter: Rewriter) -> None:
    """A constant of shape [1,1] holds one number too, but can add axes to `x`."""
    for node in nodes:
        for value in node.inputs:
            tensor = None if value is x else constant_tensor(value)
            if tensor is not None and len(tensor.shape) > (rewriter.shapes[x].rank or 0):
                raise Decline(f"the constant of {node.name} may add axes to {x.name}")


def require_opset(op_type: str, needed: int, node: ir.Node, rewriter: Rewriter) -> None:
    """Check this last: it tells the user that the newer opset is all that the fusion lacks."""
    if (opset := rewriter.opset(node)) < needed:
        step = f"upgrade-opset{{to={needed}}}"
        raise Postpone(
            f"it would fuse into {op_type}, which needs opset {needed}, and the model has {opset}. "
            f"Run {step} first",
            Remedy(step, op_type, f"would fuse at opset {needed}"),
        )


def require_single_or_half(op_type: str, dtype: ir.DataType | None) -> None:
    """These operators take float32 attributes or compute in float32, and runtimes lack the rest."""
    if dtype not in (ir.DataType.FLOAT, ir.DataType.FLOAT16):
        kind = dtype_name(dtype) if dtype else "of an unknown type"
        raise Decline(f"{op_type} is safe only in float32 and float16, and this is {kind}")
