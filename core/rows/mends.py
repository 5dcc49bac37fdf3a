"""The changes that nodes need for another number of rows, and making them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ..model import constant_array
from ..rewrite import Edit, Rewriter
from ..shapes.inference.info import as_ints
from ..symbolic.expr import ONE, Expr, symbol


class Kept(NamedTuple):
    """An element of the operand that a node has already."""

    position: int


Element = Expr | Kept


class Mender:
    """Builds sizes from the inputs' shapes, each once, at the start of the main graph."""

    def __init__(
        self,
        rewriter: Rewriter,
        edit: Edit,
        axes: Mapping[str, tuple[ir.Value, int]],
        fixed: Mapping[str, int],
    ) -> None:
        """`axes` says where each symbol can be measured, and `fixed` gives those that need not."""
        self.edit, self._rewriter, self._axes, self._fixed = edit, rewriter, axes, fixed
        self._made: dict[tuple[Expr, ...], ir.Value] = {}

    def op(self, reader: ir.Node, op_type: str, *inputs: ir.Value | None, **given: Any) -> ir.Value:
        """A new node just before its reader, and in the same block."""
        node = self.edit.node(op_type, inputs, given, before=reader)
        if scope := str(reader.name).rpartition("/")[0]:
            node.name = self._rewriter.names.node(f"{scope}/{str(node.name).rpartition('/')[2]}")
        return node.outputs[0]

    def ints(self, values: Sequence[int]) -> ir.Value:
        return self.edit.constant(np.array(values, np.int64), "sizes")

    def fixed(self, size: Expr) -> Expr:
        return size.substitute(self._fixed)

    def vector(self, reader: ir.Node, elements: Sequence[Element], index: int = 0) -> ir.Value:
        """`index` is that of the operand from which elements are kept."""
        sizes = [self.fixed(element) for element in elements if isinstance(element, Expr)]
        if len(sizes) == len(elements):
            return self._sizes(tuple(sizes))
        parts = [
            self.op(reader, "Gather", reader.inputs[index], self.ints([element.position]))
            if isinstance(element, Kept)
            else self._sizes((self.fixed(element),))
            for element in elements
        ]
        return self.op(reader, "Concat", *parts, axis=0)

    def part(self, reader: ir.Node, value: ir.Value | None, axis: int, kept: range) -> ir.Value:
        if (array := constant_array(value)) is not None:
            return self.edit.constant(np.take(array, kept, axis), "row")
        return self.op(reader, "Gather", value, self.ints(kept), axis=axis)

    def _sizes(self, sizes: tuple[Expr, ...]) -> ir.Value:
        if sizes not in self._made:
            self._made[sizes] = self._computed(sizes)
        return self._made[sizes]

    def _computed(self, sizes: tuple[Expr, ...]) -> ir.Value:
        if (numbers := as_ints(sizes)) is not None:
            return self.ints(numbers)
        if len(sizes) > 1:
            return self.edit.op("Concat", *(self._sizes((size,)) for size in sizes), axis=0)
        if (name := sizes[0].as_symbol()) is not None:
            value, axis = self._axes[name]
            return self.edit.op("Gather", self.edit.op("Shape", value), self.ints([axis]))
        terms = []
        for atoms, scale in sizes[0].terms:
            factors = [self._sizes((symbol(atom.name),)) for atom in atoms]
            factors += [self.ints([scale])] if scale != 1 or not atoms else []
            terms.append(reduce(lambda a, b: self.edit.op("Mul", a, b), factors))
        return reduce(lambda a, b: self.edit.op("Add", a, b), terms)


@dataclass(frozen=True)
class Mend:
    node: ir.Node

    def apply(self, mender: Mender) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class SetSizes(Mend):
    """An operand that lists sizes gets others. A constant that others read stays as it is."""

    index: int
    elements: tuple[Element, ...]

    def apply(self, mender: Mender) -> None:
        sizes = mender.vector(self.node, self.elements, self.index)
        mender.edit.set_input(self.node, self.index, sizes)


@dataclass(frozen=True)
class SetConstant(Mend):
    index: int
    values: np.ndarray[Any, Any]

    def apply(self, mender: Mender) -> None:
        mender.edit.set_constant(self.node, self.index, self.values, "const")


@dataclass(frozen=True)
class SetAttribute(Mend):
    name: str
    value: Any

    def apply(self, mender: Mender) -> None:
        mender.edit.set_attribute(self.node, self.name, self.value)


@dataclass(frozen=True)
class Become(Mend):
    """Another operator, with only these attributes."""

    op_type: str
    attributes: Mapping[str, Any]

    def apply(self, mender: Mender) -> None:
        mender.edit.set_operator(self.node, self.op_type)
        for name in [*self.node.attributes, *self.attributes]:
            mender.edit.set_attribute(self.node, name, self.attributes.get(name))


@dataclass(frozen=True)
class ReshapeOperand(Mend):
    index: int
    target: tuple[Element, ...]

    def apply(self, mender: Mender) -> None:
        node, target = self.node, mender.vector(self.node, self.target)
        reshaped = mender.op(node, "Reshape", node.inputs[self.index], target)
        mender.edit.set_input(node, self.index, reshaped)


@dataclass(frozen=True)
class CutOperand(Mend):
    index: int
    axis: int
    kept: range

    def apply(self, mender: Mender) -> None:
        part = mender.part(self.node, self.node.inputs[self.index], self.axis, self.kept)
        mender.edit.set_input(self.node, self.index, part)


@dataclass(frozen=True)
class RepeatOperand(Mend):
    """An operand that holds one row gets a copy of it for each."""

    index: int
    axis: int
    rank: int
    count: Expr

    def apply(self, mender: Mender) -> None:
        if mender.fixed(self.count) == 1:
            return
        node = self.node
        repeats = [self.count if axis == self.axis else ONE for axis in range(self.rank)]
        tiled = mender.op(node, "Tile", node.inputs[self.index], mender.vector(node, repeats))
        mender.edit.set_input(node, self.index, tiled)


@dataclass(frozen=True)
class NumberRows(Mend):
    """The indices of one row become those of each, with its number as their first coordinate."""

    index: int
    rank: int
    depth: int  # the coordinates of an index
    count: Expr

    def apply(self, mender: Mender) -> None:
        node, constant = self.node, mender.edit.constant
        count = mender.op(node, "Gather", mender.vector(node, [self.count]), constant(np.int64(0)))
        numbers = mender.op(node, "Range", constant(np.int64(0)), count, constant(np.int64(1)))
        column = mender.op(node, "Reshape", numbers, mender.ints([-1, *[1] * (self.rank - 1)]))
        shifts = mender.op(node, "Mul", column, mender.ints([1, *[0] * (self.depth - 1)]))
        others = mender.ints([0, *[1] * (self.depth - 1)])
        within = mender.op(node, "Mul", node.inputs[self.index], others)
        mender.edit.set_input(node, self.index, mender.op(node, "Add", within, shifts))


@dataclass(frozen=True)
class TransposeOperand(Mend):
    index: int
    order: tuple[int, ...]

    def apply(self, mender: Mender) -> None:
        moved = mender.op(self.node, "Transpose", self.node.inputs[self.index], perm=[*self.order])
        mender.edit.set_input(self.node, self.index, moved)
