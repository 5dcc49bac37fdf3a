"""For each operator, when a row of its outputs depends on nothing but that row of its inputs.

`rows.py` has already seen that each output has one axis of rows, as long as the inputs'.
An operator with no rule, by its name or by a trait, is never padded, which is safe.
"""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from itertools import count
from typing import Any

import onnx_ir as ir

from ..ops import OperatorTable, Trait, is_kind
from ..shapes.inference.info import Sizes, as_ints
from ..shapes.inference.standalone import Facts
from ..symbolic.expr import product


@dataclass(frozen=True)
class Rows:
    """A node as its rule sees it. Inputs go by position."""

    node: ir.Node
    opset: int
    _facts: Facts
    _rows: Mapping[ir.Value, int]
    _sizes: Set[ir.Value]

    def attr(self, name: str, default: Any = None) -> Any:
        found = self.node.attributes.get(name)
        return default if found is None else found.value

    def _input(self, index: int) -> ir.Value | None:
        return self.node.inputs[index] if index < len(self.node.inputs) else None

    def has(self, index: int) -> bool:
        return self._input(index) is not None

    def axis(self, index: int = 0) -> int | None:
        """The input's axis of rows, if it has one."""
        value = self._input(index)
        return None if value is None else self._rows.get(value)

    def shape(self, index: int = 0) -> Sizes | None:
        value = self._input(index)
        return () if value is None else self._facts(value).sizes

    def ints(self, index: int, attribute: str = "") -> tuple[int, ...] | None:
        """A list that is an input or an attribute: empty if left out, and None if unknown."""
        if (value := self._input(index)) is None:
            return tuple(self.attr(attribute, ()))
        elements = self._facts(value).elements
        return None if elements is None else as_ints(elements)

    def is_known(self, index: int) -> bool:
        """Whether the input is left out, or has a formula for each element."""
        value = self._input(index)
        elements = () if value is None else self._facts(value).elements
        return elements is not None and None not in elements

    @property
    def result(self) -> tuple[Sizes, int]:
        """The first output's shape, and its axis of rows."""
        value = next(value for value in self.node.outputs if value.name)
        return self._facts(value).sizes or (), self._rows[value]

    def is_same(self, *indices: int) -> bool:
        """Whether padding leaves these inputs as they are."""
        values = map(self._input, indices)
        return not any(value in self._rows or value in self._sizes for value in values)

    def only(self, index: int = 0) -> bool:
        """Whether this input has rows, and padding changes no other."""
        others = (other for other in range(len(self.node.inputs)) if other != index)
        return self.axis(index) is not None and self.is_same(*others)

    def avoids(self, *axes: int) -> bool:
        """Whether the first input's rows lie on none of these axes."""
        rank = len(self.shape() or ())
        return self.axis() is not None and all(axis % rank != self.axis() for axis in axes)

    def precedes(self, axis: int) -> bool:
        own = self.axis()
        return own is not None and own < axis % len(self.shape() or ())

    def broadcasts(self, *indices: int) -> bool:
        """Whether each input either has the output's rows, or gives them all the same values."""
        sizes, axis = self.result
        from_end = axis - len(sizes)
        for index in indices:
            if (shape := self.shape(index)) is None:
                return False
            if self.axis(index) is not None:
                if self.axis(index) != from_end + len(shape):
                    return False
            elif not self.is_same(index) or (len(shape) >= -from_end and shape[from_end] != 1):
                return False
        return True

    def is_single(self, *indices: int) -> bool:
        shapes = [self.shape(index) for index in indices]
        return self.is_same(*indices) and all(s is not None and product(s) == 1 for s in shapes)


Rule = Callable[[Rows], bool]
_RULES = OperatorTable[Rule]("row rule")
rule = _RULES.register


def rule_for(node: ir.Node) -> Rule | None:
    by_trait = (found for trait, found in _BY_TRAIT.items() if is_kind(node, trait))
    return _RULES.of(node) or next(by_trait, None)


def elementwise(op: Rows) -> bool:
    return op.broadcasts(*range(len(op.node.inputs)))


def image_by_image(op: Rows) -> bool:
    return op.only() and op.axis() == 0


@rule("BatchNormalization")
def batch_normalization(op: Rows) -> bool:
    is_training = op.attr("training_mode", 0) or any(value.name for value in op.node.outputs[1:])
    return image_by_image(op) and not is_training


@rule("QuantizeLinear DequantizeLinear")
def quantization(op: Rows) -> bool:
    is_per_axis = not op.attr("block_size", 0) and op.avoids(op.attr("axis", 1))
    return op.only() and (op.is_single(1) or is_per_axis)


@rule("Softmax LogSoftmax Hardmax")
def softmax(op: Rows) -> bool:
    if op.opset < 13:  # then it worked on all axes from this one on
        return op.precedes(op.attr("axis", 1))
    return op.avoids(op.attr("axis", -1))


