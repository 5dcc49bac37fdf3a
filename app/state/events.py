"""What a click in the canvas, the inspector or the pass list does to the visitor's choices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from passlens.components.web_component import Event
from passlens.core.drawing.view import Side
from passlens.core.model.scopes import ModelIndex
from passlens.core.query import print_query
from passlens.core.rewrite import Pipeline
from passlens.core.rewrite.goals import GOALS
from passlens.core.rewrite.pipeline import UNUSED, Default, Slot
from passlens.core.rewrite.switchboard import Switchboard
from passlens.core.rewrite.unlocks import with_step
from passlens.core.workspace.editing import Request

from .choices import MAIN_GRAPH
from .edits import apply_edit, apply_only
from .page import Page
from .widgets import reporting_errors


def on_pass_event(page: Page, event: Event) -> None:
    """An event names its pass by a switch's `id`, or by the `entry` and `name` of a slot."""
    # Not the page's own pipeline: a second click can arrive before the page is drawn again.
    visitor, board = page.visitor, page.visitor.choices.switchboard()
    match event:
        case {"type": "switch", "id": switch_id, "on": on}:
            use_passes(page, board.switched(switch_id, on))
        case {"type": "goal", "id": name}:
            use_passes(page, board.for_goal(GOALS[name]), show="", rewrite=0)
        case {"type": "forget", "id": switch_id}:
            use_passes(page, board.forgotten(switch_id))
        case {"type": "show", "entry": entry, "name": name}:
            show = "" if name == Default.name else page.name_of(Slot(entry, name))
            visitor.go_to(view="diff", show=show, rewrite=0)
        case {"type": "options", "entry": entry, "name": name}:
            visitor.editing = Slot(entry, name)
        case {"type": "only", "item": node} if (slot := _slot_of(board, event)) is not None:
            with reporting_errors():
                apply_only(page, slot, node)
        case _ if (slot := _slot_of(board, event)) is not None:
            use_passes(page, board.edited(_edited(board, slot, event)))
            visitor.moves += event["type"] == "skip"  # another rewrite now has its number


def _slot_of(board: Switchboard, event: Event) -> Slot | None:
    if "entry" in event:
        return board.pipeline.nearest(Slot(event["entry"], event["name"]))
    switch = board.find(event["id"])
    return switch.slot if switch and switch.slot.entry != UNUSED else None


def _edited(board: Switchboard, slot: Slot, event: Event) -> Pipeline:
    pipeline = board.pipeline
    match event:
        case {"type": "unlock", "id": step}:
            return with_step(pipeline, step, slot)
        case {"type": "shift", "by": by}:
            return pipeline.shifted(slot, by)
        case {"type": "move", "to": to} if target := _slot_of(board, {"id": to}):
            return pipeline.moved(slot, target)
        case {"type": "all"}:
            return pipeline.configured(slot, replace(board.options_at(slot), only=()))
        case {"type": "skip" | "block" as kind, "item": item}:
            field, held = "skip" if kind == "skip" else "blocklist", board.options_at(slot)
            items = getattr(held, field)
            others = tuple(other for other in items if other != item)
            is_wanted = event.get("on", item not in items)
            changes: dict[str, Any] = {field: (*others, item) if is_wanted else others}
            return pipeline.configured(slot, replace(held, **changes))
    return pipeline


def use_passes(page: Page, board: Switchboard, **also: Any) -> None:
    page.visitor.choices = page.visitor.choices.with_switchboard(board)
    page.visitor.choose(**also)


def on_graph_event(page: Page, sides: Sequence[Side], event: Event) -> None:
    visitor = page.visitor
    opened, closed = set(visitor.choices.opened), set(visitor.choices.closed)
    match event:
        case {"entry": _}:
            on_pass_event(page, event)
        case {"type": "select", "kind": kind, "names": names, "pane": pane}:
            visitor.choose(kind=kind, select=tuple(names), pane=pane, axis=-1, slice=0)
        case {"type": "edit"}:
            with reporting_errors():
                apply_edit(page, sides, Request(*(event.get(key, "") for key in Request._fields)))
        case {"type": "dimension", "axis": axis}:
            visitor.choose(axis=axis)
        case {"type": "slice", "number": number}:
            visitor.choose(slice=number)
        case {"type": "go", "change": number}:
            visitor.go_to(change=number)
        case {"type": "find", "kind": kind, "name": name}:
            find(page, sides, kind, name)
        case {"type": "open", "block": block}:
            visitor.choose(opened=_sorted(opened | {block}), closed=_sorted(closed - {block}))
        case {"type": "close", "block": block}:
            visitor.choose(opened=_sorted(opened - {block}), closed=_sorted(closed | {block}))
        case {"type": "enter", "scope": scope}:
            visitor.choose(scope=scope or MAIN_GRAPH, select=(), around="")
        case {"type": "around", "node": node}:
            visitor.choose(around=node, reveal=node)
            visitor.moves += 1
        case {"type": "show-all"}:
            visitor.choose(around="", changes_only=False)
        case {"type": "rewrite", "number": number, "show": show}:
            visitor.go_to(view="diff", show=show, rewrite=number)
        case {"type": "query", "nodes": nodes}:
            with reporting_errors():
                _query_from(page, sides, nodes)


def _sorted(blocks: set[str]) -> tuple[str, ...]:
    return tuple(sorted(blocks))


def find(page: Page, sides: Sequence[Side], kind: str, name: str) -> None:
    """Select a node or tensor and bring it into view, in the Graph view if this one lacks it."""
    places: list[tuple[ModelIndex, dict[str, object]]] = [
        (side.index, {"pane": pane}) for pane, side in reversed(list(enumerate(sides)))
    ]
    for stage, choice in ((page.run.final, "optimised"), (page.run.original, "original")):
        places.append((page.workspace.index(stage), {"view": "graph", "stage": choice}))
    for index, choices in places:
        if (node := index.node_showing(kind, name)) is not None or name in index.tensors:
            scope = index.scope_of(node or index.tensors[name]) or MAIN_GRAPH
            reveal = str(node.name) if node else ""
            page.visitor.go_to(kind=kind, select=(name,), scope=scope, reveal=reveal, **choices)
            return
    page.visitor.error = f"'{name}' exists only between two passes. Click its pass to see it."


def _query_from(page: Page, sides: Sequence[Side], nodes: list[str]) -> None:
    for side in reversed(sides):
        if found := [side.index.nodes[node] for node in nodes if node in side.index.nodes]:
            assert found[0].graph is not None
            query = print_query(found[0].graph, [n for n in found if n.graph is found[0].graph])
            final = page.workspace.index(page.run.final)
            stage = "optimised" if all(node in final.nodes for node in nodes) else "original"
            page.visitor.go_to(view="query", query=query, match=1, stage=stage)
            return
