"""Symbolic shapes, and their maxima under a user's bounds."""

from ..support.discovery import import_submodules
from ..symbolic.expr import Expr, const, symbol
from .bounds.bounded import BoundShapes, DimBound, TensorBound, bound_shapes
from .bounds.chosen import Bounds, parse_bounds, store_bounds, stored_bounds
from .bounds.maxima import Kind, SymbolBound
from .inference.declarations import correct_declarations
from .inference.findings import Constraint, Problem, Symbol
from .inference.info import Dim, TensorInfo
from .inference.registry import RULES, shape_rule
from .inference.whole_model import Shapes, infer_shapes

__all__ = [
    "RULES",
    "BoundShapes",
    "Bounds",
    "Constraint",
    "Dim",
    "DimBound",
    "Expr",
    "Kind",
    "Problem",
    "Shapes",
    "Symbol",
    "SymbolBound",
    "TensorBound",
    "TensorInfo",
    "bound_shapes",
    "const",
    "correct_declarations",
    "infer_shapes",
    "parse_bounds",
    "shape_rule",
    "store_bounds",
    "stored_bounds",
    "symbol",
]

import_submodules(f"{__name__}.rules")
