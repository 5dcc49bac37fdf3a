"""The diff of any two models. Names play no part in it, except to break ties."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import onnx_ir as ir

from ..support.text import plural
from .borders import (
    function_aliases,
    function_changes,
    interface_changes,
    opset_changes,
    pair_borders,
)
from .differences import Detail, Differences
from .matching import Matching
from .outline import OUTPUT, Item, Outline
from .regions import Group, group_changes

_MOST_LINES = 8  # of a summary


@dataclass(frozen=True)
class Change:
    before: str  # the node's id in a
    after: str  # and in b
    operator: str  # in b
    details: tuple[Detail, ...]

    def __str__(self) -> str:
        return f"{self.after}: {'; '.join(map(str, self.details))}"

    def to_json(self) -> dict[str, Any]:
        gaps = [d.largest_difference for d in self.details if d.largest_difference is not None]
        return {
            "node": self.after,
            "before": self.before,
            "op": self.operator,
            "kinds": list(dict.fromkeys(detail.kind for detail in self.details)),
            "details": [detail.text for detail in self.details],
            # JSON has no infinity.
            "largest_difference": max(gaps) if gaps and math.isfinite(max(gaps)) else None,
        }


@dataclass(frozen=True, eq=False, repr=False)
class ModelDiff:
    added: tuple[str, ...]  # ids in b
    removed: tuple[str, ...]  # ids in a
    changed: tuple[Change, ...]
    groups: tuple[Group, ...]
    # From b to a: the ids of all matched nodes, changed or not, and the names of the main graph's.
    twins: dict[str, str]
    input_twins: dict[str, str]
    output_twins: dict[str, str]
    # Sentences.
    interface: tuple[str, ...]
    opsets: tuple[str, ...]
    unchecked: tuple[str, ...]  # what could not be compared, and so may differ even if `is_empty`
    matching: Matching  # for `text_diff`
    to_html: Callable[[], str] | None = None  # given from above, where pages are made

    def __repr__(self) -> str:
        lines = [f"{group.count} × {group.title}" for group in self.groups]
        lines += [*self.opsets, *self.interface]
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES:,} more"]
        return "\n".join([f"{self.headline}: {self.counts}", *lines, *self.unchecked])

    def _repr_html_(self) -> str | None:
        return self.to_html() if self.to_html else None

    @property
    def is_empty(self) -> bool:
        return not (self.added or self.removed or self.changed or self.interface or self.opsets)

    @property
    def headline(self) -> str:
        if not self.is_empty:
            return "Differences"
        return "Same structure, weights not compared" if self.unchecked else "No difference"

    @property
    def counts(self) -> str:
        return f"{len(self.removed)} removed, {len(self.added)} added, {len(self.changed)} changed"

    @cached_property
    def changes_by_node(self) -> dict[str, Change]:
        """By its id in a, and before all by its id in b."""
        return {c.before: c for c in self.changed} | {c.after: c for c in self.changed}

    def to_json(self) -> dict[str, Any]:
        def unmatched(outline: Outline) -> list[dict[str, str]]:
            items = _nodes(outline)
            return [
                {"node": i.name, "op": i.operator} for i in items if i not in self.matching.twin
            ]

        return {
            "added": unmatched(self.matching.b),
            "removed": unmatched(self.matching.a),
            "changed": [change.to_json() for change in self.changed],
            "groups": [{"count": group.count, "title": group.title} for group in self.groups],
            "interface": list(self.interface),
            "opsets": list(self.opsets),
            "unchecked": list(self.unchecked),
        }


def diff_models(a: ir.Model, b: ir.Model) -> ModelDiff:
    aliases = function_aliases(a, b)
    old, new = Outline(a, {}), Outline(b, aliases)
    matching = Matching(old, new, pair_borders(old, new))
    twin = matching.twin
    differences = Differences(matching)
    changed = {
        item: details
        for item in old.items
        if item in twin and (details := differences.between(item, twin[item]))
    }
    missing = len(differences.uncompared)
    unchecked = f"The values of {plural(missing, 'weight')} were not compared: a file is missing"
    inputs, outputs = new.borders[""]
    return ModelDiff(
        added=tuple(item.name for item in _nodes(new) if item not in twin),
        removed=tuple(item.name for item in _nodes(old) if item not in twin),
        changed=tuple(
            Change(twin[item].name, item.name, item.operator, changed[twin[item]])
            for item in _nodes(new)
            if twin.get(item) in changed
        ),
        groups=group_changes(matching, differences, changed),
        twins=_twin_names(_nodes(new), twin),
        input_twins=_twin_names(inputs, twin),
        output_twins=_twin_names(outputs, twin),
        interface=(
            *interface_changes(old, new, twin),
            *_output_changes(changed),
            *function_changes(a, b, aliases),
        ),
        opsets=tuple(opset_changes(a, b)),
        unchecked=(unchecked,) if missing else (),
        matching=matching,
    )


def _nodes(outline: Outline) -> list[Item]:
    return sorted((i for i in outline.items if i.node is not None), key=lambda i: i.position)


def _twin_names(items: list[Item], twin: dict[Item, Item]) -> dict[str, str]:
    return {item.name: twin[item].name for item in items if item in twin}


def _output_changes(changed: dict[Item, tuple[Detail, ...]]) -> Iterator[str]:
    for item, details in changed.items():
        if item.operator == OUTPUT:
            where = f" of {item.scope[0]}" if item.scope[0] else ""
            yield from (f"Output {item.name}{where} has another {detail}" for detail in details)
