"""Which layer loses the accuracy under int8 or fp16, and sparing it."""

from dataclasses import dataclass
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import noise_facts, panel
from passlens.components.panel import Block, Link, link, node_link, tensor_link
from passlens.core.drawing.noise_paint import noise_paint
from passlens.core.drawing.view import Side
from passlens.core.quantization.figures import format_decibels
from passlens.core.quantization.half import half_kernels
from passlens.core.quantization.lowered import Lowered, find_lowered, with_lowering
from passlens.core.quantization.noise import NoiseReport

from ..panels.calibration_field import calibration_field
from ..panels.graph_area import Colouring, GraphArea, show_graph
from ..panels.progress import job_controls
from ..state.events import find, use_passes
from ..state.jobs import Job
from ..state.page import Page
from ..state.widgets import choosing, showing

_FLOAT = "float"
_MODES = {_FLOAT: "Float", "quantize": "int8", "fake-fp16": "Fake fp16", "convert-fp16": "fp16"}
_ERRORS = {"own": "Own error", "accumulated": "Accumulated"}
_TABLE_HEIGHT = 188
_MOST_ROWS = 5000
_MOST_OUTPUTS = 4
_QUICK_SECONDS = 0.5  # a measurement that ends within this is shown at once
_INTRODUCTION = (
    "Choose int8 or fp16 below. Each node is then coloured by the error that it adds, and one "
    "click keeps it in float. Give text, images or arrays under Calibration: int8 takes its "
    "ranges from them."
)
_LEGEND = (
    "SNR is the signal-to-noise ratio against the float model: each 20 dB is one more correct "
    "digit. A node's own SNR is that of its result when its inputs are exact."
)


def show(page: Page, bar: DeltaGenerator) -> None:
    with bar.popover("Calibration"):
        calibration_field(page)
    if (lowered := find_lowered(page.run, page.workspace.replay)) is None:
        summary = [panel.title("Precision"), panel.text(_INTRODUCTION)]
        side = page.workspace.side(page.run.final, page.bounds)
        show_graph(page, bar, GraphArea([side], summary))
        _mode_switch(page, None)
        return
    data = page.visitor.data
    key = lowered.exact.key, lowered.step.after.key, data.key

    def work(job: Job[NoiseReport]) -> NoiseReport:
        return lowered.measure(data, job.tick)

    if (job := page.visitor.jobs.get("precision", key)) is None:
        job = page.visitor.jobs.start("precision", key, work)
        job.wait(_QUICK_SECONDS)
    is_running, report = job.running, job.result
    if report is not None and st.session_state.get("precision shown") != key:
        st.session_state["precision shown"] = key
        page.visitor.moves += not page.choices.select  # the camera goes to the worst node
    side = page.workspace.side(lowered.exact, page.bounds)
    facts = _Facts(page, lowered, side, report or NoiseReport(), lowered.spared())
    colouring = report and Colouring(
        (key, page.choices.error), noise_paint(report, page.choices.error, facts.spared)
    )
    area = GraphArea(
        [side],
        facts.summary(job.error or lowered.step.report.error, is_running),
        spotlight=[tensor.node for tensor in facts.report.ranked()[:1] if tensor.own.error],
        colouring=colouring,
        details=facts.details,
    )
    show_graph(page, bar, area)
    with _mode_switch(page, lowered):
        if report is None:
            job_controls(page, "precision", key, work, "Measure")
            if is_running:
                page.watched.append(lambda: not job.running)
            return
        with_operands = _table_controls()
    facts.table(with_operands)


def _mode_switch(page: Page, lowered: Lowered | None) -> DeltaGenerator:
    """Returns its row, for more controls."""

    def choose(mode: str) -> None:
        board = page.visitor.choices.switchboard()
        use_passes(page, with_lowering(board, None if mode == _FLOAT else mode))

    row = st.container(horizontal=True, vertical_alignment="center", wrap=False)
    row.segmented_control(
        "Precision",
        list(_MODES),
        format_func=_MODES.__getitem__,
        required=True,
        label_visibility="collapsed",
        **showing("precision", lowered.step.pass_.name if lowered else _FLOAT, choose),
    )
    return row


def _table_controls() -> bool:
    st.segmented_control(
        "Colour by",
        list(_ERRORS),
        format_func=_ERRORS.__getitem__,
        required=True,
        label_visibility="collapsed",
        **choosing("error"),
    )
    return st.toggle("Weights and inputs too", **choosing("list_operands"))


