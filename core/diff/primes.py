"""Two models on one screen, where a name must mean one thing.

An exporter numbers its nodes, so one more node shifts all the later names. The second model is
shown with a prime on each name that the first has for something else: `Relu_3′`.
"""

from dataclasses import replace
from typing import NamedTuple

import onnx_ir as ir

from ..model.scopes import ModelIndex
from ..rewrite.names import rename
from .model_diff import ModelDiff
from .regions import Group, Region

PRIME = "′"


class Primed(NamedTuple):
    model: ir.Model  # the second, or a copy of it
    diff: ModelDiff  # with the ids of that copy
    has_primes: bool


def with_primes(first: ModelIndex, second: ModelIndex, diff: ModelDiff) -> Primed:
    nodes = {n for n in second.nodes.keys() & first.nodes.keys() if diff.twins.get(n) != n}
    changed = {change.after for change in diff.changed}

    def is_same(old: ir.Value, new: ir.Value) -> bool:
        if new.is_graph_input() or new.is_graph_output():
            return True  # bounds and inputs go by these names
        maker, other = new.producer(), old.producer()
        if maker and other and maker.op_type != "Constant":
            return diff.twins.get(str(maker.name)) == other.name and old.index() == new.index()
        uses = {(diff.twins.get(str(node.name)), port) for node, port in new.uses()}
        is_read_alike = uses == {(node.name, port) for node, port in old.uses()}
        return is_read_alike and changed.isdisjoint(node.name for node in new.consumers())

    shared = second.tensors.keys() & first.tensors.keys()
    tensors = [key for key in shared if not is_same(first.tensors[key], second.tensors[key])]
    # A Constant is drawn as a row of its readers, and matched as one.
    nodes -= {name for name in nodes if second.nodes[name].op_type == "Constant"}
    if not (nodes or tensors):
        return Primed(second.model, diff, False)
    copy = ModelIndex(second.model.clone())
    for key in tensors:
        rename(copy.tensors[key], f"{copy.tensors[key].name}{PRIME}")
    for name in nodes:
        copy.nodes[name].name = name + PRIME
    return Primed(copy.model, _with_ids_of(copy, diff), True)


def _with_ids_of(copy: ModelIndex, diff: ModelDiff) -> ModelDiff:
    def shown(name: str) -> str:
        return str(copy.nodes[name].name)

    def in_copy(group: Group) -> Group:
        regions = (Region(r.before, tuple(map(shown, r.after))) for r in group.regions)
        return Group(group.title, tuple(regions))

    return replace(
        diff,
        added=tuple(map(shown, diff.added)),
        changed=tuple(replace(change, after=shown(change.after)) for change in diff.changed),
        groups=tuple(map(in_copy, diff.groups)),
        twins={shown(name): twin for name, twin in diff.twins.items()},
    )
