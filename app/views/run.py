"""Running the model, and looking at any tensor that it made."""

import io
from dataclasses import replace
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import messages
from passlens.core.drawing.paint import heat, warning
from passlens.core.drawing.view import Side
from passlens.core.facts import panel
from passlens.core.facts.panel import Block, node_link, tensor_link
from passlens.core.facts.tensor_facts import value_blocks
from passlens.core.inputs import bind_inputs, generate_inputs
from passlens.core.runtime import borrowed_note
from passlens.core.shapes.bounds.memory import is_weight
from passlens.core.support.text import format_seconds, listing
from passlens.core.workspace.drawings import Colouring
from passlens.core.workspace.non_finite import Origin
from passlens.core.workspace.outputs import describe_value, save_npz
from passlens.core.workspace.watched_run import Trace

from ..panels.bound_controls import example_inputs_field
from ..panels.graph_area import GraphArea, show_graph, stage_switch
from ..panels.progress import job_controls
from ..state.choices import sizes_in, with_sizes
from ..state.jobs import Job
from ..state.page import Page
from ..state.widgets import choosing, size_field

_INTRODUCTION = (
    "Run the model on Passlens's own NumPy runtime. Then click any edge to see its tensor. "
    "The inputs are generated, unless you choose files under Inputs."
)


def show(page: Page, bar: DeltaGenerator) -> None:
    side = page.side()
    with bar.popover("Inputs"):
        seed, sizes = _input_choices(page, side)
    stage_switch(page, bar)
    data = page.data_at(page.stage)
    bounds = data.bounds
    key = page.stage.key, data.key, seed, tuple(sizes.items())

    def work(job: Job[Trace]) -> Trace:
        model = side.index.model
        if data.inputs is not None:
            return Trace(side.index, bind_inputs(model, data.inputs), job.tick, bounds)
        inputs = generate_inputs(
            model, seed=seed, sizes=sizes, bounds=bounds, on_node=lambda _: job.tick()
        )
        return Trace(side.index, inputs, job.tick, bounds)

    job = page.visitor.jobs.get("run", key)
    trace: Trace | None = job.result if job else None
    area = GraphArea([side], [panel.title("Run"), panel.text(_INTRODUCTION)])
    if job is not None and job.error:
        area = replace(
            area, summary=[panel.title("The run failed"), panel.text(job.error, tone="bad")]
        )
    if trace is not None:
        details = partial(_details, page, trace)
        area = replace(
            area, summary=_summary(page, trace), colouring=_colouring(trace), details=details
        )
    show_graph(page, bar, area)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        job_controls(page, "run", key, work, "Run")
        if trace is not None:
            _downloads(page, trace)


def _input_choices(page: Page, side: Side) -> tuple[int, dict[str, int]]:
    example_inputs_field(page, "Your own inputs")
    if page.visitor.data.inputs is not None:
        return 0, {}
    st.caption("Otherwise they are generated. A size left empty is chosen for you.")
    visitor, chosen = page.visitor, sizes_in(page.choices.size)

    def set_size(name: str, size: int | None) -> None:
        visitor.choose(size=with_sizes(visitor.choices.size, {name: size}))

    sizes: dict[str, int] = {}
    for name in side.bound.shapes.input_symbols[:16]:
        text = chosen.get(name, "")
        size_field(messages.plain(name), f"size {name}", text, partial(set_size, name))
        sizes |= {name: int(text)} if text.isdecimal() and len(text) < 10 else {}
    st.number_input("Seed", 0, **choosing("seed", typed=True))
    return page.choices.seed, sizes


def _colouring(trace: Trace) -> Colouring:
    notes = {}
    if (nan := trace.first_nan) and nan.node:
        notes[nan.node] = "reads a NaN" if nan.tensor else "first NaN"
    if trace.failure and trace.failure.node_id:
        notes[trace.failure.node_id] = "failed"
    return Colouring(trace.key, warning(notes, heat(trace.seconds, format_seconds)))


def _summary(page: Page, trace: Trace) -> list[Block]:
    places = listing(sorted({"NumPy", *(group.ran_on for group in trace.groups.values())}))
    blocks = [panel.title("Run", f"{format_seconds(trace.total_seconds)} on {places}")]
    blocks += [panel.text(str(run), tone="warn") for run in trace.groups.values() if run.fallback]
    if borrowed := borrowed_note(trace.index.model):
        blocks.append(panel.text(borrowed))
    if trace.failure is not None:
        blocks.append(
            panel.text(node_link(str(trace.failure.node_id)), f": {trace.failure}", tone="bad")
        )
    blocks += _origin(page, trace.first_nan, "bad") + _origin(page, trace.first_infinity, "warn")
    for title, values in (("Outputs", trace.outputs), ("Inputs", trace.inputs)):
        blocks.append(panel.heading(title))
        blocks += [panel.text(tensor_link(n), f"\n{describe_value(v)}") for n, v in values.items()]
    slowest = sorted(trace.seconds, key=lambda node: -trace.seconds[node])[:8]
    times = [(format_seconds(trace.seconds[node]), node_link(node)) for node in slowest]
    return blocks + panel.facts(times, "Slowest nodes")


def _origin(page: Page, origin: Origin | None, tone: panel.Tone) -> list[Block]:
    if origin is None:
        return []
    blocks = [panel.text(*origin.words(node_link, tensor_link), tone=tone)]
    before = page.workspace.index(page.run.original).tensors.get(origin.tensor or "")
    if origin.tensor and not origin.is_input and not (before and is_weight(before)):
        advice = "A pass computed that constant. Choose Before and run again, to find the cause."
        blocks.append(panel.text(advice, tone=tone))
    return blocks


def _details(page: Page, trace: Trace, kind: str, name: str) -> list[Block]:
    if kind == "node":
        seconds = trace.seconds.get(name)
        return panel.facts(
            [("Time", "did not run" if seconds is None else format_seconds(seconds))]
        )
    if kind != "tensor" or page.side().bound.tensors[name].is_weight:
        return []
    if (value := trace.value(name)) is None:
        return [panel.text("This run did not make it.", tone="muted")]
    visits = trace.visits[_node_at(trace, name)]
    which = f"From run {trace.visit_shown.get(name, 1):,} of {visits:,}."
    return [
        panel.text(describe_value(value)),
        *([panel.text(which, tone="muted")] if visits > 1 else []),
        *value_blocks(value, page.choices.slice),
        panel.heading("At the bounds"),
    ]


def _node_at(trace: Trace, key: str) -> str:
    """A node of the tensor's own graph, which runs as often as the tensor is made."""
    return next((str(node.name) for node in trace.index.tensors[key].graph or ()), "")


def _downloads(page: Page, trace: Trace) -> None:
    def as_npz(values: dict[str, object]) -> bytes:
        stream = io.BytesIO()
        save_npz(values, stream)
        return stream.getvalue()

    files = {"Inputs": lambda: as_npz(dict(trace.inputs)), "Outputs": lambda: as_npz(trace.outputs)}
    selected = [name for name in page.choices.select if name in trace.index.tensors]
    if page.choices.kind == "tensor" and selected:
        files["Selected tensor"] = lambda: as_npz({name: trace.value(name) for name in selected})
    st.space("stretch")
    for label, make in files.items():
        filename = f"{label.split()[-1].lower()}.npz"
        st.download_button(label, make, filename, icon=":material/download:", on_click="ignore")
