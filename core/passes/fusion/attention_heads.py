"""What an Attention can take over from the nodes around it: shared heads, the cache, the split."""

from typing import Any, NamedTuple

import onnx_ir as ir

from ...ops import Trait
from ...rewrite import Decline, Edit, Rewriter
from ...rewrite.matching import attribute, consumer, is_only_read_by, operand, producer
from ...shapes import Expr, Shapes
from ...shapes.inference.info import as_ints
from ..common.layouts import sources_of, unchanged
from ..common.sizes import assumed, int64s, needed_nonempty

# Between [batch, length, heads, size] and [batch, heads, length, size].
SWAP_HEADS = (0, 2, 1, 3)
# With these, what a query sees depends on how many of the keys come from the cache.
_COUNTS_FROM_CACHE = {"is_causal": 0, "left_window_size": -1, "right_window_size": -1}


def perm_of(transpose: ir.Node) -> tuple[int, ...]:
    return tuple(attribute(transpose, "perm", ()))


def joins_heads(whole: ir.Value | None, split: ir.Value | None, shapes: Shapes) -> bool:
    """Whether `whole` has the sizes of [batch, length, heads, size] with the last two as one."""
    sizes = shapes[split].sizes or ()
    is_fixed = len(sizes) == 4 and sizes[2].as_int() is not None
    return is_fixed and shapes[whole].sizes == (*sizes[:2], sizes[2] * sizes[3])


def _split_operands(node: ir.Node, shapes: Shapes) -> list[ir.Value]:
    """The query, key and value, if each has an axis for its heads."""
    operands = [value for value in node.inputs[:3] if value and shapes[value].rank == 4]
    return operands if len(operands) == 3 else []


def _is_plain(node: ir.Node) -> bool:
    """Whether it has no cache yet, and gives only its result."""
    return not any(node.inputs[4:]) and not any(value.name for value in node.outputs[1:])


def _settings(node: ir.Node) -> dict[str, Any]:
    return {name: attribute(node, name) for name in node.attributes}


def share_key_heads(node: ir.Node, rewriter: Rewriter) -> None:
    shapes = rewriter.shapes
    if not _is_plain(node) or not (operands := _split_operands(node, shapes)):
        return
    keys, values = (_before_repeats(value, shapes) for value in operands[1:])
    heads = next((count for count in reversed(keys) if count in values), None)
    if heads is None or [keys[heads], values[heads]] == operands[1:]:
        return
    sentence = (
        f"{node.name} reads its keys and values as they were before being rearranged: "
        f"Attention itself shares {heads} key heads among its query heads."
    )
    nonempty = assumed(rewriter, *operands, keys[heads], values[heads])
    with rewriter.rewrite(node, sentence, nonempty=nonempty) as edit:
        edit.set_input(node, 1, keys[heads])
        edit.set_input(node, 2, values[heads])
        edit.set_attribute(node, "kv_num_heads", None)
        edit.set_attribute(node, "q_num_heads", None)


def _before_repeats(value: ir.Value, shapes: Shapes) -> dict[Expr, ir.Value]:
    """By its number of heads, the earliest tensor of which the value repeats each head in turn."""
    found = {}
    for source, layout in sources_of(value, shapes):
        sizes = shapes[source].sizes or ()
        while layout[1] and layout[1][-1].axis is None:
            layout[1].pop()
        if layout == unchanged(sizes):
            found[sizes[1]] = source
    return found


def absorb_cache(node: ir.Node, rewriter: Rewriter) -> None:
    shapes = rewriter.shapes
    if not _is_plain(node) or not (operands := _split_operands(node, shapes)):
        return
    query, key, value = operands
    joins = [join for joined in (key, value) if (join := _extension(joined)) is not None]
    if len(joins) < 2 or key is value:
        return
    (past_key, new_key), (past_value, new_value) = (join.inputs for join in joins)
    for name, unset in _COUNTS_FROM_CACHE.items():
        if attribute(node, name, unset) != unset:
            raise Decline(f"its {name} would count positions from the end of the cache")
    for joined in (key, value):
        if other := next((n for n in joined.consumers() if n is not node), None):
            raise Decline(f"{other.name} also reads the extended cache {joined.name}")
        if joined.graph is not node.graph or node.inputs.count(joined) > 1:
            return
    key_sizes, value_sizes = shapes[new_key].sizes, shapes[new_value].sizes
    if key_sizes is None or value_sizes is None or key_sizes[2] != value_sizes[2]:
        raise Decline("its new keys and values may differ in length")
    if (nonempty := needed_nonempty(key_sizes[2:3], rewriter)) is None:
        raise Decline("it may get no new key, which runtimes refuse for Attention")
    sentence = f"{node.name} now extends the cache itself, and returns it."
    nonempty |= assumed(rewriter, new_key, new_value)
    with rewriter.rewrite(node, sentence, formula="K = past ‖ new", nonempty=nonempty) as edit:
        inputs = [query, new_key, new_value, operand(node, 3), past_key, past_value]
        fused = edit.node("Attention", inputs, _settings(node), outputs=3)
        for old, new in zip((node.outputs[0], key, value), fused.outputs, strict=True):
            edit.replace(old, new)


