"""Ties Streamlit's widgets to the visitor's choices, which stay the only state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st

from passlens.core.support.errors import PasslensError

from ..streamlit_internals import came_from_browser, is_fragment_run
from .choices import LARGEST_BOUND
from .visitor import current_visitor


def showing(
    key: str, value: Any, on_change: Callable[[Any], None], *, typed: bool = False
) -> dict[str, Any]:
    """Keywords for a widget that shows `value` and reports a new one.

    Pass `typed` for a text or number field. A value set through the session's state reaches only a
    widget that is on the screen in that run, so it is set until the browser has it, but that would
    wipe out what is being typed. A field gets it as its default, and a new key when the two part.
    """
    keywords, visitor, name, in_force = {}, current_visitor(), key, value
    if typed:
        # Text that was refused stays in its field, for as long as the value does not change.
        over, draft = visitor.drafts.get(name, (None, None))
        if over == value and draft is not None:
            value = draft
        else:
            visitor.drafts.pop(name, None)
        version = st.session_state.setdefault(f"{key} version", 0)
        if st.session_state.get(f"{key} {version}", value) != value:
            version = st.session_state[f"{key} version"] = version + 1
        key, keywords = f"{key} {version}", {"value": value}
    elif not (came_from_browser(key) and st.session_state.get(key) == value):
        # Sending what the browser has would undo a click that is made while this run is on its way.
        if (shown := st.session_state.get(key, value)) != value:
            st.session_state[f"{key} replaced"] = [shown]
        st.session_state[key] = value
    else:
        st.session_state.pop(f"{key} replaced", None)

    def changed() -> None:
        if is_fragment_run() and st.session_state[key] in st.session_state.get(
            f"{key} replaced", ()
        ):
            st.session_state[key] = in_force  # a poll that left before the new value had arrived
            return
        if typed and isinstance(in_force, str):
            visitor.drafts[name] = in_force, st.session_state[key]
            visitor.typed_into = name
        with reporting_errors():
            on_change(st.session_state[key])

    return {"key": key, "on_change": changed, **keywords}


def choosing(field: str, *, typed: bool = False, **also: Any) -> dict[str, Any]:
    """Keywords for a widget that edits one field of the choices, and then sets `also`."""
    visitor = current_visitor()
    value = getattr(visitor.choices, field)
    return showing(field, value, lambda new: visitor.choose(**{field: new}, **also), typed=typed)


def size_field(
    label: str, key: str, size: object, on_change: Callable[[int | None], None], **keywords: Any
) -> None:
    """A whole number or nothing. Streamlit's number field cannot be emptied once it is filled."""

    def typed(text: str) -> None:
        digits = text.strip()
        if digits and not (digits.isascii() and digits.isdecimal() and len(digits) < 10):
            raise PasslensError(f"A size is a whole number up to {LARGEST_BOUND:,}, not '{text}'.")
        on_change(int(digits) if digits else None)

    text_field(label, key, "" if size is None else str(size), typed, **keywords)


def text_field(
    label: str, key: str, text: str, on_change: Callable[[str], None], **keywords: Any
) -> None:
    """A field that is marked while it holds text that was refused."""
    field = showing(key, text, on_change, typed=True)
    if field["value"] != text:
        keywords |= {"icon": ":material/error:", "help": "This was refused, and is not in force."}
    st.text_input(label, **field, **keywords)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """For callbacks: bad input becomes the page's message, and changes nothing."""
    try:
        yield
    except PasslensError as error:
        current_visitor().error = str(error)
