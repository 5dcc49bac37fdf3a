"""The canvas with the inspector beside it. Every view shows its graph through this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components.canvas import UNKNOWN_WINDOW, Window, canvas
from passlens.components.inspector import inspector
from passlens.components.web_component import Event
from passlens.core.drawing.scene import spot_of
from passlens.core.drawing.view import Side, View
from passlens.core.facts.panel import Block
from passlens.core.model.scopes import MAIN
from passlens.core.workspace.drawings import Colouring, drawing_of

from ..state.choices import MAIN_GRAPH
from ..state.edits import with_selection_in
from ..state.events import on_graph_event
from ..state.page import Page
from ..state.widgets import choosing
from . import display_menu
from .inspector import lesson_quotes, selection_blocks


@dataclass(frozen=True)
class GraphArea:
    sides: Sequence[Side]
    summary: Sequence[Block]  # what the inspector shows when nothing is selected
    spotlight: Sequence[str] = ()  # nodes that the camera goes to, with their blocks open
    highlight: Sequence[str] = ()
    colouring: Colouring | None = None
    # More for the inspector about what is selected, given its kind and its name.
    details: Callable[[str, str], Sequence[Block]] = lambda kind, name: ()
    # What the view's own buttons in the inspector do, by the type of their event.
    actions: Mapping[str, Callable[[], None]] = field(default_factory=dict)


def show_graph(page: Page, bar: DeltaGenerator, area: GraphArea) -> None:
    page.choices = choices = with_selection_in(page.choices, area.sides)
    scope = _scope(page, area)
    window = known_window() or (UNKNOWN_WINDOW if page.is_waiting else _guessed_window())
    is_merged = not window.wide if choices.diff == "auto" else choices.diff == "merged"
    options = choices.view_options(scope, area.spotlight)
    options = replace(options, merged=is_merged and len(area.sides) > 1)
    cache = page.visitor.cache if page.visitor.other else page.workspace.cache
    with st.container(key="laying_out"), st.spinner("Laying out the graph"):
        drawing = drawing_of(area.sides, options, cache, area.colouring, _stop_if_outdated)
    view = drawing.view
    if not page.is_waiting:
        # Filled only while open, since its controls are a sixth of what a click draws.
        if (menu := bar.popover("Display", key="display", on_change="rerun")).open:
            with menu:
                display_menu.show(page, view, window.theme, cache)
        _inspector_switch(page, bar)

    on_event = partial(_on_event, page, area, view, scope)
    holder = next(side for side in area.sides if scope in side.index.scopes)
    members = _open_block_members(page, view)
    in_lesson = choices.lesson, choices.step, choices.answered, page.visitor.lesson_screens
    # The style sheet gives this the height that the rest of the page leaves.
    with st.container(key="graph_area"):
        canvas(
            drawing,
            subject=f"{page.run.original.key} {scope} {in_lesson}",
            trail=[(outer.key, outer.title) for outer in holder.index.trail(scope)],
            selection=(choices.kind, choices.select),
            highlight=_dimension_trail(page, area) or members or area.highlight or area.spotlight,
            spotlight=members or area.spotlight,
            focus=f"{page.visitor.moves} {choices.view} {is_merged}",
            window=window,
            projector=choices.projector,
            provisional=page.is_waiting,
            on_event=on_event,
        )
        if choices.inspector:
            blocks = selection_blocks(page, view, area.details) or area.summary
            inspector(blocks, lesson_quotes(page), on_event)


def known_window() -> Window | None:
    """As the canvas has reported it. It says nothing of a right guess."""
    window: Window | None = st.session_state.get("window")
    return window


def _guessed_window() -> Window:
    return Window(st.context.theme.type or "light", wide=False)


def _stop_if_outdated() -> None:
    """Reading the session's state is where Streamlit stops a run that a click has outdated."""
    st.session_state.get("visitor")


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


def _open_block_members(page: Page, view: View) -> list[str]:
    """The nodes of the selected block, when it has no card of its own."""
    choices = page.choices
    if choices.kind != "block" or not choices.select:
        return []
    block = choices.select[-1]
    if any(spot_of("block", block) in scene.cards for scene in view.scenes):
        return []
    return [node for node, path in view.blocks.items() if block in path]


def _on_event(page: Page, area: GraphArea, view: View, scope: str, event: Event) -> None:
    match event:
        case {"type": action} if action in area.actions:
            area.actions[action]()
        case {"type": "window", "theme": "light" | "dark" as theme, "wide": wide}:
            st.session_state["window"] = Window(theme, bool(wide))
        case {"type": "find", "kind": "block", "name": block}:
            path = next((path for path in view.blocks.values() if block in path), ())
            opened = {*page.choices.opened, *takewhile(lambda outer: outer != block, path)}
            page.visitor.go_to(
                kind="block",
                select=(block,),
                scope=scope or MAIN_GRAPH,
                opened=tuple(sorted(opened)),
                changes_only=False,
            )
        case _:
            on_graph_event(page, view.sides, event)


def _inspector_switch(page: Page, bar: DeltaGenerator) -> None:
    is_shown = page.choices.inspector
    bar.button(
        "Hide the inspector" if is_shown else "Show the inspector",
        icon=f":material/right_panel_{'close' if is_shown else 'open'}:",
        type="tertiary",
        key="inspector_switch",
        on_click=lambda: page.visitor.choose(inspector=not is_shown),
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
