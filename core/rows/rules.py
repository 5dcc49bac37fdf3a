"""For each operator, when a row of its outputs depends on nothing but that row of its inputs.

The caller has already seen that each output has one axis of rows, as long as the inputs'.
An operator with no rule, by its name or by a trait, is taken to mix its rows, which is safe.
"""

from collections.abc import Callable, Sequence
from itertools import count

import onnx_ir as ir

from ..ops import OperatorTable, Trait, is_kind
from ..rewrite.edit import is_used
from ..symbolic.expr import product
from .view import Rows

Rule = Callable[[Rows], bool]
_RULES = OperatorTable[Rule]("row rule")
rule = _RULES.register


def rule_for(node: ir.Node) -> Rule | None:
    by_trait = (found for trait, found in _BY_TRAIT.items() if is_kind(node, trait))
    return _RULES.of(node) or next(by_trait, None)


def elementwise(op: Rows) -> bool:
    return op.broadcasts(*op.indices)


@rule("GeGLU SwiGLU")
def of_one_shape(op: Rows) -> bool:
    return all(op.carries(index, op.result[1]) for index in op.indices)


@rule("Max Mean Min Sum")
def of_many(op: Rows) -> bool:
    """They broadcast only from opset 8 on."""
    return of_one_shape(op) if op.opset < 8 else elementwise(op)


def image_by_image(op: Rows) -> bool:
    return op.only() and op.axis() == 0


@rule("MaxPool")
def max_pool(op: Rows) -> bool:
    """Its indices count through the whole batch."""
    return image_by_image(op) and not any(map(is_used, op.node.outputs[1:]))


@rule("BatchNormalization")
def batch_normalization(op: Rows) -> bool:
    is_training = op.attr("training_mode", 0) or any(value.name for value in op.node.outputs[1:])
    return image_by_image(op) and not is_training


@rule("DynamicQuantizeLinear")
def one_scale_for_all(op: Rows) -> bool:
    return False


@rule("QuantizeLinear DequantizeLinear")
def quantization(op: Rows) -> bool:
    is_per_axis = not op.attr("block_size", 0) and op.avoids(op.attr("axis", 1))
    return op.only() and (op.is_single(1) or is_per_axis)


@rule("Softmax LogSoftmax Hardmax")
def softmax(op: Rows) -> bool:
    if op.opset < 13:  # then it worked on all axes from this one on
        return op.precedes(op.attr("axis", 1))
    return op.avoids(op.attr("axis", -1))


@rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def layer_normalization(op: Rows) -> bool:
    return op.precedes(op.attr("axis", -1)) and op.broadcasts(0, 1, 2)


@rule("LpNormalization TopK")
def along_last_axis(op: Rows) -> bool:
    return op.only() and op.avoids(op.attr("axis", -1))


@rule("ArgMax ArgMin Split")
def along_first_axis(op: Rows) -> bool:
    return op.only() and op.avoids(op.attr("axis", 0))


@rule("CumProd CumSum")
def along_given_axes(op: Rows) -> bool:
    axes = op.ints(1, "axes")
    return op.only() and bool(axes) and op.avoids(*axes or ())


@rule("MatMul MatMulInteger")
def matrix_product(op: Rows) -> bool:
    return op.is_single(2) and multiplies(op, 1, by_column=[3])


@rule("QLinearMatMul")
def quantized_product(op: Rows) -> bool:
    return op.is_single(1, 2, 6, 7) and multiplies(op, 3, by_column=[4, 5])


def multiplies(op: Rows, second: int, by_column: Sequence[int] = ()) -> bool:
    """The first input times `second`, for each of whose columns some others may have a number."""
    left, right = op.shape(0), op.shape(second)
    if left is None or right is None or len(left) < 2:
        return False
    if op.only(0) and len(right) <= 2:
        return op.avoids(-1)
    if len(right) < 2 or not op.is_single(*by_column):
        return False
    sizes, axis = op.result
    if axis == len(sizes) - 1:
        return op.only(second) and op.axis(second) == len(right) - 1
    if axis == len(sizes) - 2:
        return op.only(0) and op.axis(0) == len(left) - 2
    return op.broadcasts(0, second)


@rule("Einsum")
def einsum(op: Rows) -> bool:
    """The rows' letter must be in the result."""
    terms, _, result = op.attr("equation").replace(" ", "").partition("->")
    sizes, axis = op.result
    letters = _letters(result, len(sizes))
    if axis >= len(letters):
        return False
    for index, term in enumerate(terms.split(",")):
        own = _letters(term, len(op.shape(index) or ()))
        axes = [at for at, letter in enumerate(own) if letter == letters[axis]]
        if len(axes) > 1 or not (op.carries(index, axes[0]) if axes else op.is_same(index)):
            return False
    return True


def _letters(term: str, rank: int) -> list[str | int]:
    """One for each axis. Those of the ellipsis are numbered from its end."""
    before, dots, after = term.partition("...")
    return [*before, *range(len(before + after) - rank if dots else 0, 0), *after]


