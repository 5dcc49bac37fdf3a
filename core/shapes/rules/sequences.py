"""Sequences and optionals."""

import onnx_ir as ir

from ...symbolic.algebra import ceil_div, minimum
from ...symbolic.expr import ONE, ZERO, Expr, const, total
from ..inference.hull import merge_contents
from ..inference.info import MOST_ELEMENTS, UNKNOWN, Contents, TensorInfo
from ..inference.op import NotKnownError, Op, ShapeError
from ..inference.registry import shape_rule


def contents_of(op: Op, index: int = 0) -> Contents:
    return op[index].contents or Contents(op.fresh(f"length{index}"), UNKNOWN)


def sequence_of(items: list[TensorInfo], dtype: ir.DataType | None = None) -> TensorInfo:
    parts = [Contents(ONE, TensorInfo(item.dtype, item.sizes)) for item in items]
    merged = (
        merge_contents(parts, const(len(items))) if items else Contents(ZERO, TensorInfo(dtype))
    )
    return TensorInfo(
        contents=merged._replace(items=tuple(items) if len(items) <= MOST_ELEMENTS else None)
    )


def any_item(op: Op, contents: Contents, role: str = "item") -> TensorInfo:
    """One of the tensors, whichever it is."""
    item = contents.item
    if item.sizes is None:
        return TensorInfo(item.dtype)
    sizes = [
        op.at_most(f"{role}{axis}", size) if axis in contents.ragged else size
        for axis, size in enumerate(item.sizes)
    ]
    return TensorInfo(item.dtype, tuple(sizes))


def _position(op: Op, index: int, default: int) -> int | None:
    if not op.has(index):
        return default
    return None if (given := op.scalar(index)) is None else given.as_int()


@shape_rule("SequenceEmpty")
def sequence_empty(op: Op) -> TensorInfo:
    return sequence_of([], ir.DataType(op.attr("dtype", ir.DataType.FLOAT)))


@shape_rule("SequenceConstruct")
def sequence_construct(op: Op) -> TensorInfo:
    return sequence_of([op[index] for index in range(len(op.inputs))])


@shape_rule("SequenceInsert")
def sequence_insert(op: Op) -> TensorInfo:
    contents = contents_of(op)
    if contents.items is not None and (at := _position(op, 2, len(contents.items))) is not None:
        return sequence_of([*contents.items[:at], op[1], *contents.items[at:]])
    added = Contents(ONE, TensorInfo(op[1].dtype, op[1].sizes))
    return TensorInfo(contents=merge_contents([contents, added], contents.length + 1))


@shape_rule("SequenceErase")
def sequence_erase(op: Op) -> TensorInfo:
    contents = contents_of(op)
    op.need(contents.length, 1, "the sequence is empty")
    if contents.items is not None and (at := _position(op, 1, -1)) is not None:
        items = list(contents.items)
        del items[at]
        return sequence_of(items, contents.item.dtype)
    return TensorInfo(contents=contents._replace(length=contents.length - 1, items=None))


@shape_rule("SequenceAt")
def sequence_at(op: Op) -> TensorInfo:
    contents = contents_of(op)
    if contents.items is None or (at := _position(op, 1, 0)) is None:
        return any_item(op, contents)
    if not -len(contents.items) <= at < len(contents.items):
        raise ShapeError(f"there is no position {at}")
    return contents.items[at]


@shape_rule("SequenceLength")
def sequence_length(op: Op) -> TensorInfo:
    return TensorInfo(ir.DataType.INT64, (), (contents_of(op).length,))


@shape_rule("SplitToSequence")
def split_to_sequence(op: Op) -> TensorInfo:
    sizes = op.sizes(0)
    axis = op.axis(op.attr("axis", 0), len(sizes))
    size = sizes[axis]

    def piece(*length: Expr) -> TensorInfo:
        return op.tensor([*sizes[:axis], *length, *sizes[axis + 1 :]])

    if not op.has(1):
        return TensorInfo(
            contents=Contents(size, piece(ONE) if op.attr("keepdims", 1) else piece())
        )
    ragged = frozenset([axis])
    if op.sizes(1):
        lengths = [length for length in op[1].elements or () if length is not None]
        if lengths and len(lengths) == op.sizes(1)[0]:
            return sequence_of([piece(length) for length in lengths])
        return TensorInfo(contents=Contents(op.sizes(1)[0], piece(size), ragged))
    if (chunk := op.scalar(1)) is None:
        return TensorInfo(contents=Contents(op.fresh("length", size), piece(size), ragged))
    count = ceil_div(size, chunk)
    if size.exact_div(chunk) is not None:
        return TensorInfo(contents=Contents(count, piece(chunk)))
    if 0 < (pieces := count.as_int() or 0) <= MOST_ELEMENTS:
        return sequence_of([piece(minimum(chunk, size - chunk * i)) for i in range(pieces)])
    return TensorInfo(contents=Contents(count, piece(minimum(chunk, size)), ragged))


@shape_rule("ConcatFromSequence")
def concat_from_sequence(op: Op) -> TensorInfo:
    contents, stacks = contents_of(op), op.attr("new_axis", 0)
    item = any_item(op, contents)
    if item.sizes is None:
        return item
    sizes = list(item.sizes)
    axis = op.axis(op.required("axis"), len(sizes) + stacks)
    if stacks:
        sizes.insert(axis, contents.length)
    elif contents.items is not None:
        sizes[axis] = total((each.sizes or ())[axis] for each in contents.items)
    else:
        joined = (contents.item.sizes or ())[axis] * contents.length
        sizes[axis] = op.at_most("joined", joined) if axis in contents.ragged else joined
    return TensorInfo(item.dtype, tuple(sizes))


@shape_rule("Optional")
def optional(op: Op) -> TensorInfo:
    if op.has(0):
        return TensorInfo(contents=Contents(ONE, op[0], is_optional=True))
    declared = op.required("type").type
    item = TensorInfo(declared.dtype)
    if isinstance(declared, ir.SequenceType):
        item = TensorInfo(contents=Contents(ZERO, item))
    return TensorInfo(contents=Contents(ZERO, item, is_optional=True))


@shape_rule("OptionalHasElement")
def optional_has_element(op: Op) -> TensorInfo:
    contents = op[0].contents
    if not op.has(0):
        present: Expr | None = ZERO
    elif contents and contents.is_optional:
        present = contents.length
    else:
        present = None  # a loop may carry an optional where it began with a plain value
    return TensorInfo(ir.DataType.BOOL, (), (present,))


@shape_rule("OptionalGetElement")
def optional_get_element(op: Op) -> TensorInfo:
    contents = op[0].contents
    if contents is None or not contents.is_optional:
        return op[0]
    if contents.length == 0:
        raise NotKnownError
    return any_item(op, contents) if contents.ragged else contents.item
