"""Registers the components in `assets/web/`: plain JavaScript and CSS with no build step."""

from typing import Any, Literal

import streamlit as st

from passlens.core.report.bundle import script, stylesheet

from .mailbox import Event, Handler, current_mailbox

__all__ = ["Event", "Handler", "WebComponent"]


class WebComponent:
    def __init__(self, folder: str, width: Literal["stretch", "content"] = "stretch") -> None:
        self._width = width
        self._mount = st.components.v2.component(
            f"passlens_{folder}", js=script(f"{folder}/mount.js"), css=stylesheet(folder)
        )

    def __call__(self, key: str, data: dict[str, Any], on_event: Handler | None = None) -> None:
        """`on_event` runs at the start of a later run, perhaps for several events in a row.

        So an event should say what to set, not what to flip, and be read against the present state.
        """
        if on_event is not None:
            current_mailbox().listen(key, on_event)
        # Streamlit would import pandas to look for tables in a dict, and delay the first picture.
        self._mount(key=key, data=[data, key], width=self._width)
