"""Previous and next, through a list of rewrites, matches or changes."""

from collections.abc import Callable
from html import escape

import streamlit as st

from passlens.core.support.text import with_short_names

HEIGHT = 44  # pixels, with the gap above it


def stepper(noun: str, number: int, count: int, sentence: str, go: Callable[[int], None]) -> None:
    """Fills a horizontal container. `number` counts from 1, and both ends wrap around."""
    for label, icon, offset in (("Previous", "chevron_left", -1), ("Next", "chevron_right", 1)):
        st.button(
            label,
            icon=f":material/{icon}:",
            icon_position="left" if offset < 0 else "right",
            key=f"step_{label}",
            disabled=count < 2,
            on_click=go,
            args=((number - 1 + offset) % max(count, 1) + 1,),
        )
    place = f"<b>{noun} {number:,} of {count:,}</b> &nbsp;" if count else ""
    st.html(f'<div class="sentence">{place}{escape(with_short_names(sentence))}</div>')
