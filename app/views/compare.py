"""The diff of the open model and any other."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import messages, stepper
from passlens.core.diff.model_diff import ModelDiff
from passlens.core.diff.primes import PRIME
from passlens.core.diff.text_diff import text_diff
from passlens.core.facts import panel
from passlens.core.facts.panel import Block, link
from passlens.core.facts.pass_facts import check_blocks
from passlens.core.model import load_notices
from passlens.core.support.errors import PasslensError
from passlens.core.workspace.workspace import Workspace

from ..panels.file_fields import model_fields
from ..panels.graph_area import GraphArea, show_graph
from ..state.bringing import open_other
from ..state.page import Page
from ..state.references import name_of

_MOST_TEXT = 200_000  # characters
_PRIMES = f"A {PRIME} marks a name of the other model that the open one has for something else."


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
    regions = [(group, region) for group in diff.groups for region in group.regions]
    number = min(max(page.choices.change, 1), len(regions))
    spotlight, sentence = [], "No node differs." if not diff.is_empty else f"{diff.headline}."
    if regions:
        group, region = regions[number - 1]
        spotlight = [*region.before, *region.after]
        details = [str(change) for change in diff.changed if change.after in region.after]
        sentence = "; ".join([group.title, *details[:3]])
    text = workspace.remember(
        ("text diff", other.key),
        workspace.original,
        lambda: text_diff(
            workspace.original.model, other.model, workspace.model_diff(workspace.original, other)
        ),
    )
    summary = [*_summary(diff), *check_blocks(page.check_against(other))]
    summary += [panel.text(f"{name}: {each}", tone="warn") for each in load_notices(other.model)]
    if has_primes:
        summary.append(panel.text(_PRIMES, tone="muted"))
    if text:
        summary += [panel.heading("As text"), panel.code(text[:_MOST_TEXT], diff=True)]
    area = GraphArea(sides, summary, spotlight, details=partial(_details, diff))
    show_graph(page, bar, area)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        stepper.stepper(
            "Change", number, len(regions), sentence, lambda to: visitor.go_to(change=to)
        )
        st.download_button(
            "Text diff",
            text,
            "models.diff",
            icon=":material/download:",
            on_click="ignore",
            disabled=not text,
        )


def _summary(diff: ModelDiff) -> list[Block]:
    counts = f"{len(diff.removed)} removed, {len(diff.added)} added, {len(diff.changed)} changed"
    blocks = [panel.title(diff.headline, counts)]
    blocks += [panel.text(sentence) for sentence in (*diff.opsets, *diff.interface)]
    blocks += [panel.text(sentence, tone="warn") for sentence in diff.unchecked]
    rows, number = [], 1
    for group in diff.groups:
        rows.append((f"{group.count} ×", link(group.title, "go", change=number)))
        number += len(group.regions)
    return blocks + panel.facts(rows[:100])


def _details(diff: ModelDiff, kind: str, name: str) -> list[Block]:
    changes = (c for c in diff.changed if kind == "node" and name in (c.before, c.after))
    return [panel.text(str(detail), tone="warn") for change in changes for detail in change.details]
