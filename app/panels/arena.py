"""The Shapes view's arena, and what the inspector says of it."""

from dataclasses import replace
from functools import partial

import streamlit as st

from passlens.components.messages import plain
from passlens.components.web_component import WebComponent
from passlens.core.drawing.view import Side
from passlens.core.facts.arena_facts import arena_blocks, arena_data
from passlens.core.shapes.bounds.labels import why_unbounded
from passlens.core.support.advice import for_the_page

from ..state.events import find
from ..state.page import Page
from .graph_area import GraphArea

_chart = WebComponent("arena")


def with_details(page: Page, area: GraphArea) -> GraphArea:
    arena = area.sides[0].bound.arena
    return replace(area, details=partial(arena_blocks, arena)) if arena else area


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
    data = arena_data(bound.arena, bound.peak_bytes, str(side.key), lit)
    data |= {"lit": lit, "step": step, "height": height}
    _chart("arena", data, lambda event: find(page, [side], "tensor", event["tensor"]))