def _extension(joined: ir.Value) -> ir.Node | None:
    """The Concat that appends tokens to a cache, which the graph was given."""
    join = producer(joined, "Concat")
    if join is None or len(join.inputs) != 2 or attribute(join, "axis") not in (2, -2):
        return None
    past = join.inputs[0]
    while step := producer(past, Trait.MOVES):  # one input may hold several layers' caches
        past = step.inputs[0]
    return join if past is not None and past.is_graph_input() else None


class _Heads(NamedTuple):
    """An operand before its heads came to the front."""

    by_token: ir.Value  # [batch, length, heads, size], or for one head [batch, length, size]
    heads: int
    size: int
    rotation: ir.Node | None  # a RotaryEmbedding after that


def absorb_head_split(node: ir.Node, rewriter: Rewriter) -> None:
    shapes = rewriter.shapes
    operands = _split_operands(node, shapes)
    swap = consumer(node.outputs[0], "Transpose")
    parts = [part for value in operands if (part := _heads_of(value, node, shapes))]
    if len(parts) < 3 or swap is None or perm_of(swap) != SWAP_HEADS:
        return
    query, key, value = parts
    join = consumer(swap.outputs[0], "Reshape")
    is_joined = join is not None and joins_heads(join.outputs[0], swap.outputs[0], shapes)
    result = join.outputs[0] if join and is_joined else swap.outputs[0]
    sentence = (
        f"{node.name} now splits the heads and joins them itself, so they need no Transposes."
    )
    nonempty = assumed(rewriter, *operands, result)
    with rewriter.rewrite(node, sentence, nonempty=nonempty) as edit:
        inputs = [*(_side_by_side(part, edit, shapes) for part in parts), *node.inputs[3:]]
        settings = _settings(node) | {"q_num_heads": query.heads, "kv_num_heads": key.heads}
        fused = edit.node("Attention", inputs, settings, outputs=len(node.outputs))
        joined = fused.outputs[0]
        if not is_joined:
            joined = edit.op(
                "Reshape", joined, int64s(edit, [0, 0, query.heads, value.size], "heads")
            )
        edit.replace(result, joined)
        for old, new in zip(node.outputs[1:], fused.outputs[1:], strict=True):
            if old.name:
                edit.replace(old, new)
            else:
                new.name = ""


def _heads_of(value: ir.Value, reader: ir.Node, shapes: Shapes) -> _Heads | None:
    rotation = producer(value, "RotaryEmbedding")
    swap = producer(rotation.inputs[0] if rotation else value, "Transpose", Trait.RESHAPES)
    if swap is None or (by_token := swap.inputs[0]) is None or not is_only_read_by(value, reader):
        return None
    batch, heads, length, size = shapes[value].sizes or ()
    if swap.op_type == "Transpose":
        is_swap = perm_of(swap) == SWAP_HEADS
    else:  # a single head needs no Transpose
        is_swap = heads == 1 and shapes[by_token].sizes == (batch, length, size)
    fixed = as_ints((heads, size))
    if not (is_swap and fixed and is_only_read_by(swap.outputs[0], rotation or reader)):
        return None
    return _Heads(by_token, fixed[0], fixed[1], rotation) if all(fixed) else None


def _side_by_side(part: _Heads, edit: Edit, shapes: Shapes) -> ir.Value | None:
    packed: ir.Value | None = part.by_token
    split = producer(packed, "Reshape")
    if split and joins_heads(split.inputs[0], packed, shapes):
        packed = split.inputs[0]
    elif shapes[packed].rank == 4:
        packed = edit.op("Reshape", packed, int64s(edit, [0, 0, part.heads * part.size], "heads"))
    if part.rotation is None:
        return packed
    settings = _settings(part.rotation) | {"num_heads": part.heads}
    return edit.op("RotaryEmbedding", packed, *part.rotation.inputs[1:], **settings)
