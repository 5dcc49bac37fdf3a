"""Bound shapes: the graph, and under it the table of tensors and the memory charts."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import memory_charts, shape_table
from passlens.core.drawing.view import Side
from passlens.core.facts.shape_facts import shape_summary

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
        [side], shape_summary(side, page.workspace.bounds_at(page.stage, page.chosen_bounds))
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
