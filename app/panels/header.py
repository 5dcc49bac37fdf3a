"""The line above the views: the model, what the passes did to it, and whether it still matches."""

from contextlib import suppress
from pathlib import PurePath

import streamlit as st

from passlens.components import messages
from passlens.core.check import Check
from passlens.core.facts.pass_facts import fault_position
from passlens.core.facts.verdicts import describe
from passlens.core.model.save import INLINE_LIMIT
from passlens.core.rewrite import Stage, notices
from passlens.core.support.errors import PasslensError

from ..state.page import Page
from ..state.precision import overflow_notices
from . import timing
from .headings import show_summary, warnings_of


def show(page: Page) -> None:
    failures = notices.failures(page.run)
    with st.container(horizontal=True, key="header", wrap=False):
        with st.container(horizontal=True, vertical_alignment="center", key="facts"):
            show_summary(page)
            if failures:
                label = (
                    failures[0].label if len(failures) == 1 else f"{len(failures)} passes failed"
                )
                st.badge(messages.plain(f"✕ {label}"), color="red")
            for label, sentence in notices.generated_ranges(page.run):
                advice = "Give real ones under Calibration, in the Precision view."
                st.badge(f"⚠ {label}", color="orange", help=f"{sentence} {advice}")
            for label, sentence in overflow_notices(page):
                st.badge(f"⚠ {label}", color="orange", help=messages.plain(sentence))
            if other := _compared(page):
                _badge(page.check_against(other), "the two files: ")
            _verdict(page, "the other passes: " if failures else "the passes: " if other else "")
        timing.show(page)
        _download_report(page)
        _download(page, too_big=page.workspace.totals(page.run.final).weight_bytes > INLINE_LIMIT)
    with st.container(key="notices"):
        for failure in failures:
            messages.error(failure.sentence)
        if page.visitor.error:
            messages.error(page.visitor.error)
        for sentence in warnings_of(page):
            messages.warning(sentence)


def _compared(page: Page) -> Stage | None:
    with suppress(PasslensError):  # the view says why
        return page.other_model() if page.choices.view == "compare" else None
    return None


def _badge(check: Check | None, scope: str) -> None:
    verdict = describe(check)
    st.badge(
        f"{scope}{verdict.sign} {verdict.words}",
        color=verdict.colour,
        help=messages.plain(verdict.reason),
    )


def _verdict(page: Page, scope: str) -> None:
    if page.run.final is page.run.original:
        st.badge(f"{scope}unchanged", color="gray")
        return
    check = page.checks.get(None)
    _badge(check, scope)
    if check is not None and check.accuracy is not None:
        st.badge(f"on {check.measured_on}", color="gray")
    if where := fault_position(page.run, check):
        st.button("Show the first wrong rewrite", on_click=lambda: page.visitor.go_to(**where))
    for label, sentence in notices.assumptions(page.run):
        st.badge(messages.plain(label), color="gray", help=messages.plain(sentence))


def _download_report(page: Page) -> None:
    name, workspace, run, bounds = page.model_name, page.workspace, page.run, page.bounds
    checker = page.checker_maker()

    def write() -> bytes:
        from passlens.core.report.pages import run_page  # nothing is paid until the click

        return run_page(name, workspace, run, bounds, checker()).encode()

    st.download_button(
        "Report",
        page.visitor.sources.turns.as_job(write),
        f"{PurePath(name).stem}.report.html",
        "text/html",
        icon=":material/description:",
        key="report",
        on_click="ignore",
        help="One HTML file with this canvas, each pass's diff and its check. It needs no server.",
    )


def _download(page: Page, too_big: bool) -> None:
    workspace, final, bounds = page.workspace, page.run.final, page.bounds
    st.download_button(
        "Download model",
        page.visitor.sources.turns.as_job(lambda: workspace.export(final, bounds)),
        f"{PurePath(page.model_name).stem}.optimized.onnx",
        "application/octet-stream",
        icon=":material/download:",
        key="download",
        on_click="ignore",
        disabled=too_big,
        help="Past 2 GB the weights need a file of their own: use the command under Pipeline."
        if too_big
        else None,
    )
