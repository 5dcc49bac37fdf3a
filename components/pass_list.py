"""The goals, the passes by their effect or in their order, and what one step would unlock."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from passlens.core.check import Check
from passlens.core.facts.pass_facts import row_outcome, smallness
from passlens.core.rewrite import PipelineRun
from passlens.core.rewrite.default import DEFAULT_PASSES
from passlens.core.rewrite.goals import GOALS
from passlens.core.rewrite.options import write_options
from passlens.core.rewrite.pipeline import UNUSED, Default, Slot
from passlens.core.rewrite.registry import purpose_of
from passlens.core.rewrite.switchboard import Switch, Switchboard
from passlens.core.rewrite.unlocks import unlocks

from .mailbox import current_mailbox
from .web_component import Handler, WebComponent

Row = dict[str, Any]

# The groups in their order. Any other folder or package follows them, under its own name.
_PURPOSES = {
    "cleanup": "Remove needless work",
    "shapes": "Simplify shapes and layout",
    "fusion": "Fuse operators",
    "memory": "Lower the memory",
    "precision": "Lower the precision",
    "interface": "Change inputs, outputs or opset",
    "offload": "Offload to a backend",
    "recommender": "Recommender models",
}
_component = WebComponent("pass_list")


def pass_list(
    board: Switchboard,
    run: PipelineRun,
    checks: Mapping[Slot | None, Check],
    shown: Slot | None,
    on_event: Handler,
) -> None:
    (switches, plain_rows, goals), results = _listed(board), {row.slot: row for row in run.rows}
    rows = []
    for switch, plain in zip(switches, plain_rows, strict=True):
        row = plain | {"shown": switch.slot == shown}
        if (result := results.get(switch.slot)) is not None:
            row |= row_outcome(result, checks.get(switch.slot))
        rows.append(row)
    ids = {switch.slot: switch.id for switch in switches}
    ranked = [ids[row.slot] for row in sorted(run.rows, key=smallness)]
    acted = {ids[row.slot] for row in run.rows if row.rewrites or row.error}
    off = [row["id"] for row in rows if not row["on"] and (row["kept"] or row["entry"] != UNUSED)]
    layout = {
        "changed": [each for each in ranked if each in acted],
        "idle": [each for each in ranked if each not in acted],
        "off": off,
        "order": _order(board, ids),
        "groups": _groups([s for s in switches if not s.on and s.id not in off]),
        "unlocks": [unlock._asdict() for unlock in unlocks(run)],
    }
    data = {"goals": goals, "rows": rows, "layout": layout, "handled": current_mailbox().handled}
    _component("pass_list", data, on_event)


@lru_cache(maxsize=256)  # a class has few pipelines among its many clicks
def _listed(board: Switchboard) -> tuple[list[Switch], list[Row], list[Row]]:
    """The switches, their rows and the goals, as far as no run decides them."""
    switches, kept = board.switches(), [each.entries[0] for each in board.kept]
    rows = [
        _row(switch) | {"kept": switch.slot.entry == UNUSED and switch.held in kept}
        for switch in switches
    ]
    goals = [
        goal._asdict() | {"on": board.for_goal(goal).pipeline == board.pipeline}
        for goal in GOALS.values()
    ]
    return switches, rows, goals


def _row(switch: Switch) -> Row:
    held, row = switch.held, {"id": switch.id, "on": switch.on, **switch.slot._asdict()}
    if isinstance(held, Default):
        return row | {"summary": "The exact clean-ups and fusions, until none changes anything."}
    return row | {
        "summary": held.summary().replace("`", ""),
        "options": " ".join(write_options(held)),
        "purpose": _title(purpose_of(type(held))),
        "own": switch.id.endswith("}"),  # an entry with options
        "lossy": not held.exact,
    }


def _order(board: Switchboard, ids: Mapping[Slot, str]) -> list[Row]:
    return [
        {
            "id": ids[Slot(index, entry.name)],
            "members": [ids[Slot(index, member.name)] for member in getattr(entry, "members", ())],
        }
        for index, entry in enumerate(board.pipeline.entries)
    ]


def _title(purpose: str) -> str:
    return _PURPOSES.get(purpose) or purpose.replace("_", " ").strip().capitalize()


def _groups(unused: Sequence[Switch]) -> list[Row]:
    """`default` stands alone at the top, under no title."""
    groups: dict[str, list[str]] = defaultdict(list, {key: [] for key in ("", *_PURPOSES)})
    for switch in sorted(unused, key=lambda s: (s.id not in DEFAULT_PASSES, s.id)):
        held = switch.held
        groups["" if isinstance(held, Default) else purpose_of(type(held))].append(switch.id)
    return [{"title": _title(purpose), "ids": ids} for purpose, ids in groups.items() if ids]
