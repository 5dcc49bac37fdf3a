"""Which parts of the model a backend takes, why not the rest, and whether the answer holds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.core.backends.base import BACKEND_NAMES, is_predicted
from passlens.core.backends.cutting import is_constant
from passlens.core.backends.predictions import reasons_in
from passlens.core.backends.report import Measurement, find_groups, measure
from passlens.core.drawing.paint import by_group
from passlens.core.facts import panel
from passlens.core.facts.group_facts import cut_blocks, group_blocks
from passlens.core.facts.panel import Block, link
from passlens.core.inputs import bind_inputs, generate_inputs
from passlens.core.passes.offload.partition import Partition
from passlens.core.rewrite.blocklist import entry_for
from passlens.core.rewrite.options import options_of
from passlens.core.rewrite.pipeline import UNUSED, Slot
from passlens.core.workspace.drawings import Colouring

from ..panels.graph_area import GraphArea, show_graph
from ..panels.progress import job_controls
from ..state.events import use_passes
from ..state.jobs import Job
from ..state.page import Page
from ..state.widgets import showing, text_field

_OFF = "off"
_INTRODUCTION = (
    "Choose a backend under the graph. The nodes that it takes are then coloured by group, and "
    "each node that stays on NumPy says why.\n\n"
    "onnxruntime and tvm really compile and run their groups. custom is an imagined accelerator: "
    "type its operators under Options, and see how much of the model they would cover.\n\n"
    "Will it run on a phone? coreml, coreml-nn and nnapi predict that from onnxruntime's tables."
)


class _Cut:
    """The groups of the final model, and the pipeline's last partition if it has one."""

    def __init__(self, page: Page) -> None:
        steps = [step for step in page.run.steps if isinstance(step.pass_, Partition)]
        self.step = steps[-1] if steps else None
        self.after = page.run.final
        # The nodes that were cut stand for the groups, unless a later pass has changed them.
        self.is_current = self.step is not None and self.step.after is self.after
        self.before = self.step.before if self.step and self.is_current else self.after
        self.bound = bound = page.workspace.bound(self.after, page.bounds)
        key = "groups", page.bounds
        self.groups = page.workspace.remember(key, self.after, lambda: find_groups(bound))
        self.group_of = {n: group for group in self.groups for n in (group.name, *group.nodes)}
        asked = (getattr(step.pass_, "backend", "") for step in steps)
        backends = dict.fromkeys([*(group.backend for group in self.groups), *asked])
        self.predicted = list(filter(is_predicted, backends))
        said = reasons_in(self.step.report) if self.step else {}
        self.reasons = {
            str(node.name): said.get(str(node.name), "it is in no group")
            for node in self.after.model.graph
            if node.name not in self.group_of and not is_constant(node)
        }


def show(page: Page, bar: DeltaGenerator) -> None:
    cut = _Cut(page)
    data = page.data_at(cut.after)
    key = cut.after.key, data.key, page.bounds

    def work(job: Job[Measurement]) -> Measurement:
        model, bounds = cut.after.model, data.bounds
        if data.inputs is not None:
            return measure(model, bind_inputs(model, data.inputs), bounds, job.tick)
        inputs = generate_inputs(model, bounds=bounds, on_node=lambda _: job.tick())
        return measure(model, inputs, bounds, job.tick)

    job = page.visitor.jobs.get("backends", key)
    side = page.workspace.side(cut.before, page.bounds)
    area = GraphArea([side], [panel.title("Backends"), panel.text(_INTRODUCTION)])
    if cut.step or cut.groups:
        run: Measurement | None = job.result if job else None
        title, *rest = cut_blocks(cut.groups, cut.reasons, cut.bound.flops, run, cut.predicted)
        errors = [holder.error for holder in (cut.step and cut.step.report, job) if holder]
        area = replace(
            area,
            summary=[title, *(panel.text(error, tone="bad") for error in errors if error), *rest],
            colouring=_colouring(cut),
            details=partial(_details, cut, run),
        )
    show_graph(page, bar, area)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        _controls(page, cut)
        if cut.groups:
            job_controls(page, "backends", key, work, "Run")
            st.space("stretch")
            _download(page, cut)


