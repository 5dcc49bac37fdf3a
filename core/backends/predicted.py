"""A phone's accelerator, which cannot run here. What it takes is predicted from a table."""

from typing import ClassVar

import onnx_ir as ir

from ..model import dtype_name, operator_name
from ..shapes import Shapes
from ..support.text import listing
from .base import Backend
from .caveats import Subject, holds
from .operator_tables import shipped_table

_TYPES = frozenset(ir.DataType) - {ir.DataType.STRING}


class Predicted(Backend):
    """As onnxruntime's usability checker does, it asks for fixed sizes."""

    package = "onnxruntime"
    executes = False
    predicts = True
    table: ClassVar[str]  # a file of onnxruntime's package
    max_rank: ClassVar[int | None] = None

    def refusal(self, node: ir.Node, opset: int, shapes: Shapes) -> str | None:
        return self.table_refusal(node, opset, shapes) or self.size_refusal(node, shapes)

    def table_refusal(self, node: ir.Node, opset: int, shapes: Shapes) -> str | None:
        """What would still be in the way if the sizes were fixed."""
        name, caveats = operator_name(node), shipped_table(self.table).caveats(node)
        if caveats is None:
            return f"{name} is not in {self.name}'s table"
        for caveat in caveats:
            if holds(caveat, Subject(node, opset, shapes)) is False:
                return f'{self.name}\'s table says of {name} "{caveat}"'
        rank = max((shapes[value].rank or 0 for value in _tensors(node)), default=0)
        if self.max_rank is not None and rank > self.max_rank:
            return f"{self.name} takes at most {self.max_rank} axes, and this {name} has {rank}"
        return self.type_refusal(node, shapes, _TYPES)

    def size_refusal(self, node: ir.Node, shapes: Shapes) -> str | None:
        symbols = dynamic_sizes(node, shapes)
        if symbols is None or not symbols.issubset(shapes.input_symbols):
            return f"{self.name} needs fixed sizes, and only a run settles one of this node's"
        if symbols:
            return f"{self.name} needs fixed sizes, and {listing(sorted(symbols))} can vary"
        return None

    def assumptions(self, node: ir.Node, opset: int, shapes: Shapes) -> list[str]:
        name, subject = operator_name(node), Subject(node, opset, shapes)
        caveats = shipped_table(self.table).caveats(node) or ()
        unchecked = [caveat for caveat in caveats if holds(caveat, subject) is None]
        found = [f'{name} meets "{". ".join(unchecked)}"'] if unchecked else []
        # The tables are silent on types. Constants are mostly axes and shapes, so results tell.
        types = {shapes[value].dtype for value in node.outputs} - {ir.DataType.FLOAT}
        return found + [f"{name} can give {dtype_name(t)}" for t in sorted(filter(None, types))]


def dynamic_sizes(node: ir.Node, shapes: Shapes) -> set[str] | None:
    """The symbols in the shapes of its tensors. None if one of them has no known rank."""
    known = [shapes[value].sizes for value in _tensors(node)]
    if None in known:
        return None
    return {name for sizes in known for size in sizes or () for name in size.symbols}


def _tensors(node: ir.Node) -> list[ir.Value]:
    return [value for value in (*node.inputs, *node.outputs) if value is not None and value.name]
