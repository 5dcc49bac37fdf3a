"""The last touches before a model is written."""

import onnx_ir as ir

from ..shapes import Bounds, Shapes, correct_declarations, infer_shapes, store_bounds


def for_export(copy: ir.Model, bounds: Bounds, shapes: Shapes | None = None) -> ir.Model:
    """Mend wrong declared shapes and record the bounds, in place."""
    correct_declarations(copy, shapes or infer_shapes(copy))
    if bounds:
        store_bounds(copy, bounds)
    return copy
