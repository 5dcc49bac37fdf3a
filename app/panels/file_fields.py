"""Fields that bring files, and the list of those that were brought."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

from passlens.components.messages import plain

from ..state.references import to_path
from ..state.visitor import Visitor, current_visitor
from ..state.widgets import reporting_errors, text_field

OnFiles = Callable[[Visitor, Sequence[str]], None]  # it gets their references

_MOST_LISTED = 50
_MOST_UNSCROLLED = 6


def upload_field(key: str, label: str, on_files: OnFiles, **keywords: Any) -> None:
    """It is emptied each time, since the server keeps the files from then on."""
    visitor = current_visitor()
    key = f"{key}_upload_{visitor.uploads}"

    def uploaded() -> None:
        if files := st.session_state[key]:
            visitor.uploads += 1
            with reporting_errors():
                on_files(visitor, [visitor.sources.keep(f.name, f.getvalue()) for f in files])

    st.file_uploader(label, accept_multiple_files=True, key=key, on_change=uploaded, **keywords)


def path_field(key: str, label: str, on_files: OnFiles, **keywords: Any) -> None:
    """For a local visitor only."""
    visitor = current_visitor()

    def typed(text: str) -> None:
        if path := text.strip().strip('"'):  # Windows' "Copy as path" adds the quotes
            visitor.sources.look_again(to_path(path))
            on_files(visitor, [to_path(path)])

    if not visitor.sources.is_shared:
        text_field(label, f"{key}_path", "", typed, **keywords)


def model_fields(key: str, upload_label: str, path_label: str, on_files: OnFiles) -> None:
    upload_field(key, upload_label, on_files, label_visibility="collapsed")
    label = f"Path of the {key}"
    path_field(key, label, on_files, placeholder=path_label, label_visibility="collapsed")


def file_list(field: str, labels: Mapping[str, str], forget_all: str) -> None:
    """A button to remove each reference in this field of the choices. The newest come first."""
    visitor = current_visitor()

    def remove(*gone: str) -> None:
        kept = (each for each in getattr(visitor.choices, field) if each not in gone)
        visitor.choose(**{field: tuple(kept)})

    with st.container(height=200 if len(labels) > _MOST_UNSCROLLED else "content", gap=None):
        for reference in [*reversed([*labels])][:_MOST_LISTED]:
            st.button(
                plain(labels[reference]),
                f"remove {field} {reference}",
                type="tertiary",
                icon=":material/close:",
                on_click=remove,
                args=(reference,),
            )
    st.button(forget_all, on_click=remove, args=tuple(labels))
