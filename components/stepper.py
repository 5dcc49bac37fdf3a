"""Previous, next or any number, in a list of rewrites, matches or changes."""

from collections.abc import Callable
from html import escape

import streamlit as st

from passlens.core.support.text import with_short_names

from .mailbox import current_mailbox
from .web_component import WebComponent

_component = WebComponent("stepper", width="content")


def stepper(noun: str, number: int, count: int, sentence: str, go: Callable[[int], None]) -> None:
    """Fills a horizontal container. `number` counts from 1, or is 0 for none. The ends wrap."""
    data = {"noun": noun, "number": number, "count": count, "handled": current_mailbox().handled}
    _component("stepper", data, lambda event: go(event["number"]))
    place = f"<b>{noun} {number:,} of {count:,}</b> &nbsp;" if number else ""
    st.html(f'<div class="sentence">{place}{escape(with_short_names(sentence))}</div>')
