"""The nodes that a pass must leave alone, as its `blocklist` option names them.

An entry is read as the first of these that it can be:

- a position (`5`) or an inclusive range (`0-3`), counted from 0 in the main graph's node list;
- an operator type (`Conv`, `com.microsoft.Gelu`), which need not occur in the model;
- a node's id. `id:5` or `id:Conv` says that an id is meant.
"""

import functools
import re
from collections.abc import Iterable

import onnx
import onnx_ir as ir

from ..model import all_nodes, operator_name, subgraphs_of
from ..model.graphs import nested_nodes
from ..shapes import RULES
from ..support.errors import PipelineError, UnknownNameError, suggestion
from ..support.text import plural

HELP = "Operator types, positions such as 0-3,5, and ids of nodes."
_ID_PREFIX = "id:"
_POSITIONS = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_ALMOST_POSITIONS = re.compile(r"[-0-9.:\s]+|[0-9]+-.*")


class Blocklist:
    """Make it before the pass edits the model. Raises PipelineError for an entry that is wrong."""

    def __init__(self, entries: Iterable[str], model: ir.Model) -> None:
        self._top = list(model.graph)
        self._by_id = {str(node.name): node for node in all_nodes(model)}
        self._types = operator_types(model)
        self._reasons: dict[ir.Node, str] = {}
        for entry in dict.fromkeys(entries):
            for node, reason in self._matches(entry):
                self._reasons.setdefault(node, reason)
        for node in list(self._reasons):
            for _, body in subgraphs_of(node):
                for inner in nested_nodes(body):
                    self._reasons.setdefault(inner, f"it is inside the blocklisted {node.name}")

    def __contains__(self, node: ir.Node) -> bool:
        return node in self._reasons

    def reason(self, node: ir.Node) -> str | None:
        """Why a node is blocked, worded to follow "Kept conv1: ". None if it is not."""
        return self._reasons.get(node)

    def _matches(self, written: str) -> list[tuple[ir.Node, str]]:
        entry = written.strip()
        if match := _POSITIONS.fullmatch(entry):
            positions = self._positions(entry, int(match[1]), int(match[2] or match[1]))
            return [(self._top[at], f"its position, {at}, is blocklisted") for at in positions]
        if entry in self._types:
            nodes = (node for node in self._by_id.values() if has_type(node, {entry}))
            return [(node, f"{entry} is blocklisted") for node in nodes]
        for name in (written.removeprefix(_ID_PREFIX), entry):
            if name in self._by_id:
                return [(self._by_id[name], "it is blocklisted")]
        if _ALMOST_POSITIONS.fullmatch(entry):
            raise PipelineError(
                f"The blocklist entry '{entry}' is malformed: positions read like 0-3,5."
            )
        raise UnknownNameError(
            f"The blocklist entry '{entry}' is no operator type, and no node has that id."
            + suggestion(entry, sorted([*self._types, *self._by_id])),
            written,
        )

    def _positions(self, entry: str, first: int, last: int) -> range:
        if first > last:
            raise PipelineError(f"The blocklist range '{entry}' is reversed: write {last}-{first}.")
        if first >= len(self._top):
            raise UnknownNameError(
                f"The blocklist entry '{entry}' matches no node: the graph has "
                f"{plural(len(self._top), 'node')}, and positions count from 0.",
                entry,
            )
        return range(first, min(last + 1, len(self._top)))


def entry_for(node_id: str, model: ir.Model) -> str:
    """The entry that blocks exactly this node, for a click in the page to write."""
    is_ambiguous = (
        _POSITIONS.fullmatch(node_id)
        or node_id in operator_types(model)
        or node_id.startswith(_ID_PREFIX)
        or node_id != node_id.strip()
    )
    return _ID_PREFIX + node_id if is_ambiguous else node_id


def has_type(node: ir.Node, types: set[str] | frozenset[str]) -> bool:
    """An operator of another domain answers to its type with or without the domain."""
    return node.op_type in types or operator_name(node) in types


def operator_types(model: ir.Model) -> frozenset[str]:
    """Every way to write an operator of ONNX, of Passlens or of this model."""
    used = {(node.domain, node.op_type) for node in all_nodes(model)}
    return known_types() | _spellings(used)


@functools.cache
def known_types() -> frozenset[str]:
    standard = {(schema.domain, schema.name) for schema in onnx.defs.get_all_schemas()}
    return _spellings(standard.union(RULES.operators()))


def _spellings(operators: set[tuple[str, str]]) -> frozenset[str]:
    qualified = {f"{domain}.{name}" for domain, name in operators if domain}
    return frozenset(qualified | {name for _, name in operators})
