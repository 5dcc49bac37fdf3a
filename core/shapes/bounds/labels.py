"""A tensor's bound shape in a few characters."""

from ...support.text import format_shape
from .. import DimBound, TensorBound

_LONGEST_FORMULA = 16


def dim_label(dim: DimBound) -> str:
    """`384` when it is fixed, `≤128` when it has a bound, and otherwise its formula."""
    if dim.max is not None:
        return str(dim.max) if dim.exact and dim.expr == str(dim.max) else f"≤{dim.max}"
    return dim.expr if dim.exact and len(dim.expr) <= _LONGEST_FORMULA else "?"


def shape_label(tensor: TensorBound) -> str:
    if tensor.dims is None:
        return "?"
    label = format_shape(map(dim_label, tensor.dims))
    return label if label.isprintable() else "?"


def formula_label(tensor: TensorBound) -> str:
    if tensor.dims is None:
        return "unknown"
    return f"[{', '.join(dim.expr if dim.exact else f'≤{dim.expr}' for dim in tensor.dims)}]"
