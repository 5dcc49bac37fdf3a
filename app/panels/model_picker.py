"""Where a model comes from: the library, an upload, a path, the text editor or the hub."""

from collections.abc import Callable
from pathlib import Path

import onnx_ir as ir
import streamlit as st

from passlens.core.model import load_model, load_uploads, missing_weights
from passlens.core.workspace.examples import DEFAULT_EXAMPLE

from ..state import launch
from ..state.choices import OWN, TYPED
from ..state.page import Page
from ..state.visitor import current_visitor, is_shared
from ..state.widgets import reporting_errors, showing

Opener = Callable[[str, ir.Model], None]


def show(page: Page) -> None:
    visitor = page.visitor
    own = [*visitor.own, launch.settings.choices.model]
    titles = {name: name.removeprefix(OWN) for name in own if name.startswith(OWN)}
    titles |= {TYPED: "Typed model"} if visitor.typed else {}
    titles |= launch.settings.library.titles
    st.selectbox(
        "Model",
        list(titles),
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        **showing("model", page.choices.model or DEFAULT_EXAMPLE, visitor.switch_to),
    )
    file_fields("model", "Upload a model", "…or a path on this machine", visitor.open)
    with st.container(horizontal=True, gap="medium", key="model_sources"):
        st.button(
            "Edit the text" if page.choices.model == TYPED else "Type a model",
            type="tertiary",
            icon=":material/edit:",
            on_click=setattr,
            args=(visitor, "dialog", "text"),
        )
        if not is_shared():
            st.button(
                "From the hub",
                type="tertiary",
                icon=":material/cloud_download:",
                on_click=setattr,
                args=(visitor, "dialog", "hub"),
            )


def file_fields(key: str, upload_label: str, path_label: str, on_open: Opener) -> None:
    """An upload field, and for a local visitor a path field. A bad file changes nothing."""
    visitor = current_visitor()
    upload_key, path_key = f"{key}_upload_{visitor.uploads}", f"{key}_path"

    def uploaded() -> None:
        files = [(file.name, file.getvalue()) for file in st.session_state[upload_key]]
        if not files:
            return
        visitor.uploads += 1
        with reporting_errors():
            name, model = load_uploads(files)
            on_open(name, model)
            if missing_weights(model):
                visitor.uploads -= 1  # the file stays in the field, so that its weights can join it

    def typed() -> None:
        # Windows' "Copy as path" adds the quotes.
        path = st.session_state[path_key].strip().strip('"')
        if path and not is_shared():
            with reporting_errors():
                model = load_model(path)
                # Another model's weights often have the same name, so its own come first.
                if launch.settings.weights_dir and missing_weights(model):
                    model = load_model(path, launch.settings.weights_dir)
                on_open(Path(path).name, model)
                st.session_state[path_key] = ""
                visitor.has_garbage = True

    st.file_uploader(
        upload_label,
        accept_multiple_files=True,
        key=upload_key,
        on_change=uploaded,
        label_visibility="collapsed",
    )
    if not is_shared():
        st.text_input(
            f"Path of the {key}",
            key=path_key,
            on_change=typed,
            placeholder=path_label,
            label_visibility="collapsed",
        )
