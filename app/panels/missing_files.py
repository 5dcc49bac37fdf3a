"""The screen for a link whose files are not here. Its address stays, so nothing is lost."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import streamlit as st

from passlens.components import messages
from passlens.core.support.errors import PasslensError
from passlens.core.support.text import listing
from passlens.core.workspace.examples import DEFAULT_EXAMPLE

from ..state.bringing import bring_back, opens
from ..state.choices import FILE_LISTS
from ..state.references import FILE, PATH, name_of
from ..state.visitor import Visitor
from .file_fields import model_fields

_ROLES = {
    "model": "the model",
    "weights": "the weights",
    "inputs": "the inputs",
    "calibration": "the calibration files",
    "tokenizer": "the tokenizer",
    "preprocessor": "the preprocessor",
}


def show(visitor: Visitor, cause: str) -> None:
    """`cause` is why the page could not be made."""
    with st.container(horizontal_alignment="center"), st.container(width=620):
        st.space("medium")
        st.subheader("Bring the files back", anchor=False)
        messages.warning(_what_to_bring(visitor) or cause)
        if visitor.error:
            messages.error(visitor.error)
        model_fields("file", "Upload the missing files", "…or a path on this machine", bring_back)
        st.caption("Everything else is kept, and comes back with them. The pipeline is:")
        st.code(visitor.choices.passes, None, wrap_lines=True)
        if opens(visitor.sources, visitor.choices):
            st.button("Go on without them", on_click=_go_on, args=(visitor,))
        else:
            st.caption("Any other model that you open here gets this pipeline.")
            st.button("Open an example", on_click=visitor.switch_to, args=(DEFAULT_EXAMPLE,))


def _what_to_bring(visitor: Visitor) -> str:
    choices, parts = visitor.choices, []
    for field, role in _ROLES.items():
        references = [choices.model] if field == "model" else getattr(choices, field)
        if names := [f"'{name_of(each)}'" for each in references if visitor.sources.lacks(each)]:
            parts.append(f"{role} {listing(names, most=12)}")
    if not parts:
        return ""
    sentence = f"This link needs what is not on this server: {'; '.join(parts)}."
    if any(each.startswith(FILE) for each in choices.files()):
        sentence += " An upload is kept for a while, and only for the browser that brought it."
    if visitor.sources.is_shared and any(each.startswith(PATH) for each in choices.files()):
        sentence += " A shared server opens no path."
    return sentence


def _go_on(visitor: Visitor) -> None:
    """Without the files that are absent, and then without those that do not fit."""
    choices, sources = visitor.choices, visitor.sources
    choices = choices.with_files(lambda each: "" if sources.lacks(each) else each)
    for dropped in ((), ("inputs",), ("calibration",), ("inputs", "calibration"), FILE_LISTS):
        fewer: dict[str, Any] = dict.fromkeys(dropped, ())
        with suppress(PasslensError):
            sources.workspace(rest := replace(choices, **fewer))
            sources.data(rest)
            visitor.follow(rest)
            return
