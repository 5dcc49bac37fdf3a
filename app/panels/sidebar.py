"""The sidebar: the model, the bounds and the passes."""

import shlex
from functools import partial

import streamlit as st

from passlens.components.pass_list import pass_list

from ..state.choices import LARGEST_BOUND
from ..state.events import on_pass_event
from ..state.page import Page
from ..state.widgets import choosing
from . import model_picker


def show(page: Page) -> None:
    st.html('<div class="brand">Passlens</div>')
    model_picker.show(page)
    batch, sequence = st.columns(2)
    batch.number_input("Max batch", 0, LARGEST_BOUND, **choosing("max_batch", typed=True))
    sequence.number_input(
        "Max sequence", 0, LARGEST_BOUND, step=16, **choosing("max_seq", typed=True)
    )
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
    choices = page.choices
    source = page.model_name if "." in page.model_name else f"example:{page.model_name}"
    words = ["passlens", "optimize", source, "-o", "optimized.onnx"]
    words += ["--passes", str(page.run.pipeline)]
    words += ["--max-batch", str(choices.max_batch), "--max-seq", str(choices.max_seq)]
    words += [word for bound in choices.bound for word in ("--bound", bound)]
    words += ["--hint", choices.hint] if choices.hint else []
    return shlex.join(words)
