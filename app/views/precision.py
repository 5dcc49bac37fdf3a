"""Which layer loses the accuracy in a lower precision, sparing it, and what each form costs."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.core.drawing.noise_paint import noise_paint
from passlens.core.facts import panel
from passlens.core.quantization.lowered import FLOAT, LOWERING_PASSES, Lowered, find_lowered
from passlens.core.quantization.noise import NoiseReport
from passlens.core.workspace.drawings import Colouring

from ..panels import tradeoffs
from ..panels.calibration_field import calibration_field
from ..panels.graph_area import GraphArea, show_graph
from ..panels.precision_facts import PrecisionFacts
from ..panels.progress import job_controls
from ..state.jobs import Job
from ..state.page import Page
from ..state.precision import WorstSearch, choose_precision, set_budget
from ..state.widgets import choosing, showing, text_field

_MODES = {FLOAT: FLOAT, **LOWERING_PASSES}
_ERRORS = {"own": "Own error", "accumulated": "Accumulated"}
_QUICK_SECONDS = 0.5  # a measurement that ends within this is shown at once
_INTRODUCTION = (
    "Choose a precision below, or compare them all under Trade-offs. Each node is then coloured by "
    "the error that it adds, and one click keeps it in float. Give text, images or arrays under "
    "Calibration: int8 takes its ranges from them."
)


def show(page: Page, bar: DeltaGenerator) -> None:
    with bar.popover("Calibration"):
        calibration_field(page)
    if (lowered := find_lowered(page.run, page.workspace.replay)) is None:
        summary = [panel.title("Precision"), panel.text(_INTRODUCTION)]
        side = page.workspace.side(page.run.final, page.bounds)
        show_graph(page, bar, GraphArea([side], summary))
        row = _controls(page, None)
    else:
        row = _show_errors(page, bar, lowered)
    if page.choices.tradeoffs:
        tradeoffs.show(page, row)


def _show_errors(page: Page, bar: DeltaGenerator, lowered: Lowered) -> DeltaGenerator:
    """Returns the row of controls."""
    if (worst := WorstSearch(page, lowered)).apply():
        st.rerun()
    data = page.run.data
    key = lowered.exact.key, lowered.step.after.key, data.key

    def work(job: Job[NoiseReport]) -> NoiseReport:
        measure = partial(lowered.measure, data, job.tick)
        return page.workspace.remember(("noise", key), lowered.exact, measure)

    if (job := page.visitor.jobs.get("precision", key)) is None:
        job = page.visitor.jobs.start("precision", key, work)
        job.wait(_QUICK_SECONDS)
    is_running, report = job.running, job.result
    if is_running:
        page.watched.append(lambda: not job.running)
    if report is not None and st.session_state.get("precision shown") != key:
        st.session_state["precision shown"] = key
        page.visitor.moves += not page.choices.select  # the camera goes to the spotlight
    side = page.workspace.side(lowered.exact, page.bounds)
    facts = PrecisionFacts(page, lowered, side, report or NoiseReport(), worst)
    colouring = report and Colouring(
        (key, page.choices.error), noise_paint(report, page.choices.error, facts.spared)
    )
    area = GraphArea(
        [side],
        facts.summary(job.error or lowered.step.report.error, is_running),
        spotlight=facts.spotlight(),
        colouring=colouring,
        details=facts.details,
        actions=facts.actions(),
    )
    show_graph(page, bar, area)
    row = _controls(page, lowered)
    if page.choices.tradeoffs:
        return row
    with row:
        if report is None:
            job_controls(page, "precision", key, work, "Measure")
            return row
        _table_controls(report)
    facts.table(page.choices.list_operands)
    return row


def _controls(page: Page, lowered: Lowered | None) -> DeltaGenerator:
    """Returns their row, for more."""

    def choose(mode: str) -> None:
        choose_precision(page, None if mode == FLOAT else mode)

    with (row := st.container(horizontal=True, vertical_alignment="center", key="precision_bar")):
        st.segmented_control(
            "Precision",
            list(_MODES),
            format_func=_MODES.__getitem__,
            required=True,
            label_visibility="collapsed",
            **showing("precision", lowered.step.pass_.name if lowered else FLOAT, choose),
        )
        if lowered is not None:
            _budget_field(page, lowered)
        st.toggle("Trade-offs", **choosing("tradeoffs"))
    return row


def _budget_field(page: Page, lowered: Lowered) -> None:
    budget = lowered.step.pass_.cosine_budget()
    text_field(
        "Min cosine",
        f"budget of {lowered.step.pass_.name}",
        "" if budget is None else str(budget),
        partial(set_budget, page, lowered),
        placeholder="Min cosine",
        icon=":material/target:",
        label_visibility="collapsed",
        width=124,
    )


def _table_controls(report: NoiseReport) -> None:
    st.segmented_control(
        "Colour by",
        list(_ERRORS),
        format_func=_ERRORS.__getitem__,
        required=True,
        label_visibility="collapsed",
        **choosing("error"),
    )
    if report.operands:
        st.toggle("Weights and inputs too", **choosing("list_operands"))
