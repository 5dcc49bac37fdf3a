"""Proving that a group's rows are independent, so that padding them changes no result.

Take one size, such as `batch`, and compare a run at its real value with a run on padded inputs.
Each tensor must then be one of these, which is shown node by node:

- the same in both runs;
- a tensor of *rows*: one axis is a multiple of the size, and the real run's tensor is the leading
  part of the padded run's along it;
- a small tensor of *sizes*, whose elements are known as formulas.

The first node that `rows/rules.py` has no argument for ends the proof.
"""

import onnx_ir as ir

from ..model import operator_name
from ..model.graphs import read_values
from ..ops import Trait, is_kind, is_random
from ..rows.rules import rule_for
from ..rows.view import Operand, Rows
from ..shapes import symbol
from ..shapes.inference.standalone import Facts


def obstacle(graph: ir.Graph, facts: Facts, size: str, symbols: frozenset[str]) -> str | None:
    """Why `size`, one of the inputs' `symbols`, must not be padded. None if it may be."""
    proof = _Proof(facts, size, symbols)
    for value in graph.inputs:
        if not proof.take_input(value):
            return f"{value.name} has it on more than one axis"
    for node in graph:
        if not proof.take_node(node, graph.opset_imports.get("", 0)):
            return f"{node.name} ({operator_name(node)}) may mix its rows"
    for value in graph.outputs:
        if value in proof.sizes and facts(value).elements is None:
            return f"{value.name} is computed from it"
    return None


class _Proof:
    def __init__(self, facts: Facts, size: str, symbols: frozenset[str]) -> None:
        self._facts, self._size, self._symbols = facts, size, symbols
        self.rows: dict[ir.Value, int] = {}  # each with its axis
        self.sizes: set[ir.Value] = set()

    def take_input(self, value: ir.Value) -> bool:
        if self._take_known(value):
            return True
        is_affected = any(self._size in size.symbols for size in self._facts(value).sizes or ())
        return not is_affected or self._take_rows(value)

    def take_node(self, node: ir.Node, opset: int) -> bool:
        if not any(value in self.rows or value in self.sizes for value in read_values(node)):
            return True
        outputs = [value for value in node.outputs if value.name]
        if all(map(self._take_known, outputs)):
            return True
        rule = None if is_random(node) else rule_for(node)
        if rule is None or not all(map(self._take_rows, outputs)) or not self._keeps_length(node):
            return False
        inputs = [None if value is None else self._operand(value) for value in node.inputs]
        result = self._facts(outputs[0]).sizes or (), self.rows[outputs[0]]
        return rule(Rows(node, opset, node.attributes, inputs, result))

    def _operand(self, value: ir.Value) -> Operand:
        return Operand(self._facts(value), self.rows.get(value), value in self.sizes)

    def _take_known(self, value: ir.Value) -> bool:
        """A tensor with a formula for each element needs no argument about how it was made."""
        numbers = self._facts(value).numbers
        if numbers is None or any(n is None or not n.symbols <= self._symbols for n in numbers):
            return False
        if any(n is not None and self._size in n.symbols for n in numbers):
            self.sizes.add(value)
        return True

    def _take_rows(self, value: ir.Value) -> bool:
        """Whether the value has the shape of a tensor of rows."""
        sizes = self._facts(value).sizes
        # A size that a node settles may depend on ours without naming it.
        if sizes is None or not all(size.symbols <= self._symbols for size in sizes):
            return False
        axes = [axis for axis, size in enumerate(sizes) if self._size in size.symbols]
        factor = sizes[axes[0]].exact_div(symbol(self._size)) if len(axes) == 1 else None
        if factor is None or self._size in factor.symbols:
            return False
        self.rows[value] = axes[0]
        return True

    def _keeps_length(self, node: ir.Node) -> bool:
        tensors = [value for value in (*node.inputs, *node.outputs) if value in self.rows]
        lengths = {(self._facts(value).sizes or ())[self.rows[value]] for value in tensors if value}
        return len(lengths) == 1 or is_kind(node, Trait.RESHAPES)
