"""The line above the views: the model, what the passes did to it, and whether it still matches."""

from html import escape
from pathlib import PurePath

import streamlit as st

from passlens.components import messages
from passlens.components.verdicts import describe
from passlens.core.model.save import INLINE_LIMIT
from passlens.core.passes.stages import MAX_ROUNDS
from passlens.core.report import build_report
from passlens.core.text import format_bytes, format_change, listing

from ..state.page import Page


def show(page: Page) -> None:
    before, after = (page.study.totals(stage) for stage in (page.run.original, page.run.final))
    figures = [
        f"{format_change(before.operators, after.operators, '{:,}'.format)} operators",
        format_change(before.weight_bytes, after.weight_bytes, format_bytes),
    ]
    with st.container(horizontal=True, vertical_alignment="center", key="header", wrap=False):
        spans = "".join(f"<span>{figure}</span>" for figure in figures)
        name = escape(page.model_name)
        st.html(f'<div class="summary"><strong>{name}</strong>{spans}</div>', width="content")
        _verdict(page)
        st.space("stretch")
        _download_report(page)
        _download(page, too_big=after.weight_bytes > INLINE_LIMIT)
    with st.container(key="notices"):
        if page.visitor.error:
            messages.error(page.visitor.error)
        for sentence in (warnings := _warnings(page)):
            messages.warning(sentence)
    page.notices = len(warnings) + bool(page.visitor.error)


def _verdict(page: Page) -> None:
    if page.run.final is page.run.original:
        st.badge("unchanged", color="gray")
        return
    check = page.checks.get(None)
    verdict = describe(check)
    st.badge(
        f"{verdict.sign} {verdict.words}", color=verdict.colour, help=messages.plain(verdict.reason)
    )
    if where := page.fault_position(check):
        st.button("Show the first wrong rewrite", on_click=lambda: page.visitor.go_to(**where))
    if symbols := page.run.assumes_nonempty:
        advice = "Some rewrites need these sizes to be at least 1. If one can be 0, name it: "
        advice += f"default{{may-be-empty={symbols[0]}}}"
        needs = f"for {listing(symbols, most=2)} ≥ 1"
        st.badge(messages.plain(needs), color="gray", help=messages.plain(advice))


def _download_report(page: Page) -> None:
    name, study, run, bounds = page.model_name, page.study, page.run, page.bounds
    checker = page.checker_maker()
    st.download_button(
        "Report",
        lambda: build_report(name, study, run, bounds, checker()),
        f"{PurePath(name).stem}.report.html",
        "text/html",
        icon=":material/description:",
        on_click="ignore",
        help="One HTML file with each pass's changes, pictures, shapes and checks.",
    )


def _download(page: Page, too_big: bool) -> None:
    study, final, bounds = page.study, page.run.final, page.bounds
    st.download_button(
        "Download model",
        lambda: study.export(final, bounds),
        f"{PurePath(page.model_name).stem}.optimized.onnx",
        "application/octet-stream",
        icon=":material/download:",
        on_click="ignore",
        disabled=too_big,
        help="Past 2 GB the weights need a file of their own: use the command under Pipeline."
        if too_big
        else None,
    )


def _warnings(page: Page) -> list[str]:
    warnings = []
    if files := page.study.totals(page.run.original).missing_files:
        warnings.append(
            f"The weights in {listing(files)} are missing, so running, checking and the passes "
            "that read weights are off. Upload them with the model, or open it by its path."
        )
    if not page.run.settled:
        warnings.append(f"default was still changing the model after {MAX_ROUNDS} rounds.")
    return warnings