@dataclass(frozen=True)
class _Facts:
    page: Page
    lowered: Lowered
    side: Side
    report: NoiseReport
    spared: list[str]

    def _toggle(self, label: str, item: str) -> Link:
        slot = self.lowered.step.slot
        return link(label, "block", entry=slot.entry, name=slot.name, item=item)

    def _spare_button(self, node: str, label: str = "Keep in float") -> list[Block]:
        if node not in self.spared:
            kind = self.side.index.nodes[node].op_type
            one = self._toggle(label, self.lowered.entry(node))
            return [panel.buttons(one, self._toggle(f"Every {kind}", kind))]
        if (entry := self.lowered.entry(node)) in self.lowered.blocklist:
            return [panel.buttons(self._toggle("Lower it again", entry))]
        return [panel.text("The blocklist keeps it in float.", tone="muted")]

    def summary(self, failure: str | None, is_running: bool) -> list[Block]:
        data, name = self.page.visitor.data, self.lowered.step.pass_.name
        blocks = [
            panel.title("Precision", f"{name}, measured on {self.lowered.describe_data(data)}")
        ]
        if failure is not None:
            blocks.append(panel.text(failure, tone="bad"))
        elif is_running:
            blocks.append(panel.text("Measuring the error of each tensor…", tone="muted"))
        remarks = self.lowered.step.report.remarks
        blocks += [panel.text(r.sentence, tone="warn") for r in remarks if r.is_warning]
        answers = self.report.accuracy.answers[:_MOST_OUTPUTS]
        blocks += [panel.heading("Accuracy of the outputs")] if answers else []
        for output in answers:
            blocks.append(panel.text(tensor_link(output.name)))
            blocks += panel.facts([(k[0].upper() + k[1:], v) for k, v in output.figures().items()])
        blocks += self._worst()
        if self.lowered.blocklist:
            blocks.append(panel.heading("Kept in float"))
            for entry in self.lowered.blocklist:
                shown = node_link(entry) if entry in self.side.index.nodes else entry
                blocks.append(panel.text(shown, " · ", self._toggle("lower it again", entry)))
        blocks.append(panel.text(_LEGEND, tone="muted"))
        if name == "fake-fp16":
            blocks.append(
                panel.section("Mapped operators", [panel.text(", ".join(half_kernels()))])
            )
        return blocks

    def _worst(self) -> list[Block]:
        worst = [tensor for tensor in self.report.ranked()[:5] if tensor.own.error]
        if not worst:
            return []
        rows = [(format_decibels(tensor.own.decibels), node_link(tensor.node)) for tensor in worst]
        button = self._spare_button(worst[0].node, "Keep the worst in float")
        return [*panel.facts(rows, "Nodes that add the most error"), *button]

    def details(self, kind: str, name: str) -> list[Block]:
        if kind == "tensor":
            blocks = self._tensor(name)
            return [*blocks, panel.heading("Tensor")] if blocks else []
        if kind != "node":
            return []
        node, key_of = self.side.index.nodes[name], self.side.index.key_of
        results = [key_of[value] for value in node.outputs if value.name]
        measured = [self.report.results[key] for key in results if key in self.report.results]
        is_lossy = any(tensor.own.error or tensor.span for tensor in measured)
        blocks = self._spare_button(name) if is_lossy or name in self.spared else []
        for tensor in measured:
            blocks += [panel.heading("Result"), panel.text(tensor_link(tensor.key))]
            blocks += noise_facts.tensor_blocks(tensor, is_result=True)
        for value in dict.fromkeys(node.inputs) if name not in self.spared else ():
            if value is not None and (operand := self.report.operands.get(key_of[value])):
                blocks += [panel.heading("Rounded operand"), panel.text(tensor_link(operand.key))]
                blocks += noise_facts.tensor_blocks(operand, is_result=False)
        return blocks

    def _tensor(self, key: str) -> list[Block]:
        result, operand = self.report.results.get(key), self.report.operands.get(key)
        blocks = noise_facts.tensor_blocks(result, is_result=True) if result else []
        if operand is not None:
            blocks += [panel.heading("Rounded for its readers")] if result else []
            blocks += noise_facts.tensor_blocks(operand, is_result=False)
        return blocks

    def table(self, with_operands: bool) -> None:
        tensors = self.report.ranked()
        if with_operands:
            tensors = sorted(
                [*tensors, *self.report.operands.values()], key=lambda t: t.own.decibels
            )
        nodes = self.side.index.nodes
        go_to = partial(find, self.page, [self.side], "node")
        noise_facts.table(
            tensors[:_MOST_ROWS],
            lambda node: nodes[node].op_type,
            self.lowered.is_half,
            _TABLE_HEIGHT,
            lambda tensor: go_to(tensor.node),
        )
