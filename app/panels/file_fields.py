"""Fields that bring files, and the list of those that were brought."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from io import BytesIO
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
        # While an upload waits for room its field is still there, with stubs for the freed files.
        if files := [file for file in st.session_state[key] if isinstance(file, BytesIO)]:
            visitor.uploads += 1
            with reporting_errors():
                references = [visitor.sources.keep(f.name, f.getvalue()) for f in files]
                visitor.arrivals.append(partial(on_files, visitor, references))

    st.file_uploader(label, accept_multiple_files=True, key=key, on_change=uploaded, **keywords)


def take_in_uploads(visitor: Visitor) -> None:
    """Not in the field's callback, where a wait could not be shown, and a click would lose them."""
    with visitor.taking_in:  # a run that a click has outdated may still be at it
        while waiting := visitor.arrivals[:1]:
            try:
                with reporting_errors():
                    waiting[0]()
            except Exception:
                visitor.arrivals.clear()  # or every later run would fail on it too
                raise
            # Not reached if Streamlit stops this run, so that the next one takes it up.
            del visitor.arrivals[:1]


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
