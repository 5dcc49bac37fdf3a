"""Ties Streamlit's widgets to the visitor's choices, which stay the only state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st

from passlens.core.errors import PasslensError

from .visitor import current_visitor


def showing(key: str, value: Any, on_change: Callable[[Any], None]) -> dict[str, Any]:
    """Keywords for a widget that shows `value` and reports a new one."""
    # Setting it on every run would wipe out what the visitor is typing.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value

    def changed() -> None:
        with reporting_errors():
            on_change(st.session_state[key])

    return {"key": key, "on_change": changed}


def choosing(field: str, **also: Any) -> dict[str, Any]:
    """Keywords for a widget that edits one field of the choices, and then sets `also`."""
    visitor = current_visitor()
    value = getattr(visitor.choices, field)
    return showing(field, value, lambda new: visitor.choose(**{field: new}, **also))


@contextmanager
def reporting_errors() -> Iterator[None]:
    """For callbacks: bad input becomes the page's message, and changes nothing."""
    try:
        yield
    except PasslensError as error:
        current_visitor().error = str(error)
