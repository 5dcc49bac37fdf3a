"""The ways in which exporters spell a rotary embedding, and its tables of cosines and sines."""

from itertools import product
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ...model import constant_array
from ...ops import Trait, is_kind
from ...rewrite import Rewriter
from ...rewrite.matching import attribute, operand, producer
from ...shapes import Shapes
from ...shapes.inference.info import as_ints
from ...symbolic.expr import const
from ..common.fusing import either_order
from ..common.layouts import Factor, sources_of
from ..common.sizes import integers
from ..shapes.slices import cuts_of

_MOST_TABLE_STEPS = 32


class Rotation(NamedTuple):
    x: ir.Value  # of rank 4
    cos: ir.Value
    sin: ir.Value
    interleaved: bool  # a pair is two neighbours, and not one number from each half
    has_full_tables: bool  # with a column for each number, and not for each pair
    inner: tuple[ir.Node, ...]


class Columns(NamedTuple):
    """Some of the last axis of a tensor of rank 4."""

    x: ir.Value
    width: int
    taken: range


def columns_of(value: ir.Value | None, rewriter: Rewriter) -> Columns | None:
    node = None if value is None else value.producer()
    if value is None or not is_kind(node, "Slice", "Split") or (x := node.inputs[0]) is None:
        return None
    sizes = rewriter.shapes[x].sizes or ()
    if len(sizes) != 4 or not (width := sizes[3].as_int()):
        return None
    if node.op_type == "Slice":
        cuts = cuts_of(node, rewriter) or {}
        if cuts.keys() != {3} or cuts[3].step < 1:
            return None
        return Columns(x, width, range(width)[slice(*cuts[3])])
    earlier = node.outputs[: node.outputs.index(value) + 1]
    lengths = as_ints((rewriter.shapes[part].sizes or (None,))[-1] for part in earlier)
    if lengths is None or attribute(node, "axis", 0) not in (-1, 3):
        return None
    return Columns(x, width, range(sum(lengths[:-1]), sum(lengths)))


def match_rotation(node: ir.Node, rewriter: Rewriter) -> Rotation | None:
    if len(node.inputs) != 2:
        return None
    return _by_shuffle(node, rewriter) if node.op_type == "Add" else _by_halves(node, rewriter)


def _by_shuffle(node: ir.Node, rewriter: Rewriter) -> Rotation | None:
    """x·cos + shuffled(x)·sin, where each pair (a, b) is shuffled to (−b, a)."""
    products = [producer(value, "Mul") for value in node.inputs]
    for straight, crossed in (products, products[::-1]):
        if straight is None or crossed is None:
            return None
        for (x, cos), (shuffled, sin) in product(either_order(straight), either_order(crossed)):
            if (joined := _joined_pairs(shuffled, rewriter)) is None:
                continue
            (negated, first), interleaved, nodes = joined
            negation = producer(negated, "Neg")
            if negation and _paired(first, negation.inputs[0], interleaved, rewriter) is x:
                inner = (negation, *nodes, straight, crossed)
                return Rotation(x, cos, sin, interleaved, True, inner)
    return None


def _by_halves(node: ir.Node, rewriter: Rewriter) -> Rotation | None:
    """Concat(a·cos − b·sin, b·cos + a·sin), where a and b are the halves of x."""
    minus, plus = producer(node.inputs[0], "Sub"), producer(node.inputs[1], "Add")
    if minus is None or plus is None or attribute(node, "axis") not in (-1, 3):
        return None
    terms = [term for value in (*minus.inputs, *plus.inputs) if (term := producer(value, "Mul"))]
    if len(terms) < 4:
        return None
    added = {frozenset(term.inputs) for term in terms[2:]}
    for (a, cos), (b, sin) in product(either_order(terms[0]), either_order(terms[1])):
        x = _paired(a, b, False, rewriter)
        if x is not None and added == {frozenset((b, cos)), frozenset((a, sin))}:
            return Rotation(x, cos, sin, False, False, (*terms, minus, plus))
    return None


