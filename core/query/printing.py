"""A graph, or some of its nodes, as a query that matches them."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx_ir as ir

from ..ops.attributes import plain_value
from ..support.errors import InputError
from .syntax import KEYWORDS, PLAIN_NAME, PLAIN_VARIABLE

# A longer list or text is data, such as a tree ensemble's, and no part of a pattern.
_LONGEST_LIST = 12
_LONGEST_TEXT = 64


def print_query(graph: ir.Graph, nodes: Iterable[ir.Node | str] | None = None) -> str:
    """One line a node. `nodes` selects some of the graph's own nodes, or gives their ids."""
    chosen = list(graph) if nodes is None else _selected(graph, nodes)
    names = VariableNames()
    lines = [f"  {_statement(node, names)}" for node in chosen]
    feeders = {value.producer() for node in chosen for value in node.inputs if value is not None}
    # Two roots that look alike would otherwise both match the same node, in every combination.
    distinct = " distinct" if sum(node not in feeders for node in chosen) > 1 else ""
    title = word(graph.name or "graph") if nodes is None else "selection"
    return "\n".join([f"def {title}{distinct} {{", *lines, "}\n"])


def _selected(graph: ir.Graph, nodes: Iterable[ir.Node | str]) -> list[ir.Node]:
    ids = {node if isinstance(node, str) else str(node.name) for node in nodes}
    chosen = [node for node in graph if node.name in ids]
    if strangers := ids - {str(node.name) for node in chosen}:
        raise InputError(f"The graph '{graph.name}' has no node '{min(strangers)}' of its own.")
    if not chosen:
        raise InputError("Select at least one node to make a query from.")
    return chosen


class VariableNames:
    """A variable for each tensor. A subgraph may reuse the name of a tensor that it captures."""

    def __init__(self) -> None:
        self.given: dict[ir.Value, str] = {}
        self._taken: set[str] = set()
        self._attempts: dict[str, int] = {}

    def __getitem__(self, value: ir.Value | None) -> str:
        if value is None or not value.name:
            return "_"
        if value not in self.given:
            name = value.name
            while name in self._taken:
                self._attempts[value.name] = self._attempts.get(value.name, 1) + 1
                name = f"{value.name}_{self._attempts[value.name]}"
            self._taken.add(name)
            self.given[value] = "%" + (name if re.fullmatch(PLAIN_VARIABLE, name) else quote(name))
        return self.given[value]


def _statement(node: ir.Node, names: VariableNames) -> str:
    values = {name: plain_value(attribute) for name, attribute in node.attributes.items()}
    tests = [f"{word(name)}={setting_text(v)}" for name, v in values.items() if _is_testable(v)]
    inputs = [names[value] for value in node.inputs]
    return call_text([names[value] for value in node.outputs], node, tests, inputs)


def call_text(outputs: list[str], node: ir.Node, settings: list[str], inputs: list[str]) -> str:
    """`%y = domain.Op<name=value>(%x)`."""
    attributes = f"<{', '.join(settings)}>" if settings else ""
    results = f"{', '.join(outputs)} = " if outputs else ""
    return f"{results}{operator_text(node)}{attributes}({', '.join(inputs)})"


def operator_text(node: ir.Node) -> str:
    domain = [word(part) for part in node.domain.split(".")] if node.domain else []
    return ".".join([*domain, word(node.op_type)])


def _is_testable(value: Any) -> bool:
    if isinstance(value, tuple):
        return len(value) <= _LONGEST_LIST and all(map(_is_testable, value))
    return len(value) <= _LONGEST_TEXT if isinstance(value, str) else isinstance(value, int | float)


def setting_text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(setting_text, value))}]"
    if isinstance(value, float):
        return str(np.float32(value))  # the shortest digits that give this float back
    return quote(value) if isinstance(value, str) else str(value)


def word(text: str) -> str:
    return text if re.fullmatch(PLAIN_NAME, text) and text not in KEYWORDS else quote(text)


def quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
