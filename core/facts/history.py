"""Where a node came from and what became of a rewrite's nodes, read from the log."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from ..rewrite import PipelineRun, Remark, Rewrite
from ..rewrite.log import ancestry, descendants
from ..support.text import with_short_names
from ..workspace.workspace import Workspace
from . import panel
from .panel import Block, Link, link, node_link

_MOST_LINES = 12
_LARGEST_FAMILY = 2000  # nodes

Positions = Mapping[str, Sequence[int]]  # in a log, by node id
NodesOf = Callable[[Rewrite], Iterable[str]]
# The last rewrites that led to some nodes, and their original nodes as ids and as links.
_Family = tuple[Sequence[int], list[str], list[str | Link]]


def _positions(log: Sequence[Rewrite], nodes_of: NodesOf) -> Positions:
    positions = defaultdict(list)
    for position, rewrite in enumerate(log):
        for node in nodes_of(rewrite):
            positions[node].append(position)
    return dict(positions)


def _made(rewrite: Rewrite) -> tuple[str, ...]:
    return rewrite.added + rewrite.altered


def _used(rewrite: Rewrite) -> tuple[str, ...]:
    return rewrite.removed + rewrite.altered


def _reached(
    log: Sequence[Rewrite], nodes: Iterable[str], positions: Positions, leads_to: NodesOf
) -> list[int]:
    """The only rewrites that can matter to these nodes, so that no answer reads the whole log.

    Empty for a family that is too large to follow for each of its members.
    """
    pending, found, size = list(nodes), set(), 0
    while pending:
        for position in positions.get(pending.pop(), ()):
            if position not in found:
                rewrite = log[position]
                size += len(rewrite.removed) + len(rewrite.added) + len(rewrite.altered)
                if size > _LARGEST_FAMILY:
                    return []
                found.add(position)
                pending += leads_to(rewrite)
    return sorted(found)


class Spotlights:
    """The nodes to show for each rewrite of a log, in the diff of that log's two ends."""

    def __init__(self, log: Sequence[Rewrite]) -> None:
        self._log, self._removers = log, _positions(log, lambda rewrite: rewrite.removed)

    def at(self, position: int) -> list[str]:
        log, rewrite = self._log, self._log[position]
        reached = _reached(log, _made(rewrite), self._removers, _made)
        made = descendants(_made(rewrite), [log[n] for n in reached if n > position])
        return list(dict.fromkeys([rewrite.node, *rewrite.touched, *sorted(made)]))


class NodeHistory:
    def __init__(self, workspace: Workspace, run: PipelineRun) -> None:
        self._log = log = run.log
        self._originals = workspace.index(run.original).nodes
        self._makers = _positions(log, _made)
        self._removers = _positions(log, lambda rewrite: rewrite.removed)
        self._families: dict[int, _Family] = {}
        self._links = {}  # to each rewrite, by its identity
        self._declined: dict[str, list[Remark]] = defaultdict(list)
        for row in run.rows:
            show = run.pipeline.name_of(row.slot)
            for number, rewrite in enumerate(row.rewrites, start=1):
                self._links[id(rewrite)] = link(row.pass_.name, "rewrite", show=show, number=number)
            for remark in row.remarks:
                self._declined[remark.node].append(remark)

    def blocks(self, node: str) -> list[Block]:
        """The rewrites that made, changed or removed the node, and the passes that declined to."""
        log = self._log
        makers = self._makers.get(node, ())
        earlier, sources, links = self._family(makers[-1]) if makers else ((), [], [])
        positions = {*earlier, *makers, *self._removers.get(node, ())}
        lines = [
            panel.text(self._links[id(log[n])], f": {with_short_names(log[n].sentence)}")
            for n in sorted(positions)[-_MOST_LINES:]
        ]
        blocks = [panel.heading("Rewrites"), *lines] if lines else []
        if sources and sources != [node]:
            blocks.append(panel.text("Comes from ", links))
        if declined := self._declined.get(node):
            blocks.append(panel.heading("Why not"))
            blocks += [
                panel.text(f"{remark.pass_name}: {with_short_names(remark.sentence)}")
                for remark in declined
            ]
        return blocks

    def _family(self, position: int) -> _Family:
        """It is the same for all the nodes that this rewrite was the last to make or alter."""
        if position not in self._families:
            log, node = self._log, _made(self._log[position])[0]
            reached = _reached(log, [node], self._makers, _used)
            reached = [n for n in reached if n <= position]
            made_by, ancestors = ancestry(node, [log[n] for n in reached])
            lineage = {id(rewrite) for rewrite in made_by}
            originals = (self._originals[name] for name in ancestors if name in self._originals)
            sources = [
                str(each.name) for each in originals if reached and each.op_type != "Constant"
            ]
            rewrites = [n for n in reached if id(log[n]) in lineage][-_MOST_LINES:]
            self._families[position] = (
                rewrites,
                sources,
                panel.joined(list(map(node_link, sources))),
            )
        return self._families[position]
