"""The canvas with the inspector beside it. Every view shows its graph through this."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components.canvas import Drawing, canvas
from passlens.components.panel import Block, panel
from passlens.core.drawing.export import FORMATS, export
from passlens.core.drawing.picture import draw
from passlens.core.drawing.view import Paint, Side, View, build_view
from passlens.core.model.scopes import MAIN
from passlens.core.support.cache import Cache

from ..state.events import on_graph_event
from ..state.page import Page
from ..state.widgets import choosing
from .inspector import selection_blocks

_INSPECTOR_WIDTH = 300
_ABOVE = 104  # pixels: the header, the view bar and the margins
_NOTICE_HEIGHT = 60
_BLOCK_MODES = {"overview": "Overview", "open": "Open all", "closed": "Collapse all"}


@dataclass(frozen=True)
class Colouring:
    key: Hashable  # stands for `paint` in caches
    paint: Paint


@dataclass(frozen=True)
class GraphArea:
    sides: Sequence[Side]
    summary: Sequence[Block]  # what the inspector shows when nothing is selected
    spotlight: Sequence[str] = ()  # nodes that the camera goes to, with their blocks open
    highlight: Sequence[str] = ()
    colouring: Colouring | None = None
    # More for the inspector about what is selected, given its kind and its name.
    details: Callable[[str, str], Sequence[Block]] = lambda kind, name: ()
    reserved: int = 0  # pixels of the window's height that the view needs for itself
    least_height: int = 360


def show_graph(page: Page, bar: DeltaGenerator, area: GraphArea) -> None:
    choices = page.choices
    scope = _scope(page, area)
    options = choices.view_options(scope, (*area.spotlight, choices.reveal))
    cache = page.visitor.cache if page.visitor.other else page.workspace.cache

    def make() -> tuple[View, Drawing]:
        view = build_view(area.sides, options, area.colouring.paint if area.colouring else None)
        # Reading the session's state is where Streamlit stops a run that a click has outdated.
        picture = draw(view, cache, keep_going=lambda: st.session_state.get("visitor") and None)
        return view, Drawing.of(view, picture)

    sides_key = tuple(side.key for side in area.sides)
    key = ("drawing", sides_key, options, area.colouring and area.colouring.key)
    with st.container(key="laying_out"), st.spinner("Laying out the graph"):
        view, drawing = cache.get(key, make, lambda made: 8 * len(made[1].json))
    with bar.popover("Display"):
        _display_menu(page, view, cache)

    taken = _ABOVE + page.banner + _NOTICE_HEIGHT * page.notices + area.reserved
    height = f"max({area.least_height}px, 100vh - {taken}px)"
    on_event = partial(on_graph_event, page, area.sides)
    holder = next(side for side in area.sides if scope in side.index.scopes)
    with st.container(horizontal=True, wrap=False, gap="xsmall"):
        with st.container():
            canvas(
                drawing,
                subject=f"{page.run.original.key} {scope} {choices.lesson} {choices.step}",
                trail=[(outer.key, outer.title) for outer in holder.index.trail(scope)],
                selection=(choices.kind, choices.select),
                highlight=_dimension_trail(page, area) or area.highlight or area.spotlight,
                spotlight=area.spotlight,
                focus=f"{page.visitor.moves} {choices.view}",
                height=height,
                on_event=on_event,
            )
        with st.container(width=_INSPECTOR_WIDTH):
            blocks = selection_blocks(page, view, area.details) or area.summary
            panel("inspector", "Inspector", blocks, height, on_event)


def _scope(page: Page, area: GraphArea) -> str:
    """The graph that the visitor has entered, or else the one that holds the spotlight."""
    chosen = page.choices.scope
    if chosen:
        return chosen if any(chosen in side.index.scopes for side in area.sides) else MAIN
    for node in area.spotlight:
        for side in area.sides:
            if node in side.index.nodes:
                return side.index.scope_of(side.index.nodes[node])
    return MAIN


def _dimension_trail(page: Page, area: GraphArea) -> list[str]:
    """The nodes through which the clicked dimension of the selected tensor came."""
    choices = page.choices
    if choices.kind != "tensor" or not choices.select:
        return []
    trail = [
        value.producer()
        for side in area.sides
        if (tensor := side.index.tensors.get(choices.select[-1])) is not None
        and 0 <= choices.axis < (side.bound.shapes[tensor].rank or 0)
        for value in side.bound.shapes.trail(tensor, choices.axis)
    ]
    return [str(node.name) for node in trail if node is not None]


def _display_menu(page: Page, view: View, cache: Cache) -> None:
    st.segmented_control(
        "Blocks",
        list(_BLOCK_MODES),
        format_func=_BLOCK_MODES.__getitem__,
        required=True,
        **choosing("blocks", opened=(), closed=(), reveal=""),
    )
    st.toggle("Hide shape arithmetic", **choosing("hide_shape_arithmetic"))
    st.toggle("Draw Quantize/Dequantize pairs as badges", **choosing("quant_badges"))
    if len(view.sides) > 1:
        st.toggle("Hide what is far from any change", **choosing("changes_only"))
    theme = st.context.theme.type or "light"
    with st.container(horizontal=True):
        for suffix, mime in FORMATS.items():
            st.download_button(
                suffix.upper(),
                partial(export, view, suffix, theme, cache),
                f"{PurePath(page.model_name).stem}.{suffix}",
                mime,
                icon=":material/download:",
                on_click="ignore",
            )


def stage_switch(page: Page, bar: DeltaGenerator) -> None:
    """For the views of one model: the original or the result of the passes."""
    bar.segmented_control(
        "Model shown",
        ["original", "optimised"],
        format_func={"original": "Before", "optimised": "After"}.__getitem__,
        required=True,
        label_visibility="collapsed",
        **choosing("stage"),
    )
