"""What a click in the canvas, the inspector or the pass list does to the visitor's choices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from passlens.components.pass_list import UNUSED
from passlens.components.web_component import Event
from passlens.core.drawing.view import Side
from passlens.core.model.scopes import ModelIndex
from passlens.core.query import print_query
from passlens.core.rewrite import Pipeline, all_passes
from passlens.core.rewrite.pipeline import Slot

from .choices import MAIN_GRAPH
from .page import Page
from .widgets import reporting_errors


def on_pass_event(page: Page, event: Event) -> None:
    visitor, slot = page.visitor, Slot(event["entry"], event["name"])
    # Not the page's own pipeline: a second click can arrive before the page is drawn again.
    pipeline = Pipeline.parse(visitor.choices.passes)
    configured = pipeline.find(slot)
    match event["type"]:
        case "show":
            visitor.go_to(view="diff", show=page.name_of(slot), rewrite=1)
        case "options":
            visitor.editing = slot
        case "toggle" if slot.name == "default":
            _use(page, pipeline.added(Pipeline.parse("default").entries[0]))
        case "toggle" if slot.entry == UNUSED:
            _use(page, pipeline.added(all_passes()[slot.name]()))
        case "toggle" if configured:
            _use(page, pipeline.toggled(slot))
        case "move" if configured and pipeline.find(Slot(*event["to"])):
            _use(page, pipeline.moved(slot, Slot(*event["to"])))
        case "block" if configured and hasattr(configured, "blocklist"):
            item, items = event["item"], configured.blocklist
            items = tuple(i for i in items if i != item) if item in items else (*items, item)
            changes: dict[str, Any] = {"blocklist": items}
            _use(page, pipeline.configured(slot, replace(configured, **changes)))
        case "skip" if configured:
            skip = tuple(sorted(set(configured.skip) ^ {event["node"]}))
            _use(page, pipeline.configured(slot, replace(configured, skip=skip)))


def _use(page: Page, pipeline: Pipeline) -> None:
    page.visitor.choose(passes=str(pipeline))


def on_graph_event(page: Page, sides: Sequence[Side], event: Event) -> None:
    visitor = page.visitor
    opened, closed = set(visitor.choices.opened), set(visitor.choices.closed)
    match event:
        case {"entry": _}:
            on_pass_event(page, event)
        case {"type": "select", "kind": kind, "names": names, "pane": pane}:
            visitor.choose(kind=kind, select=tuple(names), pane=pane, axis=-1, slice=0)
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
