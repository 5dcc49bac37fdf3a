"""Registers the components in `web/`, which are plain JavaScript and CSS with no build step."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from .bundle import script, stylesheet

Event = dict[str, Any]
Handler = Callable[[Event], None]


class WebComponent:
    def __init__(self, folder: str) -> None:
        self._mount = st.components.v2.component(
            f"passlens_{folder}", js=script(f"{folder}/mount.js"), css=stylesheet(folder)
        )

    def __call__(self, key: str, data: dict[str, Any], on_event: Handler | None = None) -> None:
        """`on_event` runs before the next script run, as a widget's callback does."""

        def deliver() -> None:
            if on_event is not None and (event := st.session_state[key].get("event")):
                on_event(event)

        # Streamlit would import pandas to look for tables in a dict, and delay the first picture.
        self._mount(key=key, data=[data], on_event_change=deliver)