def _joined_pairs(
    value: ir.Value, rewriter: Rewriter
) -> tuple[list[ir.Value | None], bool, list[ir.Node]] | None:
    """The two tensors whose columns it joins, whether they take turns, and the nodes that do it."""
    shapes = rewriter.shapes
    flat = producer(value, Trait.RESHAPES)
    join = producer(flat.inputs[0] if flat else value, "Concat")
    if join is None or len(join.inputs) != 2 or (sizes := shapes[value].sizes) is None:
        return None
    if attribute(join, "axis") not in (-1, 4 if flat else 3):
        return None
    if flat is None:
        return list(join.inputs), False, [join]
    columns = [column for part in join.inputs if (column := producer(part, Trait.RESHAPES))]
    if len(columns) < 2 or len(sizes) != 4:
        return None
    half = (*sizes[:3], sizes[3] // 2)
    for column in columns:
        if shapes[column.inputs[0]].sizes != half or shapes[column.outputs[0]].sizes != (
            *half,
            const(1),
        ):
            return None
    return [column.inputs[0] for column in columns], True, [*columns, join, flat]


def _paired(
    a: ir.Value | None, b: ir.Value | None, interleaved: bool, rewriter: Rewriter
) -> ir.Value | None:
    """The tensor of whose pairs `a` holds the first numbers and `b` the second."""
    first, second = columns_of(a, rewriter), columns_of(b, rewriter)
    if first is None or second is None or first.x is not second.x or first.width % 2:
        return None
    wanted = tuple(range(first.width)[part] for part in _pairing(first.width, interleaved))
    return first.x if (first.taken, second.taken) == wanted else None


def _pairing(width: int, interleaved: bool) -> tuple[slice, slice]:
    if interleaved:
        return slice(0, None, 2), slice(1, None, 2)
    return slice(width // 2), slice(width // 2, None)


def repeats_for_pairs(table: ir.Value, interleaved: bool, rewriter: Rewriter) -> bool:
    """Whether both numbers of each pair meet equal entries of the table, in every run."""
    shapes, pending = rewriter.shapes, [table]
    width = (shapes[table].sizes or (None,))[-1]
    for _ in range(_MOST_TABLE_STEPS):
        if not pending:
            return True
        value = pending.pop()
        if (sizes := shapes[value].sizes) is None or (sizes and sizes[-1] not in (1, width)):
            return False
        if not sizes or sizes[-1] == 1 or _is_doubled(value, interleaved, shapes):
            continue
        if not (operands := _columnwise_operands(value, len(sizes), rewriter)):
            return False
        pending += operands
    return False


def _is_doubled(value: ir.Value, interleaved: bool, shapes: Shapes) -> bool:
    if (array := constant_array(value)) is not None:
        first, second = _pairing(array.shape[-1], interleaved)
        return np.array_equal(array[..., first], array[..., second])
    for source, layout in sources_of(value, shapes):
        if not layout[-1]:
            continue
        factor: Factor = layout[-1][-1 if interleaved else 0]
        join = producer(source, "Concat")
        if factor.axis is None and factor.size == 2:
            return True
        if join is None or len(join.inputs) != 2 or join.inputs[0] is not join.inputs[1]:
            continue
        is_along = attribute(join, "axis") % (shapes[source].rank or 1) == factor.axis
        if is_along and (not interleaved or factor.size == 2):
            return True
    return False


def _columnwise_operands(value: ir.Value, rank: int, rewriter: Rewriter) -> list[ir.Value]:
    """The inputs of the value's node, if each of its columns comes from the same of theirs."""
    node = value.producer()
    if node is None or (data := next(iter(node.inputs), None)) is None:
        return []
    last = (rewriter.shapes[data].rank or 0) - 1
    if is_kind(node, Trait.ELEMENTWISE) and not is_kind(node, Trait.RANDOM):
        return list(filter(None, node.inputs))
    if is_kind(node, "Gather"):
        keeps_columns = attribute(node, "axis", 0) not in (-1, last)
    elif is_kind(node, "Slice"):
        starts = rewriter.shapes[operand(node, 1)].static_shape
        axes = integers(node, 3, "axes", rewriter, default=range(starts[0]) if starts else None)
        keeps_columns = not {-1, last} & set(axes or [-1])
    elif is_kind(node, "Transpose"):
        keeps_columns = attribute(node, "perm", [0])[-1] == rank - 1
    else:
        keeps_columns = is_kind(node, Trait.RESHAPES, "Expand")
    sizes = rewriter.shapes[data].sizes or ()
    is_as_wide = bool(sizes) and sizes[-1:] == (rewriter.shapes[value].sizes or ())[-1:]
    return [data] if keeps_columns and is_as_wide else []
