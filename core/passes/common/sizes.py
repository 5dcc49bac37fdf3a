"""What the passes that reason about symbolic sizes share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...rewrite import Edit, Pass, Rewriter, option
from ...rewrite.matching import attribute, operand
from ...shapes.inference.info import as_ints
from ...symbolic.expr import Expr

# As the end of a Slice, this means "to the end of the axis".
INT64_MAX = 2**63 - 1


@dataclass(frozen=True)
class SizeAwarePass(Pass):
    """The rewriter declines each rewrite whose `nonempty` names one of these symbols."""

    may_be_empty: tuple[str, ...] = option(
        (), "Input sizes that can be 0. A rewrite that needs one to be at least 1 is declined."
    )


def same_shape(first: ir.Value | None, second: ir.Value | None, rewriter: Rewriter) -> bool:
    """Whether two tensors have equal sizes in every run."""
    sizes = rewriter.shapes[first].sizes
    return sizes is not None and sizes == rewriter.shapes[second].sizes


def assumed(rewriter: Rewriter, *values: ir.Value | None) -> frozenset[str]:
    """The input sizes that the facts of these values take to be at least 1."""
    return rewriter.shapes.assumed_nonempty(*(value for value in values if value is not None))


def integers(
    node: ir.Node, index: int, name: str, rewriter: Rewriter, default: Sequence[int] | None = None
) -> tuple[int, ...] | None:
    """A list that is an input, or in older opsets an attribute. None if only a run can tell it."""
    if (value := operand(node, index)) is None:
        written = attribute(node, name, default)
        return None if written is None else tuple(written)
    elements = rewriter.shapes[value].elements
    return None if elements is None or assumed(rewriter, value) else as_ints(elements)


def int64s(edit: Edit, values: Sequence[int], name: str) -> ir.Value:
    return edit.constant(np.array(values, np.int64), name)


def op_with_axes(
    edit: Edit, op_type: str, data: ir.Value | None, axes: Sequence[int], opset: int
) -> ir.Value:
    """A Squeeze or Unsqueeze, whose axes became an input in opset 13."""
    if opset >= 13:
        return edit.op(op_type, data, int64s(edit, axes, "axes"))
    return edit.op(op_type, data, axes=list(axes))


def split(
    edit: Edit, data: ir.Value | None, axis: int, lengths: Sequence[int], opset: int
) -> Sequence[ir.Value]:
    if opset >= 13:
        inputs, attributes = [data, int64s(edit, lengths, "split")], {}
    else:
        inputs, attributes = [data], {"split": list(lengths)}
    return edit.node("Split", inputs, {"axis": axis, **attributes}, outputs=len(lengths)).outputs


def needed_nonempty(sizes: Sequence[Expr], rewriter: Rewriter) -> frozenset[str] | None:
    """The fewest input sizes whose being at least 1 makes all these so. None if none do."""
    needed: set[str] = set()
    for size in sizes:
        symbols = size.symbols.intersection(rewriter.shapes.input_symbols)
        if not size.at_least(1, symbols):
            return None
        # Give up first those that may be empty: `past + seq` needs only `seq`.
        for name in sorted(symbols, key=lambda s: (s not in rewriter.shapes.may_be_empty, s)):
            if size.at_least(1, symbols - {name}):
                symbols -= {name}
        needed |= symbols
    return frozenset(needed)


def show(items: Sequence[object]) -> str:
    return f"[{', '.join(map(str, items))}]"
