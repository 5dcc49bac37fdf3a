"""Tells a visitor of a shared server that they wait, for what, and their place in line."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.core.workspace.examples import DEFAULT_EXAMPLE

from ..state.turns import Scarce
from ..state.visitor import Visitor


class QueueNotice:
    """For the page itself. A click stops its wait at the next `show`."""

    def __init__(self, visitor: Visitor) -> None:
        self._visitor = visitor
        self._holder = st.container(key="queue").empty()
        self._line: DeltaGenerator | None = None
        self._waits = 0

    def show(self, what: Scarce, place: int) -> None:
        if not place:
            if self._line is not None:
                self._holder.empty()
            self._line = None
            return
        if self._line is None:
            box = self._holder.container(horizontal=True, vertical_alignment="center")
            self._line, self._waits = box.empty(), self._waits + 1
            if what == "memory":
                box.button("Stop waiting", f"stop_waiting_{self._waits}", on_click=self._give_up)
        self._line.html(_markup(f"Waiting for {what}", place), width="content")

    def _give_up(self) -> None:
        visitor = self._visitor
        if visitor.arrivals:
            visitor.arrivals.clear()
        elif visitor.working is not None:
            visitor.choices = visitor.working
        else:
            visitor.switch_to(DEFAULT_EXAMPLE)


def show_place(place: int) -> None:
    """For a job, such as the check or a run."""
    if place:
        st.html(_markup("The server is busy with other checks and runs", place), width="content")


def _markup(cause: str, place: int) -> str:
    position = "next" if place == 1 else f"number {place}"
    return f'<div class="queue" role="status">{cause}. You are {position} in line.</div>'
