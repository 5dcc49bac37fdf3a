"""What a lesson's page keeps of the Shapes view: the inspector's figures, and the arena."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

from ..facts.arena_facts import arena_blocks, arena_data
from ..facts.panel import Block
from ..facts.roofline_facts import roofline_blocks, roofline_summary
from ..facts.shape_facts import shape_summary
from ..lessons.staging import Staged
from .exhibits import PageView
from .pieces import Pieces

_MOST_DETAILED = 1000  # a tensor's place is told beside every other's


def with_shapes(view: PageView, staged: Staged, pieces: Pieces) -> PageView:
    """`view` is the graph of the stage."""
    workspace, bound, chart = staged.workspace, staged.bound, staged.screen.get("chart")
    side = workspace.side(staged.stage, staged.bounds)

    def details(
        kind: str, names: Iterable[str], blocks_of: Callable[[str, str], list[Block]]
    ) -> list[tuple[str, str, int]]:
        found = ((name, blocks_of(kind, name)) for name in islice(names, _MOST_DETAILED))
        return [(kind, name, pieces.add(blocks)) for name, blocks in found if blocks]

    if chart == "roofline":
        before, after = (staged.at(stage).roofline() for stage in ("original", "optimised"))
        shown, reading = staged.roofline(), staged.screen.get("reading", "token")
        return view | {
            "about": pieces.add(roofline_summary(bound, reading, before, after, shown)),
            "details": details("node", side.index.nodes, partial(roofline_blocks, shown)),
        }
    chosen = workspace.bounds_at(staged.stage, staged.chosen_bounds)
    view = view | {"about": pieces.add(shape_summary(side, chosen))}
    if chart != "arena" or (arena := bound.arena) is None or bound.peak_bytes is None:
        return view
    index = side.index
    outputs = {
        name: [index.key_of[value] for value in node.outputs if value.name]
        for name, node in index.nodes.items()
    }
    made = [(name, outputs.get(name, [])) for name in arena.steps]
    return view | {
        "arena": pieces.add(arena_data(arena, bound.peak_bytes, "") | {"made": made}),
        "details": details("tensor", index.tensors, partial(arena_blocks, arena)),
    }
