"""Bound shapes: the graph, and under it the table of tensors and the memory charts."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import memory_charts, shape_table
from passlens.core.drawing.view import Side
from passlens.core.facts import panel
from passlens.core.facts.panel import Block, node_link, tensor_link
from passlens.core.shapes import Bounds, BoundShapes, Problem
from passlens.core.shapes.bounds.labels import decoder_facts
from passlens.core.support.text import format_bytes, format_count, or_unbounded
from passlens.core.workspace.default_bounds import describe_bound

from ..panels import arena, roofline
from ..panels.bound_controls import bounds_menu
from ..panels.colouring import colour_menu
from ..panels.graph_area import GraphArea, show_graph, stage_switch
from ..state.events import find
from ..state.page import Page
from ..state.widgets import choosing, showing

_HEIGHT, _HEIGHT_IN_A_LESSON = 290, 240  # of the lower part
_TABS = {
    "": "Tensors",
    "timeline": "Memory while it runs",
    "arena": "Arena",
    "scaling": "Memory against size",
    "roofline": "Roofline",
}
_PANELS = {"arena": arena, "roofline": roofline}  # those that have something for the inspector too


def show(page: Page, bar: DeltaGenerator) -> None:
    side = page.side()
    with bar.popover("Bounds"):
        bounds_menu(page, side.bound)
    stage_switch(page, bar)
    area = GraphArea(
        [side], _summary(side, page.workspace.bounds_at(page.stage, page.chosen_bounds))
    )
    if page.choices.chart in _PANELS:
        area = _PANELS[page.choices.chart].with_details(page, area)
    show_graph(page, bar, colour_menu(page, bar, area))
    _lower_part(page, side)


def _lower_part(page: Page, side: Side) -> None:
    def choose(title: str) -> None:
        page.visitor.choose(chart=next(chart for chart in _TABS if _TABS[chart] == title))

    chart, height = page.choices.chart, _HEIGHT_IN_A_LESSON if page.choices.lesson else _HEIGHT
    tabs = st.tabs([*_TABS.values()], **showing("shapes_tab", _TABS[chart], choose))
    with tabs[[*_TABS].index(chart)]:
        if chart in _PANELS:
            _PANELS[chart].show(page, side, height)
        elif chart == "timeline":
            memory_charts.timeline(side.bound, height, partial(find, page, [side], "node"))
        elif chart == "scaling":
            memory_charts.scaling(side.bound, height, choosing("memory", typed=True))
        else:
            on_pick = partial(find, page, [side], "tensor")
            fields = choosing("filter", typed=True), choosing("list_weights")
            shape_table.show(side.bound, page.model_name, height, on_pick, *fields)


def _summary(side: Side, chosen: Bounds) -> list[Block]:
    bound = side.bound
    bounded = sum(tensor.is_bounded for tensor in bound.tensors.values())
    totals = [
        ("Peak memory", or_unbounded(bound.peak_bytes, format_bytes)),
        ("FLOPs", or_unbounded(bound.flops, format_count)),
        ("Parameters", f"{bound.parameters:,}"),
    ]
    constraints = [
        panel.text(f"{constraint}, for ", node_link(constraint.node))
        for constraint in bound.shapes.constraints
    ]
    return [
        panel.title("Bound shapes", f"{bounded:,} of {len(bound.tensors):,} tensors are bounded"),
        *_problems(bound),
        *panel.facts(totals),
        *panel.facts(decoder_facts(bound.decoding) if bound.decoding else [], "Decoder"),
        *_symbols(bound, chosen),
        *([panel.text(bound.assumption)] if bound.assumption else []),
        *([panel.heading("The model needs"), *constraints[:30]] if constraints else []),
        *_peak(side),
    ]


def _problems(bound: BoundShapes) -> list[Block]:
    def line(problem: Problem, tone: panel.Tone) -> Block:
        where: list[str | panel.Link] = [node_link(problem.node), ": "] if problem.node else []
        return panel.text(where, problem.message, tone=tone)

    stale = [line(problem, "") for problem in bound.problems if problem.kind == "stale"]
    blocks = [line(problem, "bad") for problem in bound.problems if problem.kind != "stale"][:30]
    title = f"Stale shapes in the file ({len(stale)})"
    return [*blocks, panel.section(title, stale[:200])] if stale else blocks


def _symbols(bound: BoundShapes, chosen: Bounds) -> list[Block]:
    inputs, open_ended = [], []
    for name, symbol in bound.shapes.symbols.items():
        limit = bound.symbols[name]
        if symbol.is_input:
            most = "unbounded" if limit.max is None else f"≤ {limit.max}"
            inputs.append((name, f"{most}, {describe_bound(name, bound, chosen)}"))
        elif symbol.is_data_dependent and limit.max is None and limit.lost_at == symbol.node:
            open_ended.append(panel.text(node_link(str(symbol.node))))
    blocks = panel.facts(inputs, "Sizes that vary")
    if open_ended:
        advice = (
            "The size of these nodes' results depends on the data. Give each a limit under Bounds."
        )
        blocks += [panel.heading("Unbounded"), panel.text(advice, tone="warn"), *open_ended[:30]]
    return blocks


def _peak(side: Side) -> list[Block]:
    bound = side.bound
    if bound.peak_node is None:
        return []
    live = [
        (or_unbounded(bound[value].bytes, format_bytes), tensor_link(side.index.key_of[value]))
        for value in bound.peak_tensors[:12]
    ]
    return [
        panel.heading("Live at the peak"),
        panel.text("At ", node_link(bound.peak_node)),
        *panel.facts(live),
    ]
