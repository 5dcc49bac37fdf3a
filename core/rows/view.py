"""A node as its row rule sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from ..shapes.inference.info import Sizes, TensorInfo, as_ints
from ..symbolic.expr import Expr, product


@dataclass(frozen=True)
class Operand:
    """With neither an axis nor `counts_rows`, it is the same however many rows there are."""

    info: TensorInfo
    axis: int | None = None  # that of its rows
    counts_rows: bool = False  # it is computed from their number, as a shape is


@dataclass(frozen=True)
class Rows:
    """Inputs go by position, and one that is left out is None."""

    node: ir.Node
    opset: int
    attributes: Mapping[str, ir.Attr]
    inputs: Sequence[Operand | None]
    result: tuple[Sizes, int]  # the first output's shape, and its axis of rows

    def attr(self, name: str, default: Any = None) -> Any:
        found = self.attributes.get(name)
        return default if found is None else found.value

    def _input(self, index: int) -> Operand | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def indices(self) -> range:
        return range(len(self.inputs))

    def has(self, index: int) -> bool:
        return self._input(index) is not None

    def axis(self, index: int = 0) -> int | None:
        """The input's axis of rows, if it has one."""
        operand = self._input(index)
        return None if operand is None else operand.axis

    def shape(self, index: int = 0) -> Sizes | None:
        operand = self._input(index)
        return () if operand is None else operand.info.sizes

    def ints(self, index: int, attribute: str = "") -> tuple[int, ...] | None:
        """A list that is an input or an attribute: empty if left out, and None if unknown."""
        if (operand := self._input(index)) is None:
            return tuple(self.attr(attribute, ()))
        elements = operand.info.elements
        return None if elements is None else as_ints(elements)

    def elements(self, index: int, attribute: str = "") -> Sequence[Expr | int | None]:
        """As `ints`, with None for each unknown one. Empty if nothing is known."""
        operand = self._input(index)
        return tuple(self.attr(attribute, ())) if operand is None else operand.info.elements or ()

    def is_known(self, index: int) -> bool:
        """Whether the input is left out, or has a formula for each element."""
        operand = self._input(index)
        elements = () if operand is None else operand.info.elements
        return elements is not None and None not in elements

    def is_same(self, *indices: int) -> bool:
        """Whether the number of rows leaves these inputs as they are."""
        operands = filter(None, map(self._input, indices))
        return not any(each.axis is not None or each.counts_rows for each in operands)

    def only(self, index: int = 0) -> bool:
        """Whether this input has rows, and their number changes no other."""
        others = (other for other in self.indices if other != index)
        return self.axis(index) is not None and self.is_same(*others)

    def avoids(self, *axes: int) -> bool:
        """Whether the first input's rows lie on none of these axes."""
        rank = len(self.shape() or ())
        return self.axis() is not None and all(axis % rank != self.axis() for axis in axes)

    def precedes(self, axis: int) -> bool:
        own = self.axis()
        return own is not None and own < axis % len(self.shape() or ())

    def carries(self, index: int, axis: int, or_one: bool = False) -> bool:
        """Whether the input has rows on this axis. With `or_one`, one row for all will do too.

        Ask this where a constant may stand for rows, so that `make-dynamic` can repeat it.
        """
        if self.axis(index) is not None:
            return self.axis(index) == axis
        shape = self.shape(index) or ()
        return or_one and self.is_same(index) and axis < len(shape) and shape[axis] == 1

    def item_by_item(self, *indices: int) -> bool:
        """Whether these inputs have rows on their first axis or are left out, and no others."""
        others = (other for other in self.indices if other not in indices)
        return self.is_same(*others) and all(self.carries(i, 0) for i in indices if self.has(i))

    def broadcasts(self, *indices: int) -> bool:
        """Whether each input either has the output's rows, or gives them all the same values."""
        sizes, axis = self.result
        for index in indices:
            if (shape := self.shape(index)) is None:
                return False
            own = axis - len(sizes) + len(shape)
            if not (self.is_same(index) if own < 0 else self.carries(index, own, or_one=True)):
                return False
        return True

    def is_single(self, *indices: int) -> bool:
        shapes = [self.shape(index) for index in indices]
        return self.is_same(*indices) and all(s is not None and product(s) == 1 for s in shapes)
