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
_USUAL_FAMILY = 100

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


class _Search:
    """Finds the only rewrites that can matter to some nodes, so that no answer reads the whole log.

    A page asks about every node. Each question earns credit, which keeps their total cost linear.
    """

    def __init__(self, log: Sequence[Rewrite], positions: Positions, leads_to: NodesOf) -> None:
        self._log, self._positions, self._leads_to = log, positions, leads_to
        self._credit = 4 * _LARGEST_FAMILY

    def reached(self, nodes: Iterable[str]) -> list[int]:
        """Empty for a family that is too large to follow for each of its members."""
        self._credit = max(self._credit, 0) + _USUAL_FAMILY
        floor = max(self._credit - _LARGEST_FAMILY, 0)
        pending, found = list(nodes), set()
        while pending:
            for position in self._positions.get(pending.pop(), ()):
                if position not in found:
                    rewrite = self._log[position]
                    self._credit -= len(rewrite.removed) + len(rewrite.added) + len(rewrite.altered)
                    if self._credit < floor:
                        return []
                    found.add(position)
                    pending += self._leads_to(rewrite)
        return sorted(found)


class Spotlights:
    """The nodes to show for each rewrite of a log, in the diff of that log's two ends."""

    def __init__(self, log: Sequence[Rewrite]) -> None:
        self._log = log
        self._later = _Search(log, _positions(log, lambda rewrite: rewrite.removed), _made)

    def at(self, position: int) -> list[str]:
        log, rewrite = self._log, self._log[position]
        reached = self._later.reached(_made(rewrite))
        made = descendants(_made(rewrite), [log[n] for n in reached if n > position])
        return list(dict.fromkeys([rewrite.node, *rewrite.touched, *sorted(made)]))


class NodeHistory:
    def __init__(self, workspace: Workspace, run: PipelineRun) -> None:
        self._log = log = run.log
        self._originals = workspace.index(run.original).nodes
        self._makers = _positions(log, _made)
        self._removers = _positions(log, lambda rewrite: rewrite.removed)
        self._earlier = _Search(log, self._makers, _used)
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
            reached = [n for n in self._earlier.reached([node]) if n <= position]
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
