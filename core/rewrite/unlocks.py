"""What one more step in a pipeline would unlock, gathered from the declines that name a remedy."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from ..model import all_nodes
from ..support.text import listing, plural
from .log import Remedy
from .pipeline import Entry, Pipeline, Slot
from .stages import PipelineRun
from .upkeep import UPGRADE


class Unlock(NamedTuple):
    sentence: str  # "13 LayerNormalizations would fuse at opset 17"
    rewrites: int
    step: str  # the entry to add
    before: Slot  # the first pass that waits for it
    pipeline: str  # the whole, with that step


def unlocks(run: PipelineRun) -> list[Unlock]:
    """One for each step, that with the most rewrites first."""
    waiting: dict[str, dict[str, tuple[Slot, Remedy]]] = defaultdict(dict)
    # What a newer opset would fuse would only be expanded again.
    is_lowered = any(row.pass_.opset_limit() for row in run.rows)
    for row in run.rows:
        for remark in row.remarks:
            if remark.remedy and not (is_lowered and remark.remedy.step.startswith(UPGRADE)):
                waiting[remark.remedy.step].setdefault(remark.node, (row.slot, remark.remedy))
    # A later pass may have done what an earlier one declined.
    left = {node.name for node in all_nodes(run.final.model)} if waiting else set()
    found = []
    for step, by_node in waiting.items():
        if declines := [decline for node, decline in by_node.items() if node in left]:
            slot, remedy = declines[0]
            counts = Counter(each.subject for _, each in declines)
            subjects = listing([plural(count, noun) for noun, count in counts.most_common()])
            pipeline = str(with_step(run.pipeline, step, slot))
            found.append(
                Unlock(f"{subjects} {remedy.outcome}", len(declines), step, slot, pipeline)
            )
    # The step may be there already, in a place where it cannot help.
    found = [unlock for unlock in found if unlock.pipeline != str(run.pipeline)]
    return sorted(found, key=lambda unlock: -unlock.rewrites)


def with_step(pipeline: Pipeline, step: str, before: Slot) -> Pipeline:
    """The step runs before that pass, and takes over from any other entry of its name."""
    [new] = Pipeline.parse(step).entries
    for old in (entry for entry in pipeline.entries if entry.name == new.name):
        new = _with_sizes_of(old, new)
    earlier, later = (
        tuple(entry for entry in part if entry.name != new.name)
        for part in (pipeline.entries[: before.entry], pipeline.entries[before.entry :])
    )
    return Pipeline((*Pipeline(earlier).added(new).entries, *later))


def _with_sizes_of(old: Entry, new: Entry) -> Entry:
    """A remedy names only the sizes that are still free, so those pinned already must stay."""
    if not hasattr(new, "sizes"):
        return new
    merged: dict[str, Any] = {"sizes": (*getattr(old, "sizes", ()), *new.sizes)}
    return replace(old, **merged)