def _colouring(cut: _Cut) -> Colouring:
    groups = [(group.name, (group.name, *group.nodes)) for group in cut.groups]
    return Colouring(("groups", cut.after.key), by_group(groups, cut.reasons, "NumPy"))


def _controls(page: Page, cut: _Cut) -> None:
    options = cut.step.pass_ if cut.step else None
    backend = options.backend if isinstance(options, Partition) else _OFF
    st.segmented_control(
        "Backend",
        [_OFF, *BACKEND_NAMES],
        format_func=lambda name: "Off" if name == _OFF else name,
        required=True,
        label_visibility="collapsed",
        **showing("backend", backend, lambda name: _configure(page, backend=name)),
    )
    if not isinstance(options, Partition):
        return
    known = options_of(Partition)

    def list_field(label: str, name: str, example: str) -> None:
        items: Sequence[str] = getattr(options, name)

        def change(text: str) -> None:
            # An id may hold a comma, and then survives only as long as it is not retyped.
            kept = [item for item in items if "," in item and item in text]
            for item in kept:
                text = text.replace(item, "")
            typed = filter(None, map(str.strip, text.split(",")))
            _configure(page, **{name: (*kept, *typed)})

        key, explanation = f"partition {name}", known[name].help
        text_field(label, key, ", ".join(items), change, placeholder=example, help=explanation)

    with st.popover("Options"), st.container(width=340):
        list_field("Supported operators", "ops", "All, or such as Conv, Relu")
        list_field("Blocklist", "blocklist", "Such as Softmax, 0-3, 5")
        keywords = showing(
            "min ops", options.min_ops, lambda least: _configure(page, min_ops=least), typed=True
        )
        st.number_input(
            "Fewest operators in a group", 0, step=1, placeholder="1, or 10 for tvm", **keywords
        )


def _configure(page: Page, **changes: Any) -> None:
    """Change the pipeline's last partition, add one, or take it out."""
    board = page.visitor.choices.switchboard()
    found = [each for each in board.switches() if each.on and isinstance(each.held, Partition)]
    if changes.get("backend") == _OFF:
        use_passes(page, board.switched(found[-1].id, False) if found else board)
    else:
        slot = found[-1].slot if found else Slot(UNUSED, Partition.name)
        use_passes(page, board.with_options(slot, replace(board.options_at(slot), **changes)))


def _details(cut: _Cut, run: Measurement | None, kind: str, name: str) -> list[Block]:
    if kind != "node":
        return []
    if (group := cut.group_of.get(name)) is not None:
        whose = "predicted for" if is_predicted(group.backend) else "for"
        return [
            panel.text(f"In {group.name}, {whose} {group.backend}."),
            *_blocklist_button(cut, name),
            *group_blocks(group, run.groups.get(group.name) if run else None),
            panel.title("The node itself"),
        ]
    if name in cut.reasons:
        reason = panel.text(f"Stays on NumPy: {cut.reasons[name]}.", tone="warn")
        return [reason, *_blocklist_button(cut, name)]
    return []


def _blocklist_button(cut: _Cut, name: str) -> list[Block]:
    if not (cut.step and cut.is_current and isinstance(options := cut.step.pass_, Partition)):
        return []
    entry, slot = entry_for(name, cut.before.model), cut.step.slot
    if entry not in options.blocklist and name not in cut.group_of:
        return []
    label = "Take off the blocklist" if entry in options.blocklist else "Blocklist this node"
    return [panel.buttons(link(label, "block", entry=slot.entry, name=slot.name, item=entry))]


def _download(page: Page, cut: _Cut) -> None:
    groups = {group.name: group for group in cut.groups}
    selected = [cut.group_of[name].name for name in page.choices.select if name in cut.group_of]
    name = st.selectbox(
        "Group",
        list(groups),
        index=list(groups).index(selected[-1]) if selected else 0,
        label_visibility="collapsed",
        width=130,
    )
    st.download_button(
        "Download group",
        page.visitor.sources.turns.as_job(groups[name].export),
        f"{PurePath(page.model_name).stem}_{groups[name].call.op_type.lower()}.onnx",
        icon=":material/download:",
        on_click="ignore",
    )
