"""Ties Streamlit's widgets to the visitor's choices, which stay the only state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st

from passlens.core.support.errors import PasslensError

from .visitor import current_visitor


def showing(
    key: str, value: Any, on_change: Callable[[Any], None], *, typed: bool = False
) -> dict[str, Any]:
    """Keywords for a widget that shows `value` and reports a new one.

    Pass `typed` for a text or number field. A value set through the session's state reaches only a
    widget that is on the screen in that run, so it is set on every run, but that would wipe out
    what is being typed. A field gets it as its default, and a new key when the two part ways.
    """
    keywords = {}
    if typed:
        version = st.session_state.setdefault(f"{key} version", 0)
        if st.session_state.get(f"{key} {version}", value) != value:
            version = st.session_state[f"{key} version"] = version + 1
        key, keywords = f"{key} {version}", {"value": value}
    else:
        st.session_state[key] = value

    def changed() -> None:
        with reporting_errors():
            on_change(st.session_state[key])

    return {"key": key, "on_change": changed, **keywords}


def choosing(field: str, *, typed: bool = False, **also: Any) -> dict[str, Any]:
    """Keywords for a widget that edits one field of the choices, and then sets `also`."""
    visitor = current_visitor()
    value = getattr(visitor.choices, field)
    return showing(field, value, lambda new: visitor.choose(**{field: new}, **also), typed=typed)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """For callbacks: bad input becomes the page's message, and changes nothing."""
    try:
        yield
    except PasslensError as error:
        current_visitor().error = str(error)
