"""The sidebar: the model, the bounds and the passes."""

import shlex
from functools import partial

import streamlit as st

from passlens.components.pass_list import pass_list

from ..state.events import on_pass_event
from ..state.page import Page
from ..state.widgets import choosing
from . import model_picker
from .bound_controls import batch_and_sequence_fields


def show(page: Page) -> None:
    st.html('<div class="brand">Passlens</div>')
    model_picker.show(page)
    batch_and_sequence_fields(page)
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        st.html('<div class="sidebar-heading">Passes</div>')
        with st.popover("Pipeline", type="tertiary"):
            _pipeline_menu(page)
    shown = page.shown_slot() if page.choices.view == "diff" else None
    pass_list(page.run, page.checks, shown, page.choices.hide_idle, partial(on_pass_event, page))


def _pipeline_menu(page: Page) -> None:
    st.text_input("Pipeline string", **choosing("passes", typed=True, rewrite=1), width=460)
    st.toggle("Hide the passes that changed nothing", **choosing("hide_idle"))
    st.caption("Drag a pass to reorder it. Click its name for its diff, reasons and options.")
    st.code(equivalent_command(page), "bash", wrap_lines=True, width=460)


def equivalent_command(page: Page) -> str:
    bounds = page.bounds
    source = page.model_name if "." in page.model_name else f"example:{page.model_name}"
    words = ["passlens", "optimize", source, "-o", "optimized.onnx"]
    words += ["--passes", str(page.run.pipeline)]
    words += ["--max-batch", str(bounds.max_batch), "--max-seq", str(bounds.max_seq)]
    words += [word for name, size in bounds.named for word in ("--bound", f"{name}={size}")]
    words += ["--hint", bounds.hints] if bounds.hints else []
    return shlex.join(words)
