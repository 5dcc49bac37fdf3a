"""The Shapes view's arena, and what the inspector says of it."""

from dataclasses import replace
from functools import partial

import streamlit as st

from passlens.components.arena import arena_chart
from passlens.components.messages import plain
from passlens.core.drawing.view import Side
from passlens.core.facts import panel
from passlens.core.facts.panel import Block, node_link, tensor_link
from passlens.core.shapes.bounds.arena import Arena
from passlens.core.shapes.bounds.labels import why_unbounded
from passlens.core.support.advice import for_the_page

from ..state.events import find
from ..state.page import Page
from .graph_area import GraphArea


def with_details(page: Page, area: GraphArea) -> GraphArea:
    arena = area.sides[0].bound.arena
    return replace(area, details=partial(_tensor_blocks, arena)) if arena else area


def _tensor_blocks(arena: Arena, kind: str, name: str) -> list[Block]:
    box = next((box for box in arena.boxes if box.tensor == name), None)
    if kind != "tensor" or box is None:
        return []
    sharing = {
        other.tensor: None
        for other in arena.boxes
        if other.tensor != name
        and max(box.offset, other.offset) < min(box.offset + box.size, other.offset + other.size)
    }
    first, last = (node_link(arena.steps[step]) for step in (box.first, box.last))
    rows: list[tuple[panel.Inline, panel.Inline]] = [
        ("Offset", f"{box.offset:,}"),
        ("Live", ["from ", first, " to ", last]),
        ("Shared with", panel.joined([tensor_link(key) for key in sharing], most=4)),
    ]
    return [*panel.facts(rows, "In the arena"), panel.heading("The tensor")]


def show(page: Page, side: Side, height: int) -> None:
    bound, choices = side.bound, page.choices
    if bound.arena is None or bound.peak_bytes is None:
        st.info(plain(for_the_page(f"There is no arena: {why_unbounded(bound)}.")))
        return
    lit, step = (list(choices.select) if choices.kind == "tensor" else []), None
    if choices.kind == "node":
        nodes = [side.index.nodes[name] for name in choices.select if name in side.index.nodes]
        lit = [side.index.key_of[value] for node in nodes for value in node.outputs if value.name]
        if nodes and nodes[-1].name in bound.arena.steps:
            step = bound.arena.steps.index(str(nodes[-1].name))
    on_pick = partial(find, page, [side], "tensor")
    arena_chart(bound.arena, bound.peak_bytes, str(side.key), lit, step, height, on_pick)
