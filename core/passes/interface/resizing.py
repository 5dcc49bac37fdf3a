"""Giving some axes of the inputs a symbol or another size, as one rewrite."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

import onnx_ir as ir

from ...model import required_inputs
from ...model.graphs import defined_values, nested_nodes
from ...model.legacy import FIRST_MODERN
from ...ops import is_kind
from ...rewrite import Edit, Rewriter
from ...rewrite.log import Refusal
from ...rewrite.upkeep import INLINE_RULE
from ...shapes import Expr, correct_declarations
from ...shapes.inference.info import as_ints
from ...shapes.inference.whole_model import visit_again
from ...support.text import listing, plural
from ..cleanup.branches import take_branch
from ..cleanup.dead_code import remove_uncalled_functions
from ..cleanup.inlining import inline_call
from ..common.sizes import assumed
from .declarations import first_node

if TYPE_CHECKING:
    from ...rows.following import Plan

Axes = Mapping[ir.Value, int]

_ROWS = "the number of rows"  # the symbol while a fixed size is followed


def resize_axes(rewriter: Rewriter, axes: Axes, size: str | int) -> None:
    """Raises Refusal where the rows cannot be followed."""
    name = size if isinstance(size, str) else _ROWS
    shared = _left_out(rewriter.model, axes)
    plan = _plan(rewriter, axes, name, None if isinstance(size, str) else size)

    def change_rows(anchor: ir.Node, _: Rewriter) -> None:
        from ...rows.mends import Mender  # kept out of start-up

        mended = list(dict.fromkeys(mend.node for mend in plan.all_mends()))
        nonempty = assumed(rewriter, *(node.outputs[0] for node in mended))
        fixed = {} if isinstance(size, str) else {name: size}
        sources = _measurable(rewriter) | {name: next(iter(axes.items()))}
        with rewriter.rewrite(anchor, _sentence(axes, size, mended), nonempty=nonempty) as edit:
            _declare(edit, plan, rewriter, fixed, name)
            for value in axes:
                for reader in value.consumers():
                    edit.alter(reader)
            mender = Mender(rewriter, edit, sources, fixed)
            for mend in plan.all_mends():
                mend.apply(mender)
        rewriter.infer_again()
        correct_declarations(rewriter.model, rewriter.shapes)
        if shared:
            sentence = f"Every row now gets the same {listing(shared)}. If each has its own, name"
            rewriter.remark(first_node(rewriter), f"{sentence} that axis too.", warn=True)

    rewriter.apply_at(change_rows, [first_node(rewriter)])


def _plan(rewriter: Rewriter, axes: Axes, name: str, size: int | None) -> "Plan":
    """A function must suit all its calls, so one that needs mending is inlined. A branch that never
    runs need not fit any shape, yet checkers hold it to the new ones, so it goes.
    """
    from ...rows.following import plan_resizing  # kept out of start-up
    from ...rows.step import LostError, Resizing

    model, (first, home) = rewriter.model, next(iter(axes.items()))
    measurable = frozenset([name, *_measurable(rewriter)])
    resizing = Resizing(name, _old_size(axes), home, measurable, size)
    if (opset := model.opset_imports.get("", FIRST_MODERN)) < FIRST_MODERN:
        reason = f"opset {opset} broadcasts in its own way. Run upgrade-opset before it"
        raise Refusal(first_node(rewriter).name, reason)
    while True:
        scope = visit_again(model, rewriter.shapes)
        try:
            plan = plan_resizing(scope, axes, resizing)
        except LostError as error:
            reason = f"along {first.name}[{home}], {error}{_advice(model, axes, error.node)}"
            raise Refusal(error.node.name, reason) from None
        if not plan.to_open:
            return plan
        _open(rewriter, [node for node in nested_nodes(model.graph) if node.name in plan.to_open])


def _open(rewriter: Rewriter, nodes: list[ir.Node]) -> None:
    calls = [node for node in nodes if not is_kind(node, "If")]
    rewriter.apply_at(inline_call, calls, name=INLINE_RULE)
    rewriter.apply_at(_inline_known_branch, [node for node in nodes if is_kind(node, "If")])
    for kept in (node for node in nodes if node.graph is not None):
        raise Refusal(kept.name, f"the body of {kept.name} would have to be inlined, and cannot be")
    if calls:
        remove_uncalled_functions(rewriter)
    rewriter.infer_again()


def _inline_known_branch(node: ir.Node, rewriter: Rewriter) -> None:
    condition = node.inputs[0]
    if values := as_ints(rewriter.shapes[condition].elements or [None]):
        take_branch(node, rewriter, bool(values[0]), assumed(rewriter, condition))


def _advice(model: ir.Model, axes: Axes, node: ir.Node) -> str:
    for value in filter(None, node.inputs):
        if value.is_initializer() and value.is_graph_input() and value.dtype == ir.DataType.INT64:
            return f". A caller may override '{value.name}', until fix-input makes it a constant"
    if others := _left_out(model, axes):
        return f". If there are rows in {listing(others)} too, name that axis as well"
    return ""


def _old_size(axes: Axes) -> int:
    value, axis = next(iter(axes.items()))
    size = list(value.shape or ())[axis]
    assert isinstance(size, int)
    return size


def _left_out(model: ir.Model, axes: Axes) -> list[str]:
    """The other inputs that look as if they had a row for each of these."""
    others = (value for value in required_inputs(model) if value not in axes)
    shapes = {str(value.name): list(value.shape or ()) for value in others}
    return [f"'{name}'" for name, dims in shapes.items() if _old_size(axes) in dims[:-1]]


def _measurable(rewriter: Rewriter) -> dict[str, tuple[ir.Value, int]]:
    """For each input symbol, an axis that has it."""
    tensors = (v for v in required_inputs(rewriter.model) if isinstance(v.type, ir.TensorType))
    inputs, shapes = {value.name: value for value in tensors}, rewriter.shapes
    return {
        symbol: (inputs[name], axis)
        for symbol in shapes.input_symbols
        for name, axis in reversed(shapes.symbols[symbol].axes)
        if name in inputs
    }


def _declare(
    edit: Edit, plan: "Plan", rewriter: Rewriter, fixed: Mapping[str, int], name: str
) -> None:
    """Each declared shape gets the new size on its axis of rows."""
    outputs, symbols = set(rewriter.model.graph.outputs), rewriter.shapes.symbols

    def declared(size: Expr) -> int | str | None:
        size = size.substitute(fixed)
        if not size.symbols:
            return size.as_int()
        others = [symbols.get(each) for each in size.symbols - {name}]
        is_named = all(each and each.is_input and each.named for each in others)
        return (size.as_symbol() or str(size)) if is_named else None

    for value, track in plan.tracks.items():
        if track.axis is None or (value.shape is None and value not in outputs):
            continue
        dims = list(map(declared, track.sizes))
        if value.shape is not None and len(value.shape) == len(dims):
            pairs = enumerate(zip(value.shape, dims, strict=True))
            shape = ir.Shape(new if at == track.axis else old for at, (old, new) in pairs)
        else:
            shape = ir.Shape(dims)
        edit.set_type(value, value.type, shape)
    makers = (mend.node.outputs[0] for mend in plan.all_mends())
    bodies = (body for top in plan.functions for body in (top, *top.subgraphs()))
    stale = [v for body in bodies for v in defined_values(body) if not v.is_initializer()]
    for value in (*stale, *(value for value in makers if value not in plan.tracks)):
        edit.set_type(value, value.type, value.shape if value in outputs else None)


def _sentence(axes: Axes, size: str | int, mended: list[ir.Node]) -> str:
    places = listing([f"{value.name}[{axis}]" for value, axis in axes.items()])
    change = f"Changed {places} from {_old_size(axes)} to {size}."
    if not mended:
        return f"{change} No node had the old size baked in."
    counts = Counter(node.op_type for node in mended).most_common()
    kinds = listing([f"{count:,} {op_type}" for op_type, count in counts], most=8)
    return f"{change} Mended {plural(len(mended), 'node')} that had the old size baked in: {kinds}."
