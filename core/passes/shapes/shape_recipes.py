"""The shortest way to compute a vector of sizes from what a graph already has."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import onnx_ir as ir

from ...shapes import Expr, TensorInfo, const
from ...shapes.inference.info import as_ints
from ...symbolic.expr import Form, from_atom, product
from ..common.scopes import Scopes


class Numbers(NamedTuple):
    """A small integer tensor, by its contents."""

    elements: tuple[Expr, ...]
    shape: tuple[int, ...]
    dtype: ir.DataType = ir.DataType.INT64

    @classmethod
    def of(cls, info: TensorInfo) -> "Numbers | None":
        elements, shape = info.elements, info.static_shape
        if elements is None or shape is None or info.dtype is None:
            return None
        known = tuple(element for element in elements if element is not None)
        return cls(known, shape, info.dtype) if len(known) == len(elements) else None


@dataclass(frozen=True)
class Fixed:
    values: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: ir.DataType = ir.DataType.INT64


@dataclass(frozen=True)
class PlannedNode:
    """A node to be made. Equal steps are made once."""

    gives: Numbers
    op_type: str
    inputs: tuple["Recipe", ...]
    attributes: tuple[tuple[str, int], ...] = ()


Recipe: TypeAlias = ir.Value | Fixed | PlannedNode


def parts_of(recipe: Recipe) -> dict[Recipe, None]:
    """Everything in a recipe once, each after its inputs."""
    inputs = recipe.inputs if isinstance(recipe, PlannedNode) else ()
    return {part: None for source in inputs for part in parts_of(source)} | {recipe: None}


def cost(recipe: Recipe) -> int:
    return sum(isinstance(part, PlannedNode) for part in parts_of(recipe))


def _vector(elements: tuple[Expr, ...]) -> Numbers:
    return Numbers(elements, (len(elements),))


class Stock:
    """The values that hold sizes as their elements, and the tensors that have them as sizes."""

    def __init__(self, scopes: Scopes) -> None:
        self.scopes = scopes
        self.values: dict[Numbers, list[ir.Value]] = defaultdict(list)
        self.tensors: dict[Numbers, list[ir.Value]] = defaultdict(list)
        # The vectors above in which each size occurs.
        self.vectors: dict[Expr, dict[Numbers, None]] = defaultdict(dict)

    def add_value(self, value: ir.Value, numbers: Numbers) -> None:
        self.values[numbers].append(value)
        if numbers == _vector(numbers.elements):
            self._index(numbers)

    def add_tensor(self, value: ir.Value, sizes: tuple[Expr, ...]) -> None:
        holders = self.tensors[vector := _vector(sizes)]
        if not holders:
            self._index(vector)
        holders.append(value)

    def _index(self, vector: Numbers) -> None:
        for element in vector.elements:
            if element.symbols:
                self.vectors[element][vector] = None


class Planner:
    """Finds recipes out of what one node can read."""

    def __init__(self, stock: Stock, node: ir.Node, opset: int) -> None:
        self._stock, self._node, self._opset = stock, node, opset

    def recipe(self, wanted: Numbers) -> Recipe | None:
        if (values := as_ints(wanted.elements)) is not None:
            return Fixed(values, wanted.shape, wanted.dtype)
        if (value := self._readable(self._stock.values, wanted)) is not None:
            return value
        if wanted.dtype == ir.DataType.INT32:
            wide = self.recipe(wanted._replace(dtype=ir.DataType.INT64))
            return (
                None
                if wide is None
                else PlannedNode(wanted, "Cast", (wide,), (("to", wanted.dtype),))
            )
        if wanted.dtype != ir.DataType.INT64 or len(wanted.shape) > 1:
            return None
        built = self._concatenated if len(wanted.elements) > 1 else self._calculated
        options = [*self._picked(wanted), built(wanted)]
        return min((option for option in options if option is not None), key=cost, default=None)

    def _readable(self, shelf: dict[Numbers, list[ir.Value]], wanted: Numbers) -> ir.Value | None:
        scopes = self._stock.scopes
        return next((v for v in shelf.get(wanted, ()) if scopes.can_read(self._node, v)), None)

    def _picked(self, wanted: Numbers) -> Iterator[PlannedNode]:
        """Ways to take the elements as they are out of another vector, or a tensor's shape."""
        elements = wanted.elements
        if wanted.shape == (1,):
            scalar = self._readable(self._stock.values, wanted._replace(shape=()))
            if scalar is not None:
                yield PlannedNode(wanted, "Unsqueeze", (scalar,))
        first_symbolic = next(element for element in elements if element.symbols)
        for vector in self._stock.vectors.get(first_symbolic, ()):
            if not all(element in vector.elements for element in elements):
                continue
            indices = Fixed(tuple(map(vector.elements.index, elements)), wanted.shape)
            if (value := self._readable(self._stock.values, vector)) is not None:
                yield PlannedNode(wanted, "Gather", (value, indices))
            if (tensor := self._readable(self._stock.tensors, vector)) is None:
                continue
            whole = PlannedNode(vector, "Shape", (tensor,))
            yield whole if vector == wanted else PlannedNode(wanted, "Gather", (whole, indices))
            start, end = indices.values[0], indices.values[0] + len(elements)
            if self._opset >= 15 and wanted.shape and vector.elements[start:end] == elements:
                yield PlannedNode(wanted, "Shape", (tensor,), (("start", start), ("end", end)))

    def _concatenated(self, wanted: Numbers) -> PlannedNode | None:
        runs = [
            tuple(run) for _, run in itertools.groupby(wanted.elements, lambda e: not e.symbols)
        ]
        if len(runs) == 1:
            runs = [(element,) for element in wanted.elements]
        pieces: list[Recipe] = []
        for run in runs:
            piece = self.recipe(_vector(run))
            if piece is None:
                return None
            is_concat = isinstance(piece, PlannedNode) and piece.op_type == "Concat"
            pieces += piece.inputs if isinstance(piece, PlannedNode) and is_concat else [piece]
        return PlannedNode(wanted, "Concat", tuple(pieces), (("axis", 0),))

    def _calculated(self, wanted: Numbers) -> PlannedNode | None:
        """One number as the result of an operator on two simpler ones."""
        if (found := _last_operation(wanted.elements[0])) is None:
            return None
        op_type, *operands = found
        left, right = (self.recipe(Numbers((part,), wanted.shape)) for part in operands)
        return (
            None if left is None or right is None else PlannedNode(wanted, op_type, (left, right))
        )


def _last_operation(expr: Expr) -> tuple[str, Expr, Expr] | None:
    if len(expr.terms) > 1:
        last = Expr(expr.terms[-1:])
        return ("Sub", expr - last, -last) if expr.terms[-1][1] < 0 else ("Add", expr - last, last)
    atoms, coefficient = expr.terms[0]
    factors = [from_atom(atom) for atom in atoms]
    if coefficient != 1:
        return "Mul", product(factors), const(coefficient)
    if len(factors) > 1:
        return "Mul", factors[0], product(factors[1:])
    if atoms[0].form is Form.DIV:
        dividend, divisor = atoms[0].operands
        # Div rounds towards 0, which is rounding down only for these signs.
        if dividend.is_nonnegative() and divisor.at_least(1):
            return "Div", dividend, divisor
    return None
