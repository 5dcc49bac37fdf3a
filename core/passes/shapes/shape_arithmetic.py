"""Computing each size once, with the fewest operators."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...model import subgraphs_of
from ...model.links import uses_of
from ...ops import Trait, is_kind
from ...rewrite import Edit, Rewriter, register
from ...rewrite.edit import is_used, needs_identity
from ...support.text import plural
from ..common.scopes import Scopes
from ..common.sizes import SizeAwarePass, assumed, op_with_axes, show
from .shape_recipes import Fixed, Numbers, PlannedNode, Planner, Recipe, Stock, cost, parts_of


@register
@dataclass(frozen=True)
class SimplifyShapeArithmetic(SizeAwarePass):
    """Replaces the arithmetic on shapes by constants, or by the fewest operators that give it.

    Symbolic inference knows what each Shape, and each Gather, Concat or Mul after it, holds: say
    [batch, 2*seq-1]. A value without symbols becomes a constant. One that the graph has already
    computed is reused, even if it was measured on another tensor. Any other is rebuilt from what
    is at hand, if that takes fewer operators.

    Only formulas that are exact for every input are used, never the bounds.
    """

    name = "simplify-shape-arithmetic"

    def run(self, rewriter: Rewriter) -> None:
        if rewriter.nodes(Trait.MEASURES):
            rewriter.apply(_Simplifier(rewriter).simplify)


class _Simplifier:
    """Visits nodes in order. A shape node is *open* until it is known to stay.

    Only what stays goes into the stock, so no recipe keeps alive what could have gone.
    """

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._scopes = Scopes(rewriter)
        self._stock = Stock(self._scopes)
        self._open: set[ir.Node] = set()
        for node in rewriter.nodes():
            if self._is_shape_node(node):
                self._open.add(node)
        self._shape_nodes = frozenset(self._open)
        for graph in rewriter.graphs():
            for value in graph.inputs:
                self._add_to_stock(value)

    def simplify(self, node: ir.Node, rewriter: Rewriter) -> None:
        if node not in self._shape_nodes:
            if node.op_type != "Constant":
                self._keep(node)
        elif self._has_outside_reader(node):
            self._settle(node)

    def _is_shape_node(self, node: ir.Node) -> bool:
        """Whether its result comes from shapes, and inference knows all of it."""
        is_measuring = is_kind(node, Trait.MEASURES)
        if not is_measuring and self._open.isdisjoint([v.producer() for v in node.inputs if v]):
            return False
        if node.domain or subgraphs_of(node):
            return False
        known = (self._rewriter.shapes[value].numbers for value in node.outputs)
        return all(numbers is not None and None not in numbers for numbers in known)

    def _has_outside_reader(self, node: ir.Node) -> bool:
        return any(
            value.is_graph_output() or not self._shape_nodes.issuperset(value.consumers())
            for value in node.outputs
        )

    def _settle(self, root: ir.Node) -> None:
        """Replace a node if that pays. If not it stays, and its inputs get their turn."""
        pending = [root]
        while pending:
            node = pending.pop()
            if node not in self._open or node.graph is None:
                continue
            self._rewriter.apply_at(self._rebuild, [node], name="simplify")
            if node.graph is not None:
                self._keep(node)
                pending += reversed(node.predecessors())

    def _rebuild(self, node: ir.Node, rewriter: Rewriter) -> None:
        for value in node.outputs:
            wanted = Numbers.of(rewriter.shapes[value])
            if wanted is None or not is_used(value):
                continue
            recipe = Planner(self._stock, node, rewriter.opset(node)).recipe(wanted)
            if recipe is None or not self._pays(recipe, node, value):
                continue
            sources = [p for p in parts_of(recipe) if not isinstance(p, Fixed | PlannedNode)]
            with rewriter.rewrite(
                node, _sentence(node, wanted, recipe), nonempty=assumed(rewriter, value, *sources)
            ) as edit:
                edit.replace(value, self._build(recipe, edit, node))

    def _pays(self, recipe: Recipe, node: ir.Node, value: ir.Value) -> bool:
        """Whether the recipe is shorter than the open nodes that now compute the value."""
        steps = cost(recipe)
        if isinstance(recipe, ir.Value) and needs_identity(value, recipe):
            steps = 1
        if len(node.outputs) > 1:
            return steps == 0
        replaced, pending = {node}, [node]
        while pending and len(replaced) <= steps:
            for source in pending.pop().inputs:
                maker = None if source is None else source.producer()
                if maker is None or maker in replaced:
                    continue
                if maker in self._open:
                    pending.append(maker)
                if maker in self._open or self._is_only_measured(maker):
                    replaced.add(maker)
        return len(replaced) > steps

    def _is_only_measured(self, node: ir.Node) -> bool:
        """Whether a node that computes data is there only for its shape."""
        if node in self._shape_nodes or node.op_type == "Constant":
            return False
        for value in node.outputs:
            if value.is_graph_output():
                return False
            for reader, _ in uses_of(value):
                if not is_kind(reader, Trait.MEASURES):
                    return False
        return True

    def _build(self, recipe: Recipe, edit: Edit, anchor: ir.Node) -> ir.Value:
        made: dict[Recipe, ir.Value] = {}
        for part in parts_of(recipe):
            if isinstance(part, Fixed):
                array = np.array(part.values, part.dtype.numpy()).reshape(part.shape)
                made[part] = edit.constant(array)
            elif isinstance(part, PlannedNode):
                inputs = [made[source] for source in part.inputs]
                if part.op_type == "Unsqueeze":
                    opset = self._rewriter.opset(anchor)
                    made[part] = op_with_axes(edit, "Unsqueeze", inputs[0], [0], opset)
                else:
                    attributes = {name: int(number) for name, number in part.attributes}
                    made[part] = edit.op(part.op_type, *inputs, **attributes)
                self._scopes.place_before(made[part], anchor)
                self._stock.add_value(made[part], part.gives)
            else:
                made[part] = part
        return made[recipe]

    def _keep(self, node: ir.Node) -> None:
        self._open.discard(node)
        for value in node.outputs:
            self._add_to_stock(value)

    def _add_to_stock(self, value: ir.Value) -> None:
        info, maker = self._rewriter.shapes[value], value.producer()
        if not value.name or info.sizes is None:
            return
        if info.static_shape is None:
            if maker is None or not self._is_only_measured(maker):
                self._stock.add_tensor(value, info.sizes)
        elif (numbers := Numbers.of(info)) is not None:
            self._stock.add_value(value, numbers)


def _sentence(node: ir.Node, wanted: Numbers, recipe: Recipe) -> str:
    holds = show(wanted.elements) if wanted.shape else wanted.elements[0]
    if isinstance(recipe, Fixed):
        return f"{node.name} gives {holds} for every input, so it is now a constant."
    if isinstance(recipe, ir.Value):
        return f"{node.name} gives {holds}, which '{recipe.name}' already holds."
    return f"{node.name} gives {holds}, which now takes {plural(cost(recipe), 'operator')}."