@rule("Gemm")
def gemm(op: Rows) -> bool:
    return op.axis() == (1 if op.attr("transA", 0) else 0) and op.is_same(1) and op.broadcasts(2)


@rule("Attention")
def attention(op: Rows) -> bool:
    if (mask := op.shape(3)) is None:
        return False
    is_mask_apart = op.carries(3, 0, or_one=True) if len(mask) == 4 else op.is_same(3)
    return is_mask_apart and all(op.carries(i, 0) for i in op.indices if i != 3 and op.has(i))


@rule("RotaryEmbedding")
def rotary_embedding(op: Rows) -> bool:
    """With positions the angles are tables, and without them they are those of each token."""
    return op.item_by_item(0, 3) if op.has(3) else op.item_by_item(0, 1, 2)


@rule("GridSample")
def grid_sample(op: Rows) -> bool:
    return op.item_by_item(0, 1)


@rule("STFT")
def short_time_transform(op: Rows) -> bool:
    return image_by_image(op)


@rule("DFT")
def fourier_transform(op: Rows) -> bool:
    axes = op.ints(2)
    default = op.attr("axis", 1 if op.opset < 20 else -2)
    return op.only() and axes is not None and op.avoids(-1, *axes or [default])


@rule("MeanVarianceNormalization")
def mean_variance_normalization(op: Rows) -> bool:
    return op.avoids(*op.attr("axes", (0, 2, 3)))


@rule("Concat GatherElements Scatter ScatterElements")
def along_another_axis(op: Rows) -> bool:
    """All inputs have the rows, on one axis."""
    sizes, axis = op.result
    return axis != op.attr("axis", 0) % len(sizes) and of_one_shape(op)


@rule("ReverseSequence")
def reverse_sequence(op: Rows) -> bool:
    return op.axis() == op.attr("batch_axis", 1) and op.carries(1, 0)


@rule("GatherND")
def gather_nd(op: Rows) -> bool:
    shared, axis, indices = op.attr("batch_dims", 0), op.result[1], op.shape(1)
    if not indices or (depth := indices[-1].as_int()) is None:
        return False
    if axis < shared:
        return op.carries(0, axis) and op.carries(1, axis)
    return op.only(1) or (op.only(0) and (op.axis() or 0) >= shared + depth)


def recurrent(op: Rows) -> bool:
    batch = 0 if op.attr("layout", 0) else 1
    wanted = {0: batch, 4: 0, 5: batch, 6: batch}  # the steps, their counts and the first states
    return op.is_same(1, 2, 3, 7) and all(
        op.carries(i, at) for i, at in wanted.items() if op.has(i)
    )


def reshape(op: Rows) -> bool:
    """With as many blocks before the axis on both sides, the real rows lead each block."""
    axis, (sizes, new_axis) = op.axis(), op.result
    if axis is None or not op.is_known(1):  # a target that is data holds the real size
        return False
    if op.node.op_type == "Squeeze" and not op.ints(1, "axes"):  # it would drop a batch of 1
        return False
    before = op.shape() or ()
    return product(before) == product(sizes) and product(before[:axis]) == product(sizes[:new_axis])


@rule("Transpose OneHot")
def keeps_rows_whole(op: Rows) -> bool:
    return op.only()


@rule("Tile")
def tile(op: Rows) -> bool:
    """The rows are as many as before, so it has not repeated them. Or it makes them, all alike."""
    return op.only() or (op.is_same(0) and op.axis(1) is None and op.is_known(1))


@rule("Det Trilu")
def matrix_by_matrix(op: Rows) -> bool:
    return op.only() and op.avoids(-1, -2)


@rule("Slice")
def slice_(op: Rows) -> bool:
    """It keeps every row, so it only must not reverse them."""
    steps, axes = op.ints(4), op.ints(3, "axes")
    if not op.only() or steps is None or axes is None:
        return False
    return all(step == 1 or op.avoids(at) for at, step in zip(axes or count(), steps, strict=False))


@rule("Pad")
def pad(op: Rows) -> bool:
    """As many rows come out as went in, so it is enough that none is put before them."""
    axes, rank = op.ints(3), len(op.shape() or ())
    if not op.only() or axes is None:
        return False
    befores = zip(axes or range(rank), op.elements(1, "pads"), strict=False)
    padded = [axis for axis, amount in befores if amount != 0]
    return bool(op.elements(1, "pads")) and op.avoids(*padded)


@rule("Resize Upsample")
def resize(op: Rows) -> bool:
    """The new sizes may name the batch, whose scale is then 1."""
    mapping = op.attr("coordinate_transformation_mode", "")
    # This one looks half a pixel ahead, which only rounding down takes back.
    is_shifted = mapping == "tf_half_pixel_for_nn" and not (
        op.attr("mode", "nearest") == "nearest" and "ceil" not in op.attr("nearest_mode", "")
    )
    is_stretched = op.attr("keep_aspect_ratio_policy", "stretch") == "stretch"
    is_plain = is_stretched and not is_shifted and mapping != "tf_crop_and_resize"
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
