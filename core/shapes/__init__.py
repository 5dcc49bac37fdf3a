"""Symbolic shapes, and their maxima under a user's bounds."""

from .bounded import BoundShapes, DimBound, TensorBound, bound_shapes
from .bounds import Bounds, parse_bounds, store_bounds, stored_bounds
from .declarations import correct_declarations
from .expr import Expr, const, symbol
from .findings import Constraint, Problem, Symbol
from .inference import Shapes, infer_shapes
from .info import Dim, TensorInfo
from .maxima import Kind, SymbolBound
from .registry import rule, rule_operators

__all__ = [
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
    "rule",
    "rule_operators",
    "store_bounds",
    "stored_bounds",
    "symbol",
]
