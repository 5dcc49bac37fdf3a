"""The Shapes view's roofline, and what the inspector says of it."""

from dataclasses import replace
from functools import partial

import streamlit as st

from passlens.components.roofline_charts import roofline_chart, time_chart
from passlens.core.drawing.view import Side
from passlens.core.facts import panel
from passlens.core.facts.panel import Block, node_link
from passlens.core.rewrite import Stage
from passlens.core.shapes.bounds.labels import (
    intensity_label,
    roofline_facts,
    step_label,
    why_unbounded,
)
from passlens.core.shapes.bounds.roofline import CAVEAT, LIMITS, Roofline
from passlens.core.support.text import format_bytes, format_count, format_seconds, plural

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
    shown, machine = before if page.choices.stage == "original" else after, after.machine
    summary = [
        panel.title("Roofline", step_label(bound, page.choices.reading)),
        *panel.facts(roofline_facts(before, after)),
        panel.text(
            f"At {machine}, a node is bound by memory below {machine.ridge:,.4g} FLOPs per byte."
        ),
        panel.text(CAVEAT, tone="muted"),
    ]
    if unknown := list(dict.fromkeys([*before.left_out, *after.left_out])):
        cause = (
            "their costs are not known" if bound.peak_bytes is not None else why_unbounded(bound)
        )
        warning = f"The figures leave out {plural(len(unknown), 'node')}: {cause}. "
        links = panel.joined([node_link(node) for node in shown.left_out], most=3)
        summary.insert(1, panel.text(warning, links, tone="warn"))
    return replace(area, summary=summary, details=partial(_node_blocks, shown))


def _node_blocks(roofline: Roofline, kind: str, name: str) -> list[Block]:
    own = roofline.of(work for work in roofline.nodes if kind == "node" and work.node == name)
    if not own.bytes:
        return []
    rows = [
        ("FLOPs per byte", intensity_label(own)),
        ("Bound by", roofline.machine.limit(own.nodes[0])),
        ("Bytes moved", format_bytes(own.bytes)),
        ("FLOPs", format_count(own.flops)),
        ("Modelled time", f"{format_seconds(own.seconds)}, {own.seconds / roofline.seconds:.1%}"),
    ]
    return panel.facts(rows, "On the roofline")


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
