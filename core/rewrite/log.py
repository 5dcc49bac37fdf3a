"""The rewrite log: what a pass did, and what it declined. It holds node ids, never nodes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Rewrite:
    pass_name: str
    rule: str
    node: str  # where the rule matched; `PASS{skip=NODE}` switches this rewrite off
    sentence: str
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    altered: tuple[str, ...] = ()  # a new attribute or operand; merely rewired readers are not
    formula: str = ""
    # Symbols that must be at least 1 for the rewrite to hold.
    assumes_nonempty: tuple[str, ...] = ()
    # Names whose input axes it may need to be equally long.
    assumes_equal: tuple[str, ...] = ()
    # For each added node that was copied from a function's body: its id, and that of the original.
    copies: tuple[tuple[str, str], ...] = ()

    @property
    def touched(self) -> tuple[str, ...]:
        return self.removed + self.added + self.altered


@dataclass(frozen=True)
class Remedy:
    """The one step that a declined rewrite still lacks."""

    step: str  # as written in a pipeline: `upgrade-opset{to=17}`
    subject: str  # a noun that can be counted: "LayerNormalization"
    outcome: str  # what follows the count and the noun: "would fuse at opset 17"


@dataclass(frozen=True)
class Remark:
    """A rule matched at a node, and then declined."""

    pass_name: str
    rule: str
    node: str
    sentence: str
    is_warning: bool = False  # nobody should use the result without having read it
    remedy: Remedy | None = None


@dataclass(frozen=True)
class Report:
    """The whole account of one run of one pass."""

    rewrites: tuple[Rewrite, ...] = ()
    remarks: tuple[Remark, ...] = ()
    operator_delta: Counter[str] = field(default_factory=Counter)
    error: str | None = None  # the pass threw or made an invalid graph, and was undone
    # The part of `operator_delta` that lies in the bodies of fused nodes and groups.
    body_delta: Counter[str] = field(default_factory=Counter)
    is_refusal: bool = False  # the `error` is no fault: the model does not allow what was asked

    @property
    def shown_delta(self) -> Counter[str]:
        """`operator_delta` with each fused node and group as one operator."""
        return total_delta([self.operator_delta, {op: -n for op, n in self.body_delta.items()}])


def total_delta(deltas: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for delta in deltas:
        total.update(delta)
    return Counter({op: change for op, change in total.items() if change})


def originals_of_copies(rewrites: Iterable[Rewrite]) -> dict[str, str]:
    """For each inlined node, the node of a function's body that it stands for."""
    originals: dict[str, str] = {}
    for rewrite in rewrites:
        originals |= {copy: originals.get(source, source) for copy, source in rewrite.copies}
    return originals


class Decline(Exception):
    """Raised by a rule that has matched and must not fire. The reason becomes a remark."""

    remedy: Remedy | None = None


class Postpone(Decline):
    """A decline by a rule whose every other condition holds, so that the remedy is a promise."""

    def __init__(self, reason: str, remedy: Remedy) -> None:
        super().__init__(reason)
        self.remedy = remedy


class Refusal(Exception):
    """Raised by a pass that cannot do what it was asked to. All that it has done is undone."""

    def __init__(self, node: str | None, reason: str) -> None:
        """`node` is the id of the one that stands in the way."""
        super().__init__(reason)
        self.node = str(node)


def ancestry(node: str, log: Sequence[Rewrite]) -> tuple[list[Rewrite], list[str]]:
    """The rewrites that led to a node, oldest first, and the original nodes that it came from."""
    lineage = {node: None}
    history = []
    for rewrite in reversed(log):
        if any(name in lineage for name in rewrite.added + rewrite.altered):
            history.append(rewrite)
            for name in rewrite.added:
                lineage.pop(name, None)
            lineage.update(dict.fromkeys(rewrite.removed + rewrite.altered))
    return history[::-1], list(lineage)


def descendants(nodes: Iterable[str], later: Sequence[Rewrite]) -> set[str]:
    """The nodes, with those that later rewrites made from them."""
    family = set(nodes)
    for rewrite in later:
        if not family.isdisjoint(rewrite.removed):
            family.update(rewrite.added + rewrite.altered)
    return family
