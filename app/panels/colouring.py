"""Colouring one model's graph by what its nodes cost."""

from dataclasses import replace

from streamlit.delta_generator import DeltaGenerator

from passlens.core.drawing.paint import cost_paint, heat
from passlens.core.facts import panel
from passlens.core.facts.time_facts import kernel_blocks, profile_blocks
from passlens.core.support.text import format_seconds
from passlens.core.workspace.drawings import Colouring

from ..state.page import Page
from ..state.timing import profile_job
from ..state.widgets import choosing
from .graph_area import GraphArea

_NAMES = {
    "operator": "By operator",
    "flops": "By FLOPs",
    "parameters": "By parameters",
    "bytes": "By live memory",
    "time": "By time",
}


def colour_menu(page: Page, bar: DeltaGenerator, area: GraphArea) -> GraphArea:
    """The area of one model, coloured as chosen."""
    bar.selectbox(
        "Colour",
        list(_NAMES),
        format_func=_NAMES.__getitem__,
        label_visibility="collapsed",
        width=138,
        **choosing("colour"),
    )
    colour = page.choices.colour
    return _by_time(page, area) if colour == "time" else by_cost(area, colour)


def by_cost(area: GraphArea, colour: str) -> GraphArea:
    return replace(area, colouring=Colouring(colour, cost_paint(area.sides[0].bound, colour)))


def _by_time(page: Page, area: GraphArea) -> GraphArea:
    job = profile_job(page)
    if (profile := job.result) is None:
        news = panel.text(job.error, tone="bad") if job.error else panel.text("Measuring…")
        return replace(area, summary=[panel.title("Where the time goes"), news])
    return replace(
        area,
        summary=profile_blocks(profile, page.workspace.blocks(page.stage, page.bounds)),
        colouring=Colouring((job.key, job.ended_at), heat(profile.seconds, format_seconds)),
        details=lambda kind, name: kernel_blocks(profile, name) if kind == "node" else (),
    )
