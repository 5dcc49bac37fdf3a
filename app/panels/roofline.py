"""The Shapes view's roofline, and what the inspector says of it."""

from dataclasses import replace
from functools import partial

import streamlit as st

from passlens.components.roofline_charts import roofline_chart, time_chart
from passlens.core.drawing.view import Side
from passlens.core.facts.roofline_facts import roofline_blocks, roofline_summary
from passlens.core.rewrite import Stage
from passlens.core.shapes.bounds.roofline import LIMITS, Roofline

from ..state.events import find
from ..state.page import Page
from ..state.widgets import choosing
from .graph_area import GraphArea

_STEPS = {"token": "A token", "prompt": "Prompt"}


def _roofline(page: Page, stage: Stage) -> Roofline:
    choices = page.choices
    bound = page.workspace.bound(stage, page.bounds).at_step(choices.reading)
    return bound.roofline(choices.gflops, choices.bandwidth)


def _stages(page: Page) -> dict[str, Stage]:
    run = page.run
    return ({} if run.final is run.original else {"Before": run.original}) | {"After": run.final}


def with_details(page: Page, area: GraphArea) -> GraphArea:
    bound = area.sides[0].bound
    before, after = _roofline(page, page.run.original), _roofline(page, page.run.final)
    shown = before if page.choices.stage == "original" else after
    summary = roofline_summary(bound, page.choices.reading, before, after, shown)
    return replace(area, summary=summary, details=partial(roofline_blocks, shown))


def show(page: Page, side: Side, height: int) -> None:
    stages = _stages(page)
    rooflines = {name: _roofline(page, stage) for name, stage in stages.items()}

    def pick(name: str, node: str) -> None:
        if stages[name] is not page.stage:
            page.visitor.choose(stage="original" if name == "Before" else "optimised")
        find(page, [page.workspace.side(stages[name], page.bounds)], "node", node)

    roof, times, controls = st.columns([9, 6, 3])
    with roof:
        selected = page.choices.select if page.choices.kind == "node" else ()
        roofline_chart(rooflines, selected, height, pick)
    with times:
        time_chart(rooflines, height)
    with controls:
        for label, field in (("Peak GFLOP/s", "gflops"), ("Memory GB/s", "bandwidth")):
            st.number_input(label, *LIMITS, step=10.0, format="%g", **choosing(field, typed=True))
        if side.bound.decoding and len(side.bound.decoding.steps()) > 1:
            st.segmented_control(
                "The decoder reads",
                list(_STEPS),
                format_func=_STEPS.__getitem__,
                required=True,
                label_visibility="collapsed",
                **choosing("reading"),
            )
        st.caption("A model, not a measurement.")