@rule("LayerNormalization RMSNormalization")
def layer_normalization(op: Rows) -> bool:
    return op.precedes(op.attr("axis", -1)) and op.broadcasts(0, 1, 2)


@rule("LpNormalization TopK")
def along_last_axis(op: Rows) -> bool:
    return op.only() and op.avoids(op.attr("axis", -1))


@rule("ArgMax ArgMin Split")
def along_first_axis(op: Rows) -> bool:
    return op.only() and op.avoids(op.attr("axis", 0))


@rule("CumSum")
def along_given_axes(op: Rows) -> bool:
    axes = op.ints(1, "axes")
    return op.only() and bool(axes) and op.avoids(*axes or ())


@rule("MatMul MatMulInteger")
def matrix_product(op: Rows) -> bool:
    left, right = op.shape(0), op.shape(1)
    if left is None or right is None or len(left) < 2 or not op.is_single(2):
        return False
    if op.only(0) and len(right) <= 2:
        return op.avoids(-1)
    if len(right) < 2 or not op.is_single(3):
        return False
    sizes, axis = op.result
    if axis == len(sizes) - 1:
        return op.only(1) and op.axis(1) == len(right) - 1
    if axis == len(sizes) - 2:
        return op.only(0) and op.axis(0) == len(left) - 2
    return op.broadcasts(0, 1)


@rule("Gemm")
def gemm(op: Rows) -> bool:
    return op.axis() == (1 if op.attr("transA", 0) else 0) and op.is_same(1) and op.broadcasts(2)


@rule("Attention")
def attention(op: Rows) -> bool:
    mask = op.shape(3)
    if mask is None or any(map(op.has, range(4, len(op.node.inputs)))):
        return False
    is_shared = op.is_same(3) and (len(mask) < 4 or mask[0] == 1)
    has_rows = len(mask) == 4 and op.axis(3) == 0
    return all(op.axis(index) == 0 for index in range(3)) and (is_shared or has_rows)


def recurrent(op: Rows) -> bool:
    batch = 0 if op.attr("layout", 0) else 1
    wanted = {0: batch, 4: 0, 5: batch, 6: batch}  # the steps, their counts and the first states
    return op.is_same(1, 2, 3, 7) and all(op.axis(i) == at for i, at in wanted.items() if op.has(i))


def reshape(op: Rows) -> bool:
    """With as many blocks before the axis on both sides, the real rows lead each block."""
    axis, (sizes, new_axis) = op.axis(), op.result
    if axis is None or not op.is_known(1):  # a target that is data holds the real size
        return False
    if op.node.op_type == "Squeeze" and not op.ints(1, "axes"):  # it would drop a batch of 1
        return False
    before = op.shape() or ()
    return product(before) == product(sizes) and product(before[:axis]) == product(sizes[:new_axis])


@rule("Transpose OneHot Tile")
def keeps_rows_whole(op: Rows) -> bool:
    return op.only()  # the rows are as many as before, so Tile has not repeated them


@rule("Trilu")
def triangle(op: Rows) -> bool:
    return op.only() and op.avoids(-1, -2)


@rule("Concat")
def concat(op: Rows) -> bool:
    axes = set(map(op.axis, range(len(op.node.inputs))))
    return len(axes) == 1 and op.avoids(op.attr("axis", 0))


@rule("Slice")
def slice_(op: Rows) -> bool:
    """It keeps every row, so it only must not reverse them."""
    steps, axes = op.ints(4), op.ints(3, "axes")
    if not op.only() or steps is None or axes is None:
        return False
    return all(step == 1 or op.avoids(at) for at, step in zip(axes or count(), steps, strict=False))


@rule("Pad")
def pad(op: Rows) -> bool:
    amounts, axis = op.ints(1, "pads"), op.axis()
    if not op.only() or op.has(3) or not amounts or axis is None:
        return False
    return not any(amounts[axis :: len(amounts) // 2])


@rule("Resize")
def resize(op: Rows) -> bool:
    """The new sizes may name the batch, whose scale is then 1."""
    is_plain = (
        op.attr("mode", "nearest") in ("nearest", "linear")
        and not op.attr("coordinate_transformation_mode", "").startswith("tf_")
        and op.attr("keep_aspect_ratio_policy", "stretch") == "stretch"
    )
    return is_plain and op.axis() == 0 and op.is_same(1, 2) and op.axis(3) is None


@rule("Gather")
def gather(op: Rows) -> bool:
    return op.only(1) or (op.only(0) and op.avoids(op.attr("axis", 0)))


@rule("Expand")
def expand(op: Rows) -> bool:
    return op.broadcasts(0) and op.axis(1) is None


@rule("ConstantOfShape")
def constant_of_shape(op: Rows) -> bool:
    return op.axis() is None


_BY_TRAIT: dict[Trait, Rule] = {
    Trait.ELEMENTWISE: elementwise,
    Trait.PER_IMAGE: image_by_image,
    Trait.REDUCES: along_given_axes,
    Trait.RECURRENT: recurrent,
    Trait.RESHAPES: reshape,
}
