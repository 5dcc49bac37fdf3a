"""The diff of the open model and any other."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import messages, stepper
from passlens.core.diff.text_diff import text_diff
from passlens.core.facts import diff_facts, panel
from passlens.core.facts.panel import Block
from passlens.core.facts.pass_facts import check_blocks
from passlens.core.model import load_notices
from passlens.core.support.errors import PasslensError
from passlens.core.workspace.workspace import Workspace

from ..panels.file_fields import model_fields
from ..panels.graph_area import GraphArea, show_graph
from ..state.bringing import open_other
from ..state.page import Page
from ..state.references import name_of


def show(page: Page, bar: DeltaGenerator) -> None:
    visitor = page.visitor

    def close_other() -> None:
        visitor.sources.release("other")
        visitor.jobs.drop("compare")
        visitor.go_to(other="", other_weights=(), change=1)

    fields = partial(
        model_fields, "other model", "Upload another model", "…or its path", open_other
    )
    name, other, cause = name_of(page.choices.other), None, ""
    try:
        other = page.other_model()
    except PasslensError as error:
        cause = f"Bring the other model again. {error}"
    if other is None:
        with st.container(width=520):
            st.text(
                "Compare the open model, as it is before any pass, with another file. "
                "Nodes are matched by structure, so their names need not agree."
            )
            if cause:
                messages.warning(cause)
            fields()
        return
    with bar.popover("Other model"):
        fields()
    bar.button("Close it", on_click=close_other, help="Forget the other model")
    # In the visitor's own cache, even when the open model is a shared example.
    workspace = Workspace(page.run.original, visitor.cache)
    _, diff, has_primes = workspace.primed(workspace.original, other)
    sides = workspace.comparison_sides(
        workspace.original, other, (page.model_name, name), page.bounds
    )
    places = diff_facts.places_of(diff)
    number = min(max(page.choices.change, 1), len(places))
    spotlight = places[number - 1].nodes if places else []
    sentence = places[number - 1].sentence(diff) if places else diff_facts.no_places(diff)
    text = workspace.remember(
        ("text diff", other.key),
        workspace.original,
        lambda: text_diff(
            workspace.original.model, other.model, workspace.model_diff(workspace.original, other)
        ),
    )
    summary = [*diff_facts.summary_blocks(diff), *check_blocks(page.check_against(other))]
    summary += [panel.text(f"{name}: {each}", tone="warn") for each in load_notices(other.model)]
    summary += diff_facts.text_blocks(text, has_primes)

    def details(kind: str, name: str) -> list[Block]:
        return diff_facts.change_blocks(diff, name) if kind == "node" else []

    area = GraphArea(sides, summary, spotlight, details=details)
    show_graph(page, bar, area)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        stepper.stepper(
            "Change", number, len(places), sentence, lambda to: visitor.go_to(change=to)
        )
        st.download_button(
            "Text diff",
            text,
            "models.diff",
            icon=":material/download:",
            on_click="ignore",
            disabled=not text,
        )
