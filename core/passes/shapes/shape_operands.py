"""Writing a computed shape as a constant that means the same at every size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...model import constant_tensor
from ...rewrite import Decline, Rewriter, register
from ...rewrite.matching import attribute, operand
from ...shapes import Expr
from ..common.sizes import (
    INT64_MAX,
    SizeAwarePass,
    assumed,
    int64s,
    integers,
    needed_nonempty,
    show,
)


@register
@dataclass(frozen=True)
class FoldShapeOperands(SizeAwarePass):
    """Turns the computed shapes that Reshape, Expand and Slice take into constants.

    An exporter builds a target such as [batch, seq, 12, 64] with Shape, Gather, Unsqueeze and
    Concat. Reshape can say the same by itself: 0 copies a size from its input, and one -1 takes
    what is left, so the target is [0, 0, 12, 64] and those nodes go. Likewise 1 tells Expand to
    keep a size, and Slice can count from the end of an axis.

    The sizes come from symbolic inference, so the constant holds for every input. A -1 cannot be
    solved when another size is 0. A rewrite that needs a size to be at least 1 says so, and is
    declined for the sizes in `may-be-empty` and for the length of a key/value cache.
    """

    name = "fold-shape-operands"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(constant_reshape_target, "Reshape")
        rewriter.apply(constant_expand_target, "Expand")
        rewriter.apply(constant_slice_limits, "Slice")


class Target(NamedTuple):
    values: list[int]
    nonempty: frozenset[str] | None  # what its -1 needs; None if no input size is enough


def reshape_target(
    source: Sequence[Expr] | None, result: Sequence[Expr], rewriter: Rewriter
) -> Target | None:
    """The constant that makes Reshape turn `source` into `result`, if one -1 is enough."""
    values = []
    for axis, size in enumerate(result):
        is_copied = source is not None and axis < len(source) and source[axis] == size
        values.append(size.as_int() or (0 if is_copied else -1))
    if values.count(-1) > 1:
        return None
    divisors = [size for size, value in zip(result, values, strict=True) if value == 0]
    return Target(values, needed_nonempty(divisors if -1 in values else [], rewriter))


def constant_reshape_target(node: ir.Node, rewriter: Rewriter) -> None:
    shapes, computed = rewriter.shapes, operand(node, 1)
    result = shapes[node.outputs[0]].sizes
    if result is None or not _is_computed(computed):
        return
    target = reshape_target(shapes[node.inputs[0]].sizes, result, rewriter)
    if target is None:
        raise Decline(f"its target {show(result)} would need more than one -1")
    written = shapes[computed].elements or ()
    if (
        -1 in written
        and not attribute(node, "allowzero")
        and target.values[written.index(-1)] == -1
    ):
        target = target._replace(nonempty=frozenset())  # the model's own -1 needs the same
    if target.nonempty is None:
        raise Decline(f"a -1 in its target {show(result)} would fail when another size is 0")
    meanings = {0: "0 copies the input's size", -1: "-1 takes what is left"}
    reason = " and ".join(text for value, text in meanings.items() if value in target.values)
    with rewriter.rewrite(
        node,
        f"The target of {node.name} is now the constant {show(target.values)}: "
        f"{reason or 'every size is fixed'}.",
        formula=f"{show(result)} = {show(target.values)}",
        nonempty=target.nonempty | assumed(rewriter, node.outputs[0]),
    ) as edit:
        edit.set_input(node, 1, int64s(edit, target.values, "shape"))
        edit.set_attribute(node, "allowzero", None)


def constant_expand_target(node: ir.Node, rewriter: Rewriter) -> None:
    source, result = rewriter.shapes[node.inputs[0]].sizes, rewriter.shapes[node.outputs[0]].sizes
    if source is None or result is None or not _is_computed(operand(node, 1)):
        return
    aligned = [None] * (len(result) - len(source)) + list(source)
    sizes = [1 if old == new else new.as_int() for old, new in zip(aligned, result, strict=True)]
    target = [size for size in sizes if size is not None]
    if len(target) < len(sizes):
        return
    sentence = f"The target of {node.name} is now the constant {show(target)}: 1 keeps a size."
    with rewriter.rewrite(node, sentence, nonempty=assumed(rewriter, node.outputs[0])) as edit:
        edit.set_input(node, 1, int64s(edit, target, "shape"))


def constant_slice_limits(node: ir.Node, rewriter: Rewriter) -> None:
    computed = [index for index in (1, 2) if _is_computed(operand(node, index))]
    limits = {i: found for i in computed if (found := _from_the_end(node, i, rewriter)) is not None}
    if not limits:
        return
    words = " and ".join(
        f"{'starts' if index == 1 else 'ends'} {show(values)}".replace(str(INT64_MAX), "end")
        for index, values in limits.items()
    )
    sentence = f"{node.name} now has the constant {words}, counted from the end of the axis."
    with rewriter.rewrite(node, sentence, nonempty=assumed(rewriter, *node.inputs)) as edit:
        for index, values in limits.items():
            is_narrow = rewriter.shapes[node.inputs[index]].dtype == ir.DataType.INT32
            array = np.array(values, np.int64)
            array = array.clip(max=2**31 - 1).astype(np.int32) if is_narrow else array
            edit.set_input(node, index, edit.constant(array, "limits"))


def _from_the_end(node: ir.Node, index: int, rewriter: Rewriter) -> list[int] | None:
    """A Slice's starts or ends as constants, where each lies a fixed way from its axis's end."""
    sizes, limits = (
        rewriter.shapes[node.inputs[0]].sizes,
        rewriter.shapes[node.inputs[index]].elements,
    )
    if sizes is None or limits is None or rewriter.shapes[node.outputs[0]].sizes is None:
        return None
    axes = integers(node, 3, "axes", rewriter, default=range(len(limits)))
    steps = integers(node, 4, "steps", rewriter, default=())
    if axes is None or steps is None or any(step < 0 for step in steps):
        return None
    if not any(limit is not None and limit.symbols for limit in limits):
        return None  # plain constants are for the folding passes
    values = []
    for axis, limit in zip(axes, limits, strict=True):
        if limit is None:
            return None
        back = (limit - sizes[axis]).as_int()
        if not limit.symbols:
            values.append(limit.offset)
        elif limit.at_least(sizes[axis]):
            values.append(INT64_MAX)
        # A negative limit would wrap round. size-1 is so only on an empty axis, which stays empty.
        elif back is not None and (back == -1 or limit.is_nonnegative()):
            values.append(back)
        else:
            return None
    return values


def _is_computed(value: ir.Value | None) -> bool:
    """Made by nodes. An input that is a shape stays, so that the interface keeps its meaning."""
    return value is not None and value.producer() is not None and constant_tensor(value) is None
