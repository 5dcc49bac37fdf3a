"""Recognising RotaryEmbedding."""

from dataclasses import dataclass
from functools import partial

import onnx_ir as ir

from ...rewrite import Decline, Edit, Rewriter
from ...rewrite.matching import attribute, producer, require_inner
from ...rewrite.registry import register
from ...shapes import Shapes
from ...shapes.inference.info import Sizes, as_ints
from ..common.fusing import require_opset, require_single_or_half
from ..common.sizes import SizeAwarePass, assumed, int64s, needed_nonempty
from .rotary_forms import Rotation, columns_of, match_rotation, repeats_for_pairs

# The tables that earlier rewrites have made, since every layer reads the same ones.
_Tables = dict[object, ir.Value]


@register
@dataclass(frozen=True)
class FuseRotary(SizeAwarePass):
    """Recognises rotary position embeddings.

    A decoder turns pairs of each head's numbers by an angle that grows with the token's position.
    Exporters spell that with two products, a negation and a shuffle. From opset 23 it is one
    RotaryEmbedding. A pair is two neighbours, or one number from each half of the head, and only
    the first part of a head need be turned. Both numbers of a pair must have the same angle.
    """

    name = "fuse-rotary"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(partial(recognise_rotation, {}), "Add", "Concat", name="recognise-rotation")
        rewriter.apply(absorb_unturned_part, "Concat")


def recognise_rotation(tables: _Tables, node: ir.Node, rewriter: Rewriter) -> None:
    shapes = rewriter.shapes
    if (found := match_rotation(node, rewriter)) is None:
        return
    sizes = shapes[found.x].sizes or ()
    require_inner(*found.inner, node)
    require_single_or_half("RotaryEmbedding", shapes[found.x].dtype)
    token_axis = _token_axis(found, sizes, shapes)
    for table in (found.cos, found.sin):
        if found.has_full_tables and not repeats_for_pairs(table, found.interleaved, rewriter):
            raise Decline(f"{table.name} may give the two numbers of a pair different angles")
    if (nonempty := needed_nonempty(sizes, rewriter)) is None:
        raise Decline("one of its sizes may be 0, which runtimes refuse for RotaryEmbedding")
    require_opset("RotaryEmbedding", 23, node, rewriter)
    sentence = (
        f"Fused the nodes up to {node.name} into RotaryEmbedding: they turn pairs of each head's "
        "numbers by the token's position."
    )
    formula = "(a, b) → (a·cos − b·sin, a·sin + b·cos)"
    nonempty |= assumed(rewriter, found.x, found.cos, found.sin)
    with rewriter.rewrite(node, sentence, formula=formula, nonempty=nonempty) as edit:
        halves = []
        for table in (found.cos, found.sin):
            key = (
                node.graph,
                table,
                sizes[0],
                token_axis,
                found.interleaved,
                found.has_full_tables,
            )
            if key not in tables:
                tables[key] = _by_token_and_pair(table, found, token_axis, edit, shapes)
            halves.append(tables[key])
        edit.replace(node.outputs[0], _rotated(found, halves, token_axis, edit, shapes))


def _padded(table: ir.Value, shapes: Shapes) -> tuple[object, ...]:
    sizes = shapes[table].sizes
    if sizes is None or len(sizes) > 4:
        raise Decline(f"the shape of {table.name} is unknown, or has more than 4 axes")
    return (*[1] * (4 - len(sizes)), *sizes)


def _token_axis(found: Rotation, sizes: Sizes, shapes: Shapes) -> int:
    """Of the two middle axes, the one along which the tables vary. The other holds the heads."""
    tables = [_padded(table, shapes) for table in (found.cos, found.sin)]
    width = sizes[3] if found.has_full_tables else sizes[3] // 2
    for tokens, heads in ((2, 1), (1, 2)):
        if sizes[heads].as_int() is not None and all(
            table[0] in (1, sizes[0])
            and (table[tokens], table[heads], table[3]) == (sizes[tokens], 1, width)
            for table in tables
        ):
            return tokens
    raise Decline("its tables may not have one row for each token, shared by all the heads")


def _by_token_and_pair(
    table: ir.Value, found: Rotation, token_axis: int, edit: Edit, shapes: Shapes
) -> ir.Value:
    """The table as [batch, length, pairs]."""
    batch, _, _, width = shapes[found.x].sizes or ()
    given_batch, rank, pairs = _padded(table, shapes)[0], shapes[table].rank or 0, width // 2
    if rank < 4:
        table = edit.op("Unsqueeze", table, int64s(edit, range(4 - rank), "axes"))
    table = edit.op("Squeeze", table, int64s(edit, [3 - token_axis], "axes"))
    if found.has_full_tables:
        step = 2 if found.interleaved else 1
        cut = {"starts": 0, "ends": step * (pairs.as_int() or 0), "axes": 2, "steps": step}
        table = edit.op("Slice", table, *(int64s(edit, [n], name) for name, n in cut.items()))
    if given_batch == batch:
        return table
    batch_size = edit.op("Shape", found.x, end=1)
    return edit.op(
        "Expand", table, edit.op("Concat", batch_size, int64s(edit, [1, 1], "ones"), axis=0)
    )


def _rotated(
    found: Rotation, tables: list[ir.Value], token_axis: int, edit: Edit, shapes: Shapes
) -> ir.Value:
    interleaved = int(found.interleaved) or None
    if token_axis == 2:
        return edit.op("RotaryEmbedding", found.x, *tables, interleaved=interleaved)
    heads, size = as_ints((shapes[found.x].sizes or ())[2:]) or ()
    packed = edit.op("Reshape", found.x, int64s(edit, [0, 0, heads * size], "heads"))
    turned = edit.op("RotaryEmbedding", packed, *tables, interleaved=interleaved, num_heads=heads)
    return edit.op("Reshape", turned, int64s(edit, [0, 0, heads, size], "heads"))


def absorb_unturned_part(node: ir.Node, rewriter: Rewriter) -> None:
    """Concat(rotate(x[..., :n]), x[..., n:]) is one rotation with `rotary_embedding_dim`."""
    if len(node.inputs) != 2 or (rotation := producer(node.inputs[0], "RotaryEmbedding")) is None:
        return
    turned, rest = columns_of(rotation.inputs[0], rewriter), columns_of(node.inputs[1], rewriter)
    if turned is None or rest is None or turned.x is not rest.x:
        return
    cut = len(turned.taken)
    if (turned.taken, rest.taken) != (range(cut), range(cut, turned.width)):
        return
    if attribute(node, "axis") not in (-1, 3) or turned.width % 2:
        return
    require_inner(rotation, node)
    sentence = f"{rotation.name} now takes whole heads, and turns only their first {cut} numbers."
    settings = {name: attribute(rotation, name) for name in rotation.attributes}
    settings["rotary_embedding_dim"] = settings.get("rotary_embedding_dim") or cut
    with rewriter.rewrite(node, sentence, nonempty=assumed(rewriter, turned.x)) as edit:
        whole = edit.op("RotaryEmbedding", turned.x, *rotation.inputs[1:], **settings)
        edit.replace(node.outputs[0], whole)
