"""What differs between two stages, read from their node ids and the rewrite log."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from ..model import all_nodes
from ..model.scopes import ModelIndex
from ..rewrite import PipelineRun, Rewrite


@dataclass(frozen=True)
class Changes:
    before: dict[str, str]  # node id -> "removed" or "altered"
    after: dict[str, str]  # node id -> "added" or "altered"
    successors: dict[str, str]  # an added node -> the removed one whose result it now makes


def operators_by_id(run: PipelineRun) -> dict[str, str]:
    """The operator of every node of every stage."""
    operators = {str(node.name): node.op_type for node in all_nodes(run.original.model)}
    for _, entry in groupby((s for s in run.steps if s.report.rewrites), lambda s: s.slot.entry):
        for step in entry:
            operators.update(step.written)  # since an inner stage's model is slow to make
        operators.update((str(node.name), node.op_type) for node in all_nodes(step.after.model))
    return operators


def find_changes(before: ModelIndex, after: ModelIndex, log: Sequence[Rewrite]) -> Changes:
    removed = {name: "removed" for name in before.nodes if name not in after.nodes}
    added = {name: "added" for name in after.nodes if name not in before.nodes}
    altered = {
        name: "altered"
        for rewrite in log
        for name in rewrite.altered + rewrite.added
        if name in before.nodes and name in after.nodes
    }
    heirs = {}
    for name in added:
        for value in after.nodes[name].outputs:
            earlier = before.tensors.get(after.key_of.get(value, ""))
            maker = earlier and earlier.producer()
            if maker and maker.name in removed and maker.op_type != "Constant":
                heirs[str(maker.name)] = name
                break
    successors = {name: predecessor for predecessor, name in heirs.items()}
    return Changes(altered | removed, altered | added, successors)


def group_rewrites(
    log: Sequence[Rewrite], operator_of: Mapping[str, str]
) -> list[tuple[str, int, int]]:
    """Rewrites of the same operators: a title, their count and the first one's index."""
    titles = [_title(rewrite, operator_of) for rewrite in log]
    return [(title, count, titles.index(title)) for title, count in Counter(titles).most_common()]


def _title(rewrite: Rewrite, operator_of: Mapping[str, str]) -> str:
    old = _operators(rewrite.altered + rewrite.removed[::-1], operator_of)
    new = _operators(rewrite.altered + rewrite.added, operator_of)
    if old and new:
        return f"{old} → {new}"
    return f"{new} added" if new else f"{old or 'A constant'} removed"


def _operators(nodes: Sequence[str], operator_of: Mapping[str, str]) -> str:
    names = list(dict.fromkeys(operator_of.get(node, "Constant") for node in nodes))
    names = [name for name in names if name != "Constant"]
    return "+".join(names[:4]) + "+…" * (len(names) > 4)
