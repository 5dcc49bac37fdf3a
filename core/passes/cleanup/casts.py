"""Casts that follow one another."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...model import dtype_name
from ...rewrite import Decline, Pass, Rewriter, register
from ...rewrite.matching import producer
from ...shapes.inference.info import INTEGER_TYPES

_T = ir.DataType
_INTEGERS = INTEGER_TYPES - {_T.BOOL}
# Bits of significand, and of exponent.
_FLOATS = {_T.FLOAT16: (11, 5), _T.BFLOAT16: (8, 8), _T.FLOAT: (24, 8), _T.DOUBLE: (53, 11)}
# Strings are spelt by their type, and the 8-bit and 4-bit types saturate by an attribute.
_PLAIN = {_T.BOOL, *_INTEGERS, *_FLOATS}


@register
@dataclass(frozen=True)
class MergeCasts(Pass):
    """Skips the first of two Casts when it loses nothing.

    int32 → int64 → float is int32 → float, because int64 holds every int32. float → int32 → bool
    stays, since -0.2 becomes 0 on the way, and so does float32 → float16 → float32, which rounds.

    A CastLike whose type is known becomes a Cast, which no longer needs the second tensor.
    """

    name = "merge-casts"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(cast_like_to_cast, "CastLike")
        rewriter.apply(merge_casts, "Cast")


def cast_like_to_cast(node: ir.Node, rewriter: Rewriter) -> None:
    dtype = rewriter.shapes[node.inputs[1]].dtype
    if dtype is None:
        return
    sentence = f"{node.name} always casts to {dtype_name(dtype)}, so it is now a Cast."
    with rewriter.rewrite(node, sentence) as edit:
        cast = edit.op("Cast", node.inputs[0], to=int(dtype), **node.attributes)
        edit.replace(node.outputs[0], cast)


def merge_casts(node: ir.Node, rewriter: Rewriter) -> None:
    first = producer(node.inputs[0], "Cast")
    if first is None or (source := first.inputs[0]) is None:
        return
    start, middle, end = (
        rewriter.shapes[v].dtype for v in (source, node.inputs[0], node.outputs[0])
    )
    if start is None or middle is None or end is None or not {start, middle, end} <= _PLAIN:
        return
    if not holds_all(middle, start):
        raise Decline(f"{dtype_name(middle)} does not hold every {dtype_name(start)}")
    if start in _INTEGERS and middle in _FLOATS and end in _INTEGERS and not holds_all(end, start):
        raise Decline(f"a value too large for {dtype_name(end)} wraps only if it is an integer")
    sentence = (
        f"{node.name} now reads past {first.name}: "
        f"{dtype_name(middle)} holds every {dtype_name(start)}, so that Cast changed no value."
    )
    with rewriter.rewrite(node, sentence) as edit:
        if start == end:
            edit.replace(node.outputs[0], source)
        else:
            edit.set_input(node, 0, source)


def holds_all(wide: ir.DataType, narrow: ir.DataType) -> bool:
    """Whether every value of one type is exactly a value of the other."""
    if narrow in (_T.BOOL, wide):
        return True
    if narrow in _FLOATS:
        pairs = zip(_FLOATS.get(wide, (0, 0)), _FLOATS[narrow], strict=True)
        return all(has >= needs for has, needs in pairs)
    if wide in _FLOATS:
        return narrow.bitwidth <= _FLOATS[wide][0]
    return bool(np.can_cast(narrow.numpy(), wide.numpy()))
