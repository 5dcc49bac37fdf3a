"""The lines that the first picture shares with the whole page."""

from html import escape

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.core.model import load_notices
from passlens.core.rewrite import notices
from passlens.core.rewrite.counting import describe_bodies, describe_change
from passlens.core.support.text import format_bytes, format_change, listing

from ..state.page import Page


def show_brand(page: Page) -> DeltaGenerator:
    row = st.container(horizontal=True, vertical_alignment="center", wrap=False)
    mark = " projector" * page.choices.projector  # for the style sheet
    row.html(f'<div class="brand{mark}">Passlens</div>', width="content")
    return row


def show_summary(page: Page) -> None:
    before, after = (page.workspace.totals(stage) for stage in (page.run.original, page.run.final))
    bodies = f"And {describe_bodies(after.body_operators)}" if after.body_operators else ""
    figures = {  # each with what hovering shows
        describe_change(before.operators, after.operators): bodies,
        format_change(before.weight_bytes, after.weight_bytes, format_bytes): "The weights",
    }
    spans = "".join(f'<span title="{more}">{text}</span>' for text, more in figures.items())
    if page.is_waiting:
        spans += '<span class="waiting" role="status">before the passes, which are running</span>'
    name = escape(page.model_name)
    title = f'<strong title="{name}">{name}</strong>'
    st.html(f'<div class="summary">{title}{spans}</div>', width="content")


def warnings_of(page: Page) -> list[str]:
    warnings = [*page.visitor.notices, *load_notices(page.run.original.model)]
    if files := page.workspace.totals(page.run.original).missing_files:
        warnings.append(
            f"The weights in {listing(files)} are missing, so running, checking and the passes "
            "that read weights are off. Upload them with the model, or open it by its path."
        )
    return warnings + notices.warnings(page.run)
